//! The numbers that factorisations work in, and the loops that they are made of.

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, SimdFloat, SimdFloatElement};
use ndarray::{ArrayViewMut2, ShapeBuilder};
use num_complex::{Complex64, ComplexFloat};
use num_traits::{Float, NumCast};
use rexla_kernels::movement::transpose;
use rexla_matmul::{Strided, multiply_into};
use rexla_tensor::{DType, OutOfMemory};
use std::hint::black_box;
use std::ops::Range;

/// Enough sums at once to fill two vectors.
const LANES: usize = 32;

/// A whole number of vectors, on any processor.
pub const MOST_LANES: usize = 16;

const LARGEST_TRANSPOSED: usize = 1 << 16;

/// A pass over so many elements is worth a checkpoint.
pub const STRETCH: usize = 1 << 14;

pub trait Field: Pod + Send + Sync + ComplexFloat<Real: Into<f64>> {
    const DTYPE: DType;
}

impl Field for f32 {
    const DTYPE: DType = DType::F32;
}

impl Field for f64 {
    const DTYPE: DType = DType::F64;
}

impl Field for Complex64 {
    const DTYPE: DType = DType::C128;
}

pub trait Real: Field + Float + SimdFloatElement {
    /// A register of them.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    fn rounded(x: f64) -> Self {
        <Self as NumCast>::from(x).expect("a float takes any other")
    }

    fn wide(self) -> f64 {
        self.re().into()
    }
}

impl Real for f32 {
    type Vector<S: Simd> = S::f32s;
}

impl Real for f64 {
    type Vector<S: Simd> = S::f64s;
}

/// The vector that starts at this element.
#[inline(always)]
pub fn load<S: Simd, T: Real>(simd: S, data: &[T], at: usize) -> T::Vector<S> {
    T::Vector::from_slice(simd, &data[at..][..T::Vector::<S>::LEN])
}

#[inline(always)]
pub fn store<S: Simd, T: Real>(vector: T::Vector<S>, data: &mut [T], at: usize) {
    vector.store_slice(&mut data[at..][..T::Vector::<S>::LEN]);
}

#[inline(always)]
pub fn splats<S: Simd, T: Real, const N: usize>(simd: S, elements: [T; N]) -> [T::Vector<S>; N] {
    let mut vectors = [T::Vector::splat(simd, T::zero()); N];
    for (vector, element) in vectors.iter_mut().zip(elements) {
        *vector = T::Vector::splat(simd, element);
    }
    vectors
}

/// The greatest power of two up to a magnitude, or zero for a subnormal one. Dividing by it is exact.
pub fn binade(x: f64) -> f64 {
    f64::from_bits(x.abs().to_bits() >> 52 << 52)
}

/// The library's is slow, and only needed where squares overflow or vanish.
#[inline]
pub fn hypot(x: f64, y: f64) -> f64 {
    let squares = x * x + y * y;
    if (1e-290..1e290).contains(&squares) { squares.sqrt() } else { x.hypot(y) }
}

/// Cuts `0..length` into stretches, with a checkpoint between each two. One row or column may be most of a huge matrix.
#[inline(always)]
pub fn stretches(length: usize, longest: usize) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let start = Some(end).filter(|&start| start < length)?;
            if start > 0 {
                rexla_scheduler::checkpoint();
            }
            end = length.min(start + longest);
            Some(start..end)
        },
    )
}

/// The same for changing elements. Short slices pay nothing for it.
#[inline(always)]
pub fn by_stretches<T>(mut all: &mut [T], change: impl Fn(&mut [T])) {
    while all.len() > STRETCH {
        change(all.split_off_mut(..STRETCH).expect("it is longer"));
        rexla_scheduler::checkpoint();
    }
    change(all)
}

/// Takes `factor` times `x` from `y`.
#[inline(always)]
pub fn subtract_multiple<T: Field>(y: &mut [T], factor: T, x: &[T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = *y - factor * x;
    }
}

#[inline(always)]
pub fn divide<T: Field>(y: &mut [T], divisor: T) {
    for y in y {
        *y = *y / divisor;
    }
}

#[inline(always)]
pub fn dot<T: Field>(x: &[T], y: &[T]) -> T {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<LANES>(), y[..x.len()].as_chunks::<LANES>());
    let rest = x_rest.iter().zip(y_rest).fold(T::zero(), |sum, (&x, &y)| sum + x * y);
    if x.is_empty() {
        return rest;
    }
    let mut sums = [T::zero(); LANES];
    for (x, y) in x.iter().zip(y) {
        for lane in 0..LANES {
            sums[lane] = sums[lane] + x[lane] * y[lane];
        }
    }
    // If the compiler saw the lanes being summed, it would narrow the vectors above to suit that.
    let (sums, mut eight) = (black_box(sums), [T::zero(); 8]);
    for lane in 0..8 {
        eight[lane] = (sums[lane] + sums[lane + 16]) + (sums[lane + 8] + sums[lane + 24]);
    }
    let [a, b, c, d, e, f, g, h] = black_box(eight);
    ((a + e) + (c + g)) + ((b + f) + (d + h)) + rest
}

/// Where to start so that `first..end` is covered by whole vectors, if that is possible. What is before
/// `first` must not matter.
#[inline(always)]
pub fn whole_vectors(first: usize, end: usize) -> usize {
    end.checked_sub((end - first).next_multiple_of(LANES)).unwrap_or(first)
}

pub fn strided<T>(data: &[T], strides: [usize; 2]) -> Strided<'_, T> {
    Strided { data, strides }
}

/// Contiguous rows, `stride` apart, from the start of `data` on.
pub fn rows_of<T>(
    data: &mut [T],
    [rows, columns]: [usize; 2],
    stride: usize,
) -> ArrayViewMut2<'_, T> {
    ArrayViewMut2::from_shape((rows, columns).strides((stride, 1)), data)
        .expect("the rows are inside the data")
}

pub fn multiply<T: Field>(
    factors: [Strided<T>; 2],
    inner: usize,
    out: ArrayViewMut2<T>,
) -> Result<(), OutOfMemory> {
    multiply_into(T::DTYPE, factors, inner, out, |_, product| product)
}

pub fn subtract_matmul<T: Field>(
    factors: [Strided<T>; 2],
    inner: usize,
    out: ArrayViewMut2<T>,
) -> Result<(), OutOfMemory> {
    multiply_into(T::DTYPE, factors, inner, out, |old, product| old - product)
}

/// Copies `rows × columns`, with rows `strides[0]` apart, to their transpose with rows `strides[1]` apart.
pub fn copy_transposed<T: Pod>(
    from: &[T],
    to: &mut [T],
    [rows, columns]: [usize; 2],
    strides: [usize; 2],
) {
    // The halves of a large matrix keep to the cache, and have a checkpoint between them.
    if rows * columns > LARGEST_TRANSPOSED {
        rexla_scheduler::checkpoint();
        let half = (rows.max(columns) / 2).next_multiple_of(16);
        let (first, rest, starts) = match rows > columns {
            true => ([half, columns], [rows - half, columns], [half * strides[0], half]),
            false => ([rows, half], [rows, columns - half], [half, half * strides[1]]),
        };
        copy_transposed(from, to, first, strides);
        return copy_transposed(&from[starts[0]..], &mut to[starts[1]..], rest, strides);
    }
    if rows.min(columns) < 4 || rows * columns < 128 {
        for (column, to) in to.chunks_mut(strides[1]).take(columns).enumerate() {
            to[..rows]
                .iter_mut()
                .enumerate()
                .for_each(|(row, to)| *to = from[row * strides[0] + column]);
        }
        return;
    }
    let from = ndarray::ArrayView2::from_shape((columns, rows).strides((1, strides[0])), from);
    transpose(
        from.expect("the rows are inside the data"),
        rows_of(to, [columns, rows], strides[1]),
    );
}

pub fn is_finite<T: Field>(data: &[T]) -> bool {
    stretches(data.len(), STRETCH).all(|own| {
        rexla_kernels::with_simd!(_ => data[own].iter().fold(true, |all, &x| all & x.is_finite()))
    })
}
