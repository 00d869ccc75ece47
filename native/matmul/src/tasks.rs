//! Cuts a matmul's result into tasks for the threads that there are.

use crate::blocking::{CACHED, caches};
use crate::encoding::Encoding;
use crate::multiplier::Task;
use crate::plan::Plan;
use crate::strategy::{GROUP, Method};
use rexla_scheduler::parallel::{self, Taper, Work};
use std::ops::Range;

/// The most rows in a task that packs blocks of its own: enough that doing so costs little.
const MOST_ROWS: usize = 1536;
/// Threads that run at different speeds still finish together, with about so many tasks each.
const TASKS_PER_THREAD: usize = 8;

/// The longest and the shortest of tasks that taper. A caller can still help with the first.
const LONGEST_TASK: Work = 16 * parallel::TASK;
const SHORTEST_TASK: Work = parallel::TASK / 10;
/// Threads that end within so small a part of their share of each other end together.
const FINEST_PART: usize = 32;
/// For each thread, if its tasks are to taper.
const FEWEST_TILES: usize = 4;

/// For a band of fewer rows, or of more columns for each row, packing costs more than the band gains.
const FEWEST_ROWS_OF_A_BAND: usize = 128;
const MOST_COLUMNS_PER_ROW: usize = 4;

/// Starting the epilogue on one stretch costs about as much as packing so many elements.
const ELEMENTS_PER_STRETCH: usize = 768;

/// A grid of tasks over each matrix. Rows vary fastest, so neighbours can use the same panels.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The most in a task.
    pub rows: usize,
    pub columns: usize,
    /// Tasks start at multiples of so many rows.
    unit: usize,
    down: usize,
    across: usize,
    /// The rows are first cut into so many bands, and all the tasks of one come before those of the next.
    bands: usize,
    /// In place of even tasks. A band's items are its rows in one block of columns after another.
    taper: Option<Taper>,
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

        let bands = if across > 1 && bands_pay(plan, threads) { threads } else { 1 };

        let keeps_panels =
            k <= strategy.depth && columns <= strategy.width || strategy.method == Method::Dots;
        let is_tall = m * across >= threads * FEWEST_TILES * strategy.height;
        if keeps_panels
            && threads > 1
            && is_tall
            && plan.batch == 1
            && strategy.method == Method::Packed
        {
            return Self { bands, ..Self::tapered(plan, threads, [columns, across]) };
        }
        let tallest = match keeps_panels {
            true if threads > 1 && strategy.method != Method::InPlace => {
                let by_work = parallel::TASK * 4 / (plan.work() / plan.batch / m / across).max(1);
                let share = m * across * plan.batch / threads;
                // More than a few times that would be too long for the caller to help with.
                let fewest = (share / (2 * TASKS_PER_THREAD)).min(4 * by_work);
                by_work
                    .min(share.div_ceil(TASKS_PER_THREAD))
                    .max(fewest)
                    .clamp(GROUP / 2, MOST_ROWS)
            }
            true => MOST_ROWS,
            false => (8 * held / columns).clamp(2 * GROUP, MOST_ROWS),
        };
        let mut down = m.div_ceil(tallest).next_multiple_of(bands);
        while is_uneven(across * down) && down < m / (2 * strategy.height) {
            down += 1;
        }
        Self { bands, ..Self::even(plan, columns, [down, across]) }
    }

    /// A task's panels stay in the second level of cache for its thread's next.
    pub fn on_shared_panels(plan: &Plan, threads: usize, needs_whole_rows: bool) -> Self {
        let [_, k, n] = plan.sizes;
        let panels = (caches()[1] / 4 / (k * plan.panel() * plan.element())).max(1);
        let across = if needs_whole_rows { 1 } else { n.div_ceil(panels * plan.panel()) };
        Self::tapered(plan, threads, cut_columns(plan, across))
    }

    /// For threads that need not pack anything to go on with more rows.
    fn tapered(plan: &Plan, threads: usize, [columns, across]: [usize; 2]) -> Self {
        let (m, items) = (plan.sizes[0], plan.sizes[0] * across);
        let rows_of = |work: Work| work / (plan.work() / items).max(1);
        let shortest = rows_of(SHORTEST_TASK).max(items / threads / FINEST_PART);
        let lengths = shortest.max(plan.strategy.height / 2)
            ..=rows_of(LONGEST_TASK).clamp(GROUP / 2, MOST_ROWS);
        let taper = Taper::new(items, threads, lengths).in_multiples_of(plan.strategy.height);
        Self {
            rows: taper.longest().min(m),
            columns,
            unit: 1,
            down: 1,
            across,
            bands: 1,
            taper: Some(taper),
        }
    }

    /// The rows are shared as evenly as tiles allow, so threads that have as many tasks end together.
    fn even(plan: &Plan, columns: usize, [down, across]: [usize; 2]) -> Self {
        let (m, down) = (plan.sizes[0], down.min(plan.sizes[0]));
        let unit = plan.strategy.height.min(m / down / 8).max(1);
        let rows = (m.div_ceil(unit).div_ceil(down) * unit).min(m);
        Self { rows, columns, unit, down, across, bands: 1, taper: None }
    }

    /// In each matrix.
    #[inline]
    pub fn count(&self) -> usize {
        self.taper.map_or(self.down * self.across, |taper| taper.count())
    }

    /// One that tapers may go on in the next block of columns.
    #[inline]
    pub fn for_each_part(&self, plan: &Plan, number: usize, mut run: impl FnMut(Task)) {
        let ([m, k, n], mut items) = (plan.sizes, self.taper.map(|taper| taper.task(number)));
        loop {
            run(match &mut items {
                None => self.even_task(plan, number),
                Some(items) => {
                    let (rows, block) = self.place(items.start, m);
                    let (rows, left) =
                        (rows.start..rows.end.min(rows.start + items.len()), block * self.columns);
                    items.start += rows.len();
                    Task { matrix: 0, rows, inner: 0..k, columns: left..n.min(left + self.columns) }
                }
            });
            if items.as_ref().is_none_or(Range::is_empty) {
                return;
            }
        }
    }

    #[inline]
    fn even_task(&self, plan: &Plan, number: usize) -> Task {
        let [m, k, n] = plan.sizes;
        let (matrix, within) = (number / self.count(), number % self.count());
        let (shares, block) = self.place(within, self.down);
        let (rows, left) = (self.rows_of(shares.start, m), block * self.columns);
        Task { matrix, rows, inner: 0..k, columns: left..n.min(left + self.columns) }
    }

    /// Where an item is, if each block of columns has so many: the rest of its band there, and that block.
    #[inline]
    fn place(&self, item: usize, down: usize) -> (Range<usize>, usize) {
        if self.bands == 1 {
            return (item % down..down, item / down);
        }
        let tallest = down.div_ceil(self.bands);
        let top = item / (tallest * self.across) * tallest;
        let (height, within) = (tallest.min(down - top), item - top * self.across);
        (top + within % height..top + height, within / height)
    }

    #[inline]
    fn rows_of(&self, share: usize, m: usize) -> Range<usize> {
        // A small matmul in a loop would notice the divisions.
        if self.down == 1 {
            return 0..m;
        }
        let units = parallel::share_of(share, self.down, m.div_ceil(self.unit));
        units.start * self.unit..m.min(units.end * self.unit)
    }
}

/// Whether each thread should have a band of rows, with all their columns. It then reads the rows that it wrote in
/// the last kernel, and not those in another core's cache. In return it packs all of the right operand.
fn bands_pay(plan: &Plan, threads: usize) -> bool {
    let [m, k, n] = plan.sizes;
    let is_cheap_to_pack = plan.encoding == Encoding::Plain
        && !plan.right.is_computed()
        && k.saturating_mul(n * plan.element()) <= CACHED * caches()[1];
    is_cheap_to_pack
        && plan.batch == 1
        && m >= threads * FEWEST_ROWS_OF_A_BAND
        && n <= m * MOST_COLUMNS_PER_ROW
}

/// The columns of a task, and how many tasks that makes, for up to so many `across`.
fn cut_columns(plan: &Plan, across: usize) -> [usize; 2] {
    let n = plan.sizes[2];
    let columns = n.div_ceil(across).next_multiple_of(plan.granule()).min(n);
    [columns, n.div_ceil(columns)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operand::{Matrices, Operand, Source};
    use rexla_tensor::{DType, Layout};

    fn plan([m, k, n]: [usize; 3]) -> Plan {
        let operand = |position, lines: usize| {
            let strides = [k as isize, 1][..].into();
            let layout = Layout { offset: 0, dims: [lines, k][..].into(), strides };
            let matrices = Matrices::left(&layout, [1, lines, k]).unwrap();
            Operand { dtype: DType::F32, source: Source::Input(position), matrices }
        };
        Plan::new(operand(0, m), operand(1, n))
    }

    #[test]
    fn each_thread_has_all_the_columns_of_a_band_of_rows() {
        // With one pass, whose tasks taper, and with several.
        for (k, n) in [(48, 4100), (2048, 250)] {
            for (m, threads) in [(1025, 2), (1201, 3), (3333, 2), (1029, 7)] {
                let plan = plan([m, k, n]);
                let grid = Grid::new(&plan, threads, false);
                let mut columns = vec![vec![0; m]; threads];
                for (seat, columns) in columns.iter_mut().enumerate() {
                    for number in parallel::share_of(seat, threads, grid.count()) {
                        grid.for_each_part(&plan, number, |task| {
                            task.rows.for_each(|row| columns[row] += task.columns.len())
                        });
                    }
                }
                assert!((0..m).all(|row| columns.iter().map(|own| own[row]).sum::<usize>() == n));
                // Shares and bands are rounded apart, so a few rows are split between two threads.
                let whole = columns.iter().flatten().filter(|&&count| count == n).count();
                assert!(whole >= m * 4 / 5, "{whole} of {m}: {grid:?}");
            }
        }
    }

    #[test]
    fn rows_that_no_tile_divides_are_still_shared_evenly() {
        for m in [784, 1000, 2222, 3136] {
            let plan = plan([m, 256, 64]);
            for grid in [Grid::new, Grid::on_shared_panels].map(|cut| cut(&plan, 16, true)) {
                let rows = |number| {
                    let mut rows = Vec::new();
                    grid.for_each_part(&plan, number, |task| rows.extend(task.rows));
                    rows
                };
                assert!((0..grid.count()).flat_map(rows).eq(0..m));
                let share =
                    |seat| parallel::share_of(seat, 16, grid.count()).flat_map(rows).count();
                let most = (0..16).map(share).max().unwrap();
                assert!(most < m.div_ceil(16) + plan.strategy.height, "{most} of {m}: {grid:?}");
            }
        }
    }
}
