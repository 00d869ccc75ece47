//! Copies a column-major matrix into a row-major one, a square of vectors at a time.

use crate::with_simd;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase};
use ndarray::{ArrayView2, ArrayViewMut2, s};

/// Copies `from` into `to`. It is fast when the columns of `from` and the rows of `to` are
/// contiguous, and right in any case.
pub fn transpose<T: Pod>(from: ArrayView2<T>, mut to: ArrayViewMut2<T>) {
    let side = match (from.strides()[0], to.strides()[1]) {
        (1, 1) => with_simd!(simd => squares(simd, &from, &mut to)),
        _ => usize::MAX,
    };
    let (rows, columns) = (from.nrows() / side * side, from.ncols() / side * side);
    for rest in [s![rows.., ..], s![..rows, columns..]] {
        to.slice_mut(rest).assign(&from.slice(rest));
    }
}

/// Copies all whole squares, and gives their side.
#[inline(always)]
fn squares<S: Simd, T: Pod>(simd: S, from: &ArrayView2<T>, to: &mut ArrayViewMut2<T>) -> usize {
    match size_of::<T>() {
        4 => squares_of::<S, S::u32s, T>(simd, from, to),
        8 => squares_of::<S, S::u64s, T>(simd, from, to),
        _ => usize::MAX,
    }
}

#[inline(always)]
fn squares_of<S: Simd, V: SimdBase<S, Element: Pod>, T: Pod>(
    simd: S,
    from: &ArrayView2<T>,
    to: &mut ArrayViewMut2<T>,
) -> usize {
    let side = V::LEN;
    for left in (0..from.ncols() / side).map(|square| square * side) {
        let mut columns: [&[V::Element]; 16] = [&[]; 16];
        for (index, column) in columns[..side].iter_mut().enumerate() {
            *column = cast_slice(from.column(left + index).to_slice().expect("contiguous columns"));
        }
        for top in (0..from.nrows() / side).map(|square| square * side) {
            let mut vectors = [V::splat(simd, bytemuck::Zeroable::zeroed()); 16];
            for index in 0..side {
                vectors[index] = V::from_slice(simd, &columns[index][top..top + side]);
            }
            // Each round of interleaving moves one bit of the column number into the row number.
            for _ in 0..side.ilog2() {
                let before = vectors;
                for index in 0..side / 2 {
                    (vectors[2 * index], vectors[2 * index + 1]) =
                        before[index].interleave(before[index + side / 2]);
                }
            }
            for (index, vector) in vectors[..side].iter().enumerate() {
                let row = to.row_mut(top + index).into_slice().expect("contiguous rows");
                vector.store_slice(cast_slice_mut(&mut row[left..left + side]));
            }
        }
    }
    side
}
