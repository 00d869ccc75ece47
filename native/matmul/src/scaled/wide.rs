//! With wide registers, 32 columns of transposed weights share each load of a left row.

use super::format::Terms;
use super::instructions::Multiply;
use super::microkernel::{LANES, NIBBLES};
use crate::microkernel::Upcoming;
use crate::shuffles::columns;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, f32x16, i32x16, prelude::*, u32x16};
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};

/// Of columns, in a [`WidePanel`].
pub const VECTORS: usize = 4;
/// So many times 16 bytes of each column are transposed at once, 8 columns after 8. Going down all 32 together
/// would lose their lines from the cache, if their length is a power of two.
const TRANSPOSED: usize = 16;
/// How far past the next columns to prefetch, in bytes.
const AHEAD: usize = 2048;

/// All the steps of 32 columns.
pub struct WidePanel<'a> {
    /// One column after another.
    pub weights: &'a [u8],
    /// By vector of columns, and then by group.
    pub scales: &'a [[f32; LANES]],
    /// The bits that make a word of weights unsigned.
    pub flip: u32,
}

/// Some steps of them, by word and then by vector of columns.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Transposed([[[u32; LANES]; VECTORS]; 4 * TRANSPOSED]);

/// A step of them: its weights as words of four bytes, and their scales.
struct Step<S: Simd> {
    words: [[u32x16<S>; 8]; 2],
    scales: [f32x16<S>; 2],
}

#[expect(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
impl WidePanel<'_> {
    /// A step has 4 `WORDS` of nibbles, or 8 of bytes. `left` is by step and then by row, and the rows of
    /// `sums` are `stride` vectors apart.
    #[inline(always)]
    pub fn multiply<S: Simd, M: Multiply<S>, const WORDS: usize>(
        &self,
        (simd, multiply): (S, M),
        left: &[Terms],
        (sums, stride): (&mut [[f32; LANES]], usize),
        buffer: &mut Transposed,
        upcoming: &mut Upcoming,
    ) {
        let (length, groups) =
            (self.weights.len() / (VECTORS * LANES), self.scales.len() / VECTORS);
        let (steps, together) = (length / (4 * WORDS), TRANSPOSED * 4 / WORDS);
        let (rows, steps_per_group) = (left.len() / steps, steps / groups);
        (0..rows).for_each(|row| sums[row * stride..][..VECTORS].fill([0.0; LANES]));
        let (mut group, mut remaining) = (0, steps_per_group);
        // So many short streams are too many for the processor to foresee.
        let mut ahead = self.weights.as_ptr_range().end.wrapping_add(AHEAD);
        let (lines, zero) = (VECTORS * LANES * WORDS * 4 / CACHE_LINE, u32x16::splat(simd, 0));
        let for_a_pair = lines / (rows / 2 + 1);
        let mut prefetch = |count: usize| {
            for _ in 0..count {
                prefetch_far(ahead);
                ahead = ahead.wrapping_add(CACHE_LINE);
            }
        };
        for number in 0..steps {
            if number.is_multiple_of(together) {
                self.transpose(simd, number * WORDS / 4, buffer);
            }
            prefetch(lines - rows / 2 * for_a_pair);
            upcoming.advance();
            let mut step = Step { words: [[zero; 8]; 2], scales: [zero.bitcast(); 2] };
            for half in 0..2 {
                let first = 2 * half * groups + group;
                step.scales[half] = f32x8::load_array_ref(simd, &self.scales[first])
                    .combine(f32x8::load_array_ref(simd, &self.scales[first + groups]));
                let own = &mut step.words[half];
                for word in 0..WORDS {
                    let stored = &buffer.0[number % together * WORDS + word][2 * half..][..2];
                    let bits = u32x16::from_slice(simd, stored.as_flattened()) ^ self.flip;
                    match WORDS {
                        4 => [own[word], own[4 + word]] = [(bits >> 4) & NIBBLES, bits & NIBBLES],
                        _ => own[word] = bits,
                    }
                }
            }
            let (pairs, last) = left[number * rows..][..rows].as_chunks::<2>();
            let mut first = 0;
            for pair in pairs {
                prefetch(for_a_pair);
                step.add(multiply, pair, sums, [first, first + stride]);
                first += 2 * stride;
            }
            if let Some(last) = last.first_chunk::<1>() {
                step.add(multiply, last, sums, [first]);
            }
            remaining -= 1;
            if remaining == 0 {
                (group, remaining) = (group + 1, steps_per_group);
            }
        }
    }

    /// Fills the buffer from `first` times 16 bytes into each column.
    #[inline(always)]
    fn transpose<S: Simd>(&self, simd: S, first: usize, buffer: &mut Transposed) {
        let all = self.weights.as_chunks::<16>().0;
        let length = all.len() / (VECTORS * LANES);
        let count = TRANSPOSED.min(length - first);
        for vector in 0..VECTORS {
            let mut lines: [&[[u8; 16]]; LANES] = [&[]; LANES];
            for (column, line) in (vector * LANES..).zip(&mut lines) {
                *line = &all[column * length + first..][..count];
            }
            for at in 0..count {
                let words = columns(
                    simd,
                    #[inline(always)]
                    |line| &lines[line][at],
                );
                for word in 0..4 {
                    words[word].store_array(&mut buffer.0[4 * at + word][vector]);
                }
            }
        }
    }
}

impl<S: Simd> Step<S> {
    /// Two `ROWS` have enough sums under way to hide the time that each takes.
    #[inline(always)]
    fn add<const ROWS: usize>(
        &self,
        multiply: impl Multiply<S>,
        left: &[Terms; ROWS],
        sums: &mut [[f32; LANES]],
        firsts: [usize; ROWS],
    ) {
        let simd = self.scales[0].simd;
        let mut totals = [[i32x16::splat(simd, 0); 2]; ROWS];
        for row in 0..ROWS {
            totals[row] = [i32x16::splat(simd, left[row].correction); 2];
        }
        for word in 0..8 {
            for row in 0..ROWS {
                let quads = u32x16::splat(simd, left[row].quads[word]);
                for (total, words) in totals[row].iter_mut().zip(&self.words) {
                    *total = multiply.add_wide_products(*total, words[word], quads);
                }
            }
        }
        for row in 0..ROWS {
            let sums =
                sums[firsts[row]..firsts[row] + VECTORS].as_flattened_mut().as_chunks_mut().0;
            for ((sums, total), scales) in sums.iter_mut().zip(totals[row]).zip(self.scales) {
                let (total, before) =
                    (total.to_float::<f32x16<S>>(), f32x16::load_array_ref(simd, sums));
                total.mul_add(scales * left[row].scale, before).store_array(sums);
            }
        }
    }
}
