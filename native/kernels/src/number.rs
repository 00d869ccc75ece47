//! What kernels ask of the Rust types behind the native element types.

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{One, Zero};
use std::ops::{Add, Mul};

/// Matches an element type against those listed, with `$alias` naming its Rust type in `$body`.
#[macro_export]
macro_rules! match_type {
    ($dtype:expr, $alias:ident in integers => $body:expr, $($rest:tt)*) => {
        $crate::match_type!($dtype, $alias in [
            Pred: u8, U8: u8, U16: u16, U32: u32, U64: u64, S8: i8, S16: i16, S32: i32, S64: i64
        ] => $body, $($rest)*)
    };
    ($dtype:expr, $alias:ident in floats => $body:expr, $($rest:tt)*) => {
        $crate::match_type!($dtype, $alias in [F32: f32, F64: f64] => $body, $($rest)*)
    };
    ($dtype:expr, $alias:ident in reals => $body:expr, $($rest:tt)*) => {
        $crate::match_type!($dtype, $alias in integers => $body, $alias in floats => $body, $($rest)*)
    };
    ($dtype:expr, $alias:ident in complex => $body:expr, $($rest:tt)*) => {
        $crate::match_type!($dtype, $alias in [
            C64: num_complex::Complex32, C128: num_complex::Complex64
        ] => $body, $($rest)*)
    };
    ($dtype:expr, $alias:ident in [$($variant:ident: $type:ty),*] => $body:expr, $($rest:tt)*) => {
        match $dtype {
            $(rexla_tensor::DType::$variant => {
                type $alias = $type;
                $body
            })*
            _ => $crate::match_type!($dtype, $($rest)*),
        }
    };
    ($dtype:expr, _ => $otherwise:expr $(,)?) => {
        $otherwise
    };
}

/// Evaluates `$body` with `$alias` naming a plain type of `$width` bytes.
macro_rules! match_width {
    ($width:expr, $alias:ident => $body:expr) => {
        match_width!($width, $alias => $body, 1: u8, 2: u16, 4: u32, 8: u64, 16: [u64; 2])
    };
    ($width:expr, $alias:ident => $body:expr, $($bytes:literal: $type:ty),*) => {
        match $width {
            $($bytes => {
                type $alias = $type;
                $body
            })*
            width => unreachable!("no element is {width} bytes wide"),
        }
    };
}
pub(crate) use match_width;

/// Arithmetic that wraps instead of overflowing.
pub trait Number: Pod + Zero + One + Send + Sync {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// Numbers whose order integer keys can stand for, which lets comparisons vectorise.
pub trait Ordered: Number + PartialOrd {
    type Key: Copy + Ord + num_traits::Bounded;

    /// NaN takes `nan_key`, and -0 sorts below +0.
    fn key(self, nan_key: Self::Key) -> Self::Key;
    /// As IEEE 754 defines it: NaN wins, and +0 is greater than -0.
    fn greater_of(self, other: Self) -> Self;
    fn lesser_of(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($type:ty),*: $plus:ident, $times:ident) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, i8, i16, i32, i64: wrapping_add, wrapping_mul);
numbers!(f32, f64, Complex<f32>, Complex<f64>: add, mul);

macro_rules! ordered_integers {
    ($($type:ty),*) => {$(
        impl Ordered for $type {
            type Key = Self;

            #[inline(always)]
            fn key(self, _: Self) -> Self {
                self
            }

            #[inline(always)]
            fn greater_of(self, other: Self) -> Self {
                self.max(other)
            }

            #[inline(always)]
            fn lesser_of(self, other: Self) -> Self {
                self.min(other)
            }
        }
    )*};
}

ordered_integers!(u8, u16, u32, u64, i8, i16, i32, i64);

macro_rules! ordered_floats {
    ($($type:ty: $key:ty),*) => {$(
        impl Ordered for $type {
            type Key = $key;

            #[inline(always)]
            fn key(self, nan_key: $key) -> $key {
                let bits = self.to_bits().cast_signed();
                let key = bits ^ ((bits >> (<$key>::BITS - 1)) & <$key>::MAX);
                if self.is_nan() { nan_key } else { key }
            }

            #[inline(always)]
            fn greater_of(self, other: Self) -> Self {
                let larger = if (self > other) | self.is_nan() { self } else { other };
                if self == other { Self::from_bits(self.to_bits() & other.to_bits()) } else { larger }
            }

            #[inline(always)]
            fn lesser_of(self, other: Self) -> Self {
                let smaller = if (self < other) | self.is_nan() { self } else { other };
                if self == other { Self::from_bits(self.to_bits() | other.to_bits()) } else { smaller }
            }
        }
    )*};
}

ordered_floats!(f32: i32, f64: i64);
