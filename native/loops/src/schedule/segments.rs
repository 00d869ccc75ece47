//! Cuts loops where the pieces of pads and concatenations meet. Inside a segment each test is
//! known, or nearly always so, and the interior has none.

use crate::affine::{Affine, Axes, Axis};
use crate::nest::{Kind, Nest};

/// Each segment repeats the code inside it. Past this much, the tests are made at run time.
const MOST_OPERATIONS: usize = 2500;
/// Where each piece has code of its own, cutting adds little, and saves computing them all.
const MOST_PIECES: usize = 128;

/// For each axis by its number, where its segments start, the first aside. `size` is that of the
/// code for one.
pub fn cuts(nest: &Nest, vector: Axes, unrolled: Axes, size: usize) -> Vec<Vec<usize>> {
    let mut cuts = vec![Vec::new(); nest.sizes.len()];
    let mut has_pieces = Axes::NONE;
    for node in &nest.nodes {
        let Kind::Choose { index, limit, below, otherwise } = &node.kind else { continue };
        for (axis, _) in index.axes().filter(|&(axis, _)| !unrolled.contains(axis)) {
            cuts[axis.0].extend(changes(nest, index, *limit, axis));
            if [*below, *otherwise].iter().all(|&side| nest.nodes[side].axes != Axes::NONE) {
                has_pieces |= Axes::of(axis);
            }
        }
    }

    let mut axes: Vec<Axis> = nest.order.iter().rev().copied().collect();
    axes.sort_by_key(|&axis| (!vector.contains(axis), !has_pieces.contains(axis)));
    let mut segments = 1;
    for axis in axes {
        let own = &mut cuts[axis.0];
        own.sort_unstable();
        own.dedup();
        let more = segments * (own.len() + 1);
        let is_needed = (vector | has_pieces).contains(axis) && more <= MOST_PIECES;
        match more.saturating_mul(size)
            <= if is_needed { 40 * MOST_OPERATIONS } else { MOST_OPERATIONS }
        {
            true => segments = more,
            false => own.clear(),
        }
    }
    cuts
}

/// Where along `axis` the test `index < limit` stops being always true or always false.
fn changes(nest: &Nest, index: &Affine, limit: isize, axis: Axis) -> impl Iterator<Item = usize> {
    let step = index.coefficient(axis) as i128;
    let others = nest.extremes(&index.without(axis));
    let places = others.map(|rest| match step > 0 {
        true => (limit as i128 - rest + step - 1).div_euclid(step),
        false => (rest - limit as i128).div_euclid(-step) + 1,
    });
    let inside = 1..nest.size(axis) as i128;
    places.into_iter().filter(move |place| inside.contains(place)).map(|place| place as usize)
}
