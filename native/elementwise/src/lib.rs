//! Lowers elementwise ops on every type to the vector IR. Each op is written once, here, so its
//! bits are the same wherever it runs.

use rexla_hlo::Op;
use rexla_tensor::{DType, Scalar};
use rexla_vector::{Access, Builder, Value};
use smallvec::SmallVec;

/// Lanes of one element type, as they are held in values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub dtype: DType,
    /// Two for a complex number, and otherwise one. A 32-bit integer, an f32 or their 64-bit kin
    /// is its own bits. A predicate is a mask, of either width.
    pub values: SmallVec<[Value; 2]>,
}

impl Element {
    /// In a form whose widths depend on the type alone: a predicate's mask has 32 bits.
    pub fn settled(self, builder: &mut Builder) -> Self {
        unimplemented!()
    }
}

pub fn constant(builder: &mut Builder, dtype: DType, bytes: &[u8]) -> Element {
    unimplemented!()
}

pub fn scalar(builder: &mut Builder, dtype: DType, value: Scalar) -> Element {
    unimplemented!()
}

/// `access` gives where each element starts.
pub fn load(builder: &mut Builder, dtype: DType, access: &Access) -> Element {
    unimplemented!()
}

pub fn store(builder: &mut Builder, element: &Element, access: &Access, is_streamed: bool) {
    unimplemented!()
}

/// Any elementwise op, on any types that its shape rule takes.
pub fn apply(builder: &mut Builder, op: &Op, operands: &[Element]) -> Element {
    unimplemented!()
}

/// About how many operations on 32-bit lanes an op takes, when its last operand is of `dtype`.
pub fn cost(op: &Op, dtype: DType) -> usize {
    unimplemented!()
}
