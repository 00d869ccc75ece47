//! Sums that tasks have left in blocks of columns, each of which is one stretch of memory.

use crate::block::ranges;
use crate::pairwise::add;
use crate::plan::Plan;
use rexla_kernels::simd::prefetch_value;
use rexla_kernels::workspace::Workspace;
use std::ops::Deref;

/// `memory` starts with so many `layers`, each a whole result, which are to be added in order.
pub struct BlockedSums<Memory = Workspace> {
    pub memory: Memory,
    pub layers: usize,
    /// The columns of a block.
    pub width: usize,
}

impl<Memory: Deref<Target = [u8]>> BlockedSums<Memory> {
    /// Whether the result is there already, row by row.
    pub fn is_whole(&self, plan: &Plan) -> bool {
        self.layers == 1 && (self.width >= plan.sizes[2] || plan.sizes[0] == 1)
    }

    /// Fills `out` with the rows of one matrix's result from `top` on.
    pub fn add_up(&self, plan: &Plan, top: usize, out: &mut [u8]) {
        let ([m, _, n], element) = (plan.sizes, plan.element());
        let (count, layers) = (out.len() / (n * element), self.memory.chunks(plan.result_bytes()));
        let stretches = || {
            layers.clone().take(self.layers).enumerate().flat_map(|(layer, sums)| {
                ranges(0..n, self.width).map(move |columns| {
                    let (start, length) = (columns.start * element, columns.len() * element);
                    (
                        layer,
                        start..start + length,
                        &sums[m * start + top * length..][..count * length],
                    )
                })
            })
        };
        // Other threads wrote them, and they are too short for the processor to foresee.
        stretches().for_each(|(.., rows)| prefetch_value(rows));
        for (layer, place, rows) in stretches() {
            for (out, row) in out.chunks_mut(n * element).zip(rows.chunks(place.len())) {
                match &mut out[place.clone()] {
                    out if layer == 0 => out.copy_from_slice(row),
                    out => add(plan, out, row),
                }
            }
        }
    }
}
