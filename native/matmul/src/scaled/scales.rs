//! Widens the weights' scales, and puts them in the order that each microkernel takes.

use super::microkernel::LANES;
use crate::block::Block;
use crate::operand::{Matrices, stretch};
use crate::packing;
use crate::shuffles::columns;
use crate::widening::{widened, widened_in_order};
use bytemuck::pod_read_unaligned;
use fearless_simd::{f32x8, prelude::*, u16x8};
use rexla_kernels::simd::prefetch_far;
use rexla_kernels::with_simd;
use rexla_tensor::DType;

/// In bytes.
const AHEAD: usize = 768;

/// Whether scales of this type need not be widened first. Narrow ones are read 8 groups at a time.
pub fn takes_scales(dtype: DType, matrices: &Matrices) -> bool {
    let groups = matrices.inner.count();
    matches!(dtype, DType::F16 | DType::BF16) && stretch(&matrices.inner) == groups && groups >= 8
}

/// By vector of columns, and then by group.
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

/// Fills `out`, of a vector or more, with a column's scales of `WIDTH` bytes times a row's.
#[inline(always)]
pub fn multiply_scales<S: Simd, const WIDTH: usize>(
    simd: S,
    dtype: DType,
    column: &[u8],
    row: &[f32],
    out: &mut [f32],
) {
    let (column, row) = (&column.as_chunks::<WIDTH>().0[..out.len()], &row[..out.len()]);
    let last = out.len().checked_sub(LANES).expect("it has a vector");
    let mut next = 0;
    loop {
        let first = next.min(last);
        let own = column[first..first + LANES].as_flattened();
        prefetch_far(own.as_ptr().wrapping_add(AHEAD));
        let scales = match WIDTH {
            4 => f32x8::load_array(simd, pod_read_unaligned(own)),
            _ => widened_in_order(dtype, u16x8::load_array(simd, pod_read_unaligned(own))),
        };
        (scales * f32x8::from_slice(simd, &row[first..first + LANES]))
            .store_slice(&mut out[first..first + LANES]);
        if next >= last {
            return;
        }
        next += LANES;
    }
}

/// The same if each of the column's scales meets so many of the row's.
#[inline(always)]
pub fn repeat_scales<S: Simd>(
    simd: S,
    count: usize,
    dtype: DType,
    column: &[u8],
    row: &[f32],
    out: &mut [f32],
) {
    for (group, (out, row)) in out.chunks_mut(count).zip(row.chunks(count)).enumerate() {
        let scale = match dtype {
            DType::F32 => pod_read_unaligned(&column[4 * group..][..4]),
            _ => {
                let bits: u16 = pod_read_unaligned(&column[2 * group..][..2]);
                widened_in_order(dtype, u16x8::splat(simd, bits))[0]
            }
        };
        out.iter_mut().zip(row).for_each(|(out, own)| *out = scale * own);
    }
}
