//! A matmul of int8 rows, or a few of f32, by weights of 4 to 8 bits whose groups share a scale.
//!
//! Each step of 32 terms is summed by itself, exactly if in integers, and then added to an f32
//! accumulator with the product of its two scales. The weights are read where they are, once for up to
//! 64 rows, with a column in each lane. One or two rows have a microkernel of their own, in [`dots`].
#![allow(unsafe_code)]

mod arrangement;
mod bands;
mod dots;
mod format;
mod groups;
mod instructions;
mod left;
mod microkernel;
mod scales;
mod siblings;
mod slab;
mod wide;

pub use format::Format;
pub use scales::takes_scales;

use crate::block::{Block, Segments, ranges};
use crate::microkernel::Upcoming;
use crate::operand::{Operand, Pass, Reader};
use crate::packing;
use bytemuck::{cast_slice, cast_slice_mut};
use dots::Cut;
use format::STEP;
use instructions::WithMultiply;
use left::Left;
use microkernel::LANES;
use rexla_kernels::simd::{CACHE_LINE, prefetch};
use rexla_loops::{LoopKernel, Worker};
use rexla_scheduler::checkpoint;
use rexla_scheduler::parallel::Work;
use rexla_tensor::{Destination, OutOfMemory};
use slab::Slab;
use std::fmt;
use std::ops::Range;
use wide::MOST_ROWS;

/// So many steps of left rows stay in the first-level cache, and so many sums beside them.
const HELD_TERMS: usize = 448;
const HELD_SUMS: usize = 2048;
/// Transposed weights need only a vector of sums at a time, and the epilogue wants long rows.
const LONG_STRETCH: usize = 512;
/// Scales are read ahead of this many bytes of transposed weights, for each 16 rows.
const BLOCK_BYTES: usize = 96 << 10;
const FIRST_BYTES: usize = 2048;
/// Between rows of sums, which would otherwise fall in the same sets of the cache.
const PADDING: usize = 16;
const NARROWEST: usize = 64;

#[derive(Debug)]
pub struct ScaledMatmul {
    /// `[m, k, n]`.
    sizes: [usize; 3],
    format: Format,
    /// Among the inputs: the left rows, their scales, the weights, and any high bits.
    positions: Vec<usize>,
    scales: Operand,
    pub epilogue: LoopKernel,
    /// If it is best run as dot products.
    cut: Option<Cut>,
    /// Whether the microkernel takes 32 columns at once. The left rows then need not be held in the first
    /// level of cache.
    is_wide: bool,
}

/// The left rows of a task.
struct Band<'a, L> {
    top: usize,
    left: &'a [L],
    /// Whether its thread has yet to read them.
    is_new: bool,
}

impl ScaledMatmul {
    /// The weights' `scales` are a right operand, `[groups, n]`. `epilogue` has no rows.
    pub fn new(
        sizes: [usize; 3],
        format: Format,
        positions: Vec<usize>,
        scales: Operand,
        epilogue: LoopKernel,
    ) -> Self {
        let cut = dots::cut(sizes, format, &scales.matrices);
        let is_wide = slab::is_wide(format);
        Self { sizes, format, positions, scales, epilogue, cut, is_wide }
    }

    pub fn work(&self) -> Work {
        let [m, k, n] = self.sizes;
        let steps = (k / STEP).saturating_mul(n.div_ceil(LANES));
        let row = match self.format.has_float_rows {
            true => 400,
            false if self.is_wide && self.cut.is_none() => 40,
            false => 80,
        };
        steps
            .saturating_mul((row * m + 220) * self.format.dtype.bits() / 4)
            .saturating_add(self.epilogue.work())
    }

    fn groups(&self) -> usize {
        self.scales.matrices.inner.count()
    }

    /// Blocks start at multiples of so many columns.
    fn granule(&self) -> usize {
        if self.format.is_transposed { 4 * LANES } else { NARROWEST }
    }

    /// Rows are taken in equal groups.
    fn rows(&self) -> usize {
        let most = if self.is_wide { MOST_ROWS } else { MOST_ROWS / 2 };
        self.sizes[0].div_ceil(self.sizes[0].div_ceil(most))
    }

    /// The most columns that are multiplied together, and the groups of scales that are read for them.
    fn block(&self) -> (usize, usize) {
        let by_sums =
            (HELD_SUMS / self.rows()).max(if self.format.is_transposed { LONG_STRETCH } else { 0 });
        let (width, groups) =
            match self.format.is_transposed || self.scales.matrices.is_read_along_inner() {
                true => (
                    by_sums.min(
                        self.rows().div_ceil(16) * BLOCK_BYTES * 8
                            / self.format.dtype.bits()
                            / self.sizes[1],
                    ),
                    self.groups(),
                ),
                false => (2 * by_sums, 1),
            };
        ((width / NARROWEST).max(1) * NARROWEST, groups)
    }

    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        Self::run_together(&mut [(self, inputs, outputs)])
    }

    /// # Safety
    /// No other worker may be fed any of these columns of these rows.
    unsafe fn multiply(
        &self,
        Band { top, left, is_new }: Band<impl Left>,
        inputs: &[&[u8]],
        reader: &mut Reader,
        columns: Range<usize>,
        [computed, scales, sums, high_bits, scratch]: [&mut [u8]; 5],
        epilogue: &mut Worker,
    ) {
        let ([_, k, n], (_, groups)) = (self.sizes, self.block());
        let (steps, origin) = (k / STEP, self.scales.matrices.batch.offset as isize);
        let (weights, size) = (inputs[self.positions[2]], k / self.groups());
        let row_bytes =
            if self.format.is_transposed { k } else { n } * self.format.dtype.bits() / 8;
        if self.format.is_transposed {
            // The first weights are on their way while the scales are arranged.
            let first = weights.as_ptr().wrapping_add(columns.start * row_bytes);
            (0..FIRST_BYTES).step_by(CACHE_LINE).for_each(|at| prefetch(first.wrapping_add(at)));
        }
        let (vectors, mut held) = (columns.len().div_ceil(LANES), None);
        if let Some(&position) = self.positions.get(3) {
            let words = steps * self.format.high_bits;
            let lines =
                Segments::even((columns.start * words) as isize, columns.len(), words as isize);
            let block = Block::new(
                inputs[position],
                size_of::<u32>(),
                0,
                lines,
                Segments::even(0, words, 1),
            );
            packing::pack(&block, LANES, high_bits);
        }

        for (number, left) in left.chunks(self.rows() * steps).enumerate() {
            checkpoint();
            let rows = left.len() / steps;
            let stride = vectors + PADDING / LANES;
            let sums = &mut cast_slice_mut::<_, [f32; LANES]>(sums)[..stride * rows];
            let first = (top + number * self.rows()) * n + columns.start;
            if self.is_wide {
                // Each row is likely to be on a page of its own.
                (0..rows).for_each(|row| {
                    epilogue.prefetch((first + row * n) * size_of::<f32>(), 2 * CACHE_LINE)
                });
            }
            let result = match self.is_wide {
                true => {
                    place_of(epilogue, first, [rows, columns.len(), n]).over(vectors / 4 * steps)
                }
                false => Upcoming::NONE,
            };
            for range in ranges(0..self.groups(), groups) {
                let (pass, mut upcoming) =
                    (Pass { range: range.clone(), step: 1 }, [Upcoming::NONE, result]);
                if held.replace(range.start) != Some(range.start) {
                    let block = reader.read(origin, columns.clone(), &pass, computed);
                    scales::arrange(self.scales.dtype, &block, scales);
                    if self.format.is_transposed && columns.end < n {
                        let next = columns.end..n.min(columns.end + columns.len());
                        upcoming[0] = reader.upcoming(origin, next, &pass).over(vectors);
                    }
                }
                let all = range.start * size / STEP..range.end * size / STEP;
                for steps in ranges(all, if self.is_wide { steps } else { HELD_TERMS / rows }) {
                    Slab {
                        format: self.format,
                        weights,
                        row_bytes,
                        columns: columns.clone(),
                        scales: &cast_slice(scales)[steps.start * STEP / size - range.start..],
                        groups,
                        size,
                        high_bits: cast_slice(high_bits),
                        left: &left[steps.start * rows..],
                        is_left_new: is_new,
                        steps,
                        sums,
                        rows,
                        scratch,
                        upcoming: &mut upcoming,
                    }
                    .run_on_host();
                }
            }
            for (at, row) in sums.chunks(stride).enumerate() {
                let row = cast_slice(&row.as_flattened()[..columns.len()]);
                // SAFETY: passed on from the caller.
                unsafe { epilogue.feed((first + at * n) * size_of::<f32>(), row) }
            }
        }
    }
}

/// Where the epilogue will write some rows and columns from element `first` on, in rows of `n`.
fn place_of(epilogue: &Worker, first: usize, [rows, columns, n]: [usize; 3]) -> Upcoming {
    let [start, end, below] =
        [0, columns, n].map(|at| epilogue.output_of((first + at) * size_of::<f32>()));
    Upcoming::new(start, end.addr() - start.addr(), (below.addr() - start.addr()) as isize, rows)
}

impl fmt::Display for ScaledMatmul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { sizes: [m, k, n], format, .. }, groups) = (self, self.groups());
        let bits = format.dtype.bits() + format.high_bits;
        let (rows, kind) =
            if format.has_float_rows { ("f32", "floats") } else { ("s8", "integers") };
        write!(
            f,
            "{rows}[{m},{k}] by [{k},{n}] of {bits} bits; in {kind}, with {groups} groups of scales"
        )
    }
}
