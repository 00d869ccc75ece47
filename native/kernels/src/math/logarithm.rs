//! The natural logarithm.

use super::{Formula, Real};

/// Within 1.5 ULP.
#[inline(always)]
pub fn log<T: Real>(x: T) -> T {
    let is_subnormal = x < T::min_positive_value();
    let (factor, exponent) =
        (if is_subnormal { x * T::power_of_two(60) } else { x }).split_exponent();
    let exponent = if is_subnormal { exponent - T::of(60.0) } else { exponent };

    // log(1 + f) = 2 atanh(s), rearranged so that the exact f carries most of it.
    let f = factor - T::one();
    let s = f / (f + T::of(2.0));
    let of_factor = s.mul_add((s * s).mul_add((s * s).polynomial(T::LOG), -f), f);
    let finite = exponent.mul_add(T::LN_2_TERMS[0], exponent.mul_add(T::LN_2_TERMS[1], of_factor));

    let not_positive = if x == T::zero() { T::neg_infinity() } else { T::nan() };
    let positive = if x == T::infinity() { x } else { finite };
    if x > T::zero() { positive } else { not_positive }
}

/// Within 2 ULP.
#[inline(always)]
pub fn log1p<T: Real>(x: T) -> T {
    let sum = T::one() + x;
    let lost = (x - (sum - T::one())) / sum;
    (log(sum) + if lost.is_nan() { T::zero() } else { lost }).copysign(x)
}
