//! What the commonest functions are written in, so that one text serves both for computing a
//! number and for tracing it into machine code.

use super::Real;
use std::ops::{Add, Div, Mul, Neg, Sub};

pub trait Formula:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Number: Real;
    type Truth: Copy;

    fn constant(number: Self::Number) -> Self;
    /// `self * factor + term`, rounded once.
    fn times_plus(self, factor: Self, term: Self) -> Self;
    fn magnitude(self) -> Self;
    fn with_sign_of(self, other: Self) -> Self;
    /// Unlike `min`, keeps NaN.
    fn at_most(self, limit: Self) -> Self;
    fn is_below(self, other: Self) -> Self::Truth;
    fn choose(truth: Self::Truth, yes: Self, no: Self) -> Self;
    /// 2ⁿ, of the sum of a normal number's exponent n and [`Real::ROUNDER`].
    fn power(self) -> Self;
    /// The same as two factors, which reach subnormal and infinite results.
    fn powers(self) -> [Self; 2];

    #[inline(always)]
    fn exactly(number: f64) -> Self {
        Self::constant(Real::of(number))
    }

    #[inline(always)]
    fn polynomial(self, coefficients: &[Self::Number]) -> Self {
        let mut sum = Self::constant(coefficients[coefficients.len() - 1]);
        for index in (0..coefficients.len() - 1).rev() {
            sum = sum.times_plus(self, Self::constant(coefficients[index]));
        }
        sum
    }
}

impl<T: Real> Formula for T {
    type Number = T;
    type Truth = bool;

    #[inline(always)]
    fn constant(number: T) -> T {
        number
    }

    #[inline(always)]
    fn times_plus(self, factor: T, term: T) -> T {
        self.mul_add(factor, term)
    }

    #[inline(always)]
    fn magnitude(self) -> T {
        self.abs()
    }

    #[inline(always)]
    fn with_sign_of(self, other: T) -> T {
        self.copysign(other)
    }

    #[inline(always)]
    fn at_most(self, limit: T) -> T {
        if self > limit { limit } else { self }
    }

    #[inline(always)]
    fn is_below(self, other: T) -> bool {
        self < other
    }

    #[inline(always)]
    fn choose(truth: bool, yes: T, no: T) -> T {
        if truth { yes } else { no }
    }

    #[inline(always)]
    fn power(self) -> T {
        T::power_of_two(self.rounded_integer())
    }

    #[inline(always)]
    fn powers(self) -> [T; 2] {
        let n = self.rounded_integer();
        [T::power_of_two(n >> 1), T::power_of_two(n - (n >> 1))]
    }
}
