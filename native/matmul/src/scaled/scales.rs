//! Puts a block of scales in the order that the microkernel takes them: by vector of columns, and then
//! by group.

use super::microkernel::LANES;
use crate::block::Block;
use crate::operand::{Matrices, stretch};
use crate::packing;
use crate::shuffles::columns;
use fearless_simd::{f32x8, prelude::*, u32x8};
use rexla_kernels::with_simd;
use rexla_tensor::DType;

/// Whether scales of this type need not be widened first. Narrow ones are read 8 groups at a time.
pub fn takes_scales(dtype: DType, matrices: &Matrices) -> bool {
    let groups = matrices.inner.count();
    matches!(dtype, DType::F16 | DType::BF16) && stretch(&matrices.inner) == groups && groups >= 8
}

pub fn arrange(dtype: DType, block: &Block, out: &mut [u8]) {
    if dtype == DType::F32 {
        return packing::pack(block, LANES, out);
    }
    let (groups, first) = (block.inner().count(), block.inner().only().expect("it has one stride"));
    let (mut offsets, mut offset) = (block.lines().offsets(), 0);
    let vectors = bytemuck::cast_slice_mut::<_, [f32; LANES]>(out).chunks_exact_mut(groups);
    with_simd!(simd => for out in vectors.take(block.lines().count().div_ceil(LANES)) {
        let mut lines: [&[u8]; LANES] = [&[]; LANES];
        for line in &mut lines {
            offset = offsets.next().unwrap_or(offset);
            *line = &block.data()[2 * (block.origin() + first + offset) as usize..][..2 * groups];
        }
        let mut next = 0;
        while next < groups {
            let group = next.min(groups - 8);
            let pairs = columns(simd, #[inline(always)] |line| {
                lines[line][2 * group..].first_chunk().expect("eight groups are left")
            });
            for (pair, out) in pairs.into_iter().zip(out[group..][..8].as_chunks_mut::<2>().0) {
                widened(dtype, pair << 16).store_array(&mut out[0]);
                widened(dtype, pair & 0xFFFF_0000).store_array(&mut out[1]);
            }
            next += 8;
        }
    })
}

/// Of the high half of each word.
#[inline(always)]
fn widened<S: Simd>(dtype: DType, bits: u32x8<S>) -> f32x8<S> {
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
