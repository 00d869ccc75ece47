//! Two matmuls in a row, where the first one's epilogue gives the second's left operand: scores, a
//! softmax with whatever scale, mask and bias, and then the values.
//!
//! A task takes a few queries through both, so the scores exist only as those rows, in cache. Rows
//! are whole, so the softmax is the ordinary one and needs no running maximum.
#![allow(unsafe_code)]

use crate::multiplier::{Memory, Task};
use crate::operand::Operand;
use crate::plan::Plan;
use crate::scratch;
use crate::skipping::Skipper;
use crate::sources::Sources;
use crate::strategy::GROUP;
use rexla_kernels::workspace::Workspace;
use rexla_loops::LoopKernel;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Destination, OutOfMemory};
use std::fmt;

const TASKS_PER_THREAD: usize = 4;
const FEWEST_ROWS: usize = 16;

/// A matmul, and the nest that takes its result.
#[derive(Debug)]
pub struct Stage {
    plan: Plan,
    epilogue: LoopKernel,
}

impl Stage {
    pub fn new(left: Operand, right: Operand, epilogue: LoopKernel) -> Self {
        let mut plan = Plan::new(left, right);
        plan.strategy.is_symmetric = false;
        plan.strategy.parts = 1;
        Self { plan, epilogue }
    }

    fn work(&self) -> Work {
        self.plan.work().saturating_add(self.epilogue.work())
    }
}

#[derive(Debug)]
pub struct Attention {
    scores: Stage,
    values: Stage,
    /// The most queries of a task.
    rows: usize,
}

impl Attention {
    /// The epilogue of `scores` computes an operand, which is the left one of `values`.
    pub fn new(scores: Stage, values: Stage) -> Self {
        let ([m, _, keys], [queries, terms, _]) = (scores.plan.sizes, values.plan.sizes);
        assert!((scores.plan.batch, m, keys) == (values.plan.batch, queries, terms));
        // Unless the keys are one block, each task packs them again.
        let most = if keys <= scores.plan.strategy.width { GROUP } else { 3 * GROUP };
        let rows =
            m.div_ceil(m.div_ceil(most)).next_multiple_of(scores.plan.strategy.height).min(m);
        Self { scores, values, rows }
    }

    pub fn work(&self) -> Work {
        self.scores.work().saturating_add(self.values.work())
    }

    /// Threads end together only if each has a few tasks.
    fn rows_for(&self, threads: usize) -> usize {
        let (plan, [m, _, keys]) = (&self.scores.plan, self.scores.plan.sizes);
        let wanted = (TASKS_PER_THREAD * threads).div_ceil(plan.batch);
        match threads > 1 && keys <= plan.strategy.width {
            true => m.div_ceil(wanted).max(FEWEST_ROWS).min(self.rows),
            false => self.rows,
        }
    }

    /// Each stage has its own inputs. That of `values` which is its left operand is not read.
    pub fn run(
        &self,
        inputs: [&[&[u8]]; 2],
        outputs: &mut [Destination],
    ) -> Result<(), OutOfMemory> {
        let (first, second) = (&self.scores.plan, &self.values.plan);
        let ([m, k, keys], [_, _, n]) = (first.sizes, second.sizes);
        let sources = [Sources::new(first, inputs[0]), Sources::new(second, inputs[1])];
        let (softmax, epilogue) = (
            self.scores.epilogue.bind(inputs[0], &mut []),
            self.values.epilogue.bind(inputs[1], outputs),
        );
        let (score_row, weight_row) = (keys * first.element(), keys * second.left.dtype.width());
        let sums_bytes =
            first.accumulator_bytes(self.rows, keys).max(second.accumulator_bytes(self.rows, n));
        let sizes =
            [first.scratch_bytes(), second.scratch_bytes(), sums_bytes, self.rows * weight_row];

        let start = || {
            let multipliers = [sources[0].multiplier()?, sources[1].multiplier()?];
            Ok((
                multipliers,
                [softmax.worker()?, epilogue.worker()?],
                Workspace::take(scratch::bytes(sizes))?,
                Skipper::new(second, inputs[1]),
            ))
        };
        let rows = self.rows_for(parallel::threads_for(self.work()));
        let down = m.div_ceil(rows);
        parallel::for_each_number(
            self.work(),
            first.batch * down,
            start,
            |(multipliers, [softmax, epilogue], memory, skipper), number| {
                let [first_scratch, second_scratch, sums, weights] = scratch::split(memory, sizes);
                let (matrix, top) = (number / down, number % down * rows);
                let task =
                    Task { matrix, rows: top..m.min(top + rows), inner: 0..k, columns: 0..keys };
                let mut to_weights = |row: usize, scores: &[u8]| {
                    let out = &mut weights[(row - top) * weight_row..]
                        [..scores.len() / score_row * weight_row];
                    softmax.compute_from((matrix * m + row) * score_row, scores, out);
                };
                multipliers[0].multiply(
                    &task,
                    Memory { scratch: first_scratch, sums, left: None },
                    Some(&mut to_weights),
                );

                let terms = skipper.terms(matrix, &weights[..task.rows.len() * weight_row]);
                let task = Task { inner: 0..terms, columns: 0..n, ..task };
                // SAFETY: each task has rows of its own.
                let mut feed = |row: usize, values: &[u8]| unsafe {
                    epilogue.feed((matrix * m + row) * n * second.element(), values)
                };
                multipliers[1].multiply(
                    &task,
                    Memory { scratch: second_scratch, sums, left: Some(weights) },
                    Some(&mut feed),
                );
            },
        )?;
        drop(epilogue);
        // SAFETY: every row has been fed.
        unsafe { self.values.epilogue.finish(outputs) };
        Ok(())
    }
}

impl fmt::Display for Attention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows at a time", self.rows)
    }
}
