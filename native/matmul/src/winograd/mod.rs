//! A 3×3 convolution in f32 with a quarter of the multiplications: Winograd's F(4×4, 3×3), after Lavin
//! and Gray (2016).
//!
//! The result is cut into *squares* of 4×4 pixels. The 6×6 pixels behind a square, and the 3×3 weights,
//! are each transformed to 36 *points*. At each point the convolution is one matmul, of squares by
//! channels by outputs, and a third transform turns the 36 sums into the square.
//!
//! A task takes a group of squares through all of that for some outputs, so nothing that is
//! transformed leaves its thread's cache.
#![allow(unsafe_code)]

mod convolver;
mod image;
mod plan;
mod transforms;

pub use image::Images;
pub use plan::Winograd;

use crate::block::ranges;
use convolver::Convolver;
use rexla_scheduler::parallel;
use rexla_tensor::{Destination, OutOfMemory};

impl Winograd {
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        let (squares, all) = (self.blocks.images.squares(), self.blocks.images.outputs);
        let [group, columns] = self.task_sizes(parallel::threads_for(self.work()));
        let blocks = self.blocks.for_outputs(columns);
        let tasks: Vec<_> = ranges(0..squares, group)
            .flat_map(|squares| ranges(0..all, columns).map(move |own| (squares.clone(), own)))
            .collect();

        let epilogue = self.epilogue.bind(inputs, outputs);
        let operands = self.positions.map(|position| bytemuck::cast_slice(inputs[position]));
        parallel::for_each_with(
            self.work(),
            tasks.into_iter(),
            || Ok((Convolver::new(&blocks, operands, group, columns)?, epilogue.worker()?)),
            |(convolver, worker), (squares, columns)| {
                convolver.convolve(squares, columns, |first, values| {
                    // SAFETY: tasks do not overlap.
                    unsafe { worker.feed(first * size_of::<f32>(), bytemuck::cast_slice(values)) }
                })
            },
        )?;
        drop(epilogue);
        // SAFETY: all of the result has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }
}
