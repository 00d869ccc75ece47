//! With wide registers, 32 columns of transposed weights share each load of a left row.

use super::format::Terms;
use super::groups::Groups;
use super::instructions::Multiply;
use super::microkernel::{LANES, NIBBLES};
use crate::microkernel::Upcoming;
use crate::shuffles::wide_columns;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, f32x16, i32x16, prelude::*, u32x16};
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};

/// Of columns, in a [`WidePanel`].
pub const VECTORS: usize = 4;
pub const MOST_ROWS: usize = 64;
/// So many rows have enough sums under way to hide the time that each takes.
const TILE: usize = 4;
/// So many times 16 bytes of each column are transposed at once, 16 columns after 16. Going down all 32
/// together would lose their lines from the cache, if their length is a power of two.
const TRANSPOSED: usize = 16;
/// How far past the next columns to prefetch, in bytes.
const AHEAD: usize = 2048;
/// How far down each of its own.
const DOWN: usize = 512;
/// How far into left rows that are new.
const LEFT_AHEAD: usize = 5120;

/// All the steps of 32 columns.
pub struct WidePanel<'a> {
    /// One column after another.
    pub weights: &'a [u8],
    /// By vector of columns, and then by group.
    pub scales: &'a [[f32; LANES]],
    /// The bits that make a word of weights unsigned.
    pub flip: u32,
    /// Whether this thread has yet to read the left rows, which others wrote.
    pub is_left_new: bool,
}

type Accumulators = [[f32; 2 * LANES]; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Scratch {
    /// Some steps, by word.
    transposed: [[[u32; 2 * LANES]; 2]; 4 * TRANSPOSED],
    accumulators: [Accumulators; MOST_ROWS],
}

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
        scratch: &mut Scratch,
        upcoming: &mut Upcoming,
    ) {
        let (length, groups) =
            (self.weights.len() / (VECTORS * LANES), self.scales.len() / VECTORS);
        let (steps, together) = (length / (4 * WORDS), TRANSPOSED * 4 / WORDS);
        let rows = left.len() / steps;
        scratch.accumulators[..rows].fill(Zeroable::zeroed());
        // So many short streams are too many for the processor to foresee.
        let mut ahead = self.weights.as_ptr_range().end.wrapping_add(AHEAD);
        let (lines, zero) = (VECTORS * LANES * WORDS * 4 / CACHE_LINE, u32x16::splat(simd, 0));
        let for_a_tile = lines / (rows / TILE + 1);
        let mut prefetch = |count: usize| {
            for _ in 0..count {
                prefetch_far(ahead);
                ahead = ahead.wrapping_add(CACHE_LINE);
            }
        };
        for (number, group) in (0..steps).zip(Groups::from_step(0, steps / groups)) {
            if number.is_multiple_of(together) {
                self.transpose(simd, number * WORDS / 4, scratch);
            }
            prefetch(lines - rows / TILE * for_a_tile);
            upcoming.advance();
            // No columns come before a thread's first, so they also prefetch themselves.
            for line in number * lines..(number + 1) * lines {
                let (column, down) = (line % (VECTORS * LANES), line / (VECTORS * LANES));
                prefetch_far(
                    self.weights.as_ptr().wrapping_add(column * length + down * CACHE_LINE + DOWN),
                );
            }
            let mut step = Step { words: [[zero; 8]; 2], scales: [zero.bitcast(); 2] };
            for half in 0..2 {
                let first = 2 * half * groups + group;
                step.scales[half] = f32x8::load_array_ref(simd, &self.scales[first])
                    .combine(f32x8::load_array_ref(simd, &self.scales[first + groups]));
                let own = &mut step.words[half];
                for word in 0..WORDS {
                    let stored = &scratch.transposed[number % together * WORDS + word][half];
                    let bits = u32x16::load_array_ref(simd, stored) ^ self.flip;
                    match WORDS {
                        4 => [own[word], own[4 + word]] = [(bits >> 4) & NIBBLES, bits & NIBBLES],
                        _ => own[word] = bits,
                    }
                }
            }
            let (tiles, last) = left[number * rows..][..rows].as_chunks::<TILE>();
            let (of_tiles, of_last) = scratch.accumulators[..rows].as_chunks_mut::<TILE>();
            for (tile, accumulators) in tiles.iter().zip(of_tiles) {
                prefetch(for_a_tile);
                if self.is_left_new {
                    let later = tile.as_ptr().cast::<u8>().wrapping_add(LEFT_AHEAD);
                    (0..size_of_val(tile))
                        .step_by(CACHE_LINE)
                        .for_each(|at| prefetch_far(later.wrapping_add(at)));
                }
                step.add::<TILE>(multiply, tile, accumulators);
            }
            match last.len() {
                1 => step.add::<1>(multiply, last, of_last),
                2 => step.add::<2>(multiply, last, of_last),
                3 => step.add::<3>(multiply, last, of_last),
                _ => {}
            }
        }
        for (row, accumulators) in scratch.accumulators[..rows].iter().enumerate() {
            sums[row * stride..][..VECTORS]
                .as_flattened_mut()
                .copy_from_slice(accumulators.as_flattened());
        }
    }

    /// Fills the scratch from `first` times 16 bytes into each column.
    #[inline(always)]
    fn transpose<S: Simd>(&self, simd: S, first: usize, scratch: &mut Scratch) {
        let all = self.weights.as_chunks::<16>().0;
        let length = all.len() / (VECTORS * LANES);
        let count = TRANSPOSED.min(length - first);
        for half in 0..2 {
            let mut lines: [&[[u8; 16]]; 2 * LANES] = [&[]; 2 * LANES];
            for (column, line) in (2 * half * LANES..).zip(&mut lines) {
                *line = &all[column * length + first..][..count];
            }
            for at in 0..count {
                let words = wide_columns(
                    simd,
                    #[inline(always)]
                    |line| &lines[line][at],
                );
                for word in 0..4 {
                    words[word].store_array(&mut scratch.transposed[4 * at + word][half]);
                }
            }
        }
    }
}

impl<S: Simd> Step<S> {
    /// No branch may come between the rows, or the compiler would finish each before it starts the next.
    #[inline(always)]
    fn add<const ROWS: usize>(
        &self,
        multiply: impl Multiply<S>,
        left: &[Terms],
        accumulators: &mut [Accumulators],
    ) {
        let (simd, left, accumulators) =
            (self.scales[0].simd, &left[..ROWS], &mut accumulators[..ROWS]);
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
            for ((sums, total), scales) in
                accumulators[row].iter_mut().zip(totals[row]).zip(self.scales)
            {
                let (total, before) =
                    (total.to_float::<f32x16<S>>(), f32x16::load_array_ref(simd, sums));
                total.mul_add(scales * left[row].scale, before).store_array(sums);
            }
        }
    }
}
