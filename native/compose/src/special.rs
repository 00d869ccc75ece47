//! Special functions that imported programs use, computed in f64.

use crate::Value;
use rexla_hlo::{BinaryOp, UnaryOp};
use std::f64::consts::{PI, TAU};

/// From here on, the asymptotic series below have f64's accuracy.
const LARGE: i32 = 10;
/// The Bernoulli numbers B₂, B₄ and so on.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

impl<'a> Value<'a> {
    /// Stirling's series, after a reflection and a shift.
    pub fn log_gamma(self) -> Self {
        let x = self.in_double();
        let y = x.less(0).select(1.0 - x, x);
        let is_small = y.less(LARGE);
        let z = is_small.select(y + LARGE, y);
        let skipped = (1..LARGE).fold(y, |product, n| product * (y + n));
        let series = z.bernoulli_series(|order| order * (order - 1.0)) * z;
        let right =
            (z - 0.5) * z.log() - z + TAU.ln() / 2.0 + series - is_small.select(skipped.log(), 0);
        let left = (PI / x.past_integer().sin().abs()).log() - right;
        let value = x.less(0).select(left, right).unless(x.equal(1) | x.equal(2), 0);
        value.unless(x.is_infinite(), f64::INFINITY).convert(self.dtype())
    }

    pub fn digamma(self) -> Self {
        let x = self.in_double();
        let y = x.less(0).select(1.0 - x, x);
        let z = y + LARGE;
        let skipped = (1..LARGE).fold(1.0 / y, |sum, n| sum + 1.0 / (y + n));
        let right = z.log() - 0.5 / z - z.bernoulli_series(|order| order) - skipped;
        let angle = x.past_integer();
        let value = x.less(0).select(right - PI * angle.cos() / angle.sin(), right);
        value.unless(x.less_equal(0) & angle.equal(0), f64::NAN).convert(self.dtype())
    }

    /// Hurwitz's zeta function of this exponent, by the Euler–Maclaurin formula.
    pub fn zeta(self, offset: Self) -> Self {
        let (s, q) = (self.in_double(), offset.in_double());
        let term = |base: Self| base.binary(BinaryOp::Power, -s);
        let z = q + LARGE;
        let (mut tail, mut factor) = (z / (s - 1) + 0.5, s / z / 2);
        for (number, order) in BERNOULLI.into_iter().zip((2..).step_by(2)) {
            tail = tail + factor * number;
            factor =
                factor * (s + (order - 1)) * (s + order) / (z * z * ((order + 1) * (order + 2)));
        }
        let sum = (0..LARGE).fold(tail * term(z), |sum, n| sum + term(q + n));
        sum.unless(s.equal(1), f64::INFINITY).unless(s.less(1), f64::NAN).convert(self.dtype())
    }

    /// The derivative of this order of the digamma function.
    pub fn polygamma(self, x: Self) -> Self {
        let (n, x) = (self.in_double(), x.in_double());
        let higher = (n % 2 * 2 - 1) * (n + 1).log_gamma().exp() * (n + 1).zeta(x);
        let value = n.equal(0).select(x.digamma(), higher);
        value.unless(n.less(0) | n.not_equal(n.floor()), f64::NAN).convert(self.dtype())
    }

    /// The modified Bessel function I₁, times `exp(-abs(x))`.
    pub fn bessel_i1e(self) -> Self {
        let x = self.in_double();
        let (size, one) = (x.abs(), x.like(1));
        let near = (1..40).rev().fold(one, |sum, k: i32| sum * x * x / (4 * k * (k + 1)) + 1);
        let next = |sum: Self, k: i32| {
            sum / size * (f64::from((2 * k - 1).pow(2) - 4) / f64::from(8 * k)) + 1
        };
        let far = (1..24).rev().fold(one, next) / (size * TAU).sqrt();
        size.less(20).select(near * x / 2 * (-size).exp(), far * x.sign()).convert(self.dtype())
    }

    /// The sum of `B[order] / (divisor(order) * self^order)` over the even orders.
    fn bernoulli_series(self, divisor: impl Fn(f64) -> f64) -> Self {
        let terms = BERNOULLI.iter().enumerate().rev();
        let next = |sum: Self, (k, number): (usize, &f64)| {
            (sum + number / divisor(2.0 * k as f64 + 2.0)) / (self * self)
        };
        terms.fold(self.like(0), next)
    }

    /// π times the distance from the nearest integer, which keeps its digits.
    fn past_integer(self) -> Self {
        (self - self.unary(UnaryOp::RoundEven)) * PI
    }
}
