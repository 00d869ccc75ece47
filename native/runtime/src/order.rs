//! The order in which a computation's instructions become steps.

use rexla_hlo::{Computation, Fusion, Id, Op};
use smallvec::{SmallVec, smallvec};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A result that comes early is alive for longer.
const LARGEST_SIBLING: usize = 4 << 20;
const MOST_SIBLINGS: usize = 8;
/// The same goes for what is computed from weights alone.
const LARGEST_SMALL: usize = 16 << 10;
const MOST_SMALL: usize = 256;

/// The graph's own order, but what is much larger than its operands, or a copy of one, waits for its first user. The
/// gradient of many row reads then holds one padded row at a time, and not all of them.
pub fn growth_last(graph: &Computation) -> Vec<Id> {
    let bytes = |id: Id| bytes(graph, id);
    let mut users = vec![0; graph.instructions().len()];
    let operands = graph.instructions().flat_map(|(_, instruction)| &instruction.operands);
    operands.for_each(|operand| users[operand.index()] += 1);

    let (mut is_placed, mut order) = (vec![false; users.len()], Vec::with_capacity(users.len()));
    for (id, instruction) in graph.instructions() {
        let operands = || instruction.operands.iter().copied();
        let grows = match instruction.op {
            Op::Fusion(_) | Op::Pad(_) => {
                let is_copied = |id: Id| users[id.index()] > 1;
                operands().all(|operand| 2 * bytes(operand) < bytes(id))
                    || may_update(graph, id) && is_copied(instruction.operands[0])
            }
            Op::Reshape(_) | Op::GetTupleElement(_) => operands().all(|id| !is_placed[id.index()]),
            _ => false,
        };
        if !grows || id == graph.root() {
            place(graph, id, &mut is_placed, &mut order);
        }
    }
    order
}

/// Moves small computations on weights alone to the front. Between large steps each would keep all threads
/// waiting, and together they run side by side.
pub fn small_ones_first(graph: &Computation, order: Vec<Id>) -> Vec<Id> {
    let is_small = |&&id: &&Id| {
        let mut arrays = graph[id].operands.iter().chain([&id]);
        matches!(graph[id].op, Op::Fusion(_))
            && graph[id].operands.iter().all(|&own| is_given(graph, own))
            && arrays.all(|&own| bytes(graph, own) <= LARGEST_SMALL)
    };
    let mut is_placed = vec![false; graph.instructions().len()];
    let mut placed = Vec::with_capacity(order.len());
    for &id in order.iter().filter(is_small).take(MOST_SMALL).chain(&order) {
        place(graph, id, &mut is_placed, &mut placed);
    }
    placed
}

/// Runs whatever may update a buffer in place only when nothing else can run. Other readers of
/// the buffer then come first, and the update need not copy it.
///
/// Delayed instructions keep their order among themselves, which host calls, feeds and checks rely on.
pub fn updates_last(graph: &Computation) -> Vec<Id> {
    let entry = |id: Id| Reverse((may_update(graph, id), id));
    let mut waiting_for: Vec<usize> = graph.instructions().map(|(_, i)| i.operands.len()).collect();
    let mut users: Vec<Vec<Id>> = vec![Vec::new(); waiting_for.len()];
    let mut ready = BinaryHeap::new();
    for (id, instruction) in graph.instructions() {
        instruction.operands.iter().for_each(|operand| users[operand.index()].push(id));
        ready.extend(instruction.operands.is_empty().then(|| entry(id)));
    }

    let mut order = Vec::with_capacity(users.len());
    while let Some(Reverse((_, id))) = ready.pop() {
        rexla_scheduler::tick();
        order.push(id);
        for &user in &users[id.index()] {
            waiting_for[user.index()] -= 1;
            ready.extend((waiting_for[user.index()] == 0).then(|| entry(user)));
        }
    }
    order
}

/// Moves each small matmul up to an earlier one of the same rows, if all that it reads is there by then.
/// They can then run side by side.
pub fn siblings_together(graph: &Computation, order: Vec<Id>) -> Vec<Id> {
    let is_matmul =
        |id: Id| graph[id].op == Op::Fusion(Fusion::Matmul) && bytes(graph, id) <= LARGEST_SIBLING;
    let mut readers: Vec<SmallVec<[Id; 2]>> = vec![SmallVec::new(); graph.instructions().len()];
    for &id in order.iter().filter(|&&id| is_matmul(id)) {
        let sources = graph[id].operands.iter().map(|&operand| source(graph, operand));
        for computed in sources.filter(|&own| matches!(graph[own].op, Op::Fusion(_))) {
            let all = &mut readers[computed.index()];
            all.extend((all.last() != Some(&id)).then_some(id));
        }
    }
    let (mut is_placed, mut placed) = (vec![false; readers.len()], Vec::with_capacity(order.len()));
    for id in order {
        rexla_scheduler::tick();
        let shared =
            graph[id].operands.iter().map(|&operand| &readers[source(graph, operand).index()]);
        let siblings = shared.filter(|all| is_matmul(id) && all.len() <= MOST_SIBLINGS).flatten();
        for &next in [&id].into_iter().chain(siblings) {
            let is_there = |&operand: &Id| {
                is_placed[source(graph, operand).index()] || is_given(graph, operand)
            };
            if next == id || graph[next].operands.iter().all(is_there) {
                place(graph, next, &mut is_placed, &mut placed);
            }
        }
    }
    placed
}

/// After those of its operands that have no place yet.
fn place(graph: &Computation, id: Id, is_placed: &mut [bool], order: &mut Vec<Id>) {
    let mut due: SmallVec<[Id; 4]> = smallvec![id];
    while let Some(&next) = due.last().filter(|_| !is_placed[id.index()]) {
        match graph[next].operands.iter().find(|operand| !is_placed[operand.index()]) {
            Some(&operand) => due.push(operand),
            None => {
                is_placed[next.index()] = true;
                order.extend(due.pop());
            }
        }
    }
}

/// What a name for some slots stands for.
fn source(graph: &Computation, mut id: Id) -> Id {
    while let Op::Reshape(_) | Op::GetTupleElement(_) = graph[id].op {
        id = graph[id].operands[0];
    }
    id
}

/// Whether no step computes it.
fn is_given(graph: &Computation, id: Id) -> bool {
    matches!(graph[source(graph, id)].op, Op::Parameter { .. } | Op::Constant(_))
}

fn bytes(graph: &Computation, id: Id) -> usize {
    graph[id].shape.leaves().iter().map(|leaf| leaf.bytes()).sum()
}

fn may_update(graph: &Computation, id: Id) -> bool {
    let body = graph[id].regions.first().filter(|_| matches!(graph[id].op, Op::Fusion(_)));
    matches!(
        body.map_or(&graph[id].op, |body| &body[body.root()].op),
        Op::DynamicUpdateSlice
            | Op::Scatter { .. }
            | Op::While
            | Op::Conditional
            | Op::HostCall(_)
            | Op::Infeed(_)
            | Op::Outfeed
            | Op::Assert(_)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn optimized(text: &str) -> Computation {
        let source = rexla_formats::Source::read(text.as_bytes()).unwrap();
        rexla_passes::optimize(&source.computation(None).unwrap()).unwrap()
    }

    #[test]
    fn only_what_is_small_and_needs_only_weights_moves_to_the_front() {
        let graph = optimized(
            "HloModule m
            ENTRY main {
              x = f32[64,96] parameter(0)
              small = f32[30] parameter(1)
              large = f32[5000] parameter(2)
              a = f32[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
              b = f32[5000] sqrt(large)
              c = f32[64,96] dot(a, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
              d = f32[30] sqrt(small)
              ROOT all = (f32[5000], f32[64,96], f32[30]) tuple(b, c, d)
            }",
        );
        let counts = |order: Vec<Id>| {
            let fusions = order.into_iter().filter(|&id| matches!(graph[id].op, Op::Fusion(_)));
            Vec::from_iter(fusions.map(|id| graph[id].array().count()))
        };
        assert_eq!(counts(growth_last(&graph)), [64 * 64, 5000, 64 * 96, 30]);
        assert_eq!(
            counts(small_ones_first(&graph, growth_last(&graph))),
            [30, 64 * 64, 5000, 64 * 96]
        );
    }

    #[test]
    fn a_matmul_joins_its_sibling_unless_it_needs_what_comes_between() {
        let text = "HloModule m
            ENTRY main {
              x = f32[64,64] parameter(0)
              w = f32[64,64] parameter(1)
              v = f32[64,80] parameter(2)
              rows = f32[64,64] exponential(x)
              a = f32[64,64] dot(rows, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
              b = f32[64,64] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
              c = f32[64,64] dot(rows, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
              d = f32[64,80] dot(rows, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
              ROOT all = (f32[64,64], f32[64,80]) tuple(c, d)
            }";
        let graph = optimized(text);
        let order = siblings_together(&graph, growth_last(&graph));
        let matmuls = order.iter().filter(|&&id| graph[id].op == Op::Fusion(Fusion::Matmul));
        let columns = Vec::from_iter(matmuls.map(|&id| graph[id].array().dims[1]));
        assert_eq!(columns, [64, 80, 64, 64]);
    }
}
