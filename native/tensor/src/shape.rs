//! Shapes of arrays, tokens and tuples.

use crate::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::{fmt, sync::Arc};

/// Sizes or axis numbers, one per dimension.
pub type Dims = SmallVec<[usize; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(DType, Dims)")]
pub struct ArrayShape {
    pub dtype: DType,
    pub dims: Dims,
}

impl ArrayShape {
    pub fn new(dtype: DType, dims: &[usize]) -> Self {
        Self { dtype, dims: Dims::from_slice(dims) }
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    /// The size of the data inside the engine.
    pub fn bytes(&self) -> usize {
        self.count() * self.dtype.width()
    }

    /// The size of the data outside the engine, where sub-byte elements share bytes.
    pub fn packed_bytes(&self) -> usize {
        if self.dtype.is_sub_byte() {
            self.count().div_ceil(8 / self.dtype.bits())
        } else {
            self.bytes()
        }
    }

    /// Whether every stride and size of this shape, in bytes, fits an `isize`.
    pub fn is_addressable(&self) -> bool {
        let bytes = self.dims.iter().try_fold(self.dtype.width(), |n, &d| n.checked_mul(d.max(1)));
        bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok())
    }
}

impl From<(DType, Dims)> for ArrayShape {
    fn from((dtype, dims): (DType, Dims)) -> Self {
        Self { dtype, dims }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Array(ArrayShape),
    Tuple(Arc<[Shape]>),
    /// Holds no data. Feeds take and give one.
    Token,
}

impl Shape {
    pub fn array(dtype: DType, dims: &[usize]) -> Self {
        Shape::Array(ArrayShape::new(dtype, dims))
    }

    pub fn as_array(&self) -> Option<&ArrayShape> {
        match self {
            Shape::Array(array) => Some(array),
            Shape::Tuple(_) | Shape::Token => None,
        }
    }

    /// A tuple's elements, or else the shape itself.
    pub fn elements(&self) -> &[Shape] {
        match self {
            Shape::Tuple(elements) => elements,
            other => std::slice::from_ref(other),
        }
    }

    /// The arrays inside, depth first.
    pub fn leaves(&self) -> Vec<&ArrayShape> {
        match self {
            Shape::Array(array) => vec![array],
            Shape::Tuple(elements) => elements.iter().flat_map(Shape::leaves).collect(),
            Shape::Token => Vec::new(),
        }
    }
}

impl From<ArrayShape> for Shape {
    fn from(array: ArrayShape) -> Self {
        Shape::Array(array)
    }
}

impl fmt::Display for ArrayShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<_> = self.dims.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.dtype, dims.join(","))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Shape::Array(array) => array.fmt(f),
            Shape::Token => f.write_str("token[]"),
            Shape::Tuple(elements) => {
                let elements: Vec<_> = elements.iter().map(Shape::to_string).collect();
                write!(f, "({})", elements.join(", "))
            }
        }
    }
}
