//! Ops whose last bits, or whole values, are open.

use super::Generator;
use rexla_compose::Value;
use rexla_hlo::{BinaryOp, Distribution, Factorization, Id, Op, UnaryOp};
use rexla_tensor::{ArrayShape, DType};

/// A few digits. The odd scale keeps simple fractions away from where rounding turns.
fn coarse(x: Value) -> Value {
    (x.real() * (100.0 * std::f64::consts::E)).unary(UnaryOp::Round).convert(DType::S32)
}

fn small(x: Value) -> Value {
    x.convert(DType::S4).convert(DType::F64)
}

impl Generator {
    pub(super) fn elementary(&mut self, x: Id) -> Option<Id> {
        let unary = self.one_of(UnaryOp::ALL);
        let binary = self.one_of(&[BinaryOp::Atan2, BinaryOp::Power, BinaryOp::Complex]);
        let (is_unary, y) = (self.rng.usize(..8) > 0, self.like(&self.shape(x)));
        self.try_compose(&[x, y], |_, operands| {
            let [x, y] = [0, 1].map(|side| small(operands[side]) / 4);
            coarse(if is_unary { x.unary(unary) } else { x.binary(binary, y) }.convert(DType::F64))
        })
    }

    pub(super) fn transform(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let flags = [self.rng.bool(), self.rng.bool()];
        match self.rng.usize(..6) {
            0 if *shape.dims.last()? <= 65 => self.try_compose(&[x], |_, x| {
                coarse(small(x[0]).convert(DType::C128).apply(Op::Fft { inverse: flags[0] }))
            }),
            2 if (1..=65).contains(shape.dims.last()?) => self.try_compose(&[x], |_, x| {
                let (x, size) = (small(x[0]), shape.dims[shape.rank() - 1]);
                coarse(match flags {
                    [false, _] => x.apply(Op::RealFft { inverse: false, length: size }),
                    [true, is_odd] => x.complex(x * x).apply(Op::RealFft {
                        inverse: true,
                        length: 2 * size - 2 + usize::from(is_odd),
                    }),
                })
            }),
            1 => self.random(shape, flags[0]),
            _ => self.matrix(flags),
        }
    }

    /// Whether random numbers are where they can be.
    fn random(&mut self, shape: &ArrayShape, is_normal: bool) -> Option<Id> {
        self.try_compose(&[], |draft, _| {
            let low = draft.zeros(shape.dtype, &[]);
            let distribution = if is_normal { Distribution::Normal } else { Distribution::Uniform };
            let drawn =
                draft.add(Op::Rng { distribution, dims: shape.dims.clone() }, &[low, low.like(1)]);
            if is_normal { drawn.abs().less(10) } else { drawn.greater_equal(low) & drawn.less(1) }
        })
    }

    /// The matrix is symmetric, and its diagonal outweighs the rest.
    fn matrix(&mut self, [lower, flag]: [bool; 2]) -> Option<Id> {
        let (n, choice, result) = (self.rng.usize(1..=5), self.rng.usize(..8), self.rng.usize(..6));
        let x = self.like(&ArrayShape::new(DType::F32, &[n, n]));
        self.try_compose(&[x], |draft, x| {
            let x = small(x[0]);
            let a =
                x + x.transposed() + x.identity(n, n) * (x.grid()[0].convert(DType::F64) + 1) * 100;
            let (kind, a) = match choice {
                0 => {
                    return coarse(
                        draft.add(Op::TriangularSolve { lower, unit_diagonal: flag }, &[a / 64, x]),
                    );
                }
                1 => (Factorization::Cholesky, a),
                2 => (Factorization::Lu, a.apply(Op::Reverse([0][..].into()))),
                3 => (Factorization::Qr { complete: flag }, a),
                4 => (Factorization::Eigh { rising: flag }, a),
                5 => (Factorization::Reflections, a),
                6 => (Factorization::ReflectedIdentity, x / 8),
                _ => (Factorization::Svd { full: flag }, a),
            };
            let factors = a.apply(Op::Factor(kind)).elements();
            coarse(factors[result % factors.len()].convert(DType::F64).abs())
        })
    }
}
