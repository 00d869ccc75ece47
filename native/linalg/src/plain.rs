//! Products of integers and complex numbers, one row of the result at a time.

use crate::product::{Emit, Method};
use ndarray::{ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis};
use rexla_kernels::movement::transpose;
use rexla_kernels::number::Number;

pub fn method<T: Number>() -> Method<T> {
    let workspace = |[rows, _, columns]: [usize; 3], depth| (rows + depth) * columns;
    Method { depth: 128, columns: 256, workspace, multiply }
}

fn multiply<T: Number>(
    lhs: ArrayView2<T>,
    rhs: ArrayView2<T>,
    depth: usize,
    workspace: &mut [T],
    emit: Emit<T>,
) {
    let columns = rhs.ncols();
    let (totals, copied) = workspace.split_at_mut(lhs.nrows() * columns);
    totals.fill(T::zero());
    for (lhs, rhs) in lhs.axis_chunks_iter(Axis(1), depth).zip(rhs.axis_chunks_iter(Axis(0), depth))
    {
        let mut rows = ArrayViewMut2::from_shape(rhs.dim(), copied).expect("room for a copy");
        transpose(rhs, rows.view_mut());
        for (factors, totals) in lhs.outer_iter().zip(totals.chunks_exact_mut(columns)) {
            let mut totals = ArrayViewMut1::from(totals);
            for (&factor, row) in factors.iter().zip(rows.outer_iter()) {
                totals.zip_mut_with(&row, |total, &value| *total = total.plus(factor.times(value)));
            }
        }
    }
    emit(0, totals, columns);
}
