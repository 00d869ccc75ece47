//! The families of ops, which settle how each is drawn, profiled and checked.

use crate::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Values that are given or made from nothing, and tuples of values.
    Source,
    Elementwise,
    /// Views and copies, which compute nothing.
    Movement,
    /// Gathers and scatters.
    Indexing,
    Reduction,
    Scan,
    Sort,
    /// Convolutions too.
    Matmul,
    Fourier,
    /// Triangular solves too.
    Factorisation,
    /// Ops that run their regions, and checks.
    Control,
    Callback,
    Fusion,
    Unsupported,
}

impl Op {
    /// Whether it runs on the matmul's microkernels, which feed their result to an epilogue.
    pub fn is_matmul(&self) -> bool {
        self.family() == Family::Matmul
    }

    pub fn family(&self) -> Family {
        match self {
            Op::Parameter { .. } | Op::Constant(_) | Op::Iota { .. } | Op::Tuple => Family::Source,
            Op::Rng { .. } | Op::Entropy | Op::AfterAll => Family::Source,
            Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Map => Family::Elementwise,
            Op::Convert(_) | Op::Bitcast(_) => Family::Elementwise,
            Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast { .. } | Op::Slice { .. } => {
                Family::Movement
            }
            Op::Reverse(_) | Op::Windows(_) | Op::Concatenate(_) | Op::Pad(_) => Family::Movement,
            Op::DynamicSlice(_) | Op::DynamicUpdateSlice => Family::Movement,
            Op::Pack | Op::GetTupleElement(_) => Family::Movement,
            Op::Gather(_) | Op::Scatter { .. } | Op::ScatterWith(_) => Family::Indexing,
            Op::Reduce { .. } | Op::ArgReduce(_) | Op::Fold(_) => Family::Reduction,
            Op::Scan { .. } | Op::ScanWith(_) => Family::Scan,
            Op::Sort(_) | Op::SortBy(_) => Family::Sort,
            Op::Dot(_) | Op::ScaledDot(_) | Op::Convolution(_) => Family::Matmul,
            Op::Fft { .. } | Op::RealFft { .. } => Family::Fourier,
            Op::Factor(_) | Op::TriangularSolve { .. } => Family::Factorisation,
            Op::Call | Op::While | Op::Conditional | Op::Assert(_) => Family::Control,
            Op::HostCall(_) | Op::Infeed(_) | Op::Outfeed => Family::Callback,
            Op::Fusion(_) => Family::Fusion,
            Op::Unsupported(_) => Family::Unsupported,
        }
    }
}

/// A pattern for every op but those with a kernel of their own. A match that must handle each of those
/// ends in this, where `_` would let a new one be forgotten.
#[macro_export]
macro_rules! other_ops {
    () => {
        $crate::other_ops!(
            Parameter Constant Iota Unary Binary Select Convert Bitcast Pack Reshape Transpose
            Broadcast Slice Reverse Windows Concatenate Pad DynamicSlice DynamicUpdateSlice Gather
            Scatter Reduce ArgReduce Scan Dot ScaledDot Fold ScanWith Map SortBy ScatterWith
            Convolution Rng Entropy HostCall AfterAll Infeed Outfeed Assert Unsupported Tuple
            GetTupleElement Call While Conditional Fusion
        )
    };
    ($($name:ident)+) => {
        $($crate::Op::$name { .. })|+
    };
}
