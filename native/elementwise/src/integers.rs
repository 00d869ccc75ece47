//! Ops on integers and predicates. Every one is total: nothing overflows or traps.

use crate::division;
use crate::lanes::Bits;
use crate::narrow_integers::{as_signed, as_unsigned, unwrapped, wrapped};
use rexla_hlo::{BinaryOp, UnaryOp};
use rexla_tensor::{Class, DType};
use rexla_vector::{Operation, Operation::*, Width};

/// Exponents of up to this many bits are vectorised. Any more overflow, unless the base is tiny.
const EXPONENT_BITS: u8 = 6;

pub fn unary(op: UnaryOp, dtype: DType, x: Bits) -> Bits {
    let is_signed = dtype.class() == Class::Signed;
    match op {
        UnaryOp::Not if dtype == DType::Pred || is_signed => !x,
        UnaryOp::Not => wrapped(dtype, !x),
        UnaryOp::Abs if is_signed => wrapped(dtype, x.binary(MaxSigned, -x)),
        UnaryOp::Abs => x,
        UnaryOp::Negate => wrapped(dtype, -unwrapped(dtype, x)),
        UnaryOp::Sign if is_signed => x.binary(MinSigned, 1).binary(MaxSigned, u64::MAX),
        UnaryOp::Sign => x.binary(MinUnsigned, 1),
        UnaryOp::CountLeadingZeros => {
            let unused = u64::from(x.width().bits()) - dtype.bits() as u64;
            wrapped(dtype, leading_zeros(as_unsigned(dtype, x)) - unused)
        }
        UnaryOp::PopulationCount => wrapped(dtype, as_unsigned(dtype, x).unary(CountOnes)),
        _ => unreachable!("{op:?} of {dtype}"),
    }
}

pub fn binary<'a>(op: BinaryOp, dtype: DType, a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    let is_signed = dtype.class() == Class::Signed;
    // An unsigned type that leaves the sign bit clear can be compared as a signed one.
    let is_less = |a: Bits<'a>, b: Bits<'a>| match is_signed || dtype.bits() < 32 {
        true => a.is_less(b),
        false => a.is_less_unsigned(b),
    };
    let wrapping =
        |operation| wrapped(dtype, unwrapped(dtype, a).binary(operation, unwrapped(dtype, b)));
    match op {
        BinaryOp::Add => wrapping(Add),
        BinaryOp::Subtract => wrapping(Subtract),
        BinaryOp::Multiply => wrapping(Multiply),
        BinaryOp::Divide => wrapped(dtype, division::quotient(dtype, a, b)),
        BinaryOp::Remainder => division::remainder(dtype, a, b),
        BinaryOp::Power => wrapped(dtype, power(a, b, is_signed)),
        BinaryOp::Max => a.binary(if is_signed { MaxSigned } else { MaxUnsigned }, b),
        BinaryOp::Min => a.binary(if is_signed { MinSigned } else { MinUnsigned }, b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::LeftShift => wrapped(dtype, shift_in_zeros(a, b, ShiftLeft, ShiftLeftBy)),
        BinaryOp::RightShiftLogical => {
            let a = as_unsigned(dtype, a);
            wrapped(dtype, shift_in_zeros(a, b, ShiftRightUnsigned, ShiftRightUnsignedBy))
        }
        BinaryOp::RightShiftArithmetic => {
            let a = if is_signed { a } else { as_signed(dtype, a) };
            let count = b.binary(MinUnsigned, u64::from(a.width().bits()) - 1);
            let shifted = match count.known() {
                Some(count) => a.shift_signed(count as u8),
                None => a.binary(ShiftRightSignedBy, count),
            };
            if is_signed { shifted } else { wrapped(dtype, shifted) }
        }
        BinaryOp::Equal => a.equals(b),
        BinaryOp::NotEqual => !a.equals(b),
        BinaryOp::Less => is_less(a, b),
        BinaryOp::LessEqual => !is_less(b, a),
        BinaryOp::Greater => is_less(b, a),
        BinaryOp::GreaterEqual => !is_less(a, b),
        BinaryOp::Atan2 | BinaryOp::Complex => unreachable!("{op:?} of {dtype}"),
    }
}

pub fn binary_predicates<'a>(op: BinaryOp, a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    let width = if a.known().is_some() { b.width() } else { a.width() };
    let (a, b) = (a.resize(width), b.resize(width));
    match op {
        BinaryOp::And | BinaryOp::Min => a & b,
        BinaryOp::Or | BinaryOp::Max => a | b,
        BinaryOp::Xor | BinaryOp::NotEqual => a ^ b,
        BinaryOp::Equal => !(a ^ b),
        BinaryOp::Less => b & !a,
        BinaryOp::LessEqual => !(a & !b),
        BinaryOp::Greater => a & !b,
        BinaryOp::GreaterEqual => !(b & !a),
        _ => unreachable!("{op:?} of predicates"),
    }
}

/// A negative count is as good as a huge one.
fn shift_in_zeros<'a>(
    x: Bits<'a>,
    count: Bits<'a>,
    by_constant: fn(u8) -> Operation,
    by_lane: Operation,
) -> Bits<'a> {
    let last = u64::from(x.width().bits()) - 1;
    match count.known() {
        Some(count) if count <= last => x.unary(by_constant(count as u8)),
        _ => (count & !last).equals(0).select(x.binary(by_lane, count & last), x.constant(0)),
    }
}

/// Reads the exponent of the nearest f32, once a bit is cleared that would let it round up.
fn leading_zeros(x: Bits) -> Bits {
    if x.width() == Width::Bits64 {
        let [high, low] = [x >> 32, x].map(|half| leading_zeros(half.resize(Width::Bits32)));
        return high.unless(high.equals(32), low + 32).unary(ZeroExtend);
    }
    let sign_and_exponent = (x & !(x >> 1)).unary(S32ToF32) >> 23;
    (x.constant(127 + 31) - sign_and_exponent).binary(MaxSigned, 0).binary(MinSigned, 32)
}

/// By repeated squaring.
fn power<'a>(base: Bits<'a>, exponent: Bits<'a>, is_signed: bool) -> Bits<'a> {
    extern "C" fn of_any_exponent(mut base: u64, mut exponent: u64, _: u64, _: u64) -> u64 {
        let mut result: u64 = 1;
        while exponent != 0 {
            result = result.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
            (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
        }
        result
    }

    // A negative exponent gives the integer part of the true result, which only ±1 has.
    let is_negative = if is_signed { exponent.is_less(0) } else { exponent.constant(0) };
    let exponent = exponent.unless(is_negative, exponent & 1);
    let (mut result, mut square) = (base.constant(1), base);
    for bit in 0..EXPONENT_BITS {
        let product = if result.known() == Some(1) { square } else { result * square };
        result = (exponent & (1 << bit)).equals(0).select(result, product);
        square = square * square;
    }
    let is_large = !(exponent >> EXPONENT_BITS).equals(0);
    let result = result.patched(is_large, ("power", of_any_exponent), &[base, exponent]);
    let vanishes = is_negative.select(!((base + 1) & !2).equals(0), is_negative);
    result.unless(vanishes, 0)
}
