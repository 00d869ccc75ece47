//! The attributes of the ops that have many.

use rexla_tensor::{ArrayShape, DType, Dims, Shape};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "gather_axes")]
pub struct GatherAxes {
    pub index_vector_dim: usize,
    pub slice_sizes: Dims,
    pub offset_dims: Dims,
    pub collapsed_slice_dims: Dims,
    pub start_index_map: Dims,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "scatter_axes")]
pub struct ScatterAxes {
    pub index_vector_dim: usize,
    pub update_window_dims: Dims,
    pub inserted_window_dims: Dims,
    pub scatter_dims_to_operand_dims: Dims,
}

/// The result's axes are the batch axes, then the free ones of the left and of the right.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "dot_axes")]
pub struct DotAxes {
    pub lhs_contracting: Dims,
    pub lhs_batch: Dims,
    pub rhs_contracting: Dims,
    pub rhs_batch: Dims,
}

/// The position of the greatest or least element along an axis. A NaN beats every number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "arg_reduce")]
pub struct ArgReduce {
    pub greatest: bool,
    pub last_tie_wins: bool,
    pub axis: usize,
    pub index_type: DType,
}

/// What a fusion is. Nothing searches its body to find out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredFusion")]
pub enum Fusion {
    /// A loop nest.
    #[serde(rename = "Nest")]
    Loop,
    /// One op that [is a matmul](crate::Op::is_matmul), with a loop nest as its epilogue.
    Matmul,
    /// Two matmul fusions, of which the first gives the second's left operand.
    Attention,
    /// As another compiler grouped them. Ours takes it apart.
    Foreign,
}

/// Version 1 of the dump has three kinds of loop. They are taken apart like another compiler's.
#[derive(Deserialize)]
#[expect(dead_code, reason = "their fields are read only to be skipped")]
enum StoredFusion {
    Nest,
    Matmul,
    Attention,
    Foreign,
    Loop { elements: usize },
    Row { elements: usize, row: usize },
    Column { elements: usize },
}

impl From<StoredFusion> for Fusion {
    fn from(stored: StoredFusion) -> Self {
        match stored {
            StoredFusion::Nest => Fusion::Loop,
            StoredFusion::Matmul => Fusion::Matmul,
            StoredFusion::Attention => Fusion::Attention,
            _ => Fusion::Foreign,
        }
    }
}

impl Fusion {
    pub fn name(self) -> &'static str {
        match self {
            Fusion::Loop => "loop",
            Fusion::Matmul => "matmul",
            Fusion::Attention => "attention",
            Fusion::Foreign => "foreign",
        }
    }
}

/// A window that slides over an array. Each list has an entry for each axis that it slides on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "window")]
pub struct Window {
    pub sizes: Dims,
    pub strides: Dims,
    pub dilations: Dims,
}

/// Each order lists an array's axes: the two that are not spatial, then the spatial ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "convolution")]
pub struct Convolution {
    /// The batch, then the features.
    pub input_order: Dims,
    /// The output features, then the input features.
    pub kernel_order: Dims,
    /// The batch, then the features.
    pub output_order: Dims,
    /// Of the input's spatial axes. Interior padding dilates it.
    pub padding: Vec<Padding>,
    pub strides: Dims,
    pub kernel_dilations: Dims,
    pub feature_groups: usize,
    pub batch_groups: usize,
    /// Rules out algorithms that err more than a plain sum does.
    #[serde(default)]
    pub highest_precision: bool,
}

/// A matmul by integers, in which groups of neighbouring terms share an f32 scale on each side.
///
/// Operands: s8 or f32 rows `[m, k]`, their scales `[m, groups]`, weights `[k, n]` of s8, s4 or u4, and
/// their scales `[groups, n]`. Each side has its own number of groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "scaled_dot")]
pub struct ScaledDot {
    /// The weights are `[n, k]`.
    pub is_transposed: bool,
    /// The weights are bytes, with two elements of this type along the last axis in each.
    pub nibbles: Option<DType>,
    /// Transposed u4 weights may have 1 or 2 more bits, in a fifth operand of u32 words for each row.
    /// Term `8a + 2i + b` of a word's is field `2a + b` of its byte `i`. A group then has 16 or 32 terms.
    pub high_bits: usize,
    /// What is subtracted from each of those weights.
    pub offset: u8,
}

impl ScaledDot {
    /// Their position among the operands.
    pub const WEIGHT_SCALES: usize = 3;
    /// A group has a multiple of so many terms.
    pub const STEP: usize = 32;
}

/// A stable sort in which NaN is the greatest value and the two zeros are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "sort")]
pub struct Sort {
    pub axis: usize,
    pub descending: bool,
    /// How many elements are kept, from the first.
    pub keep: usize,
    /// Whether to give each element's former position, as s64, in place of its value.
    pub positions: bool,
}

/// Of a batch of f32, f64 or c128 matrices. The result is a tuple. A matrix that has no such factors,
/// or is not finite, gives NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Factorization {
    /// The lower factor, from the lower triangle.
    Cholesky,
    /// Both factors in one matrix, then as s64 the row that each step swapped in, and the source
    /// of each row.
    Lu,
    /// Q and R, with the signs that Nx's own reflections give.
    Qr {
        complete: bool,
    },
    /// From the lower triangle: the real eigenvalues, rising or else by falling magnitude, and
    /// their vectors.
    Eigh {
        rising: bool,
    },
    /// U, the singular values in falling order, and the adjoint of V.
    Svd {
        full: bool,
    },
    /// The values of `Eigh` and of `Svd`, without their vectors.
    Eigenvalues {
        rising: bool,
    },
    SingularValues,
    /// Of real matrices, as LAPACK's `geqrf`: R with the reflections' vectors below it, and their scales.
    Reflections,
    /// As `orgqr`: the first columns of the product of such reflections. Their scales are on the diagonal.
    ReflectedIdentity,
}

/// A pause in which the caller runs a function of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "host_call")]
pub struct HostCall {
    /// Without a function there is no pause, and the results merely wait for all the operands.
    pub id: Option<usize>,
    /// So many leading operands are not sent, but become the leading results. Whatever uses
    /// them thereby waits for the call, and keeps it alive.
    pub passed: usize,
    /// What the function gives, which makes the other results.
    pub returned: Vec<ArrayShape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    /// From the first operand up to, but not including, the second.
    Uniform,
    /// With the operands as its mean and standard deviation.
    Normal,
}

/// An imported op that can be drawn but not run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unsupported {
    pub name: String,
    pub shape: Shape,
    /// What compiling it reports.
    pub reason: String,
}

/// A mistake that IEEE arithmetic and clamping would otherwise hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Nan,
    Bounds,
}

/// What to say when a check fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "assertion")]
pub struct Assertion {
    pub check: Check,
    /// The op that is checked.
    pub op: String,
    pub reason: String,
}
