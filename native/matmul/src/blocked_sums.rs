//! Sums that tasks have left in blocks of columns, each of which is one stretch of memory.

use crate::block::ranges;
use crate::pairwise::add;
use crate::plan::Plan;
use rexla_kernels::workspace::Workspace;

/// `memory` starts with so many `layers`, each a whole result, which are to be added in order.
pub struct BlockedSums {
    pub memory: Workspace,
    pub layers: usize,
    /// The columns of a block.
    pub width: usize,
}

impl BlockedSums {
    /// Whether the result is there already, row by row.
    pub fn is_whole(&self, plan: &Plan) -> bool {
        self.layers == 1 && (self.width >= plan.sizes[2] || plan.sizes[0] == 1)
    }

    /// Fills `out` with the rows of one matrix's result from `top` on.
    pub fn add_up(&self, plan: &Plan, top: usize, out: &mut [u8]) {
        let ([m, _, n], element) = (plan.sizes, plan.element());
        for (layer, sums) in self.memory.chunks(plan.result_bytes()).take(self.layers).enumerate() {
            for columns in ranges(0..n, self.width) {
                let (start, length) = (columns.start * element, columns.len() * element);
                let rows = sums[m * start + top * length..].chunks(length);
                for (out, row) in out.chunks_mut(n * element).zip(rows) {
                    match &mut out[start..start + length] {
                        out if layer == 0 => out.copy_from_slice(row),
                        out => add(plan, out, row),
                    }
                }
            }
        }
    }
}
