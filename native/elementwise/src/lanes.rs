//! Values of the IR with Rust's operators, so that a lowering reads as a formula. A plain number
//! on the right of an operator becomes a constant.

use rexla_vector::Operation::{self, *};
use rexla_vector::{Builder, ScalarFunction, Value, Width};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::ops;

/// Something that values can be added to while they are being read.
pub trait Writer {
    fn write(&self, write: &mut dyn FnMut(&mut Builder));
}

impl Writer for RefCell<&mut Builder> {
    fn write(&self, write: &mut dyn FnMut(&mut Builder)) {
        write(&mut self.borrow_mut())
    }
}

/// Integers, or a mask.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    pub writer: &'a dyn Writer,
    pub value: Value,
}

/// f32 or f64, by width.
#[derive(Clone, Copy)]
pub struct Float<'a>(pub Bits<'a>);

/// A `T`, or a number that stands for a constant one.
pub trait Operand<T>: Copy {
    fn beside(self, other: T) -> T;
}

impl<'a> Operand<Bits<'a>> for Bits<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<Bits<'a>> for u64 {
    fn beside(self, other: Bits<'a>) -> Bits<'a> {
        other.constant(self)
    }
}

impl<'a> Operand<Float<'a>> for Float<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<Float<'a>> for f64 {
    fn beside(self, other: Float<'a>) -> Float<'a> {
        other.constant(self)
    }
}

impl<'a> Bits<'a> {
    fn ask<T>(self, mut question: impl FnMut(&mut Builder) -> T) -> T {
        let mut answer = None;
        self.writer.write(&mut |builder| answer = Some(question(builder)));
        answer.expect("a writer lends its builder")
    }

    fn define(self, define: impl FnMut(&mut Builder) -> Value) -> Self {
        Self { value: self.ask(define), ..self }
    }

    pub fn width(self) -> Width {
        self.ask(|builder| builder.width(self.value))
    }

    pub fn known(self) -> Option<u64> {
        self.ask(|builder| builder.known(self.value))
    }

    /// The operands, if `operation` gave this value.
    pub fn made_by(self, operation: Operation) -> Option<SmallVec<[Self; 3]>> {
        self.ask(|builder| {
            let (_, operands) = builder.operation(self.value).filter(|made| made.0 == operation)?;
            Some(operands.iter().map(|&value| Self { value, ..self }).collect())
        })
    }

    /// Of this value's width.
    pub fn constant(self, bits: u64) -> Self {
        self.constant_of(self.width(), bits)
    }

    pub fn constant_of(self, width: Width, bits: u64) -> Self {
        self.define(|builder| builder.constant(width, bits))
    }

    pub fn unary(self, operation: Operation) -> Self {
        self.define(|builder| builder.apply(operation, &[self.value]))
    }

    pub fn binary(self, operation: Operation, other: impl Operand<Self>) -> Self {
        let other = other.beside(self);
        self.define(|builder| builder.apply(operation, &[self.value, other.value]))
    }

    fn ternary(self, operation: Operation, b: Self, c: Self) -> Self {
        self.define(|builder| builder.apply(operation, &[self.value, b.value, c.value]))
    }

    pub fn float(self) -> Float<'a> {
        Float(self)
    }

    /// Extends the sign, or drops the high half, so a mask stays one.
    pub fn resize(self, width: Width) -> Self {
        match (self.width(), width) {
            (Width::Bits32, Width::Bits64) => {
                self.negated().map_or_else(|| self.unary(SignExtend), |x| !x.resize(width))
            }
            (Width::Bits64, Width::Bits32) => {
                let narrow = self.made_by(SignExtend).or_else(|| self.made_by(ZeroExtend));
                narrow.map_or_else(|| self.unary(Truncate), |operands| operands[0])
            }
            _ => self,
        }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.width().bits() - 1)
    }

    pub fn shift_signed(self, count: u8) -> Self {
        if count == 0 { self } else { self.unary(ShiftRightSigned(count)) }
    }

    pub fn equals(self, other: impl Operand<Self>) -> Self {
        self.binary(Equal, other)
    }

    pub fn is_less(self, other: impl Operand<Self>) -> Self {
        self.binary(LessSigned, other)
    }

    pub fn is_less_unsigned(self, other: impl Operand<Self>) -> Self {
        (self ^ self.sign_bit()).is_less(other.beside(self) ^ self.sign_bit())
    }

    /// The `x` of `!x`.
    fn negated(self) -> Option<Self> {
        let operands = self.made_by(Xor)?;
        (operands[1].known() == Some(self.width().all_ones())).then(|| operands[0])
    }

    /// Of a mask of either width.
    pub fn select(self, yes: Self, no: Self) -> Self {
        match (self.known(), self.negated()) {
            (Some(0), _) => no,
            (Some(_), _) => yes,
            (_, Some(mask)) => mask.select(no, yes),
            _ if no.known() == Some(0) => self.resize(yes.width()) & yes,
            _ if yes.known() == Some(0) => no & !self.resize(no.width()),
            _ => self.resize(yes.width()).ternary(Select, yes, no),
        }
    }

    /// This, but for `value` where `mask` is set.
    pub fn unless(self, mask: Self, value: impl Operand<Self>) -> Self {
        mask.select(value.beside(self), self)
    }

    /// This, but for `function` of the `operands` where `mask` is set, which should be rare.
    pub fn patched(
        self,
        mask: Self,
        function: (&'static str, ScalarFunction),
        operands: &[Self],
    ) -> Self {
        if mask.known() == Some(0) {
            return self;
        }
        let operands: SmallVec<[Value; 4]> = operands.iter().map(|x| x.value).collect();
        self.define(|builder| builder.patch(function, &operands, mask.value, self.value))
    }
}

impl<'a> Float<'a> {
    pub fn bits(self) -> Bits<'a> {
        self.0
    }

    pub fn width(self) -> Width {
        self.0.width()
    }

    /// The first for f32, and the second for f64.
    pub fn by_width<T>(self, single: T, double: T) -> T {
        if self.width() == Width::Bits32 { single } else { double }
    }

    pub fn constant(self, number: f64) -> Self {
        Float(self.0.constant(self.width().float(number)))
    }

    pub fn unary(self, operation: Operation) -> Self {
        Float(self.0.unary(operation))
    }

    pub fn binary(self, operation: Operation, other: impl Operand<Self>) -> Self {
        Float(self.0.binary(operation, other.beside(self).0))
    }

    /// `self * factor + term`, rounded once.
    pub fn mul_add(self, factor: impl Operand<Self>, term: impl Operand<Self>) -> Self {
        Float(self.0.ternary(FloatMultiplyAdd, factor.beside(self).0, term.beside(self).0))
    }

    /// By Horner's rule. The lowest power comes first.
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let (&highest, others) = coefficients.split_last().expect("a polynomial has a term");
        others.iter().rev().fold(self.constant(highest), |sum, &term| sum.mul_add(self, term))
    }

    pub fn resize(self, width: Width) -> Self {
        match (self.width(), width) {
            (Width::Bits32, Width::Bits64) => self.unary(F32ToF64),
            (Width::Bits64, Width::Bits32) => self.unary(F64ToF32),
            _ => self,
        }
    }

    pub fn sqrt(self) -> Self {
        self.unary(FloatSqrt)
    }

    pub fn abs(self) -> Self {
        Float(self.0 & !self.0.sign_bit())
    }

    /// Negated where `other` has its sign bit set.
    pub fn times_sign_of(self, other: Self) -> Self {
        Float(self.0 ^ (other.0 & other.0.sign_bit()))
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        self.abs().times_sign_of(other)
    }

    /// These two keep NaN.
    pub fn at_most(self, limit: f64) -> Self {
        self.constant(limit).binary(FloatLesser, self)
    }

    pub fn at_least(self, limit: f64) -> Self {
        self.constant(limit).binary(FloatGreater, self)
    }

    pub fn equals(self, other: impl Operand<Self>) -> Bits<'a> {
        self.binary(FloatEqual, other).0
    }

    pub fn is_less(self, other: impl Operand<Self>) -> Bits<'a> {
        self.binary(FloatLess, other).0
    }

    pub fn is_greater(self, other: impl Operand<Self>) -> Bits<'a> {
        other.beside(self).is_less(self)
    }

    pub fn is_at_least(self, other: impl Operand<Self>) -> Bits<'a> {
        other.beside(self).binary(FloatLessEqual, self).0
    }

    pub fn is_nan(self) -> Bits<'a> {
        self.binary(FloatUnordered, self).0
    }

    pub fn is_infinite(self) -> Bits<'a> {
        self.abs().equals(f64::INFINITY)
    }

    pub fn is_finite(self) -> Bits<'a> {
        self.abs().is_less(f64::INFINITY)
    }

    /// This, but for `value` where `mask` is set.
    pub fn unless(self, mask: Bits<'a>, value: impl Operand<Self>) -> Self {
        Float(mask.select(value.beside(self).0, self.0))
    }
}

macro_rules! operators {
    ($type:ident { $($trait:ident $method:ident $operation:ident;)* }) => {$(
        impl<'a, T: Operand<$type<'a>>> ops::$trait<T> for $type<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary($operation, other)
            }
        }
    )*};
}

operators!(Bits {
    Add add Add;
    Sub sub Subtract;
    Mul mul Multiply;
    BitOr bitor Or;
    BitXor bitxor Xor;
});

operators!(Float {
    Add add FloatAdd;
    Sub sub FloatSubtract;
    Mul mul FloatMultiply;
    Div div FloatDivide;
});

impl<'a> ops::Sub<Float<'a>> for f64 {
    type Output = Float<'a>;

    fn sub(self, other: Float<'a>) -> Float<'a> {
        other.constant(self) - other
    }
}

impl<'a> ops::Div<Float<'a>> for f64 {
    type Output = Float<'a>;

    fn div(self, other: Float<'a>) -> Float<'a> {
        other.constant(self) / other
    }
}

impl<'a, T: Operand<Bits<'a>>> ops::BitAnd<T> for Bits<'a> {
    type Output = Self;

    fn bitand(self, other: T) -> Self {
        let other = other.beside(self);
        match (self.negated(), other.negated()) {
            (_, Some(cleared)) => self.binary(AndNot, cleared),
            (Some(cleared), _) => other.binary(AndNot, cleared),
            _ => self.binary(And, other),
        }
    }
}

impl ops::Not for Bits<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.negated().unwrap_or_else(|| self ^ u64::MAX)
    }
}

impl ops::Neg for Bits<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.constant(0) - self
    }
}

impl ops::Neg for Float<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Float(self.0 ^ self.0.sign_bit())
    }
}

impl ops::Shl<u8> for Bits<'_> {
    type Output = Self;

    fn shl(self, count: u8) -> Self {
        if count == 0 { self } else { self.unary(ShiftLeft(count)) }
    }
}

/// Shifts zeros in.
impl ops::Shr<u8> for Bits<'_> {
    type Output = Self;

    fn shr(self, count: u8) -> Self {
        if count == 0 { self } else { self.unary(ShiftRightUnsigned(count)) }
    }
}
