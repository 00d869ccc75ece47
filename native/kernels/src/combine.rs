//! Combines a scatter's updates with what is there.

use crate::number::{Number, Ordered, match_width};
use crate::simd::prefetch;
use crate::{match_type, with_simd};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rexla_hlo::BinaryOp;
use rexla_tensor::DType;

/// How many short runs ahead to prefetch. By itself a processor has too few under way to keep memory busy.
const AHEAD: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Combine {
    /// `old[i] = old[i] op updates[i]`
    pub run: fn(old: &mut [u8], updates: &[u8]),
    /// The same for many short runs, in order.
    pub rows: fn(old: &mut [u8], Rows),
}

/// Some of a batch of updates.
pub struct Rows<'a> {
    pub updates: &'a [u8],
    /// Where each of the batch goes, and how long each is, in elements.
    pub starts: &'a [usize],
    pub length: usize,
    /// The numbers of those to take.
    pub windows: &'a [usize],
}

macro_rules! each {
    ($body:expr) => {
        Combine {
            run: |old, updates| with_simd!(_ => along::<T>(old, updates, $body)),
            rows: |old, rows| at::<T>(old, rows, $body),
        }
    };
}

/// Keeps the update.
pub fn replace(width: usize) -> Combine {
    match_width!(width, T => Combine {
        run: <[u8]>::copy_from_slice,
        rows: |old, rows| at::<T>(old, rows, |_, update| update),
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
fn at<T: Pod>(old: &mut [u8], rows: Rows, combine: impl Fn(T, T) -> T) {
    let Rows { updates, starts, length, windows } = rows;
    let (old, updates): (&mut [T], &[T]) = (cast_slice_mut(old), cast_slice(updates));
    let fetch = |old: &[T], &window: &usize| {
        prefetch(old.as_ptr().wrapping_add(starts[window]));
        if length > 1 {
            prefetch(old.as_ptr().wrapping_add(starts[window] + length - 1));
        }
    };
    let mut later = windows.iter();
    later.by_ref().take(AHEAD).for_each(|first| fetch(old, first));
    for &window in windows {
        later.next().into_iter().for_each(|next| fetch(old, next));
        if length == 1 {
            old[starts[window]] = combine(old[starts[window]], updates[window]);
            continue;
        }
        // A loop that the compiler vectorises by itself leaves such short rows to its scalar tail.
        let (fours, rest) = old[starts[window]..][..length].as_chunks_mut::<4>();
        let (new_fours, new_rest) = updates[window * length..][..length].as_chunks::<4>();
        for (old, &new) in fours.iter_mut().zip(new_fours) {
            *old = std::array::from_fn(|lane| combine(old[lane], new[lane]));
        }
        rest.iter_mut().zip(new_rest).for_each(|(old, &new)| *old = combine(*old, new));
    }
}
