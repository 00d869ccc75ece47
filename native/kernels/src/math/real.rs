//! The constants and bit tricks in which f32 and f64 differ.

use crate::number::Ordered;
use num_traits::{Float, FloatConst};

pub trait Real: Float + FloatConst + Ordered {
    /// Adding this rounds a small value to an integer, left in the low bits of the sum.
    const ROUNDER: Self;
    /// ln 2 and π/2 as sums, each term holding what the ones before it could not.
    const LN_2_TERMS: [Self; 2];
    const FRAC_PI_2_TERMS: [Self; 3];
    /// `exp` is 0 below this range and infinite at its end.
    const EXP_RANGE: [Self; 2];
    /// Three terms of π/2 reduce angles up to this size.
    const SMALL_ANGLE: Self;

    /// (eˣ - 1 - x) / x² for |x| ≤ ln 2 / 2.
    const EXP: &[Self];
    /// (2 atanh(s) / s - 2) / s², in s², for |s| ≤ 3 - 2√2.
    const LOG: &[Self];
    /// (sin(x) / x - 1) / x², in x², for |x| ≤ π/4.
    const SIN: &[Self];
    /// (cos(x) - 1) / x², in x², for |x| ≤ π/4.
    const COS: &[Self];

    fn of(value: f64) -> Self;
    fn widen(self) -> f64;
    /// The integer in a sum with [`Self::ROUNDER`].
    fn rounded_integer(self) -> i32;
    /// For the exponent of a normal number.
    fn power_of_two(exponent: i32) -> Self;
    /// A positive normal number as a factor in [√½, √2) and a power of two.
    fn split_exponent(self) -> (Self, Self);
}

macro_rules! bit_tricks {
    ($float:ident, $bits:ty) => {
        #[inline(always)]
        fn of(value: f64) -> Self {
            value as $float
        }

        #[inline(always)]
        fn widen(self) -> f64 {
            self.into()
        }

        #[inline(always)]
        fn rounded_integer(self) -> i32 {
            self.to_bits().wrapping_sub(Self::ROUNDER.to_bits()) as i32
        }

        #[inline(always)]
        fn power_of_two(exponent: i32) -> Self {
            let field = exponent.wrapping_add(Self::MAX_EXP - 1) as $bits;
            Self::from_bits(field << (Self::MANTISSA_DIGITS - 1))
        }

        #[inline(always)]
        fn split_exponent(self) -> (Self, Self) {
            let shift = Self::MANTISSA_DIGITS - 1;
            let above = self.to_bits().wrapping_sub(std::$float::consts::FRAC_1_SQRT_2.to_bits());
            let factor = Self::from_bits(self.to_bits().wrapping_sub(above >> shift << shift));
            (factor, (above.cast_signed() >> shift) as i16 as $float)
        }
    };
}

impl Real for f32 {
    const ROUNDER: f32 = 12582912.0;
    const LN_2_TERMS: [f32; 2] = [std::f32::consts::LN_2, -1.9046542e-9];
    const FRAC_PI_2_TERMS: [f32; 3] = [std::f32::consts::FRAC_PI_2, -4.371139e-8, -1.7151245e-15];
    const EXP_RANGE: [f32; 2] = [-104.0, 89.0];
    const SMALL_ANGLE: f32 = 65536.0;

    const EXP: &[f32] = &[0.5, 0.16666542, 0.04166628, 0.008366644, 0.0013946539];
    const LOG: &[f32] = &[0.66666776, 0.39977443, 0.29874617];
    const SIN: &[f32] = &[-0.16666654, 0.008332083, -0.0001950431];
    const COS: &[f32] = &[-0.5, 0.04166662, -0.001388659, 2.4373967e-5];

    bit_tricks!(f32, u32);
}

impl Real for f64 {
    const ROUNDER: f64 = 6755399441055744.0;
    const LN_2_TERMS: [f64; 2] = [std::f64::consts::LN_2, 2.3190468138462996e-17];
    const FRAC_PI_2_TERMS: [f64; 3] =
        [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
    const EXP_RANGE: [f64; 2] = [-745.2, 710.0];
    const SMALL_ANGLE: f64 = 1073741824.0;

    const EXP: &[f64] = &[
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
    const LOG: &[f64] = &[
        0.6666666666666735,
        0.3999999999940696,
        0.28571428744266725,
        0.22222198364787152,
        0.18183575918806005,
        0.1531373545178037,
        0.1479927929781114,
    ];
    const SIN: &[f64] = &[
        -0.16666666666666624,
        0.008333333333320038,
        -0.0001984126982785452,
        2.7557312999349404e-6,
        -2.505064774808774e-8,
        1.5890306065019487e-10,
    ];
    const COS: &[f64] = &[
        -0.5,
        0.04166666666666644,
        -0.0013888888888858452,
        2.48015872821708e-5,
        -2.755731259889363e-7,
        2.0875514309038403e-9,
        -1.1349848349836586e-11,
    ];

    bit_tricks!(f64, u64);
}
