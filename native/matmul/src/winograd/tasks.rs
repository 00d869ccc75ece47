//! Cuts a convolution into tasks for the threads that there are.

use super::plan::{Blocks, MOST_SQUARES, PADDING};
use rexla_kernels::workspace::LARGEST_KEPT;
use rexla_scheduler::parallel::{Taper, share_of};
use std::ops::Range;

const MOST_OUTPUTS_OF_A_TASK: usize = 128;
const ENOUGH_TASKS_PER_THREAD: usize = 4;
/// What it takes to transform a channel of a square, or of one output's weights, in multiplications
/// of a square by an output.
const PIXEL_COST: usize = 16;
const WEIGHT_COST: usize = 8;
/// The same for half of the points, which still read all the weights.
const HALF_WEIGHT_COST: usize = 5;
/// Of waiting for both halves, and fetching them, for all channels together.
const JOINING_COST: usize = 6000;
/// A tile of fewer vectors loads more for each multiplication, and one of a single vector far more.
const NARROW_TILE_COST: usize = 4;
const SINGLE_VECTOR_COST: usize = 14;
/// Fewer repeat too little of each other's work to share it.
const MANY_THREADS: usize = 3;
/// For each thread. With fewer it had better have some of the outputs, and beside more its own transform costs little.
const SQUARES_SHARING_WEIGHTS: Range<usize> = 3..64;

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// The squares are shared among so many groups.
    pub down: usize,
    /// The outputs of a task.
    pub columns: usize,
    pub sharing: Sharing,
    /// Whether a thread's next task has the same outputs, and not the same squares.
    pub goes_down: bool,
}

impl Cut {
    /// Of so many squares.
    pub fn group(&self, number: usize, squares: usize) -> Range<usize> {
        match self.sharing {
            Sharing::Weights(taper) => taper.task(number),
            _ => share_of(number, self.down, squares),
        }
    }

    pub fn largest_group(&self, squares: usize) -> usize {
        match self.sharing {
            Sharing::Weights(taper) => taper.longest(),
            _ => squares.div_ceil(self.down),
        }
    }
}

/// What threads have in common beside the operands. All give the same bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    Nothing,
    /// They first transform all the weights together. Then groups can be small, and taper.
    Weights(Taper),
    /// They first transform all the pixels together.
    Pixels,
    /// The same, and a task then has half of the points.
    Points,
}

impl Blocks {
    pub(super) fn shares_weights(&self, threads: usize) -> bool {
        threads >= MANY_THREADS
            && self.keeps_weights
            && SQUARES_SHARING_WEIGHTS.contains(&(self.images.squares() / threads))
            && self.shared_bytes() <= LARGEST_KEPT
    }

    pub(super) fn cut(&self, threads: usize) -> Cut {
        let Self { images, width, keeps_weights, group, .. } = *self;
        let (squares, all) = (images.squares(), images.outputs);
        let groups = squares.div_ceil(group);
        let widest = all.min(MOST_OUTPUTS_OF_A_TASK).next_multiple_of(width);
        let widest = all.div_ceil(all.div_ceil(widest)).next_multiple_of(width);
        let usual =
            Cut { down: groups, columns: widest, sharing: Sharing::Nothing, goes_down: false };
        if self.shares_weights(threads) {
            let tile = self.kernel.tallest(self.vectors);
            let taper = Taper::new(squares, threads, tile / 2..=group).in_multiples_of(tile);
            return Cut { down: taper.count(), sharing: Sharing::Weights(taper), ..usual };
        }
        let equal_tasks = if all.is_multiple_of(widest) { self.tasks(usual) } else { groups };
        if self.tasks(usual) >= ENOUGH_TASKS_PER_THREAD * threads
            || equal_tasks.is_multiple_of(threads)
        {
            // Unless they are kept, each group would transform the weights again.
            let down = if keeps_weights { self.most_groups(widest, threads) } else { groups };
            return Cut { down, ..usual };
        }
        let time = |&cut: &Cut| self.time(cut, threads);
        let widths = (PADDING..=widest).rev().step_by(PADDING);
        let widths = widths
            .filter(|&columns| columns < self.panel() || columns.is_multiple_of(self.panel()));
        let cut = widths
            .flat_map(|columns| self.cuts_of(columns, threads))
            .min_by_key(time)
            .unwrap_or(usual);
        // Threads with all the outputs of their squares have equal shares even if the last block is narrow.
        // But each then fetches all the weights, so this must be clearly quicker.
        let by_squares = Cut { down: groups.next_multiple_of(threads), ..usual };
        let is_quicker = 10 * time(&Cut { columns: all, ..by_squares }) < 9 * time(&cut);
        if all > widest && by_squares.down <= squares && is_quicker {
            return by_squares;
        }
        if !keeps_weights || threads < MANY_THREADS || self.tasks(cut) > threads {
            return cut;
        }
        // A thread keeps its weights for a second task, which another can take if it is late.
        Cut { down: (2 * cut.down).min(squares), ..cut }
    }

    fn tasks(&self, Cut { down, columns, sharing, .. }: Cut) -> usize {
        down * self.images.outputs.div_ceil(columns)
            * if sharing == Sharing::Points { 2 } else { 1 }
    }

    /// Those that take no more rounds than the fewest do.
    fn most_groups(&self, columns: usize, threads: usize) -> usize {
        let (squares, across) = (self.images.squares(), self.images.outputs.div_ceil(columns));
        ((squares.div_ceil(self.group) * across).next_multiple_of(threads) / across).min(squares)
    }

    /// Those that are worth comparing, with so many `columns`.
    fn cuts_of(&self, columns: usize, threads: usize) -> impl Iterator<Item = Cut> {
        let (squares, across) = (self.images.squares(), self.images.outputs.div_ceil(columns));
        let whole = [squares.div_ceil(self.group), self.most_groups(columns, threads)];
        let whole =
            whole.into_iter().flat_map(|down| [(down, Sharing::Nothing), (down, Sharing::Pixels)]);
        let fewest = squares.div_ceil(MOST_SQUARES);
        let halves = [fewest, (threads / 2 / across).clamp(fewest, squares)]
            .map(|down| (down, Sharing::Points));
        let cuts = whole.chain(halves).map(move |(down, sharing)| Cut {
            down,
            columns,
            sharing,
            goes_down: sharing != Sharing::Nothing || self.keeps_weights,
        });
        let may_share = threads >= MANY_THREADS && self.pixel_bytes(squares) <= LARGEST_KEPT;
        let may_halve = may_share && !self.keeps_weights && columns <= self.width;
        cuts.filter(move |cut| match cut.sharing {
            Sharing::Nothing | Sharing::Weights(_) => true,
            Sharing::Pixels => may_share,
            Sharing::Points => may_halve && cut.sums_bytes(self) <= LARGEST_KEPT,
        })
    }

    /// For one channel. Fewer outputs repeat the pixels' transform, and fewer squares that of the weights.
    fn time(&self, cut: Cut, threads: usize) -> usize {
        let (rounds, columns) =
            (self.tasks(cut).div_ceil(threads), cut.columns.min(self.images.outputs));
        let loading = match columns {
            _ if columns >= self.panel() => 0,
            _ if columns > self.kernel.lanes() => NARROW_TILE_COST,
            _ => SINGLE_VECTOR_COST,
        };
        let squares = rounds * self.images.squares().div_ceil(cut.down);
        let products = squares * (columns + loading);
        let weights = columns * if self.keeps_weights { 1 } else { rounds };
        let shared_pixels = 2 * PIXEL_COST * self.images.squares().div_ceil(threads);
        match cut.sharing {
            Sharing::Nothing => products + weights * WEIGHT_COST + squares * PIXEL_COST,
            Sharing::Weights(_) => unreachable!("that cut is not compared"),
            Sharing::Pixels => products + weights * WEIGHT_COST + shared_pixels,
            Sharing::Points => {
                let joining = JOINING_COST / self.images.channels;
                products / 2 + weights * HALF_WEIGHT_COST + shared_pixels + joining
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::winograd::Images;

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
