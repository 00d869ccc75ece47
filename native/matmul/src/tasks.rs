//! Cuts a matmul's result into tasks for the threads that there are.

use crate::blocking::caches;
use crate::multiplier::Task;
use crate::plan::Plan;
use crate::strategy::{GROUP, Method};
use rexla_scheduler::parallel;

/// The most rows in a task that packs blocks of its own: enough that doing so costs little.
const MOST_ROWS: usize = 1536;
/// Threads that run at different speeds still finish together, with about so many tasks each.
const TASKS_PER_THREAD: usize = 8;

/// Starting the epilogue on one stretch costs about as much as packing so many elements.
const ELEMENTS_PER_STRETCH: usize = 768;

/// A grid of tasks over each matrix. Rows vary fastest, so neighbours can use the same panels.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub rows: usize,
    pub columns: usize,
    down: usize,
    across: usize,
}

impl Grid {
    pub fn new(plan: &Plan, threads: usize, needs_whole_rows: bool) -> Self {
        let ([m, k, n], strategy) = (plan.sizes, &plan.strategy);
        let is_uneven = |tasks: usize| {
            let tasks = plan.batch * tasks;
            tasks < TASKS_PER_THREAD * threads && !tasks.is_multiple_of(threads)
        };
        // If it takes several passes anyway, a task of few rows holds the sums of several blocks.
        let held = caches()[1] / 4 / plan.element();
        let widest = if m * strategy.width <= held / 2 && k > strategy.depth {
            (held / m).max(strategy.width)
        } else {
            strategy.width
        };
        let mut across = if needs_whole_rows { 1 } else { n.div_ceil(widest) };
        // Cutting by rows reads the right operand again, but keeps the epilogue's stretches long.
        let is_wide = m < 2 * n && k * n > ELEMENTS_PER_STRETCH * m;
        while !needs_whole_rows && is_wide && is_uneven(across) && across < n / plan.granule() {
            across += 1;
        }
        let [columns, across] = cut_columns(plan, across);

        let keeps_panels =
            k <= strategy.depth && columns <= strategy.width || strategy.method == Method::Dots;
        let tallest = match keeps_panels {
            true if threads > 1 && strategy.method != Method::InPlace => {
                let by_work = parallel::TASK * 4 / (plan.work() / plan.batch / m / across).max(1);
                let share = m * across * plan.batch / threads;
                by_work
                    .min(2 * share / TASKS_PER_THREAD)
                    .max(share / (2 * TASKS_PER_THREAD))
                    .clamp(GROUP, MOST_ROWS)
            }
            true => MOST_ROWS,
            false => (8 * held / columns).clamp(2 * GROUP, MOST_ROWS),
        };
        let mut down = m.div_ceil(tallest);
        while is_uneven(across * down) && down < m / (2 * strategy.height) {
            down += 1;
        }
        let rows = if down == 1 {
            m
        } else {
            m.div_ceil(down).next_multiple_of(strategy.height.min(m / down / 8).max(1))
        };
        Self { rows: rows.min(m), columns, down: m.div_ceil(rows), across }
    }

    /// Short tasks, whose panels stay in the second level of cache for the thread's next.
    pub fn on_shared_panels(plan: &Plan, threads: usize, needs_whole_rows: bool) -> Self {
        let ([m, k, n], height) = (plan.sizes, plan.strategy.height);
        let panels = (caches()[1] / 4 / (k * plan.panel() * plan.element())).max(1);
        let across = if needs_whole_rows { 1 } else { n.div_ceil(panels * plan.panel()) };
        let [columns, across] = cut_columns(plan, across);
        let tiles = (m * across / (height * TASKS_PER_THREAD * threads)).clamp(1, GROUP / height);
        let rows = (tiles * height).min(m);
        Self { rows, columns, down: m.div_ceil(rows), across }
    }

    /// In each matrix.
    #[inline]
    pub fn count(&self) -> usize {
        self.down * self.across
    }

    #[inline]
    pub fn task(&self, plan: &Plan, number: usize) -> Task {
        let [m, k, n] = plan.sizes;
        let (matrix, within) = (number / self.count(), number % self.count());
        let (top, left) = (within % self.down * self.rows, within / self.down * self.columns);
        Task {
            matrix,
            rows: top..m.min(top + self.rows),
            inner: 0..k,
            columns: left..n.min(left + self.columns),
        }
    }
}

/// The columns of a task, and how many tasks that makes, for up to so many `across`.
fn cut_columns(plan: &Plan, across: usize) -> [usize; 2] {
    let n = plan.sizes[2];
    let columns = n.div_ceil(across).next_multiple_of(plan.granule()).min(n);
    [columns, n.div_ceil(columns)]
}
