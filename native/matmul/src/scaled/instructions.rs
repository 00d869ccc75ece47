//! What the scaled microkernel asks of an instruction set. A vector has a word for each of 8 columns.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use crate::shuffles::intrinsic;
use fearless_simd::{i16x16, i32x8, i32x16, prelude::*, u32x8, u32x16};
use rexla_kernels::with_simd;
#[cfg(target_arch = "x86_64")]
use rexla_simd::InstructionSet;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// How products of bytes are summed.
pub trait Multiply<S: Simd>: Copy {
    /// If not, weights are at most 15, and a total is taken after 8 additions.
    const TAKES_WHOLE_BYTES: bool;
    /// Whether a register holds two vectors.
    const IS_WIDE: bool = false;

    /// Adds each word's four products with the signed bytes of `quads`.
    fn add_products(self, sums: i32x8<S>, weights: u32x8<S>, quads: u32x8<S>) -> i32x8<S>;

    /// The same for 16 words. Only `IS_WIDE` makes it quicker than two calls.
    #[inline(always)]
    fn add_wide_products(self, sums: i32x16<S>, weights: u32x16<S>, quads: u32x16<S>) -> i32x16<S> {
        let (sums, weights, quads) = (sums.split(), weights.split(), quads.split());
        self.add_products(sums.0, weights.0, quads.0)
            .combine(self.add_products(sums.1, weights.1, quads.1))
    }

    #[inline(always)]
    fn total(self, sums: i32x8<S>, factor: i16) -> i32x8<S> {
        sums * i32::from(factor)
    }

    #[inline(always)]
    fn wide_total(self, sums: i32x16<S>, factor: i16) -> i32x16<S> {
        self.total(sums.split().0, factor).combine(self.total(sums.split().1, factor))
    }
}

/// Work that is compiled for each instruction set and its way to multiply.
pub trait WithMultiply: Sized {
    fn run<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M);

    fn run_on_host(self) {
        #[cfg(target_arch = "x86_64")]
        match rexla_simd::instruction_set() {
            InstructionSet::Avx512(simd) => with_simd!(@on simd, _ => self.run(simd, Vnni)),
            InstructionSet::Avx2(simd) => with_simd!(@on simd, _ => self.run(simd, InHalves)),
            InstructionSet::Baseline(simd) => with_simd!(@on simd, _ => self.run(simd, InHalves)),
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(dot) = DotProduct::detect() {
            let simd = fearless_simd::Level::new().as_neon().expect("64-bit Arm includes NEON");
            return dot.enable(
                #[inline(always)]
                || self.run(simd, dot),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        with_simd!(simd => self.run(simd, InHalves))
    }
}

/// Each half of a word has a sum of its own.
#[derive(Clone, Copy)]
pub struct InHalves;

impl<S: Simd> Multiply<S> for InHalves {
    const TAKES_WHOLE_BYTES: bool = false;

    #[inline(always)]
    fn add_products(self, sums: i32x8<S>, weights: u32x8<S>, quads: u32x8<S>) -> i32x8<S> {
        let [sums, weights, quads]: [i16x16<S>; 3] =
            [sums.bitcast(), weights.bitcast(), quads.bitcast()];
        #[cfg(target_arch = "x86_64")]
        if let simd = sums.simd
            && simd.level().as_avx2().is_some()
        {
            let products: i16x16<S> = intrinsic!(simd, _mm256_maddubs_epi16(weights, quads));
            return (sums + products).bitcast();
        }
        (sums + (weights & 0xFF) * ((quads << 8) >> 8) + (weights >> 8) * (quads >> 8)).bitcast()
    }

    #[inline(always)]
    fn total(self, sums: i32x8<S>, factor: i16) -> i32x8<S> {
        #[cfg(target_arch = "x86_64")]
        if let simd = sums.simd
            && simd.level().as_avx2().is_some()
        {
            return intrinsic!(simd, _mm256_madd_epi16(sums, i16x16::splat(simd, factor)));
        }
        (((sums << 16) >> 16) + (sums >> 16)) * i32::from(factor)
    }
}

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub struct Vnni;

#[cfg(target_arch = "x86_64")]
impl Multiply<fearless_simd::Avx512> for Vnni {
    const TAKES_WHOLE_BYTES: bool = true;
    const IS_WIDE: bool = true;

    #[inline(always)]
    fn add_wide_products(
        self,
        sums: i32x16<fearless_simd::Avx512>,
        weights: u32x16<fearless_simd::Avx512>,
        quads: u32x16<fearless_simd::Avx512>,
    ) -> i32x16<fearless_simd::Avx512> {
        let simd = sums.simd;
        // SAFETY: the token proves that the processor has VNNI.
        unsafe { _mm512_dpbusd_epi32(sums.into(), weights.into(), quads.into()) }.simd_into(simd)
    }

    #[inline(always)]
    fn add_products(
        self,
        sums: i32x8<fearless_simd::Avx512>,
        weights: u32x8<fearless_simd::Avx512>,
        quads: u32x8<fearless_simd::Avx512>,
    ) -> i32x8<fearless_simd::Avx512> {
        let simd = sums.simd;
        intrinsic!(simd, _mm256_dpbusd_epi32(sums, weights, quads))
    }
}

/// Proof that the processor has Arm's dot product.
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy)]
pub struct DotProduct(());

#[cfg(target_arch = "aarch64")]
impl DotProduct {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    /// What is inlined into `work` is compiled with it.
    pub fn enable(self, work: impl FnOnce()) {
        #[target_feature(enable = "dotprod")]
        fn enabled(work: impl FnOnce()) {
            work()
        }
        // SAFETY: the processor has it.
        unsafe { enabled(work) }
    }
}

#[cfg(target_arch = "aarch64")]
impl<S: Simd> Multiply<S> for DotProduct {
    const TAKES_WHOLE_BYTES: bool = true;

    #[inline(always)]
    fn add_products(self, sums: i32x8<S>, weights: u32x8<S>, quads: u32x8<S>) -> i32x8<S> {
        use crate::microkernel::sdot;
        use std::arch::aarch64::int32x4_t;
        use std::mem::transmute;
        // SAFETY: these are all 32 plain bytes, and the processor has the instruction.
        unsafe {
            let [own, left, right] = transmute::<_, [[int32x4_t; 2]; 3]>([
                sums.cast_unsigned().to_array(),
                weights.to_array(),
                quads.to_array(),
            ]);
            let halves = [sdot(own[0], left[0], right[0]), sdot(own[1], left[1], right[1])];
            i32x8::load_array(sums.simd, transmute::<[int32x4_t; 2], [i32; 8]>(halves))
        }
    }
}
