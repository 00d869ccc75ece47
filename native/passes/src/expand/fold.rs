//! A reduction by any function. Elements are taken in order, and each step advances every total.

use super::map::is_elementwise;
use rexla_compose::Value;
use rexla_hlo::{Region, other_axes};
use rexla_tensor::Dims;

/// Up to a 4×4 window, the steps are written out, so that they fuse and nothing is copied.
const MOST_UNROLLED_STEPS: usize = 16;
const MOST_UNROLLED_OPS: usize = 32;

pub fn expand<'a>(operands: &[Value<'a>], step: &Region, axes: &[usize]) -> Value<'a> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let (draft, first) = (arrays[0].draft, arrays[0]);
    let kept = other_axes(first.rank(), axes);
    let reduced = other_axes(first.rank(), &kept);
    let (dims, steps) = (first.sizes(&kept), first.sizes(&reduced).iter().product());
    let mut totals: Vec<Value> = initial.iter().map(|x| x.stretch(&dims)).collect();

    let is_small = step.instructions().len() <= MOST_UNROLLED_OPS
        && step
            .instructions()
            .flat_map(|(_, i)| &i.regions)
            .all(|r| r.instructions().len() <= MOST_UNROLLED_OPS);
    if steps <= MOST_UNROLLED_STEPS && is_small && is_elementwise(step) {
        for mut position in 0..steps {
            let (mut starts, mut sizes) = (Dims::from_elem(0, first.rank()), first.dims());
            for &axis in reduced.iter().rev() {
                (starts[axis], position) = (position % sizes[axis], position / sizes[axis]);
                sizes[axis] = 1;
            }
            totals.extend(arrays.iter().map(|x| x.block(&starts, &sizes).reshape(&dims)));
            totals = draft.map(step, &totals).elements();
        }
    } else {
        let order = [&*reduced, &kept].concat();
        let by_step = [steps, dims.iter().product()];
        totals.extend(arrays.iter().map(|x| x.transpose(order.clone()).reshape(&by_step)));
        totals = draft.count(steps, &totals, |position, state| {
            let (totals, arrays) = state.split_at(state.len() / 2);
            let elements = arrays.iter().map(|x| x.at(0, position).reshape(&dims));
            let arguments: Vec<Value> = totals.iter().copied().chain(elements).collect();
            [&position.draft.map(step, &arguments).elements(), arrays].concat()
        });
        totals.truncate(arrays.len());
    }
    draft.packed_like(step.result_shape(), &totals)
}
