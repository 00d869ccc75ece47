//! The inverse circular functions.

use super::trigonometric::rest_of_half_pi;
use crate::lanes::{Bits, Float};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

/// (atan(x) / x - 1) / x², in x², for |x| ≤ 1.
const ATAN_SINGLE: &[f64] = &[
    -0.33333296,
    0.19998454,
    -0.14263308,
    0.10947579,
    -0.08390611,
    0.057746187,
    -0.030974017,
    0.010808225,
    -0.0017704167,
];
const ATAN_DOUBLE: &[f64] = &[
    -0.3333333333333305,
    0.19999999999948692,
    -0.14285714282430603,
    0.11111111003070195,
    -0.09090906936789253,
    0.07692279100140803,
    -0.06666398235336478,
    0.05880494215121533,
    -0.05253372740204917,
    0.047218377827638054,
    -0.042179326019381215,
    0.036616927426597876,
    -0.029864802868332926,
    0.02193745271999353,
    -0.013856385748353765,
    0.007165514589975707,
    -0.0028690958167492484,
    0.00082577409857579,
    -0.0001509669088532969,
    1.3106194468563715e-05,
];
/// (asin(x) / x - 1) / x², in x², for |x| ≤ ½.
const ASIN_SINGLE: &[f64] = &[0.16666754, 0.07495277, 0.045471452, 0.024178796, 0.0421625];
const ASIN_DOUBLE: &[f64] = &[
    0.16666666666665406,
    0.07500000000335101,
    0.04464285683105815,
    0.03038195899692208,
    0.0223717618113127,
    0.01735964424884176,
    0.013885856581683516,
    0.01216504090053214,
    0.006546235643823274,
    0.019478022070293,
    -0.016145358394133603,
    0.03185833708891584,
];

/// An angle in two terms, the second far smaller.
#[derive(Clone, Copy)]
struct Angle<'a>(Float<'a>, Float<'a>);

impl<'a> Angle<'a> {
    /// The arctangent of a ratio up to 1.
    fn of_ratio(x: Float<'a>) -> Self {
        let rest = (x * x).polynomial(x.by_width(ATAN_SINGLE, ATAN_DOUBLE)) * (x * x) * x;
        // People know what π/4 looks like.
        Self(
            x,
            rest.unless(x.equals(1.0), x.by_width(f64::from(FRAC_PI_4 as f32), FRAC_PI_4) - 1.0),
        )
    }

    /// The arcsine of |x| up to ½, and beyond that, where the mask is set, the arccosine of |x|.
    fn near_an_axis(x: Float<'a>) -> (Self, Bits<'a>) {
        // acos x = 2 asin √((1 - x) / 2)
        let (is_far, halved) = (x.abs().is_greater(0.5), x.abs().mul_add(-0.5, 0.5));
        let (square, root) = ((x * x).unless(is_far, halved), halved.sqrt());
        let first = x.abs().unless(is_far, root + root);
        let polynomial = square.polynomial(x.by_width(ASIN_SINGLE, ASIN_DOUBLE));
        (Self(first, polynomial * square * first), is_far)
    }

    fn sum(self) -> Float<'a> {
        self.0 + self.1
    }

    /// What is left of so many quarter turns after this angle.
    fn short_of(self, quarters: f64) -> Float<'a> {
        (quarters * FRAC_PI_2 - self.0) - (self.1 - quarters * rest_of_half_pi(self.0)[0])
    }
}

pub fn atan(x: Float) -> Float {
    let is_steep = x.abs().is_greater(1.0);
    let angle = Angle::of_ratio(x.abs().unless(is_steep, 1.0 / x.abs()));
    angle.sum().unless(is_steep, angle.short_of(1.0)).times_sign_of(x)
}

pub fn atan2<'a>(y: Float<'a>, x: Float<'a>) -> Float<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.is_greater(run);
    let ratio = rise.unless(is_steep, run) / run.unless(is_steep, rise);
    // Two zeros lie on the axis, and two infinities on the diagonal.
    let of_equals = x.constant(1.0).unless(run.equals(0.0), 0.0);
    let angle = Angle::of_ratio(ratio.unless(rise.equals(run), of_equals));
    let right = angle.sum().unless(is_steep, angle.short_of(1.0));
    let left = Angle(right, x.constant(0.0)).short_of(2.0);
    right.unless(x.bits().is_less(0), left).times_sign_of(y)
}

pub fn asin(x: Float) -> Float {
    let (angle, is_far) = Angle::near_an_axis(x);
    angle.sum().unless(is_far, angle.short_of(1.0)).times_sign_of(x)
}

pub fn acos(x: Float) -> Float {
    let (angle, is_far) = Angle::near_an_axis(x);
    let near = Angle(angle.0.times_sign_of(x), angle.1.times_sign_of(x)).short_of(1.0);
    near.unless(is_far, angle.sum().unless(x.is_less(0.0), angle.short_of(2.0)))
}
