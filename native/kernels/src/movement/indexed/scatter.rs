//! Each thread has a part of the array. It goes through all the indices and takes the updates that fall in that, so
//! every element gets its updates in order.

use super::{AHEAD, BATCH, Indices, NOWHERE, Windows};
use crate::combine::{Combine, Rows};
use crate::simd::CACHE_LINE;
use crate::with_simd;
use rexla_scheduler::{checkpoint, parallel};
use std::ops::Range;

/// In bytes. Threads share such a window, though each must search it.
const LARGE_WINDOW: usize = 64 << 10;
const TASKS_PER_THREAD: usize = 4;

impl Windows {
    /// Writes or combines each window of `updates` into `array`, in order. Windows that are out
    /// of range are dropped.
    pub fn scatter(&self, array: &mut [u8], indices: Indices, updates: &[u8], with: Combine) {
        let (work, row) = (self.work(updates.len()), self.run_bytes / self.width);
        if self.window_bytes() >= LARGE_WINDOW && parallel::threads_for(work) > 1 {
            return self.scatter_large(array, indices, updates, with);
        }
        // Whole rows never straddle two threads' parts.
        let are_rows = self.runs.count() == 1
            && self.axes.iter().all(|&(last, stride)| last == 0 || stride % row == 0);
        let threads = if are_rows { parallel::threads_for(work) } else { 1 };
        let size = array.len().div_ceil(threads).next_multiple_of(self.run_bytes);
        parallel::for_each(work, array.chunks_mut(size).enumerate(), |(part, array)| {
            let (first, bytes) = (part * size / self.width, self.window_bytes());
            let (mut starts, mut own) = ([0; BATCH], [0; BATCH]);
            let period = parallel::items_per_task(self.work(BATCH * bytes));
            for (batch, updates) in updates.chunks(BATCH * bytes).enumerate() {
                if batch.is_multiple_of(period) {
                    checkpoint();
                }
                let starts = &mut starts[..updates.len() / bytes];
                self.locate::<false>(indices, batch * BATCH, starts);
                let windows = pick(starts, first..first + array.len() / self.width, &mut own);
                if self.runs.count() == 1 && bytes <= CACHE_LINE {
                    (with.rows)(array, Rows { updates, starts, windows, length: row });
                } else {
                    self.scatter_wide(array, (starts, windows), updates, with, threads);
                }
            }
        });
    }

    /// Each task has a stretch of the array, and finds what each window has inside that.
    fn scatter_large(&self, array: &mut [u8], indices: Indices, updates: &[u8], with: Combine) {
        let (work, runs) = (self.work(updates.len()), self.runs.count());
        let tasks = TASKS_PER_THREAD * parallel::threads_for(work);
        let size = array.len().div_ceil(tasks).next_multiple_of(CACHE_LINE);
        parallel::for_each(work, array.chunks_mut(size).enumerate(), |(part, array)| {
            let own = part * size..part * size + array.len();
            for (window, update) in updates.chunks(self.window_bytes()).enumerate() {
                checkpoint();
                let mut start = [0];
                self.locate::<false>(indices, window, &mut start);
                let [start @ ..NOWHERE] = start else { continue };
                // The runs rise, so bisection finds the first that reaches the stretch.
                let (mut first, mut end) = (0, runs);
                while first < end {
                    let middle = first.midpoint(end);
                    let is_before = self.run_range(start, middle).end <= own.start;
                    (first, end) = if is_before { (middle + 1, end) } else { (first, middle) };
                }
                let places = (first..runs).map(|run| (run, self.run_range(start, run)));
                for (run, place) in places.take_while(|(_, place)| place.start < own.end) {
                    let (from, to) = (place.start.max(own.start), place.end.min(own.end));
                    let update = &update[run * self.run_bytes + from - place.start..][..to - from];
                    (with.run)(&mut array[from - own.start..to - own.start], update);
                }
            }
        });
    }

    /// `array` is the part of one of so many `threads`, and has these `windows`.
    fn scatter_wide(
        &self,
        array: &mut [u8],
        (starts, windows): (&[usize], &[usize]),
        updates: &[u8],
        with: Combine,
        threads: usize,
    ) {
        let bytes = self.window_bytes();
        // The processor does not foresee the updates of a thread that skips most of them.
        let fetch = |array: &[u8], &window: &usize| {
            self.prefetch(array, Some(&starts[window]));
            self.prefetch(updates, (threads > 1).then_some(&(window * (bytes / self.width))));
        };
        let mut later = windows.iter();
        later.by_ref().take(AHEAD).for_each(|first| fetch(array, first));
        for &window in windows {
            later.next().into_iter().for_each(|next| fetch(array, next));
            for (run, update) in
                updates[window * bytes..][..bytes].chunks_exact(self.run_bytes).enumerate()
            {
                (with.run)(&mut array[self.run_range(starts[window], run)], update);
            }
        }
    }
}

/// Makes the `starts` count from the first element of a `part`, and gives the numbers of those inside it. It goes
/// by masks, since a branch for each would often be mispredicted.
fn pick<'a>(starts: &mut [usize], part: Range<usize>, own: &'a mut [usize; BATCH]) -> &'a [usize] {
    const BITS: usize = u64::BITS as usize;
    let mut count = 0;
    with_simd!(_ => for (number, starts) in starts.chunks_mut(BITS).enumerate() {
        let mut mask = 0;
        for (bit, start) in starts.iter_mut().enumerate() {
            *start = start.wrapping_sub(part.start);
            mask |= u64::from(*start < part.len()) << bit;
        }
        let places = &mut own[count..][..mask.count_ones() as usize];
        count += places.len();
        if mask == u64::MAX {
            places.iter_mut().zip(number * BITS..).for_each(|(place, window)| *place = window);
        } else {
            for place in places {
                *place = number * BITS + mask.trailing_zeros() as usize;
                mask &= mask - 1;
            }
        }
    });
    &own[..count]
}
