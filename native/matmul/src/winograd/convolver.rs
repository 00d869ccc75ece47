//! One thread's way through a task: its pixels' transform, the 36 matmuls, and its squares.

use super::image::Images;
use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::transforms::{self, POINTS, SIDE, SPAN, TAPS};
use crate::block::ranges;
use crate::microkernel::{Batch, UNROLLED, Upcoming};
use crate::scratch;
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase};
use rexla_kernels::simd::prefetch_far;
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::checkpoint;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;
use std::ops::Range;

const CELL: usize = size_of::<f32>();
/// How many lines of each tap ahead to prefetch the weights.
const AHEAD: usize = 16;
/// The points of one call of the microkernel. There are as many calls as taps.
const TOGETHER: usize = POINTS / (TAPS * TAPS);
/// Of transforming pixels, for each byte that gives.
const WORK_PER_BYTE: Work = 4;

pub struct Convolver<'a> {
    plan: &'a Blocks,
    images: &'a [f32],
    weights: &'a [f32],
    /// Those of all squares, if they have been transformed.
    pixels: Option<&'a [f32]>,
    memory: Workspace,
    /// Of each part of the memory, in bytes.
    sizes: [usize; 5],
    /// The squares whose pixels are transformed, and the blocks of outputs whose weights are.
    squares: Range<usize>,
    kept: Vec<Range<usize>>,
}

/// The distances between the rows of two points, in elements.
impl Blocks {
    fn pixels_stride(&self) -> usize {
        let stride = self.depth.next_multiple_of(PADDING);
        if stride.is_multiple_of(8 * PADDING) { stride + PADDING } else { stride }
    }

    /// A pass has all the points of a square in one stretch, which the processor foresees.
    fn square_stride(&self) -> usize {
        self.images.channels.div_ceil(self.depth) * POINTS * self.pixels_stride() + PADDING
    }

    fn weights_stride(&self) -> usize {
        self.depth * self.width + PADDING
    }

    fn sums_stride(&self) -> usize {
        self.width + PADDING
    }
}

impl<'a> Convolver<'a> {
    /// For tasks of up to so many squares and outputs.
    pub fn new(
        plan: &'a Blocks,
        [images, weights]: [&'a [f32]; 2],
        pixels: Option<&'a [f32]>,
        [squares, outputs]: [usize; 2],
    ) -> Result<Self, OutOfMemory> {
        // With shared pixels, a thread's tasks mostly have the same outputs.
        let kept_outputs = if pixels.is_some() { outputs } else { plan.images.outputs };
        let (passes, blocks) =
            (plan.images.channels.div_ceil(plan.depth), kept_outputs.div_ceil(plan.width));
        let sizes = [
            plan.images.channels.next_multiple_of(PADDING),
            if pixels.is_some() { 0 } else { plan.pixel_bytes(squares) / CELL },
            if plan.keeps_weights { passes * blocks } else { 1 } * POINTS * plan.weights_stride(),
            squares * POINTS * plan.sums_stride(),
            squares * SIDE * SIDE * outputs,
        ]
        .map(|cells| cells * CELL);
        let mut memory = Workspace::take(scratch::bytes(sizes))?;
        memory[..sizes[0]].fill(0);
        let kept = vec![0..0; blocks];
        Ok(Self { plan, images, weights, pixels, memory, sizes, squares: 0..0, kept })
    }

    /// `finished` takes these outputs of neighbouring pixels, with the number of their first element.
    pub fn convolve(
        &mut self,
        squares: Range<usize>,
        outputs: Range<usize>,
        mut finished: impl FnMut(usize, &[f32]),
    ) {
        let (plan, Images { channels, outputs: all, .. }) = (self.plan, self.plan.images);
        let [zeros, pixels, weights, sums, results] =
            scratch::split(&mut self.memory, self.sizes).map(cast_slice_mut);
        let pixels_of = |square| plan.images.pixels(square, self.images, zeros);

        let pixels: &[f32] = match self.pixels {
            Some(all) => &all[plan.pixel_bytes(squares.start) / CELL..],
            None if std::mem::replace(&mut self.squares, squares.clone()) == squares => pixels,
            None => {
                for (square, to) in
                    squares.clone().zip(pixels.chunks_mut(plan.pixel_bytes(1) / CELL))
                {
                    plan.transform_pixels(pixels_of(square), to);
                }
                pixels
            }
        };

        let (block_size, square_size) =
            (POINTS * plan.weights_stride(), SIDE * SIDE * outputs.len());
        for block in ranges(outputs.clone(), plan.width) {
            let number = block.start / plan.width % self.kept.len();
            let is_kept = std::mem::replace(&mut self.kept[number], block.clone()) == block
                && plan.keeps_weights;
            for (pass, terms) in ranges(0..channels, plan.depth).enumerate() {
                checkpoint();
                let slot = number * channels.div_ceil(plan.depth) + pass;
                let panels = &mut weights[if plan.keeps_weights { slot * block_size } else { 0 }..];
                if !is_kept {
                    with_simd!(simd => plan.transform(simd, self.weights, &terms, &block, panels));
                }
                let next = match terms.end < channels {
                    true => [terms.end..channels.min(terms.end + plan.depth), block.clone()],
                    false => [0..plan.depth, block.end..outputs.end.min(block.end + plan.width)],
                };
                let upcoming = |tap| match is_kept || next[1].is_empty() {
                    true => Upcoming::NONE,
                    false => plan.weights_of(self.weights, tap, &next),
                };
                let sizes = [squares.len(), block.len()];
                plan.multiply([pixels, panels], sizes, terms.clone(), sums, upcoming);
            }
            let each =
                sums.chunks(POINTS * plan.sums_stride()).zip(results.chunks_mut(square_size));
            for (square, (sums, result)) in squares.clone().zip(each) {
                let stride = outputs.len();
                let transform = |part: &Range<usize>, data: &mut [f32]| {
                    let from = Rows {
                        data: &sums[part.start - block.start..],
                        stride: plan.sums_stride(),
                    };
                    with_simd!(simd => transforms::sums(simd, from, part.len(), Rows { data, stride }))
                };
                if transform(&block, &mut result[block.start - outputs.start..]) {
                    continue;
                }
                // Blocks follow the thread count, so they must not decide which outputs are redone.
                for part in ranges(block.clone(), PADDING) {
                    let data = &mut result[part.start - outputs.start..];
                    if !transform(&part, data) {
                        plan.convolve_directly(
                            pixels_of(square),
                            self.weights,
                            &part,
                            Rows { data, stride },
                        );
                    }
                }
            }
        }

        for (square, result) in squares.zip(results.chunks(square_size)) {
            for (pixels, row) in plan.images.rows(square).zip(result.chunks(SIDE * outputs.len())) {
                finished(pixels.start * all + outputs.start, &row[..pixels.len() * outputs.len()]);
            }
        }
    }
}

impl Blocks {
    /// Of so many squares, once they are transformed.
    pub fn pixel_bytes(&self, squares: usize) -> usize {
        squares * self.square_stride() * CELL
    }

    /// Transforms those of every square, on all threads.
    pub fn all_pixels(&self, images: &[f32]) -> Result<Workspace, OutOfMemory> {
        let (bytes, zeros) = (
            self.pixel_bytes(self.images.squares()),
            vec![0.0; self.images.channels.next_multiple_of(PADDING)],
        );
        let mut all = Workspace::take(bytes)?;
        let squares = all.chunks_mut(self.pixel_bytes(1)).enumerate();
        parallel::for_each(bytes * WORK_PER_BYTE, squares, |(square, to)| {
            self.transform_pixels(self.images.pixels(square, images, &zeros), cast_slice_mut(to))
        });
        Ok(all)
    }

    fn transform_pixels(&self, from: [&[f32]; POINTS], data: &mut [f32]) {
        let (stride, channels) = (self.pixels_stride(), self.images.channels);
        with_simd!(simd => transforms::pixels(simd, from, [channels, self.depth], Rows { data, stride }))
    }

    /// Turns a block of the weights into panels for each point.
    #[inline(always)]
    fn transform<S: Simd>(
        &self,
        simd: S,
        weights: &[f32],
        channels: &Range<usize>,
        outputs: &Range<usize>,
        panels: &mut [f32],
    ) {
        let (panel, row) = (self.panel(), self.images.outputs);
        let stride = self.images.channels * row;
        let ahead = row * (AHEAD * PADDING).div_ceil(outputs.len());
        for (term, channel) in channels.clone().enumerate() {
            for (number, left) in (0..outputs.len()).step_by(panel).enumerate() {
                for column in (0..panel).step_by(S::f32s::LEN) {
                    let first = channel * row + outputs.start + left + column;
                    for tap in (0..TAPS * TAPS).filter(|_| column.is_multiple_of(PADDING)) {
                        prefetch_far(weights.as_ptr().wrapping_add(first + tap * stride + ahead));
                    }
                    let data = &mut panels[(number * channels.len() + term) * panel + column..];
                    let to = Rows { data, stride: self.weights_stride() };
                    transforms::weights(simd, Rows { data: weights, stride }, first, to);
                }
            }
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

    /// One pass of each point's matmul. What is `upcoming` is prefetched during each few points.
    fn multiply(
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
        let [left_stride, right_stride, out_stride] =
            [self.pixels_stride(), self.weights_stride(), self.sums_stride()];
        for (call, point) in (0..POINTS).step_by(TOGETHER).enumerate() {
            let mut upcoming = upcoming(call).over(calls);
            for rows in (0..tiles).map(|tile| parallel::share_of(tile, tiles, squares)) {
                let first = rows.start * POINTS + point;
                for columns in ranges(0..columns, panel) {
                    let left = cast_slice(
                        &pixels[rows.start * self.square_stride()
                            + (channels.start / self.depth * POINTS + point) * left_stride..],
                    );
                    let right = cast_slice(&panels[point * right_stride + columns.start * depth..]);
                    let out = cast_slice_mut(&mut sums[first * out_stride + columns.start..]);
                    self.kernel.multiply_tiles(
                        [
                            Batch {
                                data: left,
                                row_stride: self.square_stride(),
                                matrix_stride: left_stride,
                            },
                            Batch { data: right, row_stride: panel, matrix_stride: right_stride },
                        ],
                        (
                            Batch {
                                data: out,
                                row_stride: POINTS * out_stride,
                                matrix_stride: out_stride,
                            },
                            channels.start > 0,
                        ),
                        [TOGETHER, rows.len(), depth, columns.len() / self.kernel.lanes()],
                        &mut upcoming,
                    );
                }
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
