//! A sort by any comparator. One that orders by keys in a usual way runs on the sort kernel, and any
//! other is a merge sort.

use super::keys::{self, Key};
use rexla_compose::Value;
use rexla_hlo::{BinaryOp, Op, Region, Sort, UnaryOp};
use rexla_tensor::DType;

pub fn expand<'a>(arrays: &[Value<'a>], comparator: &Region, axis: usize) -> Value<'a> {
    let sorted = match keys::recognize(comparator) {
        _ if arrays[0].array().count() == 0 => arrays.into(),
        Some(keys) => by_keys(arrays, &keys, axis),
        None => by_merging(arrays, comparator, axis),
    };
    arrays[0].draft.pack(&sorted)
}

/// A stable sort by each key, the last one first.
fn by_keys<'a>(arrays: &[Value<'a>], keys: &[Key], axis: usize) -> Vec<Value<'a>> {
    let keep = arrays[0].size(axis);
    let sort =
        |key: &Key, positions| Op::Sort(Sort { axis, descending: key.descending, keep, positions });
    if let ([x], [key @ Key { total: false, .. }]) = (arrays, keys) {
        return vec![x.apply(sort(key, false))];
    }
    let order = keys.iter().rev().fold(None, |order: Option<Value>, key| {
        let x = arrays[key.operand];
        let x = order.map_or(x, |order| x.take_from_lanes(axis, order));
        let positions =
            if key.total { x.unary(UnaryOp::OrderKey) } else { x }.apply(sort(key, true));
        Some(order.map_or(positions, |order| order.take_from_lanes(axis, positions)))
    });
    let order = order.expect("there is a key");
    arrays.iter().map(|x| x.take_from_lanes(axis, order)).collect()
}

/// Merges runs of 1, 2, 4 and so on, from one half of an array of positions into the other. Each
/// iteration places one element of every lane. The right run's goes first only if it alone precedes,
/// so the sort is stable, and no comparator can lose an element.
fn by_merging<'a>(arrays: &[Value<'a>], comparator: &Region, axis: usize) -> Vec<Value<'a>> {
    let (draft, length, count) = (arrays[0].draft, arrays[0].size(axis), arrays[0].array().count());
    let (lanes, rounds) = (count / length, length.next_power_of_two().ilog2() as usize);
    let index_type = if count < 1 << 28 { DType::S32 } else { DType::S64 };
    let positions = draft.numbering(&[count]).convert(index_type);
    let cursor = draft.zeros(index_type, &[lanes]);
    let zero = cursor.like(0);
    // The halves, the left run's next element, and the round and place of this iteration.
    let mut state = vec![positions.join(positions, 0), cursor, zero, zero];
    state.extend(arrays.iter().map(|x| x.swap_axes(0, axis).flatten()));

    let end = draft.repeat(
        &state,
        |state| state[2].less(rounds),
        |state| {
            let ([halves, left, round, place], arrays) =
                ([0, 1, 2, 3].map(|at| state[at]), &state[4..]);
            let (draft, run) = (halves.draft, round.like(1).binary(BinaryOp::LeftShift, round));
            let start = place & (run.like(0) - run * 2);
            let (middle, end) = ((start + run).min(length), (start + run * 2).min(length));
            let left = left.unless(place.equal(start).stretch(&[lanes]), start);
            let right = middle + place - left;

            let (from, lane) = ((round & 1) * count, draft.numbering(&[lanes]).convert(index_type));
            let [a, b] = [left, right].map(|next| halves.take(0, next * lanes + lane + from));
            let precedes = |first, second| {
                let pairs = arrays.iter().flat_map(|x| [x.take(0, first), x.take(0, second)]);
                draft.map(comparator, &Vec::from_iter(pairs))
            };
            let is_right =
                left.greater_equal(middle) | right.less(end) & precedes(b, a) & !precedes(a, b);
            let to = place * lanes + count - from;
            let halves = halves.with_slice_at(0, to, is_right.select(b, a));

            let is_last = place.equal(length - 1);
            let counters = [(round + 1).unless(!is_last, round), (place + 1).unless(is_last, 0)];
            [&[halves, (left + 1).unless(is_right, left)], &counters[..], arrays].concat()
        },
    );
    let (order, dims) =
        (end[0].slice_along(0, rounds % 2 * count, count), arrays[0].swap_axes(0, axis).dims());
    state[4..].iter().map(|x| x.take(0, order).reshape(&dims).swap_axes(0, axis)).collect()
}
