//! Float products of few rows by contiguous rows, which are read where they are.
//!
//! Memory sets the pace, and it is quickest when several long stretches are read side by side. So
//! each pass takes one row from each of [`STREAMS`] stretches of the right operand.

use crate::left::Left;
use crate::method::{Emit, Method};
use crate::microkernel::{self, Panels, ROWS, Totals};
use ndarray::{ArrayView2, Axis, Slice};
use rexla_kernels::simd::Lane;

const STREAMS: usize = 8;
/// The totals stay in the first-level cache.
const TOTALS_BYTES: usize = 16 << 10;
/// For more rows that would cut the stretches short. Deeper passes make up for farther totals.
const WIDE_TOTALS_BYTES: usize = 128 << 10;
/// A right operand this small is likely to be cached, and takes one pass.
pub const CACHED_BYTES: usize = 64 << 10;

pub fn method<T: Lane>([rows, inner, columns]: [usize; 3]) -> Method<T> {
    let workspace = |[rows, inner, columns]: [usize; 3], depth| rows * (columns + inner + depth);
    let (streams, totals) =
        if rows <= 2 { (STREAMS, TOTALS_BYTES) } else { (4 * rows, WIDE_TOTALS_BYTES) };
    let depth = if inner * columns * size_of::<T>() <= CACHED_BYTES { inner } else { streams };
    Method { depth, columns: totals / size_of::<T>() / rows, workspace, multiply }
}

fn multiply<T: Lane>(
    lhs: Left<T>,
    rhs: ArrayView2<T>,
    depth: usize,
    workspace: &mut [T],
    emit: Emit<T>,
) {
    let ((rows, inner), columns) = (lhs.dim(), rhs.ncols());
    let (totals, copied) = workspace.split_at_mut(rows * columns);
    let (picked, copied) = copied.split_at_mut(rows * depth);
    let lhs = lhs.part(0..rows, 0..inner, copied);
    let (passes, height) = (inner.div_ceil(depth), rows.div_ceil(rows.div_ceil(ROWS)));
    let (in_vectors, next_row) =
        (columns - columns % microkernel::vector_width::<T>(), rhs.strides()[0]);

    for pass in 0..passes {
        let (mut lhs, mut rhs) = (lhs.view(), rhs);
        if passes > 1 {
            rhs.slice_axis_inplace(Axis(0), Slice::new(pass as isize, None, passes as isize));
            for (row, picked) in picked.chunks_mut(rhs.nrows()).take(rows).enumerate() {
                picked
                    .iter_mut()
                    .enumerate()
                    .for_each(|(k, factor)| *factor = lhs[(row, pass + k * passes)]);
            }
            lhs = ArrayView2::from_shape((rows, rhs.nrows()), &*picked).expect("room for a pass");
        }
        let (whole, rest) = rhs.split_at(Axis(1), in_vectors);
        let panels = Panels::in_place(whole, next_row);
        for (lhs, data) in
            lhs.axis_chunks_iter(Axis(0), height).zip(totals.chunks_mut(height * columns))
        {
            microkernel::multiply(
                lhs,
                &panels,
                Totals { data, stride: columns, accumulate: pass > 0 },
            );
        }
        for (row, column) in
            (0..rows).flat_map(|row| (0..rest.ncols()).map(move |column| (row, column)))
        {
            let total = &mut totals[row * columns + in_vectors + column];
            let sum =
                (0..rest.nrows()).fold(T::zero(), |sum, k| sum + lhs[(row, k)] * rest[(k, column)]);
            *total = if pass > 0 { *total + sum } else { sum };
        }
    }
    emit(0, totals, columns);
}
