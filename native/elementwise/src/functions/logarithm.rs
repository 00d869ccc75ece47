//! The logarithm: log(2ⁿ (1 + f)) = n ln 2 + log(1 + f), where 1 + f is in [√½, √2).

use super::exponential::rest_of_ln_2;
use crate::lanes::Float;
use rexla_vector::Width;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// (log(1 + f) - f) / f².
const SINGLE: &[f64] = &[
    -0.49999988,
    0.33333337,
    -0.250016,
    0.20001237,
    -0.16608179,
    0.14195393,
    -0.1326361,
    0.12827516,
    -0.07479352,
];
/// (2 atanh(s) / s - 2) / s², in s², where s = f / (2 + f).
const DOUBLE: &[f64] = &[
    0.6666666666666735,
    0.3999999999940696,
    0.28571428744266725,
    0.22222198364787152,
    0.18183575918806005,
    0.1531373545178037,
    0.1479927929781114,
];

/// x = 2ⁿ (1 + f).
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub n: Float<'a>,
    pub f: Float<'a>,
}

impl<'a> Split<'a> {
    /// Of a positive, finite number.
    pub fn of(x: Float<'a>) -> Self {
        let is_subnormal = x.is_less(x.by_width(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        let scaled = x.unless(is_subnormal, x * 2f64.powi(60));
        Self::of_normal(scaled, x.constant(0.0).unless(is_subnormal, -60.0))
    }

    /// Of 2 to the whole `power`, times a positive, normal number.
    pub fn of_normal(x: Float<'a>, power: Float<'a>) -> Self {
        let (width, least) = (x.width(), x.constant(FRAC_1_SQRT_2).bits());
        let (shift, unit) = (width.fraction_bits(), 2f64.powi(width.fraction_bits().into()));
        // From √2 up, this carries into the exponent field.
        let carried = x.bits() + (x.constant(1.0).bits() - least);
        let field = ((carried >> shift) | x.constant(unit).bits()).float();
        let n = field + (power - (unit + width.exponent_bias() as f64));
        Self { n, f: ((carried & ((1 << shift) - 1)) + least).float() - 1.0 }
    }

    /// The logarithm, plus a `correction` of about its last place.
    pub fn log(self, correction: Option<Float<'a>>) -> Float<'a> {
        let Self { n, f } = self;
        let low = match correction {
            Some(correction) => n.mul_add(rest_of_ln_2(f), correction),
            None => n * rest_of_ln_2(f),
        };
        // The exact f carries most of it.
        let beyond_f = match f.width() {
            Width::Bits32 => (f * f).mul_add(f.polynomial(SINGLE), low),
            Width::Bits64 => {
                let s = f / (f + 2.0);
                s.mul_add((s * s).mul_add((s * s).polynomial(DOUBLE), -f), low)
            }
        };
        n.mul_add(LN_2, f + beyond_f)
    }
}

/// `log` where `x` is positive and finite, and the logarithm's limits elsewhere.
pub fn with_limits<'a>(x: Float<'a>, log: Float<'a>) -> Float<'a> {
    let not_positive = x.constant(f64::NAN).unless(x.equals(0.0), f64::NEG_INFINITY);
    not_positive.unless(x.is_greater(0.0), log.unless(x.equals(f64::INFINITY), x))
}

pub fn log(x: Float) -> Float {
    with_limits(x, Split::of(x).log(None))
}

pub fn log1p(x: Float) -> Float {
    scaled_log1p(x, x.constant(0.0)).with_sign_of(x)
}

/// log(1 + x) + `power` ln 2.
pub fn scaled_log1p<'a>(x: Float<'a>, power: Float<'a>) -> Float<'a> {
    let sum = x + 1.0;
    let lost = (x - (sum - 1.0)) / sum;
    with_limits(sum, Split::of_normal(sum, power).log(Some(lost)))
}
