//! Sine and cosine of small angles. Larger ones need a slower reduction, which libm has.

use super::{Formula, Real};

#[inline(always)]
pub fn is_small_angle<T: Real>(x: T) -> bool {
    x.abs() < T::SMALL_ANGLE
}

/// Within 2.5 ULP for [small angles](is_small_angle).
#[inline(always)]
pub fn sin<T: Real>(x: T) -> T {
    if x == T::zero() { x } else { sin_after_quarter_turns(x, 0) }
}

/// Within 2.5 ULP for [small angles](is_small_angle).
#[inline(always)]
pub fn cos<T: Real>(x: T) -> T {
    sin_after_quarter_turns(x, 1)
}

#[inline(always)]
fn sin_after_quarter_turns<T: Real>(x: T, turns: i32) -> T {
    let rounded = x.mul_add(T::FRAC_2_PI(), T::ROUNDER);
    let (n, [high, middle, low]) = (T::ROUNDER - rounded, T::FRAC_PI_2_TERMS);
    let r = n.mul_add(low, n.mul_add(middle, n.mul_add(high, x)));
    let square = r * r;
    let sine = (r * square).mul_add(square.polynomial(T::SIN), r);
    let cosine = square.mul_add(square.polynomial(T::COS), T::one());

    let quadrant = rounded.rounded_integer().wrapping_add(turns);
    let value = if quadrant & 1 == 0 { sine } else { cosine };
    if quadrant & 2 == 0 { value } else { -value }
}
