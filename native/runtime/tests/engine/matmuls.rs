//! What the passes make of matmuls: computed operands, narrow integers, and attention.

use crate::harness::{Case, run};
use fastrand::Rng;
use rexla_compose::{Value, compose};
use rexla_hlo::{BinaryOp, Computation, DotAxes, Id, Op, UnaryOp};
use rexla_runtime::{Detail, Executable, explain};
use rexla_scheduler::set_threads;
use rexla_tensor::DType::{self, *};
use rexla_tensor::{ArrayShape, Scalar};
use rexla_vector::Target;
use std::sync::Arc;

pub fn integers(case: &mut Case, dtype: DType, dims: &[usize]) -> Id {
    let mut rng = Rng::with_seed(case.arguments.len() as u64);
    case.argument(
        ArrayShape::new(dtype, dims),
        std::iter::repeat_with(|| Scalar::Int(rng.i128(-3..=3))),
    )
}

pub fn explained(case: &Case, result: Id) -> String {
    let graph: Computation = case.builder.clone().build(result).unwrap();
    explain(&graph, Detail::Nest, Target::of_host()).unwrap()
}

fn footprint(case: &Case, result: Id) -> usize {
    Executable::compile(&case.builder.clone().build(result).unwrap()).unwrap().footprint(&[])
}

/// `[batch, m, k]` by `[batch, k, n]`.
pub fn batched<'a>(left: Value<'a>, right: Value<'a>) -> Value<'a> {
    let [lhs_batch, lhs_contracting, rhs_batch, rhs_contracting] =
        [0, 2, 0, 1].map(|axis| [axis][..].into());
    left.draft.add(
        Op::Dot(Box::new(DotAxes { lhs_batch, lhs_contracting, rhs_batch, rhs_contracting })),
        &[left, right],
    )
}

#[test]
fn narrow_weights_and_their_scales_are_never_widened_in_memory() {
    let (k, n) = (192, 68);
    for (dtype, rows) in [BF16, F16, F8E4M3FN, S8, S4, U4, S2]
        .into_iter()
        .flat_map(|dtype| [1, 2, 3, 70].map(|rows| (dtype, rows)))
    {
        for (group, is_transposed) in [(k, false), (k, true), (32, false), (32, true)] {
            let mut case = Case::new();
            let (stored, scales, axes) = match is_transposed {
                true => ([n, k / group, group], [n, k / group], [0, 1]),
                false => ([k / group, group, n], [k / group, n], [0, 2]),
            };
            let arguments = [(F32, &[rows, k][..]), (dtype, &stored), (F32, &scales)]
                .map(|(dtype, dims)| integers(&mut case, dtype, dims));
            let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
                let weights = x[1].convert(F32) * x[2].broadcast(&stored, &axes);
                x[0].dot(if is_transposed {
                    weights.reshape(&[n, k]).transposed()
                } else {
                    weights.reshape(&[k, n])
                })
            });
            let (result, context) = (result.unwrap(), format!("{dtype}, {rows} rows, {stored:?}"));
            let text = explained(&case, result);
            assert!(footprint(&case, result) < k * n + 8 * rows * n, "{context}\n{text}");
            case.check(&[result], &context);
        }
    }
}

#[test]
fn narrow_weights_are_widened_in_registers() {
    for seed in 0..60 {
        let (mut rng, mut case) = (Rng::with_seed(seed), Case::new());
        let (dtype, m) =
            ([BF16, F16, S8][seed as usize % 3], *rng.choice(&[1, 1, 2, 5, 8]).unwrap());
        let (k, n) = (520 / m + rng.usize(..90), rng.usize(32..if m == 1 { 400 } else { 90 }));
        let stored = if seed % 2 == 0 { [k, n] } else { [n, k] };
        let arguments = [integers(&mut case, F32, &[m, k]), integers(&mut case, dtype, &stored)];
        let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
            x[0].dot(if seed % 2 == 0 { x[1] } else { x[1].transposed() }.convert(F32))
        });
        let (result, context) = (result.unwrap(), format!("{dtype}, {m} rows, {stored:?}"));
        let is_narrow = explained(&case, result).contains(&format!(" by {dtype}[{k},{n}]"));
        assert_eq!(is_narrow, rexla_matmul::widens(dtype), "{context}");
        case.check(&[result], &context);
    }
}

#[test]
fn a_few_rows_stream_weights_that_no_cache_holds() {
    set_threads(3).unwrap();
    for (m, dtype) in (1..=5).zip([F32, BF16, F16, BF16, F16]) {
        let (mut case, k, n) = (Case::new(), 601 + m, 520 + m);
        let arguments = [integers(&mut case, F32, &[m, k]), integers(&mut case, dtype, &[k, n])];
        let result =
            compose(&mut case.builder, "dense", &arguments, |_, x| x[0].dot(x[1].convert(F32)));
        let (result, is_read) = (result.unwrap(), dtype == F32 || rexla_matmul::widens(dtype));
        assert_eq!(explained(&case, result).contains("streamed"), is_read && m <= 4);
        case.check(&[result], &format!("{m} rows"));
    }
}

/// One thread joins all the parts as it goes, and many join few or none.
#[test]
fn parts_are_added_in_one_order_whoever_makes_them() {
    let mut case = Case::new();
    let arguments = [[1, 1300], [1300, 330]].map(|dims| case.fractions(F32, &dims));
    let result = compose(&mut case.builder, "dense", &arguments, |_, x| x[0].dot(x[1])).unwrap();
    assert!(explained(&case, result).contains("8 parts"));
    case.check_on_threads(&[result], &[1, 2, 3, 5, 64]);
}

#[test]
fn bf16_is_multiplied_in_pairs() {
    set_threads(3).unwrap();
    let sizes = [
        [33, 64, 33],
        [70, 1302, 45],
        [50, 62, 700],
        [40, 9000, 36],
        [100, 200, 100],
        [60, 65, 40],
    ];
    for [m, k, n] in sizes {
        for is_transposed in [[false, false], [false, true], [true, false]] {
            let mut case = Case::new();
            let stored = [[m, k], [k, n]].into_iter().zip(is_transposed);
            let arguments = Vec::from_iter(stored.map(|([a, b], swaps)| {
                integers(&mut case, BF16, &if swaps { [b, a] } else { [a, b] })
            }));
            let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
                let [left, right] =
                    [0, 1].map(|at| if is_transposed[at] { x[at].transposed() } else { x[at] });
                // A square is a matrix by its own transpose, of which half is left out.
                left.convert(F32).dot(if m == 100 { left.transposed() } else { right }.convert(F32))
            });
            let (result, context) = (result.unwrap(), format!("{m}, {k}, {n}, {is_transposed:?}"));
            let text = explained(&case, result);
            let is_paired = text.contains(&format!("of bf16[{m},{k}] by bf16"));
            assert_eq!(is_paired, rexla_matmul::pairs_bf16() && k % 2 == 0, "{context}\n{text}");
            case.check(&[result], &context);
        }
    }
}

/// Each operand is small integers times a power of two, so every sum is exact.
#[test]
fn bf16_keeps_subnormal_operands_and_sums() {
    for powers in [[-133, 100], [90, -131], [-70, -70], [-63, -64], [-56, -56], [-120, -20]] {
        let (mut rng, mut case) = (Rng::with_seed(1), Case::new());
        let arguments = [([40, 64], powers[0]), ([64, 50], powers[1])].map(|(dims, power)| {
            let draw = || Scalar::Float(f64::from(rng.i32(-3..=3)) * 2f64.powi(power));
            case.argument(ArrayShape::new(BF16, &dims), std::iter::repeat_with(draw))
        });
        let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
            x[0].convert(F32).dot(x[1].convert(F32))
        });
        case.check(&[result.unwrap()], &format!("{powers:?}"));
    }
}

/// Which blocks meet a tiny number, and so which microkernel takes them, depends on the tasks.
#[test]
fn a_tiny_bf16_changes_no_other_row() {
    let [plain, with_tiny] = [0.0, 1e-39].map(|first| {
        let (mut rng, mut case) = (Rng::with_seed(1), Case::new());
        let arguments = [[40, 200], [200, 50]].map(|dims| {
            let others = std::iter::repeat_with(|| (rng.f64() - 0.5) * 2f64.powi(rng.i32(-9..9)));
            let first = if dims[0] == 40 { first } else { 1.0 };
            case.argument(
                ArrayShape::new(BF16, &dims),
                [first].into_iter().chain(others).map(Scalar::Float),
            )
        });
        let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
            x[0].convert(F32).dot(x[1].convert(F32))
        });
        let (graph, arguments) = case.finish(&[result.unwrap()]);
        run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments).0
    });
    assert!(plain[0].bytes()[4 * 50..] == with_tiny[0].bytes()[4 * 50..]);
}

#[test]
fn packed_arguments_reach_loops() {
    for dtype in [S2, U2, S4, U4] {
        let mut case = Case::new();
        let arguments = [(S32, &[3, 64][..]), (dtype, &[64, 64]), (dtype, &[64, 64])]
            .map(|(dtype, dims)| integers(&mut case, dtype, dims));
        let result = compose(&mut case.builder, "steps", &arguments, |draft, state| {
            // The first weights never change, and the second do.
            let end = draft.count(9, state, |_, state| {
                vec![state[0].dot(state[1].convert(S32)), state[1], state[2] + state[1]]
            });
            draft.tuple(&end)
        });
        case.check(&[result.unwrap(), arguments[1]], &format!("{dtype}"));
    }
}

#[test]
fn narrow_integers_sum_in_s32() {
    for types in [[S8, S8], [U8, S8], [S8, U8], [U8, U8], [S16, S8], [U16, U8]] {
        let mut case = Case::new();
        let arguments =
            [integers(&mut case, types[0], &[37, 67]), integers(&mut case, types[1], &[67, 75])];
        let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
            x[0].convert(S32).dot(x[1].convert(S32))
        });
        case.check(&[result.unwrap()], &format!("{types:?}"));
    }
}

fn attention(dtype: DType, [heads, queries, keys, width]: [usize; 4]) -> (Case, Id) {
    let mut case = Case::new();
    let arguments =
        [queries, keys, keys].map(|count| integers(&mut case, dtype, &[heads, count, width]));
    let result = compose(&mut case.builder, "attention", &arguments, |_, x| {
        let scores = batched(x[0], x[1].transposed()) / 16;
        let [query, key] = scores.grid();
        let masked = scores.unless(key.greater(query + (keys - queries)), -1000);
        let weights = (masked - masked.reduce_keeping(BinaryOp::Max, 2)).unary(UnaryOp::Exp);
        batched(weights / weights.sum_keeping(2), x[2])
    });
    (case, result.unwrap())
}

#[test]
fn attention_runs_as_one_kernel() {
    set_threads(3).unwrap();
    for (dtype, sizes, tolerance) in [
        (F32, [3, 53, 211, 12], 3e-6),
        (F64, [1, 100, 3100, 9], 1e-14),
        (BF16, [2, 61, 300, 16], 0.02),
    ] {
        let (case, result) = attention(dtype, sizes);
        let text = explained(&case, result);
        assert!(text.contains("attention fusion"), "{text}");
        case.check_with(&[result], &format!("{dtype}"), |a, b| {
            (a.to_f64() - b.to_f64()).abs() <= tolerance
        });
    }
}

#[test]
fn a_masked_value_that_is_infinite_is_not_skipped() {
    let sizes @ [_, _, keys, width] = [3, 300, 300, 16];
    for [head, key] in [[0, 128], [1, 299], [2, 255]] {
        let (mut case, result) = attention(F32, sizes);
        let mut values = Vec::from_iter(case.arguments[2].scalars());
        values[(head * keys + key) * width + width - 1] = Scalar::Float(f64::INFINITY);
        let shape = case.arguments[2].shape().clone();
        case.arguments[2] = rexla_tensor::Literal::from_scalars(shape, values).unwrap();
        case.check_with(&[result], &format!("head {head}, key {key}"), |a, b| {
            let (a, b) = (a.to_f64(), b.to_f64());
            (a - b).abs() <= 3e-6 || !a.is_finite() && !b.is_finite()
        });
    }
}

#[test]
fn attention_holds_no_scores_and_has_the_same_bits_on_any_threads() {
    let (case, result) = attention(F32, [1, 2100, 2100, 64]);
    assert!(footprint(&case, result) < 4 * case.arguments[0].bytes().len());
    case.check_on_threads(&[result], &[1, 3]);
}
