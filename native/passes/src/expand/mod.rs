//! Spells out the ops that have no kernel of their own, for canonicalisation to inline.
//!
//! An op that applies a computation to elements becomes maps inside loops, with as many elements
//! in each map as its order allows. A map is the computation's own ops, on whole arrays.

mod fold;
mod map;
mod probe;
mod random;
mod scatter;
mod search;
mod sort;

use rexla_compose::Draft;
use rexla_hlo::{Builder, Computation, Id, Op, Region, Result};

/// A computation that gives what `op` does, from `operands` of a canonical graph.
pub fn expansion(
    graph: &Builder,
    op: &Op,
    operands: &[Id],
    regions: &[Region],
) -> Result<Computation> {
    let shapes = operands.iter().map(|&id| graph[id].shape.clone());
    let search = match op {
        Op::Fold(axes) => search::recognize(graph, operands, axes, &regions[0]),
        _ => None,
    };
    Draft::computation(op.name(), shapes, |draft, values| match (op, search) {
        (_, Some(search)) => search.expand(values, &regions[0]),
        (Op::Fold(axes), _) => fold::expand(values, &regions[0], axes),
        (Op::ScanWith(axis), _) => draft.scan_by_loop(values, &regions[0], *axis),
        (Op::Map, _) => map::expand(values, &regions[0]),
        (Op::SortBy(axis), _) => sort::expand(values, &regions[0], *axis),
        (Op::ScatterWith(axes), _) => scatter::expand(values, &regions[0], axes),
        (Op::Rng { distribution, dims }, _) => random::expand(values, *distribution, dims),
        _ => unreachable!("{} has a kernel", op.name()),
    })
}
