//! Merges runs of statements that do not wait for each other. The processor then has several chains of
//! operations in view, where one long chain would fill its window.

use crate::Value;
use crate::program::{Expression, Statement};
use crate::uses::uses;
use rustc_hash::FxHashMap;

/// Each run goes from one of the `starts` to the next, and keeps its own order. A statement stays behind those
/// that define or assign its values, and an assignment behind earlier reads. Nothing moves past a block.
pub(crate) fn interleave(statements: &mut Vec<Statement>, starts: &[usize]) {
    let first = starts.first().map_or(statements.len(), |&first| first.min(statements.len()));
    let is_control = |own: &Statement| {
        matches!(own, Statement::Loop { .. } | Statement::If { .. } | Statement::BreakUnless(_))
    };
    if statements[first..].iter().any(is_control) {
        return;
    }
    let (mut turns, mut turn) = (FxHashMap::<Value, usize>::default(), 0);
    let mut timed = Vec::from_iter((first..).zip(statements.drain(first..)).map(|(at, own)| {
        let earliest = if starts.contains(&at) { 0 } else { turn + 1 };
        turn = uses(&own)
            .iter()
            .filter_map(|value| turns.get(value).copied())
            .fold(earliest, usize::max);
        if let Statement::Define(value, _) = own {
            turns.insert(value, turn);
        }
        if let Statement::Define(_, Expression::Read(variable))
        | Statement::Assign { variable, .. } = own
        {
            turns.insert(variable.0, turn);
        }
        (turn, own)
    }));
    timed.sort_by_key(|&(turn, _)| turn);
    statements.extend(timed.into_iter().map(|(_, own)| own));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_take_turns_but_wait_for_the_values_that_they_share() {
        let splat = |(value, from)| Statement::Define(Value(value), Expression::Splat(Value(from)));
        let order = |definitions: [(u32, u32); 6]| {
            let mut statements = Vec::from(definitions.map(splat));
            interleave(&mut statements, &[0, 3]);
            Vec::from_iter(statements.iter().map(|own| match own {
                Statement::Define(value, _) => value.0,
                _ => unreachable!("they are all definitions"),
            }))
        };
        assert_eq!(order([(1, 0), (2, 1), (3, 2), (4, 0), (5, 4), (6, 5)]), [1, 4, 2, 5, 3, 6]);
        assert_eq!(order([(1, 0), (2, 1), (3, 2), (4, 0), (5, 3), (6, 5)]), [1, 4, 2, 3, 5, 6]);
    }
}
