//! Records an elementary function of f32 as instructions, by calling it on a stand-in.

use super::lanes::{AND, Body, LESS, Lanes, MULTIPLY_ADD, OR, SELECT, XOR};
use crate::math::{self, Formula, Real};
use iced_x86::Code::{self, *};
use rexla_hlo::UnaryOp;
use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

const SIGN: u32 = 1 << 31;

pub fn elementary(body: &mut Body, op: UnaryOp, x: Lanes) -> Option<Lanes> {
    let function = match op {
        UnaryOp::Exp => math::exp,
        UnaryOp::Tanh => math::tanh,
        UnaryOp::Sigmoid => math::sigmoid,
        UnaryOp::Erf => math::erf,
        _ => return None,
    };
    let shared = RefCell::new(std::mem::take(body));
    let result = function(Traced::Vector(&shared, x)).lanes(&shared);
    *body = shared.take();
    Some(result)
}

#[derive(Clone, Copy)]
enum Traced<'a> {
    Bits(u32),
    Vector(&'a RefCell<Body>, Lanes),
}

use Traced::Bits;

impl Traced<'_> {
    fn lanes(self, body: &RefCell<Body>) -> Lanes {
        match self {
            Bits(bits) => body.borrow_mut().constant(bits.into()),
            Traced::Vector(_, lanes) => lanes,
        }
    }

    fn apply<const N: usize>(code: Code, operands: [Self; N], immediate: Option<u32>) -> Self {
        let body = operands.iter().find_map(|operand| {
            if let Traced::Vector(body, _) = operand { Some(*body) } else { None }
        });
        let body = body.expect("formulas do no arithmetic on constants alone");
        let operands = operands.map(|operand| operand.lanes(body));
        Traced::Vector(body, body.borrow_mut().compute(code, &operands, immediate))
    }

    fn with(self, code: Code, other: Self) -> Self {
        Self::apply(code, [self, other], None)
    }

    /// 2ⁿ, of n + `excess` as an integer.
    fn power_of_two(self, excess: u32) -> Self {
        let field = self.with(VEX_Vpaddd_ymm_ymm_ymmm256, Bits(127u32.wrapping_sub(excess)));
        Self::apply(VEX_Vpslld_ymm_ymm_imm8, [field], Some(23))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $code:ident,)*) => {$(
        impl $operator for Traced<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with($code, other)
            }
        }
    )*};
}

operators! {
    Add add VEX_Vaddps_ymm_ymm_ymmm256,
    Sub sub VEX_Vsubps_ymm_ymm_ymmm256,
    Mul mul VEX_Vmulps_ymm_ymm_ymmm256,
    Div div VEX_Vdivps_ymm_ymm_ymmm256,
}

impl Neg for Traced<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.with(XOR, Bits(SIGN))
    }
}

impl Formula for Traced<'_> {
    type Number = f32;
    type Truth = Self;

    fn constant(number: f32) -> Self {
        Bits(number.to_bits())
    }

    fn times_plus(self, factor: Self, term: Self) -> Self {
        Self::apply(MULTIPLY_ADD, [self, factor, term], None)
    }

    fn magnitude(self) -> Self {
        self.with(AND, Bits(!SIGN))
    }

    fn with_sign_of(self, other: Self) -> Self {
        self.magnitude().with(OR, other.with(AND, Bits(SIGN)))
    }

    fn at_most(self, limit: Self) -> Self {
        limit.with(VEX_Vminps_ymm_ymm_ymmm256, self)
    }

    fn is_below(self, other: Self) -> Self {
        Self::apply(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, [self, other], Some(LESS))
    }

    fn choose(truth: Self, yes: Self, no: Self) -> Self {
        match yes {
            Bits(0) => truth.with(VEX_Vpandn_ymm_ymm_ymmm256, no),
            _ => Self::apply(SELECT, [no, yes, truth], None),
        }
    }

    fn power(self) -> Self {
        self.power_of_two(f32::ROUNDER.to_bits())
    }

    fn powers(self) -> [Self; 2] {
        let n = self.with(VEX_Vpsubd_ymm_ymm_ymmm256, Self::constant(f32::ROUNDER));
        let half = Self::apply(VEX_Vpsrad_ymm_ymm_imm8, [n], Some(1));
        [half, n.with(VEX_Vpsubd_ymm_ymm_ymmm256, half)].map(|n| n.power_of_two(0))
    }
}
