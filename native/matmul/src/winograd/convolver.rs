//! One thread's way through a task: its pixels' transform, the 36 matmuls, and its squares.

use super::image::Images;
use super::plan::{Blocks, PADDING};
use super::transforms::{self, POINTS, Rows, SIDE, SPAN, TAPS};
use crate::block::{Block, Segments, ranges};
use crate::microkernel::{self, Accumulators, Panels, UNROLLED, Upcoming};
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
/// How many channels ahead to prefetch the weights.
const AHEAD: usize = 4;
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
        self.images.channels.next_multiple_of(PADDING) + PADDING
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
        let (passes, blocks) =
            (plan.images.channels.div_ceil(plan.depth), plan.images.outputs.div_ceil(plan.width));
        let sizes = [
            plan.pixels_stride(),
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
            let number = block.start / plan.width;
            let is_kept = std::mem::replace(&mut self.kept[number], block.clone()) == block
                && plan.keeps_weights;
            for (pass, terms) in ranges(0..channels, plan.depth).enumerate() {
                checkpoint();
                let slot = number * channels.div_ceil(plan.depth) + pass;
                let panels = &mut weights[if plan.keeps_weights { slot * block_size } else { 0 }..];
                if !is_kept {
                    with_simd!(simd => plan.transform(simd, self.weights, &terms, &block, panels));
                }
                plan.multiply(pixels, panels, [squares.len(), block.len()], terms, sums);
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
        squares * POINTS * self.pixels_stride() * CELL
    }

    /// Transforms those of every square, on all threads.
    pub fn all_pixels(&self, images: &[f32]) -> Result<Workspace, OutOfMemory> {
        let (bytes, zeros) =
            (self.pixel_bytes(self.images.squares()), vec![0.0; self.pixels_stride()]);
        let mut all = Workspace::take(bytes)?;
        let squares = all.chunks_mut(self.pixel_bytes(1)).enumerate();
        parallel::for_each(bytes * WORK_PER_BYTE, squares, |(square, to)| {
            self.transform_pixels(self.images.pixels(square, images, &zeros), cast_slice_mut(to))
        });
        Ok(all)
    }

    fn transform_pixels(&self, from: [&[f32]; POINTS], data: &mut [f32]) {
        let to = Rows { data, stride: self.pixels_stride() };
        with_simd!(simd => transforms::pixels(simd, from, self.images.channels, to))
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
        for (term, channel) in channels.clone().enumerate() {
            for (number, left) in (0..outputs.len()).step_by(panel).enumerate() {
                for column in (0..panel).step_by(S::f32s::LEN) {
                    let first = channel * row + outputs.start + left + column;
                    for tap in (0..TAPS * TAPS).filter(|_| column.is_multiple_of(PADDING)) {
                        prefetch_far(
                            weights.as_ptr().wrapping_add(first + tap * stride + AHEAD * row),
                        );
                    }
                    let data = &mut panels[(number * channels.len() + term) * panel + column..];
                    let to = Rows { data, stride: self.weights_stride() };
                    transforms::weights(simd, Rows { data: weights, stride }, first, to);
                }
            }
        }
    }

    /// One pass of each point's matmul.
    fn multiply(
        &self,
        pixels: &[f32],
        panels: &[f32],
        [squares, outputs]: [usize; 2],
        channels: Range<usize>,
        sums: &mut [f32],
    ) {
        let (depth, columns) = (channels.len(), outputs.next_multiple_of(PADDING));
        let (stride, tallest) = (POINTS * self.sums_stride(), self.kernel.tallest(self.vectors));
        let tiles = squares.div_ceil(tallest);
        let calls = tiles * columns.div_ceil(self.panel()) * (depth / UNROLLED);
        for (point, panels) in panels.chunks(self.weights_stride()).take(POINTS).enumerate() {
            let left = Block::new(
                cast_slice(pixels),
                CELL,
                (point * self.pixels_stride() + channels.start) as isize,
                Segments::even(0, squares, (POINTS * self.pixels_stride()) as isize),
                Segments::even(0, depth, 1),
            );
            let right =
                Panels::packed(&self.kernel, cast_slice(panels), [depth, columns, self.vectors]);
            let mut upcoming = match self.keeps_weights {
                true => {
                    Upcoming::new(panels.as_ptr_range().end.cast(), CELL * depth * columns, 0, 1)
                }
                false => Upcoming::NONE,
            }
            .over(calls);
            let mut rows = microkernel::Rows::of(&left);
            for tile in 0..tiles {
                let [top, bottom] = [tile, tile + 1].map(|tile| tile * squares / tiles);
                let data = cast_slice_mut(&mut sums[top * stride + point * self.sums_stride()..]);
                let out = Accumulators { data, stride, are_started: channels.start > 0 };
                right.multiply(&mut rows, bottom - top, 0, out, &mut upcoming);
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
