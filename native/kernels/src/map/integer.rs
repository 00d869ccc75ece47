//! Kernels on integers and predicates. Every op is total: nothing overflows or traps.

use super::Kernel;
use super::loops::{binary, unary};
use crate::number::Number;
use num_traits::{AsPrimitive, PrimInt, WrappingNeg, WrappingSub};
use rexla_hlo::{BinaryOp, UnaryOp};

pub trait Integer: Number + PrimInt + WrappingNeg + WrappingSub + AsPrimitive<u64> {
    const BITS: u64 = 8 * size_of::<Self>() as u64;

    /// A count of bits, which always fits.
    #[inline(always)]
    fn of_count(count: u32) -> Self {
        Self::from(count & 0x7f).unwrap_or(Self::zero())
    }

    #[inline(always)]
    fn is_minus_one(self) -> bool {
        self < Self::zero() && self == !Self::zero()
    }
}

impl<T: Number + PrimInt + WrappingNeg + WrappingSub + AsPrimitive<u64>> Integer for T {}

pub fn unary_kernel<T: Integer>(op: UnaryOp, is_pred: bool) -> Option<Kernel> {
    Some(match op {
        UnaryOp::Abs => unary!(|x: T| if x < T::zero() { x.wrapping_neg() } else { x }),
        UnaryOp::Negate => unary!(|x: T| x.wrapping_neg()),
        UnaryOp::Sign => unary!(|x: T| if x < T::zero() { !T::zero() } else { x.min(T::one()) }),
        UnaryOp::Not if is_pred => unary!(|x: u8| u8::from(x == 0)),
        UnaryOp::Not => unary!(|x: T| !x),
        UnaryOp::CountLeadingZeros => unary!(|x: T| T::of_count(x.leading_zeros())),
        UnaryOp::PopulationCount => unary!(|x: T| T::of_count(x.count_ones())),
        _ => return None,
    })
}

pub fn binary_kernel<T: Integer>(op: BinaryOp) -> Option<Kernel> {
    Some(match op {
        BinaryOp::Add => binary!(|a: T, b| a.plus(b)),
        BinaryOp::Subtract => binary!(|a: T, b| a.wrapping_sub(&b)),
        BinaryOp::Multiply => binary!(|a: T, b| a.times(b)),
        BinaryOp::Divide => binary!(scalar |a: T, b| divide(a, b)).costing(80),
        BinaryOp::Remainder => binary!(scalar |a: T, b| remainder(a, b)).costing(80),
        BinaryOp::Power => binary!(scalar |a: T, b| power(a, b)),
        BinaryOp::And => binary!(|a: T, b| a & b),
        BinaryOp::Or => binary!(|a: T, b| a | b),
        BinaryOp::Xor => binary!(|a: T, b| a ^ b),
        BinaryOp::LeftShift => binary!(|a: T, b| shift_in_zeros(a, b, T::unsigned_shl)),
        BinaryOp::RightShiftLogical => binary!(|a: T, b| shift_in_zeros(a, b, T::unsigned_shr)),
        BinaryOp::RightShiftArithmetic => {
            binary!(|a: T, b| a.signed_shr(b.as_().min(T::BITS - 1) as u32))
        }
        _ => return None,
    })
}

fn divide<T: Integer>(a: T, b: T) -> T {
    match b {
        _ if b.is_zero() => !T::zero(),
        _ if b.is_minus_one() => a.wrapping_neg(),
        _ => a / b,
    }
}

fn remainder<T: Integer>(a: T, b: T) -> T {
    a.wrapping_sub(&divide(a, b).times(b))
}

/// A negative exponent gives the integer part of the true result.
fn power<T: Integer>(mut base: T, exponent: T) -> T {
    if exponent < T::zero() && !base.is_one() && !base.is_minus_one() {
        return T::zero();
    }
    let (mut result, mut bits): (T, u64) = (T::one(), exponent.as_());
    while bits != 0 {
        if bits & 1 == 1 {
            result = result.times(base);
        }
        (base, bits) = (base.times(base), bits >> 1);
    }
    result
}

/// A negative count is as good as a huge one.
#[inline(always)]
fn shift_in_zeros<T: Integer>(value: T, count: T, shift: impl Fn(T, u32) -> T) -> T {
    if count.as_() < T::BITS { shift(value, count.as_() as u32) } else { T::zero() }
}
