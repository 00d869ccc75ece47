//! Loops that slice and update rows, as a scan does, with arrays in registers and outside them.

use crate::generator::counter_below;
use crate::harness::Case;
use rexla_hlo::{BinaryOp, Id, Op};
use rexla_tensor::{ArrayShape, DType, Scalar};
use std::sync::Arc;

/// Past both ends of the arrays, and too many to unroll.
const TURNS: [i128; 2] = [-3, 24];
const ROWS: usize = 20;

/// A body that copies row `turn` of one array, plus a running sum, into that row of the other.
fn scan(case: &mut Case, [source, target]: [Id; 2], index_type: DType) -> Id {
    let width = case.builder[source].array().dims[1];
    let sum = case.argument(ArrayShape::new(DType::S32, &[1, width]), []);
    let first = case.builder.scalar(DType::S32, Scalar::Int(TURNS[0])).unwrap();
    let initial = case.add(Op::Tuple, &[first, source, target, sum]);
    let state = case.builder[initial].shape.clone();

    let mut body = Case::new();
    let parameter = body.builder.parameter(0, state.clone()).unwrap();
    let [turn, source, target, sum] =
        [0, 1, 2, 3].map(|index| body.add(Op::GetTupleElement(index), &[parameter]));
    let starts = [
        body.add(Op::Convert(index_type), &[turn]),
        body.builder.scalar(index_type, Scalar::Int(0)).unwrap(),
    ];
    let row = body.add(Op::DynamicSlice([1, width][..].into()), &[source, starts[0], starts[1]]);
    let sum = body.add(Op::Binary(BinaryOp::Add), &[sum, row]);
    let target = body.add(Op::DynamicUpdateSlice, &[target, sum, starts[0], starts[1]]);
    let one = body.builder.scalar(DType::S32, Scalar::Int(1)).unwrap();
    let turn = body.add(Op::Binary(BinaryOp::Add), &[turn, one]);

    let body = Arc::new(body.finish(&[turn, source, target, sum]).0);
    let regions = vec![counter_below(TURNS[1], &state), body];
    case.builder.add_with_regions(Op::While, &[initial], regions).unwrap()
}

#[test]
fn rows_are_clamped_and_shared_arrays_stay_apart() {
    for index_type in [DType::S8, DType::S32, DType::U32, DType::S64, DType::U64] {
        for (width, is_shared) in
            [1, 3, 67, 1000, 1100].into_iter().flat_map(|width| [(width, false), (width, true)])
        {
            let (mut case, shape) = (Case::new(), ArrayShape::new(DType::S32, &[ROWS, width]));
            let given = case.argument(shape, (1..).map(Scalar::Int));
            let doubled = case.add(Op::Binary(BinaryOp::Add), &[given, given]);
            let source = if is_shared { doubled } else { given };
            let state = scan(&mut case, [source, doubled], index_type);
            case.check(&[state, given], &format!("{index_type} {width} {is_shared}"));
        }
    }
}
