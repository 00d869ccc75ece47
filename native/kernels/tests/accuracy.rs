//! Each vector function against its stated error bound, over its whole range.
//!
//! The f32 sweep takes every 1,021st value; `REXLA_SWEEP_STEP=1` takes them all. The f64 one is
//! judged by the platform's own functions, whose error is allowed on top.

use bytemuck::{cast_slice, cast_slice_mut};
use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_kernels::{map::Kernel, math::Real};
use rexla_tensor::DType;

type Exact = fn(f64) -> f64;

const BOUNDS: [(UnaryOp, f64, Exact); 10] = [
    (UnaryOp::Exp, 1.5, f64::exp),
    (UnaryOp::Expm1, 2.0, f64::exp_m1),
    (UnaryOp::Tanh, 3.0, f64::tanh),
    (UnaryOp::Sigmoid, 3.0, |x| x.min(0.0).exp() / (1.0 + (-x.abs()).exp())),
    (UnaryOp::Log, 1.5, f64::ln),
    (UnaryOp::Log1p, 2.0, f64::ln_1p),
    (UnaryOp::Sin, 2.5, f64::sin),
    (UnaryOp::Cos, 2.5, f64::cos),
    (UnaryOp::Erf, 2.0, libm::erf),
    (UnaryOp::Rsqrt, 1.5, |x| 1.0 / x.sqrt()),
];

fn apply<T: Real>(op: Op, a: &[T], b: &[T]) -> Vec<T> {
    let dtype = if size_of::<T>() == 4 { DType::F32 } else { DType::F64 };
    let mut out = a.to_vec();
    (Kernel::new(&op, dtype).unwrap().run)(
        &[cast_slice(a), cast_slice(b), &[]],
        cast_slice_mut(&mut out),
    );
    out
}

fn error_in_ulp<T: Real>(got: T, exact: f64) -> f64 {
    let rounded = T::of(exact);
    if !rounded.is_finite() || !got.is_finite() || exact == 0.0 {
        let same =
            got.widen().to_bits() == rounded.widen().to_bits() || got.is_nan() && exact.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    let binade =
        f64::from_bits(exact.abs().to_bits() >> 52 << 52).max(T::min_positive_value().widen());
    (got.widen() - exact).abs() / (binade * T::epsilon().widen())
}

fn check<T: Real>(inputs: &[T], slack: f64) {
    for (op, bound, exact) in BOUNDS {
        for (x, got) in inputs.iter().zip(apply(Op::Unary(op), inputs, &[])) {
            let (x, error) = (x.widen(), error_in_ulp(got, exact(x.widen())));
            assert!(error <= bound + slack, "{op:?}({x:e}) is {error} ULP off");
        }
    }
}

#[test]
fn f32_functions_keep_their_bounds() {
    let step = std::env::var("REXLA_SWEEP_STEP").map_or(1021, |step| step.parse().unwrap());
    for high in 0..=u8::MAX {
        let bits = (0..1 << 24).step_by(step).map(|low| u32::from(high) << 24 | low);
        check(&bits.map(f32::from_bits).collect::<Vec<_>>(), 0.0);
    }
    check(&[f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 1.0, -1.0, 88.72283, 88.72284], 0.0);
}

#[test]
fn f32_erf_inv_keeps_its_bound() {
    let step = std::env::var("REXLA_SWEEP_STEP").map_or(1021, |step| step.parse().unwrap());
    let (one, tail) = (1f32.to_bits(), 0.99f32.to_bits());
    let bits = (0..tail).step_by(step).chain(tail..one + 2);
    let inputs: Vec<f32> = bits.map(f32::from_bits).flat_map(|x| [x, -x]).collect();
    for (x, got) in inputs.iter().zip(apply(Op::Unary(UnaryOp::ErfInv), &inputs, &[])) {
        let error = error_in_ulp(got, rexla_kernels::math::erf_inv(x.widen()));
        assert!(error <= 3.0, "erf_inv({x:e}) is {error} ULP off");
    }
}

#[test]
fn f64_functions_keep_their_bounds() {
    let mut rng = fastrand::Rng::with_seed(7);
    let inputs = (0..600_000).map(|index| match index % 4 {
        0 => f64::from_bits(rng.u64(..)),
        1 => (rng.f64() - 0.5) * 1500.0,
        2 => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-8..32)),
        _ => f64::from(rng.i32(-1 << 29..1 << 29)) * std::f64::consts::FRAC_PI_2,
    });
    let edges = [0.0, -0.0, 1.0, -1.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY];
    check(&inputs.chain(edges).collect::<Vec<_>>(), 1.0);
}

#[test]
fn f32_power_is_within_one_ulp() {
    let mut rng = fastrand::Rng::with_seed(11);
    let bases: Vec<f32> = (0..300_000).map(|_| f32::from_bits(rng.u32(..))).collect();
    let exponents: Vec<f32> =
        bases.iter().map(|_| (rng.f32() - 0.5) * 2f32.powi(rng.i32(-4..8))).collect();
    let results = apply(Op::Binary(BinaryOp::Power), &bases, &exponents);
    for ((base, exponent), got) in bases.iter().zip(&exponents).zip(results) {
        let error = error_in_ulp(got, base.widen().powf(exponent.widen()));
        assert!(error <= 1.0, "{base:e} ^ {exponent:e} is {error} ULP off");
    }
}
