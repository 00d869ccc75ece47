//! Kernels on complex numbers. Anything beyond a product is computed in c128.

use super::Kernel;
use super::loops::{binary, unary};
use crate::math::Real;
use num_complex::{Complex, Complex64};
use rexla_hlo::{BinaryOp, UnaryOp};

fn widen<T: Real>(z: Complex<T>) -> Complex64 {
    Complex64::new(z.re.widen(), z.im.widen())
}

fn narrow<T: Real>(z: Complex64) -> Complex<T> {
    Complex::new(T::of(z.re), T::of(z.im))
}

pub fn unary_kernel<T: Real>(op: UnaryOp) -> Option<Kernel> {
    macro_rules! wide {
        (|$z:ident| $body:expr) => {
            unary!(scalar |z: Complex<T>| {
                let $z = widen(z);
                narrow::<T>($body)
            })
        };
    }

    Some(match op {
        UnaryOp::Abs => unary!(scalar |z: Complex<T>| z.norm()),
        UnaryOp::Negate => unary!(|z: Complex<T>| -z),
        UnaryOp::Sign => wide!(|z| if z == Complex64::ZERO { z } else { z / z.norm() }),
        UnaryOp::Exp => wide!(|z| z.exp()),
        UnaryOp::Expm1 => wide!(|z| expm1(z)),
        UnaryOp::Log => wide!(|z| z.ln()),
        UnaryOp::Log1p => wide!(|z| log1p(z)),
        UnaryOp::Sigmoid => wide!(|z| (1.0 + tanh(z / 2.0)) / 2.0),
        UnaryOp::Sqrt => wide!(|z| sqrt(z)),
        UnaryOp::Rsqrt => wide!(|z| divide(Complex64::ONE, sqrt(z))),
        UnaryOp::Cbrt => wide!(|z| z.cbrt()),
        UnaryOp::Sin => wide!(|z| z.sin()),
        UnaryOp::Cos => wide!(|z| z.cos()),
        UnaryOp::Tan => wide!(|z| tanh(z * Complex64::I) * -Complex64::I),
        UnaryOp::Asin => wide!(|z| z.asin()),
        UnaryOp::Acos => wide!(|z| z.acos()),
        UnaryOp::Atan => wide!(|z| z.atan()),
        UnaryOp::Sinh => wide!(|z| z.sinh()),
        UnaryOp::Cosh => wide!(|z| z.cosh()),
        UnaryOp::Tanh => wide!(|z| tanh(z)),
        UnaryOp::Asinh => wide!(|z| z.asinh()),
        UnaryOp::Acosh => wide!(|z| z.acosh()),
        UnaryOp::Atanh => wide!(|z| z.atanh()),
        UnaryOp::IsNan => unary!(|z: Complex<T>| u8::from(z.re.is_nan() | z.im.is_nan())),
        UnaryOp::IsInfinity => {
            unary!(|z: Complex<T>| u8::from(z.re.is_infinite() | z.im.is_infinite()))
        }
        UnaryOp::Real => unary!(|z: Complex<T>| z.re),
        UnaryOp::Imag => unary!(|z: Complex<T>| z.im),
        UnaryOp::Conjugate => unary!(|z: Complex<T>| z.conj()),
        _ => return None,
    })
}

pub fn binary_kernel<T: Real>(op: BinaryOp) -> Option<Kernel> {
    Some(match op {
        BinaryOp::Add => binary!(|a: Complex<T>, b| a + b),
        BinaryOp::Subtract => binary!(|a: Complex<T>, b| a - b),
        BinaryOp::Multiply => binary!(|a: Complex<T>, b| a * b),
        BinaryOp::Divide => {
            binary!(scalar |a: Complex<T>, b| narrow::<T>(divide(widen(a), widen(b))))
        }
        BinaryOp::Power => binary!(scalar |a: Complex<T>, b| narrow::<T>(widen(a).powc(widen(b)))),
        BinaryOp::Atan2 => {
            binary!(scalar |a: Complex<T>, b| narrow::<T>(atan2(widen(a), widen(b))))
        }
        BinaryOp::Equal => binary!(|a: Complex<T>, b| u8::from(a == b)),
        BinaryOp::NotEqual => binary!(|a: Complex<T>, b| u8::from(a != b)),
        _ => return None,
    })
}

/// Smith's method, which never squares the divisor and so cannot overflow on the way.
fn divide(a: Complex64, b: Complex64) -> Complex64 {
    if b.im == 0.0 {
        a / b.re
    } else if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex64::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex64::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.re * ratio + b.im)
    }
}

/// num-complex divides two infinities once `cosh` overflows, long after tanh has reached ±1.
fn tanh(z: Complex64) -> Complex64 {
    Complex64::new(z.re.clamp(-300.0, 300.0), z.im).tanh()
}

/// num-complex goes through polar form, which multiplies an infinite radius by zero.
fn sqrt(z: Complex64) -> Complex64 {
    let on_axis = z.re.is_infinite() && z.im.is_finite();
    Complex64::new(z.re, if on_axis { 0f64.copysign(z.im) } else { z.im }).sqrt()
}

fn atan2(y: Complex64, x: Complex64) -> Complex64 {
    if y.im == 0.0 && x.im == 0.0 {
        return y.re.atan2(x.re).into();
    }
    divide(x + Complex64::I * y, sqrt(x * x + y * y)).ln() * -Complex64::I
}

fn expm1(z: Complex64) -> Complex64 {
    let re = z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2);
    Complex64::new(re, z.exp().im)
}

fn log1p(z: Complex64) -> Complex64 {
    let plain = (1.0 + z).ln();
    let near_zero = (z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0;
    Complex64::new(if z.norm() < 0.5 { near_zero } else { plain.re }, plain.im)
}
