//! Vectors of bf16 or f16 as f32.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use crate::shuffles::intrinsic;
use fearless_simd::{f32x8, prelude::*, u16x8, u32x8};
use rexla_tensor::DType;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm256_cvtepu16_epi32, _mm256_cvtph_ps};

#[inline(always)]
pub fn widened_in_order<S: Simd>(dtype: DType, bits: u16x8<S>) -> f32x8<S> {
    let simd = bits.simd;
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() {
        if dtype == DType::F16 {
            return intrinsic!(simd, _mm256_cvtph_ps(bits));
        }
        let words: u32x8<S> = intrinsic!(simd, _mm256_cvtepu16_epi32(bits));
        return (words << 16).bitcast();
    }
    let (first, second) = u16x8::splat(simd, 0).interleave(bits);
    widened(dtype, first.combine(second).bitcast())
}

/// Of the high half of each word.
#[inline(always)]
pub fn widened<S: Simd>(dtype: DType, bits: u32x8<S>) -> f32x8<S> {
    const SIGN: u32 = 1 << 31;
    if dtype == DType::BF16 {
        return bits.bitcast();
    }
    // With its fields in place, an f16 is 2¹¹² too small.
    let magnitude = (bits & !SIGN) >> 3;
    let finite = (magnitude.bitcast::<f32x8<S>>() * f32::from_bits((127 + 112) << 23)).to_bits();
    (magnitude.simd_ge(0x1F << 23).select(magnitude | (0xFF << 23), finite) | (bits & SIGN))
        .bitcast()
}
