//! How a convolution is cut into blocks.

use super::image::Images;
use super::tasks::Cut;
use super::transforms::POINTS;
use crate::blocking::caches;
use crate::microkernel::{Cells, Microkernel, microkernel};
use rexla_loops::LoopKernel;
use rexla_scheduler::lock;
use rexla_scheduler::parallel::Work;
use std::fmt;
use std::sync::Mutex;

/// The lanes of the widest vector. Rows are rounded up to it, and one longer, since 36 of them a
/// power of two apart would share their cache sets.
pub const PADDING: usize = 16;
/// Up to so many channels times outputs, the transformed weights stay in the second level of cache. A thread
/// keeps them, and takes few squares at a time so that those stay too.
const CACHED_WEIGHTS: usize = 4096;
const SQUARES_WITH_CACHED_WEIGHTS: usize = 12;
/// Up to so many, reading them back from further away is still quicker than transforming them. It takes
/// many squares to repay writing them there.
const FEW_WEIGHTS: usize = 16384;
const SQUARES_WITH_FEW_WEIGHTS: usize = 30;
const FEWEST_REPAYING_SQUARES: usize = 128;
/// Otherwise each group transforms them again, so groups are as large as this allows.
pub const MOST_SQUARES: usize = 64;
const MOST_PIXEL_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub struct Winograd {
    pub(super) blocks: Blocks,
    /// Among the inputs: the images and the weights.
    pub(super) positions: [usize; 2],
    pub epilogue: LoopKernel,
    /// With its number of threads. They would all wait for the search.
    last_cut: Mutex<(usize, Cut)>,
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
    /// The most squares in a group.
    pub group: usize,
}

impl Blocks {
    pub fn new(images: Images) -> Self {
        let kernel = microkernel(Cells::F32).expect("every host multiplies f32");
        let Images { channels, outputs, .. } = images;
        let widest = if kernel.tallest(4) >= 6 { 4 } else { 2 };
        let panel = (widest * kernel.lanes()).clamp(PADDING, outputs.next_multiple_of(PADDING));
        let (are_cached, are_few) =
            (channels * outputs <= CACHED_WEIGHTS, channels * outputs <= FEW_WEIGHTS);
        let keeps_weights = are_cached || are_few && images.squares() >= FEWEST_REPAYING_SQUARES;
        let width = if keeps_weights { 64 } else { 32 }.min(outputs).next_multiple_of(panel);
        // A block of transformed weights leaves most of the second level to its source, the pixels and the sums.
        let deepest = caches()[1] / 4 / (POINTS * width * size_of::<f32>());
        let deepest = (deepest / PADDING * PADDING).max(32);
        let passes = channels.div_ceil(if keeps_weights { 256 } else { deepest });
        let depth = if passes == 1 {
            channels
        } else {
            channels.div_ceil(passes).next_multiple_of(PADDING)
        };
        let fitting = MOST_PIXEL_BYTES / (POINTS * channels * size_of::<f32>());
        let group = match (are_cached, are_few) {
            (true, _) => SQUARES_WITH_CACHED_WEIGHTS,
            (_, true) => SQUARES_WITH_FEW_WEIGHTS,
            _ => fitting.clamp(16, MOST_SQUARES),
        };
        let vectors = panel / kernel.lanes();
        Self { images, kernel, vectors, depth, width, keeps_weights, group }
    }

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
        let blocks = Blocks::new(images);
        Self { blocks, positions, epilogue, last_cut: Mutex::new((1, blocks.cut(1))) }
    }

    pub(super) fn cut(&self, threads: usize) -> Cut {
        let mut last = lock(&self.last_cut);
        if last.0 != threads {
            *last = (threads, self.blocks.cut(threads));
        }
        last.1
    }

    pub fn work(&self) -> Work {
        let Blocks { images, kernel, .. } = self.blocks;
        let vectors = images.outputs.div_ceil(kernel.lanes());
        let products = [images.squares(), POINTS, images.channels + 16, vectors];
        products.into_iter().fold(5, Work::saturating_mul).saturating_add(self.epilogue.work())
    }
}

impl fmt::Display for Winograd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Blocks { images, depth, width, group, .. } = self.blocks;
        let squares = images.squares();
        write!(f, "Winograd; {squares} squares, {group} at a time; blocks of {depth} by {width}")
    }
}
