//! A matmul of int8 rows by 8- or 4-bit weights, where groups of terms share a scale on each side.
//!
//! Each step of 32 terms is summed exactly in integers, and then added to an f32 accumulator with the
//! product of its two scales. The weights are read where they are, once for up to 32 rows.
#![allow(unsafe_code)]

mod instructions;
mod microkernel;

use crate::block::ranges;
use crate::microkernel::Upcoming;
use crate::operand::{Operand, Pass, Reader};
use crate::packing;
use crate::sources::Supplier;
use bytemuck::{cast_slice, cast_slice_mut};
use microkernel::{Job, LANES, STEP, Terms};
use rexla_kernels::parallel::{self, Work};
use rexla_kernels::simd::CACHE_LINE;
use rexla_kernels::workspace::Workspace;
use rexla_kernels::{cancellation, with_simd};
use rexla_loops::{LoopKernel, Worker};
use rexla_tensor::{DType, Destination, OutOfMemory};
use std::fmt;
use std::ops::Range;

const MOST_ROWS: usize = 32;
/// So many steps of left rows stay in the first-level cache, and so many sums beside them.
const HELD_TERMS: usize = 448;
const HELD_SUMS: usize = 2048;
/// Scales are read ahead of this many bytes of transposed weights.
const BLOCK_BYTES: usize = 32 << 10;
const NARROWEST: usize = 64;
const TASKS_PER_THREAD: usize = 4;

#[derive(Debug)]
pub struct ScaledMatmul {
    /// `[m, k, n]`.
    sizes: [usize; 3],
    /// Of the weights.
    dtype: DType,
    is_transposed: bool,
    /// Among the inputs: the left rows, their scales, and the weights.
    positions: [usize; 3],
    scales: Operand,
    epilogue: LoopKernel,
}

impl ScaledMatmul {
    /// The weights are `[k, n]`, or `[n, k]` if transposed, and 4-bit ones come two to a byte. Their
    /// `scales` are a right operand, `[groups, n]`. `epilogue` has no rows.
    pub fn new(
        sizes: [usize; 3],
        dtype: DType,
        is_transposed: bool,
        positions: [usize; 3],
        scales: Operand,
        epilogue: LoopKernel,
    ) -> Self {
        Self { sizes, dtype, is_transposed, positions, scales, epilogue }
    }

    pub fn work(&self) -> Work {
        let [m, k, n] = self.sizes;
        let steps = (k / STEP).saturating_mul(n.div_ceil(LANES));
        steps
            .saturating_mul((60 * m + 100) * self.dtype.bits() / 4)
            .saturating_add(self.epilogue.work())
    }

    fn groups(&self) -> usize {
        self.scales.matrices.inner.count()
    }

    /// Rows are taken in equal groups.
    fn rows(&self) -> usize {
        self.sizes[0].div_ceil(self.sizes[0].div_ceil(MOST_ROWS))
    }

    /// The most columns that are multiplied together, and the groups of scales that are read for them.
    fn block(&self) -> (usize, usize) {
        let by_sums = HELD_SUMS / self.rows();
        let (width, groups) = match self.is_transposed || self.scales.matrices.is_read_along_inner()
        {
            true => {
                (by_sums.min(BLOCK_BYTES * 8 / self.dtype.bits() / self.sizes[1]), self.groups())
            }
            false => (2 * by_sums, 1),
        };
        ((width / NARROWEST).max(1) * NARROWEST, groups)
    }

    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        let ([m, k, n], work) = (self.sizes, self.work());
        let mut left = Workspace::take(m * (k / STEP) * size_of::<Terms>())?;
        let left = cast_slice_mut(&mut left[..m * (k / STEP) * size_of::<Terms>()]);
        self.arrange(inputs, left);

        let ((widest, groups), threads) = (self.block(), parallel::threads_for(work));
        // Rows of the weights are quickest to read in long stretches.
        let tasks = threads * if m == 1 && !self.is_transposed { 1 } else { TASKS_PER_THREAD };
        let columns =
            n.div_ceil(tasks.max(work / (64 * parallel::TASK))).next_multiple_of(NARROWEST);
        let width = columns.div_ceil(columns.div_ceil(widest)).next_multiple_of(NARROWEST);
        let sizes = [
            self.scales.scratch_bytes(width, groups),
            width * groups * size_of::<f32>(),
            width * self.rows() * size_of::<f32>(),
            width * size_of::<f32>(),
        ]
        .map(|bytes| bytes.next_multiple_of(CACHE_LINE));

        let (scales, epilogue) =
            (Supplier::new(&self.scales, inputs), self.epilogue.bind(inputs, outputs));
        parallel::for_each_with(
            work,
            (0..n).step_by(columns),
            || Ok((scales.reader()?, epilogue.worker()?, Workspace::take(sizes.iter().sum())?)),
            |(scales, epilogue, memory), first| {
                for columns in ranges(first..n.min(first + columns), width) {
                    let mut rest = &mut memory[..];
                    let memory =
                        sizes.map(|bytes| rest.split_off_mut(..bytes).expect("room for each"));
                    // SAFETY: each task has columns of its own.
                    unsafe {
                        self.multiply(
                            left,
                            inputs[self.positions[2]],
                            scales,
                            columns,
                            memory,
                            epilogue,
                        )
                    }
                }
            },
        )?;
        drop(epilogue);
        // SAFETY: all of the result has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }

    /// Puts the left operand in order of group of rows, step and row.
    fn arrange(&self, inputs: &[&[u8]], out: &mut [Terms]) {
        let ([m, k, _], rows) = (self.sizes, self.rows());
        let values = cast_slice::<_, i8>(inputs[self.positions[0]]).as_chunks::<STEP>().0;
        let (scales, steps): (&[f32], _) = (cast_slice(inputs[self.positions[1]]), k / STEP);
        let steps_per_group = m * steps / scales.len();
        parallel::for_each(4 * m * k, out.chunks_mut(rows * steps).enumerate(), |(number, out)| {
            let (first, count) = (number * rows * steps, out.len() / steps);
            with_simd!(_ => for (step, out) in out.chunks_exact_mut(count).enumerate() {
                for (at, out) in (first + step..).step_by(steps).zip(out) {
                    *out = microkernel::terms(&values[at], scales[at / steps_per_group], self.dtype);
                }
            })
        });
    }

    /// # Safety
    /// No other worker may be fed any of these columns.
    unsafe fn multiply(
        &self,
        left: &[Terms],
        weights: &[u8],
        reader: &mut Reader,
        columns: Range<usize>,
        [computed, scales, sums, row]: [&mut [u8]; 4],
        epilogue: &mut Worker,
    ) {
        let ([_, k, n], (_, groups)) = (self.sizes, self.block());
        let (steps, origin) = (k / STEP, self.scales.matrices.batch.offset as isize);
        let steps_per_group = steps / self.groups();
        let row_bytes = if self.is_transposed { k } else { n } * self.dtype.bits() / 8;
        let (vectors, mut held) = (columns.len().div_ceil(LANES), None);

        for (number, left) in left.chunks(self.rows() * steps).enumerate() {
            cancellation::check();
            let rows = left.len() / steps;
            let sums = &mut cast_slice_mut::<_, [f32; LANES]>(sums)[..vectors * rows];
            sums.fill([0.0; LANES]);
            for range in ranges(0..self.groups(), groups) {
                let (pass, mut upcoming) = (Pass { range: range.clone(), step: 1 }, Upcoming::NONE);
                if held.replace(range.start) != Some(range.start) {
                    let block = reader.read(origin, columns.clone(), &pass, computed);
                    packing::pack(&block, LANES, scales);
                    if self.is_transposed && columns.end < n {
                        let next = columns.end..n.min(columns.end + columns.len());
                        upcoming = reader.upcoming(origin, next, &pass).over(vectors * steps);
                    }
                }
                let all = range.start * steps_per_group..range.end * steps_per_group;
                for steps in ranges(all, HELD_TERMS / rows) {
                    Job {
                        dtype: self.dtype,
                        is_transposed: self.is_transposed,
                        weights,
                        row_bytes,
                        columns: columns.clone(),
                        scales: &cast_slice(scales)[steps.start / steps_per_group - range.start..],
                        groups,
                        steps_per_group,
                        left: &left[steps.start * rows..],
                        steps,
                        sums,
                        rows,
                        upcoming: &mut upcoming,
                    }
                    .run();
                }
            }
            for at in 0..rows {
                let own = sums[at..].iter().step_by(rows);
                cast_slice_mut(row).iter_mut().zip(own).for_each(|(to, sums)| *to = *sums);
                let first = (number * self.rows() + at) * n + columns.start;
                // SAFETY: passed on from the caller.
                unsafe {
                    epilogue
                        .feed(first * size_of::<f32>(), &row[..columns.len() * size_of::<f32>()])
                }
            }
        }
    }
}

impl fmt::Display for ScaledMatmul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { sizes: [m, k, n], dtype, .. }, groups) = (self, self.groups());
        write!(f, "s8[{m},{k}] by {dtype}[{k},{n}]; in integers, with {groups} groups of scales")
    }
}
