//! The Cholesky factor of a large real matrix, blocked as LAPACK's `potrf`. It works on U = Lᵀ, a block
//! of rows at a time: a matmul takes off what the rows above account for, faer factors the block's
//! square, and a triangular solve gives the rest of its rows.

use crate::elements::Elements;
use crate::field::{Real, copy_transposed, is_finite, rows_of, strided, subtract_product};
use crate::triangular::{Rows, Triangle};
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_tensor::OutOfMemory;

const BLOCK: usize = 96;
/// Up to this size, one call into faer is quicker.
pub const LARGEST_UNBLOCKED: usize = 640;

/// From the lower triangle. Says whether the matrix was positive definite.
pub fn factor<T: Real>(a: &[T], n: usize, lower: &mut [T]) -> Result<bool, OutOfMemory> {
    if !is_finite(a) {
        return Ok(false);
    }
    let mut upper = Elements::zeros(n * n)?;
    copy_transposed(a, &mut upper, [n, n], [n, n]);
    let [mut given, mut square] = [(); 2].map(|()| vec![T::zero(); BLOCK * BLOCK]);
    for start in (0..n).step_by(BLOCK) {
        let (size, (above, rows)) = (BLOCK.min(n - start), upper.split_at_mut(start * n));
        if start > 0 {
            let factors = [strided(&above[start..], [1, n]), strided(&above[start..], [n, 1])];
            subtract_product(factors, start, rows_of(&mut rows[start..], [size, n - start], n))?;
        }
        let [given, square] = [&mut given, &mut square].map(|all| &mut all[..size * size]);
        copy_transposed(&rows[start..], given, [size, size], [n, size]);
        if !rexla_solvers::definite_cholesky(
            T::DTYPE,
            cast_slice(given),
            size,
            cast_slice_mut(square),
        ) {
            return Ok(false);
        }
        copy_transposed(square, &mut rows[start..], [size, size], [size, n]);
        rows.chunks_mut(n).take(size).for_each(|row| row[..start].fill(T::zero()));
        if start + size < n {
            let right = Rows { length: n - start - size, stride: n };
            let triangle = Triangle { lower: true, unit_diagonal: false };
            let sizes = Rows { length: size, stride: size };
            triangle.solve(square, sizes, &mut rows[start + size..], right)?;
        }
    }
    copy_transposed(&upper, lower, [n, n], [n, n]);
    Ok(is_finite(lower))
}
