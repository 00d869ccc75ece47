//! The stages of a task, each on one block, and where they leave their results.

use super::image::Images;
use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::transforms::{self, POINTS, SIDE, SPAN, TAPS};
use crate::block::ranges;
use crate::microkernel::{Batch, UNROLLED, Upcoming};
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::simd::prefetch_value;
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;
use std::ops::Range;

pub const CELL: usize = size_of::<f32>();
/// The points of one call of the microkernel. There are as many calls as taps.
const TOGETHER: usize = POINTS / (TAPS * TAPS);
/// The bytes of weights that a thread fetches while it transforms pixels for all.
const MOST_PREFETCHED: usize = 160 << 10;
/// Of transforming pixels, for each byte that gives.
const WORK_PER_BYTE: Work = 4;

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
    pub fn all_pixels(&self, [images, weights]: [&[f32]; 2]) -> Result<Workspace, OutOfMemory> {
        let (bytes, zeros) = (
            self.pixel_bytes(self.images.squares()),
            vec![0.0; self.images.channels.next_multiple_of(PADDING)],
        );
        let (count, work) = (self.images.squares(), bytes * WORK_PER_BYTE);
        // Several tasks will want the same weights at once, and would each wait for memory.
        let are_few = size_of_val(weights) <= MOST_PREFETCHED * parallel::threads_for(work);
        let weights = if are_few { weights } else { &[] };
        let mut all = Workspace::take(bytes)?;
        let squares = all.chunks_mut(self.pixel_bytes(1)).enumerate();
        parallel::for_each(work, squares, |(square, to)| {
            prefetch_value(&weights[parallel::share_of(square, count, weights.len())]);
            self.transform_pixels(self.images.pixels(square, images, &zeros), cast_slice_mut(to))
        });
        Ok(all)
    }

    pub fn transform_pixels(&self, from: [&[f32]; POINTS], data: &mut [f32]) {
        let (stride, channels) = (self.pixels_stride(), self.images.channels);
        with_simd!(simd => transforms::pixels(simd, from, [channels, self.depth], Rows { data, stride }))
    }

    /// Turns a block of the weights into panels for each point.
    pub fn transform_weights(
        &self,
        weights: &[f32],
        [channels, outputs]: [&Range<usize>; 2],
        panels: &mut [f32],
    ) {
        let sizes @ [depth, panel, row] = [channels.len(), self.panel(), self.images.outputs];
        for (number, left) in outputs.clone().step_by(panel).enumerate() {
            let from = Rows {
                data: &weights[channels.start * row + left..],
                stride: self.images.channels * row,
            };
            let to =
                Rows { data: &mut panels[number * depth * panel..], stride: self.weights_stride() };
            with_simd!(simd => transforms::weights(simd, from, sizes, to))
        }
    }

    /// Of one tap.
    pub fn weights_of(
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

    /// One pass of each point's matmul. What is `upcoming` is prefetched during each few points.
    pub fn multiply(
        &self,
        [pixels, panels]: [&[f32]; 2],
        [squares, outputs]: [usize; 2],
        channels: Range<usize>,
        sums: &mut [f32],
        upcoming: impl Fn(usize) -> Upcoming,
    ) {
        let (depth, columns, panel) =
            (channels.len(), outputs.next_multiple_of(PADDING), self.panel());
        let tiles = squares.div_ceil(self.kernel.tallest(self.vectors));
        let calls = TOGETHER * tiles * columns.div_ceil(panel) * (depth / UNROLLED);
        let [left_strides, right_strides, out_strides] = [
            [self.square_stride(), self.pixels_stride()],
            [panel, self.weights_stride()],
            [POINTS * self.sums_stride(), self.sums_stride()],
        ];
        let pixels = &pixels[channels.start / self.depth * POINTS * self.pixels_stride()..];
        for (call, point) in (0..POINTS).step_by(TOGETHER).enumerate() {
            let mut upcoming = upcoming(call).over(calls);
            for rows in (0..tiles).map(|tile| parallel::share_of(tile, tiles, squares)) {
                let start = |[row, matrix]: [usize; 2]| rows.start * row + point * matrix;
                for columns in ranges(0..columns, panel) {
                    let left = cast_slice(&pixels[start(left_strides)..]);
                    let right =
                        cast_slice(&panels[point * right_strides[1] + columns.start * depth..]);
                    let out = cast_slice_mut(&mut sums[start(out_strides) + columns.start..]);
                    self.kernel.multiply_tiles(
                        [Batch(left, left_strides), Batch(right, right_strides)],
                        (Batch(out, out_strides), channels.start > 0),
                        [TOGETHER, rows.len(), depth, columns.len() / self.kernel.lanes()],
                        &mut upcoming,
                    );
                }
            }
        }
    }

    /// The transforms would spread an infinity or a NaN over the whole square.
    #[cold]
    pub fn convolve_directly(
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
