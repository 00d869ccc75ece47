//! A scatter by any function: a loop over the windows, each updated in place.

use rexla_compose::Value;
use rexla_hlo::{Op, Region, ScatterAxes, other_axes};
use rexla_tensor::{DType, Dims, Scalar};

pub fn expand<'a>(operands: &[Value<'a>], update: &Region, axes: &ScatterAxes) -> Value<'a> {
    let (arrays, rest) = operands.split_at(operands.len() / 2);
    let (indices, updates) = (rest[0], &rest[1..]);
    let (draft, dims) = (indices.draft, arrays[0].dims());
    if updates[0].array().count() == 0 || dims.contains(&0) {
        return draft.packed_like(update.result_shape(), arrays);
    }

    let (indexed, window_axes) = (&axes.scatter_dims_to_operand_dims, &axes.update_window_dims);
    let batch = other_axes(updates[0].rank(), window_axes);
    let count = updates[0].sizes(&batch).iter().product();
    let mut window = Dims::from_elem(1, dims.len());
    for (&from, to) in window_axes.iter().zip(other_axes(dims.len(), &axes.inserted_window_dims)) {
        window[to] = updates[0].size(from);
    }

    // One row for each window, of its index vector and of each array's updates.
    let vector = Some(axes.index_vector_dim).filter(|&axis| axis < indices.rank());
    let order = other_axes(indices.rank(), vector.as_slice()).into_iter().chain(vector);
    let vectors = indices.transpose(order).reshape(&[count, indexed.len()]).convert(DType::S64);
    let (order, by_window) = ([&*batch, window_axes].concat(), [count, window.iter().product()]);
    let rows = updates.iter().map(|x| x.transpose(order.clone()).reshape(&by_window));
    let state: Vec<Value> = arrays.iter().copied().chain([vectors]).chain(rows).collect();

    let end = draft.count(count, &state, |row, state| {
        let (draft, (arrays, rest)) = (row.draft, state.split_at(arrays.len()));
        let mut starts = vec![draft.index(0); dims.len()];
        let mut fits = draft.scalar(DType::Pred, Scalar::Int(1));
        for (component, &axis) in indexed.iter().enumerate() {
            let start = rest[0].at(0, row).slice_along(1, component, 1).reshape(&[]);
            fits = fits & start.greater_equal(0) & start.less_equal(dims[axis] - window[axis]);
            starts[axis] = start;
        }
        let read = |&x| draft.add(Op::DynamicSlice(window.clone()), &[&[x], &*starts].concat());
        let mut arguments: Vec<Value> = arrays.iter().map(read).collect();
        arguments.extend(rest[1..].iter().map(|x| x.at(0, row).reshape(&window)));

        let new = draft.map(update, &arguments).elements();
        let written = arrays.iter().zip(new).zip(arguments).map(|((&x, new), old)| {
            draft.add(Op::DynamicUpdateSlice, &[&[x, fits.select(new, old)], &*starts].concat())
        });
        written.chain(rest.iter().copied()).collect()
    });
    draft.packed_like(update.result_shape(), &end[..arrays.len()])
}
