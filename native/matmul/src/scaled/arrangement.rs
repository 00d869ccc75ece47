//! Puts the left operand in order of group of rows, step and row.

use super::ScaledMatmul;
use super::format::{Format, STEP};
use super::groups::Groups;
use super::left::Left;
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{DType, OutOfMemory};

/// Of one step of one row.
const ARRANGING: Work = 250;

impl ScaledMatmul {
    /// The steps of all the rows.
    pub(super) fn left_steps(&self) -> usize {
        self.sizes[0] * (self.sizes[1] / STEP)
    }

    /// On all threads. Nothing if there is so little that each thread is quicker to
    /// [arrange it alone](Self::arrange_alone) than to fetch it.
    pub(super) fn arrange_together<L: Left>(
        &self,
        inputs: &[&[u8]],
    ) -> Result<Option<Workspace>, OutOfMemory> {
        let ([m, k, _], rows, work) = (self.sizes, self.rows(), ARRANGING * self.left_steps());
        if work < parallel::SMALLEST_MOVE {
            return Ok(None);
        }
        let (mut all, steps) = (Workspace::take(self.left_steps() * size_of::<L>())?, k / STEP);
        // Whole rows where there are enough, since they are read in order.
        let together = steps.div_ceil(parallel::threads_for(work).div_ceil(m.div_ceil(rows)));
        let groups = cast_slice_mut::<_, L>(&mut all).chunks_mut(rows * steps).enumerate();
        let tasks = groups.flat_map(|(number, out)| {
            let parts = out.chunks_mut(out.len() / steps * together).enumerate();
            parts.map(move |(part, out)| ([number * rows, part * together], out))
        });
        parallel::for_each(work, Vec::from_iter(tasks).into_iter(), |(corner, out)| {
            self.arrange(inputs, corner, out)
        });
        Ok(Some(all))
    }

    pub(super) fn arrange_alone(&self, inputs: &[&[u8]], out: &mut [impl Left]) {
        for (number, out) in out.chunks_mut(self.rows() * (self.sizes[1] / STEP)).enumerate() {
            self.arrange(inputs, [number * self.rows(), 0], out)
        }
    }

    /// Fills `out` with the group of rows at `top`, from the step `first` on.
    fn arrange<L: Left>(&self, inputs: &[&[u8]], [top, first]: [usize; 2], out: &mut [L]) {
        let [m, k, _] = self.sizes;
        let values = cast_slice::<_, L::Element>(inputs[self.positions[0]]).as_chunks::<STEP>().0;
        let scales: &[f32] = cast_slice(inputs[self.positions[1]]);
        let (rows, steps, groups) = (self.rows().min(m - top), k / STEP, scales.len() / m);
        let (count, first_group) = (out.len() / rows, first * groups / steps);
        let each_group = Groups::from_step(first, steps / groups);
        macro_rules! fill {
            ($format:expr) => {
                with_simd!(simd => {
                    let format = $format;
                    for row in 0..rows {
                        let values = &values[(top + row) * steps + first..][..count];
                        let scales = &scales[(top + row) * groups + first_group..];
                        for (step, (values, group)) in values.iter().zip(each_group).enumerate() {
                            out[step * rows + row] = L::new(simd, format, values, scales[group]);
                        }
                    }
                })
            };
        }
        // Testing the format in each step would take as long as the rest.
        match self.format {
            Format { dtype: DType::S8, .. } => {
                fill!(Format { dtype: DType::S8, high_bits: 0, ..self.format })
            }
            _ => fill!(self.format),
        }
    }
}
