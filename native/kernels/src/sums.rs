//! Sums of rows of floats. The order of a sum depends only on its row's length.

use crate::simd::Lane;
use crate::with_simd;
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdFloat};

/// Enough independent sums to hide the latency of an addition.
const SUMS: usize = 8;

pub fn sum_rows<T: Lane>(rows: &[u8], row: usize, out: &mut [u8]) {
    let (rows, out): (&[T], &mut [T]) = (cast_slice(rows), cast_slice_mut(out));
    with_simd!(simd => match row {
        2 => sum_short_rows::<T, 2>(rows, out),
        3 => sum_short_rows::<T, 3>(rows, out),
        4 => sum_short_rows::<T, 4>(rows, out),
        5 => sum_short_rows::<T, 5>(rows, out),
        // With a constant length, the loops over a row unroll.
        16 => sum_long_rows::<_, T::Vector<_>>(simd, rows, 16, out),
        32 => sum_long_rows::<_, T::Vector<_>>(simd, rows, 32, out),
        64 => sum_long_rows::<_, T::Vector<_>>(simd, rows, 64, out),
        _ => sum_long_rows::<_, T::Vector<_>>(simd, rows, row, out),
    })
}

/// A constant length lets the compiler put several rows in a vector.
#[inline(always)]
fn sum_short_rows<T: Lane, const ROW: usize>(rows: &[T], out: &mut [T]) {
    for (out, row) in out.iter_mut().zip(rows.as_chunks::<ROW>().0) {
        *out = row.iter().fold(T::zero(), |sum, &value| sum + value);
    }
}

#[inline(always)]
fn sum_long_rows<S: Simd, V: SimdFloat<S>>(
    simd: S,
    rows: &[V::Element],
    row: usize,
    out: &mut [V::Element],
) {
    let zero = V::splat(simd, Default::default());
    for (out, row) in out.iter_mut().zip(rows.chunks_exact(row)) {
        let (wide, rest) = row.split_at(row.len() / (SUMS * V::LEN) * (SUMS * V::LEN));
        let mut lanes = zero;
        if !wide.is_empty() {
            let mut sums = [zero; SUMS];
            for block in wide.chunks_exact(SUMS * V::LEN) {
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum += V::from_slice(simd, &block[index * V::LEN..][..V::LEN]);
                }
            }
            let [a, b, c, d, e, f, g, h] = sums;
            lanes = ((a + b) + (c + d)) + ((e + f) + (g + h));
        }
        let mut vectors = rest.chunks_exact(V::LEN);
        for vector in &mut vectors {
            lanes += V::from_slice(simd, vector);
        }
        let mut sum = lanes.reduce_sum();
        for &value in vectors.remainder() {
            sum += value;
        }
        *out = sum;
    }
}
