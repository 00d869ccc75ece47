//! Powers and cube roots.
//!
//! xʸ is exp(y log x), where the logarithm needs more digits than the result has: f64 for an f32,
//! and a sum of two f64 for an f64.

use super::exponential::{Reduced, power_of_two, range};
use super::logarithm::Split;
use crate::lanes::Float;
use rexla_vector::Operation::{RoundToEven, RoundToZero, Scale};
use rexla_vector::Width;

/// log₂(1 + f) / f, to 35 bits.
#[allow(clippy::approx_constant)] // A fit is not the Taylor series.
const LOG2: &[f64] = &[
    1.4426950408685877,
    -0.7213475208603298,
    0.48089836146412096,
    -0.36067367650746984,
    0.28853728783386307,
    -0.24045306863753435,
    0.2061754880738117,
    -0.18030295954858813,
    0.1587696203814754,
    -0.1431306967365534,
    0.14472831734784644,
    -0.14294374999122703,
    0.07751563191082095,
];
/// 2ʳ for |r| ≤ ½, to 28 bits.
const EXP2: &[f64] = &[
    1.0,
    0.6931472055771004,
    0.24022648462281299,
    0.0555032903515366,
    0.009618373251352095,
    0.0013399848290687685,
    0.00015370704816587794,
];
/// (2 atanh(s) - 2s - ⅔s³) / s⁵, in s², where s = f / (2 + f).
const ATANH_TAIL: &[f64] = &[
    0.39999999999999974,
    0.2857142857144667,
    0.22222222217220086,
    0.18181818903592875,
    0.1538455488466578,
    0.13336385334355863,
    0.11673578004689741,
    0.11998403229552074,
];
/// The first term is short enough for its product with an exponent to be exact.
const LN_2_TERMS: [f64; 2] = [0.6931471805598903, 5.497923018708371e-14];
const REST_OF_TWO_THIRDS: f64 = 3.700743415417188e-17;
/// 1 / ∛(1 + f), to 17 bits.
const INVERSE_CBRT: &[f64] =
    &[1.0000037, -0.33325893, 0.22162193, -0.17589547, 0.16021918, -0.10741356];

pub fn pow<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    let magnitude = x.abs();
    // The logarithm's limits, and NaN, go into its whole part.
    let Split { n, f } = Split::of(magnitude);
    let n = magnitude.unless(magnitude.is_less(f64::INFINITY), n);
    let n = n.unless(magnitude.equals(0.0), f64::NEG_INFINITY);
    let power = match x.width() {
        Width::Bits32 => single(Split { n, f }, y),
        Width::Bits64 => double(Split { n, f }, y),
    };

    let is_whole = |y: Float<'a>| y.unary(RoundToZero).equals(y);
    let is_odd = is_whole(y) & !is_whole(y * 0.5);
    let is_unreal = x.is_less(0.0) & x.is_greater(f64::NEG_INFINITY) & !is_whole(y);
    let is_one = y.equals(0.0) | x.equals(1.0) | (x.equals(-1.0) & y.is_infinite());
    let signed = power.times_sign_of((x.bits() & is_odd).float());
    (signed.bits() | is_unreal).float().unless(is_one, 1.0)
}

fn single<'a>(Split { n, f }: Split<'a>, y: Float<'a>) -> Float<'a> {
    let [n, f, y] = [n, f, y].map(|x| x.resize(Width::Bits64));
    let exponent = (f.mul_add(f.polynomial(LOG2), n) * y).at_least(-200.0).at_most(200.0);
    let rounded = exponent + Width::Bits64.rounder();
    let fraction = exponent - (rounded - Width::Bits64.rounder());
    (fraction.polynomial(EXP2) * power_of_two(rounded)).resize(Width::Bits32)
}

/// A number as a sum, whose `low` term is about the last place of its `high` one. The products
/// and sums are Dekker's, from "A floating-point technique for extending the available precision".
#[derive(Clone, Copy)]
struct Sum<'a> {
    high: Float<'a>,
    low: Float<'a>,
}

impl<'a> Sum<'a> {
    /// `larger` is zero, or no smaller than the other.
    fn of(larger: Float<'a>, smaller: Float<'a>) -> Self {
        let high = larger + smaller;
        Self { high, low: smaller - (high - larger) }
    }

    fn times(self, other: Self) -> Self {
        let high = self.high * other.high;
        let lost = self.high.mul_add(other.high, -high);
        Self { high, low: self.low.mul_add(other.high, self.high.mul_add(other.low, lost)) }
    }
}

fn double<'a>(Split { n, f }: Split<'a>, y: Float<'a>) -> Float<'a> {
    let divisor = Sum::of(f.constant(2.0), f);
    let inverse = 1.0 / divisor.high;
    let high = f * inverse;
    let s =
        Sum { high, low: (-high).mul_add(divisor.low, (-high).mul_add(divisor.high, f)) * inverse };
    let square = s.times(s);
    let tail = square.high.mul_add(square.high.polynomial(ATANH_TAIL), REST_OF_TWO_THIRDS);
    let beyond_s = square.times(s).times(Sum::of(f.constant(2.0 / 3.0), tail));
    let first = Sum::of(n * LN_2_TERMS[0], s.high + s.high);
    let log = Sum::of(first.high, beyond_s.high);
    let low = n.mul_add(LN_2_TERMS[1], s.low.mul_add(2.0, first.low + log.low + beyond_s.low));

    let (exponent, (least, greatest)) = (log.high * y, range(y));
    let low = low.mul_add(y, log.high.mul_add(y, -exponent));
    let low = y.constant(0.0).unless(exponent.abs().is_less(-least), low);
    let reduced = Reduced::of_sum(exponent.at_least(least - 1.0).at_most(greatest), low);
    (reduced.fraction() + 1.0).binary(Scale, reduced.n)
}

/// Newton's method, on the inverse root so that it needs no division.
pub fn cbrt(x: Float) -> Float {
    let Split { n, f } = Split::of(x.abs());
    let third = (n * (1.0 / 3.0)).unary(RoundToEven);
    let rest = third.mul_add(-3.0, n);
    let reduced = (f + 1.0).binary(Scale, rest);
    let (up, down) = (2f64.cbrt(), 0.5f64.cbrt());
    let of_rest = rest.polynomial(&[1.0, (down - up) / 2.0, (down + up) / 2.0 - 1.0]);
    let mut inverse = f.polynomial(INVERSE_CBRT) * of_rest;
    if x.width() == Width::Bits64 {
        let shortfall = (inverse * inverse * inverse).mul_add(-reduced, 1.0);
        inverse = (inverse * (1.0 / 3.0)).mul_add(shortfall, inverse);
    }
    let root = reduced * (inverse * inverse);
    let excess = (root * root).mul_add(root, -reduced);
    let root = (inverse * inverse * (-1.0 / 3.0)).mul_add(excess, root);
    let root = (root * power_of_two(third + x.width().rounder())).times_sign_of(x);
    x.unless(x.is_finite() & !x.equals(0.0), root)
}
