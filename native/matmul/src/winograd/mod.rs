//! A 3×3 convolution in f32 with a quarter of the multiplications: Winograd's F(4×4, 3×3), after Lavin
//! and Gray (2016).
//!
//! The result is cut into *squares* of 4×4 pixels. The 6×6 pixels behind a square, and the 3×3 weights,
//! are each transformed to 36 *points*. At each point the convolution is one matmul, of squares by
//! channels by outputs, and a third transform turns the 36 sums into the square.
//!
//! A task takes a group of squares through all of that for some outputs, so nothing that is
//! transformed leaves its thread's cache. Only where many threads have few outputs each do they first
//! transform the pixels together.
#![allow(unsafe_code)]

mod convolver;
mod image;
mod plan;
mod rows;
mod stages;
mod tasks;
mod transforms;

pub use image::Images;
pub use plan::Winograd;

use convolver::Convolver;
use rexla_scheduler::parallel;
use rexla_tensor::{Destination, OutOfMemory};
use tasks::Cut;

impl Winograd {
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        let (squares, all) = (self.blocks.images.squares(), self.blocks.images.outputs);
        let cut @ Cut { down, columns, .. } = self.blocks.cut(parallel::threads_for(self.work()));
        let blocks = self.blocks.for_outputs(columns);
        let across = all.div_ceil(columns);

        let epilogue = self.epilogue.bind(inputs, outputs);
        let operands = self.positions.map(|position| bytemuck::cast_slice(inputs[position]));
        let pixels = cut.shares_pixels.then(|| blocks.all_pixels(operands)).transpose()?;
        let pixels = pixels.as_deref().map(bytemuck::cast_slice);
        parallel::for_each_number(
            self.work(),
            down * across,
            || Ok((Convolver::new(&blocks, operands, pixels, cut)?, epilogue.worker()?)),
            |(convolver, worker), number| {
                // A thread's next task has what it transformed for this one.
                let [row, column] = match cut.goes_down {
                    true => [number % down, number / down],
                    false => [number / across, number % across],
                };
                let squares = parallel::share_of(row, down, squares);
                let columns = column * columns..all.min((column + 1) * columns);
                let sizes = [columns.len(), all].map(|count| count * size_of::<f32>());
                convolver.convolve(squares, columns, |first, values| {
                    // SAFETY: tasks do not overlap.
                    unsafe {
                        worker.feed_apart(
                            first * size_of::<f32>(),
                            bytemuck::cast_slice(values),
                            sizes,
                        )
                    }
                })
            },
        )?;
        drop(epilogue);
        // SAFETY: all of the result has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }
}
