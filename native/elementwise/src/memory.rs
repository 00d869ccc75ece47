//! Elements from and to their bytes.

use crate::element::{Element, width_of};
use crate::lanes::Bits;
use crate::narrow_integers;
use rexla_tensor::{Class, DType, Scalar};
use rexla_vector::{Access, Builder, Cell, Value, Width};
use std::cell::RefCell;

pub fn constant(builder: &mut Builder, dtype: DType, bytes: &[u8]) -> Element {
    let part = |bytes: &[u8]| {
        let is_negative = dtype.class() == Class::Signed && bytes[bytes.len() - 1] >= 0x80;
        let mut extended = [if is_negative { 0xff } else { 0 }; 8];
        extended[..bytes.len()].copy_from_slice(bytes);
        let cell = builder.constant(width_of(dtype), u64::from_le_bytes(extended));
        from_cell(builder, dtype, cell)
    };
    Element {
        dtype,
        values: bytes[..dtype.width()].chunks(dtype.real().width()).map(part).collect(),
    }
}

pub fn scalar(builder: &mut Builder, dtype: DType, value: Scalar) -> Element {
    let mut bytes = [0; 16];
    value.write(dtype, &mut bytes[..dtype.width()]);
    constant(builder, dtype, &bytes)
}

/// `access` gives where each element starts.
pub fn load(builder: &mut Builder, dtype: DType, access: &Access) -> Element {
    let load = |access: Access| {
        let loaded = builder.load(cell(dtype), &access);
        from_cell(builder, dtype, loaded)
    };
    Element { dtype, values: parts(dtype, access).map(load).collect() }
}

pub fn store(builder: &mut Builder, element: &Element, access: &Access, is_streamed: bool) {
    for (access, &value) in parts(element.dtype, access).zip(&element.values) {
        let stored = to_cell(builder, element.dtype, value);
        builder.store(cell(element.dtype), &access, stored, is_streamed);
    }
}

fn parts(dtype: DType, access: &Access) -> impl Iterator<Item = Access> {
    let offsets = (0..dtype.width() as isize).step_by(dtype.real().width());
    offsets.map(|offset| Access { offset: access.offset + offset, ..access.clone() })
}

fn cell(dtype: DType) -> Cell {
    match (dtype.real().width(), dtype.class()) {
        (1, Class::Signed) => Cell::S8,
        (1, _) => Cell::U8,
        (2, Class::Signed) => Cell::S16,
        (2, _) => Cell::U16,
        (4, _) => Cell::Bits32,
        _ => Cell::Bits64,
    }
}

fn from_cell(builder: &mut Builder, dtype: DType, value: Value) -> Value {
    let cell = Bits { writer: &RefCell::new(builder), value };
    match dtype {
        DType::Pred => cell.constant(0).is_less(cell).value,
        DType::BF16 => (cell << 16).value,
        _ => value,
    }
}

fn to_cell(builder: &mut Builder, dtype: DType, value: Value) -> Value {
    let held = Bits { writer: &RefCell::new(builder), value };
    match dtype {
        DType::Pred => (held.resize(Width::Bits32) & 1).value,
        DType::BF16 => crate::narrow_floats::bf16_bits(held).value,
        _ if dtype.is_integer() && !dtype.is_sub_byte() => {
            narrow_integers::unwrapped(dtype, held).value
        }
        _ => value,
    }
}
