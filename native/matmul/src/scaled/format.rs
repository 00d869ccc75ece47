//! How the weights are stored, and how a left row is arranged to meet them.
//!
//! Instructions take one operand unsigned, so signed weights are moved up by an offset. Each left row
//! knows what that adds to its sums.

use super::microkernel::BYTES;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{i8x32, prelude::*};
use rexla_tensor::DType;

/// The terms that are summed in integers.
pub const STEP: usize = rexla_hlo::ScaledDot::STEP;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// s8, or s4 or u4 with two to a byte.
    pub dtype: DType,
    /// The weights are `[n, k]`.
    pub is_transposed: bool,
    /// As the graph's scaled dot describes them.
    pub high_bits: usize,
    pub offset: u8,
    /// The left rows are f32, and not s8.
    pub has_float_rows: bool,
}

/// A step of a left row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Terms {
    pub quads: [u32; 8],
    pub scale: f32,
    /// What undoes the offset: in all, and for weights with high bits in each half.
    pub correction: i32,
    pub correction_by_half: [i32; 2],
}

impl Format {
    /// What flipping their top bit adds to the weights. Arm's dot product takes signed bytes as they are.
    #[inline(always)]
    pub(super) fn flipped(self) -> i32 {
        match self.dtype {
            #[cfg(target_arch = "aarch64")]
            DType::S8 if super::instructions::DotProduct::detect().is_some() => 0,
            DType::S8 => 128,
            DType::S4 => 8,
            _ => 0,
        }
    }

    /// The bits that make a word of weights unsigned.
    #[inline(always)]
    pub(super) fn flip(self) -> u32 {
        self.flipped() as u32 * if self.dtype.is_sub_byte() { 0x11 * BYTES } else { BYTES }
    }

    /// For 4-bit weights, the even terms come first, which meet the high nibbles.
    #[inline(always)]
    pub(super) fn terms<S: Simd>(self, simd: S, values: &[i8; STEP], scale: f32) -> Terms {
        let values = i8x32::load_array_ref(simd, values);
        let (even, odd) = values.split().0.deinterleave(values.split().1);
        let in_order = if self.dtype.is_sub_byte() { even.combine(odd) } else { values };
        let factor = -self.flipped() - i32::from(self.offset);
        let (first, second) = values.pairwise_widening_add().split();
        let correction = factor * i32::from((first + second).reduce_sum());
        let in_first = if self.high_bits > 0 { factor * i32::from(first.reduce_sum()) } else { 0 };
        let (quads, correction_by_half) =
            (bytemuck::cast(in_order.to_array()), [in_first, correction - in_first]);
        Terms { quads, scale, correction, correction_by_half }
    }
}
