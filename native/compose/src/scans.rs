//! Running reductions by any function.

use crate::{Draft, Value};
use rexla_hlo::Region;

impl Draft {
    /// What `Op::ScanWith` gives, as a loop whose iterations each advance every lane by one element.
    pub fn scan_by_loop<'a>(
        &'a self,
        operands: &[Value<'a>],
        step: &Region,
        axis: usize,
    ) -> Value<'a> {
        let (arrays, initial) = operands.split_at(operands.len() / 2);
        let row = arrays[0].swap_axes(0, axis).dims_with(0, 1);
        let mut state: Vec<Value> = initial.iter().map(|x| x.stretch(&row)).collect();
        state.extend(arrays.iter().map(|x| x.swap_axes(0, axis)));

        // Each result takes the place of the element that it was made from.
        let end = self.count(arrays[0].size(axis), &state, |position, state| {
            let (accumulators, arrays) = state.split_at(state.len() / 2);
            let elements = arrays.iter().map(|x| x.at(0, position));
            let arguments: Vec<Value> = accumulators.iter().copied().chain(elements).collect();
            let next = position.draft.map(step, &arguments).elements();
            let written =
                arrays.iter().zip(&next).map(|(x, &row)| x.with_slice_at(0, position, row));
            next.iter().copied().chain(written).collect()
        });
        let results: Vec<Value> =
            end[arrays.len()..].iter().map(|x| x.swap_axes(0, axis)).collect();
        self.packed_like(step.result_shape(), &results)
    }
}
