//! Shares the rows of a Fourier transform among threads.

use rexla_kernels::parallel::{self, Work};
use rexla_kernels::workspace::Workspace;
use rexla_solvers::FourierPlan;
use rexla_tensor::{ArrayShape, DType, OutOfMemory, memory};
use std::fmt;
use std::sync::OnceLock;

/// A plan's tables take up to this many times the size of a row.
const TABLES_PER_ROW: usize = 16;

pub struct Fourier {
    dtype: DType,
    rows: usize,
    length: usize,
    inverse: bool,
    /// Made by the first run, so that compiling stays quick.
    plan: OnceLock<FourierPlan>,
}

impl Fourier {
    pub fn new(operand: &ArrayShape, inverse: bool) -> Self {
        let length = operand.dims[operand.rank() - 1];
        Self {
            dtype: operand.dtype,
            rows: operand.count() / length,
            length,
            inverse,
            plan: OnceLock::new(),
        }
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
        let size = self.length * self.dtype.width() * parallel::items_per_task(self.row_work());
        let start = || Workspace::take(plan.scratch_bytes());
        let tasks = input.chunks(size).zip(out.chunks_mut(size));
        parallel::for_each_with(self.work(), tasks, start, |scratch, (input, out)| {
            plan.run(input, out, scratch)
        })
    }

    fn plan(&self) -> Result<&FourierPlan, OutOfMemory> {
        if self.plan.get().is_none() {
            memory::reserve_for_library(
                self.length.saturating_mul(TABLES_PER_ROW * self.dtype.width()),
            )?;
        }
        Ok(self.plan.get_or_init(|| FourierPlan::new(self.dtype, self.length, self.inverse)))
    }
}

impl fmt::Debug for Fourier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fourier").field("length", &self.length).finish_non_exhaustive()
    }
}
