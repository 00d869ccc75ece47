//! Conversions between real types. Integers wrap, floats saturate, and every result is rounded once.
//!
//! A conversion that passes through a wider float first rounds to odd: it keeps in its last bit
//! whether any lower one was set, which is all that the final rounding needs to know (Boldo and
//! Melquiond, "When double rounding is odd").

use crate::element::width_of;
use crate::lanes::{Bits, Float};
use crate::narrow_floats::{bf16_bits, rounded, rounded_arithmetic, widened};
use crate::narrow_integers::{unwrapped, wrapped};
use rexla_tensor::{Class, DType};
use rexla_vector::Operation::*;
use rexla_vector::Width::{self, Bits32, Bits64};

const TWO_TO_32: f64 = 4294967296.0;
/// The last place of this f64 is 1, so an integer below it can be put straight into its fraction.
const TWO_TO_52: f64 = 4503599627370496.0;

pub fn convert(from: DType, to: DType, x: Bits) -> Bits {
    match (from.class(), to.class()) {
        _ if from == to => x,
        (Class::Pred, _) => {
            let one = x.constant_of(width_of(to), 1);
            x.select(
                convert(if one.width() == Bits32 { DType::S32 } else { DType::S64 }, to, one),
                one.constant(0),
            )
        }
        (Class::Float, Class::Pred) => !widened(from, x).equals(0.0),
        (_, Class::Pred) => !x.equals(0),
        (Class::Float, Class::Float) => float_to_float(widened(from, x), to),
        (Class::Float, _) => float_to_integer(widened(from, x), to),
        (_, Class::Float) => integer_to_float(from, to, x),
        _ => integer_to_integer(from, to, x),
    }
}

/// Between types of one size.
pub fn bitcast(from: DType, to: DType, x: Bits) -> Bits {
    let bits = if from == DType::BF16 { bf16_bits(x) } else { x };
    match to.class() {
        _ if to == DType::BF16 => bits << 16,
        Class::Float if from.class() == Class::Signed && to.bits() < 32 => {
            bits & ((1 << to.bits()) - 1)
        }
        Class::Float => bits,
        _ => wrapped(to, bits),
    }
}

fn integer_to_integer(from: DType, to: DType, x: Bits) -> Bits {
    let [own, wanted] = [from, to].map(|dtype| dtype.integer_range().expect("an integer type"));
    match (x.width(), width_of(to)) {
        (Bits32, Bits64) if from.class() == Class::Unsigned => x.unary(ZeroExtend),
        (_, width) if wanted.0 <= own.0 && own.1 <= wanted.1 => x.resize(width),
        (_, width) if to.bits() <= from.bits() => wrapped(to, unwrapped(from, x).resize(width)),
        (_, width) => wrapped(to, x.resize(width)),
    }
}

fn float_to_float(x: Float, to: DType) -> Bits {
    if to.is_native() || x.width() == Bits32 {
        return rounded(to, x.resize(width_of(to)));
    }
    // Thirteen bits are two more than f16 has, and fit an f32 wherever bf16 is not zero.
    rounded(to, rounded_to_odd(x.bits(), 40).float().resize(Bits32))
}

/// Clears the last `count` bits. It is right for two's complement too.
fn rounded_to_odd(bits: Bits, count: u8) -> Bits {
    let dropped: u64 = (1 << count) - 1;
    (bits | ((bits & dropped) + dropped)) & !dropped
}

fn integer_to_float(from: DType, to: DType, x: Bits) -> Bits {
    match (from, to) {
        (_, DType::F64) => to_f64(from, x).bits(),
        (DType::S64 | DType::U64, _) => {
            let centred = if from == DType::S64 { x + (1 << 53) } else { x };
            let exact = rounded_to_odd(x, 11)
                .unless((centred >> (53 + u8::from(from == DType::S64))).equals(0), x);
            float_to_float(to_f64(from, exact), to)
        }
        // The other narrow floats overflow before an f32 has to round.
        (DType::S32 | DType::U32, DType::BF16) => float_to_float(to_f64(from, x), to),
        (DType::U32, _) => {
            let [high, low] = [x >> 16, x & 0xffff].map(|half| half.unary(S32ToF32).float());
            rounded(to, high.mul_add(65536.0, low))
        }
        _ => rounded_arithmetic(to, x.unary(S32ToF32).float()),
    }
}

pub fn to_f64(from: DType, x: Bits) -> Float {
    match from {
        DType::U32 => (x.unary(ZeroExtend) | TWO_TO_52.to_bits()).float() - TWO_TO_52,
        // Each half goes into the fraction of a power of two. Only the last sum rounds.
        DType::S64 | DType::U64 => {
            let (scale, is_signed) = (TWO_TO_52 * TWO_TO_32, from == DType::S64);
            let offset = if is_signed { TWO_TO_32 * TWO_TO_32 / 2.0 } else { 0.0 };
            let high = ((x >> 32) ^ (scale + offset).to_bits()).float();
            let low = ((x & 0xffff_ffff) | TWO_TO_52.to_bits()).float();
            high - (scale + offset + TWO_TO_52) + low
        }
        _ => x.unary(S32ToF64).float(),
    }
}

fn float_to_integer(x: Float, to: DType) -> Bits {
    let (least, greatest) = to.integer_range().expect("an integer type");
    let x = if to == DType::U32 || to.bits() == 64 { x.resize(Bits64) } else { x };
    // The greatest integer is not always a float.
    let precision = u32::from(x.width().fraction_bits()) + 1;
    let excess = (greatest.ilog2() + 1).saturating_sub(precision);
    let ceiling = (greatest >> excess << excess) as f64;
    let number = if least < 0 { x.unless(x.is_nan(), 0.0) } else { x };
    let clamped = number.binary(FloatGreater, least as f64).binary(FloatLesser, ceiling);
    let integer = match to {
        DType::U32 => (clamped.unary(RoundToZero) + TWO_TO_52).bits().resize(Bits32),
        DType::S64 | DType::U64 => {
            let whole = clamped.unary(RoundToZero);
            let high = (whole * (1.0 / TWO_TO_32)).unary(Floor);
            (small_integer(high) << 32) + small_integer(high.mul_add(-TWO_TO_32, whole))
        }
        _ => clamped.bits().unary(x.by_width(F32ToS32, F64ToS32)),
    };
    if excess == 0 { integer } else { integer.unless(x.is_greater(ceiling), greatest as u64) }
}

/// Of a whole f64 whose magnitude is under 2⁵¹.
pub fn small_integer(whole: Float) -> Bits {
    let rounder = whole.constant(Width::Bits64.rounder());
    (whole + rounder).bits() - rounder.bits()
}
