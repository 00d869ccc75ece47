//! The registers of 64-bit Arm, and the choice among them.

use super::compiled::register;
use super::portable::{self, words};
use super::table::{Cells, Microkernel};
use bytemuck::cast;
use rexla_tensor::DType;
use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

pub fn microkernel(cells: Cells) -> Option<Microkernel> {
    Some(match cells {
        Cells::F32 => Microkernel::of::<F32x4>(),
        Cells::F64 => Microkernel::of::<F64x2>(),
        Cells::S32 => Microkernel::of::<S32x4>(),
        Cells::S64 => Microkernel::of::<portable::S64>(),
        Cells::Widened(DType::BF16) => Microkernel::of::<FromBf16x4>(),
        Cells::Widened(DType::F16) => Microkernel::of::<FromF16x4>(),
        Cells::Widened(DType::S8) => Microkernel::of::<FromS8x4>(),
        Cells::Widened(_) | Cells::Pairs | Cells::Bf16Pairs => return None,
        Cells::Quads { .. } if !is_aarch64_feature_detected!("dotprod") => return None,
        Cells::Quads { left_is_signed: true } => Microkernel::of_tiles::<SignedQuadsx4>(),
        Cells::Quads { left_is_signed: false } => Microkernel::of_tiles::<UnsignedQuadsx4>(),
    })
}

/// Arm's dot product multiplies bytes that are both signed, or both unsigned.
pub const QUADS_DIFFER_IN_SIGN: bool = false;

register! {
    F32x4: 32 of float32x4_t = [f32; 4],
    partial: words, add: vaddq_f32, sum: vaddvq_f32,
    multiply_add: |sum, left, right| vfmaq_f32(sum, right, left),
    widening: {
        FromBf16x4: u16 => from_bf16,
        FromF16x4: u16 => from_f16,
        FromS8x4: i8 => from_s8,
    },
}

#[inline]
#[target_feature(enable = "neon")]
fn from_bf16(cells: [u16; 4]) -> float32x4_t {
    vreinterpretq_f32_u32(vshll_n_u16::<16>(vcreate_u16(cast(cells))))
}

#[inline(always)]
fn from_f16(cells: [u16; 4]) -> float32x4_t {
    let narrow: f64 = cast(cells);
    let wide;
    // SAFETY: it touches these registers only, and 64-bit Arm has the instruction.
    unsafe {
        asm!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) wide, in(vreg) narrow, options(pure, nomem, nostack, preserves_flags))
    };
    wide
}

#[inline]
#[target_feature(enable = "neon")]
fn from_s8(cells: [i8; 4]) -> float32x4_t {
    let bytes = vcreate_s8(u64::from(cast::<_, u32>(cells)));
    vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
}

register! {
    F64x2: 32 of float64x2_t = [f64; 2],
    partial: words, add: vaddq_f64, sum: vaddvq_f64,
    multiply_add: |sum, left, right| vfmaq_f64(sum, right, left),
}

register! {
    S32x4: 32 of int32x4_t = [i32; 4],
    partial: words, add: vaddq_s32, sum: vaddvq_s32,
    multiply_add: |sum, left, right| vmlaq_s32(sum, right, left),
}

/// The intrinsics for these two instructions are not stable yet.
macro_rules! dot_product {
    ($name:ident) => {
        #[inline]
        #[target_feature(enable = "dotprod")]
        pub fn $name(mut sum: int32x4_t, left: int32x4_t, right: int32x4_t) -> int32x4_t {
            // SAFETY: it touches these registers only, and the processor has the instruction.
            unsafe {
                asm!(
                    concat!(stringify!($name), " {0:v}.4s, {1:v}.16b, {2:v}.16b"),
                    inout(vreg) sum, in(vreg) left, in(vreg) right,
                    options(pure, nomem, nostack, preserves_flags),
                )
            };
            sum
        }
    };
}

dot_product!(sdot);
dot_product!(udot);

register! {
    SignedQuadsx4: 32 of int32x4_t = [i32; 4],
    features: "dotprod", partial: words, add: vaddq_s32, sum: vaddvq_s32,
    multiply_add: |sum, left, right| sdot(sum, left, right),
}

register! {
    UnsignedQuadsx4: 32 of int32x4_t = [i32; 4],
    features: "dotprod", partial: words, add: vaddq_s32, sum: vaddvq_s32,
    multiply_add: |sum, left, right| udot(sum, left, right),
}
