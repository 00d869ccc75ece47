//! Fourier transforms of c128 rows of any length.

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex64;
use rexla_kernels::parallel::{self, Work};
use rexla_kernels::workspace::Workspace;
use rexla_tensor::{Buffer, OutOfMemory};
use rustfft::{Fft, FftDirection, FftPlanner};
use std::fmt;
use std::sync::{Arc, OnceLock};

/// A plan's tables take up to this many times the size of a row.
const TABLES_PER_ROW: usize = 16;

pub struct Fourier {
    rows: usize,
    length: usize,
    inverse: bool,
    /// Made by the first run, so that compiling stays quick.
    plan: OnceLock<Arc<dyn Fft<f64>>>,
}

impl Fourier {
    pub fn new(rows: usize, length: usize, inverse: bool) -> Self {
        Self { rows, length, inverse, plan: OnceLock::new() }
    }

    /// One row more stands for planning.
    pub fn work(&self) -> Work {
        (self.rows + 1).saturating_mul(self.row_work())
    }

    fn row_work(&self) -> Work {
        self.length.saturating_mul(40 * (self.length.ilog2() as usize + 1))
    }

    pub fn run(&self, input: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        let plan = self.plan()?;
        let (input, out): (&[Complex64], &mut [Complex64]) =
            (cast_slice(input), cast_slice_mut(out));
        let size = self.length * parallel::items_per_task(self.row_work());
        let start = || Workspace::take(plan.get_inplace_scratch_len() * size_of::<Complex64>());
        let tasks = input.chunks(size).zip(out.chunks_mut(size));
        parallel::for_each_with(self.work(), tasks, start, |scratch, (input, out)| {
            out.copy_from_slice(input);
            plan.process_with_scratch(out, cast_slice_mut(scratch));
            if self.inverse {
                out.iter_mut().for_each(|z| *z /= self.length as f64);
            }
        })
    }

    fn plan(&self) -> Result<&Arc<dyn Fft<f64>>, OutOfMemory> {
        if self.plan.get().is_none() {
            // The library aborts when memory runs out, so see first that there is enough.
            Buffer::zeroed(self.length.saturating_mul(TABLES_PER_ROW * size_of::<Complex64>()))?;
        }
        let direction = if self.inverse { FftDirection::Inverse } else { FftDirection::Forward };
        Ok(self.plan.get_or_init(|| FftPlanner::new().plan_fft(self.length, direction)))
    }
}

impl fmt::Debug for Fourier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fourier").field("length", &self.length).finish_non_exhaustive()
    }
}
