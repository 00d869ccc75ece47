//! Factorisations and solves on batches of matrices of any inexact type. The kernels beneath
//! take few types, the lower triangle, and no empty matrix.

use crate::{Value, expect};
use rexla_hlo::{DotAxes, Factorization, Op};
use rexla_tensor::{Class, DType, Dims};

/// Below this size, double precision costs little.
const SMALLEST_IN_SINGLE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Transposition {
    None,
    Transpose,
    Adjoint,
}

/// How a triangular system reads its matrix.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transposition: Transposition,
}

impl<'a> Value<'a> {
    pub fn rows(self) -> usize {
        self.size(self.axis_from_end(2))
    }

    pub fn columns(self) -> usize {
        self.size(self.axis_from_end(1))
    }

    /// The axes that run down and across each matrix.
    pub fn matrix_axes(self) -> [usize; 2] {
        [2, 1].map(|back| self.axis_from_end(back))
    }

    /// As a column, with a zero for each row that has no such element.
    pub fn diagonal(self) -> Self {
        let [row, column] = self.grid();
        row.equal(column).select(self, 0).sum_keeping(self.axis_from_end(1))
    }

    /// This batch's sizes, followed by `dims`.
    pub fn batch_of(self, dims: &[usize]) -> Vec<usize> {
        [&self.dims()[..self.axis_from_end(2)], dims].concat()
    }

    /// Each element's s64 row and column.
    pub fn grid(self) -> [Self; 2] {
        self.matrix_axes().map(|axis| self.draft.positions(&self.dims(), axis))
    }

    /// A batch like this one, of matrices with ones on the diagonal.
    pub fn identity(self, rows: usize, columns: usize) -> Self {
        let [row, column] = self.like(0).stretch(&self.batch_of(&[rows, columns])).grid();
        row.equal(column).convert(self.dtype())
    }

    pub fn transposed(self) -> Self {
        self.swap_axes(self.axis_from_end(2), self.axis_from_end(1))
    }

    pub fn adjoint(self) -> Self {
        if self.is_complex() { self.transposed().conjugate() } else { self.transposed() }
    }

    pub fn matmul(self, other: Self) -> Self {
        let [down, across] = self.matrix_axes();
        let batch: Dims = (0..down).collect();
        let axes = DotAxes {
            lhs_contracting: [across][..].into(),
            rhs_contracting: [down][..].into(),
            lhs_batch: batch.clone(),
            rhs_batch: batch,
        };
        self.draft.add(Op::Dot(Box::new(axes)), &[self, other])
    }

    /// A tuple, as [`Factorization`] describes it, in this value's precision and with s32 rows.
    pub fn factor(self, kind: Factorization) -> Self {
        let (draft, dtype) = (self.draft, self.dtype());
        let is_inexact = matches!(dtype.class(), Class::Float | Class::Complex);
        expect!(draft, is_inexact && self.rank() >= 2, "expected float or complex matrices");
        let wide = match self.array().count() {
            0 => self.in_double().empty_factors(kind),
            _ if self.stays_in_single(kind) => self.apply(Op::Factor(kind)),
            _ => self.in_double().apply(Op::Factor(kind)),
        };
        let narrow = |x: Self| match x.dtype() {
            DType::S64 => x.convert(DType::S32),
            DType::F64 => x.convert(dtype.real()),
            _ => x.convert(dtype),
        };
        draft.tuple(&wide.elements().into_iter().map(narrow).collect::<Vec<_>>())
    }

    /// Reflections lose no more digits on a tall matrix than on a square one of its size.
    fn stays_in_single(self, kind: Factorization) -> bool {
        use Factorization::*;
        let (m, n) = (self.rows(), self.columns());
        let side = if matches!(kind, Qr { .. } | Reflections | ReflectedIdentity) {
            (m * n).isqrt()
        } else {
            m.min(n)
        };
        self.dtype() == DType::F32 && side >= SMALLEST_IN_SINGLE
    }

    fn empty_factors(self, kind: Factorization) -> Self {
        let (draft, m, n) = (self.draft, self.rows(), self.columns());
        let k = m.min(n);
        let values = draft.zeros(DType::F64, &self.batch_of(&[k]));
        let rows = |count| draft.positions(&self.batch_of(&[count]), self.axis_from_end(2));
        draft.tuple(&match kind {
            Factorization::Lu => vec![self, rows(k), rows(m)],
            Factorization::Qr { complete } => {
                let k = if complete { m } else { k };
                vec![self.identity(m, k), self.identity(k, n)]
            }
            Factorization::Svd { full } => {
                let (left, right) = if full { (m, n) } else { (k, k) };
                vec![self.identity(m, left), values, self.identity(right, n)]
            }
            Factorization::SingularValues => vec![values],
            Factorization::Reflections => vec![self, values],
            Factorization::ReflectedIdentity => vec![self],
            _ if m != n => return draft.fail("expected square matrices"),
            Factorization::Cholesky => vec![self],
            Factorization::Eigh { .. } => vec![values, self],
            Factorization::Eigenvalues { .. } => vec![values],
        })
    }

    /// The factor in the triangle that is read, with zeros in the other.
    pub fn cholesky(self, lower: bool) -> Self {
        let flip = |x: Self| if lower { x } else { x.adjoint() };
        flip(flip(self).factor(Factorization::Cholesky).element(0))
    }

    /// A tuple of the eigenvectors and the rising eigenvalues.
    pub fn eigh(self, lower: bool) -> Self {
        let matrices = if lower { self } else { self.adjoint() };
        let [values, vectors] = matrices.factor(Factorization::Eigh { rising: true }).unpack();
        self.draft.tuple(&[vectors, values])
    }

    /// Solves `self x = sides`, or from the right `x self = sides`.
    pub fn solve_triangular(self, sides: Self, triangle: Triangle) -> Self {
        let Triangle { left_side, lower, unit_diagonal, transposition } = triangle;
        let (draft, dtype, n) = (self.draft, self.dtype(), self.rows());
        let is_inexact = matches!(dtype.class(), Class::Float | Class::Complex);
        let are_matrices =
            is_inexact && dtype == sides.dtype() && self.rank().min(sides.rank()) >= 2;
        expect!(draft, are_matrices, "expected float or complex matrices of one type");

        // A solve from the right is the transpose of one from the left.
        let flip = |x: Self, flips: bool| if flips { x.transposed() } else { x };
        let b = flip(sides, !left_side);
        let fits = self.columns() == n && *b.dims() == self.batch_of(&[n, b.columns()]);
        expect!(draft, fits, "expected square matrices that fit the right-hand sides");
        if b.array().count() == 0 {
            return sides;
        }
        let flips = left_side == (transposition != Transposition::None);
        let conjugates = transposition == Transposition::Adjoint && self.is_complex();
        let a = flip(if conjugates { self.conjugate() } else { self }, flips);
        let op = Op::TriangularSolve { lower: lower != flips, unit_diagonal };
        let operands = if a.stays_in_single(Factorization::Lu) {
            [a, b]
        } else {
            [a.in_double(), b.in_double()]
        };
        flip(draft.add(op, &operands).convert(dtype), !left_side)
    }
}
