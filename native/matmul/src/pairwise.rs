//! Adds up the results of a matmul's parts: neighbours first, then neighbouring pairs, and so on.
//!
//! In that order a thread can join the neighbours that it has made itself, while they are in its cache, and
//! the bits are the same whoever made what. Only one result or so for each thread then crosses to another.

use crate::plan::Plan;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rexla_kernels::simd::CACHE_LINE;
use rexla_kernels::with_simd;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::DType;
use smallvec::SmallVec;
use std::ops::Add;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const MOST_PARTS: usize = u64::BITS as usize;
/// The work of taking a byte of sums from the thread that made it.
pub const FETCHING: Work = 4;

/// A bit for each part that has been added to an earlier one.
#[derive(Default)]
pub struct Joined(AtomicU64);

/// The results that one thread has made.
pub struct Joiner<'a> {
    joined: &'a Joined,
    /// Each with its first part, and how many parts it is the sum of.
    own: SmallVec<[(usize, usize, &'a mut [u8]); 6]>,
}

impl Joined {
    pub fn joiner(&self) -> Joiner<'_> {
        Joiner { joined: self, own: SmallVec::new() }
    }
}

impl<'a> Joiner<'a> {
    /// Takes the whole result of a part.
    pub fn take(&mut self, plan: &Plan, mut first: usize, mut sums: &'a mut [u8]) {
        let mut count = 1;
        while let Some(at) =
            self.own.iter().position(|own| (own.0, own.1) == (first ^ count, count))
        {
            let mut other = self.own.swap_remove(at).2;
            if first & count != 0 {
                std::mem::swap(&mut sums, &mut other);
            }
            add(plan, sums, other);
            self.joined.0.fetch_or(1 << (first | count), Relaxed);
            (first, count) = (first & !count, 2 * count);
        }
        self.own.push((first, count, sums));
    }
}

/// Leaves the sum of all the `results` in the first.
pub fn add_parts(plan: &Plan, results: &mut [u8], joined: Joined) {
    let result_bytes = plan.result_bytes();
    let (parts, joined) = (results.len() / result_bytes, joined.0.into_inner());
    let work = (parts - 1 - joined.count_ones() as usize) * result_bytes * FETCHING;
    let size = match work < FETCHING * parallel::SMALLEST_MOVE / 2 {
        true => result_bytes,
        false => (parallel::SMALLEST_MOVE / 4 / parts)
            .min(result_bytes.div_ceil(parallel::threads_for(work)))
            .next_multiple_of(CACHE_LINE),
    };
    let mut each: SmallVec<[_; 16]> =
        results.chunks_mut(result_bytes).map(|own| own.chunks_mut(size)).collect();
    let stretches = (0..result_bytes.div_ceil(size))
        .map(|_| each.iter_mut().flat_map(Iterator::next).collect());
    parallel::for_each(work, stretches, |mut all: SmallVec<[&mut [u8]; 16]>| {
        for count in (0..parts.next_power_of_two().ilog2()).map(|level| 1 << level) {
            for later in (count..parts).step_by(2 * count) {
                if joined.unbounded_shr(later as u32) & 1 == 0 {
                    let (earlier, rest) = all.split_at_mut(later);
                    add(plan, earlier[later - count], rest[0]);
                }
            }
        }
    });
}

pub fn add(plan: &Plan, sums: &mut [u8], other: &[u8]) {
    fn add_as<T: Pod>(sums: &mut [u8], other: &[u8], plus: impl Fn(T, T) -> T) {
        let pairs = cast_slice_mut(sums).iter_mut().zip(cast_slice::<_, T>(other));
        with_simd!(_ => pairs.for_each(|(sum, other)| *sum = plus(*sum, *other)))
    }
    match (plan.left.dtype.real(), plan.kernel.cell()) {
        (DType::F32 | DType::BF16, _) => add_as(sums, other, f32::add),
        (DType::F64, _) => add_as(sums, other, f64::add),
        (_, 4) => add_as(sums, other, u32::wrapping_add),
        _ => add_as(sums, other, u64::wrapping_add),
    }
}
