//! Integer division, which no target has in vectors. It rounds to zero, and `x / 0` has all bits set.
//!
//! A constant divisor becomes a multiplication, as in Granlund and Montgomery, "Division by
//! invariant integers using multiplication". Any other is a float division, whose integer part is
//! exact while the operands fit the fraction.

use crate::conversions::{convert, small_integer, to_f64};
use crate::lanes::Bits;
use rexla_tensor::{Class, DType};
use rexla_vector::{Operation::*, Width};

/// The caller wraps it to `dtype`.
pub fn quotient<'a>(dtype: DType, a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    match b.known() {
        Some(0) => a.constant(u64::MAX),
        Some(divisor) if dtype.class() == Class::Unsigned => {
            by_one_product(a, dtype.bits() as u32, divisor)
                .unwrap_or_else(|| by_unsigned(a, divisor))
        }
        Some(divisor) if divisor & b.sign_bit() == 0 => by_positive(a, divisor),
        Some(divisor) => -by_positive(a, divisor.wrapping_neg() & b.width().all_ones()),
        None => by_floats(dtype, a, b).unless(b.equals(0), u64::MAX),
    }
}

pub fn remainder<'a>(dtype: DType, a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    let is_signed = dtype.class() == Class::Signed;
    match b.known() {
        Some(divisor) if divisor.is_power_of_two() && !is_signed => a & (divisor - 1),
        Some(divisor) if divisor.is_power_of_two() => {
            a - (quotient(dtype, a, b.constant(divisor)) << divisor.ilog2() as u8)
        }
        Some(_) => a - quotient(dtype, a, b) * b,
        None => a - by_floats(dtype, a, b) * b,
    }
}

/// If `a` has so few `bits` that its product with an exact multiplier fits the lane.
fn by_one_product(a: Bits, bits: u32, divisor: u64) -> Option<Bits> {
    if bits > 16 || divisor.is_power_of_two() {
        return None;
    }
    let multiplier = |shift: u32| (1u64 << shift).div_ceil(divisor);
    let is_exact =
        |&shift: &u32| (multiplier(shift) * divisor - (1 << shift)) << bits <= 1 << shift;
    let shift = (bits..32).find(is_exact).filter(|&shift| multiplier(shift) << bits <= 1 << 32)?;
    Some((a * multiplier(shift)) >> shift as u8)
}

fn by_unsigned(a: Bits, divisor: u64) -> Bits {
    let (bits, log) = (a.width().bits(), divisor.ilog2());
    if divisor.is_power_of_two() {
        return a >> log as u8;
    }
    let (scaled, divisor) = (1u128 << (bits + log), u128::from(divisor));
    if divisor - scaled % divisor < 1 << log {
        return high_product(a, (scaled / divisor + 1) as u64) >> log as u8;
    }
    // The multiplier needs a bit more than a lane has, and that bit's product is `a` itself.
    let multiplier = (((2 << log) - divisor) << bits) / divisor + 1;
    let high = high_product(a, multiplier as u64);
    (((a - high) >> 1) + high) >> log as u8
}

/// Of a signed `a`.
fn by_positive(a: Bits, divisor: u64) -> Bits {
    let (bits, log) = (a.width().bits() as u8, divisor.ilog2() as u8);
    let sign = a.shift_signed(bits - 1);
    if divisor.is_power_of_two() {
        return if log == 0 { a } else { (a + (sign >> (bits - log))).shift_signed(log) };
    }
    let multiplier = ((1u128 << (bits + log)) / u128::from(divisor) + 1) as u64;
    let high = match a.width() {
        Width::Bits32 => a.binary(MultiplyHighSigned, multiplier) + a,
        Width::Bits64 => high_product(a, multiplier) - (sign & multiplier),
    };
    high.shift_signed(log) - sign
}

/// The high half of the unsigned product.
fn high_product(a: Bits, multiplier: u64) -> Bits {
    if a.width() == Width::Bits32 {
        return a.binary(MultiplyHighUnsigned, multiplier);
    }
    let (low, high) = (multiplier & 0xffff_ffff, multiplier >> 32);
    let first = (a >> 32).binary(MultiplyHalves, low) + (a.binary(MultiplyHalves, low) >> 32);
    let second = a.binary(MultiplyHalves, high) + (first & 0xffff_ffff);
    (a >> 32).binary(MultiplyHalves, high) + (first >> 32) + (second >> 32)
}

/// Some bits where `b` is zero.
fn by_floats<'a>(dtype: DType, a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    extern "C" fn signed(a: u64, b: u64, _: u64, _: u64) -> u64 {
        if b == 0 { 0 } else { (a as i64).wrapping_div(b as i64) as u64 }
    }
    extern "C" fn unsigned(a: u64, b: u64, _: u64, _: u64) -> u64 {
        a.checked_div(b).unwrap_or(0)
    }

    if dtype.bits() < 32 {
        let [a, b] = [a, b].map(|x| convert(dtype, DType::F32, x).float());
        return (a / b).bits().unary(F32ToS32);
    }
    // A divisor that an f64 must round is far above any dividend that is taken here.
    let whole = (to_f64(dtype, a) / to_f64(dtype, b)).unary(RoundToZero);
    let quotient = small_integer(whole);
    match dtype {
        DType::S64 => {
            quotient.patched(!((a + (1 << 50)) >> 51).equals(0), ("divide", signed), &[a, b])
        }
        DType::U64 => quotient.patched(!(a >> 51).equals(0), ("divide", unsigned), &[a, b]),
        _ => quotient.resize(Width::Bits32),
    }
}
