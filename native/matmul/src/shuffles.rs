//! Transposes of small blocks in vectors of 8 words. They keep within each half of a vector, which
//! costs least everywhere.
#![allow(unsafe_code)]

use fearless_simd::{f32x4, f32x8, prelude::*, u8x16, u8x32, u32x8, u32x16};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// Calls an AVX2 or AVX-512 intrinsic on vectors.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsic {
    ($simd:ident, $name:ident($($vector:expr),*)) => {{
        // SAFETY: it is called only where the token's level has been seen to have it.
        let result = unsafe { $name($(bytemuck::cast($vector.to_array())),*) };
        SimdBase::load_array($simd, bytemuck::cast(result))
    }};
}
#[cfg(target_arch = "x86_64")]
pub(crate) use intrinsic;

/// Interleaves the words of two vectors, or their bytes, within each half.
#[inline(always)]
pub fn zip<S: Simd, const BYTES: bool>(a: u32x8<S>, b: u32x8<S>) -> [u32x8<S>; 2] {
    #[cfg(target_arch = "x86_64")]
    if let simd = a.simd
        && simd.level().as_avx2().is_some()
    {
        return match BYTES {
            true => [
                intrinsic!(simd, _mm256_unpacklo_epi8(a, b)),
                intrinsic!(simd, _mm256_unpackhi_epi8(a, b)),
            ],
            false => [
                intrinsic!(simd, _mm256_unpacklo_epi32(a, b)),
                intrinsic!(simd, _mm256_unpackhi_epi32(a, b)),
            ],
        };
    }
    let (first, second) = if BYTES {
        let (first, second) = a.bitcast::<u8x32<S>>().interleave(b.bitcast::<u8x32<S>>());
        (first.bitcast(), second.bitcast())
    } else {
        a.interleave(b)
    };
    regroup(first, second)
}

/// The first halves of two vectors, and their second halves.
#[inline(always)]
pub fn regroup<S: Simd>(a: u32x8<S>, b: u32x8<S>) -> [u32x8<S>; 2] {
    let (a, b) = (a.split(), b.split());
    [a.0.combine(b.0), a.1.combine(b.1)]
}

/// Of the words, or the bytes, in each half of four vectors.
#[inline(always)]
pub fn transpose<S: Simd, const BYTES: bool>([a, b, c, d]: [u32x8<S>; 4]) -> [u32x8<S>; 4] {
    let ([a, c], [b, d]) = (zip::<S, BYTES>(a, c), zip::<S, BYTES>(b, d));
    let ([a, b], [c, d]) = (zip::<S, BYTES>(a, b), zip::<S, BYTES>(c, d));
    [a, b, c, d]
}

/// From four words of each of 8 lines to a vector for each of the four.
#[inline(always)]
pub fn columns<'a, S: Simd>(simd: S, line: impl Fn(usize) -> &'a [u8; 16]) -> [u32x8<S>; 4] {
    let mut pairs = [u32x8::splat(simd, 0); 4];
    for (at, pair) in pairs.iter_mut().enumerate() {
        let low = u8x16::load_array_ref(simd, line(at));
        *pair = low.combine(u8x16::load_array_ref(simd, line(at + 4))).bitcast();
    }
    transpose::<S, false>(pairs)
}

/// The same for 16 lines.
#[inline(always)]
pub fn wide_columns<'a, S: Simd>(simd: S, line: impl Fn(usize) -> &'a [u8; 16]) -> [u32x16<S>; 4] {
    let mut rows = [u32x16::splat(simd, 0); 4];
    for (at, row) in rows.iter_mut().enumerate() {
        let mut quarters = [u8x16::splat(simd, 0); 4];
        for (number, quarter) in quarters.iter_mut().enumerate() {
            *quarter = u8x16::load_array_ref(simd, line(at + 4 * number));
        }
        let [a, b, c, d] = quarters;
        *row = a.combine(b).combine(c.combine(d)).bitcast();
    }
    let [a, b, c, d] = rows;
    let ([a, c], [b, d]) = (wide_zip(a, c), wide_zip(b, d));
    let ([a, b], [c, d]) = (wide_zip(a, b), wide_zip(c, d));
    [a, b, c, d]
}

/// Interleaves the words of two wide vectors within each quarter.
#[inline(always)]
fn wide_zip<S: Simd>(a: u32x16<S>, b: u32x16<S>) -> [u32x16<S>; 2] {
    #[cfg(target_arch = "x86_64")]
    if let simd = a.simd
        && simd.level().as_avx512().is_some()
    {
        return [
            intrinsic!(simd, _mm512_unpacklo_epi32(a, b)),
            intrinsic!(simd, _mm512_unpackhi_epi32(a, b)),
        ];
    }
    let (a, b) = (a.split(), b.split());
    let (low, high) = (zip::<S, false>(a.0, b.0), zip::<S, false>(a.1, b.1));
    [low[0].combine(high[0]), low[1].combine(high[1])]
}

/// Of the lanes of each vector.
#[inline(always)]
pub fn totals<S: Simd>([a, b, c, d]: [f32x8<S>; 4]) -> f32x4<S> {
    let [a, b, c, d] = transpose::<S, false>([a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()]);
    let [a, b, c, d]: [f32x8<S>; 4] = [a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()];
    let (low, high) = ((a + b) + (c + d)).split();
    low + high
}

/// Each of the first `count` words, in as many neighbouring lanes as fill a wide vector.
#[inline(always)]
pub fn spread<S: Simd>(words: u32x8<S>, count: usize) -> u32x16<S> {
    let (simd, mut lanes) = (words.simd, [0; 16]);
    for (lane, source) in lanes.iter_mut().enumerate() {
        *source = (lane * count / 16) as u32;
    }
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() {
        let sources = u32x16::load_array(simd, lanes);
        if simd.level().as_avx512().is_some() {
            return intrinsic!(simd, _mm512_permutexvar_epi32(sources, words.combine(words)));
        }
        let low: u32x8<S> = intrinsic!(simd, _mm256_permutevar8x32_epi32(words, sources.split().0));
        let high: u32x8<S> =
            intrinsic!(simd, _mm256_permutevar8x32_epi32(words, sources.split().1));
        return low.combine(high);
    }
    let words = words.to_array();
    for lane in &mut lanes {
        *lane = words[*lane as usize];
    }
    u32x16::load_array(simd, lanes)
}
