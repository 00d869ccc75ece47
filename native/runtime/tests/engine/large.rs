//! Sizes that random graphs do not reach: several blocks, passes, parts and tasks.

use crate::harness::{Case, run};
use fastrand::Rng;
use rexla_hlo::{BinaryOp, DotAxes, GatherAxes, Id, Op, Padding, ScatterAxes, UnaryOp};
use rexla_runtime::Executable;
use rexla_scheduler::set_threads;
use rexla_tensor::{ArrayShape, DType, Dims, Scalar};
use std::sync::Arc;

fn integers(case: &mut Case, dtype: DType, dims: &[usize]) -> Id {
    let mut rng = Rng::with_seed(case.arguments.len() as u64);
    case.argument(
        ArrayShape::new(dtype, dims),
        std::iter::repeat_with(|| Scalar::Int(rng.i128(-3..=3))),
    )
}

/// `[m, k] × [k, n]`, with either operand stored transposed.
fn product(case: &mut Case, dtype: DType, [m, k, n]: [usize; 3], transposed: [bool; 2]) -> Id {
    let lhs = integers(case, dtype, &if transposed[0] { [k, m] } else { [m, k] });
    let rhs = integers(case, dtype, &if transposed[1] { [n, k] } else { [k, n] });
    let axes = DotAxes {
        lhs_contracting: Dims::from_slice(&[usize::from(!transposed[0])]),
        rhs_contracting: Dims::from_slice(&[usize::from(transposed[1])]),
        ..DotAxes::default()
    };
    case.add(Op::Dot(Box::new(axes)), &[lhs, rhs])
}

fn sum(case: &mut Case, x: Id, axes: &[usize]) -> Id {
    case.add(Op::Reduce { combiner: BinaryOp::Add, axes: axes.into() }, &[x])
}

#[test]
fn products_in_every_layout_with_an_epilogue() {
    let sizes = [
        [13, 1100, 70],
        [530, 9, 77],
        [20, 30, 700],
        [1, 4200, 35],
        [7, 50, 1801],
        [600, 70, 1],
        [3, 700, 1403],
        [1, 801, 700],
        [2000, 3, 3],
    ];
    for (sizes, dtype) in
        sizes.into_iter().flat_map(|s| [DType::F32, DType::F64, DType::S16].map(|t| (s, t)))
    {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            let mut case = Case::new();
            let (product, bias) = (
                product(&mut case, dtype, sizes, transposed),
                integers(&mut case, dtype, &sizes[2..]),
            );
            let biased = case.builder.add_broadcasting(
                Op::Binary(BinaryOp::Subtract),
                &[product, bias],
                &[1],
            );
            case.check(&[biased.unwrap()], &format!("{dtype} {sizes:?} {transposed:?}"));
        }
    }
}

#[test]
fn some_rows_of_a_product() {
    for transposed in [[false, false], [true, true]] {
        let mut case = Case::new();
        let product = product(&mut case, DType::F32, [24, 50, 7], transposed);
        let sequences = case.add(Op::Reshape([3, 8, 7][..].into()), &[product]);
        let [starts, limits, strides] = [[1, 2, 0], [3, 8, 7], [1, 4, 1]].map(|x| x[..].into());
        let rows = case.add(Op::Slice { starts, limits, strides }, &[sequences]);
        case.check(&[rows], &format!("{transposed:?}"));
    }
}

#[test]
fn reductions_over_long_and_leading_axes() {
    let shapes: [(&[usize], &[usize]); 6] = [
        (&[600_001], &[0]),
        (&[3, 70_001], &[1]),
        (&[300, 2500], &[0]),
        (&[2, 100_003, 3], &[1]),
        (&[17_000, 33], &[0]),
        (&[90, 50, 70], &[0, 2]),
    ];
    for (dims, axes) in shapes {
        let mut case = Case::new();
        let x = integers(&mut case, DType::F32, dims);
        let magnitudes = case.add(Op::Unary(UnaryOp::Abs), &[x]);
        let total = sum(&mut case, magnitudes, axes);
        case.check(&[total, magnitudes], &format!("{dims:?} over {axes:?}"));
    }
}

#[test]
fn transposes_of_every_width() {
    for dtype in [DType::U8, DType::F16, DType::F32, DType::F64, DType::C128] {
        for order in [[0, 2, 1], [2, 1, 0], [1, 2, 0], [1, 0, 2]] {
            let mut case = Case::new();
            let x = integers(&mut case, dtype, &[9, 211, 83]);
            let transposed = case.add(Op::Transpose(order[..].into()), &[x]);
            case.check(&[transposed], &format!("{dtype} {order:?}"));
        }
    }
}

#[test]
fn inexact_sums_have_the_same_bits_on_any_number_of_threads() {
    let mut case = Case::new();
    let mut results = Vec::new();
    for sizes in [[300, 1500, 400], [3, 900, 2000], [700, 64, 200]] {
        for transposed in [false, true] {
            let whole = product(&mut case, DType::F32, sizes, [false, transposed]);
            results.extend([&[0][..], &[1], &[0, 1]].map(|axes| sum(&mut case, whole, axes)));
        }
    }
    let (graph, mut arguments) = case.finish(&results);
    let mut rng = Rng::with_seed(1);
    for argument in &mut arguments {
        let fractions = std::iter::repeat_with(|| Scalar::Float(rng.f64() - 0.5));
        *argument =
            rexla_tensor::Literal::from_scalars(argument.shape().clone(), fractions).unwrap();
    }

    let executable = Arc::new(Executable::compile(&graph).unwrap());
    let [one, two, eight] = [1, 2, 8].map(|threads| {
        set_threads(threads).unwrap();
        run(&executable, &arguments).0
    });
    assert_eq!(one, two);
    assert_eq!(one, eight);
}

#[test]
fn a_long_row_is_sorted_in_buckets() {
    set_threads(3).unwrap();
    for (dtype, keep) in [
        (DType::F32, 50_001),
        (DType::S64, 50_001),
        (DType::U8, 3),
        (DType::F64, 20_000),
        (DType::F32, 100),
        (DType::S32, 1),
    ] {
        let mut case = Case::new();
        let x = integers(&mut case, dtype, &[50_001]);
        let sort = rexla_hlo::Sort { axis: 0, descending: keep % 2 == 0, keep, positions: true };
        let positions = case.add(Op::Sort(sort), &[x]);
        case.check(&[positions], &format!("{dtype}"));
    }
}

#[test]
fn a_left_operand_without_strides_is_gathered() {
    for (dims, columns) in [([30, 9, 7, 160], 70), ([2, 3, 40, 50], 1), ([2, 3, 5, 9], 40)] {
        for dtype in [DType::F32, DType::S32] {
            let mut case = Case::new();
            let lhs = integers(&mut case, dtype, &[dims[0], dims[2], dims[1], dims[3]]);
            let rhs = integers(&mut case, dtype, &[dims[2], dims[3], columns]);
            let (lhs_contracting, rhs_contracting) = ([1, 3][..].into(), [0, 1][..].into());
            let axes = DotAxes { lhs_contracting, rhs_contracting, ..DotAxes::default() };
            let product = case.add(Op::Dot(Box::new(axes)), &[lhs, rhs]);
            case.check(&[product], &format!("{dtype} {dims:?}"));
        }
    }
}

fn indices(case: &mut Case, count: usize, limit: i128) -> Id {
    let mut rng = Rng::with_seed(5);
    let values = std::iter::repeat_with(|| Scalar::Int(rng.i128(-2..limit + 2)));
    case.argument(ArrayShape::new(DType::S32, &[count, 1]), values)
}

/// At 8 MB, outputs go past the caches. Odd sizes leave them unaligned.
#[test]
fn outputs_that_are_streamed() {
    set_threads(3).unwrap();
    let (mut case, dims) = (Case::new(), [2100, 501]);
    let x = integers(&mut case, DType::F64, &dims);
    let (zero, rows) = (integers(&mut case, DType::F64, &[]), indices(&mut case, 2100, 2100));
    let square = case.add(Op::Binary(BinaryOp::Multiply), &[x, x]);
    let axes = GatherAxes {
        index_vector_dim: 1,
        slice_sizes: [1, 501][..].into(),
        offset_dims: [1][..].into(),
        collapsed_slice_dims: [0][..].into(),
        start_index_map: [0][..].into(),
    };
    let results = [
        case.add(Op::Binary(BinaryOp::Subtract), &[square, x]),
        case.add(Op::Pad([(1, 2, 0), (3, -1, 0)].map(Padding::from).into()), &[x, zero]),
        case.add(Op::Gather(Box::new(axes)), &[x, rows]),
        case.add(Op::Concatenate(0), &[x, square]),
        case.add(Op::Transpose([1, 0][..].into()), &[x]),
    ];
    case.check(&results, "streamed");
}

#[test]
fn blocks_are_copied_in_several_tasks() {
    set_threads(3).unwrap();
    for dims in [[70, 300, 1], [40, 200, 3], [30, 50, 40]] {
        let mut case = Case::new();
        let [x, y, zero] =
            [&dims[..], &dims, &[]].map(|dims| integers(&mut case, DType::S32, dims));
        let padding = [(-1, 1, 1), (2, 0, 0), (1, 1, 0)].map(Padding::from).into();
        let mut results = vec![case.add(Op::Pad(padding), &[x, zero])];
        results.extend((0..3).map(|axis| case.add(Op::Concatenate(axis), &[x, y])));
        case.check(&results, &format!("{dims:?}"));
    }
}

#[test]
fn a_sum_whose_parts_take_several_waves() {
    let (rows, columns, mut case) = (90_000_001_u64, 7, Case::new());
    let shape = ArrayShape::new(DType::U32, &[rows as usize, columns]);
    let x = case.argument(ArrayShape::new(DType::U32, &[columns]), (1..).map(Scalar::Int));
    let x = case.add(Op::Broadcast { dims: shape.dims.clone(), axes: [1][..].into() }, &[x]);
    let row = case.add(Op::Iota { shape, axis: 0 }, &[]);
    let terms = case.add(Op::Binary(BinaryOp::Multiply), &[row, x]);
    let sums = case.add(Op::Reduce { combiner: BinaryOp::Add, axes: [0][..].into() }, &[terms]);
    let (graph, arguments) = case.finish(&[sums]);
    let (results, _) = run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments);
    let expected = (1..=7).map(|x| Scalar::Int(((rows * (rows - 1) / 2 * x) as u32).into()));
    assert!(results[0].scalars().eq(expected));
}

#[test]
fn threads_share_a_scatter_and_keep_its_order() {
    set_threads(3).unwrap();
    for (width, combiner) in
        [(40, None), (40, Some(BinaryOp::Add)), (1, None), (1, Some(BinaryOp::Max))]
    {
        let mut case = Case::new();
        let [table, updates] =
            [500, 9000].map(|rows| integers(&mut case, DType::F32, &[rows, width]));
        let axes = Box::new(ScatterAxes {
            index_vector_dim: 1,
            update_window_dims: [1][..].into(),
            inserted_window_dims: [0][..].into(),
            scatter_dims_to_operand_dims: [0][..].into(),
        });
        let rows = indices(&mut case, 9000, 500);
        let result = case.add(Op::Scatter { axes, combiner }, &[table, rows, updates]);
        case.check(&[result], &format!("{width} {combiner:?}"));
    }
}
