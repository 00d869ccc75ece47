//! The three transforms of F(4×4, 3×3), with channels in the lanes.
//!
//! They evaluate at 0, ±5/8, ±3/2 and infinity, and interpolate from there. Those points are exact in
//! binary, and err several times less than the textbook's ±1 and ±2 (Barabasz and others, 2020).

use fearless_simd::{Simd, SimdBase, SimdFloat, SimdMask};
use std::array::from_fn;

/// Along one axis: the results of a square, and the pixels that they read.
pub const SIDE: usize = 4;
pub const SPAN: usize = 6;
pub const TAPS: usize = 3;
pub const POINTS: usize = SPAN * SPAN;

const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;

#[inline(always)]
fn of_pixels<S: Simd>(d: [S::f32s; SPAN]) -> [S::f32s; SPAN] {
    let (even_a, odd_a) = (d[2].mul_add(-BB, d[4]), d[1].mul_add(-BB, d[3]));
    let (even_b, odd_b) = (d[2].mul_add(-AA, d[4]), d[1].mul_add(-AA, d[3]));
    [
        d[0].mul_add(AA * BB, d[2].mul_add(-AA - BB, d[4])),
        odd_a.mul_add(A, even_a),
        odd_a.mul_add(-A, even_a),
        odd_b.mul_add(B, even_b),
        odd_b.mul_add(-B, even_b),
        d[1].mul_add(AA * BB, d[3].mul_add(-AA - BB, d[5])),
    ]
}

/// Lagrange's divisors are left to [`of_sums`], which runs less often.
#[inline(always)]
fn of_taps<S: Simd>(g: [S::f32s; TAPS]) -> [S::f32s; SPAN] {
    let (even_a, even_b) = (g[2].mul_add(AA, g[0]), g[2].mul_add(BB, g[0]));
    let [a, minus_a] = [g[1].mul_add(A, even_a), g[1].mul_add(-A, even_a)];
    [g[0], a, minus_a, g[1].mul_add(B, even_b), g[1].mul_add(-B, even_b), g[2]]
}

#[inline(always)]
fn of_sums<S: Simd>(m: [S::f32s; SPAN]) -> [S::f32s; SIDE] {
    const AT_A: f32 = 0.5 / (AA * (AA - BB));
    const AT_B: f32 = 0.5 / (BB * (BB - AA));
    let (even_a, odd_a, even_b, odd_b) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
    [
        even_a.mul_add(AT_A, even_b.mul_add(AT_B, m[0] * (1.0 / (AA * BB)))),
        odd_a.mul_add(AT_A * A, odd_b * (AT_B * B)),
        even_a.mul_add(AT_A * AA, even_b * (AT_B * BB)),
        odd_a.mul_add(AT_A * AA * A, odd_b.mul_add(AT_B * BB * B, m[5])),
    ]
}

/// Applies a transform down the columns, and then along the rows. Elements are numbered by rows.
#[inline(always)]
fn both_ways<V: Copy, const FROM: usize, const TO: usize>(
    zero: V,
    transform: impl Fn([V; FROM]) -> [V; TO],
    read: impl Fn(usize) -> V,
    mut write: impl FnMut(usize, V),
) {
    let mut rows = [[zero; FROM]; TO];
    for column in 0..FROM {
        let mut values = [zero; FROM];
        for (row, value) in values.iter_mut().enumerate() {
            *value = read(row * FROM + column);
        }
        for (row, value) in rows.iter_mut().zip(transform(values)) {
            row[column] = value;
        }
    }
    for (row, values) in rows.into_iter().enumerate() {
        for (column, value) in transform(values).into_iter().enumerate() {
            write(row * TO + column, value);
        }
    }
}

/// Lanes past the end of `data` are zero.
#[inline(always)]
fn load<S: Simd>(simd: S, data: &[f32], at: usize) -> S::f32s {
    #[cold]
    fn padded(rest: &[f32]) -> [f32; 16] {
        from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0))
    }
    match data.get(at..at + S::f32s::LEN) {
        Some(lanes) => S::f32s::from_slice(simd, lanes),
        None => S::f32s::from_slice(simd, &padded(&data[at.min(data.len())..])[..S::f32s::LEN]),
    }
}

#[cold]
#[inline(never)]
fn store_first(lanes: &[f32], to: &mut [f32]) {
    to.copy_from_slice(&lanes[..to.len()]);
}

/// Rows of `data`, `stride` apart.
pub struct Rows<T> {
    pub data: T,
    pub stride: usize,
}

/// Writes a row for each point, rounded up to whole vectors.
#[inline(always)]
pub fn pixels<S: Simd>(simd: S, from: [&[f32]; POINTS], channels: usize, to: Rows<&mut [f32]>) {
    for at in (0..channels).step_by(S::f32s::LEN) {
        both_ways(
            S::f32s::splat(simd, 0.0),
            #[inline(always)]
            |line| of_pixels::<S>(line),
            #[inline(always)]
            |pixel| load(simd, from[pixel], at),
            #[inline(always)]
            |point, value: S::f32s| {
                value.store_slice(&mut to.data[point * to.stride + at..][..S::f32s::LEN])
            },
        );
    }
}

/// From a row for each tap to one for each point, for one vector of outputs.
#[inline(always)]
pub fn weights<S: Simd>(simd: S, from: Rows<&[f32]>, first: usize, to: Rows<&mut [f32]>) {
    both_ways(
        S::f32s::splat(simd, 0.0),
        #[inline(always)]
        |line| of_taps::<S>(line),
        #[inline(always)]
        |tap| load(simd, from.data, first + tap * from.stride),
        #[inline(always)]
        |point, value: S::f32s| {
            value.store_slice(&mut to.data[point * to.stride..][..S::f32s::LEN])
        },
    );
}

/// From a row for each point to one for each pixel of the square. Says whether all is finite.
#[inline(always)]
pub fn sums<S: Simd>(simd: S, from: Rows<&[f32]>, outputs: usize, to: Rows<&mut [f32]>) -> bool {
    let zero = S::f32s::splat(simd, 0.0);
    let mut nan_unless_finite = zero;
    for at in (0..outputs).step_by(S::f32s::LEN) {
        let kept = outputs - at;
        both_ways(
            zero,
            #[inline(always)]
            |line| of_sums::<S>(line),
            #[inline(always)]
            |point| load(simd, from.data, point * from.stride + at),
            #[inline(always)]
            |pixel, value: S::f32s| {
                nan_unless_finite = value.mul_add(zero, nan_unless_finite);
                let to = &mut to.data[pixel * to.stride + at..];
                if kept >= S::f32s::LEN {
                    value.store_slice(&mut to[..S::f32s::LEN]);
                } else {
                    store_first(value.as_slice(), &mut to[..kept]);
                }
            },
        );
    }
    nan_unless_finite.is_nan().all_false()
}
