//! Few squares, on more threads than the outputs can keep busy.
//!
//! Threads that shared out the squares would each transform the same weights. Here a task has half of the
//! points instead, and transforms only those. The squares are finished once both halves are there.

use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::stages::{CELL, Part, Transformed};
use super::tasks::Cut;
use super::transforms::{POINTS, SIDE};
use crate::block::ranges;
use crate::microkernel::Batch;
use crate::parcels::for_each_chunk;
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::pool::SharedScratch;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;

const HALF: usize = POINTS / 2;

/// For each group of squares, each block of outputs and each point, a plane with a row for each square.
pub struct Halves<'a> {
    plan: &'a Blocks,
    cut: Cut,
    operands: [&'a [f32]; 2],
    sums: SharedScratch,
}

impl Cut {
    /// In elements.
    fn plane(&self, plan: &Blocks) -> usize {
        plan.images.squares().div_ceil(self.down) * self.columns + PADDING
    }

    /// Of the sums of all the halves.
    pub(super) fn sums_bytes(&self, plan: &Blocks) -> usize {
        self.down * plan.images.outputs.div_ceil(self.columns) * POINTS * self.plane(plan) * CELL
    }
}

impl<'a> Halves<'a> {
    /// `pixels` are those of all squares, transformed. A task's columns are one block.
    pub fn multiply(
        (plan, cut, work): (&'a Blocks, Cut, Work),
        operands @ [_, weights]: [&'a [f32]; 2],
        pixels: &[f32],
    ) -> Result<Self, OutOfMemory> {
        let (all, plane) = (plan.images.outputs, cut.plane(plan));
        let (mut sums, across) =
            (SharedScratch::take(cut.sums_bytes(plan))?, all.div_ceil(cut.columns));
        for_each_chunk(
            work,
            (&mut sums, HALF * plane * CELL),
            || Workspace::take(POINTS * plan.weights_stride() * CELL),
            |panels, number, sums| {
                let squares =
                    parallel::share_of(number / 2 / across, cut.down, plan.images.squares());
                let (left, first) = (number / 2 % across * cut.columns, number % 2 * HALF);
                let part = Part {
                    squares: squares.len(),
                    outputs: left..all.min(left + cut.columns),
                    points: first..first + HALF,
                    next_outputs: 0..0,
                };
                plan.accumulate(
                    [&pixels[plan.pixel_bytes(squares.start) / CELL..], weights],
                    &part,
                    Transformed::Room(cast_slice_mut(panels)),
                    Batch(cast_slice_mut(sums), [cut.columns, plane]),
                );
            },
        )?;
        Ok(Self { plan, cut, operands, sums })
    }

    /// What a thread needs to [`finish`](Self::finish) squares.
    pub fn scratch(&self) -> Result<Workspace, OutOfMemory> {
        let (images, zeros) = (self.plan.images, self.plan.images.channels);
        let mut scratch = Workspace::take((SIDE * SIDE * images.outputs + zeros) * CELL)?;
        scratch[SIDE * SIDE * images.outputs * CELL..].fill(0);
        Ok(scratch)
    }

    /// `finished` takes all the outputs of neighbouring pixels, with the number of their first element.
    pub fn finish(&self, square: usize, scratch: &mut [u8], finished: impl FnMut(usize, &[f32])) {
        let Self { plan, cut, operands: [images, weights], .. } = *self;
        let all = plan.images.outputs;
        let (results, zeros) = cast_slice_mut(scratch).split_at_mut(SIDE * SIDE * all);
        let groups =
            (0..cut.down).map(|group| parallel::share_of(group, cut.down, plan.images.squares()));
        let (squares, sums) = groups
            .zip(cast_slice(&self.sums).chunks(self.sums.len() / CELL / cut.down))
            .find(|(squares, _)| squares.contains(&square))
            .expect("each square is in a group");
        let (stride, row) = (cut.plane(plan), (square - squares.start) * cut.columns);
        for (block, sums) in ranges(0..all, cut.columns).zip(sums.chunks(POINTS * stride)) {
            let results = Rows { data: &mut results[block.start..], stride: all };
            plan.finish(
                (square, block),
                [images, weights, zeros],
                Rows { data: &sums[row..], stride },
                results,
            );
        }
        plan.images.hand_on(square, &(0..all), results, finished);
    }
}
