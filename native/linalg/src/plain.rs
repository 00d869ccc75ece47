//! Products of integers and complex numbers, one row of the result at a time.

use crate::left::{Left, ranges};
use crate::method::{Emit, Method};
use ndarray::{ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis};
use rexla_kernels::cancellation;
use rexla_kernels::movement::transpose;
use rexla_kernels::number::Number;

pub fn method<T: Number>() -> Method<T> {
    let workspace = |[rows, _, columns]: [usize; 3], depth| (rows + depth) * columns + rows * depth;
    Method { depth: 128, columns: 256, workspace, multiply }
}

fn multiply<T: Number>(
    lhs: Left<T>,
    rhs: ArrayView2<T>,
    depth: usize,
    workspace: &mut [T],
    emit: Emit<T>,
) {
    let ((height, inner), columns) = (lhs.dim(), rhs.ncols());
    let (totals, workspace) = workspace.split_at_mut(height * columns);
    let (copied, space) = workspace.split_at_mut(depth * columns);
    totals.fill(T::zero());
    for (pass, rhs) in ranges(inner, depth).zip(rhs.axis_chunks_iter(Axis(0), depth)) {
        cancellation::check();
        let lhs = lhs.part(0..height, pass, space);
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
