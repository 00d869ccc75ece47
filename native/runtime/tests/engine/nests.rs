//! The loop compiler: random nests against the reference, and sums that nothing may disturb.

use crate::generator::{Generator, counter_below};
use crate::harness::{Case, run};
use crate::matmuls::integers;
use crate::random_graphs::seeds;
use fastrand::Rng;
use rexla_compose::compose;
use rexla_hlo::{BinaryOp, Id, Op, UnaryOp, other_axes};
use rexla_runtime::Executable;
use rexla_scheduler::set_threads;
use rexla_tensor::{ArrayShape, DType, Literal, Scalar};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

fn check_nests(seed: u64, steps: usize, elements: usize) {
    let mut generator = Generator::new(seed);
    let results = generator.grow_nests(2 + seed as usize % steps, elements);
    let check = || generator.case.check(&results, &format!("seed {seed}"));
    assert!(catch_unwind(AssertUnwindSafe(check)).is_ok(), "seed {seed} failed");
}

#[test]
fn small_nests_match_the_reference() {
    seeds().for_each(|seed| check_nests(seed, 14, [30, 200, 1000][seed as usize % 3]));
}

#[test]
fn nests_of_several_tasks_match_the_reference() {
    set_threads(3).unwrap();
    seeds().step_by(41).for_each(|seed| check_nests(seed, 6, 200_000));
}

/// The bits of a sum of fractions, in a graph whose other results `surround` makes.
fn sum_among(
    shape: &ArrayShape,
    axes: &[usize],
    surround: impl Fn(&mut Case, [Id; 2]) -> Vec<Id>,
) -> Literal {
    let (mut case, mut rng) = (Case::new(), Rng::with_seed(7));
    let x = case.argument(shape.clone(), std::iter::repeat_with(|| Scalar::Float(rng.f64())));
    let sum = case.add(Op::Reduce { combiner: BinaryOp::Add, axes: axes.into() }, &[x]);
    let results = [vec![sum], surround(&mut case, [x, sum])].concat();
    let (graph, arguments) = case.finish(&results);
    run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments).0.remove(0)
}

fn unrelated_loop(case: &mut Case) -> Id {
    let zero = case.argument(ArrayShape::new(DType::S32, &[]), []);
    let initial = case.add(Op::Tuple, &[zero]);
    let (state, mut body) = (case.builder[initial].shape.clone(), Case::new());
    let parameter = body.builder.parameter(0, state.clone()).unwrap();
    let count = body.add(Op::GetTupleElement(0), &[parameter]);
    let one = body.builder.scalar(DType::S32, Scalar::Int(1)).unwrap();
    let next = body.add(Op::Binary(BinaryOp::Add), &[count, one]);
    let regions = vec![counter_below(3, &state), Arc::new(body.finish(&[next]).0)];
    case.builder.add_with_regions(Op::While, &[initial], regions).unwrap()
}

#[test]
fn a_sum_has_the_same_bits_whatever_else_the_function_holds() {
    let lengths = [2, 8, 9, 33, 63, 64, 1000, 1024, 1025, 70_000];
    let layouts = lengths.into_iter().flat_map(|length| {
        let rows = (200_000 / length).min(37);
        [(vec![length], 0), (vec![rows, length], 1), (vec![length, 3], 0), (vec![length, rows], 0)]
    });
    for ((dims, axis), dtype) in layouts.flat_map(|x| [(x.clone(), DType::F32), (x, DType::F64)]) {
        let (shape, axes) = (ArrayShape::new(dtype, &dims), [axis]);
        let alone = sum_among(&shape, &axes, |_, _| vec![]);
        let beside_a_loop = sum_among(&shape, &axes, |case, _| vec![unrelated_loop(case)]);
        let beside_siblings = sum_among(&shape, &axes, |case, [x, _]| {
            let greatest = Op::Reduce { combiner: BinaryOp::Max, axes: axes[..].into() };
            vec![case.add(greatest, &[x]), case.add(Op::Unary(UnaryOp::Negate), &[x])]
        });
        let under_a_reader = sum_among(&shape, &axes, |case, operands| {
            let (divide, kept) = (Op::Binary(BinaryOp::Divide), other_axes(dims.len(), &axes));
            vec![case.builder.add_broadcasting(divide, &operands, &kept).unwrap()]
        });
        for (number, sum) in [beside_a_loop, beside_siblings, under_a_reader].iter().enumerate() {
            assert!(*sum == alone, "{shape} along {axis} differs in surroundings {number}");
        }
    }
}

/// Each count of rows leaves another remainder, in a nest of its own and behind a matmul.
#[test]
fn short_rows_side_by_side_match_the_reference() {
    set_threads(3).unwrap();
    for (dtype, length) in [
        (DType::F32, 9),
        (DType::F32, 16),
        (DType::F32, 23),
        (DType::F32, 32),
        (DType::F64, 11),
        (DType::S32, 12),
    ] {
        for rows in [2, 3, 4, 7, 9, 22, 4099] {
            let mut case = Case::new();
            let arguments = [[rows, length], [rows, 40], [40, length]]
                .map(|dims| integers(&mut case, dtype, &dims));
            let results = [false, true].map(|is_fed| {
                let result = compose(&mut case.builder, "centred", &arguments, |_, x| {
                    let x = if is_fed { x[1].dot(x[2]) } else { x[0] * x[0] + x[0] };
                    let shifted = x - x.reduce(BinaryOp::Max, &[1]).broadcast(&x.dims(), &[0]);
                    shifted * shifted.reduce(BinaryOp::Add, &[1]).broadcast(&x.dims(), &[0])
                });
                result.unwrap()
            });
            case.check(&results, &format!("{rows} rows of {length} {dtype}"));
        }
    }
}

/// The fusion pass frees the traces of the groups that nothing can join any more.
#[test]
fn a_sibling_joins_across_hundreds_of_other_fusions() {
    let mut case = Case::new();
    let [x, mut chain] = [[50, 60], [8, 8]].map(|dims| integers(&mut case, DType::S32, &dims));
    let reduce = |combiner| Op::Reduce { combiner, axes: [1][..].into() };
    let first = case.add(reduce(BinaryOp::Add), &[x]);
    for link in 0..300 {
        chain = case.add(Op::Scan { combiner: BinaryOp::Add, axis: link % 2 }, &[chain]);
    }
    let results = [first, chain, case.add(reduce(BinaryOp::Max), &[x])];
    let root = case.add(Op::Tuple, &results);
    let executable = Executable::compile(&case.builder.clone().build(root).unwrap()).unwrap();
    let bodies =
        Vec::from_iter(executable.computation().instructions().flat_map(|(_, own)| &own.regions));
    assert_eq!(bodies.len(), 301);
    // The links have two bodies between them.
    assert_eq!(HashSet::<_>::from_iter(bodies.into_iter().map(Arc::as_ptr)).len(), 3);
    case.check(&results, "siblings");
}
