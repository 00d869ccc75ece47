//! Integers narrower than a lane, which are held extended to 32 bits.

use crate::lanes::Bits;
use rexla_tensor::{Class, DType};
use rexla_vector::Operation::*;

/// The value of `dtype` that has the same low bits.
pub fn wrapped(dtype: DType, x: Bits) -> Bits {
    if dtype.class() == Class::Signed { as_signed(dtype, x) } else { as_unsigned(dtype, x) }
}

/// Something with the same low bits, from before they were wrapped.
pub fn unwrapped(dtype: DType, x: Bits) -> Bits {
    let unused = unused_bits(dtype);
    let masked = x.made_by(And).filter(|of| of[1].known() == Some(0xffff_ffff >> unused));
    let shifted = || x.made_by(ShiftRightSigned(unused))?[0].made_by(ShiftLeft(unused));
    masked.or_else(shifted).filter(|_| unused > 0).map_or(x, |operands| operands[0])
}

pub fn unused_bits(dtype: DType) -> u8 {
    32u8.saturating_sub(dtype.bits() as u8)
}

pub fn as_signed(dtype: DType, x: Bits) -> Bits {
    let unused = unused_bits(dtype);
    if x.made_by(ShiftRightSigned(unused)).is_some() {
        x
    } else {
        (x << unused).shift_signed(unused)
    }
}

pub fn as_unsigned(dtype: DType, x: Bits) -> Bits {
    let fits = dtype.bits() >= 32 || x.made_by(ShiftRightUnsigned(unused_bits(dtype))).is_some();
    if fits { x } else { x & (0xffff_ffff >> unused_bits(dtype)) }
}
