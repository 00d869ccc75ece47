//! Shares the rows of a Fourier transform among threads.

use crate::library::{LONGEST_CALL, call_aside, call_here};
use crate::stockham::Stockham;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::aside;
use rexla_scheduler::parallel::{self, Work};
use rexla_solvers::{FourierPlan, Transform};
use rexla_tensor::{ArrayShape, Class, OutOfMemory, memory};
use std::fmt;
use std::iter::Zip;
use std::slice::{Chunks, ChunksMut};
use std::sync::{Arc, OnceLock};

/// A plan's tables take up to this many times the size of a row.
const TABLES_PER_ROW: usize = 16;
/// A row that is not long stays in cache, and is about so many times quicker than its estimate.
const IN_CACHE: Work = 4;

pub struct Fourier {
    transform: Transform,
    rows: usize,
    row_work: Work,
    /// Made by the first run, so that compiling stays quick.
    in_lanes: OnceLock<Option<Stockham>>,
    plan: OnceLock<Arc<FourierPlan>>,
}

impl Fourier {
    /// One of the two may be real, and the other then has half of each spectrum.
    pub fn new(operand: &ArrayShape, result: &ArrayShape, inverse: bool) -> Self {
        let whole = if inverse { result } else { operand };
        let (length, is_real) = (whole.dims[whole.rank() - 1], whole.dtype.class() == Class::Float);
        let transform = Transform { precision: whole.dtype.real(), length, inverse, is_real };
        Self {
            transform,
            rows: whole.count() / length,
            row_work: row_work(transform),
            in_lanes: OnceLock::new(),
            plan: OnceLock::new(),
        }
    }

    /// One row more stands for planning.
    pub fn work(&self) -> Work {
        (self.rows + 1).saturating_mul(self.row_work)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn run(&self, input: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        let Some(plan) = self.in_lanes.get_or_init(|| Stockham::new(self.transform, self.rows))
        else {
            return self.by_library(input, out);
        };
        let rows = parallel::items_per_task(self.row_work)
            .next_multiple_of(Stockham::rows_at_once(self.transform));
        let start = || Workspace::take(plan.scratch_bytes());
        parallel::for_each_with(
            self.work(),
            self.tasks(rows, input, out),
            start,
            |scratch, (input, out)| plan.run(input, out, scratch),
        )
    }

    fn tasks<'a>(
        &self,
        rows: usize,
        input: &'a [u8],
        out: &'a mut [u8],
    ) -> Zip<Chunks<'a, u8>, ChunksMut<'a, u8>> {
        let sizes = [input.len(), out.len()].map(|bytes| bytes / self.rows * rows);
        input.chunks(sizes[0]).zip(out.chunks_mut(sizes[1]))
    }

    fn by_library(&self, input: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        let (transform, is_long) = (self.transform, self.row_work > LONGEST_CALL);
        if self.plan.get().is_none() {
            let row = transform.length.saturating_mul(2 * transform.precision.width());
            let room = memory::reserve_for_library(row.saturating_mul(TABLES_PER_ROW))?;
            let make = move || (FourierPlan::new(transform), room).0;
            _ = self.plan.set(Arc::new(if is_long {
                aside(make)
            } else {
                call_here(self.row_work, make)
            }));
        }
        let plan = self.plan.get().expect("it has been set");
        let tasks = self.tasks(parallel::items_per_task(self.row_work), input, out);
        if !is_long {
            let start = || Workspace::take(plan.scratch_bytes());
            return parallel::for_each_with(self.work(), tasks, start, |scratch, (input, out)| {
                call_here(self.row_work / IN_CACHE, || plan.run(input, out, scratch))
            });
        }
        parallel::try_for_each(self.work(), tasks, |(row, out)| {
            let plan = Arc::clone(plan);
            call_aside(row, &mut [out], 0, move |row, out| {
                plan.run(row, out[0], &mut Workspace::take(plan.scratch_bytes())?);
                Ok(())
            })
        })
    }
}

fn row_work(Transform { length, is_real, .. }: Transform) -> Work {
    let mut rest = length;
    for factor in 2..32 {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
    }
    // A larger prime factor takes a convolution of twice the length or more.
    let each = if is_real { 25 } else { 40 } * if rest > 1 { 6 } else { 1 };
    length.saturating_mul(each * (length.ilog2() as usize + 1))
}

impl fmt::Debug for Fourier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fourier").field("transform", &self.transform).finish_non_exhaustive()
    }
}
