//! The error function and its inverse.

use super::{Formula, Real};
use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// erf(x) / x - 1, in x², for |x| ≤ 1.
const NEAR: &[f32] =
    &[0.12837912, -0.37612355, 0.112804115, -0.026717704, 0.0049247853, -0.0005660138];
/// log₂ erfc(1 + x) for 0 ≤ x ≤ 3.
const FAR: &[f32] = &[-2.6684167, -3.8072124, -1.2165194, -0.059187945, 0.013021861, -0.0016597428];
/// 2ˣ for |x| ≤ ½.
#[allow(clippy::approx_constant)] // The fit is not the Taylor series.
const EXP2: &[f32] = &[1.0, 0.693147, 0.24022242, 0.05550734, 0.009671514, 0.0013264709];

/// erf⁻¹(x) / x, with w = -log(1 - x²): in w - 2.5 below 5, and in √w - 3 from there. The variables
/// are those of Giles, "Approximating the erfinv function".
const INVERSE_NEAR: &[f32] = &[
    1.5014094,
    0.24664028,
    -0.004177387,
    -0.0012527419,
    2.1834444e-04,
    -4.9633477e-06,
    -3.4627049e-06,
    4.6617066e-07,
    2.3232644e-08,
    -8.791057e-09,
];
const INVERSE_FAR: &[f32] = &[
    2.8329768,
    1.0016751,
    0.009445684,
    -0.00763941,
    0.005683172,
    -0.0035869875,
    0.0014958581,
    -7.662014e-05,
    -3.1872437e-04,
    1.2896485e-04,
];

/// Within 2 ULP.
#[inline(always)]
pub fn erf<T: Formula<Number = f32>>(x: T) -> T {
    let (one, rounder) = (T::constant(1.0), T::constant(f32::ROUNDER));
    let magnitude = x.magnitude().at_most(T::constant(4.0));
    let exponent = (magnitude - one).polynomial(FAR);
    let rounded = exponent + rounder;
    let factor = (exponent - (rounded - rounder)).polynomial(EXP2);
    let far = factor.times_plus(-rounded.power(), one);

    let near = (magnitude * magnitude).polynomial(NEAR).times_plus(magnitude, magnitude);
    T::choose(magnitude.is_below(one), near, far).with_sign_of(x)
}

/// Within 3 ULP.
#[inline(always)]
pub fn erf_inv_f32(x: f32) -> f32 {
    let w = -super::log((-x).mul_add(x, 1.0));
    let (near, far) =
        ((w - 2.5).polynomial(INVERSE_NEAR), (w.sqrt() - 3.0).polynomial(INVERSE_FAR));
    let ratio = if w < 5.0 { near } else { far };
    x * if w == f32::INFINITY { w } else { ratio }
}

/// Within 3 ULP. This one does not vectorise.
pub fn erf_inv(x: f64) -> f64 {
    let target = x.abs();
    if target >= 1.0 {
        return if target == 1.0 { x * f64::INFINITY } else { f64::NAN };
    }
    let mut root = if target < 0.1 { target / FRAC_2_SQRT_PI } else { winitzki(target) };
    for _ in 0..3 {
        // Near 1, only the complement has the digits that tell roots apart.
        let excess = match target < 0.5 {
            true => libm::erf(root) - target,
            false => (1.0 - target) - libm::erfc(root),
        };
        let newton = excess * super::exp(root * root) / FRAC_2_SQRT_PI;
        root -= newton / (1.0 + root * newton); // Halley's step.
    }
    root.copysign(x)
}

/// Winitzki's estimate of the inverse, good to three digits.
fn winitzki(x: f64) -> f64 {
    const A: f64 = 0.147;
    let log = super::log((1.0 - x) * (1.0 + x));
    let middle = 2.0 / (PI * A) + log / 2.0;
    ((middle * middle - log / A).sqrt() - middle).sqrt()
}
