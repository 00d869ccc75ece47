//! Combines a scatter's updates with what is there.

use crate::number::{Number, Ordered};
use crate::{match_type, with_simd};
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_hlo::BinaryOp;
use rexla_tensor::DType;

/// `old[i] = old[i] op updates[i]`
pub type Combine = fn(old: &mut [u8], updates: &[u8]);

/// Panics unless `op` is a combiner of a native type.
pub fn combine(op: BinaryOp, dtype: DType) -> Combine {
    macro_rules! each {
        ($body:expr) => {
            |old, updates| with_simd!(_ => each::<T>(old, updates, $body))
        };
    }
    let missing = || -> Combine { unreachable!("{} does not combine {dtype}", op.name()) };
    match op {
        BinaryOp::Add => match_type!(dtype,
            T in reals => each!(T::plus), T in complex => each!(T::plus), _ => missing()),
        BinaryOp::Multiply => match_type!(dtype,
            T in reals => each!(T::times), T in complex => each!(T::times), _ => missing()),
        BinaryOp::Max => match_type!(dtype, T in reals => each!(T::greater_of), _ => missing()),
        BinaryOp::Min => match_type!(dtype, T in reals => each!(T::lesser_of), _ => missing()),
        BinaryOp::And => |old, updates| each::<u8>(old, updates, |a, b| a & b),
        BinaryOp::Or => |old, updates| each::<u8>(old, updates, |a, b| a | b),
        BinaryOp::Xor => |old, updates| each::<u8>(old, updates, |a, b| a ^ b),
        _ => missing(),
    }
}

#[inline(always)]
fn each<T: Number>(old: &mut [u8], updates: &[u8], combine: impl Fn(T, T) -> T) {
    for (old, &update) in cast_slice_mut(old).iter_mut().zip(cast_slice(updates)) {
        *old = combine(*old, update);
    }
}
