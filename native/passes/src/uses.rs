//! Rewrites that depend on who uses a result, which a sweep from the top cannot know.
//!
//! - A dot whose only user transposes it swaps its operands instead. Gradients are full of those, and
//!   what follows can then be the dot's epilogue.
//! - A loop does not compute the parts of its state that nothing reads.

use crate::rewrite::{Rewrite, rebuild};
use crate::simplify::Simplifier;
use rexla_hlo::{Builder, Computation, Id, Instruction, Op, Region, Result};
use smallvec::SmallVec;
use std::sync::Arc;

pub fn run(graph: &Computation) -> Result<Option<Computation>> {
    let users = users(graph);
    let is_swapped = |own: &Instruction| {
        is_transposed_dot(graph, own) && users[own.operands[0].index()].len() == 1
    };
    let mut regions: Vec<(Id, Vec<Region>)> = Vec::new();
    for (id, own) in
        graph.instructions().filter(|(_, own)| matches!(own.op, Op::While | Op::Conditional))
    {
        let mut new = own.regions.clone();
        if own.op == Op::While
            && let Some(body) = without_unread(graph, &users[id.index()], &own.regions)?
        {
            new[1] = Arc::new(body);
        }
        for region in &mut new {
            run(region)?.into_iter().for_each(|inner| *region = Arc::new(inner));
        }
        if new.iter().zip(&own.regions).any(|(new, old)| !Arc::ptr_eq(new, old)) {
            regions.push((id, new));
        }
    }
    if regions.is_empty() && !graph.instructions().any(|(_, own)| is_swapped(own)) {
        return Ok(None);
    }

    let (mut new, mut regions) =
        (Simplifier::new(Builder::new(graph.name())), regions.into_iter().peekable());
    let root =
        rebuild(&mut new, Simplifier::builder_mut, graph, |new, id, own, operands| {
            match &own.op {
                Op::Transpose(order) if is_swapped(own) => {
                    let dot = new.builder()[operands[0]].clone();
                    new.builder_mut().location = dot.location;
                    let [left, right] =
                        [1, 0].map(|side| new.transpose(dot.operands[side], order.clone()));
                    new.emit(dot.op, &[left?, right?])
                }
                op => {
                    let regions = regions
                        .next_if(|(at, _)| *at == id)
                        .map_or_else(|| own.regions.clone(), |own| own.1);
                    new.builder_mut().add_with_regions(op.clone(), &operands, regions)
                }
            }
        })?;
    new.into_builder().build(root).map(Some)
}

/// The root counts as its own user, which takes all of it.
fn users(graph: &Computation) -> Vec<SmallVec<[Id; 2]>> {
    let mut users = vec![SmallVec::new(); graph.instructions().len()];
    users[graph.root().index()].push(graph.root());
    for (id, own) in graph.instructions() {
        own.operands.iter().for_each(|operand| users[operand.index()].push(id));
    }
    users
}

/// Unless an operand is transposed already, swapping would leave two that are.
fn is_transposed_dot(graph: &Computation, own: &Instruction) -> bool {
    let (Op::Transpose(order), Some(dot)) = (&own.op, own.operands.first().map(|&id| &graph[id]))
    else {
        return false;
    };
    let [batch @ .., columns, rows] = &order[..] else { return false };
    matches!(dot.op, Op::Dot(_))
        && batch.iter().chain([rows, columns]).is_sorted()
        && dot.operands.iter().any(|&operand| matches!(graph[operand].op, Op::Transpose(_)))
}

/// The elements of a tuple that these users take, if they do nothing else.
fn taken(graph: &Computation, users: &[Id]) -> Option<Vec<usize>> {
    let index = |&user: &Id| {
        if let Op::GetTupleElement(index) = graph[user].op { Some(index) } else { None }
    };
    users.iter().map(index).collect()
}

/// A body that hands on unchanged what the loop's `readers`, its condition and the rest of its state
/// never depend on. One with hooks or effects stays whole, since they must still happen.
fn without_unread(
    graph: &Computation,
    readers: &[Id],
    regions: &[Region],
) -> Result<Option<Computation>> {
    let (condition, body) = (&regions[0], &regions[1]);
    let of_state =
        |region: &Computation| taken(region, &users(region)[region.parameters()[0].index()]);
    let (root, state) = (&body[body.root()], body.parameters()[0]);
    let (Some(read), Some(tested), Some(_), Op::Tuple) =
        (taken(graph, readers), of_state(condition), of_state(body), &root.op)
    else {
        return Ok(None);
    };
    if body.instructions().any(|(_, own)| is_seen_outside(own)) {
        return Ok(None);
    }
    let mut is_needed = vec![false; body.instructions().len()];
    let mut unseen: Vec<Id> =
        read.iter().chain(&tested).map(|&index| root.operands[index]).collect();
    while let Some(id) = unseen.pop() {
        match body[id].op {
            _ if std::mem::replace(&mut is_needed[id.index()], true) => {}
            Op::GetTupleElement(index) if body[id].operands[0] == state => {
                unseen.push(root.operands[index])
            }
            _ => unseen.extend(&body[id].operands),
        }
    }
    let is_dropped =
        |index: usize| !is_needed[root.operands[index].index()] && !body.hands_on(index);
    if !(0..root.operands.len()).any(is_dropped) {
        return Ok(None);
    }

    // Each instruction keeps its number.
    let (mut builder, mut next) = (Builder::new(body.name()), root.operands.clone());
    for (_, own) in body.instructions() {
        builder.location.clone_from(&own.location);
        builder.add_with_regions(own.op.clone(), &own.operands, own.regions.clone())?;
    }
    for index in (0..next.len()).filter(|&index| is_dropped(index)) {
        next[index] = builder.add(Op::GetTupleElement(index), &[state])?;
    }
    let root = builder.add(Op::Tuple, &next)?;
    builder.build(root).map(Some)
}

fn is_seen_outside(own: &Instruction) -> bool {
    own.op.has_effect()
        || matches!(own.op, Op::HostCall(_))
        || own
            .regions
            .iter()
            .any(|region| region.instructions().any(|(_, inner)| is_seen_outside(inner)))
}
