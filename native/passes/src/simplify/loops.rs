//! Unrolls short counted loops, so that their iterations can fuse.

use super::Simplifier;
use crate::rewrite::Rewrite;
use rexla_hlo::{BinaryOp, Computation, Id, Op, Region, Result};
use rexla_tensor::Scalar;
use std::sync::Arc;

const MOST_ITERATIONS: usize = 8;
const MOST_INSTRUCTIONS: usize = 1000;

impl Simplifier {
    pub(super) fn simplify_loop(&mut self, initial: Id, regions: &[Region]) -> Result<Id> {
        let (condition, body) = (Self::run(&regions[0])?, Self::run(&regions[1])?);
        let is_short = |iterations: &usize| iterations * body.size() <= MOST_INSTRUCTIONS;
        match self.iterations(initial, &condition, &body).filter(is_short) {
            Some(iterations) => {
                (0..iterations).try_fold(initial, |state, _| self.replay(&body, Some(&[state])))
            }
            None => self.graph.add_with_regions(
                Op::While,
                &[initial],
                vec![Arc::new(condition), Arc::new(body)],
            ),
        }
    }

    /// How often a loop runs, if it counts an integer by a known step to a known limit, and soon.
    fn iterations(
        &self,
        initial: Id,
        condition: &Computation,
        body: &Computation,
    ) -> Option<usize> {
        let (first, next, test) =
            (&self.graph[initial], &body[body.root()], &condition[condition.root()]);
        let (Op::Tuple, Op::Tuple, &Op::Binary(comparison)) = (&first.op, &next.op, &test.op)
        else {
            return None;
        };
        if condition.has_effect() || has_host_call(body) {
            return None;
        }
        let start = |element: usize| integer(self.uniform(first.operands[element]));
        // A constant, or a part of the state that starts as one and never changes.
        let known = |graph: &Computation, id: Id| match state_element(graph, id) {
            Some(element) if state_element(body, next.operands[element]) == Some(element) => {
                start(element)
            }
            _ => integer(graph[id].literal()?.scalars().next()),
        };
        let counts = |side: usize| {
            Some((
                side,
                state_element(condition, before_widening(condition, test.operands[side]))?,
                known(condition, test.operands[1 - side])?,
            ))
        };
        let (side, counter, limit) = counts(0).or_else(|| counts(1))?;

        let update = &body[next.operands[counter]];
        let (Op::Binary(BinaryOp::Add), &[a, b]) = (&update.op, &*update.operands) else {
            return None;
        };
        let is_counter = |id| state_element(body, id) == Some(counter);
        let step = known(body, if is_counter(a) { b } else { Some(a).filter(|_| is_counter(b))? })?;

        let (least, greatest) = update.array().dtype.integer_range()?;
        let mut count = start(counter)?;
        for iterations in 0..=MOST_ITERATIONS {
            let (left, right) = if side == 0 { (count, limit) } else { (limit, count) };
            let goes_on = match comparison {
                BinaryOp::Less => left < right,
                BinaryOp::LessEqual => left <= right,
                BinaryOp::Greater => left > right,
                BinaryOp::GreaterEqual => left >= right,
                _ => return None,
            };
            if !goes_on {
                return Some(iterations);
            }
            count = Some(count + step).filter(|next| (least..=greatest).contains(next))?;
        }
        None
    }
}

fn integer(scalar: Option<Scalar>) -> Option<i128> {
    if let Some(Scalar::Int(value)) = scalar { Some(value) } else { None }
}

fn before_widening(region: &Computation, id: Id) -> Id {
    let (Op::Convert(to), &[source]) = (&region[id].op, &*region[id].operands) else { return id };
    match (region[source].array().dtype.integer_range(), to.integer_range()) {
        (Some(from), Some(to)) if to.0 <= from.0 && from.1 <= to.1 => source,
        _ => id,
    }
}

fn state_element(region: &Computation, id: Id) -> Option<usize> {
    let Op::GetTupleElement(index) = region[id].op else { return None };
    (region[id].operands[0] == region.parameters()[0]).then_some(index)
}

/// Equal calls would be shared once unrolled, and one whose result is unused dropped.
fn has_host_call(graph: &Computation) -> bool {
    graph.instructions().any(|(_, instruction)| {
        matches!(instruction.op, Op::HostCall(_))
            || instruction.regions.iter().any(|region| has_host_call(region))
    })
}
