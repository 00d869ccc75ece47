//! Transposes of small blocks in vectors of 8 words. They keep within each half of a vector, which
//! costs least everywhere.
#![allow(unsafe_code)]

use fearless_simd::{prelude::*, u8x16, u8x32, u32x8};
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
