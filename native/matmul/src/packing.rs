//! Copies a block of plain cells into panels. Each panel holds `width` lines, term after term, so a
//! microkernel reads it from start to end.

use crate::block::Block;
use crate::encoding::for_each_part;
use crate::shuffles::columns;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::SimdBase;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use rexla_kernels::movement::transpose;
use rexla_kernels::simd::prefetch;
use rexla_kernels::with_simd;

/// How far ahead to prefetch, in bytes of the block.
const AHEAD: usize = 2048;
/// Below this, a transpose by vectors is not worth its set-up.
const SMALLEST_TRANSPOSED: usize = 8;

pub fn pack(block: &Block, width: usize, out: &mut [u8]) {
    // The chunks that rows are copied in: the widest that a panel has a whole number of.
    let chunk = 1 << (width * block.width()).trailing_zeros().min(6);
    let are_rows_whole = block.lines().stride() == 1
        && block
            .lines()
            .list()
            .iter()
            .rev()
            .skip(1)
            .all(|segment| (segment.length * block.width()).is_multiple_of(chunk));
    match (are_rows_whole, chunk) {
        (true, 64) => by_rows::<64>(block, width, out),
        (true, 32) => by_rows::<32>(block, width, out),
        (true, 16) => by_rows::<16>(block, width, out),
        _ if block.width() == 4 && has_columns(block, width) => by_columns(block, width, out),
        _ if block.width() == 1 => by_parts::<u8>(block, width, out),
        _ if block.width() == 2 => by_parts::<u16>(block, width, cast_slice_mut(out)),
        _ if block.width() == 4 => by_parts::<u32>(block, width, cast_slice_mut(out)),
        _ => by_parts::<u64>(block, width, cast_slice_mut(out)),
    }
}

/// A row's last chunk takes in whatever follows it. Those lanes' sums are never stored.
fn by_rows<const CHUNK: usize>(block: &Block, width: usize, out: &mut [u8]) {
    let (data, cell, inner) = (block.data(), block.width(), block.inner());
    let (chunks, out) = (width * cell / CHUNK, out.as_chunks_mut::<CHUNK>().0);
    let (ahead, to_next_panel) = (
        AHEAD.div_ceil(block.lines().count() * cell) as isize * inner.stride() * cell as isize,
        (inner.count() - 1) * chunks,
    );
    with_simd!(_ => for (term, offset) in inner.offsets().enumerate() {
        let (mut at, mut room) = (term * chunks, chunks);
        for segment in block.lines().list() {
            let row = &data[(block.origin() + offset + segment.offset) as usize * cell..];
            let wanted = (segment.length * cell).div_ceil(CHUNK);
            let (whole, last) = row.as_chunks::<CHUNK>();
            for chunk in whole.iter().take(wanted) {
                prefetch(chunk.as_ptr().wrapping_offset(ahead));
                out[at] = *chunk;
                (at, room) = if room == 1 { (at + 1 + to_next_panel, chunks) } else { (at + 1, room - 1) };
            }
            if whole.len() < wanted {
                out[at] = [0; CHUNK];
                out[at][..last.len()].copy_from_slice(last);
            }
        }
    })
}

/// Whether [`by_columns`] can make panels of `width` words from it.
pub fn has_columns(block: &Block, width: usize) -> bool {
    let mut lengths = block.inner().list().iter().map(|segment| segment.length * block.width());
    width.is_multiple_of(8)
        && block.inner().stride() == 1
        && lengths.all(|bytes| bytes >= 16 && bytes.is_multiple_of(4))
}

/// Transposes words of one or more terms, 8 lines by 4 words at a time. The last line stands in for
/// those that are missing.
pub fn by_columns(block: &Block, width: usize, out: &mut [u8]) {
    let (inner, mut offsets, mut offset) = (block.inner(), block.lines().offsets(), 0);
    let (vectors, out) = (width / 8, cast_slice_mut::<_, [u32; 8]>(out));
    let words = |terms: usize| terms * block.width() / 4;
    with_simd!(simd => for number in 0..block.lines().count().div_ceil(8) {
        let mut firsts = [0; 8];
        for first in &mut firsts {
            offset = offsets.next().unwrap_or(offset);
            *first = block.origin() + offset;
        }
        let out = &mut out[number / vectors * vectors * words(inner.count()) + number % vectors..];
        for (before, segment) in inner.placed() {
            let (before, length) = (words(before), words(segment.length));
            let mut lines: [&[u8]; 8] = [&[]; 8];
            for (line, first) in lines.iter_mut().zip(firsts) {
                *line = &block.data()[block.width() * (first + segment.offset) as usize..][..4 * length];
            }
            for word in (0..length).step_by(4).map(|word| word.min(length - 4)) {
                let words = columns(simd, #[inline(always)] |line| {
                    lines[line][4 * word..].first_chunk().expect("four words are left")
                });
                for (at, words) in (before + word..).zip(words) {
                    words.store_array(&mut out[at * vectors]);
                }
            }
        }
    })
}

fn by_parts<T: Pod>(block: &Block, width: usize, out: &mut [T]) {
    let (data, stride, inner): (&[T], _, _) =
        (cast_slice(block.data()), block.lines().stride(), block.inner());
    let (depth, lines) = (inner.count(), block.lines().count());
    // Leftovers in the padding could be subnormal, and slow.
    if !lines.is_multiple_of(width) {
        out[lines / width * depth * width..][..depth * width].fill(T::zeroed());
    }
    for_each_part(block, width, |panel, column, first, length| {
        for (before, segment) in inner.placed() {
            let (first, to) =
                (first + segment.offset, &mut out[(panel * depth + before) * width + column..]);
            if inner.stride() == 1
                && stride > 0
                && segment.length.min(length) >= SMALLEST_TRANSPOSED
            {
                let shape = (segment.length, length);
                let from = ArrayView2::from_shape(
                    shape.strides((1, stride as usize)),
                    &data[first as usize..],
                );
                let to = ArrayViewMut2::from_shape(shape.strides((width, 1)), to);
                transpose(from.expect("a block is in its buffer"), to.expect("room for a panel"));
                continue;
            }
            for (term, row) in (0..segment.length as isize).zip(to.chunks_mut(width)) {
                let first = first + term * inner.stride();
                (0..)
                    .zip(&mut row[..length])
                    .for_each(|(line, to)| *to = data[(first + line * stride) as usize]);
            }
        }
    });
}
