//! Matmuls by integers whose groups share a scale.

use crate::harness::{Case, run};
use crate::matmuls::{batched, explained};
use fastrand::Rng;
use rexla_compose::compose;
use rexla_hlo::{BinaryOp, Id, Op, ScaledDot};
use rexla_runtime::Executable;
use rexla_scheduler::set_threads;
use rexla_tensor::DType::{self, *};
use rexla_tensor::{ArrayShape, Scalar};
use std::sync::Arc;

/// Small scales keep every sum exact, so the whole range of each integer type can be tried.
fn whole_range(case: &mut Case, rng: &mut Rng, dtype: DType, dims: &[usize]) -> Id {
    let (least, greatest) = dtype.integer_range().unwrap_or((-2, 2));
    let values = std::iter::repeat_with(|| Scalar::Int(rng.i128(least..=greatest)));
    case.argument(ArrayShape::new(dtype, dims), values)
}

#[test]
fn scaled_integers_are_multiplied_as_integers() {
    set_threads(3).unwrap();
    for seed in 0..150 {
        let (mut rng, mut case) = (Rng::with_seed(seed), Case::new());
        let (dtype, size) =
            ([S8, S4, U4][seed as usize % 3], *rng.choice(&[32, 32, 64, 96]).unwrap());
        let m =
            *rng.choice(if seed < 90 { &[1, 2, 3, 4, 7, 35, 133][..] } else { &[1, 2] }).unwrap();
        let (groups, n) =
            (rng.usize(2..if m <= 2 || m == 35 { 21 } else { 7 }), rng.usize(33..150));
        let (k, is_transposed, is_summed) = (groups * size, seed >= 90 || rng.bool(), rng.bool());
        let stored = if is_transposed { [n, groups, size] } else { [groups, size, n] };
        let mut argument = |dtype, dims: &[usize]| whole_range(&mut case, &mut rng, dtype, dims);
        let arguments = [
            argument(S8, &[m, groups, size]),
            argument(F32, &[m, groups]),
            argument(dtype, &stored),
            argument(
                [F32, F16, DType::BF16][seed as usize / 3 % 3],
                &if is_transposed { [n, groups] } else { [groups, n] },
            ),
        ];
        let result = compose(&mut case.builder, "dense", &arguments, |_, x| {
            let scales = if is_transposed { x[3].transposed() } else { x[3] }.convert(F32);
            let weights = if is_transposed { x[2].transpose([1, 2, 0]) } else { x[2] };
            let product = if is_summed {
                let sums = batched(x[0].transpose([1, 0, 2]).convert(S32), weights.convert(S32));
                let scaled = sums.convert(F32) * scales.broadcast(&sums.dims(), &[0, 2]);
                (x[1].broadcast(&sums.dims(), &[1, 0]) * scaled).reduce(BinaryOp::Add, &[0])
            } else {
                let left = x[0].convert(F32) * x[1].broadcast(&x[0].dims(), &[0, 1]);
                let right = scales.broadcast(&weights.dims(), &[0, 2]) * weights.convert(F32);
                left.reshape(&[m, k]).dot(right.reshape(&[k, n]))
            };
            product + 1
        });
        let result = result.unwrap();
        let text = explained(&case, result);
        assert!(text.contains("in integers"), "seed {seed}\n{text}");
        case.check(&[result], &format!("seed {seed}"));
    }
}

/// The reference has no scaled dot, so this gives the engine's alone. The weights' scales are by column.
fn scaled_dot(mut case: Case, spec: ScaledDot, arguments: &[Id]) -> Vec<f32> {
    let result = compose(&mut case.builder, "dense", arguments, |draft, x| {
        let mut operands = x.to_vec();
        operands[ScaledDot::WEIGHT_SCALES] = x[ScaledDot::WEIGHT_SCALES].convert(F32).transposed();
        draft.add(Op::ScaledDot(spec), &operands)
    });
    let (graph, arguments) = case.finish(&[result.unwrap()]);
    let results = run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments).0;
    results[0].bytes().as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

/// Columns of every length in steps, so that the last vector of each overlaps by all that it can.
#[test]
fn high_bits_meet_their_terms_in_columns_of_any_length() {
    set_threads(3).unwrap();
    for seed in 0..48 {
        let (mut rng, mut case) = (Rng::with_seed(seed), Case::new());
        let (k, n) = (32 * (7 + seed as usize % 6), rng.usize(8..40));
        let (high_bits, group) = (1 + seed as usize / 6 % 2, 32 >> (seed / 12 % 2));
        let (m, offset) = (*rng.choice(&[1, 1, 2, 3]).unwrap(), *rng.choice(&[0, 16]).unwrap());
        let shapes = [
            (S8, [m, k]),
            (F32, [m, k / 32]),
            (U8, [n, k / 2]),
            ([F32, F16][seed as usize / 24], [n, k / group]),
            (U32, [n, k / 32 * high_bits]),
        ];
        let arguments = shapes.map(|(dtype, dims)| whole_range(&mut case, &mut rng, dtype, &dims));
        let [rows, row_scales, bytes, scales, words] = std::array::from_fn(|at| {
            Vec::from_iter(case.arguments[at].scalars().map(|own| match own {
                Scalar::Int(own) => own as i64,
                Scalar::Float(own) => own as i64,
                other => panic!("{other:?} is not a number"),
            }))
        });
        let weight = |at: usize| {
            let (word, term) = (words[at * high_bits / 32], at % (32 / high_bits));
            let field = word >> (8 * (term % 8 / 2) + high_bits * (2 * (term / 8) + term % 2));
            let nibble = (bytes[at / 2] >> (4 - 4 * (at % 2))) & 15;
            (16 * (field % (1 << high_bits)) + nibble - i64::from(offset)) * scales[at / group]
        };
        let value = |at: usize| rows[at] * row_scales[at / 32];
        let sum = |at: usize| -> i64 {
            (0..k).map(|term| value(at / n * k + term) * weight(at % n * k + term)).sum()
        };
        let expected = Vec::from_iter((0..m * n).map(|at| sum(at) as f32));
        let spec = ScaledDot { is_transposed: true, nibbles: Some(U4), high_bits, offset };
        assert_eq!(scaled_dot(case, spec, &arguments), expected, "seed {seed}");
    }
}

#[test]
fn an_infinite_scale_spoils_only_its_own_column() {
    for m in [1, 5] {
        let (mut case, [steps, n]) = (Case::new(), [9, 37]);
        let mut ones = |dtype, dims: [usize; 2]| {
            case.argument(ArrayShape::new(dtype, &dims), std::iter::repeat(Scalar::Int(1)))
        };
        let [rows, row_scales, weights] =
            [ones(S8, [m, 32 * steps]), ones(F32, [m, steps]), ones(S8, [n, 32 * steps])];
        let scale = |at| Scalar::Float(if at / steps == 6 { f64::INFINITY } else { 1.0 });
        let scales = case.argument(ArrayShape::new(F32, &[n, steps]), (0..).map(scale));
        let spec = ScaledDot { is_transposed: true, ..ScaledDot::default() };
        for (at, sum) in
            scaled_dot(case, spec, &[rows, row_scales, weights, scales]).iter().enumerate()
        {
            assert!(if at % n == 6 { !sum.is_finite() } else { *sum == 288.0 }, "{at}: {sum}");
        }
    }
}
