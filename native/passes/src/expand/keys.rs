//! Recognises a comparator that orders by some of its operands, the first one first.

use super::probe;
use rexla_hlo::{Builder, Computation, Id, Op, Operands, Region};
use rexla_tensor::{Class, DType, Scalar};
use std::cmp::Ordering;
use std::sync::Arc;

const MOST_TRIALS: usize = 20_000;

#[derive(Clone, Copy)]
pub struct Key {
    pub operand: usize,
    pub descending: bool,
    /// Whether floats are in IEEE's total order.
    pub total: bool,
}

impl Key {
    fn compare(&self, pair: [Scalar; 2]) -> Ordering {
        let order = if self.total { total_order(pair) } else { probe::compare(pair) };
        if self.descending { order.reverse() } else { order }
    }
}

pub fn recognize(comparator: &Region) -> Option<Vec<Key>> {
    let (parameters, root) = (comparator.parameters(), comparator.root());
    let is_used = |id: &Id| {
        *id == root || comparator.instructions().any(|(_, user)| user.operands.contains(id))
    };
    let used: Vec<usize> = (0..parameters.len() / 2)
        .filter(|&own| parameters[2 * own..][..2].iter().any(is_used))
        .collect();
    let dtype = |operand: usize| comparator[parameters[2 * operand]].array().dtype;
    let pairs_of = |&operand: &usize| match used.len() {
        1 => Some(probe::pairs(dtype(operand))),
        _ => distinct_pairs(comparator, operand, dtype(operand)),
    };
    if used.is_empty() || !orders_each_apart(comparator) {
        return None;
    }
    let mut trials: Vec<Vec<[Scalar; 2]>> = vec![Vec::new()];
    for pairs in used.iter().map(pairs_of) {
        let pairs = pairs.filter(|pairs| pairs.len() * trials.len() <= MOST_TRIALS)?;
        let longer = |trial: &Vec<_>| {
            Vec::from_iter(pairs.iter().map(|pair| [&trial[..], &[*pair]].concat()))
        };
        trials = trials.iter().flat_map(longer).collect();
    }
    let answers = probe::results(comparator, trials.len(), |trial, parameter| {
        let key = used.iter().position(|&operand| operand == parameter / 2);
        key.map_or(Scalar::Int(0), |key| trials[trial][key][parameter % 2])
    })?;
    let outcomes = || trials.iter().zip(answers[0].iter().map(|&answer| answer == Scalar::Int(1)));

    // Each key must decide wherever those before it tie.
    let (mut keys, mut open): (Vec<Key>, Vec<_>) = (Vec::new(), outcomes().collect());
    for (number, &operand) in used.iter().enumerate() {
        // A plain `<` leaves NaN unordered, so any place for it will do.
        let has_nan = |trial: &[[Scalar; 2]]| trial[number].iter().any(|&x| probe::is_nan(x));
        if open.iter().all(|(trial, is_before)| !(*is_before && has_nan(trial))) {
            open.retain(|(trial, _)| !has_nan(trial));
        }
        let fits = |key: &Key| {
            open.iter().all(|(trial, is_before)| match key.compare(trial[number]) {
                Ordering::Equal => number + 1 < used.len() || !is_before,
                order => *is_before == order.is_lt(),
            })
        };
        let key = [(false, false), (true, false), (false, true), (true, true)]
            .map(|(descending, total)| Key { operand, descending, total })
            .into_iter()
            .filter(|key| !key.total || dtype(operand).class() == Class::Float)
            .find(fits)?;
        open.retain(|(trial, _)| key.compare(trial[number]).is_eq());
        keys.push(key);
    }
    Some(keys)
}

fn total_order([a, b]: [Scalar; 2]) -> Ordering {
    a.to_f64().total_cmp(&b.to_f64())
}

/// Whether operands meet only as predicates, so that nothing but their own order matters.
fn orders_each_apart(comparator: &Computation) -> bool {
    let sources = sources(comparator);
    probe::only_orders(comparator, |parameter| parameter / 2)
        && comparator.instructions().all(|(id, instruction)| {
            instruction.array().dtype == DType::Pred || sources[id.index()].len() <= 1
        })
}

/// For each instruction, the operands that it depends on.
fn sources(comparator: &Computation) -> Vec<Vec<usize>> {
    let mut sources: Vec<Vec<usize>> = Vec::new();
    for (_, instruction) in comparator.instructions() {
        let mut own: Vec<usize> = match instruction.op {
            Op::Parameter { index, .. } => vec![index / 2],
            _ => instruction.operands.iter().flat_map(|id| &sources[id.index()]).copied().collect(),
        };
        own.sort_unstable();
        own.dedup();
        sources.push(own);
    }
    sources
}

/// One pair of samples of an operand for each case that the comparator or a key can tell apart.
fn distinct_pairs(
    comparator: &Computation,
    operand: usize,
    dtype: DType,
) -> Option<Vec<[Scalar; 2]>> {
    let (sources, mut builder) = (sources(comparator), Builder::new("predicates"));
    let mut shown = Operands::new();
    for (id, instruction) in comparator.instructions() {
        builder.add(instruction.op.clone(), &instruction.operands).ok()?;
        if sources[id.index()].len() > 1 {
            shown.extend(
                instruction.operands.iter().copied().filter(|id| sources[id.index()] == [operand]),
            );
        }
    }
    let root = builder.add(Op::Tuple, &shown).ok()?;
    let (predicates, pairs) = (Arc::new(builder.build(root).ok()?), probe::pairs(dtype));
    let seen = probe::results(&predicates, pairs.len(), |trial, p| pairs[trial][p % 2])?;
    let case = |trial: usize| {
        let (pair, answers) = (pairs[trial], Vec::from_iter(seen.iter().map(|own| own[trial])));
        (answers, probe::compare(pair), total_order(pair), pair.into_iter().any(probe::is_nan))
    };
    let cases: Vec<_> = (0..pairs.len()).map(case).collect();
    let is_first = |&trial: &usize| !cases[..trial].contains(&cases[trial]);
    Some((0..pairs.len()).filter(is_first).map(|trial| pairs[trial]).collect())
}
