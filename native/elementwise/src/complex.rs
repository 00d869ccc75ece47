//! Ops on complex numbers, from real ones. The elementary functions are computed in c128.

use crate::element::Element;
use crate::functions as f;
use crate::lanes::{Bits, Float, Writer};
use rexla_hlo::{BinaryOp, UnaryOp};
use rexla_vector::{Operation, Value, Width};
use smallvec::{SmallVec, smallvec};
use std::ops::{Add, Mul, Sub};

type Values = SmallVec<[Value; 2]>;

#[derive(Clone, Copy)]
pub struct Complex<'a> {
    re: Float<'a>,
    im: Float<'a>,
}

pub fn unary(op: UnaryOp, narrow: Complex) -> Values {
    let (Complex { re, im }, z) = (narrow, narrow.resize(Width::Bits64));
    let result = match op {
        UnaryOp::Abs => return smallvec![narrow.abs().bits().value],
        UnaryOp::Real => return smallvec![re.bits().value],
        UnaryOp::Imag => return smallvec![im.bits().value],
        UnaryOp::IsNan => return smallvec![(re.is_nan() | im.is_nan()).value],
        UnaryOp::IsInfinity => return smallvec![(re.is_infinite() | im.is_infinite()).value],
        UnaryOp::Negate => complex(-re, -im),
        UnaryOp::Conjugate => narrow.conjugate(),
        UnaryOp::Sign => z.map(|part| part / z.abs()).unless(z.is_zero(), z),
        UnaryOp::Exp => z.exp(),
        UnaryOp::Expm1 => z.expm1(),
        UnaryOp::Log => z.log(),
        UnaryOp::Log1p => z.log1p(),
        UnaryOp::Sigmoid => z.map(|part| part * 0.5).tanh().plus_one().map(|part| part * 0.5),
        UnaryOp::Sqrt => z.sqrt(),
        UnaryOp::Rsqrt => z.real(1.0).divide(z.sqrt()),
        UnaryOp::Cbrt => polar(f::cbrt(z.abs()), z.angle() / 3.0),
        UnaryOp::Sin => z.swap().sinh().swap(),
        UnaryOp::Cos => z.swap().cosh().conjugate(),
        UnaryOp::Tan => z.swap().tanh().swap(),
        UnaryOp::Asin => z.asin(),
        UnaryOp::Acos => z.acos(),
        UnaryOp::Atan => z.swap().atanh().swap(),
        UnaryOp::Sinh => z.sinh(),
        UnaryOp::Cosh => z.cosh(),
        UnaryOp::Tanh => z.tanh(),
        UnaryOp::Asinh => z.swap().asin().swap(),
        UnaryOp::Acosh => complex(z.acos().im.abs(), z.acos().re.with_sign_of(z.im)),
        UnaryOp::Atanh => z.atanh(),
        _ => unreachable!("{op:?} of a complex number"),
    };
    result.resize(re.width()).values()
}

pub fn binary<'a>(op: BinaryOp, a: Complex<'a>, b: Complex<'a>) -> Values {
    let are_equal = || a.re.equals(b.re) & a.im.equals(b.im);
    let (x, y) = (a.resize(Width::Bits64), b.resize(Width::Bits64));
    let result = match op {
        BinaryOp::Equal => return smallvec![are_equal().value],
        BinaryOp::NotEqual => return smallvec![(!are_equal()).value],
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a * b,
        BinaryOp::Divide => a.divide(b),
        BinaryOp::Power => (y * x.log()).exp().unless(y.is_zero(), x.real(1.0)),
        BinaryOp::Atan2 => x.atan2(y),
        _ => unreachable!("{op:?} of complex numbers"),
    };
    result.resize(a.re.width()).values()
}

fn complex<'a>(re: Float<'a>, im: Float<'a>) -> Complex<'a> {
    Complex { re, im }
}

fn polar<'a>(radius: Float<'a>, angle: Float<'a>) -> Complex<'a> {
    complex(radius * f::cos(angle), radius * f::sin(angle))
}

impl<'a> Complex<'a> {
    pub fn of(writer: &'a dyn Writer, element: &Element) -> Self {
        let [re, im] = [0, 1].map(|part| Bits { writer, value: element.values[part] }.float());
        Self { re, im }
    }

    fn values(self) -> Values {
        smallvec![self.re.bits().value, self.im.bits().value]
    }

    fn map(self, each: impl Fn(Float<'a>) -> Float<'a>) -> Self {
        complex(each(self.re), each(self.im))
    }

    fn resize(self, width: Width) -> Self {
        self.map(|part| part.resize(width))
    }

    fn real(self, number: f64) -> Self {
        complex(self.re.constant(number), self.re.constant(0.0))
    }

    fn unless(self, mask: Bits<'a>, other: Self) -> Self {
        complex(self.re.unless(mask, other.re), self.im.unless(mask, other.im))
    }

    fn is_zero(self) -> Bits<'a> {
        self.re.equals(0.0) & self.im.equals(0.0)
    }

    fn conjugate(self) -> Self {
        complex(self.re, -self.im)
    }

    /// Turns an odd circular function into its hyperbolic twin, and back.
    fn swap(self) -> Self {
        complex(self.im, self.re)
    }

    fn plus_one(self) -> Self {
        complex(self.re + 1.0, self.im)
    }

    /// Huge and tiny parts are scaled by a power of two, so that their squares stay normal.
    fn abs(self) -> Float<'a> {
        let (limit, step) =
            self.re.by_width((2f64.powi(50), 2f64.powi(90)), (2f64.powi(480), 2f64.powi(600)));
        let larger = self.re.abs().binary(Operation::FloatGreater, self.im.abs());
        let (is_huge, is_tiny) = (larger.is_greater(limit), larger.is_less(1.0 / limit));
        let factor =
            |step: f64| larger.constant(1.0).unless(is_huge, 1.0 / step).unless(is_tiny, step);
        let Self { re, im } = self.map(|part| part * factor(step));
        let length = re.mul_add(re, im * im).sqrt() * factor(1.0 / step);
        length.unless(self.re.is_infinite() | self.im.is_infinite(), f64::INFINITY)
    }

    fn angle(self) -> Float<'a> {
        f::atan2(self.im, self.re)
    }

    /// Smith's method, which never squares the divisor and so cannot overflow on the way.
    fn divide(self, by: Self) -> Self {
        // Both are turned a quarter if that makes the divisor's real part the larger.
        let is_steep = by.im.abs().is_greater(by.re.abs());
        let [a, b] = [self, by].map(|z| z.unless(is_steep, complex(z.im, -z.re)));
        let ratio = b.im / b.re;
        let scaled = complex(a.im.mul_add(ratio, a.re), (-a.re).mul_add(ratio, a.im));
        let is_real = by.im.equals(0.0);
        let divisor = b.im.mul_add(ratio, b.re).unless(is_real, b.re);
        scaled.unless(is_real, a).map(|part| part / divisor)
    }

    fn exp(self) -> Self {
        let radius = f::exp(self.re);
        // Without a finite angle, only the limits at 0 and at infinity mean anything.
        let is_limit = self.re.is_infinite() & !self.im.is_finite();
        let limit = complex(radius, radius.constant(f64::NAN).unless(radius.equals(0.0), 0.0));
        polar(radius, self.im)
            .unless(is_limit, limit)
            .unless(self.im.equals(0.0), complex(radius, self.im))
    }

    fn expm1(self) -> Self {
        let half_sine = f::sin(self.im * 0.5);
        complex(f::expm1(self.re) * f::cos(self.im) - half_sine * half_sine * 2.0, self.exp().im)
    }

    fn log(self) -> Self {
        complex(f::log(self.abs()), self.angle())
    }

    fn log1p(self) -> Self {
        let (Self { re, im }, plain) = (self, self.plus_one().log());
        let near_zero = f::log1p(re * (re + 2.0) + im * im) * 0.5;
        complex(plain.re.unless((re * re + im * im).is_less(0.25), near_zero), plain.im)
    }

    /// Polar form would lose the digits of the smaller part.
    fn sqrt(self) -> Self {
        let larger = (self.re.abs() * 0.5 + self.abs() * 0.5).sqrt();
        let smaller = (self.im.abs() / (larger + larger)).unless(larger.equals(0.0), 0.0);
        let root =
            complex(smaller, larger).unless(self.re.is_at_least(0.0), complex(larger, smaller));
        let infinite = complex(larger.constant(f64::INFINITY), self.im);
        complex(root.re, root.im.with_sign_of(self.im)).unless(self.im.is_infinite(), infinite)
    }

    fn sinh(self) -> Self {
        complex(f::sinh(self.re) * f::cos(self.im), f::cosh(self.re) * f::sin(self.im))
    }

    fn cosh(self) -> Self {
        complex(f::cosh(self.re) * f::cos(self.im), f::sinh(self.re) * f::sin(self.im))
    }

    // What follows is from Kahan's "Branch Cuts for Complex Elementary Functions".

    /// Past the clamp, tanh has long reached ±1.
    fn tanh(self) -> Self {
        let (s, t) = (f::sinh(self.re.at_least(-300.0).at_most(300.0)), f::tan(self.im));
        let secant_squared = t * t + 1.0;
        let divisor = secant_squared * s * s + 1.0;
        complex(secant_squared * (s * s + 1.0).sqrt() * s, t).map(|part| part / divisor)
    }

    fn asin(self) -> Self {
        let (below, above) = self.roots_around();
        complex(f::atan2(self.re, (below * above).re), f::asinh((below.conjugate() * above).im))
    }

    fn acos(self) -> Self {
        let (below, above) = self.roots_around();
        complex(f::atan2(below.re, above.re) * 2.0, f::asinh((above.conjugate() * below).im))
    }

    /// The square roots of `1 - z` and `1 + z`, with the sign of a zero imaginary part kept.
    fn roots_around(self) -> (Self, Self) {
        (complex(1.0 - self.re, -self.im).sqrt(), self.plus_one().sqrt())
    }

    fn atanh(self) -> Self {
        let (x, y) = (self.re.abs(), self.im);
        let re = f::log1p(x * 4.0 / ((1.0 - x) * (1.0 - x) + y * y)) * 0.25;
        complex(re.with_sign_of(self.re), f::atan2(y + y, (1.0 - x) * (x + 1.0) - y * y) * 0.5)
    }

    fn atan2(self, x: Self) -> Self {
        let turned = complex(x.re - self.im, x.im + self.re);
        let log = turned.divide((x * x + self * self).sqrt()).log();
        let of_reals = complex(f::atan2(self.re, x.re), x.re.constant(0.0));
        complex(log.im, -log.re).unless(self.im.equals(0.0) & x.im.equals(0.0), of_reals)
    }
}

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        complex(self.re + other.re, self.im + other.im)
    }
}

impl Sub for Complex<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        complex(self.re - other.re, self.im - other.im)
    }
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
    }
}
