//! One thread's way through a task: its pixels' transform, the 36 matmuls, and its squares.

use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::stages::{CELL, Part, Transformed};
use super::tasks::Cut;
use super::transforms::{POINTS, SIDE};
use crate::block::ranges;
use crate::microkernel::Batch;
use crate::scratch;
use crate::shared_panels::SharedPanels;
use bytemuck::cast_slice_mut;
use rexla_kernels::workspace::Workspace;
use rexla_tensor::OutOfMemory;
use std::ops::Range;

pub struct Convolver<'a> {
    plan: &'a Blocks,
    images: &'a [f32],
    weights: &'a [f32],
    /// Those of all squares, if they have been transformed.
    pixels: Option<&'a [f32]>,
    /// All the weights, likewise.
    shared: Option<&'a SharedPanels>,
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
        (pixels, shared): (Option<&'a [f32]>, Option<&'a SharedPanels>),
        cut: Cut,
    ) -> Result<Self, OutOfMemory> {
        let (squares, outputs) = (cut.largest_group(plan.images.squares()), cut.columns);
        let kept_outputs = if cut.goes_down { outputs } else { plan.images.outputs };
        let blocks = kept_outputs.div_ceil(plan.width);
        let sizes = [
            plan.images.channels.next_multiple_of(PADDING),
            if pixels.is_some() { 0 } else { plan.pixel_bytes(squares) / CELL },
            match (shared, plan.keeps_weights) {
                (Some(_), _) => 0,
                (None, true) => blocks * plan.block_size(),
                (None, false) => POINTS * plan.weights_stride(),
            },
            squares * POINTS * plan.sums_stride(),
            squares * SIDE * SIDE * outputs,
        ]
        .map(|cells| cells * CELL);
        let mut memory = Workspace::take(scratch::bytes(sizes))?;
        memory[..sizes[0]].fill(0);
        let kept = vec![0..0; blocks];
        Ok(Self { plan, images, weights, pixels, shared, memory, sizes, squares: 0..0, kept })
    }

    /// `finished` takes these outputs of neighbouring pixels, with the number of their first element.
    pub fn convolve(
        &mut self,
        squares: Range<usize>,
        outputs: Range<usize>,
        mut finished: impl FnMut(usize, &[f32]),
    ) {
        let plan = self.plan;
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

        let (stride, sums_size) = (outputs.len(), POINTS * plan.sums_stride());
        let panels_size = weights.len() / if plan.keeps_weights { self.kept.len() } else { 1 };
        for block in ranges(outputs.clone(), plan.width) {
            let number =
                if plan.keeps_weights { block.start / plan.width % self.kept.len() } else { 0 };
            let is_kept = std::mem::replace(&mut self.kept[number], block.clone()) == block
                && plan.keeps_weights;
            let part = Part {
                squares: squares.len(),
                outputs: block.clone(),
                points: 0..POINTS,
                next_outputs: block.end..outputs.end.min(block.end + plan.width),
            };
            plan.accumulate(
                [pixels, self.weights],
                &part,
                match self.shared {
                    Some(all) => Transformed::Ready(plan.shared_block(all, block.start)),
                    None if is_kept => Transformed::Ready(&weights[number * panels_size..]),
                    None => Transformed::Room(&mut weights[number * panels_size..]),
                },
                Batch(sums, [sums_size, plan.sums_stride()]),
            );
            let each = sums.chunks(sums_size).zip(results.chunks_mut(SIDE * SIDE * stride));
            for (square, (sums, results)) in squares.clone().zip(each) {
                plan.finish(
                    (square, block.clone()),
                    [self.images, self.weights, zeros],
                    Rows { data: sums, stride: plan.sums_stride() },
                    Rows { data: &mut results[block.start - outputs.start..], stride },
                );
            }
        }

        for (square, results) in squares.zip(results.chunks(SIDE * SIDE * stride)) {
            plan.images.hand_on(square, &outputs, results, &mut finished);
        }
    }
}
