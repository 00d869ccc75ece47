//! CHLO's special functions against their definitions, summed the slow way.

use crate::harness::{Case, run};
use rexla_compose::{Value, compose};
use rexla_runtime::Executable;
use rexla_tensor::{ArrayShape, DType, Scalar};
use std::f64::consts::PI;
use std::sync::Arc;

/// Of the result, or of 1 if that is greater. docs/numerics.md repeats it.
const BOUND: f64 = 1e-13;
const TERMS: i32 = 20_000;

fn check(
    points: &[f64],
    function: impl for<'a> Fn(Value<'a>) -> Value<'a>,
    exact: impl Fn(f64) -> f64,
) {
    let mut case = Case::new();
    let x = case.argument(
        ArrayShape::new(DType::F64, &[points.len()]),
        points.iter().map(|&x| Scalar::Float(x)),
    );
    let y = compose(&mut case.builder, "special", &[x], |_, x| function(x[0])).unwrap();
    let (graph, arguments) = case.finish(&[y]);
    let (results, _) = run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments);
    for (&x, got) in points.iter().zip(results[0].scalars()) {
        let (got, exact) = (got.to_f64(), exact(x));
        assert!((got - exact).abs() <= BOUND * exact.abs().max(1.0), "at {x}: {got}, not {exact}");
    }
}

/// From 1e-9 to 1e9.
fn positive() -> Vec<f64> {
    (-200..200).map(|step| 1.11f64.powi(step) * 1.0001).collect()
}

fn both_signs(farthest: f64) -> Vec<f64> {
    let negative = positive().into_iter().filter(|&x| x < farthest).map(|x| -x);
    positive().into_iter().chain(negative).collect()
}

/// With Kahan's compensation.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let add = |(sum, lost): (f64, f64), term: f64| {
        let next = sum + (term - lost);
        (next, (next - sum) - (term - lost))
    };
    terms.fold((0.0, 0.0), add).0
}

fn zeta(s: f64, q: f64) -> f64 {
    let z = q + f64::from(TERMS);
    let tail = z.powf(-s) * (z / (s - 1.0) + 0.5 + s / (12.0 * z));
    tail + sum((0..TERMS).rev().map(|n| (q + f64::from(n)).powf(-s)))
}

#[test]
fn gamma_functions_keep_their_bound() {
    check(&both_signs(1e9), |x| x.log_gamma(), libm::lgamma);
    check(
        &both_signs(100.0),
        |x| x.digamma(),
        |x| {
            let z = x + f64::from(TERMS);
            z.ln()
                - 0.5 / z
                - 1.0 / (12.0 * z * z)
                - sum((0..TERMS).rev().map(|n| 1.0 / (x + f64::from(n))))
        },
    );
    for (order, factor) in [(1.0, 1.0), (2.0, -2.0), (5.0, 120.0)] {
        check(
            &positive(),
            |x| x.like(order).stretch(&x.dims()).polygamma(x),
            |x| factor * zeta(order + 1.0, x),
        );
    }
}

#[test]
fn zeta_and_bessel_keep_their_bound() {
    for s in [1.01, 2.5, 20.0] {
        check(&positive(), |q| q.like(s).stretch(&q.dims()).zeta(q), |q| zeta(s, q));
    }
    let points: Vec<f64> = both_signs(1e6).into_iter().filter(|&x| x < 1e6).collect();
    check(
        &points,
        |x| x.bessel_i1e(),
        |x| {
            let angles = (0..TERMS).map(|n| PI * (f64::from(n) + 0.5) / f64::from(TERMS));
            let terms = angles.map(|t| (-2.0 * x.abs() * (t / 2.0).sin().powi(2)).exp() * t.cos());
            x.signum() * sum(terms) / f64::from(TERMS)
        },
    );
}
