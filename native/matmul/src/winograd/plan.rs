//! How a convolution is cut into blocks and tasks.

use super::image::Images;
use super::transforms::POINTS;
use crate::blocking::caches;
use crate::microkernel::{Cells, Microkernel, microkernel};
use rexla_loops::LoopKernel;
use rexla_scheduler::parallel::Work;
use std::fmt;

/// The lanes of the widest vector. Rows are rounded up to it, and one longer, since 36 of them a
/// power of two apart would share their cache sets.
pub const PADDING: usize = 16;
/// Up to so many channels times outputs, a thread transforms the weights once and keeps them.
const MOST_KEPT_WEIGHTS: usize = 16384;
const SQUARES_WITH_KEPT_WEIGHTS: usize = 24;
/// Otherwise each group transforms them again, so groups are as large as this allows.
const MOST_SQUARES: usize = 64;
const MOST_PIXEL_BYTES: usize = 2 << 20;
const MOST_OUTPUTS_OF_A_TASK: usize = 128;
const ENOUGH_TASKS_PER_THREAD: usize = 4;
/// What it takes to transform a channel of a square, or of one output's weights, in multiplications
/// of a square by an output.
const PIXEL_COST: usize = 8;
const WEIGHT_COST: usize = 8;
/// A tile of fewer vectors loads more for each multiplication.
const NARROW_TILE_COST: usize = 4;

#[derive(Debug)]
pub struct Winograd {
    pub(super) blocks: Blocks,
    /// Among the inputs: the images and the weights.
    pub(super) positions: [usize; 2],
    /// The most squares in a group.
    pub(super) group: usize,
    pub(super) epilogue: LoopKernel,
}

/// How a task goes through the weights. Only the depth decides the order of a sum.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    pub images: Images,
    pub kernel: Microkernel,
    /// Of a tile.
    pub vectors: usize,
    /// In channels and outputs.
    pub depth: usize,
    pub width: usize,
    pub keeps_weights: bool,
}

impl Blocks {
    pub fn panel(&self) -> usize {
        self.vectors * self.kernel.lanes()
    }

    /// For tasks of so many outputs, which may not fill a panel.
    pub fn for_outputs(self, outputs: usize) -> Self {
        match outputs < self.panel() {
            true => Self { vectors: outputs / self.kernel.lanes(), width: outputs, ..self },
            false => self,
        }
    }
}

impl Winograd {
    /// `epilogue` is fed the result, and has no rows.
    pub fn new(images: Images, positions: [usize; 2], epilogue: LoopKernel) -> Self {
        let kernel = microkernel(Cells::F32).expect("every host multiplies f32");
        let Images { channels, outputs, .. } = images;
        let widest = if kernel.tallest(4) >= 6 { 4 } else { 2 };
        let panel = (widest * kernel.lanes()).clamp(PADDING, outputs.next_multiple_of(PADDING));
        let keeps_weights = channels * outputs <= MOST_KEPT_WEIGHTS;
        let width = if keeps_weights { 64 } else { 32 }.min(outputs).next_multiple_of(panel);
        let deepest = (caches()[1] / (POINTS * width * size_of::<f32>())).max(32);
        let depth = channels.div_ceil(channels.div_ceil(if keeps_weights { 256 } else { deepest }));
        let fitting = MOST_PIXEL_BYTES / (POINTS * channels * size_of::<f32>());
        let group =
            if keeps_weights { SQUARES_WITH_KEPT_WEIGHTS } else { fitting.clamp(16, MOST_SQUARES) };
        let vectors = panel / kernel.lanes();
        let blocks = Blocks { images, kernel, vectors, depth, width, keeps_weights };
        Self { blocks, positions, group, epilogue }
    }

    pub fn work(&self) -> Work {
        let Blocks { images, kernel, .. } = self.blocks;
        let vectors = images.outputs.div_ceil(kernel.lanes());
        let products = [images.squares(), POINTS, images.channels + 16, vectors];
        products.into_iter().fold(5, Work::saturating_mul).saturating_add(self.epilogue.work())
    }

    /// The squares and the outputs of a task.
    pub(super) fn task_sizes(&self, threads: usize) -> [usize; 2] {
        let Blocks { images, width, keeps_weights, .. } = self.blocks;
        let (squares, all) = (images.squares(), images.outputs);
        let (groups, panel) = (squares.div_ceil(self.group), self.blocks.panel());
        let widest = all.min(MOST_OUTPUTS_OF_A_TASK).next_multiple_of(width);
        let widest = all.div_ceil(all.div_ceil(widest)).next_multiple_of(width);
        let count = |[group, columns]: [usize; 2]| squares.div_ceil(group) * all.div_ceil(columns);
        let usual = [squares.div_ceil(groups), widest];
        if count(usual) >= ENOUGH_TASKS_PER_THREAD * threads || count(usual).is_multiple_of(threads)
        {
            return usual;
        }
        // Fewer outputs repeat the pixels' transform, and fewer squares that of the weights.
        let time = |&sizes @ [group, columns]: &[usize; 2]| {
            let (rounds, columns) = (count(sizes).div_ceil(threads), columns.min(all));
            let weights =
                WEIGHT_COST * columns * if keeps_weights && columns == all { 1 } else { rounds };
            let loading = if columns < panel { NARROW_TILE_COST } else { 0 };
            rounds * group * (PIXEL_COST + columns + loading) + weights
        };
        let groups = (groups..groups + threads).map(|groups| squares.div_ceil(groups));
        let widths = (PADDING..=widest).rev().step_by(PADDING);
        let widths = widths.filter(|&columns| columns < panel || columns.is_multiple_of(panel));
        let all_sizes =
            groups.flat_map(|group| widths.clone().map(move |columns| [group, columns]));
        all_sizes.min_by_key(time).unwrap_or(usual)
    }
}

impl fmt::Display for Winograd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Blocks { images, depth, width, .. }, group) = (self.blocks, self.group);
        let squares = images.squares();
        write!(f, "Winograd; {squares} squares, {group} at a time; blocks of {depth} by {width}")
    }
}
