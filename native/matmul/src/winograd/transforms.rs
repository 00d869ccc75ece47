//! The three transforms of F(4×4, 3×3), with channels in the lanes.
//!
//! They evaluate at 0, ±5/8, ±3/2 and infinity, and interpolate from there. Those points are exact in
//! binary, and err several times less than the textbook's ±1 and ±2 (Barabasz and others, 2020).

use super::plan::PADDING;
use super::rows::Rows;
use crate::microkernel::each;
use fearless_simd::{Simd, SimdBase, SimdFloat, SimdMask};
use rexla_kernels::simd::prefetch_far;
use std::ops::Range;

/// Along one axis: the results of a square, and the pixels that they read.
pub const SIDE: usize = 4;
pub const SPAN: usize = 6;
pub const TAPS: usize = 3;
pub const POINTS: usize = SPAN * SPAN;

/// How many lines of each tap ahead to prefetch the weights.
const AHEAD: usize = 16;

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

/// Applies a transform down the columns, and then along the `wanted` rows. Elements are numbered by rows.
#[inline(always)]
fn both_ways<V: Copy, const FROM: usize, const TO: usize>(
    (zero, wanted): (V, Range<usize>),
    transform: impl Fn([V; FROM]) -> [V; TO],
    read: impl Fn(usize) -> V,
    mut write: impl FnMut(usize, V),
) {
    // Unrolled, so that the values stay in registers and no array is filled or copied.
    let mut rows = [[zero; FROM]; TO];
    each!(column < FROM => {
        let mut values = [zero; FROM];
        each!(row < FROM => values[row] = read(row * FROM + column));
        let values = transform(values);
        each!(row < TO => rows[row][column] = values[row]);
    });
    each!(row < TO => if wanted.contains(&row) {
        let values = transform(rows[row]);
        each!(column < TO => write(row * TO + column, values[column]));
    });
}

#[inline(always)]
fn load<S: Simd>(simd: S, data: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &data[at..at + S::f32s::LEN])
}

/// For the end of an array: the first `length` elements of `data`, and zeros for those that are missing.
#[cold]
fn padded(data: &[f32], length: usize) -> Vec<f32> {
    data.iter().copied().chain(std::iter::repeat(0.0)).take(length).collect()
}

/// For each pass of so many channels, it writes a row for each point, rounded up to whole vectors.
#[inline(always)]
pub fn pixels<S: Simd>(
    simd: S,
    from: [&[f32]; POINTS],
    [channels, depth]: [usize; 2],
    to: Rows<&mut [f32]>,
) {
    let copies: Vec<_>;
    let (length, mut from) = (channels.next_multiple_of(S::f32s::LEN), from);
    if from.iter().any(|pixel| pixel.len() < length) {
        copies = from.iter().map(|pixel| padded(pixel, length)).collect();
        from.iter_mut().zip(&copies).for_each(|(pixel, copy)| *pixel = copy);
    }
    let (pass_size, mut write) = (POINTS * to.stride, to.writer::<S>(POINTS));
    for at in (0..channels).step_by(S::f32s::LEN) {
        let place = at / depth * pass_size + at % depth;
        both_ways(
            (S::f32s::splat(simd, 0.0), 0..SPAN),
            #[inline(always)]
            |line| of_pixels::<S>(line),
            #[inline(always)]
            |pixel| load(simd, from[pixel], at),
            #[inline(always)]
            |point, value| write(point, place, value),
        );
    }
}

/// From a row for each tap to one for each point, for one `panel` of outputs of so many `channels`. A tap's
/// channels are a `row` apart. Only some `points` are written.
#[inline(always)]
pub fn weights<S: Simd>(
    simd: S,
    from: Rows<&[f32]>,
    [channels, panel, row]: [usize; 3],
    points: Range<usize>,
    to: Rows<&mut [f32]>,
) {
    // The last panel may reach past the end of the weights.
    let room =
        from.last_place::<S>(TAPS * TAPS).and_then(|last| last.checked_sub(panel - S::f32s::LEN));
    let whole = room.map_or(0, |room| channels.min(room / row + 1));
    let (length, mut copy) = ((channels - whole).saturating_sub(1) * row + panel, Vec::new());
    for tap in (0..TAPS * TAPS).filter(|_| whole < channels) {
        copy.extend(padded(&from.data[tap * from.stride + whole * row..], length));
    }
    let parts = [(0..whole, from), (whole..channels, Rows { data: &copy[..], stride: length })];

    let (ahead, mut write) = (row * (AHEAD * PADDING).div_ceil(panel), to.writer::<S>(POINTS));
    for (channels, taps) in parts.into_iter().filter(|(channels, _)| !channels.is_empty()) {
        let (later, stride) = (taps.data.as_ptr().wrapping_add(ahead), taps.stride);
        let read = taps.reader(simd, TAPS * TAPS);
        for (number, channel) in channels.enumerate() {
            for vector in 0..panel / S::f32s::LEN {
                let column = vector * S::f32s::LEN;
                let place = number * row + column;
                if column.is_multiple_of(PADDING) {
                    (0..TAPS * TAPS)
                        .for_each(|tap| prefetch_far(later.wrapping_add(tap * stride + place)));
                }
                both_ways(
                    (S::f32s::splat(simd, 0.0), points.start / SPAN..points.end / SPAN),
                    #[inline(always)]
                    |line| of_taps::<S>(line),
                    #[inline(always)]
                    |tap| read(tap, place),
                    #[inline(always)]
                    |point, value| write(point, channel * panel + column, value),
                );
            }
        }
    }
}

/// From a row for each point, of whole vectors, to one for each pixel of the square. Says whether all is
/// finite.
#[inline(always)]
pub fn sums<S: Simd>(simd: S, from: Rows<&[f32]>, outputs: usize, to: Rows<&mut [f32]>) -> bool {
    let zero = S::f32s::splat(simd, 0.0);
    let (read, mut nan_unless_finite) = (from.reader(simd, POINTS), zero);
    for at in (0..outputs).step_by(S::f32s::LEN) {
        let (kept, mut last) = (outputs - at, None);
        let (data, stride) = match kept < S::f32s::LEN {
            true => (&mut last.insert([0.0; SIDE * SIDE * PADDING])[..], PADDING),
            false => (&mut to.data[at..], to.stride),
        };
        let mut write = Rows { data, stride }.writer::<S>(SIDE * SIDE);
        both_ways(
            (zero, 0..SIDE),
            #[inline(always)]
            |line| of_sums::<S>(line),
            #[inline(always)]
            |point| read(point, at),
            #[inline(always)]
            |pixel, value: S::f32s| {
                nan_unless_finite = value.mul_add(zero, nan_unless_finite);
                write(pixel, 0, value)
            },
        );
        drop(write);
        for (pixel, lanes) in last.iter().flat_map(|last| last.chunks(PADDING)).enumerate() {
            to.data[pixel * to.stride + at..][..kept].copy_from_slice(&lanes[..kept]);
        }
    }
    nan_unless_finite.is_nan().all_false()
}
