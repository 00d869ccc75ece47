//! Computes only the part of a result that is used. A language model's first step scores every
//! position and keeps the last, and a sort that is cut short is a top-k.
//!
//! A sweep from the root finds the part of each instruction that all its users want, and from that
//! the part of its operands. A fusion already computes only what it reads, so the slice is moved
//! only where that reaches an op which no fusion could narrow.

mod part;
mod rules;
mod vectors;

use crate::rewrite::{Rewrite, rebuild, regions_after};
use crate::simplify::Simplifier;
use part::{Part, Span};
use rexla_hlo::{Builder, Computation, Id, Op, Result};
use rules::Narrowed;

pub fn run(graph: &Computation) -> Result<Option<Computation>> {
    let without_vectors = vectors::drop_unused(graph)?;
    let graph = without_vectors.as_ref().unwrap_or(graph);
    let narrowed = narrowed(graph);
    let has_control =
        graph.instructions().any(|(_, own)| matches!(own.op, Op::While | Op::Conditional));
    if !has_control && narrowed.iter().all(Option::is_none) {
        return Ok(without_vectors);
    }

    let mut new = Simplifier::new(Builder::new(graph.name()));
    let root =
        rebuild(&mut new, Simplifier::builder_mut, graph, |new, id, instruction, mut operands| {
            let is_narrowed =
                |position: usize| narrowed[instruction.operands[position].index()].is_some();
            Ok(match (narrowed[id.index()].as_deref(), &instruction.op) {
                (Some(Narrowed { op, operands: wanted }), _) => {
                    for (position, (part, dims)) in wanted.iter().enumerate() {
                        if !is_narrowed(position) {
                            operands[position] = take(new, operands[position], part)?;
                        }
                        operands[position] = new.reshape(operands[position], dims)?;
                    }
                    new.emit(op.clone(), &operands)?
                }
                (None, Op::Slice { .. }) if is_narrowed(0) => {
                    new.reshape(operands[0], &instruction.array().dims)?
                }
                (None, op) => {
                    let regions = regions_after(run, instruction)?;
                    new.builder_mut().add_with_regions(op.clone(), &operands, regions)?
                }
            })
        })?;
    new.into_builder().build(root).map(Some)
}

/// For each instruction, what it becomes if it is to compute only a part.
fn narrowed(graph: &Computation) -> Vec<Option<Box<Narrowed>>> {
    #[derive(Clone, PartialEq)]
    enum Wanted {
        Unseen,
        Only(Box<Part>),
        All,
    }
    let mut wanted = vec![Wanted::Unseen; graph.instructions().len()];
    let mut narrowed: Vec<_> = graph.instructions().map(|_| None).collect();
    wanted[graph.root().index()] = Wanted::All;
    for (id, instruction) in graph.instructions().rev() {
        if let Wanted::Only(part) = &wanted[id.index()] {
            narrowed[id.index()] = rules::narrow(graph, id, part).map(Box::new);
        }
        for (position, operand) in instruction.operands.iter().enumerate() {
            let part = match &narrowed[id.index()] {
                Some(own) => Some(own.operands[position].0.clone()),
                None => sliced(graph, id),
            };
            let part = part.filter(|part| !part.is_whole()).map(Box::new);
            let part = part.map_or(Wanted::All, Wanted::Only);
            let known = &mut wanted[operand.index()];
            *known = if *known == Wanted::Unseen || *known == part { part } else { Wanted::All };
        }
    }

    for (id, instruction) in graph.instructions() {
        let gains = rules::is_costly(&instruction.op)
            || instruction.operands.iter().any(|operand| narrowed[operand.index()].is_some());
        if !gains {
            narrowed[id.index()] = None;
        }
    }
    narrowed
}

/// What a slice takes of its operand.
fn sliced(graph: &Computation, id: Id) -> Option<Part> {
    let Op::Slice { starts, strides, .. } = &graph[id].op else { return None };
    let (source, result) = (graph[graph[id].operands[0]].array(), graph[id].array());
    let span = |axis: usize| Span {
        size: source.dims[axis],
        start: starts[axis],
        count: result.dims[axis],
        stride: strides[axis],
    };
    (result.count() > 0).then(|| (0..source.rank()).map(span).collect())
}

fn take(new: &mut Simplifier, x: Id, part: &Part) -> Result<Id> {
    if part.is_whole() {
        return Ok(x);
    }
    let x = new.reshape(x, &part.each(|span| span.size))?;
    let slice = Op::Slice {
        starts: part.each(|span| span.start),
        limits: part.each(|span| span.start + (span.count - 1) * span.stride + 1),
        strides: part.each(|span| span.stride),
    };
    new.emit(slice, &[x])
}
