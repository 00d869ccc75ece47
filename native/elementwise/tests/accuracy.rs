//! Each elementary function against its error bound, over its whole range.
//!
//! The f32 sweep takes every 2,039th value; `REXLA_SWEEP_STEP=1` takes them all. The reference
//! computes in f64 with the platform's functions, whose own error is allowed on top for f64.

mod harness;

use rexla_hlo::{BinaryOp, Op, UnaryOp, UnaryOp::*};
use rexla_tensor::{DType, Scalar};

/// In units of the last place. docs/numerics.md repeats them.
const BOUNDS: [(UnaryOp, f64); 22] = [
    (Exp, 1.5),
    (Expm1, 2.0),
    (Log, 1.5),
    (Log1p, 2.0),
    (Sigmoid, 3.0),
    (Rsqrt, 1.5),
    (Cbrt, 1.0),
    (Sin, 2.5),
    (Cos, 2.5),
    (Tan, 3.0),
    (Asin, 2.5),
    (Acos, 2.0),
    (Atan, 2.0),
    (Sinh, 3.0),
    (Cosh, 3.0),
    (Tanh, 3.0),
    (Asinh, 2.5),
    (Acosh, 2.5),
    (Atanh, 2.5),
    (Erf, 2.0),
    (Erfc, 3.0),
    (ErfInv, 3.0),
];
const BINARY_BOUNDS: [(BinaryOp, f64); 3] =
    [(BinaryOp::Power, 1.5), (BinaryOp::Atan2, 2.5), (BinaryOp::Remainder, 0.0)];
const EDGES: [f64; 12] = [
    0.0,
    1.0,
    0.5,
    2.5,
    5.0,
    6.0,
    5e-324,
    1e-45,
    f32::MAX as f64,
    f64::MAX,
    f64::INFINITY,
    f64::NAN,
];

fn error_in_ulp(dtype: DType, got: f64, exact: f64) -> f64 {
    let rounded = Scalar::Float(exact).convert(dtype).to_f64();
    if !rounded.is_finite() || !got.is_finite() || exact == 0.0 {
        let same = got.to_bits() == rounded.to_bits() || got.is_nan() && exact.is_nan();
        return if same || got.abs() == 5e-324 { 0.0 } else { f64::INFINITY };
    }
    let (least, epsilon) = match dtype {
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
        _ => (f64::MIN_POSITIVE, f64::EPSILON),
    };
    let binade = f64::from_bits(exact.abs().to_bits() >> 52 << 52).max(least);
    (got - exact).abs() / (binade * epsilon)
}

fn check(op: Op, dtype: DType, operands: &[&[f64]], bound: f64) {
    let encode = |values: &&[f64]| -> Vec<u8> {
        match dtype {
            DType::F32 => values.iter().flat_map(|&x| (x as f32).to_ne_bytes()).collect(),
            _ => bytemuck::cast_slice(values).to_vec(),
        }
    };
    let operands: Vec<Vec<u8>> = operands.iter().map(encode).collect();
    let (_, results) =
        harness::run(&op, dtype, &Vec::from_iter(operands.iter().map(Vec::as_slice)));
    let mut worst = (0.0, [0.0; 2]);
    for at in (0..results.len()).step_by(dtype.width()) {
        let [x, y] = [0, operands.len() - 1].map(|side| Scalar::read(dtype, &operands[side][at..]));
        let exact = match op {
            Op::Unary(op) => rexla_reference::unary(op, dtype, x),
            Op::Binary(op) => rexla_reference::binary(op, dtype, x, y),
            _ => unreachable!(),
        };
        let error =
            error_in_ulp(dtype, Scalar::read(dtype, &results[at..]).to_f64(), exact.to_f64());
        if error > worst.0 {
            worst = (error, [x.to_f64(), y.to_f64()]);
        }
    }
    let slack = if dtype == DType::F64 && bound > 0.0 { 1.0 } else { 0.0 };
    assert!(worst.0 <= bound + slack, "{op:?} of {dtype} {:?} is {} ULP off", worst.1, worst.0);
}

fn edges() -> impl Iterator<Item = f64> + Clone {
    EDGES.into_iter().flat_map(|x| [x, -x])
}

#[test]
fn f32_functions_keep_their_bounds() {
    let step = std::env::var("REXLA_SWEEP_STEP").map_or(2039, |step| step.parse().unwrap());
    for (op, bound) in BOUNDS {
        // The reference finds this one by bisection.
        let step = if op == ErfInv { 16 * step - 15 } else { step };
        let near_one =
            (0..2000).flat_map(|distance| [0x3f80_0000 - distance, 0x3f80_0000 + distance]);
        let mut inputs = (0..=u32::MAX)
            .step_by(step)
            .chain(near_one)
            .map(|bits| f32::from_bits(bits).into())
            .chain(edges())
            .peekable();
        while inputs.peek().is_some() {
            check(
                Op::Unary(op),
                DType::F32,
                &[&Vec::from_iter(inputs.by_ref().take(1 << 22))],
                bound,
            );
        }
    }
}

#[test]
fn f64_functions_keep_their_bounds() {
    let mut rng = fastrand::Rng::with_seed(7);
    let inputs = (0..360_000).map(|index| match index % 6 {
        0 => f64::from_bits(rng.u64(..)),
        1 => (rng.f64() - 0.5) * 1500.0,
        2 => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-8..32)),
        3 => (rng.f64() - 0.5) * 2f64.powi(rng.i32(0..6)),
        4 => 1.0 + (rng.f64() - 0.5) * 2f64.powi(rng.i32(-53..0)),
        _ => f64::from(rng.i32(-1 << 29..1 << 29)) * std::f64::consts::FRAC_PI_2,
    });
    let inputs: Vec<f64> = edges().chain(inputs).collect();
    for (op, bound) in BOUNDS {
        let count = if op == ErfInv { 60_000 } else { inputs.len() };
        check(Op::Unary(op), DType::F64, &[&inputs[..count]], bound);
    }
}

#[test]
fn functions_of_two_operands_keep_their_bounds() {
    let mut rng = fastrand::Rng::with_seed(11);
    for (dtype, most) in [(DType::F32, 150), (DType::F64, 1075)] {
        let mut number = |powers: std::ops::Range<i32>| {
            let half = 2f64.powi(rng.i32(powers) / 2);
            (rng.f64() - 0.5) * half * half
        };
        let random = (0..300_000).map(|index| match index % 5 {
            0 => (number(-most..most), number(-most..most)),
            1 => (number(-most..most), number(-4..4)),
            2 => (number(-4..6), number(-4..6)),
            3 => (number(-4..6), number(4..12).round() + 5000.0 * f64::from(index % 2)),
            // The largest results of bases near 1 need the most of the logarithm.
            _ => {
                let base = 1.0 + number(-20..2);
                (base, number(0..1) * f64::from(2 * most) / base.abs().log2())
            }
        });
        let pairs = edges().flat_map(|x| edges().map(move |y| (x, y))).chain(random);
        // These powers are multiplies.
        let (x, y): (Vec<f64>, Vec<f64>) =
            pairs.filter(|&(_, y)| y as f32 != 3.0 && y as f32 != 4.0).unzip();
        for (op, bound) in BINARY_BOUNDS {
            check(Op::Binary(op), dtype, &[&x, &y], bound);
        }
    }
}
