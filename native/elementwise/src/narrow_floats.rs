//! Floats narrower than f32, from and to f32. `Element` says how each is held.

use crate::lanes::{Bits, Float};
use rexla_tensor::DType;
use rexla_vector::Operation::*;

const HIGH_HALF: u64 = 0xffff_0000;

/// The f32 or f64 of the same value.
pub fn widened(dtype: DType, held: Bits) -> Float {
    match dtype {
        DType::F16 => held.unary(F16ToF32).float(),
        DType::F8E5M2 => (held << 8).unary(F16ToF32).float(),
        // In an f16's fields, its exponent is too small by the difference of the biases.
        DType::F8E4M3FN => {
            let magnitude = held & 0x7f;
            let number = (magnitude << 7).unary(F16ToF32).float() * 256.0;
            number.unless(magnitude.equals(0x7f), f64::NAN).times_sign_of((held << 24).float())
        }
        _ => held.float(),
    }
}

/// Rounds a value of the type's native one to the nearest, ties to even.
pub fn rounded(dtype: DType, x: Float) -> Bits {
    match dtype {
        DType::BF16 => to_bf16(x).unless(x.is_nan(), 0x7fc0_0000),
        DType::F16 => x.bits().unary(F32ToF16),
        DType::F8E5M2 => Byte { fraction_bits: 2, bias: 15, largest: 0x7c, nan: 0x7e }.encode(x),
        DType::F8E4M3FN => Byte { fraction_bits: 3, bias: 7, largest: 0x7e, nan: 0x7f }.encode(x),
        _ => x.bits(),
    }
}

/// The same, of what one arithmetic operation gave. Its NaN has an operand's payload or none, so
/// rounding cannot carry it into a number.
pub fn rounded_arithmetic(dtype: DType, x: Float) -> Bits {
    if dtype == DType::BF16 { to_bf16(x) } else { rounded(dtype, x) }
}

/// The same, of a NaN or a value that the type has.
pub fn exactly(dtype: DType, x: Float) -> Bits {
    if dtype == DType::BF16 { x.bits() & HIGH_HALF } else { rounded(dtype, x) }
}

/// The 16 bits of a bf16, from how it is held.
pub fn bf16_bits(held: Bits) -> Bits {
    let masked = held.made_by(And).filter(|operands| operands[1].known() == Some(HIGH_HALF));
    masked.map_or(held, |operands| operands[0]) >> 16
}

fn to_bf16(x: Float) -> Bits {
    carried(x.bits(), 16) & HIGH_HALF
}

/// Adds what makes dropping the last `count` bits round to even.
fn carried(bits: Bits, count: u8) -> Bits {
    bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)
}

/// A float of eight bits.
struct Byte {
    fraction_bits: u8,
    bias: u64,
    /// What overflow gives.
    largest: u64,
    nan: u64,
}

impl Byte {
    fn encode(self, x: Float) -> Bits {
        let (magnitude, dropped) = (x.abs(), 23 - self.fraction_bits);
        let rebiased = magnitude.bits() - ((127 - self.bias) << 23);
        let normal = (carried(rebiased, dropped) >> dropped).binary(MinUnsigned, self.largest);
        // The last place of `step` is that of a subnormal, so a sum with it rounds to one.
        let least_normal = 2f64.powi(1 - self.bias as i32);
        let step = x.constant(least_normal * f64::from(1 << dropped));
        let subnormal = (magnitude + step).bits() - step.bits();
        let number = normal.unless(magnitude.is_less(least_normal), subnormal);
        (number | ((x.bits() >> 24) & 0x80)).unless(x.is_nan(), self.nan)
    }
}
