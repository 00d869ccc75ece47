//! Unroll and jam. A short row that is reduced and then used again is one long chain of operations: across
//! the lanes, through a division perhaps, and back. So a few rows are written side by side.

use super::choice::accumulator_lanes;
use super::cost::{Model, registers};
use crate::affine::{Axes, Axis};
use crate::nest::Writing;

/// Of all the rows together. More would not fit in the registers.
const MOST_VECTORS: usize = 4;
const MOST_OPERATIONS: usize = 800;

#[derive(Clone, Copy, Debug)]
pub struct Jam {
    pub axis: Axis,
    /// A power of two.
    pub rows: usize,
    /// The axes of a row.
    pub inside: Axes,
}

impl Jam {
    /// Nothing unless a row has no loop. The arguments are the rest of the schedule.
    pub fn choose(
        model: Model,
        [vector, unrolled]: [Axes; 2],
        step: usize,
        size: usize,
    ) -> Option<Self> {
        let (nest, lanes) = (model.nest, vector | model.nest.lanes_of_sums());
        model.target.register_bytes()?;
        let across_lanes = nest.reductions.iter().filter(|own| own.reduced.meets(lanes));
        let kept = across_lanes.fold(Axes::NONE, |all, own| all | own.kept);
        let axis = nest.in_order(kept - unrolled).next_back()?;
        let of_rows = || nest.nodes.iter().filter(|node| node.axes.contains(axis));
        let all = of_rows().fold(Axes::NONE, |all, node| all | node.axes);
        let inside: Axes = nest.in_order(all).skip_while(|&own| own != axis).skip(1).collect();

        let are_rows_apart = nest.stores.iter().all(|store| store.writing == Writing::Whole)
            && nest.reductions.iter().all(|own| !own.is_scan && !own.reduced.contains(axis));
        let is_one_step = |axis: Axis| {
            let mut reducing = nest.reductions.iter().filter(|own| own.reduced.contains(axis));
            let is_stored = nest.stores.iter().any(|store| store.axes.contains(axis));
            reducing.all(|own| nest.size(axis) <= accumulator_lanes(model.target, nest, own))
                && (!is_stored || vector.contains(axis) && nest.size(axis) <= step)
        };
        let has_no_loop =
            |own: Axis| if lanes.contains(own) { is_one_step(own) } else { unrolled.contains(own) };
        let longest = (inside & lanes).iter().map(|own| nest.size(own)).max()?;
        let vectors = longest.div_ceil(model.register_lanes())
            * of_rows().map(|node| registers(node.dtype)).max()?;
        let most = (MOST_VECTORS / vectors).min(MOST_OPERATIONS / size.max(1)).min(nest.size(axis));
        (most > 1 && are_rows_apart && !lanes.meets(all - inside) && inside.iter().all(has_no_loop))
            .then(|| Self { axis, rows: 1 << most.ilog2(), inside })
    }
}
