//! The stages of a task, each on one block, and where they leave their results.

use super::image::Images;
use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::transforms::{self, POINTS, SIDE, SPAN, TAPS};
use crate::block::ranges;
use crate::microkernel::{Batch, UNROLLED, Upcoming};
use crate::parcels::for_each_chunk;
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::pool::SharedScratch;
use rexla_kernels::simd::prefetch_value;
use rexla_kernels::with_simd;
use rexla_scheduler::checkpoint;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;
use std::ops::Range;

pub const CELL: usize = size_of::<f32>();
/// The bytes of weights that a thread fetches while it transforms pixels for all.
const MOST_PREFETCHED: usize = 160 << 10;
/// Of transforming pixels, for each byte that gives.
const WORK_PER_BYTE: Work = 4;

/// Of the 36 matmuls: some of them, for so many squares and one block of outputs.
pub struct Part {
    pub squares: usize,
    pub outputs: Range<usize>,
    /// All, or one half.
    pub points: Range<usize>,
    /// Those whose weights this thread will read next, if any.
    pub next_outputs: Range<usize>,
}

/// Where the transformed weights of a block of outputs are.
pub enum Transformed<'a> {
    /// Those of all passes.
    Ready(&'a [f32]),
    /// Where they are to go.
    Room(&'a mut [f32]),
}

/// The distances between the rows of two points, in elements.
impl Blocks {
    fn pixels_stride(&self) -> usize {
        let stride = self.depth.next_multiple_of(PADDING);
        if stride.is_multiple_of(8 * PADDING) { stride + PADDING } else { stride }
    }

    /// From one square's pixels to the next. Each pass has its points in one stretch, which the processor foresees.
    fn square_stride(&self) -> usize {
        self.images.channels.div_ceil(self.depth) * POINTS * self.pixels_stride() + PADDING
    }

    pub fn weights_stride(&self) -> usize {
        self.depth * self.width + PADDING
    }

    pub fn sums_stride(&self) -> usize {
        self.width + PADDING
    }
}

impl Blocks {
    /// Of so many squares, once they are transformed.
    pub fn pixel_bytes(&self, squares: usize) -> usize {
        squares * self.square_stride() * CELL
    }

    /// Transforms those of every square, on all threads.
    pub fn all_pixels(&self, [images, weights]: [&[f32]; 2]) -> Result<SharedScratch, OutOfMemory> {
        let (bytes, zeros) = (
            self.pixel_bytes(self.images.squares()),
            vec![0.0; self.images.channels.next_multiple_of(PADDING)],
        );
        let (count, work) = (self.images.squares(), bytes * WORK_PER_BYTE);
        // Several tasks will want the same weights at once, and would each wait for memory.
        let are_few = size_of_val(weights) <= MOST_PREFETCHED * parallel::threads_for(work);
        let weights = if are_few { weights } else { &[] };
        let mut all = SharedScratch::take(bytes)?;
        for_each_chunk(
            work,
            (&mut all, self.pixel_bytes(1)),
            || Ok(()),
            |(), square, to| {
                prefetch_value(&weights[parallel::share_of(square, count, weights.len())]);
                self.transform_pixels(
                    self.images.pixels(square, images, &zeros),
                    cast_slice_mut(to),
                )
            },
        )?;
        Ok(all)
    }

    pub fn transform_pixels(&self, from: [&[f32]; POINTS], data: &mut [f32]) {
        let (stride, channels) = (self.pixels_stride(), self.images.channels);
        with_simd!(simd => transforms::pixels(simd, from, [channels, self.depth], Rows { data, stride }))
    }

    /// The matmuls of some points, for one block of outputs, pass by pass.
    pub fn accumulate(
        &self,
        [pixels, weights]: [&[f32]; 2],
        part: &Part,
        mut panels: Transformed,
        mut sums: Batch<&mut [f32]>,
    ) {
        let (channels, size) = (self.images.channels, POINTS * self.weights_stride());
        for (pass, terms) in ranges(0..channels, self.depth).enumerate() {
            checkpoint();
            let (panels, are_ready) = match &mut panels {
                Transformed::Ready(all) => (&all[pass * size..], true),
                Transformed::Room(room) => {
                    let room = &mut room[if self.keeps_weights { pass * size } else { 0 }..];
                    self.transform_weights(weights, part, &terms, room);
                    (&*room, false)
                }
            };
            let next = match terms.end < channels {
                true => [terms.end..channels.min(terms.end + self.depth), part.outputs.clone()],
                false => [0..self.depth, part.next_outputs.clone()],
            };
            let upcoming = |tap| match are_ready || next[1].is_empty() {
                true => Upcoming::NONE,
                false => self.weights_of(weights, tap, &next),
            };
            self.multiply([pixels, panels], part, terms, &mut sums, upcoming);
        }
    }

    /// A row of the weights for each tap, from this channel and output on.
    pub(super) fn taps<'a>(
        &self,
        weights: &'a [f32],
        channel: usize,
        output: usize,
    ) -> Rows<&'a [f32]> {
        let Images { channels, outputs, .. } = self.images;
        Rows { data: &weights[channel * outputs + output..], stride: channels * outputs }
    }

    /// Turns a block of the weights into panels for each point.
    fn transform_weights(
        &self,
        weights: &[f32],
        Part { outputs, points, .. }: &Part,
        channels: &Range<usize>,
        panels: &mut [f32],
    ) {
        let sizes @ [depth, panel, _] = [channels.len(), self.panel(), self.images.outputs];
        for (number, left) in outputs.clone().step_by(panel).enumerate() {
            let from = self.taps(weights, channels.start, left);
            let to =
                Rows { data: &mut panels[number * depth * panel..], stride: self.weights_stride() };
            with_simd!(simd => transforms::weights(simd, from, sizes, points.clone(), to))
        }
    }

    /// Of one tap.
    fn weights_of(
        &self,
        weights: &[f32],
        tap: usize,
        [channels, outputs]: &[Range<usize>; 2],
    ) -> Upcoming {
        let row = self.images.outputs;
        let first = (tap * self.images.channels + channels.start) * row + outputs.start;
        let (first, bytes) = (weights.as_ptr().wrapping_add(first).cast(), outputs.len() * CELL);
        Upcoming::new(first, bytes, (row * CELL) as isize, channels.len())
    }

    /// One pass of each point's matmul. A few points go together, while one tap that is `upcoming` is prefetched.
    fn multiply(
        &self,
        [pixels, panels]: [&[f32]; 2],
        &Part { squares, ref outputs, ref points, .. }: &Part,
        channels: Range<usize>,
        &mut Batch(ref mut sums, out_strides): &mut Batch<&mut [f32]>,
        upcoming: impl Fn(usize) -> Upcoming,
    ) {
        let (depth, columns, panel) =
            (channels.len(), outputs.len().next_multiple_of(PADDING), self.panel());
        let (tiles, together) =
            (squares.div_ceil(self.kernel.tallest(self.vectors)), points.len() / (TAPS * TAPS));
        let calls = together * tiles * columns.div_ceil(panel) * (depth / UNROLLED);
        let [left_strides, right_strides] =
            [[self.square_stride(), self.pixels_stride()], [panel, self.weights_stride()]];
        let pixels = &pixels[channels.start / self.depth * POINTS * self.pixels_stride()..];
        for (tap, point) in points.clone().step_by(together).enumerate() {
            let mut upcoming = upcoming(tap).over(calls);
            for rows in (0..tiles).map(|tile| parallel::share_of(tile, tiles, squares)) {
                let start = |[row, matrix]: [usize; 2], point| rows.start * row + point * matrix;
                for columns in ranges(0..columns, panel) {
                    let left = cast_slice(&pixels[start(left_strides, point)..]);
                    let right =
                        cast_slice(&panels[point * right_strides[1] + columns.start * depth..]);
                    let out = &mut sums[start(out_strides, point - points.start) + columns.start..];
                    self.kernel.multiply_tiles(
                        [Batch(left, left_strides), Batch(right, right_strides)],
                        (Batch(cast_slice_mut(out), out_strides), channels.start > 0),
                        [together, rows.len(), depth, columns.len() / self.kernel.lanes()],
                        &mut upcoming,
                    );
                }
            }
        }
    }

    /// Turns a square's `sums` for a `block` of outputs into its results.
    pub fn finish(
        &self,
        (square, block): (usize, Range<usize>),
        [images, weights, zeros]: [&[f32]; 3],
        sums: Rows<&[f32]>,
        Rows { data: results, stride }: Rows<&mut [f32]>,
    ) {
        let transform = |part: &Range<usize>, data: &mut [f32]| {
            let from = Rows { data: &sums.data[part.start - block.start..], ..sums };
            with_simd!(simd => transforms::sums(simd, from, part.len(), Rows { data, stride }))
        };
        if transform(&block, results) {
            return;
        }
        // Blocks follow the thread count, so they must not decide which outputs are redone.
        for part in ranges(block.clone(), PADDING) {
            let data = &mut results[part.start - block.start..];
            if !transform(&part, data) {
                let pixels = self.images.pixels(square, images, zeros);
                self.convolve_directly(pixels, weights, &part, Rows { data, stride });
            }
        }
    }

    /// The transforms would spread an infinity or a NaN over the whole square.
    #[cold]
    fn convolve_directly(
        &self,
        pixels: [&[f32]; POINTS],
        weights: &[f32],
        outputs: &Range<usize>,
        results: Rows<&mut [f32]>,
    ) {
        let Images { channels, outputs: row, .. } = self.images;
        with_simd!(_ => for (at, sums) in results.data.chunks_mut(results.stride).enumerate() {
            let sums = &mut sums[..outputs.len()];
            sums.fill(0.0);
            for (tap, weights) in weights.chunks(channels * row).enumerate() {
                let pixel = pixels[(at / SIDE + tap / TAPS) * SPAN + at % SIDE + tap % TAPS];
                for (value, weights) in pixel.iter().zip(weights.chunks(row)) {
                    let terms = sums.iter_mut().zip(&weights[outputs.start..]);
                    terms.for_each(|(sum, weight)| *sum += value * weight);
                }
            }
        })
    }
}
