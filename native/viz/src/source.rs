//! Where an instruction came from. A fusion answers for the ops inside it.

use rexla_hlo::{Computation, Id, Instruction, Location, Op};
use std::collections::HashSet;

/// The instructions that do an op's work, in order.
fn members(computation: &Computation, id: Id) -> Vec<&Instruction> {
    let instruction = &computation[id];
    let (Op::Fusion(_), [body]) = (&instruction.op, &*instruction.regions) else {
        return vec![instruction];
    };
    let is_work = |member: &&Instruction| match member.op {
        Op::Parameter { .. } | Op::Constant(_) | Op::Tuple => false,
        // A repeated constant is shared, and has the source of its first user.
        Op::Broadcast { .. } => body[member.operands[0]].literal().is_none(),
        _ => true,
    };
    let working: Vec<_> = body.instructions().map(|(_, member)| member).filter(is_work).collect();
    if working.is_empty() { vec![instruction] } else { working }
}

/// Matmuls, then reductions, then other arithmetic, and the later of equals first.
pub fn by_weight(computation: &Computation, id: Id) -> Vec<&Instruction> {
    let mut members = members(computation, id);
    members.reverse();
    members.sort_by_key(|member| match &member.op {
        op if op.is_matmul() => 0,
        Op::Reduce { .. } | Op::ArgReduce(_) | Op::Scan { .. } | Op::Fold(_) | Op::ScanWith(_) => 1,
        op if !op.is_view() => 2,
        _ => 3,
    });
    members
}

/// Each place once, the weightiest op's first.
pub fn locations(computation: &Computation, id: Id) -> Vec<&Location> {
    let all = by_weight(computation, id).into_iter().chain([&computation[id]]);
    let mut seen = HashSet::new();
    let known = all.filter_map(|instruction| instruction.location.as_deref());
    known.filter(|at| seen.insert((&at.name, &at.file, at.line))).collect()
}

/// The first of the `locations` that has a name.
pub fn layer<'a>(locations: &[&'a Location]) -> Option<&'a str> {
    locations.iter().find_map(|at| at.name.as_deref())
}

/// What the op does, such as `dot, add ×2, tanh`. Views are named only where there is nothing else.
pub fn summary(computation: &Computation, id: Id) -> String {
    let mut members = members(computation, id);
    if members.iter().any(|member| !member.op.is_view()) {
        members.retain(|member| !member.op.is_view());
    }
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for name in members.iter().map(|member| member.op.shown_name()) {
        match counts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count += 1,
            None => counts.push((name, 1)),
        }
    }
    let show = |&(name, count): &(&str, usize)| match count {
        1 => name.into(),
        _ => format!("{name} ×{count}"),
    };
    counts.iter().map(show).collect::<Vec<_>>().join(", ")
}
