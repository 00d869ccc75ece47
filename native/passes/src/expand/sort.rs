//! A sort by any comparator. One that orders a single operand in a usual way runs on the sort
//! kernel, and any other on a sorting network.

use super::probe;
use rexla_compose::Value;
use rexla_hlo::{Op, Region, Sort, UnaryOp};
use rexla_tensor::{ArrayShape, Class, DType, Scalar};
use std::cmp::Ordering;

struct Key {
    operand: usize,
    descending: bool,
    /// Whether floats are in IEEE's total order.
    total: bool,
}

pub fn expand<'a>(arrays: &[Value<'a>], comparator: &Region, axis: usize) -> Value<'a> {
    let sorted = match recognize(comparator) {
        _ if arrays[0].array().count() == 0 => arrays.into(),
        Some(key) => by_key(arrays, &key, axis),
        None => by_network(arrays, comparator, axis),
    };
    arrays[0].draft.pack(&sorted)
}

fn recognize(comparator: &Region) -> Option<Key> {
    let is_used = |id| comparator.instructions().any(|(_, user)| user.operands.contains(id));
    let pairs = comparator.parameters().chunks(2).enumerate();
    let mut used =
        pairs.filter(|(_, pair)| pair.iter().any(is_used) || pair.contains(&comparator.root()));
    let (operand, pair) = used.next()?;
    if used.next().is_some() || !probe::only_orders(comparator, |parameter| parameter / 2) {
        return None;
    }
    let dtype = comparator[pair[0]].array().dtype;
    let pairs = probe::pairs(dtype);
    let answers =
        probe::results(comparator, pairs.len(), |trial, parameter| pairs[trial][parameter % 2])?;
    let trials = || pairs.iter().zip(answers[0].iter().map(|&answer| answer == Scalar::Int(1)));

    // A plain `<` leaves NaN unordered, so any place for it will do.
    let has_nan = |pair: &[Scalar; 2]| pair.iter().any(|&x| probe::is_nan(x));
    let ignores_nan = trials().all(|(pair, answer)| !(answer && has_nan(pair)));
    let fits = |&Key { descending, total, .. }: &Key| {
        let wanted = if descending { Ordering::Greater } else { Ordering::Less };
        trials().all(|(&pair @ [a, b], answer)| match total {
            true => answer == (a.to_f64().total_cmp(&b.to_f64()) == wanted),
            false => answer == (probe::compare(pair) == wanted) || ignores_nan && has_nan(&pair),
        })
    };
    [(false, false), (true, false), (false, true), (true, true)]
        .map(|(descending, total)| Key { operand, descending, total })
        .into_iter()
        .filter(|key| !key.total || dtype.class() == Class::Float)
        .find(fits)
}

fn by_key<'a>(arrays: &[Value<'a>], key: &Key, axis: usize) -> Vec<Value<'a>> {
    let (x, descending) = (arrays[key.operand], key.descending);
    let sort = |positions| Op::Sort(Sort { axis, descending, keep: x.size(axis), positions });
    if arrays.len() == 1 && !key.total {
        return vec![x.apply(sort(false))];
    }
    let positions = if key.total { x.unary(UnaryOp::OrderKey) } else { x }.apply(sort(true));
    arrays.iter().map(|x| x.take_from_lanes(axis, positions)).collect()
}

/// Batcher's bitonic network, in the form whose comparisons all point one way, which needs no
/// padding. Ties go by former position, so the sort is stable and no comparator can lose an element.
fn by_network<'a>(arrays: &[Value<'a>], comparator: &Region, axis: usize) -> Vec<Value<'a>> {
    let (draft, length) = (arrays[0].draft, arrays[0].size(axis));
    let merges = 0..length.next_power_of_two().ilog2();
    let masks = merges.flat_map(|m| [(2 << m) - 1].into_iter().chain((0..m).rev().map(|s| 1 << s)));
    let masks: Vec<Scalar> = masks.map(Scalar::Int).collect();
    let stages = masks.len();

    let dims = arrays[0].swap_axes(0, axis).dims();
    let mut state = vec![draft.constant(ArrayShape::new(DType::S64, &[stages]), masks)];
    state.push(draft.positions(&dims, 0));
    state.extend(arrays.iter().map(|x| x.swap_axes(0, axis)));

    let end = draft.count(stages, &state, |stage, state| {
        let (draft, masks, own) = (stage.draft, state[0], &state[1..]);
        let places = draft.positions(&[length], 0);
        let partners = places ^ masks.at(0, stage);
        let partners = partners.less(length).select(partners, places);
        let other: Vec<Value> = own.iter().map(|x| x.take(0, partners)).collect();

        let [precedes, follows] = [[own, &other], [&other, own]].map(|[a, b]| {
            let pairs = a[1..].iter().zip(&b[1..]).flat_map(|(&a, &b)| [a, b]);
            draft.map(comparator, &pairs.collect::<Vec<_>>())
        });
        let is_first = precedes.equal(follows).select(own[0].less(other[0]), precedes);
        let stays = is_first.equal(places.less(partners).broadcast(&dims, &[0]));
        [masks].into_iter().chain(own.iter().zip(other).map(|(&x, y)| stays.select(x, y))).collect()
    });
    end[2..].iter().map(|x| x.swap_axes(0, axis)).collect()
}
