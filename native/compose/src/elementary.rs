//! Functions that have kernels, in the fewer ops that StableHLO has. They are computed in double
//! precision.

use crate::Value;
use rexla_hlo::{BinaryOp, UnaryOp};
use rexla_tensor::{Class, DType};
use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, PI};

/// Below this the error function comes from a series, and above from a continued fraction.
const ERF_SPLIT: f64 = 1.5;

impl<'a> Value<'a> {
    /// Nothing if StableHLO has the op itself.
    pub fn decomposed(self, op: UnaryOp) -> Option<Self> {
        use UnaryOp::*;
        let (dtype, is_complex) = (self.dtype(), self.is_complex());
        Some(match op {
            IsNan => self.not_equal(self),
            IsInfinity if is_complex => self.real().is_infinite() | self.imag().is_infinite(),
            IsInfinity => self.convert(dtype.native()).abs().equal(f64::INFINITY),
            Conjugate if is_complex => self.real().complex(-self.imag()),
            Conjugate => self,
            Abs if dtype.class() == Class::Unsigned => self,
            Sign if dtype.class() == Class::Unsigned => self.min(1),
            Cbrt if is_complex => self.binary(BinaryOp::Power, 1.0 / 3.0),
            OrderKey => {
                let bits = self.convert(dtype.native()).bitcast(op.result_type(dtype)?);
                bits.less(0).select(bits ^ (bits.like(-1) >> 1), bits)
            }
            Erf | Erfc => self.in_double().error_function(op, dtype == DType::F64).convert(dtype),
            ErfInv => self.in_double().inverse_error_function().convert(dtype),
            Tan | Asin | Acos | Atan | Sinh | Cosh | Asinh | Acosh | Atanh => {
                let x = self.in_double();
                if is_complex { x.of_complex(op) } else { x.of_real(op) }.convert(dtype)
            }
            _ => return None,
        })
    }

    fn of_real(self, op: UnaryOp) -> Self {
        let x = self;
        let (size, cosine) = (x.abs(), || ((1.0 - x) * (x + 1)).sqrt());
        // Half of `exp(size)`, which does not overflow before the result does.
        let rising = || (size / 2).exp() / 2 * (size / 2).exp();
        let beyond_squares = |near: Self| near.unless(size.greater(1e150), size.log() + LN_2);
        match op {
            UnaryOp::Tan => x.sin() / x.cos(),
            UnaryOp::Asin => x.atan2(cosine()),
            UnaryOp::Acos => cosine().atan2(x),
            UnaryOp::Atan => x.atan2(1),
            UnaryOp::Sinh => {
                size.less(20).select((x.expm1() - (-x).expm1()) / 2, x.sign() * rising())
            }
            UnaryOp::Cosh => rising() + (-size).exp() / 2,
            UnaryOp::Asinh => {
                x.sign() * beyond_squares((size + x * x / ((x * x + 1).sqrt() + 1)).log1p())
            }
            UnaryOp::Acosh => beyond_squares((x - 1 + ((x - 1) * (x + 1)).sqrt()).log1p())
                .unless(x.less(1), f64::NAN),
            _ => (x.log1p() - (-x).log1p()) / 2,
        }
    }

    fn of_complex(self, op: UnaryOp) -> Self {
        let swap = |z: Self| z.imag().complex(z.real());
        let z = self;
        match op {
            UnaryOp::Tan => swap(swap(z).unary(UnaryOp::Tanh)),
            UnaryOp::Asin => swap(swap(z).of_complex(UnaryOp::Asinh)),
            UnaryOp::Acos => FRAC_PI_2 - z.of_complex(UnaryOp::Asin),
            UnaryOp::Atan => swap(swap(z).of_complex(UnaryOp::Atanh)),
            UnaryOp::Sinh => swap(swap(z).sin()),
            UnaryOp::Cosh => swap(z).cos().conjugate(),
            UnaryOp::Asinh => {
                // The function is odd, and on the right nothing cancels.
                let is_left = z.real().less(0);
                let z = is_left.select(-z, z);
                let right = (z + z * z / ((z * z + 1).sqrt() + 1)).log1p();
                is_left.select(-right, right)
            }
            UnaryOp::Acosh => (z + (z + 1).sqrt() * (z - 1).sqrt()).log(),
            _ => (z.log1p() - (-z).log1p()) / 2,
        }
    }

    fn error_function(self, op: UnaryOp, is_precise: bool) -> Self {
        let (terms, levels) = if is_precise { (25, 50) } else { (15, 12) };
        let size = self.abs().min(30);
        let (square, is_near) = (size * size, size.less(ERF_SPLIT));
        let weight = (-square).exp() * size * FRAC_2_SQRT_PI;
        let next_term = |sum: Self, n: i32| sum * square * (2.0 / f64::from(2 * n + 1)) + 1;
        let near = weight * (1..=terms).rev().fold(self.like(1), next_term);
        let next_level =
            |below: Self, n: i32| square * 2 + (4 * n - 3) - f64::from(2 * n * (2 * n - 1)) / below;
        let far = weight / (1..=levels).rev().fold(square * 2 + (4 * levels + 1), next_level);
        if op == UnaryOp::Erf {
            return self.sign() * is_near.select(near, 1.0 - far);
        }
        let upper = is_near.select(1.0 - near, far);
        self.less(0).select(2.0 - upper, upper)
    }

    /// Winitzki's approximation, refined by Halley's method.
    fn inverse_error_function(self) -> Self {
        let size = self.abs();
        let log = ((1.0 - size) * (size + 1)).log();
        let middle = log / 2 + 2.0 / (PI * 0.147);
        let mut root = ((middle * middle - log / 0.147).sqrt() - middle).max(0).sqrt();
        for _ in 0..3 {
            let by_erfc = 1.0 - size - root.unary(UnaryOp::Erfc);
            let error = size.less(0.5).select(root.unary(UnaryOp::Erf) - size, by_erfc);
            let step = error * (root * root).exp() / FRAC_2_SQRT_PI;
            root = root - step / (root * step + 1);
        }
        self.sign() * root.unless(size.equal(1), f64::INFINITY)
    }
}
