//! Cuts a matmul of one or two rows into tasks for the microkernel in [`dots`].

use super::dots::{self, Arrangement, Cut, Dots};
use super::instructions::WithMultiply;
use super::microkernel::LANES;
use super::{Format, ScaledMatmul, TASKS_PER_THREAD};
use crate::operand::{Matrices, Pass, stretch};
use crate::scratch;
use crate::sources::Supplier;
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::workspace::Workspace;
use rexla_loops::Bound;
use rexla_scheduler::parallel;
use rexla_tensor::OutOfMemory;

/// The fewest and the most bytes of weights in a task. Short ones let a thread that has prefetched its
/// share steal from the others.
const STRETCHES: [usize; 2] = [24 << 10, 192 << 10];

/// Nothing unless there are few rows, and each column's weights and scales are one stretch.
pub fn cut([m, k, _]: [usize; 3], format: Format, scales: &Matrices) -> Option<Cut> {
    let groups = scales.inner.count();
    let has_columns = format.is_transposed && stretch(&scales.inner) == groups;
    Cut::new(format, k, groups)
        .filter(|_| m <= dots::MOST_ROWS && has_columns && !format.has_float_rows)
}

impl ScaledMatmul {
    pub(super) fn run_as_dots(
        &self,
        cut: Cut,
        inputs: &[&[u8]],
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let ([m, k, n], work) = (self.sizes, self.work());
        let input = |at: usize| self.positions.get(at).map_or(&[][..], |&own| inputs[own]);
        let mut left = Workspace::take(m * cut.row_bytes())?;
        let (left, scales) = (&mut left[..m * cut.row_bytes()], cast_slice(input(1)));
        let rows = cast_slice(input(0)).chunks(k).zip(scales.chunks(scales.len() / m));
        for ((values, scales), out) in rows.zip(left.chunks_mut(cut.row_bytes())) {
            Arrangement { cut, values, scales, out }.run_on_host();
        }

        let column_bytes = k * self.format.dtype.bits() / 8;
        let share = n * column_bytes / (2 * TASKS_PER_THREAD * parallel::threads_for(work));
        let width = share
            .clamp(STRETCHES[0], STRETCHES[1])
            .div_ceil(column_bytes)
            .next_multiple_of(2 * LANES);
        let sizes = [
            self.scales.scratch_bytes(width, self.groups()),
            cut.scales_bytes(),
            m * width * size_of::<f32>(),
        ];
        let (scales, origin) =
            (Supplier::new(&self.scales, inputs), self.scales.matrices.batch.offset as isize);
        parallel::for_each_number(
            work,
            n.div_ceil(width),
            || Ok((scales.reader()?, epilogue.worker()?, Workspace::take(scratch::bytes(sizes))?)),
            |(scales, epilogue, memory), number| {
                let columns = number * width..n.min((number + 1) * width);
                let [computed, products, out] = scratch::split(memory, sizes);
                let pass = Pass { range: 0..self.groups(), step: 1 };
                Dots {
                    cut,
                    left,
                    weights: input(2),
                    high_bits: if self.format.high_bits > 0 { cast_slice(input(3)) } else { &[] },
                    columns: columns.clone(),
                    scales: (
                        self.scales.dtype,
                        scales.read(origin, columns.clone(), &pass, computed),
                    ),
                    products: cast_slice_mut(products),
                    out: cast_slice_mut(out),
                }
                .run_on_host();
                for (row, sums) in (0..m).zip(out.chunks(columns.len() * size_of::<f32>())) {
                    // SAFETY: tasks do not overlap.
                    unsafe { epilogue.feed((row * n + columns.start) * size_of::<f32>(), sums) }
                }
            },
        )
    }
}
