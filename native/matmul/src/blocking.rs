//! The size of a block of the right operand, from the host's caches.

use crate::microkernel::MOST_ROWS;
use crate::operand::INNER_GRANULE;
use gemm_common::cache::CACHE_INFO;

/// Rows of the right operand that are read side by side. The processor's own prefetching follows
/// twice as many well, and eight times as many not at all.
pub const STREAMS: usize = 8;
/// Up to this many rows, packing is much of the work, and memory is quickest in long stretches.
const FEW_ROWS: usize = 256;
const LONG_STRETCH_BYTES: usize = 2048;
/// Threads share the passes of few rows. So many or more are rounded up to a number that divides evenly.
const MANY_PASSES: usize = 16;
const SHARED_PASSES: usize = 4;
const DEEPEST_IN_PLACE: usize = 512;
const WIDEST_COMPUTED: usize = 1024;
const WIDEST_OF_DOTS: usize = 512;

/// An array of so many times the second level may be found in the third.
pub const CACHED: usize = 8;

/// The bytes of one core's first two levels of cache.
pub fn caches() -> [usize; 2] {
    let [first, second, _] = CACHE_INFO.map(|level| level.cache_bytes);
    [first.clamp(32 << 10, 128 << 10), second.clamp(256 << 10, 2 << 20)]
}

/// Each method gives a depth and a width, in elements.
pub struct Blocking {
    pub sizes: [usize; 3],
    /// The bytes of one term in a left row and in a right column, as the microkernel reads them.
    pub term_bytes: [usize; 2],
    /// The bytes of an element of the result.
    pub element: usize,
    /// Widths are multiples of this.
    pub panel: usize,
    /// Whether a loop nest makes the left operand, and the right one.
    pub are_computed: [bool; 2],
}

impl Blocking {
    /// The accumulators stay in the first level.
    pub fn streamed(&self) -> (usize, usize) {
        (STREAMS, self.width(caches()[0] / 3 / self.element))
    }

    /// The few lines of one call stay in the first level, and so does a block that is computed.
    pub fn dots(&self) -> (usize, usize) {
        let ([m, _, n], [first_level, _]) = (self.sizes, caches());
        let depth = self.depth(2 * first_level / 3 / self.element / m.min(n).min(4));
        let most =
            if self.are_computed[1] { first_level / self.element / depth } else { WIDEST_OF_DOTS };
        (depth, self.width(most.max(STREAMS)))
    }

    /// Whole rows are one stretch of memory. The accumulators and two blocks stay in the second level.
    pub fn in_place(&self) -> (usize, usize) {
        let ([m, ..], [first_level, second_level]) = (self.sizes, caches());
        let widest = second_level / 8 / self.element / m;
        let width =
            self.width(if self.are_computed[1] { widest.min(WIDEST_COMPUTED) } else { widest });
        let room =
            if self.are_computed[1] && m <= MOST_ROWS { first_level / 2 } else { second_level / 8 };
        // Each pass reads and writes the accumulators, so more rows want more terms.
        let shallowest = if m <= MOST_ROWS { 2 * m } else { 8 * STREAMS };
        (self.depth((room / self.element / width).clamp(shallowest, DEEPEST_IN_PLACE)), width)
    }

    /// A tile's left rows take half of the first level, and a block half of the second. `has_rows` says
    /// that the right operand is stored by rows.
    pub fn packed(&self, height: usize, packs_left: bool, has_rows: bool) -> (usize, usize) {
        let ([m, k, n], [first_level, second_level]) = (self.sizes, caches());
        let [left_bytes, right_bytes] = self.term_bytes;
        let terms = second_level / 2 / right_bytes;
        let deepest = (first_level / 2 / height / left_bytes).min(terms / (2 * self.panel));
        // The left operand is packed again for each block, so those should be wide.
        let deepest = if packs_left { deepest / 3 } else { deepest };
        let depth = self.depth(match m <= FEW_ROWS && has_rows {
            true => {
                let most = deepest.min(terms / n.min(LONG_STRETCH_BYTES / self.element));
                match k.div_ceil(most) {
                    passes @ MANY_PASSES.. => k.div_ceil(passes.next_multiple_of(SHARED_PASSES)),
                    _ => most,
                }
            }
            // One pass is worth a narrower block.
            false if k <= deepest + deepest / 2 => k,
            false => deepest,
        });
        (depth, self.width((terms / depth).min(first_level / 4 / self.element)))
    }

    /// Of equal passes, each of about `most` terms or fewer.
    fn depth(&self, most: usize) -> usize {
        let granule = if self.are_computed.contains(&true) { INNER_GRANULE } else { STREAMS };
        match self.sizes[1].div_ceil(most.max(granule)) {
            1 => self.sizes[1],
            passes => self.sizes[1].div_ceil(passes).next_multiple_of(granule),
        }
    }

    /// The same for columns.
    fn width(&self, most: usize) -> usize {
        let (n, most) = (self.sizes[2], (most / self.panel).max(1) * self.panel);
        n.div_ceil(n.div_ceil(most)).next_multiple_of(self.panel)
    }
}
