//! Shares a matmul among threads, and feeds its result to the epilogue.
#![allow(unsafe_code)]

use crate::interleaved::Interleaving;
use crate::multiplier::{Memory, Task};
use crate::operand::Operand;
use crate::partial;
use crate::plan::Plan;
use crate::sources::Sources;
use crate::strategy::may_come_from_memory;
use crate::tasks::Grid;
use rexla_kernels::workspace::Workspace;
use rexla_loops::{Bound, LoopKernel, Worker};
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Destination, OutOfMemory};
use std::fmt;

/// Small results of a batch are fed together, up to this many bytes.
const BUNCH_BYTES: usize = 8 << 10;

/// The work of taking a byte of sums from the thread that made it.
const FETCHING: Work = 4;

#[derive(Debug)]
pub struct Matmul {
    plan: Plan,
    epilogue: LoopKernel,
    work: Work,
    /// For one thread, which is what a small matmul in a loop gets.
    lone_grid: Grid,
    /// It takes the place of the plan's strategy.
    interleaving: Option<Interleaving>,
}

impl Matmul {
    /// The operands have one type of 32 bits or more, or are narrow integers that
    /// [`multiplies_narrow_integers`](crate::multiplies_narrow_integers) allows, or bf16 that
    /// [`reads_bf16_pairs`](crate::reads_bf16_pairs) does. Or the right one is what
    /// [`reads_narrow`](crate::reads_narrow) allows, beside f32. `epilogue` is fed the
    /// result. If it has rows, they are the result's.
    pub fn new(left: Operand, right: Operand, epilogue: LoopKernel) -> Self {
        // A column is computed as the row that is its transpose, which fills the vectors.
        let is_column = right.matrices.lines.count() == 1
            && left.matrices.inner.dims.len() == 1
            && !left.is_computed();
        let plan = if is_column { Plan::new(right, left) } else { Plan::new(left, right) };
        let interleaving = Interleaving::of(&plan.left, &plan.right);
        let work = if interleaving.is_some() { Interleaving::work(&plan) } else { plan.work() };
        let (work, lone_grid) =
            (work.saturating_add(epilogue.work()), Grid::new(&plan, 1, epilogue.has_rows()));
        Self { plan, epilogue, work, lone_grid, interleaving }
    }

    /// Has it prefetch even what could have stayed in cache, if other matmuls had not come between. That
    /// changes no bits.
    pub fn expect_cold_weights(&mut self) {
        self.plan.strategy.prefetches |= may_come_from_memory(&self.plan.right);
        self.interleaving.iter_mut().for_each(|own| own.prefetches = true);
    }

    pub fn work(&self) -> Work {
        self.work
    }

    /// The epilogue and computed operands each take all the `inputs`.
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        let (sources, epilogue) =
            (Sources::new(&self.plan, inputs), self.epilogue.bind(inputs, outputs));
        let (plan, strategy) = (&self.plan, &self.plan.strategy);
        if let Some(interleaving) = &self.interleaving {
            self.feed_whole(&interleaving.multiply(plan, inputs)?, &epilogue)?;
        } else if strategy.parts > 1 || strategy.is_symmetric {
            let sums = partial::multiply(plan, self.work, || sources.multiplier())?;
            self.feed_whole(&sums, &epilogue)?;
        } else {
            self.run_in_tasks(&sources, &epilogue)?;
        }
        drop(epilogue);
        // SAFETY: all of the result has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }

    fn run_in_tasks(&self, sources: &Sources, epilogue: &Bound) -> Result<(), OutOfMemory> {
        let (plan, [m, _, n]) = (&self.plan, self.plan.sizes);
        let grid = match parallel::threads_for(self.work) {
            1 => self.lone_grid,
            threads => Grid::new(plan, threads, self.epilogue.has_rows()),
        };
        let (element, matrix_bytes) = (plan.element(), m * n * plan.element());
        let is_bunched = plan.batch > 1 && grid.count() == 1 && 2 * matrix_bytes <= BUNCH_BYTES;
        let bunch = if is_bunched {
            (BUNCH_BYTES / matrix_bytes).min(parallel::items_per_task(self.work / plan.batch))
        } else {
            1
        };
        let sums_bytes =
            if is_bunched { BUNCH_BYTES } else { plan.accumulator_bytes(grid.rows, grid.columns) };
        let (scratch_bytes, count) = (plan.scratch_bytes(), plan.batch * grid.count());

        let start = || {
            Ok((
                sources.multiplier()?,
                epilogue.worker()?,
                Workspace::take(scratch_bytes + sums_bytes)?,
            ))
        };
        parallel::for_each_number(
            self.work,
            count.div_ceil(bunch),
            start,
            |(multiplier, worker, memory), number| {
                let first = number * bunch;
                let (scratch, sums) = memory.split_at_mut(scratch_bytes);
                if is_bunched {
                    let (mut task, sums) = (
                        grid.task(plan, first),
                        &mut sums[..bunch.min(count - first) * matrix_bytes],
                    );
                    for sums in sums.chunks_exact_mut(matrix_bytes) {
                        multiplier.multiply(&task, Memory { scratch, sums, left: None }, None);
                        task.matrix += 1;
                    }
                    // SAFETY: these matrices belong to this task alone.
                    return unsafe { worker.feed(first * matrix_bytes, sums) };
                }
                let task = grid.task(plan, first);
                // SAFETY: tasks do not overlap.
                let mut feed = |top: usize, rows: &[u8]| unsafe {
                    feed_rows(worker, &task, [m, n, element], top, rows)
                };
                multiplier.multiply(&task, Memory { scratch, sums, left: None }, Some(&mut feed));
            },
        )
    }

    fn feed_whole(&self, sums: &[u8], epilogue: &Bound) -> Result<(), OutOfMemory> {
        let (plan, [m, _, n]) = (&self.plan, self.plan.sizes);
        let row_bytes = n * plan.element();
        let work = self.epilogue.work().saturating_add(plan.batch * m * row_bytes * FETCHING);
        let size = parallel::even_task(work, plan.batch * m, 1) * row_bytes;
        let tasks = sums[..plan.batch * m * row_bytes].chunks(size).enumerate();
        parallel::for_each_with(
            work,
            tasks,
            || epilogue.worker(),
            |worker, (number, rows)| {
                // SAFETY: each task has rows of its own.
                unsafe { worker.feed(number * size, rows) }
            },
        )
    }
}

/// # Safety
/// No other worker may be fed any of this task's elements.
#[inline]
unsafe fn feed_rows(
    worker: &mut Worker,
    task: &Task,
    [m, n, element]: [usize; 3],
    top: usize,
    rows: &[u8],
) {
    // Whole rows are one stretch of the result.
    let length = if task.columns.len() == n { rows.len() } else { task.columns.len() * element };
    let mut first = ((task.matrix * m + top) * n + task.columns.start) * element;
    for stretch in rows.chunks(length) {
        // SAFETY: passed on from the caller.
        unsafe { worker.feed(first, stretch) };
        first += n * element;
    }
}

impl fmt::Display for Matmul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.interleaving {
            Some(interleaving) => write!(f, "{}; {interleaving}", self.plan.operands()),
            None => write!(f, "{}; {}", self.plan.operands(), self.plan.strategy),
        }
    }
}
