//! The registers of AVX2 and AVX-512, and the choice among them.

use super::compiled::register;
use super::portable;
use super::table::{Cells, Microkernel};
use bytemuck::cast;
use rexla_simd::{has_basic_avx512, instruction_set};
use rexla_tensor::DType;
use std::arch::x86_64::*;

pub fn microkernel(cells: Cells) -> Option<Microkernel> {
    let has_vnni = is_x86_feature_detected!("avx512vnni");
    Some(match cells {
        _ if has_basic_avx512() => match cells {
            Cells::F32 => Microkernel::of::<F32x16>(),
            Cells::Widened(DType::BF16) => Microkernel::of::<FromBf16x16>(),
            Cells::Widened(DType::F16) => Microkernel::of::<FromF16x16>(),
            Cells::Widened(DType::S8) => Microkernel::of::<FromS8x16>(),
            Cells::Widened(_) => return None,
            Cells::F64 => Microkernel::of::<F64x8>(),
            Cells::S32 => Microkernel::of::<S32x16>(),
            Cells::S64 => Microkernel::of::<S64x8>(),
            Cells::Pairs => Microkernel::of_tiles::<Pairsx16>(),
            Cells::Bf16Pairs if !has_quick_bf16() => return None,
            Cells::Bf16Pairs => Microkernel::of_flushing::<FlushingBf16Pairsx16, Bf16Pairsx16>(),
            Cells::Quads { .. } if !has_vnni => return None,
            Cells::Quads { left_is_signed: true } => Microkernel::of_tiles::<SignedQuadsx16>(),
            Cells::Quads { left_is_signed: false } => Microkernel::of_tiles::<UnsignedQuadsx16>(),
        },
        Cells::S64 => Microkernel::of::<portable::S64>(),
        _ if instruction_set().name() != "baseline" => match cells {
            Cells::F32 => Microkernel::of::<F32x8>(),
            Cells::Widened(DType::BF16) => Microkernel::of::<FromBf16x8>(),
            Cells::Widened(DType::F16) => Microkernel::of::<FromF16x8>(),
            Cells::Widened(DType::S8) => Microkernel::of::<FromS8x8>(),
            Cells::F64 => Microkernel::of::<F64x4>(),
            Cells::S32 => Microkernel::of::<S32x8>(),
            Cells::Pairs => Microkernel::of_tiles::<Pairsx8>(),
            _ => return None,
        },
        Cells::F32 => Microkernel::of::<portable::F32>(),
        Cells::F64 => Microkernel::of::<portable::F64>(),
        Cells::S32 => Microkernel::of::<portable::S32>(),
        Cells::Widened(_) | Cells::Pairs | Cells::Bf16Pairs | Cells::Quads { .. } => return None,
    })
}

/// AMD's processors, which alone have SSE4a, take no longer over a pair than over one f32. Intel's have
/// twice the multiply-adds of f32 instead.
fn has_quick_bf16() -> bool {
    is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("sse4a")
}

/// VNNI multiplies signed bytes by unsigned ones.
pub const QUADS_DIFFER_IN_SIGN: bool = true;

/// Parts of an AVX-512 register, in words of 4 bytes, and narrow cells as one of f32.
mod zmm {
    use super::*;

    #[inline(always)]
    pub unsafe fn load_first(from: *const i32, count: usize) -> __m512i {
        // SAFETY: only the caller's words are read.
        unsafe { _mm512_maskz_loadu_epi32(((1u32 << count) - 1) as u16, from) }
    }

    #[inline(always)]
    pub unsafe fn store_first(words: __m512i, to: *mut i32, count: usize) {
        // SAFETY: only the caller's words are written.
        unsafe { _mm512_mask_storeu_epi32(to, ((1u32 << count) - 1) as u16, words) }
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn from_bf16(cells: [u16; 16]) -> __m512 {
        _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(cast(cells))))
    }

    /// In the order of `vdpbf16ps`, and so with its bits.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    pub fn add_bf16_pairs(sum: __m512, left: __m512, right: __m512) -> __m512 {
        let bits = |pairs| _mm512_castps_si512(pairs);
        let high = |pairs| _mm512_castsi512_ps(_mm512_maskz_mov_epi16(0xAAAA_AAAA, bits(pairs)));
        let low = |pairs| _mm512_castsi512_ps(_mm512_slli_epi32::<16>(bits(pairs)));
        _mm512_fmadd_ps(low(left), low(right), _mm512_fmadd_ps(high(left), high(right), sum))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn from_f16(cells: [u16; 16]) -> __m512 {
        _mm512_cvtph_ps(cast(cells))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn from_s8(cells: [i8; 16]) -> __m512 {
        _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(cast(cells)))
    }
}

/// The same for AVX2, and the sums of its lanes.
mod ymm {
    use super::*;

    #[inline(always)]
    unsafe fn mask(count: usize) -> __m256i {
        // SAFETY: the caller has AVX2.
        unsafe {
            _mm256_cmpgt_epi32(
                _mm256_set1_epi32(count as i32),
                _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
            )
        }
    }

    #[inline(always)]
    pub unsafe fn load_first(from: *const i32, count: usize) -> __m256i {
        // SAFETY: only the caller's words are read.
        unsafe { _mm256_maskload_epi32(from, mask(count)) }
    }

    #[inline(always)]
    pub unsafe fn store_first(words: __m256i, to: *mut i32, count: usize) {
        // SAFETY: only the caller's words are written.
        unsafe { _mm256_maskstore_epi32(to, mask(count), words) }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn from_bf16(cells: [u16; 8]) -> __m256 {
        _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(cast(cells))))
    }

    #[inline]
    #[target_feature(enable = "f16c")]
    pub fn from_f16(cells: [u16; 8]) -> __m256 {
        _mm256_cvtph_ps(cast(cells))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn from_s8(cells: [i8; 8]) -> __m256 {
        _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(cast(cells))))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn sum_f32(x: __m256) -> f32 {
        let four = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn sum_f64(x: __m256d) -> f64 {
        let two = _mm_add_pd(_mm256_castpd256_pd128(x), _mm256_extractf128_pd::<1>(x));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    }

    #[inline(always)]
    pub fn sum_s32(x: __m256i) -> i32 {
        bytemuck::cast::<_, [i32; 8]>(x).into_iter().fold(0, i32::wrapping_add)
    }
}

register! {
    F32x16: 32 of __m512 = [f32; 16],
    features: "avx512f,avx512vl", partial: zmm, add: _mm512_add_ps, sum: _mm512_reduce_add_ps,
    multiply_add: |sum, left, right| _mm512_fmadd_ps(left, right, sum),
    widening: {
        FromBf16x16: u16 => zmm::from_bf16,
        FromF16x16: u16 => zmm::from_f16,
        FromS8x16: i8 => zmm::from_s8,
    },
}

register! {
    F64x8: 32 of __m512d = [f64; 8],
    features: "avx512f,avx512vl", partial: zmm, add: _mm512_add_pd, sum: _mm512_reduce_add_pd,
    multiply_add: |sum, left, right| _mm512_fmadd_pd(left, right, sum),
}

register! {
    S32x16: 32 of __m512i = [i32; 16],
    features: "avx512f,avx512vl", partial: zmm, add: _mm512_add_epi32, sum: _mm512_reduce_add_epi32,
    multiply_add: |sum, left, right| _mm512_add_epi32(sum, _mm512_mullo_epi32(left, right)),
}

register! {
    S64x8: 32 of __m512i = [i64; 8],
    features: "avx512f,avx512vl,avx512dq", partial: zmm, add: _mm512_add_epi64, sum: _mm512_reduce_add_epi64,
    multiply_add: |sum, left, right| _mm512_add_epi64(sum, _mm512_mullo_epi64(left, right)),
}

register! {
    Pairsx16: 32 of __m512i = [i32; 16],
    features: "avx512f,avx512bw", partial: zmm, add: _mm512_add_epi32, sum: _mm512_reduce_add_epi32,
    multiply_add: |sum, left, right| _mm512_add_epi32(sum, _mm512_madd_epi16(left, right)),
}

register! {
    FlushingBf16Pairsx16: 32 of __m512 = [f32; 16],
    features: "avx512f,avx512bf16", partial: zmm, add: _mm512_add_ps, sum: _mm512_reduce_add_ps,
    multiply_add: |sum, left, right| _mm512_dpbf16_ps(sum, std::mem::transmute(left), std::mem::transmute(right)),
}

register! {
    Bf16Pairsx16: 32 of __m512 = [f32; 16],
    features: "avx512f,avx512bw", partial: zmm, add: _mm512_add_ps, sum: _mm512_reduce_add_ps,
    multiply_add: |sum, left, right| zmm::add_bf16_pairs(sum, left, right),
}

register! {
    SignedQuadsx16: 32 of __m512i = [i32; 16],
    features: "avx512f,avx512vnni", partial: zmm, add: _mm512_add_epi32, sum: _mm512_reduce_add_epi32,
    multiply_add: |sum, left, right| _mm512_dpbusd_epi32(sum, right, left),
}

register! {
    UnsignedQuadsx16: 32 of __m512i = [i32; 16],
    features: "avx512f,avx512vnni", partial: zmm, add: _mm512_add_epi32, sum: _mm512_reduce_add_epi32,
    multiply_add: |sum, left, right| _mm512_dpbusd_epi32(sum, left, right),
}

register! {
    F32x8: 16 of __m256 = [f32; 8],
    features: "avx2,fma,f16c", partial: ymm, add: _mm256_add_ps, sum: ymm::sum_f32,
    multiply_add: |sum, left, right| _mm256_fmadd_ps(left, right, sum),
    widening: {
        FromBf16x8: u16 => ymm::from_bf16,
        FromF16x8: u16 => ymm::from_f16,
        FromS8x8: i8 => ymm::from_s8,
    },
}

register! {
    F64x4: 16 of __m256d = [f64; 4],
    features: "avx2,fma", partial: ymm, add: _mm256_add_pd, sum: ymm::sum_f64,
    multiply_add: |sum, left, right| _mm256_fmadd_pd(left, right, sum),
}

register! {
    S32x8: 16 of __m256i = [i32; 8],
    features: "avx2", partial: ymm, add: _mm256_add_epi32, sum: ymm::sum_s32,
    multiply_add: |sum, left, right| _mm256_add_epi32(sum, _mm256_mullo_epi32(left, right)),
}

register! {
    Pairsx8: 16 of __m256i = [i32; 8],
    features: "avx2", partial: ymm, add: _mm256_add_epi32, sum: ymm::sum_s32,
    multiply_add: |sum, left, right| _mm256_add_epi32(sum, _mm256_madd_epi16(left, right)),
}
