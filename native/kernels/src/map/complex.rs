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
        UnaryOp::Asin => wide!(|z| asin(z)),
        UnaryOp::Acos => wide!(|z| acos(z)),
        UnaryOp::Atan => wide!(|z| swap(atanh(swap(z)))),
        UnaryOp::Sinh => wide!(|z| z.sinh()),
        UnaryOp::Cosh => wide!(|z| z.cosh()),
        UnaryOp::Tanh => wide!(|z| tanh(z)),
        UnaryOp::Asinh => wide!(|z| swap(asin(swap(z)))),
        UnaryOp::Acosh => wide!(|z| acosh(z)),
        UnaryOp::Atanh => wide!(|z| atanh(z)),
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

/// Kahan's form, which has no cancellation. Past the clamp, tanh has long reached ±1.
fn tanh(z: Complex64) -> Complex64 {
    let (s, t) = (z.re.clamp(-300.0, 300.0).sinh(), z.im.tan());
    let secant_squared = 1.0 + t * t;
    Complex64::new(secant_squared * (1.0 + s * s).sqrt() * s, t) / (1.0 + secant_squared * s * s)
}

/// num-complex goes through polar form, which loses the digits of the smaller part.
fn sqrt(z: Complex64) -> Complex64 {
    let larger = (z.re.abs() / 2.0 + z.norm() / 2.0).sqrt();
    let smaller = if larger == 0.0 { 0.0 } else { z.im.abs() / (2.0 * larger) };
    match z {
        _ if z.im.is_infinite() => Complex64::new(f64::INFINITY, z.im),
        _ if z.re >= 0.0 => Complex64::new(larger, smaller.copysign(z.im)),
        _ => Complex64::new(smaller, larger.copysign(z.im)),
    }
}

// The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".

fn asin(z: Complex64) -> Complex64 {
    let (below, above) = roots_around(z);
    Complex64::new(z.re.atan2((below * above).re), libm::asinh((below.conj() * above).im))
}

fn acos(z: Complex64) -> Complex64 {
    let (below, above) = roots_around(z);
    Complex64::new(2.0 * below.re.atan2(above.re), libm::asinh((above.conj() * below).im))
}

fn acosh(z: Complex64) -> Complex64 {
    let angle = acos(z);
    Complex64::new(angle.im.abs(), angle.re.copysign(z.im))
}

fn atanh(z: Complex64) -> Complex64 {
    let (x, y) = (z.re.abs(), z.im);
    let re = (4.0 * x / ((1.0 - x).powi(2) + y * y)).ln_1p() / 4.0;
    Complex64::new(re.copysign(z.re), (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y) / 2.0)
}

/// The square roots of `1 - z` and `1 + z`, with the sign of a zero imaginary part kept.
fn roots_around(z: Complex64) -> (Complex64, Complex64) {
    (sqrt(Complex64::new(1.0 - z.re, -z.im)), sqrt(Complex64::new(1.0 + z.re, z.im)))
}

/// Turns an odd circular function into its hyperbolic twin, and back.
fn swap(z: Complex64) -> Complex64 {
    Complex64::new(z.im, z.re)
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
