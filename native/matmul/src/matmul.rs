//! Shares a matmul among threads, and feeds its result to the epilogue.
#![allow(unsafe_code)]

use crate::blocked_sums::BlockedSums;
use crate::by_passes;
use crate::interleaved::Interleaving;
use crate::multiplier::{Memory, Task};
use crate::operand::{Operand, Source};
use crate::packer::{Kernel, Packer};
use crate::pairwise::FETCHING;
use crate::partial;
use crate::plan::Plan;
use crate::shared_panels::SharedPanels;
use crate::sources::Sources;
use crate::strategy::may_come_from_memory;
use crate::tasks::Grid;
use rexla_kernels::workspace::Workspace;
use rexla_loops::{Bound, LoopKernel};
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Destination, OutOfMemory};
use std::fmt;
use std::ops::Deref;

/// Small results of a batch are fed together, up to this many bytes.
const BUNCH_BYTES: usize = 8 << 10;

/// So that few rows are still shared evenly.
const FEEDS_PER_THREAD: usize = 3;

#[derive(Debug)]
pub struct Matmul {
    plan: Plan,
    pub epilogue: LoopKernel,
    work: Work,
    route: Route,
}

/// How the sums come to the epilogue.
#[derive(Debug)]
enum Route {
    /// From each task. The grid is for one thread, which is what a small matmul in a loop gets.
    InTasks(Grid),
    /// After the parts, or the triangles, have been put together.
    Whole,
    Interleaved(Interleaving),
}

/// What threads have in common beside the operands. All three give the same bits.
enum Sharing {
    Passes,
    Panels,
    Nothing,
}

impl Sharing {
    fn of(plan: &Plan, threads: usize) -> Self {
        if by_passes::suit(plan, threads) {
            Self::Passes
        } else if SharedPanels::suit(plan, threads) {
            Self::Panels
        } else {
            Self::Nothing
        }
    }
}

impl Matmul {
    /// The operands have one type of 32 bits or more, or are narrow integers that
    /// [`multiplies_narrow_integers`](crate::multiplies_narrow_integers) allows, or bf16 that
    /// [`reads_bf16_pairs`](crate::reads_bf16_pairs) does. Or the right one is what
    /// [`reads_narrow`](crate::reads_narrow) allows, beside f32. `epilogue` is fed the
    /// result. If it has rows, they are the result's.
    ///
    /// If it `is_cold`, other matmuls will have pushed its right operand out of the caches. That changes
    /// no bits.
    pub fn new(left: Operand, right: Operand, epilogue: LoopKernel, is_cold: bool) -> Self {
        // A column is computed as the row that is its transpose, which fills the vectors.
        let is_column = right.matrices.lines.count() == 1
            && left.matrices.inner.dims.len() == 1
            && !left.is_computed();
        let mut plan = if is_column { Plan::new(right, left) } else { Plan::new(left, right) };
        let (route, work) = if let Some(heads) = Interleaving::of(&plan.left, &plan.right) {
            plan.strategy.prefetches = is_cold || heads.is_large;
            (Route::Interleaved(heads), heads.work)
        } else {
            plan.strategy.prefetches |= is_cold && may_come_from_memory(&plan.right);
            match plan.strategy.parts > 1 || plan.strategy.is_symmetric {
                true => (Route::Whole, plan.work()),
                false => (Route::InTasks(Grid::new(&plan, 1, epilogue.has_rows())), plan.work()),
            }
        };
        Self { plan, work: work.saturating_add(epilogue.work()), epilogue, route }
    }

    pub fn work(&self) -> Work {
        self.work
    }

    /// If so many threads would first pack an input together.
    pub fn packer(&self, threads: usize) -> Option<Packer<'_>> {
        let is_packed = matches!(self.route, Route::InTasks(_))
            && matches!(Sharing::of(&self.plan, threads), Sharing::Panels);
        match self.plan.right.source {
            Source::Input(input) if is_packed => {
                Some(Packer { input, kernel: Kernel::Matmul(&self.plan) })
            }
            _ => None,
        }
    }

    /// The epilogue and computed operands each take all the `inputs`. `packed` is from its [`packer`](Self::packer).
    pub fn run(
        &self,
        inputs: &[&[u8]],
        outputs: &mut [Destination],
        packed: Option<SharedPanels>,
    ) -> Result<(), OutOfMemory> {
        let threads = parallel::threads_for(self.work);
        let is_wide = self.plan.sizes[2] > self.plan.strategy.width;
        if threads > 1 && is_wide && matches!(self.route, Route::InTasks(_)) {
            outputs.iter_mut().for_each(Destination::touch_huge_pages);
        }
        let (mut sources, epilogue) =
            (Sources::new(&self.plan, inputs), self.epilogue.bind(inputs, outputs));
        match &self.route {
            &Route::InTasks(grid) if threads == 1 => {
                self.run_in_tasks(grid, &sources, &epilogue)?
            }
            Route::InTasks(_) => self.share(threads, &mut sources, packed, &epilogue)?,
            Route::Whole => {
                let sums = partial::multiply(&self.plan, self.work, || sources.multiplier())?;
                self.feed(&sums, &epilogue)?
            }
            Route::Interleaved(heads) => match heads.by_whole_heads(&self.plan, threads) {
                Some(whole) => whole.feed(&self.plan, self.work, inputs, &epilogue)?,
                None => self.feed(&heads.multiply(&self.plan, inputs)?, &epilogue)?,
            },
        }
        drop(epilogue);
        // SAFETY: all of the result has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }

    fn share(
        &self,
        threads: usize,
        sources: &mut Sources,
        packed: Option<SharedPanels>,
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let (plan, has_rows) = (&self.plan, self.epilogue.has_rows());
        let grid = match Sharing::of(plan, threads) {
            Sharing::Passes => {
                let sums = by_passes::multiply(plan, (self.work, threads), sources)?;
                return self.feed(&sums, epilogue);
            }
            Sharing::Panels => {
                sources.share_panels(packed)?;
                Grid::on_shared_panels(plan, threads, has_rows)
            }
            Sharing::Nothing => Grid::new(plan, threads, has_rows),
        };
        self.run_in_tasks(grid, sources, epilogue)
    }

    fn run_in_tasks(
        &self,
        grid: Grid,
        sources: &Sources,
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let (plan, [m, k, n]) = (&self.plan, self.plan.sizes);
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
                        Task { matrix: first, rows: 0..m, inner: 0..k, columns: 0..n },
                        &mut sums[..bunch.min(count - first) * matrix_bytes],
                    );
                    for sums in sums.chunks_exact_mut(matrix_bytes) {
                        multiplier.multiply(&task, Memory { scratch, sums, left: None }, None);
                        task.matrix += 1;
                    }
                    // SAFETY: these matrices belong to this task alone.
                    return unsafe { worker.feed(first * matrix_bytes, sums) };
                }
                grid.for_each_part(plan, first, |task| {
                    let spacing = [task.columns.len() * element, n * element];
                    let mut feed = |top: usize, rows: &[u8]| {
                        let first = ((task.matrix * m + top) * n + task.columns.start) * element;
                        // SAFETY: tasks do not overlap.
                        unsafe { worker.feed_apart(first, rows, spacing) }
                    };
                    multiplier.multiply(
                        &task,
                        Memory { scratch, sums, left: None },
                        Some(&mut feed),
                    );
                })
            },
        )
    }

    fn feed(
        &self,
        sums: &BlockedSums<impl Deref<Target = [u8]> + Sync>,
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let (plan, is_whole) = (&self.plan, sums.is_whole(&self.plan));
        let (all, row_bytes) = (plan.batch * plan.sizes[0], plan.sizes[2] * plan.element());
        let work =
            self.epilogue.work().saturating_add(sums.layers * plan.result_bytes() * FETCHING);
        let rows = match is_whole {
            true => parallel::even_task(work, all, 1),
            false => (all / (FEEDS_PER_THREAD * parallel::threads_for(work)))
                .clamp(1, parallel::items_per_task(work / all)),
        };
        let room = || (!is_whole).then(|| Workspace::take(rows * row_bytes)).transpose();
        parallel::for_each_number(
            work,
            all.div_ceil(rows),
            || Ok((epilogue.worker()?, room()?)),
            |(worker, room), number| {
                let (top, bytes) = (number * rows, rows.min(all - number * rows) * row_bytes);
                let values = match room {
                    Some(room) => {
                        sums.add_up(plan, top, &mut room[..bytes]);
                        &room[..bytes]
                    }
                    None => &sums.memory[top * row_bytes..][..bytes],
                };
                // SAFETY: each task has rows of its own.
                unsafe { worker.feed(top * row_bytes, values) }
            },
        )
    }
}

impl fmt::Display for Matmul {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.route {
            Route::Interleaved(heads) => write!(f, "{}; {heads}", self.plan.operands()),
            _ => write!(f, "{}; {}", self.plan.operands(), self.plan.strategy),
        }
    }
}
