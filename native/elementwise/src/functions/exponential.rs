//! The exponential: eˣ = 2ⁿ eʳ, where n is the integer nearest x / ln 2.

use crate::lanes::Float;
use rexla_vector::Operation::Scale;
use std::f64::consts::{LN_2, LOG2_E};

/// (eʳ - 1 - r) / r² for |r| ≤ ln 2 / 2.
const SINGLE: &[f64] = &[0.5, 0.16666542, 0.04166628, 0.008366644, 0.0013946539];
const DOUBLE: &[f64] = &[
    0.5,
    0.16666666666666677,
    0.0416666666666667,
    0.00833333333332153,
    0.0013888888888866698,
    0.00019841269886403513,
    2.480158736083243e-5,
    2.7557243909557995e-6,
    2.7557242522179206e-7,
    2.51091480422617e-8,
    2.09245171601028e-9,
];

pub fn coefficients(x: Float) -> &'static [f64] {
    x.by_width(SINGLE, DOUBLE)
}

/// What `LN_2` lacks, once it is rounded to this width.
pub fn rest_of_ln_2(x: Float) -> f64 {
    x.by_width(-1.9046542e-9, 2.3190468138462996e-17)
}

/// `exp` is 0 below the first, and infinite at the second.
pub fn range(x: Float) -> (f64, f64) {
    x.by_width((-104.0, 89.0), (-745.2, 710.0))
}

/// 2ⁿ, of the sum of a normal number's exponent n and the rounder.
pub fn power_of_two(rounded: Float) -> Float {
    let width = rounded.width();
    ((rounded.bits() + width.exponent_bias()) << width.fraction_bits()).float()
}

/// x = n ln 2 + r.
#[derive(Clone, Copy)]
pub struct Reduced<'a> {
    /// The sum of `n` and the rounder.
    pub rounded: Float<'a>,
    pub n: Float<'a>,
    pub r: Float<'a>,
}

impl<'a> Reduced<'a> {
    pub fn of(x: Float<'a>) -> Self {
        let rounded = x.mul_add(LOG2_E, x.width().rounder());
        let n = rounded - x.width().rounder();
        Self { rounded, n, r: n.mul_add(-rest_of_ln_2(x), n.mul_add(-LN_2, x)) }
    }

    /// Of the sum of `high` and a far smaller `low`.
    pub fn of_sum(high: Float<'a>, low: Float<'a>) -> Self {
        let Self { rounded, n, .. } = Self::of(high);
        Self { rounded, n, r: n.mul_add(-LN_2, high) + n.mul_add(-rest_of_ln_2(high), low) }
    }

    /// eʳ - 1.
    pub fn fraction(self) -> Float<'a> {
        (self.r * self.r).mul_add(self.r.polynomial(coefficients(self.r)), self.r)
    }
}

pub fn exp(x: Float) -> Float {
    let (least, greatest) = range(x);
    let reduced = Reduced::of(x.at_least(least).at_most(greatest));
    // Masked attention scores all vanish, and arithmetic that underflows is slow.
    (reduced.fraction() + 1.0).unless(x.is_less(least), 0.0).binary(Scale, reduced.n)
}

pub fn expm1(x: Float) -> Float {
    let reduced = Reduced::of(x.at_least(-40.0).at_most(range(x).1));
    // Half of it is computed, since 2ⁿ overflows before the result does.
    let (fraction, half_scale) = (reduced.fraction(), power_of_two(reduced.rounded - 1.0));
    let half = fraction.mul_add(half_scale, half_scale - 0.5);
    (half + half).unless(reduced.n.equals(0.0), fraction).with_sign_of(x)
}

pub fn sigmoid(x: Float) -> Float {
    let negated = (x.bits() | x.bits().sign_bit()).float();
    let (least, _) = range(x);
    let reduced = Reduced::of(negated.at_least(least));
    let decay =
        (reduced.fraction() + 1.0).unless(negated.is_less(least), 0.0).binary(Scale, reduced.n);
    x.constant(1.0).unless(x.is_less(0.0), decay) / (decay + 1.0)
}
