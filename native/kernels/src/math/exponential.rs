//! The exponential and what is built from it.

use super::Real;

/// Writes eˣ as 2ⁿ (1 + fraction), and gives n and the fraction.
#[inline(always)]
fn split<T: Real>(x: T) -> (i32, T) {
    let rounded = x.mul_add(T::LOG2_E(), T::ROUNDER);
    let n = rounded - T::ROUNDER;
    let r = n.mul_add(-T::LN_2_TERMS[1], n.mul_add(-T::LN_2_TERMS[0], x));
    (rounded.rounded_integer(), (r * r).mul_add(r.polynomial(T::EXP), r))
}

/// Within 1.5 ULP.
#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    let vanishes = x < T::EXP_RANGE[0];
    // Masked attention scores all vanish, and arithmetic that underflows is slow.
    let (n, fraction) = split(if vanishes { T::zero() } else { x.at_most(T::EXP_RANGE[1]) });
    // Two factors reach subnormal and infinite results, which one cannot.
    let (first, second) = (T::power_of_two(n >> 1), T::power_of_two(n - (n >> 1)));
    if vanishes { T::zero() } else { fraction.mul_add(first, first) * second }
}

/// Within 2 ULP.
#[inline(always)]
pub fn expm1<T: Real>(x: T) -> T {
    let (n, fraction) = split((-(-x).at_most(T::of(40.0))).at_most(T::EXP_RANGE[1]));
    let half_scale = T::power_of_two(n.wrapping_sub(1));
    let half = fraction.mul_add(half_scale, half_scale - T::of(0.5));
    (if n == 0 { fraction } else { half + half }).copysign(x)
}

/// Within 3 ULP.
#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let magnitude = x.abs().at_most(T::of(20.0));
    let (n, fraction) = split(magnitude + magnitude);
    let scale = T::power_of_two(n);
    let grown = fraction.mul_add(scale, scale - T::one());
    (grown / (grown + T::of(2.0))).copysign(x)
}

/// Within 3 ULP.
#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    let decay = exp(-x.abs());
    (if x < T::zero() { decay } else { T::one() }) / (T::one() + decay)
}
