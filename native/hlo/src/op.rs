//! The closed set of operations. Front ends send these as data, and dumps store them by name:
//! a variant may be added anywhere, but not renamed or given other fields.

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
    /// The bytes of a sub-byte array as an argument has them, high bits first. In an optimised graph it
    /// is the only user of a parameter, and costs nothing.
    Pack,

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
    ScaledDot(ScaledDot),
    /// Operands: arrays, then an initial scalar for each. Region: from the accumulators and the elements
    /// to the next accumulators. Elements come in row-major order.
    Fold(Dims),
    /// Operands and region as for `Fold`. Element `i` along the axis of each result is the
    /// accumulators after element `i`.
    ScanWith(usize),
    /// Region: from an element of each operand to one of the result, or of each result.
    Map,
    /// A stable sort along an axis. Region: from two elements of each operand to whether the first
    /// come before the second. Several operands give a tuple.
    SortBy(usize),
    /// Operands: arrays, indices, then updates for each array. Region: from the old elements and
    /// the updates to the new elements. Windows apply in order; those out of range are dropped.
    ScatterWith(Box<ScatterAxes>),
    Convolution(Box<Convolution>),
    Sort(Sort),
    /// Of c64 or c128, along the last axis. The inverse divides by the length.
    Fft {
        inverse: bool,
    },
    /// From real rows of this length to the first `length / 2 + 1` terms of their transform, or back.
    RealFft {
        inverse: bool,
        length: usize,
    },
    Factor(Factorization),
    /// Solves `a x = b` for batches of f32, f64 or c128 matrices, reading one triangle of `a`.
    TriangularSolve {
        lower: bool,
        unit_diagonal: bool,
    },
    /// Operands: two scalars.
    Rng {
        distribution: Distribution,
        dims: Dims,
    },
    /// A u64 that differs each time.
    Entropy,

    HostCall(Box<HostCall>),
    /// A token, from any number of tokens.
    AfterAll,
    /// From a token to a tuple of the value and a token.
    Infeed(Shape),
    /// From a value and a token to a token.
    Outfeed,
    /// Ends the run if a scalar predicate holds. An s64 scalar may follow, to be reported. Gives
    /// a token.
    Assert(Box<Assertion>),
    Unsupported(Box<Unsupported>),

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
            Op::Pack => "pack",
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
            Op::ScaledDot(_) => "scaled_dot",
            Op::Fold(_) => "fold",
            Op::ScanWith(_) => "scan_with",
            Op::Map => "map",
            Op::SortBy(_) => "sort_by",
            Op::ScatterWith(_) => "scatter_with",
            Op::Convolution(_) => "convolution",
            Op::Sort(Sort { positions: true, .. }) => "argsort",
            Op::Sort(_) => "sort",
            Op::Fft { inverse: true } => "ifft",
            Op::Fft { .. } => "fft",
            Op::RealFft { inverse: true, .. } => "irfft",
            Op::RealFft { .. } => "rfft",
            Op::Factor(Factorization::Cholesky) => "cholesky",
            Op::Factor(Factorization::Lu) => "lu",
            Op::Factor(Factorization::Qr { .. }) => "qr",
            Op::Factor(Factorization::Eigh { .. }) => "eigh",
            Op::Factor(Factorization::Svd { .. }) => "svd",
            Op::Factor(Factorization::Eigenvalues { .. }) => "eigenvalues",
            Op::Factor(Factorization::SingularValues) => "singular_values",
            Op::Factor(Factorization::Reflections) => "reflections",
            Op::Factor(Factorization::ReflectedIdentity) => "reflected_identity",
            Op::TriangularSolve { .. } => "triangular_solve",
            Op::Rng { distribution: Distribution::Uniform, .. } => "rng_uniform",
            Op::Rng { .. } => "rng_normal",
            Op::Entropy => "entropy",
            Op::HostCall(_) => "host_call",
            Op::AfterAll => "after_all",
            Op::Infeed(_) => "infeed",
            Op::Outfeed => "outfeed",
            Op::Assert(_) => "assert",
            Op::Unsupported(_) => "unsupported",
            Op::Tuple => "tuple",
            Op::GetTupleElement(_) => "get_tuple_element",
            Op::Call => "call",
            Op::While => "while",
            Op::Conditional => "conditional",
            Op::Fusion(_) => "fusion",
        }
    }

    /// What dumps and pictures call the op: an unsupported one keeps the name that it came with.
    pub fn shown_name(&self) -> &str {
        if let Op::Unsupported(op) = self { &op.name } else { self.name() }
    }

    /// Such an op runs even if nothing uses its result, and in order with others like it.
    pub fn has_effect(&self) -> bool {
        matches!(self, Op::Infeed(_) | Op::Outfeed | Op::Assert(_) | Op::Unsupported(_))
    }

    /// Whether two such instructions on the same operands can be one.
    pub fn is_repeatable(&self) -> bool {
        !self.has_effect() && !matches!(self, Op::Rng { .. } | Op::Entropy)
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
