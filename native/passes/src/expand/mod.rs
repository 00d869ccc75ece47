//! Decomposes the ops that have no kernel of their own, for canonicalisation to inline.
//!
//! An op that applies a computation to elements becomes maps inside loops, with as many elements
//! in each map as its order allows. A map is the computation's own ops, on whole arrays.

mod argmax;
mod fold;
mod keys;
mod map;
mod probe;
mod random;
mod scatter;
mod sort;

pub use map::is_elementwise;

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
    let argmax = match op {
        Op::Fold(axes) => argmax::recognize(graph, operands, axes, &regions[0]),
        _ => None,
    };
    Draft::computation(op.name(), shapes, |draft, values| match (op, argmax) {
        (_, Some(argmax)) => argmax.expand(values, &regions[0]),
        (Op::Fold(axes), _) => fold::expand(values, &regions[0], axes),
        (Op::ScanWith(axis), _) => draft.scan_by_loop(values, &regions[0], *axis),
        (Op::Pack, _) => values[0].packed(),
        (Op::Map, _) => map::expand(values, &regions[0]),
        (Op::SortBy(axis), _) => sort::expand(values, &regions[0], *axis),
        (Op::ScatterWith(axes), _) => scatter::expand(values, &regions[0], axes),
        (Op::Rng { distribution, dims }, _) => random::expand(values, *distribution, dims),
        _ => unreachable!("{} has a kernel", op.name()),
    })
}

/// Whether a fold is an argmax or an argmin, whose elements may be taken in any order.
pub fn is_arg_reduce(graph: &Builder, operands: &[Id], axes: &[usize], step: &Region) -> bool {
    argmax::recognize(graph, operands, axes, step).is_some()
}

/// An elementwise function without its calls and conditionals.
pub fn flattened(function: &Region) -> Result<Computation> {
    let parameters = function.parameter_shapes().cloned();
    Draft::computation(function.name(), parameters, |_, scalars| map::expand(scalars, function))
}
