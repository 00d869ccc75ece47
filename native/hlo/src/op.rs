//! The closed set of operations, with their attributes. Front ends send these as data.

use crate::{BinaryOp, UnaryOp};
use rexla_tensor::{ArrayShape, DType, Dims, Layout, Literal, Shape};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Parameter {
        index: usize,
        shape: Shape,
    },
    #[serde(skip)]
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
    #[serde(skip)]
    Fusion(Fusion),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "(isize, isize, usize)")]
pub struct Padding {
    pub low: isize,
    pub high: isize,
    pub interior: usize,
}

impl From<(isize, isize, usize)> for Padding {
    fn from((low, high, interior): (isize, isize, usize)) -> Self {
        Self { low, high, interior }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename = "gather_axes")]
pub struct GatherAxes {
    pub index_vector_dim: usize,
    pub slice_sizes: Dims,
    pub offset_dims: Dims,
    pub collapsed_slice_dims: Dims,
    pub start_index_map: Dims,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename = "scatter_axes")]
pub struct ScatterAxes {
    pub index_vector_dim: usize,
    pub update_window_dims: Dims,
    pub inserted_window_dims: Dims,
    pub scatter_dims_to_operand_dims: Dims,
}

/// The result's axes are the batch axes, then the free ones of the left and of the right.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename = "dot_axes")]
pub struct DotAxes {
    pub lhs_contracting: Dims,
    pub lhs_batch: Dims,
    pub rhs_contracting: Dims,
    pub rhs_batch: Dims,
}

/// The position of the greatest or least element along an axis. A NaN beats every number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename = "arg_reduce")]
pub struct ArgReduce {
    pub greatest: bool,
    pub last_tie_wins: bool,
    pub axis: usize,
    pub index_type: DType,
}

/// How a fusion walks its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fusion {
    /// In any order.
    Loop { elements: usize },
    /// By whole rows. Each value holds either all the elements or one for each row.
    Row { elements: usize, row: usize },
    /// Accumulating into the one reduction inside, which nothing inside reads.
    Column { elements: usize },
}

impl Fusion {
    pub fn name(self) -> &'static str {
        match self {
            Fusion::Loop { .. } => "loop",
            Fusion::Row { .. } => "row",
            Fusion::Column { .. } => "column",
        }
    }

    pub fn elements(self) -> usize {
        match self {
            Fusion::Loop { elements }
            | Fusion::Row { elements, .. }
            | Fusion::Column { elements } => elements,
        }
    }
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
            _ => None,
        }
    }
}
