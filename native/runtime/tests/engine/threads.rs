//! What is cut up only so that threads can share it, and what stops a kernel that cannot be.

use crate::harness::{Case, run};
use fastrand::Rng;
use rexla_hlo::{ArgReduce, BinaryOp, Builder, Id, Op, ScatterAxes, Sort, UnaryOp};
use rexla_runtime::Executable;
use rexla_scheduler::{Job, Kind, set_threads};
use rexla_tensor::{ArrayShape, DType, Scalar, Shape};
use std::sync::{Arc, mpsc};

fn drawn(case: &mut Case, dtype: DType, dims: &[usize], draw: fn(&mut Rng) -> Scalar) -> Id {
    let mut rng = Rng::with_seed(case.arguments.len() as u64);
    case.argument(ArrayShape::new(dtype, dims), std::iter::repeat_with(|| draw(&mut rng)))
}

/// Sums of these are exact in any order, and they tie often.
fn small(rng: &mut Rng) -> Scalar {
    Scalar::Int(rng.i128(-3..=3))
}

fn with_a_few_nans(rng: &mut Rng) -> Scalar {
    Scalar::Float(if rng.u32(..60_000) == 0 { f64::NAN } else { rng.f64() })
}

const LONG_ROWS: [(&[usize], usize); 4] =
    [(&[1 << 17], 0), (&[2064 * 64], 0), (&[2, 140_001], 1), (&[131_075, 2], 0)];

#[test]
fn an_argmax_of_a_long_row_keeps_its_rules_for_ties_and_nans() {
    set_threads(3).unwrap();
    for (dims, axis) in LONG_ROWS.into_iter().chain([(&[1 << 16][..], 0)]) {
        let (mut case, mut results) = (Case::new(), Vec::new());
        for (dtype, draw) in [(DType::S16, small as fn(&mut _) -> _), (DType::F32, with_a_few_nans)]
        {
            let x = drawn(&mut case, dtype, dims, draw);
            for [greatest, last_tie_wins] in [[true, false], [true, true], [false, true]] {
                let arg = ArgReduce { greatest, last_tie_wins, axis, index_type: DType::U32 };
                results.push(case.add(Op::ArgReduce(arg), &[x]));
            }
        }
        case.check(&results, &format!("{dims:?}"));
    }
}

#[test]
fn a_scan_of_a_long_row_goes_by_blocks() {
    set_threads(3).unwrap();
    for (dims, axis) in LONG_ROWS {
        let mut case = Case::new();
        let [x, y] = [DType::F32, DType::S8].map(|dtype| drawn(&mut case, dtype, dims, small));
        let z = drawn(&mut case, DType::F64, dims, with_a_few_nans);
        let results = [(x, BinaryOp::Add), (y, BinaryOp::Add), (z, BinaryOp::Max)]
            .map(|(x, combiner)| case.add(Op::Scan { combiner, axis }, &[x]));
        case.check(&results, &format!("{dims:?}"));
    }
}

#[test]
fn a_running_sum_of_positive_numbers_never_falls() {
    let mut case = Case::new();
    let x = drawn(&mut case, DType::F32, &[300_001], |rng| Scalar::Float(rng.f64().powi(40)));
    let sums = case.add(Op::Scan { combiner: BinaryOp::Add, axis: 0 }, &[x]);
    let (graph, arguments) = case.finish(&[sums]);
    let (results, _) = run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments);
    assert!(results[0].scalars().map(Scalar::to_f64).is_sorted());
}

fn scatter(case: &mut Case, [table, updates]: [Id; 2], count: usize, combiner: BinaryOp) -> Id {
    let axes = Box::new(ScatterAxes {
        index_vector_dim: 1,
        update_window_dims: [1][..].into(),
        inserted_window_dims: [0][..].into(),
        scatter_dims_to_operand_dims: [0][..].into(),
    });
    // Some are out of range, and the last rows get none.
    let rows = drawn(case, DType::S32, &[count, 1], |rng| Scalar::Int(rng.i128(-2..90)));
    case.add(Op::Scatter { axes, combiner: Some(combiner) }, &[table, rows, updates])
}

#[test]
fn a_scatter_of_many_updates_goes_by_parts() {
    set_threads(3).unwrap();
    for (count, width) in [(29_000, 1), (30_001, 1), (70_003, 3), (20_001, 9)] {
        let (mut case, mut results) = (Case::new(), Vec::new());
        for (dtype, combiner) in
            [(DType::F32, BinaryOp::Add), (DType::U8, BinaryOp::Add), (DType::F64, BinaryOp::Min)]
        {
            let table = drawn(&mut case, dtype, &[100, width], |_| Scalar::Float(-0.0));
            let updates =
                drawn(&mut case, dtype, &[count, width], |rng| Scalar::Int(rng.i128(1..4)));
            results.push(scatter(&mut case, [table, updates], count, combiner));
        }
        case.check(&results, &format!("{count} of {width}"));
    }
}

#[test]
fn no_bit_depends_on_how_many_threads_share() {
    let mut case = Case::new();
    let [table, long] = [100, 200_001].map(|rows| case.fractions(DType::F32, &[rows, 1]));
    let mut results = vec![
        scatter(&mut case, [table, long], 200_001, BinaryOp::Add),
        case.add(Op::Scan { combiner: BinaryOp::Add, axis: 0 }, &[long]),
    ];
    // These need nothing of each other, and none can use many threads.
    for size in [3000, 5000, 7000, 9000] {
        let x = case.fractions(DType::F32, &[size]);
        let sort = Sort { axis: 0, descending: false, keep: size, positions: false };
        results.push(case.add(Op::Sort(sort), &[x]));
    }
    let one = case.check_on_threads(&results, &[1, 2, 7, 64]);
    assert!(one[2..].iter().all(|row| row.scalars().map(Scalar::to_f64).is_sorted()));
}

#[test]
fn a_fold_that_would_take_days_makes_way_and_stops() {
    let (mut step, scalar) = (Builder::new("step"), Shape::array(DType::F32, &[]));
    let operands = [0, 1].map(|index| step.parameter(index, scalar.clone()).unwrap());
    let difference = step.add(Op::Binary(BinaryOp::Subtract), &operands).unwrap();
    let next = step.add(Op::Unary(UnaryOp::Tanh), &[difference]).unwrap();

    let mut case = Case::new();
    let x = drawn(&mut case, DType::F32, &[], small);
    let dims = [1 << 23, 1 << 23][..].into();
    let all = case.add(Op::Broadcast { dims, axes: Default::default() }, &[x]);
    let regions = vec![Arc::new(step.build(next).unwrap())];
    let fold = case.builder.add_with_regions(Op::Fold([0, 1][..].into()), &[all, x], regions);
    let (graph, arguments) = case.finish(&[fold.unwrap()]);
    let executable = Arc::new(Executable::compile(&graph).unwrap());

    // With fewer threads than these, the last begins only if the others make way.
    let (sender, events) = mpsc::channel();
    let start = |_| {
        let (job, own) = (Job::default(), (executable.clone(), arguments.clone(), sender.clone()));
        job.start(Kind::LongStep, move || {
            own.2.send("begun").unwrap();
            run(&own.0, &own.1);
            own.2.send("ended").ok().and(None)
        });
        job
    };
    let jobs: Vec<Job> = (0..9).map(start).collect();
    assert!(events.iter().take(9).all(|event| event == "begun"));
    jobs.iter().for_each(|job| drop(job.cancel()));
    drop(sender);
    assert_eq!(events.iter().count(), 0);
}
