//! Several rows by values are best served by the main microkernel. It takes one head after another from a
//! block of positions, while the next block is prefetched in order.

use super::Interleaving;
use crate::block::ranges;
use crate::microkernel::{Accumulators, Panels, Rows, UNROLLED, Upcoming};
use crate::operand::{Pass, Reader, Supply};
use crate::plan::Plan;
use std::ops::Range;

const POSITIONS: usize = 128;

impl Interleaving {
    pub(super) fn has_blocks(&self, plan: &Plan) -> bool {
        self.are_terms && plan.sizes[0] > 1 && self.size.is_multiple_of(plan.kernel.lanes())
    }

    /// `sums` has the rows of some heads, from matrix `first` on.
    pub(super) fn multiply_in_blocks(
        &self,
        plan: &Plan,
        [left, right]: [&[u8]; 2],
        first: usize,
        positions: Range<usize>,
        sums: &mut [u8],
    ) {
        let ([m, _, n], strategy, width) = (plan.sizes, &plan.strategy, plan.right.dtype.width());
        let mut readers = [(&plan.left, left), (&plan.right, right)]
            .map(|(operand, data)| Reader { operand, supply: Supply::Memory(data) });
        let size = positions.len().div_ceil(positions.len().div_ceil(POSITIONS));
        let (tiles, row_bytes) = (m.div_ceil(strategy.height), n * plan.element());
        let heads = sums.len() / (m * row_bytes);
        for range in ranges(positions.clone(), size) {
            let next = plan.right.matrices.batch.offset_of(first) + range.end * self.stride;
            let mut upcoming = match size.min(self.positions - range.end) {
                count @ 1.. if strategy.prefetches => Upcoming::new(
                    right.as_ptr().wrapping_add(next * width),
                    heads * n * width,
                    (self.stride * width) as isize,
                    count,
                ),
                _ => Upcoming::NONE,
            }
            .over(heads * tiles * n.div_ceil(plan.panel()) * (range.len() / UNROLLED));
            let (are_started, pass) = (range.start > positions.start, Pass { range, step: 1 });
            for (matrix, sums) in (first..).zip(sums.chunks_mut(m * row_bytes)) {
                let mut read = |side: usize, lines| {
                    let origin = readers[side].operand.matrices.batch.offset_of(matrix);
                    readers[side].read(origin as isize, lines, &pass, &mut [])
                };
                let (weights, values) = (read(0, 0..m), read(1, 0..n));
                let panels = Panels::in_place(&plan.kernel, &values, strategy.vectors);
                let (panels, mut rows) = (panels.expect("it is whole vectors"), Rows::of(&weights));
                for data in sums.chunks_mut(m.div_ceil(tiles) * row_bytes) {
                    let height = data.len() / row_bytes;
                    let out = Accumulators { data, stride: n, are_started };
                    panels.multiply(&mut rows, height, 0, out, &mut upcoming);
                }
            }
        }
    }
}
