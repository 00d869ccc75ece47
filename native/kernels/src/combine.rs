//! Combines a scatter's updates with what is there.

use crate::number::{Number, Ordered, match_width};
use crate::{match_type, with_simd};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rexla_hlo::BinaryOp;
use rexla_tensor::DType;

#[derive(Clone, Copy, Debug)]
pub struct Combine {
    /// `old[i] = old[i] op updates[i]`
    pub run: fn(old: &mut [u8], updates: &[u8]),
    /// The same with `old[starts[i]]`, where there is one.
    pub elements: fn(old: &mut [u8], starts: &[usize], updates: &[u8]),
}

macro_rules! each {
    ($body:expr) => {
        Combine {
            run: |old, updates| with_simd!(_ => along::<T>(old, updates, $body)),
            elements: |old, starts, updates| at::<T>(old, starts, updates, $body),
        }
    };
}

/// Keeps the update.
pub fn replace(width: usize) -> Combine {
    match_width!(width, T => Combine {
        run: <[u8]>::copy_from_slice,
        elements: |old, starts, updates| at::<T>(old, starts, updates, |_, update| update),
    })
}

/// Panics unless `op` is a combiner of a native type.
pub fn combine(op: BinaryOp, dtype: DType) -> Combine {
    let missing = || -> Combine { unreachable!("{} does not combine {dtype}", op.name()) };
    match op {
        BinaryOp::Add => match_type!(dtype,
            T in reals => each!(T::plus), T in complex => each!(T::plus), _ => missing()),
        BinaryOp::Multiply => match_type!(dtype,
            T in reals => each!(T::times), T in complex => each!(T::times), _ => missing()),
        BinaryOp::Max => match_type!(dtype, T in reals => each!(T::greater_of), _ => missing()),
        BinaryOp::Min => match_type!(dtype, T in reals => each!(T::lesser_of), _ => missing()),
        BinaryOp::And => match_type!(dtype, T in integers => each!(|a, b| a & b), _ => missing()),
        BinaryOp::Or => match_type!(dtype, T in integers => each!(|a, b| a | b), _ => missing()),
        BinaryOp::Xor => match_type!(dtype, T in integers => each!(|a, b| a ^ b), _ => missing()),
        _ => missing(),
    }
}

#[inline(always)]
fn along<T: Pod>(old: &mut [u8], updates: &[u8], combine: impl Fn(T, T) -> T) {
    for (old, &update) in cast_slice_mut(old).iter_mut().zip(cast_slice(updates)) {
        *old = combine(*old, update);
    }
}

#[inline(always)]
fn at<T: Pod>(old: &mut [u8], starts: &[usize], updates: &[u8], combine: impl Fn(T, T) -> T) {
    let old: &mut [T] = cast_slice_mut(old);
    for (&start, &update) in starts.iter().zip(cast_slice(updates)) {
        if let Some(old) = old.get_mut(start) {
            *old = combine(*old, update);
        }
    }
}
