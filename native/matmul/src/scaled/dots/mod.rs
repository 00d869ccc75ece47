//! A few int8 rows by transposed weights, where memory sets the pace. Each task reads one stretch of the
//! weights, which memory serves best.

mod microkernel;
mod row;

pub use row::Cut;

use super::instructions::WithMultiply;
use super::siblings::{self, Each, Sibling};
use super::{Format, ScaledMatmul, scales};
use crate::operand::{Matrices, Pass, Reader, stretch};
use crate::scratch;
use bytemuck::{cast_slice, cast_slice_mut};
use microkernel::{Dots, TOGETHER};
use rexla_kernels::workspace::Workspace;
use rexla_loops::Worker;
use rexla_scheduler::parallel::{self, Taper};
use rexla_tensor::OutOfMemory;
use row::{Arrangement, LeftVector};
use smallvec::SmallVec;
use std::ops::Range;

/// More would unpack each weight too often.
const MOST_ROWS: usize = 2;
/// The fewest and the most bytes of weights in a task. The stream stalls between two, but short ones let a
/// thread that has prefetched its share steal from the others.
const STRETCHES: [usize; 2] = [48 << 10, 512 << 10];
/// Tasks start at multiples of so many columns, which fill a line of the result, unless those are more
/// than the shortest stretch.
const GRANULE: usize = 16;

/// Nothing unless there are few rows, and each column's weights and scales are one stretch.
pub fn cut([m, k, _]: [usize; 3], format: Format, scales: &Matrices) -> Option<Cut> {
    let groups = scales.inner.count();
    let has_columns = format.is_transposed && stretch(&scales.inner) == groups;
    Cut::new(format, k, groups).filter(|_| m <= MOST_ROWS && has_columns && !format.has_float_rows)
}

/// A thread takes its share of one sibling after another, which is what it has prefetched.
pub fn run(cut: Cut, all: &[Sibling]) -> Result<(), OutOfMemory> {
    let (first, work) = (&all[0], siblings::work(all));
    let (m, threads) = (first.matmul.sizes[0], parallel::threads_for(work));
    let granule = if GRANULE * cut.bytes > STRETCHES[0] { TOGETHER } else { GRANULE };
    let [shortest, longest] = STRETCHES.map(|bytes| bytes / (granule * cut.bytes));
    let tapers = all.iter().enumerate().map(|(at, own)| {
        let shortest = if at + 1 < all.len() { longest } else { shortest };
        Taper::new(own.matmul.sizes[2].div_ceil(granule), threads, shortest..=longest)
    });
    let tapers: Each<_> = tapers.collect();
    let sizes =
        siblings::largest(all.iter().zip(&tapers).map(|(Sibling { matmul, .. }, taper)| {
            let width = taper.longest() * granule;
            [
                m * cut.vectors() * size_of::<LeftVector>(),
                m * width * size_of::<f32>(),
                matmul.scales.scratch_bytes(width, matmul.groups()),
                width * cut.pieces * size_of::<f32>(),
            ]
        }));
    // Arranged rows are several times as large, so each thread makes its own.
    let start = || {
        let mut memory = Workspace::take(scratch::bytes(sizes))?;
        first.matmul.arrange_rows(cut, first.inputs, cast_slice_mut(&mut memory[..sizes[0]]));
        Ok((siblings::workers(all)?, memory))
    };
    let each: usize = tapers.iter().map(Taper::each).sum();
    let shares = tapers.iter().map(|own| own.count() / own.each()).fold(0, usize::max);
    parallel::for_each_number(work, shares * each, start, |(workers, memory), number| {
        let (at, within) = siblings::find(tapers.iter().map(Taper::each), number % each);
        let (Sibling { matmul, inputs, .. }, taper) = (&all[at], tapers[at]);
        let number = number / each * taper.each() + within;
        // A narrow sibling has no share for some threads.
        if number < taper.count() {
            let (granules, n) = (taper.task(number), matmul.sizes[2]);
            let columns = granules.start * granule..n.min(granules.end * granule);
            let memory = scratch::split(memory, sizes);
            // SAFETY: tasks do not overlap.
            unsafe { matmul.multiply_as_dots(cut, inputs, columns, memory, &mut workers[at]) }
        }
    })
}

impl ScaledMatmul {
    /// # Safety
    /// No other worker may be fed any of these columns.
    unsafe fn multiply_as_dots(
        &self,
        cut: Cut,
        inputs: &[&[u8]],
        columns: Range<usize>,
        [rows, sums, computed, spread]: [&mut [u8]; 4],
        (reader, epilogue): &mut (Reader, Worker),
    ) {
        let ([m, _, n], origin) = (self.sizes, self.scales.matrices.batch.offset as isize);
        let stored = |at: usize, bytes: usize| match self.positions.get(at) {
            Some(&own) => &inputs[own][columns.start * bytes..columns.end * bytes],
            None => &[],
        };
        let pass = Pass { range: 0..self.groups(), step: 1 };
        let block = reader.read(origin, columns.clone(), &pass, computed);
        // This thread is likely to take the next task too.
        let next = reader.upcoming_inputs(columns.end..columns.end + columns.len());
        let mut upcoming: SmallVec<[_; 2]> =
            next.map(|own| own.over(columns.len() / TOGETHER)).collect();
        Dots {
            cut,
            rows: cast_slice(rows),
            weights: stored(2, cut.bytes),
            high_bits: stored(3, cut.bytes / 4 * self.format.high_bits),
            scales: scales::by_piece(self.scales.dtype, &block, cut.pieces, spread),
            out: cast_slice_mut(sums),
            upcoming: &mut upcoming,
        }
        .run_on_host();
        let row_bytes = columns.len().next_multiple_of(TOGETHER) * size_of::<f32>();
        for (row, sums) in (0..m).zip(sums.chunks(row_bytes)) {
            let sums = &sums[..columns.len() * size_of::<f32>()];
            // SAFETY: passed on from the caller.
            unsafe { epilogue.feed((row * n + columns.start) * size_of::<f32>(), sums) }
        }
    }

    fn arrange_rows(&self, cut: Cut, inputs: &[&[u8]], out: &mut [LeftVector]) {
        let ([m, k, _], [values, scales]) =
            (self.sizes, [0, 1].map(|at| inputs[self.positions[at]]));
        let rows = cast_slice(values).chunks(k).zip(scales.chunks(scales.len() / m));
        for ((values, scales), out) in rows.zip(out.chunks_mut(cut.vectors())) {
            Arrangement { cut, values, scales: cast_slice(scales), out }.run_on_host();
        }
    }
}
