//! Ops on real floats.

use crate::functions as f;
use crate::lanes::{Bits, Float};
use crate::narrow_floats::{exactly, rounded, rounded_arithmetic, widened};
use rexla_hlo::{BinaryOp, UnaryOp};
use rexla_tensor::DType;
use rexla_vector::Operation::*;

/// A power by one of these takes an operation or two, once the exponent is known.
pub const CHEAP_EXPONENTS: [f64; 4] = [2.0, 3.0, 4.0, 0.5];

pub fn unary(op: UnaryOp, dtype: DType, held: Bits) -> Bits {
    let x = widened(dtype, held);
    let sign_bit =
        if x.bits().value == held.value { held.sign_bit() } else { 1 << (dtype.bits() - 1) };
    let result = match op {
        UnaryOp::Abs => return held & !sign_bit,
        UnaryOp::Negate => return held ^ sign_bit,
        UnaryOp::Real | UnaryOp::Conjugate => return held,
        UnaryOp::Imag => return held.constant(0),
        UnaryOp::IsNan => return x.is_nan(),
        UnaryOp::IsInfinity => return x.is_infinite(),
        UnaryOp::OrderKey => {
            return x.bits() ^ (x.bits().shift_signed(x.width().bits() as u8 - 1) >> 1);
        }
        UnaryOp::Sign => x.unless(x.abs().is_greater(0.0), x.constant(1.0).times_sign_of(x)),
        UnaryOp::Floor => x.unary(Floor),
        UnaryOp::Ceil => x.unary(Ceil),
        UnaryOp::Round => {
            let under_half = x.by_width(0.5f32.next_down().into(), 0.5f64.next_down());
            (x + x.constant(under_half).times_sign_of(x)).unary(RoundToZero)
        }
        UnaryOp::RoundEven => x.unary(RoundToEven),
        UnaryOp::Exp => f::exp(x),
        UnaryOp::Expm1 => f::expm1(x),
        UnaryOp::Log => f::log(x),
        UnaryOp::Log1p => f::log1p(x),
        UnaryOp::Sigmoid => f::sigmoid(x),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Rsqrt => 1.0 / x.sqrt(),
        UnaryOp::Cbrt => f::cbrt(x),
        UnaryOp::Sin => f::sin(x),
        UnaryOp::Cos => f::cos(x),
        UnaryOp::Tan => f::tan(x),
        UnaryOp::Asin => f::asin(x),
        UnaryOp::Acos => f::acos(x),
        UnaryOp::Atan => f::atan(x),
        UnaryOp::Sinh => f::sinh(x),
        UnaryOp::Cosh => f::cosh(x),
        UnaryOp::Tanh => f::tanh(x),
        UnaryOp::Asinh => f::asinh(x),
        UnaryOp::Acosh => f::acosh(x),
        UnaryOp::Atanh => f::atanh(x),
        UnaryOp::Erf => f::erf(x),
        UnaryOp::Erfc => f::erfc(x),
        UnaryOp::ErfInv => f::erf_inv(x),
        UnaryOp::Not | UnaryOp::CountLeadingZeros | UnaryOp::PopulationCount => {
            unreachable!("{op:?} of {dtype}")
        }
    };
    rounded(dtype, result)
}

pub fn binary<'a>(op: BinaryOp, dtype: DType, a: Bits<'a>, b: Bits<'a>) -> Bits<'a> {
    let (x, y) = (widened(dtype, a), widened(dtype, b));
    match op {
        BinaryOp::Add => rounded_arithmetic(dtype, x + y),
        BinaryOp::Subtract => rounded_arithmetic(dtype, x - y),
        BinaryOp::Multiply => rounded_arithmetic(dtype, x * y),
        BinaryOp::Divide => rounded_arithmetic(dtype, quotient(x, y)),
        BinaryOp::Remainder => exactly(dtype, remainder(x, y)),
        BinaryOp::Power => power(dtype, a, y),
        BinaryOp::Atan2 => rounded(dtype, f::atan2(x, y)),
        BinaryOp::Max => exactly(dtype, x.binary(FloatMax, y)),
        BinaryOp::Min => exactly(dtype, x.binary(FloatMin, y)),
        BinaryOp::Equal => x.equals(y),
        BinaryOp::NotEqual => !x.equals(y),
        BinaryOp::Less => x.is_less(y),
        BinaryOp::LessEqual => y.is_at_least(x),
        BinaryOp::Greater => x.is_greater(y),
        BinaryOp::GreaterEqual => x.is_at_least(y),
        _ => unreachable!("{op:?} of {dtype}"),
    }
}

/// Multiplies are several times as fast, and give the same bits in two cases. A power of two has an
/// exact reciprocal. And a whole number can neither overflow nor underflow on the way, so one step
/// corrects its product with a rounded reciprocal, as in Brisebarre, Muller and Raina, "Accelerating
/// correctly rounded floating-point division when the divisor is known in advance".
fn quotient<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    let value = |bits| y.by_width(f32::from_bits(bits as u32).into(), f64::from_bits(bits));
    let is_moderate = |divisor: &f64| (1e-18..1e18).contains(&divisor.abs());
    let is_whole = x.bits().made_by(x.by_width(S32ToF32, S32ToF64)).is_some();
    match y.bits().known().map(value).filter(is_moderate) {
        Some(divisor) if divisor.to_bits() << 12 == 0 => x * (1.0 / divisor),
        Some(divisor) if is_whole => {
            let reciprocal = y.by_width((1.0 / divisor as f32).into(), 1.0 / divisor);
            let estimate = x * reciprocal;
            estimate.mul_add(-divisor, x).mul_add(reciprocal, estimate)
        }
        _ => x / y,
    }
}

/// Small whole powers are multiplies, and a half is a root, whether or not the exponent is known.
fn power<'a>(dtype: DType, base: Bits<'a>, exponent: Float<'a>) -> Bits<'a> {
    let multiply = |a, b| binary(BinaryOp::Multiply, dtype, a, b);
    let (x, square) = (widened(dtype, base), multiply(base, base));
    let root = (x + 0.0).sqrt().unless(x.equals(f64::NEG_INFINITY), f64::INFINITY);
    let cheap = [
        (1.0, base),
        (2.0, square),
        (3.0, multiply(square, base)),
        (4.0, multiply(square, square)),
        (0.5, rounded(dtype, root)),
    ];
    let general = rounded(dtype, f::pow(x, exponent));
    cheap
        .into_iter()
        .fold(general, |rest, (power, result)| rest.unless(exponent.equals(power), result))
}

/// Exact. A quotient that fits the fraction is right or one too large, and a fused multiply-add
/// leaves the exact rest of either.
fn remainder<'a>(x: Float<'a>, y: Float<'a>) -> Float<'a> {
    extern "C" fn single(x: u64, y: u64, _: u64, _: u64) -> u64 {
        libm::fmodf(f32::from_bits(x as u32), f32::from_bits(y as u32)).to_bits().into()
    }
    extern "C" fn double(x: u64, y: u64, _: u64, _: u64) -> u64 {
        libm::fmod(f64::from_bits(x), f64::from_bits(y)).to_bits()
    }

    let (dividend, divisor) = (x.abs(), y.abs());
    let quotient = (dividend / divisor).unary(RoundToZero);
    let rest = quotient.mul_add(-divisor, dividend);
    let rest = rest.unless(rest.is_less(0.0), rest + divisor).times_sign_of(x);
    let is_hard = quotient.is_at_least(x.by_width(2f64.powi(23), 2f64.powi(52))) | y.is_infinite();
    let function = ("remainder", x.by_width::<rexla_vector::ScalarFunction>(single, double));
    rest.bits().patched(is_hard, function, &[x.bits(), y.bits()]).float()
}
