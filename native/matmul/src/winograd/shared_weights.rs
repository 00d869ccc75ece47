//! All the weights, transformed once for all threads.
//!
//! Threads with few squares each would otherwise spend much of their time transforming the same weights.
//! For each block of outputs and each pass there is a *plane*, with a row of panels for each point. A task makes a
//! *piece* of each row: a few channels of one panel.
#![allow(unsafe_code)]

use super::image::Images;
use super::plan::{Blocks, PADDING};
use super::rows::Rows;
use super::stages::CELL;
use super::transforms::{self, POINTS};
use crate::parcels::Parcels;
use crate::shared_panels::{SharedPanels, WORK_PER_BYTE};
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::pool::SharedScratch;
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Meanwhile};
use rexla_tensor::OutOfMemory;

/// For each point. In gaps, a longer task would keep its thread from the other kernel. No piece is in two
/// passes, which start at multiples of [`PADDING`] channels.
const CELLS_OF_A_PIECE: usize = 128;
const SCRATCH_STRIDE: usize = CELLS_OF_A_PIECE + PADDING;

impl Blocks {
    /// Of all the planes of a block of outputs, in elements.
    pub(super) fn block_size(&self) -> usize {
        self.images.channels.div_ceil(self.depth) * POINTS * self.weights_stride()
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.images.outputs.div_ceil(self.width).saturating_mul(self.block_size() * CELL)
    }

    /// Of the block that starts with this output.
    pub(super) fn shared_block<'a>(&self, all: &'a SharedPanels, output: usize) -> &'a [f32] {
        &cast_slice(&all.0)[output / self.width * self.block_size()..]
    }

    pub fn all_weights(
        &self,
        weights: &[u8],
        meanwhile: Meanwhile,
    ) -> Result<SharedPanels, OutOfMemory> {
        let (Images { channels, outputs, .. }, panel) = (self.images, self.panel());
        let (each, across) = (CELLS_OF_A_PIECE / panel, outputs.div_ceil(panel));
        let mut all = SharedScratch::take(self.shared_bytes())?;
        let (work, parcels) = (all.len() * WORK_PER_BYTE, Parcels::new(&mut all));
        let run = |scratch: &mut Workspace, number: usize| {
            let (channel, output) = (number / across * each, number % across * panel);
            let (pass, before) = (channel / self.depth, channel % self.depth);
            let depth = self.depth.min(channels - pass * self.depth);
            let count = each.min(depth - before);
            let from = self.taps(cast_slice(weights), channel, output);
            let to = Rows { data: cast_slice_mut(scratch), stride: SCRATCH_STRIDE };
            with_simd!(simd => transforms::weights(simd, from, [count, panel, outputs], 0..POINTS, to));

            let plane =
                output / self.width * self.block_size() + pass * POINTS * self.weights_stride();
            let (first, bytes) =
                (plane + output % self.width * depth + before * panel, count * panel * CELL);
            for (point, values) in scratch.chunks(SCRATCH_STRIDE * CELL).enumerate() {
                let start = (first + point * self.weights_stride()) * CELL;
                // SAFETY: each task runs once, and has its own channels of one panel in each row of one plane.
                unsafe { parcels.take(start..start + bytes) }.copy_from_slice(&values[..bytes]);
            }
        };
        let start = || Workspace::take(POINTS * SCRATCH_STRIDE * CELL);
        parallel::for_each_filling(meanwhile, work, channels.div_ceil(each) * across, start, run)?;
        Ok(SharedPanels(all))
    }
}
