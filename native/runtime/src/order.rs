//! The order in which a computation's instructions become steps.

use rexla_hlo::{Computation, Id, Op};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Runs whatever may update a buffer in place only when nothing else can run. Other readers of
/// the buffer then come first, and the update need not copy it.
///
/// Delayed instructions keep their order among themselves, which host calls, feeds and checks rely on.
pub fn updates_last(graph: &Computation) -> Vec<Id> {
    let entry = |id: Id| {
        let last = graph[id].regions.first().filter(|_| matches!(graph[id].op, Op::Fusion(_)));
        let is_delayed = matches!(
            last.map_or(&graph[id].op, |body| &body[body.root()].op),
            Op::DynamicUpdateSlice
                | Op::Scatter { .. }
                | Op::While
                | Op::Conditional
                | Op::HostCall(_)
                | Op::Infeed(_)
                | Op::Outfeed
                | Op::Assert(_)
        );
        Reverse((is_delayed, id))
    };
    let mut waiting_for: Vec<usize> = graph.instructions().map(|(_, i)| i.operands.len()).collect();
    let mut users: Vec<Vec<Id>> = vec![Vec::new(); waiting_for.len()];
    let mut ready = BinaryHeap::new();
    for (id, instruction) in graph.instructions() {
        instruction.operands.iter().for_each(|operand| users[operand.index()].push(id));
        ready.extend(instruction.operands.is_empty().then(|| entry(id)));
    }

    let mut order = Vec::with_capacity(users.len());
    while let Some(Reverse((_, id))) = ready.pop() {
        order.push(id);
        for &user in &users[id.index()] {
            waiting_for[user.index()] -= 1;
            ready.extend((waiting_for[user.index()] == 0).then(|| entry(user)));
        }
    }
    order
}
