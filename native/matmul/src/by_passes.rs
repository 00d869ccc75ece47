//! Few rows of many terms, on more threads than the columns can keep busy.
//!
//! A task is one pass over some columns, for half of the rows, so a block is seldom read twice. The passes' sums are then added in
//! order, as one thread's accumulators would add them, and so have the same bits.
#![allow(unsafe_code)]

use crate::blocked_sums::BlockedSums;
use crate::multiplier::{Memory, Task};
use crate::operand::Pass;
use crate::parcels::Parcels;
use crate::plan::Plan;
use crate::sources::Sources;
use crate::strategy::{Method, Strategy};
use rexla_kernels::pool::SharedScratch;
use rexla_kernels::workspace::{LARGEST_KEPT, Workspace};
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;

/// A pass has so many terms for each row, or its sums would cost more than its block.
const TERMS_PER_ROW: usize = 4;
const TASKS_PER_THREAD: usize = 4;
/// Fewer have wide shares of the columns.
const FEWEST_THREADS: usize = 3;

fn count(plan: &Plan) -> usize {
    plan.sizes[1].div_ceil(plan.strategy.depth)
}

pub fn suit(plan: &Plan, threads: usize) -> bool {
    let ([m, _, n], strategy) = (plan.sizes, &plan.strategy);
    let (panels, passes) = (n.div_ceil(plan.panel()), count(plan));
    threads >= FEWEST_THREADS
        && plan.batch == 1
        && strategy.method == Method::Packed
        && passes > 1
        && TERMS_PER_ROW * m <= strategy.depth
        && panels < TASKS_PER_THREAD * threads
        && passes.saturating_mul(plan.result_bytes()) <= LARGEST_KEPT
}

pub fn multiply(
    plan: &Plan,
    (work, threads): (Work, usize),
    sources: &Sources,
) -> Result<BlockedSums<SharedScratch>, OutOfMemory> {
    let [m, k, n] = plan.sizes;
    let across = (TASKS_PER_THREAD * threads).div_ceil(count(plan));
    let width = n.div_ceil(across).next_multiple_of(plan.granule()).min(plan.strategy.width);
    let (across, Strategy { depth, height, .. }) = (n.div_ceil(width), plan.strategy);
    let block = |number: usize| {
        let (first, left) = (number / across * depth, number % across * width);
        let pass = Pass { range: first..k.min(first + depth), step: 1 };
        (first < k).then(|| (left..n.min(left + width), pass))
    };
    // A thread keeps a block's panels for the lower rows, which another can take if it is late.
    let middle = ((m + height) / 2 / height * height).min(m);
    let mut sums = SharedScratch::take(count(plan) * plan.result_bytes())?;
    let (memory, halves) = (Parcels::new(&mut sums), if middle < m { 2 } else { 1 });
    parallel::for_each_number(
        work,
        count(plan) * across * halves,
        || Ok((sources.multiplier()?, Workspace::take(plan.scratch_bytes())?)),
        |(multiplier, scratch), task| {
            let (number, rows) =
                (task / halves, if task % halves == 0 { 0..middle } else { middle..m });
            let (columns, pass) = block(number).expect("each task has a block");
            let first = (number / across * n + columns.start) * m;
            let byte = |row: usize| (first + row * columns.len()) * plan.element();
            // SAFETY: each task runs once, and has its own rows of one block of one layer.
            let sums = unsafe { memory.take(byte(rows.start)..byte(rows.end)) };
            multiplier.fetch_first(columns.clone(), &pass);
            // Some rows prefetch as large a part of the next block.
            multiplier.next = block(number + 1).map(|(columns, Pass { range, step })| {
                let [start, end] =
                    [rows.start * range.len() / m, (rows.end * range.len()).div_ceil(m)];
                (columns, Pass { range: range.start + start..range.start + end, step })
            });
            let task = Task { matrix: 0, rows, inner: pass.range, columns };
            multiplier.multiply(&task, Memory { scratch, sums, left: None }, None);
        },
    )?;
    Ok(BlockedSums { memory: sums, layers: count(plan), width })
}
