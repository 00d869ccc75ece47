//! Shares matmuls of several rows among threads. A task takes a *band* of the rows through some columns.

use super::format::STEP;
use super::left::Left;
use super::siblings::{self, Each, Sibling};
use super::wide::{self, MOST_ROWS};
use super::{Band, PADDING, ScaledMatmul};
use crate::block::ranges;
use crate::blocking::caches;
use crate::scratch;
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel;
use rexla_tensor::OutOfMemory;

/// They stay in cache from one block to the next.
const ROWS_IN_A_BAND: usize = 128;
const TASKS_PER_THREAD: usize = 4;

/// The tasks of one matmul.
struct Grid {
    /// The most in a task.
    rows: usize,
    columns: usize,
    /// The columns of a block.
    width: usize,
    down: usize,
    across: usize,
}

impl Grid {
    /// Of about so many `tasks`, among siblings that have so many columns in `all`.
    fn new(matmul: &ScaledMatmul, tasks: usize, all: usize, threads: usize) -> Self {
        let ([m, k, n], granule) = (matmul.sizes, matmul.granule());
        // Weights that stay in cache are cheap to read again, and whole rows suit the epilogue.
        let are_cached = k * all * matmul.format.dtype.bits() / 8 <= caches()[1];
        let has_few_columns = all / granule < 2 * threads;
        let bands =
            m.div_ceil(if are_cached || has_few_columns { MOST_ROWS } else { ROWS_IN_A_BAND });
        let rows = m.div_ceil(bands).next_multiple_of(matmul.rows());
        let across = all.div_ceil(tasks.div_ceil(bands));
        let columns = across.min(n).next_multiple_of(granule);
        let width = columns.div_ceil(columns.div_ceil(matmul.block().0)).next_multiple_of(granule);
        Self { rows, columns, width, down: m.div_ceil(rows), across: n.div_ceil(columns) }
    }

    fn count(&self) -> usize {
        self.down * self.across
    }

    fn scratch_sizes(&self, matmul: &ScaledMatmul) -> [usize; 5] {
        let (_, groups) = matmul.block();
        [
            matmul.scales.scratch_bytes(self.width, groups),
            self.width * groups * size_of::<f32>(),
            (self.width + PADDING) * matmul.rows() * size_of::<f32>(),
            self.width * matmul.sizes[1] / 8 * matmul.format.high_bits,
            if matmul.is_wide { size_of::<wide::Scratch>() } else { 0 },
        ]
    }
}

pub fn run<L: Left>(all: &[Sibling]) -> Result<(), OutOfMemory> {
    let (first, work) = (&all[0], siblings::work(all));
    let ([m, k, _], threads) = (first.matmul.sizes, parallel::threads_for(work));
    let shared = first.matmul.arrange_together::<L>(first.inputs)?;
    let own_bytes = if shared.is_some() { 0 } else { first.matmul.left_steps() * size_of::<L>() };
    let tasks = (work / parallel::TASK).clamp(threads, TASKS_PER_THREAD * threads);
    let tasks = tasks.max(work / (16 * parallel::TASK)).next_multiple_of(threads);
    let columns = all.iter().map(|own| own.matmul.sizes[2]).sum();
    let grids: Each<_> =
        all.iter().map(|own| Grid::new(own.matmul, tasks, columns, threads)).collect();
    let sizes =
        siblings::largest(grids.iter().zip(all).map(|(grid, own)| grid.scratch_sizes(own.matmul)));

    parallel::for_each_number(
        work,
        grids.iter().map(Grid::count).sum(),
        || {
            let mut memory = Workspace::take(scratch::bytes(sizes) + own_bytes)?;
            let own = &mut memory[scratch::bytes(sizes)..];
            if shared.is_none() {
                first.matmul.arrange_alone(first.inputs, cast_slice_mut::<_, L>(own));
            }
            Ok((siblings::workers(all)?, memory, None))
        },
        |(workers, memory, last_top), number| {
            let (at, number) = siblings::find(grids.iter().map(Grid::count), number);
            let (Sibling { matmul, inputs, .. }, grid) = (&all[at], &grids[at]);
            let (top, first) =
                (number / grid.across * grid.rows, number % grid.across * grid.columns);
            let (memory, own) = memory.split_at_mut(scratch::bytes(sizes));
            let left: &[L] = cast_slice(shared.as_deref().unwrap_or(own));
            let left = &left[top * (k / STEP)..m.min(top + grid.rows) * (k / STEP)];
            for columns in ranges(first..matmul.sizes[2].min(first + grid.columns), grid.width) {
                let (memory, (scales, epilogue)) =
                    (scratch::split(memory, sizes), &mut workers[at]);
                let is_new = last_top.replace(top) != Some(top) && shared.is_some();
                let band = Band { top, left, is_new };
                // SAFETY: tasks do not overlap.
                unsafe { matmul.multiply(band, inputs, scales, columns, memory, epilogue) }
            }
        },
    )
}
