//! Shares the rows of a Fourier transform among threads.

use rexla_kernels::parallel::{self, Work};
use rexla_kernels::workspace::Workspace;
use rexla_solvers::{FourierPlan, Transform};
use rexla_tensor::{ArrayShape, Class, OutOfMemory, memory};
use std::fmt;
use std::sync::OnceLock;

/// A plan's tables take up to this many times the size of a row.
const TABLES_PER_ROW: usize = 16;

pub struct Fourier {
    transform: Transform,
    rows: usize,
    /// Made by the first run, so that compiling stays quick.
    plan: OnceLock<FourierPlan>,
}

impl Fourier {
    /// One of the two may be real, and the other then has half of each spectrum.
    pub fn new(operand: &ArrayShape, result: &ArrayShape, inverse: bool) -> Self {
        let whole = if inverse { result } else { operand };
        let (length, is_real) = (whole.dims[whole.rank() - 1], whole.dtype.class() == Class::Float);
        let transform = Transform { precision: whole.dtype.real(), length, inverse, is_real };
        Self { transform, rows: whole.count() / length, plan: OnceLock::new() }
    }

    /// One row more stands for planning.
    pub fn work(&self) -> Work {
        (self.rows + 1).saturating_mul(self.row_work())
    }

    fn row_work(&self) -> Work {
        let Transform { length, is_real, .. } = self.transform;
        length.saturating_mul(if is_real { 25 } else { 40 } * (length.ilog2() as usize + 1))
    }

    pub fn run(&self, input: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        let plan = self.plan()?;
        let sizes = [input.len(), out.len()]
            .map(|bytes| bytes / self.rows * parallel::items_per_task(self.row_work()));
        let start = || Workspace::take(plan.scratch_bytes());
        let tasks = input.chunks(sizes[0]).zip(out.chunks_mut(sizes[1]));
        parallel::for_each_with(self.work(), tasks, start, |scratch, (input, out)| {
            plan.run(input, out, scratch)
        })
    }

    fn plan(&self) -> Result<&FourierPlan, OutOfMemory> {
        if self.plan.get().is_none() {
            memory::reserve_for_library(
                self.transform
                    .length
                    .saturating_mul(TABLES_PER_ROW * 2 * self.transform.precision.width()),
            )?;
        }
        Ok(self.plan.get_or_init(|| FourierPlan::new(self.transform)))
    }
}

impl fmt::Debug for Fourier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fourier").field("transform", &self.transform).finish_non_exhaustive()
    }
}
