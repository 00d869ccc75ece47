//! Large reductions. Each part of the reduced axes accumulates into results of its own, in memory.
//!
//! A task takes one part of some of the results. Where rows are wide, it goes down them a few at a
//! time, which the prefetchers can follow; the order of each sum is the same however it is cut.
#![allow(unsafe_code)]

use super::bound::Compiled;
use crate::nest::{Kind, Nest, Writing};
use crate::reduction::{Order, ROWS_AT_ONCE};
use crate::schedule::Schedule;
use rexla_hlo::BinaryOp;
use rexla_kernels::movement;
use rexla_scheduler::checkpoint;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{DType, Destination, OutOfMemory};
use std::ops::Range;

const SMALLEST_BLOCK: usize = 4096;
/// A task takes at least this many neighbouring results, so that it reads long stretches.
const FEWEST_COLUMNS: usize = 1024;
/// Up to this many, while there are still enough tasks.
const LONG_STRETCH: usize = 4096;
const ENOUGH_TASKS: usize = 16;
/// Where those would leave threads idle, a task has a multiple of so many.
const NARROWEST: usize = 128;
/// Parts are begun a wave at a time, so a very long sum touches its memory only as it comes to it.
const RESULTS_OF_A_WAVE: usize = 1 << 18;

#[derive(Debug)]
pub struct Parts {
    /// So many of the shared axes are kept, and the others reduced.
    kept_axes: usize,
    pub results: usize,
    length: usize,
    part: usize,
    /// Results for each task, and rows for each call.
    columns: usize,
    rows: usize,
    pub outputs: Vec<Partial>,
}

#[derive(Debug)]
pub struct Partial {
    pub output: usize,
    pub combiner: BinaryOp,
    pub dtype: DType,
    identity: Vec<u8>,
}

impl Parts {
    pub fn new(nest: &Nest, schedule: &Schedule) -> Option<Self> {
        let (part, mut outputs, mut reduction) = (nest.part?, Vec::new(), None);
        for store in &nest.stores {
            let (Writing::Partial(combiner), node) = (store.writing, &nest.nodes[store.node])
            else {
                continue;
            };
            let Kind::Accumulator { reduction: own, .. } = node.kind else {
                unreachable!("it is a reduction")
            };
            let (dtype, mut identity) = (node.dtype, vec![0; node.dtype.width()]);
            combiner.identity(dtype).expect("a combiner").write(dtype, &mut identity);
            outputs.push(Partial { output: store.array - nest.inputs, combiner, dtype, identity });
            reduction = Some(&nest.reductions[own]);
        }
        let reduction = reduction?;
        let (results, length) = (nest.count(reduction.kept), nest.count(reduction.reduced));
        let is_across = reduction.order != Order::Lanes && reduction.kept.meets(schedule.vector);
        let wanted = parallel::items_per_task(schedule.work / results / length.div_ceil(part));
        let fewest =
            (results * length.div_ceil(part) / ENOUGH_TASKS).clamp(FEWEST_COLUMNS, LONG_STRETCH);
        let wanted = if is_across { wanted.max(fewest) } else { wanted };
        let columns = results.div_ceil(results.div_ceil(wanted));
        let rows = if is_across { (SMALLEST_BLOCK / columns).max(ROWS_AT_ONCE) } else { part };
        Some(Self {
            kept_axes: reduction.kept.iter().count(),
            results,
            length,
            part,
            columns,
            rows,
            outputs,
        })
    }

    pub fn count(&self) -> usize {
        self.length.div_ceil(self.part)
    }

    /// Each of the partial `outputs` has the results of every part.
    pub fn run(
        &self,
        compiled: &Compiled,
        work: Work,
        inputs: &[&[u8]],
        outputs: &mut [Destination],
    ) -> Result<(), OutOfMemory> {
        let wave = (RESULTS_OF_A_WAVE / self.results).max(1);
        (0..self.count()).step_by(wave).try_for_each(|first| {
            let parts = first..self.count().min(first + wave);
            let work = work.div_ceil(self.count()).saturating_mul(parts.len());
            self.run_wave(parts, compiled, work, inputs, outputs)
        })
    }

    fn run_wave(
        &self,
        parts: Range<usize>,
        compiled: &Compiled,
        work: Work,
        inputs: &[&[u8]],
        outputs: &mut [Destination],
    ) -> Result<(), OutOfMemory> {
        for Partial { output, dtype, identity, .. } in &self.outputs {
            let bytes = self.results * dtype.width();
            let own = &mut outputs[*output].bytes()[parts.start * bytes..parts.end * bytes];
            movement::fill_array(own, identity);
        }
        let shares = parallel::threads_for(work).div_ceil(parts.len());
        let columns = self.columns.min(self.results.div_ceil(shares).next_multiple_of(NARROWEST));
        let (bound, across) = (compiled.bind(inputs, outputs), self.results.div_ceil(columns));
        let (kept, reduced) = compiled.sizes.split_at(self.kept_axes);
        parallel::for_each_number(
            work,
            parts.len() * across,
            || bound.worker(),
            |worker, task| {
                let (part, first) = (parts.start + task / across, task % across * columns);
                for partial in &self.outputs {
                    worker
                        .shift_output(partial.output, part * self.results * partial.dtype.width());
                }
                let (columns, end) = (
                    first..self.results.min(first + columns),
                    self.length.min((part + 1) * self.part),
                );
                for row in (part * self.part..end).step_by(self.rows) {
                    // SAFETY: the outputs were seen above to hold these parts. A task has results of its
                    // own in one, and every other store varies with all of these axes.
                    unsafe {
                        worker.run(&[
                            (kept, columns.clone()),
                            (reduced, row..end.min(row + self.rows)),
                        ])
                    };
                    if row > part * self.part && (row / self.rows).is_multiple_of(64) {
                        checkpoint();
                    }
                }
            },
        )
    }
}
