//! Few rows of many terms, on more threads than the columns can keep busy.
//!
//! A task is one pass over some columns, so no block is read twice. The passes' sums are then added in
//! order, as one thread's accumulators would add them, and so have the same bits.

use crate::block::ranges;
use crate::multiplier::{Memory, Task};
use crate::operand::Pass;
use crate::pairwise::add;
use crate::plan::Plan;
use crate::sources::Sources;
use crate::strategy::Method;
use rexla_kernels::workspace::{LARGEST_KEPT, Workspace};
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;

/// A pass has so many terms for each row, or its sums would cost more than its block.
const TERMS_PER_ROW: usize = 4;
const TASKS_PER_THREAD: usize = 4;
/// Of rows, in each block.
const BANDS: usize = 2;
/// Fewer have wide shares of the columns.
const FEWEST_THREADS: usize = 3;

/// The sums of each pass, in blocks of `width` columns.
pub struct Passes<'a> {
    plan: &'a Plan,
    width: usize,
    sums: Workspace,
}

fn count(plan: &Plan) -> usize {
    plan.sizes[1].div_ceil(plan.strategy.depth)
}

fn bytes_of_each(plan: &Plan) -> usize {
    plan.sizes[0] * plan.sizes[2] * plan.element()
}

impl<'a> Passes<'a> {
    pub fn suit(plan: &Plan, threads: usize) -> bool {
        let ([m, _, n], strategy) = (plan.sizes, &plan.strategy);
        let (panels, passes) = (n.div_ceil(plan.panel()), count(plan));
        threads >= FEWEST_THREADS
            && plan.batch == 1
            && strategy.method == Method::Packed
            && passes > 1
            && TERMS_PER_ROW * m <= strategy.depth
            && panels < TASKS_PER_THREAD * threads
            && passes.saturating_mul(bytes_of_each(plan)) <= LARGEST_KEPT
    }

    pub fn multiply(plan: &'a Plan, work: Work, sources: &Sources) -> Result<Self, OutOfMemory> {
        let [m, k, n] = plan.sizes;
        let across = (TASKS_PER_THREAD * parallel::threads_for(work)).div_ceil(count(plan));
        let width = n.div_ceil(across).next_multiple_of(plan.granule()).min(plan.strategy.width);
        let (across, depth) = (n.div_ceil(width), plan.strategy.depth);
        let block = |number: usize| {
            let (first, left) = (number / across * depth, number % across * width);
            (first < k).then(|| (first..k.min(first + depth), left..n.min(left + width)))
        };
        // A thread keeps a block's panels for the next few rows, which another can take if it is late.
        let (height, tiles) = (plan.strategy.height, m.div_ceil(plan.strategy.height));
        let bands = BANDS.min(tiles);
        let mut sums = Workspace::take(count(plan) * bytes_of_each(plan))?;
        let mut tasks = Vec::with_capacity(count(plan) * across * bands);
        let each = sums.chunks_mut(bytes_of_each(plan));
        for (number, mut sums) in
            each.flat_map(|own| own.chunks_mut(m * width * plan.element())).enumerate()
        {
            let row_bytes = sums.len() / m;
            for band in 0..bands {
                let edge = |band: usize| {
                    if band == bands {
                        m
                    } else {
                        (band * m / bands + height / 2) / height * height
                    }
                };
                let rows = edge(band)..edge(band + 1);
                tasks.extend(
                    sums.split_off_mut(..rows.len() * row_bytes)
                        .map(|own| (number, band, rows, own)),
                );
            }
        }
        parallel::for_each_with(
            work,
            tasks.into_iter(),
            || Ok((sources.multiplier()?, Workspace::take(plan.scratch_bytes())?)),
            |(multiplier, scratch), (number, band, rows, sums)| {
                let (inner, columns) = block(number).expect("each place has a block");
                multiplier.fetch_first(columns.clone(), &Pass { range: inner.clone(), step: 1 });
                multiplier.next = block(number + 1).map(|(inner, columns)| {
                    let own = parallel::share_of(band, bands, inner.len());
                    (
                        columns,
                        Pass { range: inner.start + own.start..inner.start + own.end, step: 1 },
                    )
                });
                let task = Task { matrix: 0, rows, inner, columns };
                multiplier.multiply(&task, Memory { scratch, sums, left: None }, None);
            },
        )?;
        Ok(Self { plan, width, sums })
    }

    /// What adding them reads.
    pub fn bytes(&self) -> usize {
        self.sums.len()
    }

    /// Fills `out` with the result's rows from `top` on.
    pub fn add_up(&self, top: usize, out: &mut [u8]) {
        let ([m, _, n], element) = (self.plan.sizes, self.plan.element());
        for (pass, sums) in self.sums.chunks(bytes_of_each(self.plan)).enumerate() {
            for columns in ranges(0..n, self.width) {
                let (start, length) = (columns.start * element, columns.len() * element);
                let rows = sums[m * start + top * length..].chunks(length);
                for (out, row) in out.chunks_mut(n * element).zip(rows) {
                    match &mut out[start..start + length] {
                        out if pass == 0 => out.copy_from_slice(row),
                        out => add(self.plan, out, row),
                    }
                }
            }
        }
    }
}
