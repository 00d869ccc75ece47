//! The Cholesky factor of a real matrix, blocked as LAPACK's `potrf`. It works on U = Lᵀ, a block of rows
//! at a time: a matmul takes off what the rows above account for, the block's square is factored, and a
//! triangular solve gives the rest of its rows.

use crate::elements::Elements;
use crate::field::{
    MOST_LANES, Real, copy_transposed, is_finite, load, rows_of, splats, store, strided,
    subtract_matmul,
};
use crate::triangular::{Rows, Triangle};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use num_traits::Float;
use rexla_kernels::with_simd;
use rexla_tensor::OutOfMemory;

const BLOCK: usize = 64;

/// From the lower triangle. Says whether the matrix was positive definite.
pub fn factor<T: Real>(a: &[T], n: usize, lower: &mut [T]) -> Result<bool, OutOfMemory> {
    if !is_finite(a) {
        return Ok(false);
    }
    let side = n.next_multiple_of(MOST_LANES).min(BLOCK);
    let mut memory = Elements::zeros(n * n + 2 * side * n.min(side))?;
    let (upper, squares) = memory.split_at_mut(n * n);
    let (square, transposed) = squares.split_at_mut(squares.len() / 2);
    copy_transposed(a, upper, [n, n], [n, n]);
    for start in (0..n).step_by(BLOCK) {
        let (size, (above, rows)) = (BLOCK.min(n - start), upper.split_at_mut(start * n));
        if start > 0 {
            let factors = [strided(&above[start..], [1, n]), strided(&above[start..], [n, 1])];
            subtract_matmul(factors, start, rows_of(&mut rows[start..], [size, n - start], n))?;
        }
        for (to, row) in square.chunks_mut(side).zip(rows.chunks(n)) {
            to[..size].copy_from_slice(&row[start..][..size]);
        }
        if !with_simd!(simd => factor_square(simd, square, size, side)) {
            return Ok(false);
        }
        for (k, (from, row)) in square.chunks(side).zip(rows.chunks_mut(n)).enumerate() {
            row[..start + k].fill(T::zero());
            row[start + k..start + size].copy_from_slice(&from[k..size]);
        }
        if start + size < n {
            copy_transposed(square, transposed, [size, size], [side, side]);
            let [own, right] = [(size, side), (n - start - size, n)]
                .map(|(length, stride)| Rows { length, stride });
            let triangle = Triangle { lower: true, unit_diagonal: false };
            triangle.solve(transposed, own, &mut rows[start + size..], right)?;
        }
    }
    copy_transposed(upper, lower, [n, n], [n, n]);
    Ok(is_finite(lower))
}

/// Rows are `stride` apart, which is whole vectors. What is outside the upper triangle does not matter.
#[inline(always)]
fn factor_square<S: Simd, T: Real>(simd: S, square: &mut [T], n: usize, stride: usize) -> bool {
    let lanes = T::Vector::<S>::LEN;
    for k in 0..n {
        let (row, below) = square[k * stride..n * stride].split_at_mut(stride);
        let root = Float::sqrt(row[k]);
        if root.is_zero() || Float::is_nan(root) {
            return false;
        }
        for at in (k / lanes * lanes..n).step_by(lanes) {
            store(load(simd, row, at) / root, row, at);
        }
        row[k] = root;
        for (number, later) in (k + 1..).zip(below.chunks_exact_mut(stride)) {
            let [factor] = splats(simd, [-row[number]]);
            for at in (number / lanes * lanes..n).step_by(lanes) {
                store(load(simd, row, at).mul_add(factor, load(simd, later, at)), later, at);
            }
        }
    }
    true
}
