//! Kernels that are cut for more threads than the host has give one thread's bits.
//!
//! A recording has them cut so. There is one at a time in a process, so these tests have their own.

#[expect(dead_code, reason = "the engine's tests use the rest")]
#[path = "engine/harness.rs"]
mod harness;

use fastrand::Rng;
use harness::{Case, run, run_in};
use rexla_compose::{Value, compose};
use rexla_hlo::{BinaryOp, Convolution, DotAxes, Id, Op, Padding, ScaledDot, ScatterAxes, UnaryOp};
use rexla_runtime::{Executable, Run, TimeSlice};
use rexla_scheduler::simulation::{Recording, Timings};
use rexla_tensor::DType::{self, *};
use rexla_tensor::{ArrayShape, Buffer, Literal, Scalar};
use std::sync::{Arc, Mutex};

/// Only one test may run anything during a recording.
static TURN: Mutex<()> = Mutex::new(());

/// Gives the number of tasks for each number of threads.
fn check<const N: usize>(case: Case, result: Id, threads: [usize; N], context: &str) -> [usize; N] {
    compare(case, result, threads, context).1.map(|timings| timings.tasks())
}

/// Gives the results, and a recording for each number of threads.
fn compare<const N: usize>(
    case: Case,
    result: Id,
    threads: [usize; N],
    context: &str,
) -> (Vec<Literal>, [Timings; N]) {
    let _turn = rexla_scheduler::lock(&TURN);
    let (graph, arguments) = case.finish(&[result]);
    let executable = Arc::new(Executable::compile(&graph).unwrap());
    let cut_for = |threads| {
        let recording = Recording::start(threads).unwrap();
        // A pause drops the weights that were packed for the next step.
        let (results, _) = run_in(TimeSlice::UNLIMITED, &executable, &arguments).unwrap();
        (results, recording.finish())
    };
    let (expected, _) = cut_for(1);
    let timings = threads.map(|threads| {
        let (results, timings) = cut_for(threads);
        assert!(results == expected, "{context}, on {threads} threads");
        timings
    });
    let _recording = Recording::start(threads[N - 1]).unwrap();
    assert!(run(&executable, &arguments).0 == expected, "{context}, with pauses");
    (expected, timings)
}

#[derive(Clone, Copy, Debug)]
enum Epilogue {
    None,
    BiasAndResidual,
    WholeRows,
}

/// `types` are those of the rows, the weights and the sums.
fn dense(
    types: [DType; 3],
    sizes: [usize; 3],
    is_transposed: bool,
    epilogue: Epilogue,
) -> (Case, Id) {
    let ([m, k, n], mut case) = (sizes, Case::new());
    let arguments = [
        case.fractions(types[0], &[m, k]),
        case.fractions(types[1], &if is_transposed { [n, k] } else { [k, n] }),
        case.fractions(types[2], &[n]),
        case.fractions(types[2], &[m, n]),
    ];
    let result = compose(&mut case.builder, "dense", &arguments, |_, x: &[Value]| {
        let weights = x[1].convert(types[2]);
        let sums = x[0].convert(types[2]).dot(if is_transposed {
            weights.transpose([1, 0])
        } else {
            weights
        });
        match epilogue {
            Epilogue::None => sums,
            Epilogue::BiasAndResidual => sums + x[2].broadcast(&[m, n], &[1]) + x[3],
            Epilogue::WholeRows => sums - sums.reduce(BinaryOp::Add, &[1]).broadcast(&[m, n], &[0]),
        }
    });
    (case, result.unwrap())
}

#[test]
fn matmuls_of_every_type_and_epilogue() {
    let types = [
        [F32; 3],
        [F32; 3],
        [F64; 3],
        [C64; 3],
        [S32; 3],
        [F32, BF16, F32],
        [BF16, BF16, F32],
        [S8, S8, S32],
    ];
    let epilogues = [Epilogue::None, Epilogue::BiasAndResidual, Epilogue::WholeRows];
    for seed in 0..48 {
        let mut rng = Rng::with_seed(seed as u64);
        let sizes = match seed / 24 {
            0 => [rng.usize(33..50), rng.usize(1600..2500), rng.usize(100..300)],
            _ => [rng.usize(90..260), rng.usize(100..900), rng.usize(60..400)],
        };
        let (types, is_transposed, epilogue) = (types[seed % 8], rng.bool(), epilogues[seed % 3]);
        let (case, result) = dense(types, sizes, is_transposed, epilogue);
        check(
            case,
            result,
            [3, 16, 64],
            &format!("{types:?} {sizes:?} {is_transposed} {epilogue:?}"),
        );
    }
}

#[test]
fn a_small_result_of_many_terms_has_several_tasks_for_each_thread() {
    for sizes in [[196, 1024, 256], [784, 512, 128], [49, 4608, 256]] {
        let (case, result) = dense([F32; 3], sizes, true, Epilogue::BiasAndResidual);
        let [tasks] = check(case, result, [16], &format!("{sizes:?}"));
        assert!(tasks >= 3 * 16, "{tasks} for {sizes:?}");
    }
}

#[test]
fn a_few_rows_in_parts_have_a_task_for_each_thread() {
    let epilogues = [Epilogue::None, Epilogue::BiasAndResidual, Epilogue::WholeRows];
    let sizes = [[8, 768, 3072], [5, 1500, 1001], [20, 2600, 530], [2, 4000, 700], [12, 3000, 300]];
    for (sizes, epilogue) in sizes.into_iter().zip(epilogues.into_iter().cycle()) {
        let (case, result) = dense([F32; 3], sizes, false, epilogue);
        let [_, tasks, _] = check(case, result, [3, 16, 64], &format!("{sizes:?}"));
        assert!(tasks >= 12, "{tasks} for {sizes:?}");
    }
}

#[test]
fn a_scatter_of_large_windows() {
    for (window, combiner) in [
        ([38, 30, 21], Some(BinaryOp::Add)),
        ([17, 36, 50], None),
        ([40, 35, 50], Some(BinaryOp::Max)),
    ] {
        let mut case = Case::new();
        let array = case.fractions(F32, &[40, 36, 50]);
        let updates = case.fractions(F32, &[4, window[0], window[1], window[2]]);
        // They overlap, and one is out of range.
        let starts = [0, 0, 0, 2, 0, 0, 39, 0, 0, 0, 1, 0].map(Scalar::Int);
        let starts = case.argument(ArrayShape::new(S32, &[4, 3]), starts);
        let axes = Box::new(ScatterAxes {
            index_vector_dim: 1,
            update_window_dims: [1, 2, 3][..].into(),
            inserted_window_dims: [][..].into(),
            scatter_dims_to_operand_dims: [0, 1, 2][..].into(),
        });
        let result = case.add(Op::Scatter { axes, combiner }, &[array, starts, updates]);
        let [_, _, tasks] = check(case, result, [2, 7, 16], &format!("{window:?}"));
        assert!(tasks >= 16, "{tasks} for {window:?}");
    }
}

#[test]
fn a_scatter_of_narrow_rows_into_an_array_that_no_cache_holds() {
    const ROWS: usize = 1 << 22;
    const UPDATES: usize = 140_001;
    let add = Some(BinaryOp::Add);
    for (width, combiner) in [(1, None), (1, add), (3, add), (4, add)] {
        // Many meet, some are out of range, and the first are in order, so one thread takes whole batches.
        let mut rng = Rng::with_seed(width as u64);
        let places = Vec::from_iter((0..9000).map(|_| rng.i128(-50_000..ROWS as i128 + 50_000)));
        let random = std::iter::repeat_with(|| places[rng.usize(..places.len())]);
        let rows = Vec::from_iter((0..1000).chain(random).take(UPDATES));
        // Their sums round, so the order shows.
        let values = Vec::from_iter((0..UPDATES * width).map(|at| (at as f64).sqrt()));
        let mut expected = vec![1.0; ROWS * width];
        for (&row, update) in rows.iter().zip(values.chunks(width)) {
            let own = usize::try_from(row).ok().and_then(|row| expected.chunks_mut(width).nth(row));
            for (old, new) in own.into_iter().flatten().zip(update) {
                *old = if combiner.is_some() { *old + new } else { *new };
            }
        }

        let mut case = Case::new();
        let one = case.argument(ArrayShape::new(F64, &[]), [Scalar::Int(1)]);
        let dims = [ROWS, width][..].into();
        let operands = [
            case.add(Op::Broadcast { dims, axes: Default::default() }, &[one]),
            case.argument(ArrayShape::new(S32, &[UPDATES, 1]), rows.into_iter().map(Scalar::Int)),
            case.argument(
                ArrayShape::new(F64, &[UPDATES, width]),
                values.into_iter().map(Scalar::Float),
            ),
        ];
        let axes = Box::new(ScatterAxes {
            index_vector_dim: 1,
            update_window_dims: [1][..].into(),
            inserted_window_dims: [0][..].into(),
            scatter_dims_to_operand_dims: [0][..].into(),
        });
        let result = case.add(Op::Scatter { axes, combiner }, &operands);
        let (results, _) = compare(case, result, [3, 16], &format!("{width}"));
        assert!(results[0].bytes() == bytemuck::cast_slice(&expected), "{width} {combiner:?}");
    }
}

#[test]
fn layers_whose_weights_are_packed_during_the_one_before() {
    // Two of a size could each be given the other's panels. Computed weights are not there early.
    for is_computed in [false, true] {
        let (mut case, sizes) = (Case::new(), [300, 256, 256, 256, 130]);
        let mut arguments = vec![case.fractions(F32, &[196, sizes[0]])];
        arguments.extend(sizes.windows(2).map(|dims| case.fractions(F32, dims)));
        let result = compose(&mut case.builder, "layers", &arguments, |_, x: &[Value]| {
            let second = if is_computed { x[2].dot(x[3]) } else { x[2] };
            [x[1], second, x[3], x[4]].into_iter().fold(x[0], |rows, weights| rows.dot(weights))
        });
        check(case, result.unwrap(), [4, 16, 64], &format!("computed: {is_computed}"));
    }
}

#[test]
fn threads_that_a_short_cache_leaves_idle_share_its_heads() {
    for (positions, heads, group) in [(133, 8, 4), (150, 7, 1)] {
        for (terms, summed) in [(64, 2), (positions, 0)] {
            let mut case = Case::new();
            let arguments = [[heads, group, terms], [positions, heads, 64]]
                .map(|dims| case.fractions(F32, &dims));
            let [lhs_batch, lhs_contracting, rhs_batch, rhs_contracting] =
                [0, 2, 1, summed].map(|axis| [axis][..].into());
            let axes = DotAxes { lhs_batch, lhs_contracting, rhs_batch, rhs_contracting };
            let product = case.add(Op::Dot(Box::new(axes)), &arguments);
            let [few, many] =
                check(case, product, [2, 16], &format!("{heads} heads, {terms} terms"));
            assert!(many > few, "{many} tasks for {heads} heads, {terms} terms");
        }
    }
}

#[test]
fn a_softmax_of_scores_runs_in_the_tasks_that_have_its_heads() {
    for (sequences, positions, heads, group) in [(1, 133, 8, 4), (2, 21, 7, 3), (3, 16, 40, 1)] {
        let mut case = Case::new();
        let arguments = [[sequences, heads, group, 64], [sequences, positions, heads, 64]]
            .map(|dims| case.fractions(F32, &dims));
        let [lhs_batch, lhs_contracting, rhs_batch, rhs_contracting] =
            [&[0, 1][..], &[3], &[0, 2], &[3]].map(Into::into);
        let axes = DotAxes { lhs_batch, lhs_contracting, rhs_batch, rhs_contracting };
        let scores = case.add(Op::Dot(Box::new(axes)), &arguments);
        let weights = compose(&mut case.builder, "weights", &[scores], |_, x| {
            x[0] / x[0].reduce(BinaryOp::Add, &[3]).broadcast(&x[0].dims(), &[0, 1, 2])
        });
        check(case, weights.unwrap(), [2, 5, 16, 64], &format!("{heads} heads at {positions}"));
    }
}

#[test]
fn causal_attention_in_shorter_tasks() {
    for [heads, queries, keys, size] in
        [[8, 128, 133, 64], [1, 200, 200, 40], [3, 30, 250, 7], [2, 90, 90, 12]]
    {
        let mut case = Case::new();
        let arguments =
            [queries, keys, keys].map(|count| case.fractions(F32, &[heads, count, size]));
        let result = compose(&mut case.builder, "attention", &arguments, |_, x| {
            let scores = x[0].matmul(x[1].transposed()) / 10_000;
            let [query, key] = scores.grid();
            let masked = scores.unless(key.greater(query + (keys - queries)), -1000);
            let weights = (masked - masked.reduce_keeping(BinaryOp::Max, 2)).unary(UnaryOp::Exp);
            (weights / weights.sum_keeping(2)).matmul(x[2])
        });
        check(case, result.unwrap(), [2, 16, 64], &format!("{heads} heads of {queries} queries"));
    }
}

/// Quantised matmuls of so many columns. They have the same rows, or each a copy of its own.
fn quantised(rows: usize, columns: &[usize], spec: ScaledDot, share_rows: bool) -> (Case, Id) {
    let (mut case, k) = (Case::new(), 512);
    let mut left =
        [(S8, k), (F32, k / 32)].map(|(dtype, terms)| case.fractions(dtype, &[rows, terms]));
    let copies = columns.iter().map(|_| {
        let copy = [0, 1].map(|at| case.arguments[at].clone());
        copy.map(|own| case.argument(own.shape().clone(), own.scalars()))
    });
    let mut products = Vec::new();
    for (&n, copy) in columns.iter().zip(Vec::from_iter(copies)) {
        left = if share_rows { left } else { copy };
        let weights = case.fractions(S8, &if spec.is_transposed { [n, k] } else { [k, n] });
        let scales = case.fractions(F32, &[n, k / 32]);
        let product = compose(
            &mut case.builder,
            "dense",
            &[left[0], left[1], weights, scales],
            |draft, x| {
                draft.add(Op::ScaledDot(spec), &[x[0], x[1], x[2], x[3].transposed()]) + n as i32
            },
        );
        products.push(product.unwrap());
    }
    let all = case.add(Op::Tuple, &products);
    (case, all)
}

#[test]
fn quantised_matmuls_of_the_same_rows_are_one_kernel_with_the_same_bits() {
    for (rows, is_transposed) in
        [(1, true), (2, true), (5, true), (70, true), (1, false), (9, false)]
    {
        for columns in [&[1030, 70, 260][..], &[300, 300]] {
            let spec = ScaledDot { is_transposed, nibbles: None, high_bits: 0, offset: 0 };
            let context = format!("{rows} rows by {columns:?}, transposed: {is_transposed}");
            let [apart, together] = [false, true].map(|share_rows| {
                let (case, result) = quantised(rows, columns, spec, share_rows);
                compare(case, result, [2, 7, 64], &context)
            });
            assert!(apart.0 == together.0, "{context}");
            let [apart, together] = [apart, together].map(|(_, timings)| timings[2].offers());
            assert!(together < apart, "{context}: {together} offers for {apart}");
        }
    }
}

#[test]
fn matmuls_in_bands_of_rows() {
    for sizes in [[255, 1100, 200], [257, 1100, 200], [389, 300, 1000], [643, 40, 2300]] {
        let (case, result) = dense([F32; 3], sizes, sizes[1] < 1000, Epilogue::BiasAndResidual);
        check(case, result, [2, 3, 5], &format!("{sizes:?}"));
    }
}

/// 3×3, with a bias.
fn convolve(case: &mut Case, images: Id, [side, channels, outputs]: [usize; 3]) -> Id {
    let spec = Convolution {
        input_order: [0, 3, 1, 2][..].into(),
        kernel_order: [3, 2, 0, 1][..].into(),
        output_order: [0, 3, 1, 2][..].into(),
        padding: vec![Padding { low: 1, high: 1, interior: 0 }; 2],
        strides: [1, 1][..].into(),
        kernel_dilations: [1, 1][..].into(),
        feature_groups: 1,
        batch_groups: 1,
        highest_precision: false,
    };
    let [weights, bias] =
        [&[3, 3, channels, outputs][..], &[outputs]].map(|dims| case.fractions(F32, dims));
    let sums = case.add(Op::Convolution(Box::new(spec)), &[images, weights]);
    let biased = compose(&mut case.builder, "biased", &[sums, bias], |_, x| {
        x[0] + x[1].broadcast(&[1, side, side, outputs], &[3])
    });
    biased.unwrap()
}

#[test]
fn winograd_with_pixels_of_its_own_and_shared_ones() {
    for sizes @ [side, channels, _] in [
        [14, 200, 130],
        [28, 100, 128],
        [45, 40, 64],
        [17, 33, 250],
        [75, 48, 48],
        [46, 50, 90],
        [28, 110, 160],
    ] {
        let mut case = Case::new();
        let images = case.fractions(F32, &[1, side, side, channels]);
        let result = convolve(&mut case, images, sizes);
        check(case, result, [3, 7, 16, 64], &format!("{sizes:?}"));
    }
}

#[test]
fn winograd_with_weights_that_are_transformed_during_the_layer_before() {
    // With a narrow last panel, several blocks of outputs, and several passes. Two have one size.
    for (side, channels) in
        [(56, &[64, 64, 64][..]), (47, &[33, 90, 45, 140]), (50, &[50, 301, 50])]
    {
        let mut case = Case::new();
        let images = case.fractions(F32, &[1, side, side, channels[0]]);
        let result = channels
            .windows(2)
            .fold(images, |images, sizes| convolve(&mut case, images, [side, sizes[0], sizes[1]]));
        let (_, [two, _, many, _]) =
            compare(case, result, [2, 5, 16, 64], &format!("{channels:?}"));
        assert_eq!(many.offers(), two.offers() + channels.len() - 1, "{channels:?}");
    }
}

#[test]
fn winograd_by_halves_of_its_points_keeps_an_infinity_in_its_place() {
    for sizes @ [side, channels, outputs] in [[14, 256, 256], [15, 210, 121], [18, 170, 100]] {
        let (mut case, mut rng) = (Case::new(), Rng::with_seed(1));
        let pixels = (0..).map(|at| Scalar::Float(if at == 5 { f64::INFINITY } else { rng.f64() }));
        let images = case.argument(ArrayShape::new(F32, &[1, side, side, channels]), pixels);
        let result = convolve(&mut case, images, sizes);
        let (results, [two, many @ ..]) =
            compare(case, result, [2, 4, 9, 16, 64], &format!("{sizes:?}"));
        let sums = bytemuck::cast_slice::<_, f32>(results[0].bytes());
        // Four pixels of the result read the corner.
        assert_eq!(sums.iter().filter(|sum| !sum.is_finite()).count(), 4 * outputs);
        // The pixels come before the matmuls, and the squares after them.
        assert!(many.iter().any(|own| own.offers() == two.offers() + 2), "{sizes:?}");
    }
}

#[test]
fn many_small_steps_between_weights_are_one_offer() {
    for (weights, steps, expected) in
        [(4 << 20, 60, [1, 60]), (4 << 20, 3, [0, 0]), (1 << 20, 60, [0, 0])]
    {
        let (mut case, _turn) = (Case::new(), rexla_scheduler::lock(&TURN));
        case.fractions(F32, &[weights]);
        let roots = Vec::from_iter((0..steps).map(|step| {
            let variances = case.fractions(F32, &[500 + step]);
            case.add(Op::Unary(UnaryOp::Sqrt), &[variances])
        }));
        let (graph, arguments) = case.finish(&roots);
        let executable = Arc::new(Executable::compile(&graph).unwrap());
        let bytes = Vec::from_iter(arguments.iter().map(Literal::bytes));
        let recording = Recording::start(16).unwrap();
        Run::<Buffer>::new(Arc::clone(&executable)).resume(&bytes, TimeSlice::UNLIMITED).unwrap();
        let timings = recording.finish();
        assert_eq!([timings.offers(), timings.tasks()], expected, "{weights}, {steps}");
        harness::compare(&graph, &graph, &arguments, "small steps", harness::same_bits);
    }
}
