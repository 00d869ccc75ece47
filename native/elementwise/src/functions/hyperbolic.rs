//! The hyperbolic functions and their inverses, in forms that neither cancel nor overflow early.

use super::exponential::{Reduced, coefficients, power_of_two, range};
use super::logarithm::scaled_log1p;
use crate::lanes::Float;
use rexla_vector::Operation::Scale;

/// From here on, √(x² ± 1) rounds to x.
const LARGE: f64 = 1e9;

pub fn sinh(x: Float) -> Float {
    sum_of_exponentials(x, -1.0).times_sign_of(x)
}

pub fn cosh(x: Float) -> Float {
    sum_of_exponentials(x, 1.0)
}

/// (eˣ + `sign` e⁻ˣ) / 2 of |x| = n ln 2 + r. The even and odd terms of the exponential's
/// polynomial give cosh r and sinh r, so no division is needed.
fn sum_of_exponentials(x: Float, sign: f64) -> Float {
    let Reduced { n, r, .. } = Reduced::of(x.abs().at_most(range(x).1 + 1.0));
    let terms = |first: usize| {
        let every_other: Vec<f64> = coefficients(x)[first..].iter().copied().step_by(2).collect();
        (r * r).polynomial(&every_other) * (r * r)
    };
    let (cosh_less_one, sinh) = (terms(0), terms(1).mul_add(r, r));
    let decay = power_of_two(n.at_most(40.0).mul_add(-2.0, x.width().rounder()));
    let [of_cosh, of_sinh] = [sign, -sign].map(|sign| decay.mul_add(sign, 1.0));
    // The small terms are summed first, starting from what `of_cosh` lost to rounding.
    let lost = decay.mul_add(sign, 1.0 - of_cosh);
    (of_cosh + of_sinh.mul_add(sinh, of_cosh.mul_add(cosh_less_one, lost))).binary(Scale, n - 1.0)
}

pub fn tanh(x: Float) -> Float {
    let magnitude = x.abs().at_most(20.0);
    let reduced = Reduced::of(magnitude + magnitude);
    let scale = power_of_two(reduced.rounded);
    let grown = reduced.fraction().mul_add(scale, scale - 1.0);
    (grown / (grown + 2.0)).times_sign_of(x)
}

pub fn asinh(x: Float) -> Float {
    let magnitude = x.abs();
    let root = magnitude.mul_add(magnitude, 1.0).sqrt();
    log1p_or_log_of_twice(magnitude, magnitude.mul_add(magnitude / (root + 1.0), magnitude))
        .times_sign_of(x)
}

pub fn acosh(x: Float) -> Float {
    let above_one = x - 1.0;
    let root = above_one.mul_add(above_one, above_one + above_one).sqrt();
    log1p_or_log_of_twice(x, above_one + root).unless(x.is_less(1.0), f64::NAN)
}

/// log(1 + `excess`), or log 2x if x is large.
fn log1p_or_log_of_twice<'a>(x: Float<'a>, excess: Float<'a>) -> Float<'a> {
    let is_large = x.is_greater(LARGE);
    scaled_log1p(excess.unless(is_large, x - 1.0), x.constant(0.0).unless(is_large, 1.0))
}

pub fn atanh(x: Float) -> Float {
    let (magnitude, twice) = (x.abs(), x.abs() + x.abs());
    let excess = twice.mul_add(magnitude / (1.0 - magnitude), twice);
    let log = scaled_log1p(excess, x.constant(0.0)).unless(magnitude.is_greater(1.0), f64::NAN);
    (log * 0.5).times_sign_of(x)
}
