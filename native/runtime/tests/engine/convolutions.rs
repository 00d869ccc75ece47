//! The algorithms that a convolution may be given.

use crate::harness::Case;
use crate::matmuls::{explained, integers};
use fastrand::Rng;
use rexla_hlo::{BinaryOp, Convolution, Id, Op, Padding};
use rexla_tensor::DType::F32;
use rexla_tensor::{ArrayShape, Scalar};

#[test]
fn transposed_convolutions_of_every_phase() {
    for seed in 0..400 {
        let (mut rng, mut case) = (Rng::with_seed(seed), Case::new());
        let [feature_groups, batch_groups] =
            *rng.choice(&[[1, 1], [1, 1], [2, 1], [1, 2]]).unwrap();
        let x = integers(&mut case, F32, &[2, rng.usize(1..6), rng.usize(2..6), 4]);
        let kernel = integers(
            &mut case,
            F32,
            &[rng.usize(1..6), rng.usize(1..5), 4 / feature_groups, 2 * rng.usize(1..3)],
        );
        let mut padding =
            || Padding { low: rng.isize(-1..5), high: rng.isize(-1..5), interior: rng.usize(..4) };
        let spec = Convolution {
            input_order: [0, 3, 1, 2][..].into(),
            kernel_order: [3, 2, 0, 1][..].into(),
            output_order: [1, 0, 3, 2][..].into(),
            padding: vec![padding(), padding()],
            strides: [1, rng.usize(1..3)][..].into(),
            kernel_dilations: [1, 1][..].into(),
            feature_groups,
            batch_groups,
            highest_precision: false,
        };
        if let Ok(result) = case.builder.add(Op::Convolution(Box::new(spec)), &[x, kernel]) {
            case.check(&[result], &format!("seed {seed}"));
        }
    }
}

/// Of images with their channels first, plus itself. `odd` replaces one pixel, and one weight.
fn three_by_three(
    seed: u64,
    sizes: [usize; 5],
    odd: [Option<f64>; 2],
    highest: bool,
) -> (Case, Id) {
    let ([batch, channels, height, width, outputs], mut case) = (sizes, Case::new());
    let mut rng = Rng::with_seed(seed);
    let mut edges = || Padding { low: rng.isize(-1..3), high: rng.isize(0..3), interior: 0 };
    let spec = Convolution {
        input_order: [0, 1, 2, 3][..].into(),
        kernel_order: [0, 1, 2, 3][..].into(),
        output_order: [0, 3, 1, 2][..].into(),
        padding: vec![edges(), edges()],
        strides: [1, 1][..].into(),
        kernel_dilations: [1, 1][..].into(),
        feature_groups: 1,
        batch_groups: 1,
        highest_precision: highest,
    };
    let pixels = (0..).map(|at| odd[0].filter(|_| at == 2 * width + 3).unwrap_or(rng.f64()));
    let x = case.argument(
        ArrayShape::new(F32, &[batch, channels, height, width]),
        pixels.map(Scalar::Float),
    );
    let weights =
        (0..).map(|at| odd[1].filter(|_| at == 4).unwrap_or(rng.f64() - 0.5)).map(Scalar::Float);
    let kernel = case.argument(ArrayShape::new(F32, &[outputs, channels, 3, 3]), weights);
    let sums = case.add(Op::Convolution(Box::new(spec)), &[x, kernel]);
    let doubled = case.add(Op::Binary(BinaryOp::Add), &[sums, sums]);
    (case, doubled)
}

#[test]
fn winograd_errs_within_its_bound_unless_precision_rules_it_out() {
    let sizes = [
        [2, 24, 17, 14, 37],
        [1, 33, 30, 41, 16],
        [3, 150, 12, 13, 70],
        [1, 40, 19, 20, 230],
        [1, 200, 14, 14, 128],
        // Weights that are kept outside the cache, and a last panel that reaches past their end.
        [1, 70, 46, 45, 67],
    ];
    let odd = [
        [None; 2],
        [Some(f64::INFINITY), None],
        [Some(f64::NAN), None],
        [None; 2],
        [None, Some(f64::NAN)],
        [None; 2],
    ];
    for (seed, (sizes, odd)) in (0..).zip(sizes.into_iter().zip(odd)) {
        let result = |highest: bool, threads: &[usize]| {
            let (case, result) = three_by_three(seed, sizes, odd, highest);
            assert_eq!(explained(&case, result).contains("Winograd"), !highest, "{sizes:?}");
            case.check_on_threads(&[result], threads).remove(0)
        };
        // Many threads have tasks narrower than a panel.
        let (direct, fast) = (result(true, &[1]), result(false, &[1, 3, 8]));
        let [direct, fast] =
            [direct, fast].map(|all| Vec::from_iter(all.scalars().map(Scalar::to_f64)));
        let largest =
            direct.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
        for (a, b) in direct.into_iter().zip(fast) {
            let agree = a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-5 * largest;
            assert!(agree, "{sizes:?}: {b} for {a}");
        }
    }
}
