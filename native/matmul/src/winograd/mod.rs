//! A 3×3 convolution in f32 with a quarter of the multiplications: Winograd's F(4×4, 3×3), after Lavin
//! and Gray (2016).
//!
//! The result is cut into *squares* of 4×4 pixels. The 6×6 pixels behind a square, and the 3×3 weights,
//! are each transformed to 36 *points*. At each point the convolution is one matmul, of squares by
//! channels by outputs, and a third transform turns the 36 sums into the square.
//!
//! A task takes a group of squares through all of that for some outputs, so nothing that is
//! transformed leaves its thread's cache. Only where many threads have few outputs each do they first
//! transform the pixels together, and may then take [half of the points](by_halves) each. Where they have few
//! squares each, they [share the weights](shared_weights).
#![allow(unsafe_code)]

mod by_halves;
mod convolver;
mod image;
mod plan;
mod rows;
mod shared_weights;
mod stages;
mod tasks;
mod transforms;

pub use image::Images;
pub(crate) use plan::Blocks;
pub use plan::Winograd;

use crate::packer::{Kernel, Packer};
use crate::pairwise::FETCHING;
use crate::shared_panels::SharedPanels;
use by_halves::Halves;
use bytemuck::cast_slice;
use convolver::Convolver;
use rexla_loops::Bound;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Destination, OutOfMemory};
use stages::CELL;
use tasks::{Cut, Sharing};

impl Winograd {
    /// If so many threads would first transform the weights together.
    pub fn packer(&self, threads: usize) -> Option<Packer<'_>> {
        let packer = Packer { input: self.positions[1], kernel: Kernel::Winograd(&self.blocks) };
        self.blocks.shares_weights(threads).then_some(packer)
    }

    /// `packed` is from its [`packer`](Self::packer).
    pub fn run(
        &self,
        inputs: &[&[u8]],
        outputs: &mut [Destination],
        packed: Option<SharedPanels>,
    ) -> Result<(), OutOfMemory> {
        let cut = self.cut(parallel::threads_for(self.work()));
        let pack = || self.blocks.all_weights(inputs[self.positions[1]], None);
        let shares_weights = matches!(cut.sharing, Sharing::Weights(_));
        let weights = shares_weights.then(|| packed.map_or_else(pack, Ok)).transpose()?;
        let (blocks, epilogue) =
            (self.blocks.for_outputs(cut.columns), self.epilogue.bind(inputs, outputs));
        let operands = self.positions.map(|position| cast_slice(inputs[position]));
        let pixels = matches!(cut.sharing, Sharing::Pixels | Sharing::Points)
            .then(|| blocks.all_pixels(operands))
            .transpose()?;
        match pixels.as_deref().map(cast_slice) {
            Some(pixels) if cut.sharing == Sharing::Points => {
                let halves = Halves::multiply((&blocks, cut, self.work()), operands, pixels)?;
                self.finish(&halves, cut.sums_bytes(&blocks) * FETCHING, &epilogue)?
            }
            pixels => self.run_in_tasks(
                cut,
                || Convolver::new(&blocks, operands, (pixels, weights.as_ref()), cut),
                &epilogue,
            )?,
        }
        drop(epilogue);
        // SAFETY: all of the result has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }

    fn run_in_tasks<'a>(
        &self,
        cut @ Cut { down, columns, goes_down, .. }: Cut,
        convolver: impl Fn() -> Result<Convolver<'a>, OutOfMemory> + Sync,
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let (squares, all) = (self.blocks.images.squares(), self.blocks.images.outputs);
        let across = all.div_ceil(columns);
        parallel::for_each_number(
            self.work(),
            down * across,
            || Ok((convolver()?, epilogue.worker()?)),
            |(convolver, worker), number| {
                // A thread's next task has what it transformed for this one.
                let [row, column] = match goes_down {
                    true => [number % down, number / down],
                    false => [number / across, number % across],
                };
                let squares = cut.group(row, squares);
                let columns = column * columns..all.min((column + 1) * columns);
                let sizes = [columns.len(), all].map(|count| count * CELL);
                convolver.convolve(squares, columns, |first, values| {
                    // SAFETY: tasks do not overlap.
                    unsafe { worker.feed_apart(first * CELL, cast_slice(values), sizes) }
                })
            },
        )
    }

    fn finish(&self, halves: &Halves, work: Work, epilogue: &Bound) -> Result<(), OutOfMemory> {
        parallel::for_each_number(
            work + self.epilogue.work(),
            self.blocks.images.squares(),
            || Ok((halves.scratch()?, epilogue.worker()?)),
            |(scratch, worker), square| {
                // SAFETY: each task has a square of its own.
                halves.finish(square, scratch, |first, values| unsafe {
                    worker.feed(first * CELL, cast_slice(values))
                })
            },
        )
    }
}
