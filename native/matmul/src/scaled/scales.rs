//! Widens the weights' scales, and puts them in the order that each microkernel takes.

use super::microkernel::LANES;
use crate::block::Block;
use crate::operand::{Matrices, stretch};
use crate::packing;
use crate::shuffles::columns;
use crate::widening::{widened, widened_in_order};
use bytemuck::pod_read_unaligned;
use fearless_simd::{prelude::*, u16x8};
use rexla_kernels::with_simd;
use rexla_tensor::DType;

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

/// A scale for each of a column's `pieces`, one column after another. Only if the block is not that
/// already does it go to `spare`, as f32.
pub fn by_piece<'a>(
    dtype: DType,
    block: &Block<'a>,
    pieces: usize,
    spare: &'a mut [u8],
) -> (DType, &'a [u8]) {
    let (lines, groups, width) = (block.lines(), block.inner().count(), dtype.width());
    let first = block.origin() + block.inner().only().expect("it has one stride");
    let from = |offset: isize| &block.data()[(first + offset) as usize * width..];
    if let Some(offset) = lines.only()
        && groups == pieces
        && lines.stride() == groups as isize
    {
        return (dtype, &from(offset)[..lines.count() * groups * width]);
    }
    let columns = bytemuck::cast_slice_mut::<_, f32>(spare).chunks_exact_mut(pieces);
    with_simd!(simd => for (offset, column) in lines.offsets().zip(columns) {
        for (own, out) in from(offset).chunks(width).zip(column.chunks_mut(pieces / groups)) {
            out.fill(match dtype {
                DType::F32 => pod_read_unaligned(own),
                _ => widened_in_order(dtype, u16x8::splat(simd, pod_read_unaligned(own)))[0],
            });
        }
    });
    (DType::F32, spare)
}
