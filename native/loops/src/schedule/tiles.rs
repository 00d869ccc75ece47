//! An array that is read across its rows gives each lane a cache line of its own. The loops are then
//! run a tile at a time, so that the rest of each line is used while it is still cached.

use super::cost::NEAR_BYTES;
use crate::affine::Axis;
use crate::nest::{Kind, Nest};

/// So many lines stay in the first-level cache anyway.
const FEW_LINES: usize = 128;
const COLUMNS: usize = 128;
const ROWS: usize = 256;
/// A call costs about as much as a hundred elements.
const FEWEST_ELEMENTS: usize = 4096;

/// A tile's size along each of the first of the `shared` axes, up to the one in the lanes.
pub fn tile(nest: &Nest, shared: &[Axis], lanes: Axis) -> Option<Vec<usize>> {
    let outer = &shared[..shared.iter().position(|&axis| axis == lanes)?];
    let rows = nest.nodes.iter().find_map(|node| {
        let Kind::Load { index, .. } = &node.kind else { return None };
        let bytes = |axis: Axis| index.coefficient(axis).unsigned_abs() * node.dtype.width();
        let rows = outer.iter().rposition(|&axis| (1..=NEAR_BYTES / 4).contains(&bytes(axis)))?;
        let lines = outer[rows + 1..].iter().chain([&lanes]).map(|&axis| nest.size(axis));
        (bytes(lanes) > NEAR_BYTES && lines.product::<usize>() > FEW_LINES).then_some(rows)
    })?;

    let mut tile = vec![1; outer.len()];
    tile[rows] = ROWS.min(nest.size(outer[rows]));
    tile.push(COLUMNS);
    for position in (0..outer.len()).rev() {
        let elements =
            tile[..outer.len()].iter().product::<usize>() * COLUMNS.min(nest.size(lanes));
        let wanted = tile[position] * FEWEST_ELEMENTS.div_ceil(elements);
        tile[position] = wanted.min(nest.size(outer[position]));
    }
    Some(tile)
}
