//! Cuts a convolution into tasks for the threads that there are.

use super::plan::{Blocks, PADDING};
use rexla_kernels::workspace::LARGEST_KEPT;

const MOST_OUTPUTS_OF_A_TASK: usize = 128;
const ENOUGH_TASKS_PER_THREAD: usize = 4;
/// What it takes to transform a channel of a square, or of one output's weights, in multiplications
/// of a square by an output.
const PIXEL_COST: usize = 16;
const WEIGHT_COST: usize = 8;
/// A tile of fewer vectors loads more for each multiplication, and one of a single vector far more.
const NARROW_TILE_COST: usize = 4;
const SINGLE_VECTOR_COST: usize = 14;
/// Fewer repeat too little of each other's work to share it.
const MANY_THREADS: usize = 3;

#[derive(Clone, Copy)]
pub struct Cut {
    /// The squares are shared evenly among so many groups.
    pub down: usize,
    /// The outputs of a task.
    pub columns: usize,
    /// Whether the threads first transform all the pixels together.
    pub shares_pixels: bool,
    /// Whether a thread's next task has the same outputs, and not the same squares.
    pub goes_down: bool,
}

impl Blocks {
    pub(super) fn cut(&self, threads: usize) -> Cut {
        let Self { images, width, keeps_weights, kernel, group, .. } = *self;
        let (squares, all) = (images.squares(), images.outputs);
        let (groups, panel) = (squares.div_ceil(group), self.panel());
        let widest = all.min(MOST_OUTPUTS_OF_A_TASK).next_multiple_of(width);
        let widest = all.div_ceil(all.div_ceil(widest)).next_multiple_of(width);
        let count = |cut: &Cut| cut.down * all.div_ceil(cut.columns);
        let usual = Cut { down: groups, columns: widest, shares_pixels: false, goes_down: false };
        // The most groups that take no more rounds than the fewest do.
        let filling = |across: usize| (groups * across).next_multiple_of(threads) / across;
        let equal_tasks = if all.is_multiple_of(widest) { count(&usual) } else { groups };
        if count(&usual) >= ENOUGH_TASKS_PER_THREAD * threads || equal_tasks.is_multiple_of(threads)
        {
            // Unless they are kept, each group would transform the weights again.
            let down =
                if keeps_weights { filling(all.div_ceil(widest)).min(squares) } else { groups };
            return Cut { down, ..usual };
        }
        // Fewer outputs repeat the pixels' transform, and fewer squares that of the weights.
        let time = |cut: &Cut| {
            let (rounds, columns) = (count(cut).div_ceil(threads), cut.columns.min(all));
            let weights = columns * WEIGHT_COST * if keeps_weights { 1 } else { rounds };
            let loading = match columns {
                _ if columns >= panel => 0,
                _ if columns > kernel.lanes() => NARROW_TILE_COST,
                _ => SINGLE_VECTOR_COST,
            };
            let (pixel, shared) = match cut.shares_pixels {
                true => (0, 2 * PIXEL_COST * squares.div_ceil(threads)),
                false => (PIXEL_COST, 0),
            };
            rounds * squares.div_ceil(cut.down) * (pixel + columns + loading) + weights + shared
        };
        let may_share = threads >= MANY_THREADS && self.pixel_bytes(squares) <= LARGEST_KEPT;
        let widths = (PADDING..=widest).rev().step_by(PADDING);
        let widths = widths.filter(|&columns| columns < panel || columns.is_multiple_of(panel));
        let cuts = widths.flat_map(|columns| {
            [groups, filling(all.div_ceil(columns))].into_iter().flat_map(move |groups| {
                let down = groups.min(squares);
                let ways = [false].into_iter().chain(may_share.then_some(true));
                ways.map(move |shares_pixels| Cut {
                    down,
                    columns,
                    shares_pixels,
                    goes_down: shares_pixels || keeps_weights,
                })
            })
        });
        let cut = cuts.min_by_key(time).unwrap_or(usual);
        // Threads with all the outputs of their squares have equal shares even if the last block is narrow.
        // But each then fetches all the weights, so this must be clearly quicker.
        let by_squares = Cut { down: groups.next_multiple_of(threads), ..usual };
        let is_quicker = 10 * time(&Cut { columns: all, ..by_squares }) < 9 * time(&cut);
        if all > widest && by_squares.down <= squares && is_quicker {
            return by_squares;
        }
        if !keeps_weights || threads < MANY_THREADS || count(&cut) > threads {
            return cut;
        }
        // A thread keeps its weights for a second task, which another can take if it is late.
        Cut { down: (2 * cut.down).min(squares), ..cut }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::winograd::Images;
    use rexla_scheduler::parallel::share_of;

    #[test]
    fn two_threads_have_like_shares_of_outputs_that_no_block_divides() {
        for outputs in [130, 160, 192, 300] {
            let (input, output, padding) = ([28; 2], [28; 2], [1; 2]);
            let images = Images { batch: 1, input, output, padding, channels: 160, outputs };
            let (Cut { down, columns, .. }, squares) =
                (Blocks::new(images).cut(2), images.squares());
            let across = outputs.div_ceil(columns);
            let sums = |task: usize| {
                share_of(task / across, down, squares).len()
                    * columns.min(outputs - task % across * columns)
            };
            let first: usize = share_of(0, 2, down * across).map(sums).sum();
            let share = first as f64 / (squares * outputs) as f64;
            assert!((0.4..=0.6).contains(&share), "{share} of {outputs}");
        }
    }
}
