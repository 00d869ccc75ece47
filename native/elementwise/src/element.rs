//! How each element type is held in values of the IR.

use crate::lanes::{Bits, Writer};
use rexla_tensor::DType;
use rexla_vector::{Builder, Value, Width};
use smallvec::{SmallVec, smallvec};
use std::cell::RefCell;

/// Lanes of one element type.
///
/// | Type | Held as |
/// |---|---|
/// | Predicate | A mask, of either width |
/// | Integer | Itself, extended to 32 bits by its own signedness |
/// | f32, f64 | Itself |
/// | bf16 | The f32 of the same value |
/// | f16, f8 | Its bits, extended with zeros |
/// | Complex | Two floats |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Element {
    pub dtype: DType,
    pub values: SmallVec<[Value; 2]>,
}

impl Element {
    /// In a form whose widths depend on the type alone: a predicate's mask has 32 bits.
    pub fn settled(self, builder: &mut Builder) -> Self {
        if self.dtype != DType::Pred {
            return self;
        }
        Self::of(self.dtype, self.bits(&RefCell::new(builder)).resize(Width::Bits32))
    }

    pub(crate) fn of(dtype: DType, bits: Bits) -> Self {
        Self { dtype, values: smallvec![bits.value] }
    }

    /// Its first value.
    pub(crate) fn bits<'a>(&self, writer: &'a dyn Writer) -> Bits<'a> {
        Bits { writer, value: self.values[0] }
    }
}

/// That of the values which hold a type.
pub fn width_of(dtype: DType) -> Width {
    if dtype.real().width() == 8 { Width::Bits64 } else { Width::Bits32 }
}
