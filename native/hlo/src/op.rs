//! The closed set of operations. Front ends send these as data.

use crate::attributes::*;
use crate::{BinaryOp, UnaryOp};
use rexla_tensor::{ArrayShape, DType, Dims, Layout, Literal, Shape};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Parameter {
        index: usize,
        shape: Shape,
    },
    Constant(Literal),
    Iota {
        shape: ArrayShape,
        axis: usize,
    },

    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Operands: a predicate, the values where it holds, the values where it does not.
    Select,
    Convert(DType),
    Bitcast(DType),

    Reshape(Dims),
    Transpose(Dims),
    /// Operand axis `i` lands on result axis `axes[i]`.
    Broadcast {
        dims: Dims,
        axes: Dims,
    },
    Slice {
        starts: Dims,
        limits: Dims,
        strides: Dims,
    },
    Reverse(Dims),
    /// The result's axes are the window's own, then those of the places where it fits.
    Windows(Box<Window>),

    Concatenate(usize),
    /// Operands: an array and a scalar.
    Pad(Vec<Padding>),
    /// Operands: an array, then a scalar start for each axis. Starts are clamped.
    DynamicSlice(Dims),
    /// Operands: an array, an update, then a scalar start for each axis. Starts are clamped.
    DynamicUpdateSlice,
    /// Operands: an array and indices, which are clamped.
    Gather(Box<GatherAxes>),
    /// Operands: an array, indices and updates. Windows out of range are dropped. Without a
    /// combiner, the last update wins.
    Scatter {
        axes: Box<ScatterAxes>,
        combiner: Option<BinaryOp>,
    },

    /// Starts from the combiner's identity.
    Reduce {
        combiner: BinaryOp,
        axes: Dims,
    },
    ArgReduce(ArgReduce),
    /// Element `i` combines the elements up to and including `i`.
    Scan {
        combiner: BinaryOp,
        axis: usize,
    },
    Dot(Box<DotAxes>),
    /// Operands: an array and an initial scalar. Region: from a total and an element to the next
    /// total. Elements come in row-major order.
    Fold(Dims),
    Convolution(Box<Convolution>),
    Sort(Sort),
    /// Of c128, along the last axis. The inverse divides by the length.
    Fft {
        inverse: bool,
    },
    Factor(Factorization),
    /// Solves `a x = b` for batches of f64 or c128 matrices, reading one triangle of `a`.
    TriangularSolve {
        lower: bool,
        unit_diagonal: bool,
    },
    HostCall(Box<HostCall>),

    Tuple,
    GetTupleElement(usize),
    /// Region: the callee.
    Call,
    /// Regions: the condition and the body, each of one parameter.
    While,
    /// Operands: a selector, then one for each region. A predicate picks region 0 when true and
    /// 1 when false; an s32 picks by number, and the last when out of range.
    Conditional,
    /// Region: instructions that run as one kernel.
    Fusion(Fusion),
}

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Op::Parameter { .. } => "parameter",
            Op::Constant(_) => "constant",
            Op::Iota { .. } => "iota",
            Op::Unary(op) => op.name(),
            Op::Binary(op) => op.name(),
            Op::Select => "select",
            Op::Convert(_) => "convert",
            Op::Bitcast(_) => "bitcast",
            Op::Reshape(_) => "reshape",
            Op::Transpose(_) => "transpose",
            Op::Broadcast { .. } => "broadcast",
            Op::Slice { .. } => "slice",
            Op::Reverse(_) => "reverse",
            Op::Windows(_) => "windows",
            Op::Concatenate(_) => "concatenate",
            Op::Pad(_) => "pad",
            Op::DynamicSlice(_) => "dynamic_slice",
            Op::DynamicUpdateSlice => "dynamic_update_slice",
            Op::Gather(_) => "gather",
            Op::Scatter { .. } => "scatter",
            Op::Reduce { .. } => "reduce",
            Op::ArgReduce(ArgReduce { greatest: true, .. }) => "argmax",
            Op::ArgReduce(_) => "argmin",
            Op::Scan { .. } => "scan",
            Op::Dot(_) => "dot",
            Op::Fold(_) => "fold",
            Op::Convolution(_) => "convolution",
            Op::Sort(Sort { positions: true, .. }) => "argsort",
            Op::Sort(_) => "sort",
            Op::Fft { inverse: true } => "ifft",
            Op::Fft { .. } => "fft",
            Op::Factor(Factorization::Cholesky) => "cholesky",
            Op::Factor(Factorization::Lu) => "lu",
            Op::Factor(Factorization::Qr { .. }) => "qr",
            Op::Factor(Factorization::Eigh) => "eigh",
            Op::Factor(Factorization::Svd { .. }) => "svd",
            Op::TriangularSolve { .. } => "triangular_solve",
            Op::HostCall(_) => "host_call",
            Op::Tuple => "tuple",
            Op::GetTupleElement(_) => "get_tuple_element",
            Op::Call => "call",
            Op::While => "while",
            Op::Conditional => "conditional",
            Op::Fusion(_) => "fusion",
        }
    }

    pub fn is_elementwise(&self) -> bool {
        matches!(self, Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Convert(_) | Op::Bitcast(_))
    }

    /// Whether the op only rearranges its operand, so that a reader can use strides instead.
    pub fn is_view(&self) -> bool {
        matches!(
            self,
            Op::Reshape(_)
                | Op::Transpose(_)
                | Op::Broadcast { .. }
                | Op::Slice { .. }
                | Op::Reverse(_)
                | Op::Windows(_)
        )
    }

    /// Where the `result` of this view sits, given where its operand does. Gives nothing for
    /// other ops, and for a reshape that strides cannot express.
    pub fn view_layout(&self, operand: &Layout, result: &ArrayShape) -> Option<Layout> {
        match self {
            Op::Reshape(dims) => operand.reshape(dims),
            Op::Transpose(order) => Some(operand.select_axes(order.iter().copied())),
            Op::Broadcast { dims, axes } => Some(operand.broadcast(dims, axes)),
            Op::Slice { starts, strides, .. } => Some(operand.slice(starts, &result.dims, strides)),
            Op::Reverse(axes) => Some(operand.reverse(axes)),
            Op::Windows(window) => {
                Some(operand.sliding(&result.dims, &window.dilations, &window.strides))
            }
            _ => None,
        }
    }
}
