//! The innermost loop: a few rows of the left operand times one panel of the right, with every
//! total in a register.
#![allow(unsafe_code)]

use fearless_simd::{Simd, SimdBase, SimdFloat};
use ndarray::ArrayView2;
use rexla_kernels::simd::{CACHE_LINE, Lane, has_many_registers, prefetch};
use rexla_kernels::with_simd;
use std::marker::PhantomData;
use std::slice;

/// The most rows that one call takes.
pub const ROWS: usize = 6;
/// How many rows of a panel ahead to prefetch.
pub const ROWS_AHEAD: usize = 8;

/// Vectors across a panel: six rows of them fill most of the 32 or 16 registers.
const fn panel_vectors<S: Simd>() -> usize {
    if has_many_registers::<S>() { 4 } else { 2 }
}

/// The elements in a vector and in a panel's row.
fn widths<T>() -> [usize; 2] {
    #[inline(always)]
    fn bytes<S: Simd>(_: S) -> [usize; 2] {
        [S::u8s::LEN, S::u8s::LEN * panel_vectors::<S>()]
    }
    with_simd!(simd => bytes(simd)).map(|bytes| bytes / size_of::<T>())
}

pub fn vector_width<T>() -> usize {
    widths::<T>()[0]
}

pub fn panel_width<T>() -> usize {
    widths::<T>()[1]
}

/// The right operand as panels, side by side, whose rows are whole vectors.
pub struct Panels<'a, T> {
    first: *const T,
    depth: usize,
    columns: usize,
    row_stride: isize,
    /// How far past an element to prefetch.
    ahead: isize,
    /// Nothing where the panels are one matrix, whose rows go on from one to the next.
    panel_stride: Option<isize>,
    data: PhantomData<&'a [T]>,
}

impl<'a, T> Panels<'a, T> {
    /// Panels of `depth` rows stored one after another.
    pub fn packed(data: &'a [T], depth: usize, columns: usize) -> Self {
        let [vector, panel] = widths::<T>();
        assert!(data.len() >= depth * columns.next_multiple_of(panel));
        let (row_stride, panel_stride) = (panel as isize, Some((depth * panel) as isize));
        let columns = columns.next_multiple_of(vector);
        let ahead = row_stride * ROWS_AHEAD as isize;
        Self {
            first: data.as_ptr(),
            depth,
            columns,
            row_stride,
            ahead,
            panel_stride,
            data: PhantomData,
        }
    }

    /// A matrix read where it is. Its rows must be contiguous, and a whole number of vectors.
    pub fn in_place(matrix: ArrayView2<'a, T>, ahead: isize) -> Self {
        let (vector, (depth, columns)) = (vector_width::<T>(), matrix.dim());
        assert!(columns.is_multiple_of(vector) && (columns == 0 || matrix.strides()[1] == 1));
        let (row_stride, panel_stride) = (matrix.strides()[0], None);
        Self {
            first: matrix.as_ptr(),
            depth,
            columns,
            row_stride,
            ahead,
            panel_stride,
            data: PhantomData,
        }
    }
}

/// Where the totals go: rows `stride` apart, either overwritten or added to.
pub struct Totals<'a, T> {
    pub data: &'a mut [T],
    pub stride: usize,
    pub accumulate: bool,
}

/// Multiplies up to [`ROWS`] contiguous rows by all the panels.
pub fn multiply<T: Lane>(lhs: ArrayView2<T>, rhs: &Panels<T>, totals: Totals<T>) {
    let (rows, depth) = lhs.dim();
    assert!((1..=ROWS).contains(&rows) && depth == rhs.depth);
    assert!(depth == 1 || lhs.strides()[1] == 1);
    assert!(totals.data.len() >= (rows - 1) * totals.stride + rhs.columns);
    with_simd!(simd => across::<_, T::Vector<_>>(simd, lhs, rhs, totals))
}

#[inline(always)]
fn across<S: Simd, V: SimdFloat<S>>(
    simd: S,
    lhs: ArrayView2<V::Element>,
    rhs: &Panels<V::Element>,
    totals: Totals<V::Element>,
) {
    let Totals { data, stride, accumulate } = totals;
    let (mut panel, mut done, all) = (rhs.first, 0, rhs.columns / V::LEN);
    while done < all {
        // Few rows need more columns to keep enough sums going.
        let vectors = match (rhs.panel_stride, lhs.nrows(), all - done) {
            (None, 1, 8..) => 8,
            (None, 1 | 2, left) => left.min(4),
            (.., left) => left.min(panel_vectors::<S>()),
        };
        let totals = Totals { data: &mut data[done * V::LEN..], stride, accumulate };
        macro_rules! by_size {
            ($($rows:literal)*) => {
                match (lhs.nrows(), vectors) {
                    $(
                        ($rows, 1) => tile::<S, V, $rows, 1>(simd, lhs, panel, [rhs.row_stride, rhs.ahead], totals),
                        ($rows, 2) => tile::<S, V, $rows, 2>(simd, lhs, panel, [rhs.row_stride, rhs.ahead], totals),
                        ($rows, 3) => tile::<S, V, $rows, 3>(simd, lhs, panel, [rhs.row_stride, rhs.ahead], totals),
                        ($rows, 4) => tile::<S, V, $rows, 4>(simd, lhs, panel, [rhs.row_stride, rhs.ahead], totals),
                    )*
                    (1, 8) => tile::<S, V, 1, 8>(simd, lhs, panel, [rhs.row_stride, rhs.ahead], totals),
                    _ => unreachable!("a tile fits the registers"),
                }
            };
        }
        // SAFETY: `multiply` checked `lhs` and `totals`, and the constructors of `Panels` that this
        // panel has `vectors` vectors in each of its rows.
        unsafe { by_size!(1 2 3 4 5 6) };
        (panel, done) = (
            panel.wrapping_offset(rhs.panel_stride.unwrap_or((vectors * V::LEN) as isize)),
            done + vectors,
        );
    }
}

/// # Safety
/// `lhs` must have `M` contiguous rows, `panel` a row of `N` vectors for each of its columns,
/// and `totals` room for `M` rows of `N` vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // Constant indices keep the arrays in registers.
unsafe fn tile<S: Simd, V: SimdFloat<S>, const M: usize, const N: usize>(
    simd: S,
    lhs: ArrayView2<V::Element>,
    mut panel: *const V::Element,
    [panel_row_stride, ahead]: [isize; 2],
    totals: Totals<V::Element>,
) {
    let zero = V::splat(simd, Default::default());
    let (left, left_stride) = (lhs.as_ptr(), lhs.strides()[0]);
    let mut sums = [[zero; N]; M];
    macro_rules! step {
        ($k:expr) => {
            let k: isize = $k;
            // With few rows or few registers, the processor's own prefetching does better.
            if M > 2 && has_many_registers::<S>() {
                let ahead = panel.wrapping_offset(ahead);
                for line in 0..(N * size_of::<V>()).div_ceil(CACHE_LINE) {
                    prefetch(ahead.wrapping_byte_add(line * CACHE_LINE));
                }
            }
            let mut right = [zero; N];
            for j in 0..N {
                // SAFETY: `panel` is at row `k`, which has `N` vectors.
                right[j] = V::from_slice(simd, unsafe {
                    slice::from_raw_parts(panel.add(j * V::LEN), V::LEN)
                });
            }
            for i in 0..M {
                // SAFETY: `[i, k]` is an element of `lhs`.
                let factor = V::splat(simd, unsafe { *left.offset(i as isize * left_stride + k) });
                for j in 0..N {
                    sums[i][j] = factor.mul_add(right[j], sums[i][j]);
                }
            }
            panel = panel.wrapping_offset(panel_row_stride);
        };
    }
    let depth = lhs.ncols() as isize;
    // The loop's own instructions would otherwise be a fifth of a small tile's.
    let unrolled = if M * N >= 8 && !has_many_registers::<S>() { depth / 4 * 4 } else { 0 };
    for k in (0..unrolled / 4).map(|turn| 4 * turn) {
        step!(k);
        step!(k + 1);
        step!(k + 2);
        step!(k + 3);
    }
    for k in unrolled..depth {
        step!(k);
    }
    for i in 0..M {
        for j in 0..N {
            let start = i * totals.stride + j * V::LEN;
            // SAFETY: `totals` has room for this vector. A check would spill the sums.
            let out = unsafe { totals.data.get_unchecked_mut(start..start + V::LEN) };
            let earlier = if totals.accumulate { V::from_slice(simd, out) } else { zero };
            (sums[i][j] + earlier).store_slice(out);
        }
    }
}
