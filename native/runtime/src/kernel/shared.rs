//! Equal fusions share one kernel. The layers of a model are mostly alike, so it compiles in the time
//! of a few.

use super::Kernel;
use rexla_hlo::{Computation, Instruction, Op, RegionKey};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct SharedKernels {
    known: FxHashMap<RegionKey, Kernel>,
    has_weights: bool,
}

impl SharedKernels {
    /// For a plan that `has_weights`, or not.
    pub fn new(has_weights: bool) -> Self {
        Self { known: FxHashMap::default(), has_weights }
    }

    pub fn kernel(&mut self, graph: &Computation, instruction: &Instruction) -> Kernel {
        let has_weights = self.has_weights;
        let new = || Kernel::new(graph, instruction, has_weights);
        let Op::Fusion(_) = instruction.op else { return new() };
        let body = RegionKey(Arc::clone(&instruction.regions[0]));
        self.known.get(&body).and_then(share).unwrap_or_else(|| {
            let kernel = new();
            self.known.extend(share(&kernel).map(|shared| (body, shared)));
            kernel
        })
    }
}

fn share(kernel: &Kernel) -> Option<Kernel> {
    match kernel {
        Kernel::Loops(loops) => Some(Kernel::Loops(Arc::clone(loops))),
        Kernel::Matmul(matmul) => Some(Kernel::Matmul(Arc::clone(matmul))),
        Kernel::Attention(kernel) => Some(Kernel::Attention(Arc::clone(kernel))),
        _ => None,
    }
}
