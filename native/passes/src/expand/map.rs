//! A computation of scalars, applied to each element of some arrays.

use rexla_compose::{Draft, Value};
use rexla_hlo::{Computation, Op, Region};
use rexla_tensor::{DType, Shape};

pub fn expand<'a>(arrays: &[Value<'a>], function: &Region) -> Value<'a> {
    let (draft, shape) = (arrays[0].draft, arrays[0].array());
    if is_elementwise(function) {
        return on_arrays(draft, function, arrays, &shape.dims);
    }
    let blank = function.result_shape().leaves().into_iter();
    let blank = blank.map(|scalar| draft.zeros(scalar.dtype, &[shape.count()]));
    let state: Vec<Value> = arrays.iter().map(|x| x.flatten()).chain(blank).collect();
    let end = draft.count(shape.count(), &state, |position, state| {
        let (arrays, results) = state.split_at(arrays.len());
        let elements: Vec<Value> = arrays.iter().map(|x| x.at(0, position).reshape(&[])).collect();
        let given = position.draft.call(function, &elements).elements();
        let results = results.iter().zip(given);
        let results = results.map(|(all, one)| all.with_slice_at(0, position, one.reshape(&[1])));
        arrays.iter().copied().chain(results).collect()
    });
    let results: Vec<Value> = end[arrays.len()..].iter().map(|x| x.reshape(&shape.dims)).collect();
    draft.packed_like(function.result_shape(), &results)
}

/// Whether the function's ops can be applied to arrays just as they are.
pub fn is_elementwise(function: &Computation) -> bool {
    function.instructions().all(|(_, instruction)| {
        let op = &instruction.op;
        let is_plumbing = matches!(
            op,
            Op::Parameter { .. }
                | Op::Constant(_)
                | Op::Tuple
                | Op::GetTupleElement(_)
                | Op::Call
                | Op::Conditional
        );
        (is_plumbing || op.is_elementwise() || op.is_view())
            && instruction.shape.leaves().iter().all(|array| array.count() == 1)
            && instruction.regions.iter().all(|region| is_elementwise(region))
    })
}

fn on_arrays<'a>(
    draft: &'a Draft,
    function: &Computation,
    arguments: &[Value<'a>],
    dims: &[usize],
) -> Value<'a> {
    let mut values: Vec<Value> = Vec::new();
    for (_, instruction) in function.instructions() {
        let operands: Vec<Value> =
            instruction.operands.iter().map(|id| values[id.index()]).collect();
        let regions = &instruction.regions;
        values.push(match &instruction.op {
            Op::Parameter { index, .. } => arguments[*index],
            op @ Op::Constant(_) => draft.add(op.clone(), &[]).reshape(&[]).stretch(dims),
            Op::Call => on_arrays(draft, &regions[0], &operands, dims),
            // Every branch is computed, and each element takes its own.
            Op::Conditional => {
                let branch = |i: usize| on_arrays(draft, &regions[i], &operands[i + 1..], dims);
                let (selector, last) = (operands[0], regions.len() - 1);
                (0..last).fold(branch(last), |others, number| {
                    let is_pred = selector.dtype() == DType::Pred;
                    choose(
                        if is_pred { selector } else { selector.equal(number) },
                        branch(number),
                        others,
                    )
                })
            }
            view if view.is_view() => operands[0],
            op => draft.add(op.clone(), &operands),
        });
    }
    values[function.root().index()]
}

fn choose<'a>(pred: Value<'a>, yes: Value<'a>, no: Value<'a>) -> Value<'a> {
    let Shape::Tuple(_) = yes.shape() else { return pred.select(yes, no) };
    let pairs = yes.elements().into_iter().zip(no.elements());
    pred.draft.tuple(&pairs.map(|(yes, no)| choose(pred, yes, no)).collect::<Vec<_>>())
}
