//! Eigenvalues and eigenvectors of general f64 or c128 matrices, from their Schur form.

use crate::Value;
use rexla_hlo::{ArgReduce, BinaryOp, Op, UnaryOp};
use rexla_tensor::DType;

const BALANCING_ROUNDS: usize = 16;

impl<'a> Value<'a> {
    /// As LAPACK's `geev`: the c128 values, the left vectors and the right ones, and whether it failed.
    /// A vector has length 1, and its largest element is real.
    pub fn eigen(self) -> [Self; 4] {
        let (across, scales) = (self.axis_from_end(1), self.balancing());
        let wide = scales.convert(self.dtype());
        let [form, vectors, failed] = (self / wide * wide.transposed()).schur();
        let values = form.schur_values();
        let [triangle, vectors] = match self.is_complex() {
            true => [form, vectors],
            false => {
                let rotation = form.splitting_rotation();
                let [form, vectors] =
                    [form, vectors].map(|x| x.convert(DType::C128).matmul(rotation));
                [rotation.adjoint().matmul(form), vectors]
            }
        };
        let reversed = |x: Self| x.apply(Op::Reverse(x.matrix_axes()[..].into()));
        let left = reversed(reversed(triangle.adjoint()).triangular_vectors());
        let scales = scales.convert(DType::C128);
        let sides =
            [vectors.matmul(left) / scales, vectors.matmul(triangle.triangular_vectors()) * scales];
        let [left, right] = sides.map(Self::normalised).map(|x| match self.is_complex() {
            true => x,
            false => x.in_conjugate_pairs(values.transposed().imag()),
        });
        [values.without_axis(across), left, right, failed]
    }

    /// A c128 column. Of a real form's pair, the first has the positive imaginary part.
    pub fn schur_values(self) -> Self {
        if self.is_complex() {
            return self.diagonal();
        }
        let [row, column] = self.grid();
        let parts = self.couplings().abs().sqrt();
        let parts = parts * parts.transposed();
        let imaginary = row.less(column).select(parts, -parts).sum_keeping(self.axis_from_end(1));
        self.diagonal().complex(imaginary)
    }

    /// The elements off the diagonal of a real form's 2×2 blocks.
    fn couplings(self) -> Self {
        let [row, column] = self.grid();
        let is_below = row.equal(column + 1) & self.not_equal(0);
        (is_below | is_below.transposed()).select(self, 0)
    }

    /// What makes a real form triangular. The block [[a, b], [c, a]] has the eigenvector (±√|b|, i√|c|).
    fn splitting_rotation(self) -> Self {
        let ([row, column], across, couplings) =
            (self.grid(), self.axis_from_end(1), self.couplings());
        let upper = row.less(column).select(couplings, couplings.transposed());
        let lower = row.less(column).select(couplings.transposed(), couplings).abs();
        let total = (upper.abs() + lower).sum_keeping(across);
        let cosine = upper.sum_keeping(across);
        let cosine = (cosine.sign() * (cosine.abs() / total).sqrt()).unless(total.equal(0), 1);
        row.equal(column)
            .select(cosine, 0)
            .complex((lower / total).sqrt().unless(total.equal(0), 0))
    }

    /// A column of powers of two that bring each row's size near its column's, which keeps digits.
    fn balancing(self) -> Self {
        let ones = self.draft.zeros(DType::F64, &self.batch_of(&[self.rows(), 1])) + 1;
        self.draft.count(BALANCING_ROUNDS, &[ones, self.abs()], |_, state| {
            let ([down, across], scales) = (state[0].matrix_axes(), state[0]);
            let sizes = state[1] / scales * scales.transposed();
            let ratio = sizes.sum_keeping(across) / sizes.sum_keeping(down).transposed();
            // All rows move at once, so each goes half of its way.
            let bits = (ratio.log() / (4.0 * std::f64::consts::LN_2)).unary(UnaryOp::RoundEven);
            let bits = bits.is_finite().select(bits, 0).convert(DType::S64);
            vec![scales * ((bits + 1023) << 52).bitcast(DType::F64), state[1]]
        })[0]
    }

    /// The eigenvectors of upper triangles, a row at a time from the last. Columns are scaled down as they
    /// grow, and values too close together are taken to be a rounding apart.
    fn triangular_vectors(self) -> Self {
        let (n, [down, across]) = (self.rows(), self.matrix_axes());
        let values = self.diagonal().transposed();
        let size =
            self.abs().reduce_keeping(BinaryOp::Max, down).reduce_keeping(BinaryOp::Max, across);
        let least = (values.abs() * f64::EPSILON).max(size * 1e-150).max(f64::MIN_POSITIVE);
        self.draft.count(n, &[self.identity(n, n), self, values, least], |done, state| {
            let (i, vectors, least) = (done.like(n - 1) - done, state[0], state[3]);
            let (column, gaps) = (state[2].grid()[1], state[2] - state[2].at(across, i));
            let gaps = gaps.unless(gaps.abs().less(least), least.convert(DType::C128));
            let sums = column.greater(i).select(state[1].at(down, i), 0).matmul(vectors);
            let row = column.greater(i).select(sums / gaps, column.equal(i).convert(DType::C128));
            let shrinking = (1.0 / row.abs().max(1)).convert(DType::C128);
            vec![vectors.with_slice_at(down, i, row) * shrinking, state[1], state[2], least]
        })[0]
    }

    fn normalised(self) -> Self {
        let (down, row) = (self.axis_from_end(2), self.grid()[0]);
        if self.array().count() == 0 {
            return self;
        }
        let arg =
            ArgReduce { greatest: true, last_tie_wins: false, axis: down, index_type: DType::S64 };
        let is_largest = row.equal(self.abs().apply(Op::ArgReduce(arg)).with_axis(down));
        let scaled = (self / is_largest.select(self, 0).sum_keeping(down)).unless(is_largest, 1);
        scaled / scaled.squares().sum_keeping(down).sqrt().convert(DType::C128)
    }

    /// Makes the vector of a real value exactly real, and those of a pair exactly conjugate.
    fn in_conjugate_pairs(self, imaginary: Self) -> Self {
        let previous =
            self.take(self.axis_from_end(1), self.draft.positions(&[self.columns()], 0) - 1);
        self.unless(imaginary.less(0), previous.conjugate())
            .unless(imaginary.equal(0), self.real().convert(DType::C128))
    }
}
