//! Ops that apply a function to single elements. Several arrays are taken as one array of lists.

use crate::array::Array;
use crate::arrays;
use ndarray::{ArrayD, Axis};
use rexla_hlo::Op;
use rexla_tensor::Scalar;

type Lists = ArrayD<Vec<Scalar>>;

pub fn apply(
    op: &Op,
    operands: &[&Array],
    mut function: impl FnMut(Vec<Scalar>) -> Vec<Scalar>,
) -> Lists {
    let (first, second) = operands.split_at(operands.len() / 2);
    match op {
        Op::Map => zip(operands).mapv(function),
        Op::Fold(axes) => {
            let initial = second.iter().map(|x| x[[]]).collect();
            arrays::fold(&zip(first), axes, initial, |total, x| function([total, x].concat()))
        }
        Op::ScanWith(axis) => {
            let mut result = zip(first);
            for lane in result.lanes_mut(Axis(*axis)) {
                let mut accumulators: Vec<Scalar> = second.iter().map(|x| x[[]]).collect();
                for elements in lane {
                    accumulators = function([&*accumulators, elements].concat());
                    elements.clone_from(&accumulators);
                }
            }
            result
        }
        Op::ScatterWith(axes) => {
            let (mut result, updates) = (zip(first), zip(&second[1..]));
            for (to, from) in arrays::scattered(first[0], second[0], second[1], axes) {
                result[&to] = function([&*result[&to], &updates[from]].concat());
            }
            result
        }
        Op::SortBy(axis) => {
            let mut less = |a: &[Scalar], b: &[Scalar]| {
                function(a.iter().zip(b).flat_map(|(&a, &b)| [a, b]).collect()) == [Scalar::Int(1)]
            };
            let mut result = zip(operands);
            for mut lane in result.lanes_mut(Axis(*axis)) {
                let mut sorted = lane.to_vec();
                sorted.sort_by(|a, b| less(b, a).cmp(&less(a, b)));
                lane.iter_mut().zip(sorted).for_each(|(out, list)| *out = list);
            }
            result
        }
        _ => unreachable!("{} applies no function", op.name()),
    }
}

fn zip(arrays: &[&Array]) -> Lists {
    Lists::from_shape_fn(arrays[0].shape(), |index| arrays.iter().map(|x| x[&index]).collect())
}
