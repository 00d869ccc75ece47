//! Kernels on f32 and f64. Functions without a vector version run libm's, in f64.

use super::loops::{binary, each_pair_with_exceptions, unary};
use super::{Kernel, VECTOR_MATH};
use crate::math::{self, Real};
use crate::with_simd;
use rexla_hlo::{BinaryOp, UnaryOp};

pub fn unary_kernel<T: Real>(op: UnaryOp) -> Option<Kernel> {
    macro_rules! vector {
        ($function:path) => {
            unary!(|x: T| $function(x)).costing(VECTOR_MATH)
        };
    }
    macro_rules! scalar {
        ($function:path) => {
            unary!(scalar |x: T| T::of($function(x.widen())))
        };
    }
    macro_rules! periodic {
        ($name:ident) => {
            Kernel::cheap(|&[x, ..], out| {
                with_simd!(_ => each_pair_with_exceptions(
                    [x, x],
                    out,
                    |x: T, _| math::is_small_angle(x),
                    #[inline(always)] |x, _| math::$name(x),
                    |x, _| T::of(libm::$name(x.widen())),
                ))
            })
            .costing(VECTOR_MATH)
        };
    }

    Some(match op {
        UnaryOp::Abs => unary!(|x: T| x.abs()),
        UnaryOp::Negate => unary!(|x: T| -x),
        UnaryOp::Sign => unary!(|x: T| if x.abs() > T::zero() { T::one().copysign(x) } else { x }),
        UnaryOp::Floor => unary!(|x: T| x.floor()),
        UnaryOp::Ceil => unary!(|x: T| x.ceil()),
        UnaryOp::Round => unary!(|x: T| x.round()),
        UnaryOp::RoundEven if is_f32::<T>() => unary!(|x: f32| x.round_ties_even()),
        UnaryOp::RoundEven => unary!(|x: f64| x.round_ties_even()),
        UnaryOp::Exp => vector!(math::exp),
        UnaryOp::Expm1 => vector!(math::expm1),
        UnaryOp::Log => vector!(math::log),
        UnaryOp::Log1p => vector!(math::log1p),
        UnaryOp::Sigmoid => vector!(math::sigmoid),
        UnaryOp::Sqrt => vector!(T::sqrt),
        UnaryOp::Rsqrt => unary!(|x: T| x.sqrt().recip()).costing(VECTOR_MATH),
        UnaryOp::Cbrt => scalar!(libm::cbrt),
        UnaryOp::Sin => periodic!(sin),
        UnaryOp::Cos => periodic!(cos),
        UnaryOp::Tan => scalar!(libm::tan),
        UnaryOp::Asin => scalar!(libm::asin),
        UnaryOp::Acos => scalar!(libm::acos),
        UnaryOp::Atan => scalar!(libm::atan),
        UnaryOp::Sinh => scalar!(libm::sinh),
        UnaryOp::Cosh => scalar!(libm::cosh),
        UnaryOp::Tanh => vector!(math::tanh),
        UnaryOp::Asinh => scalar!(libm::asinh),
        UnaryOp::Acosh => scalar!(acosh),
        UnaryOp::Atanh => scalar!(libm::atanh),
        UnaryOp::Erf if is_f32::<T>() => unary!(|x: f32| math::erf(x)).costing(VECTOR_MATH),
        UnaryOp::Erf => scalar!(libm::erf),
        UnaryOp::Erfc => scalar!(libm::erfc),
        UnaryOp::ErfInv if is_f32::<T>() => {
            unary!(|x: f32| math::erf_inv_f32(x)).costing(3 * VECTOR_MATH)
        }
        UnaryOp::ErfInv => scalar!(math::erf_inv),
        UnaryOp::IsNan => unary!(|x: T| u8::from(x.is_nan())),
        UnaryOp::IsInfinity => unary!(|x: T| u8::from(x.is_infinite())),
        UnaryOp::OrderKey if is_f32::<T>() => unary!(|bits: i32| bits ^ (bits >> 31 & i32::MAX)),
        UnaryOp::OrderKey => unary!(|bits: i64| bits ^ (bits >> 63 & i64::MAX)),
        UnaryOp::Real | UnaryOp::Conjugate => Kernel::COPY,
        UnaryOp::Imag => Kernel::cheap(|_, out| out.fill(0)),
        UnaryOp::Not | UnaryOp::CountLeadingZeros | UnaryOp::PopulationCount => return None,
    })
}

pub fn binary_kernel<T: Real>(op: BinaryOp) -> Option<Kernel> {
    Some(match op {
        BinaryOp::Add => binary!(|a: T, b| a + b),
        BinaryOp::Subtract => binary!(|a: T, b| a - b),
        BinaryOp::Multiply => binary!(|a: T, b| a * b),
        BinaryOp::Divide => binary!(|a: T, b| a / b).costing(3),
        BinaryOp::Remainder => binary!(scalar |a: T, b| a % b),
        BinaryOp::Power if is_f32::<T>() => Kernel::cheap(power).costing(5 * VECTOR_MATH),
        BinaryOp::Power => binary!(scalar |a: f64, b| libm::pow(a, b)),
        BinaryOp::Atan2 => binary!(scalar |a: T, b| T::of(libm::atan2(a.widen(), b.widen()))),
        BinaryOp::Complex => binary!(|re: T, im| [re, im]),
        _ => return None,
    })
}

fn is_f32<T>() -> bool {
    size_of::<T>() == 4
}

/// libm's gives numbers for some arguments below -1.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

/// Within 1 ULP: f64 has digits to spare for the logarithm.
fn power(&[base, exponent, _]: &[&[u8]; 3], out: &mut [u8]) {
    with_simd!(_ => each_pair_with_exceptions(
        [base, exponent],
        out,
        |a: f32, b| (a > 0.0) & a.is_finite() & b.is_finite(),
        #[inline(always)] |a, b| math::exp(b.widen() * math::log(a.widen())) as f32,
        libm::powf,
    ))
}
