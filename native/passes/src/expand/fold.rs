//! A reduction by a function that loops or works on arrays. Elements are taken in order, and each
//! iteration advances every accumulator.

use rexla_compose::Value;
use rexla_hlo::{Region, other_axes};

pub fn expand<'a>(operands: &[Value<'a>], step: &Region, axes: &[usize]) -> Value<'a> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let (draft, first) = (arrays[0].draft, arrays[0]);
    let kept = other_axes(first.rank(), axes);
    let reduced = other_axes(first.rank(), &kept);
    let (dims, steps) = (first.sizes(&kept), first.sizes(&reduced).iter().product());
    let mut accumulators: Vec<Value> = initial.iter().map(|x| x.stretch(&dims)).collect();

    let order = [&*reduced, &kept].concat();
    let by_step = [steps, dims.iter().product()];
    accumulators.extend(arrays.iter().map(|x| x.transpose(order.clone()).reshape(&by_step)));
    accumulators = draft.count(steps, &accumulators, |position, state| {
        let (accumulators, arrays) = state.split_at(state.len() / 2);
        let elements = arrays.iter().map(|x| x.at(0, position).reshape(&dims));
        let arguments: Vec<Value> = accumulators.iter().copied().chain(elements).collect();
        [&position.draft.map(step, &arguments).elements(), arrays].concat()
    });
    accumulators.truncate(arrays.len());
    draft.packed_like(step.result_shape(), &accumulators)
}
