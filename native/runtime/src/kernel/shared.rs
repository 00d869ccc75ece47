//! Equal fusions share one kernel. The layers of a model are mostly alike, so it compiles in the time
//! of a few.

use super::Kernel;
use rexla_hlo::{Computation, Instruction, Op, Region};
use rustc_hash::FxHashMap;
use std::hash::{Hash, Hasher};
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

/// Compared by what it computes, whatever its names and source lines.
struct RegionKey(Region);

impl Hash for RegionKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.instructions().for_each(|(_, own)| (&own.op, &own.operands).hash(hasher));
    }
}

impl PartialEq for RegionKey {
    fn eq(&self, other: &Self) -> bool {
        is_same(&self.0, &other.0)
    }
}

impl Eq for RegionKey {}

fn is_same(a: &Computation, b: &Computation) -> bool {
    a.root() == b.root()
        && a.instructions().len() == b.instructions().len()
        && a.instructions().zip(b.instructions()).all(|((_, a), (_, b))| {
            (&a.op, &a.operands) == (&b.op, &b.operands)
                && a.regions.iter().zip(&b.regions).all(|(a, b)| is_same(a, b))
        })
}
