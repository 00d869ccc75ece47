//! Copies a column-major matrix into a row-major one, a square of vectors at a time.

use crate::simd::{CACHE_LINE, prefetch};
use crate::{streaming, with_simd};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, u32x8};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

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

/// The same by way of a block on the stack, whose rows then go past the caches in long stretches.
pub fn transpose_streaming<T: Pod>(from: ArrayView2<T>, mut to: ArrayViewMut2<T>) {
    const ROWS: usize = 64;
    const ROW_BYTES: usize = 512;
    let mut block = [0u128; ROWS * ROW_BYTES / 16];
    let (block, columns): (&mut [T], _) = (cast_slice_mut(&mut block), ROW_BYTES / size_of::<T>());
    for (from, to) in
        from.axis_chunks_iter(Axis(0), ROWS).zip(to.axis_chunks_iter_mut(Axis(0), ROWS))
    {
        let mut rows: Vec<&mut [T]> =
            to.into_outer_iter_mut().filter_map(|row| row.into_slice()).collect();
        assert_eq!(rows.len(), from.nrows(), "contiguous rows");
        let mut streams = streaming::Streams::default();
        for from in from.axis_chunks_iter(Axis(1), columns) {
            transpose(
                from,
                ArrayViewMut2::from_shape(from.dim(), block).expect("room for a block"),
            );
            for (row, values) in rows.iter_mut().zip(block.chunks(from.ncols())) {
                let out = row.split_off_mut(..values.len()).expect("rows of one length");
                streams.write(cast_slice(values), cast_slice_mut(out));
            }
        }
    }
}

/// Copies all whole squares, and gives their side.
#[inline(always)]
fn squares<S: Simd, T: Pod>(simd: S, from: &ArrayView2<T>, to: &mut ArrayViewMut2<T>) -> usize {
    match size_of::<T>() {
        // Sixteen rows that are a power of two apart do not fit one set of the cache.
        4 if S::u32s::LEN > 8 => squares_of::<S, u32x8<S>, T>(simd, from, to),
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
        let mut columns: [&[V::Element]; 8] = [&[]; 8];
        for (index, column) in columns[..side].iter_mut().enumerate() {
            *column = cast_slice(from.column(left + index).to_slice().expect("contiguous columns"));
            // Short columns that are far apart are beyond the processor's own prefetching.
            if size_of_val(*column) <= 8 * CACHE_LINE {
                let ahead = column.as_ptr().wrapping_offset(2 * side as isize * from.strides()[1]);
                (0..size_of_val(*column))
                    .step_by(CACHE_LINE)
                    .for_each(|offset| prefetch(ahead.wrapping_byte_add(offset)));
            }
        }
        for top in (0..from.nrows() / side).map(|square| square * side) {
            let mut vectors = [V::splat(simd, bytemuck::Zeroable::zeroed()); 8];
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
