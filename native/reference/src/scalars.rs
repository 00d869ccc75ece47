//! Elementwise ops on single values. Results still have to be converted to their type.

use num_complex::Complex64;
use rexla_hlo::{BinaryOp, UnaryOp};
use rexla_tensor::DType;
use rexla_tensor::Scalar::{self, Complex, Float, Int};

pub fn integer(value: Scalar) -> i128 {
    let Int(value) = value else { panic!("expected an integer, got {value}") };
    value
}

pub fn unary(op: UnaryOp, dtype: DType, x: Scalar) -> Scalar {
    match x {
        Int(x) => Int(match op {
            UnaryOp::Abs => x.abs(),
            UnaryOp::Negate => -x,
            UnaryOp::Sign => x.signum(),
            UnaryOp::Not if dtype == DType::Pred => 1 - x,
            UnaryOp::Not => !x,
            UnaryOp::CountLeadingZeros => {
                i128::from(unsigned(x, dtype).leading_zeros()) - 128 + dtype.bits() as i128
            }
            UnaryOp::PopulationCount => unsigned(x, dtype).count_ones().into(),
            _ => unreachable!("{op:?} of an integer"),
        }),
        Float(x) => unary_float(op, dtype, x),
        Complex(z) => unary_complex(op, z),
    }
}

fn unary_float(op: UnaryOp, dtype: DType, x: f64) -> Scalar {
    Float(match op {
        UnaryOp::Abs => x.abs(),
        UnaryOp::Negate => -x,
        UnaryOp::Sign if x == 0.0 => x,
        UnaryOp::Sign => x.signum(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::Ceil => x.ceil(),
        UnaryOp::Round => x.round(),
        UnaryOp::RoundEven => x.round_ties_even(),
        UnaryOp::Exp => x.exp(),
        UnaryOp::Expm1 => x.exp_m1(),
        UnaryOp::Log => x.ln(),
        UnaryOp::Log1p => x.ln_1p(),
        UnaryOp::Sigmoid if x < 0.0 => x.exp() / (1.0 + x.exp()),
        UnaryOp::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Rsqrt => 1.0 / x.sqrt(),
        UnaryOp::Cbrt => x.cbrt(),
        UnaryOp::Sin => x.sin(),
        UnaryOp::Cos => x.cos(),
        UnaryOp::Tan => x.tan(),
        UnaryOp::Asin => x.asin(),
        UnaryOp::Acos => x.acos(),
        UnaryOp::Atan => x.atan(),
        UnaryOp::Sinh => x.sinh(),
        UnaryOp::Cosh => x.cosh(),
        UnaryOp::Tanh => x.tanh(),
        UnaryOp::Asinh => libm::asinh(x),
        UnaryOp::Acosh if x < 1.0 => f64::NAN,
        UnaryOp::Acosh => libm::acosh(x),
        UnaryOp::Atanh => libm::atanh(x),
        UnaryOp::Erf => libm::erf(x),
        UnaryOp::Erfc => libm::erfc(x),
        UnaryOp::ErfInv => erf_inv(x),
        UnaryOp::IsNan => return Int(x.is_nan().into()),
        UnaryOp::IsInfinity => return Int(x.is_infinite().into()),
        UnaryOp::OrderKey => {
            let magnitude: i128 = match dtype {
                DType::F64 => x.abs().to_bits().into(),
                _ => (x.abs() as f32).to_bits().into(),
            };
            return Int(if x.is_sign_negative() { -1 - magnitude } else { magnitude });
        }
        UnaryOp::Real | UnaryOp::Conjugate => x,
        UnaryOp::Imag => 0.0,
        UnaryOp::Not | UnaryOp::CountLeadingZeros | UnaryOp::PopulationCount => {
            unreachable!("{op:?} of a float")
        }
    })
}

/// By bisection over the bits of a positive float, which are in the order of its values.
fn erf_inv(x: f64) -> f64 {
    let target = x.abs();
    if target >= 1.0 || x.is_nan() {
        return if target == 1.0 { x * f64::INFINITY } else { f64::NAN };
    }
    let (mut low, mut high) = (0, 10f64.to_bits());
    while low < high {
        let middle = low.midpoint(high);
        let root = f64::from_bits(middle);
        let is_below =
            if target < 0.5 { libm::erf(root) < target } else { libm::erfc(root) > 1.0 - target };
        (low, high) = if is_below { (middle + 1, high) } else { (low, middle) };
    }
    f64::from_bits(low).copysign(x)
}

fn unary_complex(op: UnaryOp, z: Complex64) -> Scalar {
    Complex(match op {
        UnaryOp::Abs => return Float(z.norm()),
        UnaryOp::Negate => -z,
        UnaryOp::Sign if z == Complex64::ZERO => z,
        UnaryOp::Sign => z / z.norm(),
        UnaryOp::Exp => z.exp(),
        UnaryOp::Expm1 => z.exp() - 1.0,
        UnaryOp::Log => z.ln(),
        UnaryOp::Log1p => (z + 1.0).ln(),
        UnaryOp::Sigmoid => 1.0 / (1.0 + (-z).exp()),
        UnaryOp::Sqrt => z.sqrt(),
        UnaryOp::Rsqrt => 1.0 / z.sqrt(),
        UnaryOp::Cbrt => z.cbrt(),
        UnaryOp::Sin => z.sin(),
        UnaryOp::Cos => z.cos(),
        UnaryOp::Tan => z.tan(),
        UnaryOp::Asin => z.asin(),
        UnaryOp::Acos => z.acos(),
        UnaryOp::Atan => z.atan(),
        UnaryOp::Sinh => z.sinh(),
        UnaryOp::Cosh => z.cosh(),
        UnaryOp::Tanh => z.tanh(),
        UnaryOp::Asinh => z.asinh(),
        UnaryOp::Acosh => z.acosh(),
        UnaryOp::Atanh => z.atanh(),
        UnaryOp::IsNan => return Int(z.is_nan().into()),
        UnaryOp::IsInfinity => return Int((z.re.is_infinite() || z.im.is_infinite()).into()),
        UnaryOp::Real => return Float(z.re),
        UnaryOp::Imag => return Float(z.im),
        UnaryOp::Conjugate => z.conj(),
        _ => unreachable!("{op:?} of a complex number"),
    })
}

pub fn binary(op: BinaryOp, dtype: DType, a: Scalar, b: Scalar) -> Scalar {
    let order = match (a, b) {
        (Int(a), Int(b)) => a.partial_cmp(&b),
        _ => a.to_f64().partial_cmp(&b.to_f64()),
    };
    let holds = match op {
        BinaryOp::Equal => a == b,
        BinaryOp::NotEqual => a != b,
        BinaryOp::Less => order.is_some_and(|order| order.is_lt()),
        BinaryOp::LessEqual => order.is_some_and(|order| order.is_le()),
        BinaryOp::Greater => order.is_some_and(|order| order.is_gt()),
        BinaryOp::GreaterEqual => order.is_some_and(|order| order.is_ge()),
        _ => {
            return match (a, b) {
                (Int(a), Int(b)) => Int(binary_integer(op, dtype, a, b)),
                (Float(a), Float(b)) => binary_float(op, a, b),
                _ => Complex(binary_complex(op, a.to_complex(), b.to_complex())),
            };
        }
    };
    Int(holds.into())
}

fn unsigned(x: i128, dtype: DType) -> i128 {
    x.rem_euclid(1 << dtype.bits())
}

fn binary_integer(op: BinaryOp, dtype: DType, a: i128, b: i128) -> i128 {
    let bits = dtype.bits() as i128;
    let shift = if (0..bits).contains(&b) { b } else { bits };
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a.wrapping_mul(b),
        BinaryOp::Divide => a.checked_div(b).unwrap_or(-1),
        BinaryOp::Remainder => a.checked_rem(b).unwrap_or(a),
        BinaryOp::Power if b < 0 && a.abs() != 1 => 0,
        BinaryOp::Power => {
            let (high, low) = ((b.unsigned_abs() >> 32) as u32, b.unsigned_abs() as u32);
            let of_high = a.wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_pow(high);
            of_high.wrapping_mul(a.wrapping_pow(low))
        }
        BinaryOp::Max => a.max(b),
        BinaryOp::Min => a.min(b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::LeftShift => a << shift,
        BinaryOp::RightShiftLogical => unsigned(a, dtype) >> shift,
        BinaryOp::RightShiftArithmetic => a << (128 - bits) >> (128 - bits) >> shift,
        _ => unreachable!("{op:?} of integers"),
    }
}

fn binary_float(op: BinaryOp, a: f64, b: f64) -> Scalar {
    Float(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Divide => a / b,
        BinaryOp::Remainder => a % b,
        BinaryOp::Power => a.powf(b),
        BinaryOp::Atan2 => a.atan2(b),
        BinaryOp::Max | BinaryOp::Min if a.is_nan() || b.is_nan() => f64::NAN,
        BinaryOp::Max => std::cmp::max_by(a, b, f64::total_cmp),
        BinaryOp::Min => std::cmp::min_by(a, b, f64::total_cmp),
        BinaryOp::Complex => return Complex(Complex64::new(a, b)),
        _ => unreachable!("{op:?} of floats"),
    })
}

fn binary_complex(op: BinaryOp, a: Complex64, b: Complex64) -> Complex64 {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Divide => a / b,
        BinaryOp::Power => a.powc(b),
        BinaryOp::Atan2 => -Complex64::I * ((b + Complex64::I * a) / (a * a + b * b).sqrt()).ln(),
        _ => unreachable!("{op:?} of complex numbers"),
    }
}

/// Integers wrap as they go; floats keep their extra digits to the end.
pub fn combine(op: BinaryOp, dtype: DType, a: Scalar, b: Scalar) -> Scalar {
    let combined = binary(op, dtype, a, b);
    if dtype.is_integer() { combined.convert(dtype) } else { combined }
}
