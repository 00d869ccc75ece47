//! A nest with reductions passes over a row several times. What two passes both need is computed
//! again if that is cheap, and otherwise kept in scratch memory, as a softmax's exponentials are.

use super::cost::Model;
use crate::affine::Axes;
use crate::nest::{Kind, Nest, Store};

/// A store and a load cost about this many operations.
const WORTH_KEEPING: usize = 7;
const MOST_SCRATCH_BYTES: usize = 1 << 20;
const LAST_PASS: usize = usize::MAX;

/// A node that is kept for all of some reduced axes.
#[derive(Clone, Copy, Debug)]
pub struct Kept {
    pub node: usize,
    pub axes: Axes,
    pub pass: usize,
    pub offset: usize,
    /// Room for the lanes that may be open around those axes.
    pub lanes: usize,
}

#[derive(Debug, Default)]
pub struct Passes {
    /// For each node, how many reductions must end one after another before it is known.
    pub depths: Vec<usize>,
    pub kept: Vec<Kept>,
    pub scratch_bytes: usize,
}

impl Passes {
    /// Up to `most_lanes` may be open along each of the `vector` axes.
    pub fn new(model: Model, vector: Axes, unrolled: Axes, most_lanes: usize) -> Self {
        let (nest, mut passes) = (model.nest, Self::default());
        for (number, node) in nest.nodes.iter().enumerate() {
            let deepest = nest.operands(number).iter().map(|&operand| passes.depths[operand]).max();
            passes.depths.push(
                deepest.unwrap_or(0) + usize::from(matches!(node.kind, Kind::Accumulator { .. })),
            );
        }
        let has_pieces = nest.nodes.iter().any(|node| matches!(node.kind, Kind::Choose { .. }));
        if nest.reductions.is_empty() || has_pieces {
            return passes;
        }

        let spans = passes.spans(nest);
        let mut weights: Vec<usize> = Vec::new();
        for (number, node) in nest.nodes.iter().enumerate() {
            let operands =
                nest.operands(number).into_iter().filter(|&x| nest.nodes[x].axes == node.axes);
            weights
                .push(operands.fold(model.weight(node), |sum, x| sum.saturating_add(weights[x])));
            let [first, last] = spans[number];
            let around = nest.reductions.iter().find(|own| {
                own.kept | own.reduced == node.axes
                    && !own.is_scan
                    && !unrolled.includes(own.reduced)
            });
            let Some(around) = around.filter(|_| first < last && weights[number] >= WORTH_KEEPING)
            else {
                continue;
            };
            let lanes = if around.kept.meets(vector) { most_lanes } else { 1 };
            let bytes = nest.count(around.reduced).saturating_mul(lanes * node.dtype.width());
            if bytes <= MOST_SCRATCH_BYTES - passes.scratch_bytes {
                let offset = passes.scratch_bytes;
                passes.kept.push(Kept {
                    node: number,
                    axes: around.reduced,
                    pass: first,
                    offset,
                    lanes,
                });
                passes.scratch_bytes += bytes.next_multiple_of(64);
                weights[number] = 1;
            }
        }
        passes
    }

    /// The pass of a reduction is the depth of its result.
    pub fn of(&self, nest: &Nest, reduction: usize) -> usize {
        let own = &nest.reductions[reduction];
        own.operands
            .iter()
            .chain(&own.initial)
            .map(|&node| self.depths[node] + 1)
            .max()
            .unwrap_or(1)
    }

    /// Whether a store can be made in the loops of a reduction.
    pub fn rides_with(&self, nest: &Nest, store: &Store, reduction: usize) -> bool {
        let own = &nest.reductions[reduction];
        own.kept | own.reduced == store.axes && self.depths[store.node] < self.of(nest, reduction)
    }

    /// For each node, the first pass that computes it and the last in which a user is first computed.
    fn spans(&self, nest: &Nest) -> Vec<[usize; 2]> {
        let mut spans = vec![[LAST_PASS, 0]; nest.nodes.len()];
        let widen =
            |span: &mut [usize; 2], pass: usize| *span = [span[0].min(pass), span[1].max(pass)];
        for store in &nest.stores {
            let hosts = (0..nest.reductions.len()).filter(|&own| self.rides_with(nest, store, own));
            widen(
                &mut spans[store.node],
                hosts.map(|own| self.of(nest, own)).min().unwrap_or(LAST_PASS),
            );
        }
        for (number, node) in nest.nodes.iter().enumerate().rev() {
            let is_reduction = matches!(node.kind, Kind::Accumulator { .. });
            let pass = if is_reduction { self.depths[number] } else { spans[number][0] };
            nest.operands(number).into_iter().for_each(|operand| widen(&mut spans[operand], pass));
        }
        spans
    }
}
