//! LU, eigenvalues and singular values as loops over batches of f64 or c128 matrices. Each gives
//! what its [`Factorization`](rexla_hlo::Factorization) does, but for the signs of vectors.

use crate::{Reflection, Value};
use rexla_hlo::{ArgReduce, BinaryOp, Op, Sort};
use rexla_tensor::{DType, Scalar};

/// Jacobi's method converges quadratically, usually within ten sweeps.
const MOST_SWEEPS: i32 = 30;
/// An element this small beside its diagonal neighbours, or beside the matrix, counts as zero.
const NEGLIGIBLE: f64 = 1e-15;

impl<'a> Value<'a> {
    pub fn lu_by_elimination(self) -> [Self; 3] {
        let (m, steps, [down, _]) =
            (self.rows(), self.rows().min(self.columns()), self.matrix_axes());
        let numbers = |count| self.draft.positions(&self.batch_of(&[count, 1]), down);
        let end = self.draft.count(steps, &[self, numbers(steps), numbers(m)], |k, state| {
            let [down, across] = state[0].matrix_axes();
            let row = state[2].grid()[0];
            let arg = ArgReduce {
                greatest: true,
                last_tie_wins: false,
                axis: down,
                index_type: DType::S64,
            };
            // The kernel measures complex numbers as LAPACK does.
            let candidates = state[0].at(across, k);
            let sizes = row.less(k).select(
                k.like(-1).convert(DType::F64),
                candidates.real().abs() + candidates.imag().abs(),
            );
            let best = sizes.apply(Op::ArgReduce(arg)).with_axis(down);
            let [a, sources] = [state[0], state[2]].map(|x| {
                let best_row = row.equal(best).select(x, 0).sum_keeping(down);
                x.unless(row.equal(best), x.at(down, k)).with_slice_at(down, k, best_row)
            });

            let (column, pivot_row) = (a.at(across, k), a.at(down, k));
            let pivot = column.at(down, k);
            let factors = (row.greater(k) & pivot.not_equal(0)).select(column / pivot, column);
            let a = a.unless(row.greater(k) & a.grid()[1].greater(k), a - factors * pivot_row);
            vec![
                a.with_slice_at(across, k, factors),
                state[1].with_slice_at(down, k, best),
                sources,
            ]
        });
        [end[0], end[1].without_axis(down + 1), end[2].without_axis(down + 1)]
    }

    pub fn eigh_by_rotations(self, rising: bool) -> [Self; 2] {
        let ([row, column], [down, _]) = (self.grid(), self.matrix_axes());
        let [a, vectors] = row.greater_equal(column).select(self, self.adjoint()).rotated(true);
        let values = a.diagonal().real().transposed();
        // Of two values of one magnitude, the positive comes first.
        let order = if rising {
            values.order(false)
        } else {
            (values.abs() + values * NEGLIGIBLE).order(true)
        };
        [values.columns_at(order).without_axis(down), vectors.columns_at(order)]
    }

    pub fn svd_by_rotations(self, full: bool) -> [Self; 3] {
        let (m, n, [down, across]) = (self.rows(), self.columns(), self.matrix_axes());
        if m < n {
            let [u, values, vt] = self.adjoint().svd_by_rotations(full);
            return [vt.adjoint(), values, u.adjoint()];
        }
        let [scaled, v] = self.rotated(false);
        let values = scaled.squares().sum_keeping(down).sqrt();
        let order = values.order(true);
        // The columns are orthogonal. QR scales them, and finds others where they vanish.
        let [packed, scales] = scaled.columns_at(order).reflections(Reflection::Hermitian);
        let size = if full { m } else { n };
        let phases = packed.diagonal().transposed().slice_along(across, 0, size).phase();
        let u = packed.reflected_identity(scales, size) * phases;
        [u, values.columns_at(order).without_axis(down), v.columns_at(order).adjoint()]
    }

    fn order(self, descending: bool) -> Self {
        let (axis, keep) = (self.axis_from_end(1), self.columns());
        self.apply(Op::Sort(Sort { axis, descending, keep, positions: true }))
    }

    fn columns_at(self, order: Self) -> Self {
        self.take_from_lanes(self.axis_from_end(1), order.stretch(&self.dims()))
    }

    /// Rotates pairs of columns until they are orthogonal or, from both sides, until the matrix is
    /// diagonal. Also gives the product of the rotations.
    fn rotated(self, both_sides: bool) -> [Self; 2] {
        let (draft, n) = (self.draft, self.columns());
        let moved = draft.scalar(DType::Pred, Scalar::Int(1));
        let state = [self, self.identity(n, n), moved, draft.index(0)];
        let end = draft.repeat(
            &state,
            |state| state[2] & state[3].less(MOST_SWEEPS),
            |state| {
                let start = [state[0], state[1], state[2].like(0)];
                let swept = state[0]
                    .draft
                    .count(n | 1, &start, |round, state| rotate(round, state, both_sides));
                [swept, vec![state[3] + 1]].concat()
            },
        );
        [end[0], end[1]]
    }
}

/// One round of a tournament in which each column meets every other. One that has no partner in
/// this round is paired with itself, and stays.
fn rotate<'a>(round: Value<'a>, state: &[Value<'a>], both_sides: bool) -> Vec<Value<'a>> {
    let (a, n, [down, across]) = (state[0], state[0].columns(), state[0].matrix_axes());
    let own = a.draft.positions(&[n], 0);
    let partners = (round - own + (n | 1)) % (n | 1);
    let partners = partners.less(n).select(partners, own);
    let [is_alone, is_first] = [partners.equal(own), own.less(partners)]
        .map(|x| x.broadcast(&a.batch_of(&[1, n]), &[across]));

    let swapped = a.take(across, partners);
    let (diagonal, coupling) = match both_sides {
        true => (a.diagonal().real().transposed(), swapped.diagonal().transposed()),
        false => (a.squares().sum_keeping(down), (a.conjugate() * swapped).sum_keeping(down)),
    };
    // Both partners must see the very same number, or the rotation is not unitary.
    let coupling = (coupling + coupling.take(across, partners).conjugate()) / 2;
    let (other, size) = (diagonal.take(across, partners), coupling.abs());
    let scale = match both_sides {
        true => diagonal.abs().reduce_keeping(BinaryOp::Max, across),
        false => (diagonal * other).sqrt(),
    };
    let stays = is_alone | size.less_equal(scale * NEGLIGIBLE);

    let ratio = (diagonal - other) / (size * 2);
    let tangent = 1.0 / (ratio.abs() + (ratio * ratio + 1).sqrt());
    let tangent =
        (ratio.greater(0) | ratio.equal(0) & is_first).select(tangent, -tangent).unless(stays, 0);
    let cosine = (1.0 / (tangent * tangent + 1).sqrt()).convert(a.dtype());
    let sine = cosine * tangent.convert(a.dtype()) * coupling.conjugate().phase();

    let turn = |x: Value<'a>| x * cosine + x.take(across, partners) * sine;
    let turned = if both_sides { turn(turn(a).adjoint()) } else { turn(a) };
    vec![turned, turn(state[1]), state[2] | (!stays).flatten().reduce(BinaryOp::Or, &[0])]
}
