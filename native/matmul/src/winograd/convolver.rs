//! One thread's way through a task: its pixels' transform, the 36 matmuls, and its squares.

use super::image::Images;
use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::stages::CELL;
use super::tasks::Cut;
use super::transforms::{self, POINTS, SIDE};
use crate::block::ranges;
use crate::microkernel::Upcoming;
use crate::scratch;
use bytemuck::cast_slice_mut;
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::checkpoint;
use rexla_tensor::OutOfMemory;
use std::ops::Range;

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

impl<'a> Convolver<'a> {
    pub fn new(
        plan: &'a Blocks,
        [images, weights]: [&'a [f32]; 2],
        pixels: Option<&'a [f32]>,
        cut: Cut,
    ) -> Result<Self, OutOfMemory> {
        let (squares, outputs) = (plan.images.squares().div_ceil(cut.down), cut.columns);
        let kept_outputs = if cut.goes_down { outputs } else { plan.images.outputs };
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
                    plan.transform_weights(self.weights, [&terms, &block], panels);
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
