//! The exponential and what is built from it.

use super::{Formula, Real};
use num_traits::FloatConst;

/// Writes eˣ as 2ⁿ (1 + fraction), and gives the sum of n and [`Real::ROUNDER`], and the fraction.
#[inline(always)]
fn split<T: Formula>(x: T) -> (T, T) {
    let (rounder, [high, low]) = (T::constant(T::Number::ROUNDER), T::Number::LN_2_TERMS);
    let rounded = x.times_plus(T::constant(T::Number::LOG2_E()), rounder);
    let n = rounded - rounder;
    let r = n.times_plus(T::constant(-low), n.times_plus(T::constant(-high), x));
    let rest = r.polynomial(T::Number::EXP);
    (rounded, (r * r).times_plus(rest, r))
}

/// Within 1.5 ULP.
#[inline(always)]
pub fn exp<T: Formula>(x: T) -> T {
    let (zero, [least, greatest]) = (T::exactly(0.0), T::Number::EXP_RANGE);
    // Masked attention scores all vanish, and arithmetic that underflows is slow.
    let vanishes = x.is_below(T::constant(least));
    let (rounded, fraction) = split(T::choose(vanishes, zero, x.at_most(T::constant(greatest))));
    let [first, second] = rounded.powers();
    T::choose(vanishes, zero, fraction.times_plus(first, first) * second)
}

/// Within 2 ULP.
#[inline(always)]
pub fn expm1<T: Real>(x: T) -> T {
    let (rounded, fraction) = split((-(-x).at_most(T::of(40.0))).at_most(T::EXP_RANGE[1]));
    let n = rounded.rounded_integer();
    let half_scale = T::power_of_two(n.wrapping_sub(1));
    let half = fraction.mul_add(half_scale, half_scale - T::of(0.5));
    (if n == 0 { fraction } else { half + half }).copysign(x)
}

/// Within 3 ULP.
#[inline(always)]
pub fn tanh<T: Formula>(x: T) -> T {
    let magnitude = x.magnitude().at_most(T::exactly(20.0));
    let (rounded, fraction) = split(magnitude + magnitude);
    let scale = rounded.power();
    let grown = fraction.times_plus(scale, scale - T::exactly(1.0));
    (grown / (grown + T::exactly(2.0))).with_sign_of(x)
}

/// Within 3 ULP.
#[inline(always)]
pub fn sigmoid<T: Formula>(x: T) -> T {
    let (decay, one) = (exp(-x.magnitude()), T::exactly(1.0));
    T::choose(x.is_below(T::exactly(0.0)), decay, one) / (one + decay)
}
