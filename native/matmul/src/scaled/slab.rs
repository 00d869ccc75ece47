//! Reads the weights a step at a time, in either layout, as the words that the microkernel takes.

use super::format::{Format, STEP};
use super::groups::Groups;
use super::instructions::{Multiply, WithMultiply};
use super::left::Left;
use super::microkernel::{LANES, NIBBLES, Stepper};
use super::wide::{self, MOST_ROWS, WidePanel};
use crate::microkernel::Upcoming;
use crate::shuffles::{columns, regroup, transpose, zip};
use fearless_simd::{prelude::*, u8x32, u32x8};
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};
use std::ops::Range;

/// With fewer, memory sets the pace.
const FEWEST_WIDE_ROWS: usize = 3;
/// What is read of each row of the weights at once, if they are stored by rows.
const UNIT: usize = 32;
/// How far past the next columns to prefetch, in bytes.
const AHEAD: usize = 2048;

/// Some steps of some columns, for a group of left rows.
pub struct Slab<'a, L> {
    pub format: Format,
    pub weights: &'a [u8],
    pub row_bytes: usize,
    /// The first is a multiple of [`LANES`], and of 64 unless the weights are transposed.
    pub columns: Range<usize>,
    pub steps: Range<usize>,
    /// By vector of columns, and then by group from the first step's on.
    pub scales: &'a [[f32; LANES]],
    pub groups: usize,
    /// The terms in a group.
    pub size: usize,
    /// By vector of columns, and then by word from the first step of all.
    pub high_bits: &'a [[u32; LANES]],
    /// By step from the first on, and then by row.
    pub left: &'a [L],
    /// Whether this thread has yet to read them.
    pub is_left_new: bool,
    /// By row, and then by vector of columns. The first step of all starts them.
    pub sums: &'a mut [[f32; LANES]],
    pub rows: usize,
    /// A [`wide::Scratch`] if the matmul [`is_wide`].
    pub scratch: &'a mut [u8],
    /// The next block's scales, by vector of columns, and the result's place, by step.
    pub upcoming: &'a mut [Upcoming; 2],
}

/// Whether enough rows of such a matmul meet 32 columns at once on this host.
pub fn is_wide(format: Format) -> bool {
    struct Question<'a>(&'a mut bool);
    impl WithMultiply for Question<'_> {
        fn run<S: Simd, M: Multiply<S>>(self, _simd: S, _multiply: M) {
            *self.0 = M::IS_WIDE;
        }
    }
    let mut has_wide_registers = false;
    Question(&mut has_wide_registers).run_on_host();
    has_wide_registers && format.is_transposed && format.high_bits == 0 && !format.has_float_rows
}

impl<L: Left> WithMultiply for Slab<'_, L> {
    /// A step has 4 words of nibbles, or 8 of bytes.
    #[inline(always)]
    fn run<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M) {
        let (stepper, format) = (Stepper::new(simd, multiply, self.format), self.format);
        match (format.is_transposed, format.dtype.is_sub_byte(), format.high_bits) {
            (true, true, bits) if bits == 0 || !L::IS_INTEGER => {
                self.by_columns::<S, M, 4, 0>(stepper)
            }
            (true, true, 1) => self.by_columns::<S, M, 4, 1>(stepper),
            (true, true, _) => self.by_columns::<S, M, 4, 2>(stepper),
            (true, false, _) => self.by_columns::<S, M, 8, 0>(stepper),
            (false, true, _) => self.by_rows::<S, M, 4>(stepper),
            (false, false, _) => self.by_rows::<S, M, 8>(stepper),
        }
    }
}

impl<L: Left> Slab<'_, L> {
    /// Each column's terms follow one another, so its words need only be transposed.
    #[inline(always)]
    fn by_columns<S: Simd, M: Multiply<S>, const WORDS: usize, const HIGH_BITS: usize>(
        self,
        stepper: Stepper<S, M>,
    ) {
        let (steps, row_bytes) = (self.steps.len(), self.row_bytes);
        let groups = Groups::from_step(self.steps.start, (self.size / STEP).max(1));
        let (rows, stride) = (self.rows, self.sums.len() / self.rows);
        let (vectors, mut done) = (self.columns.len().div_ceil(LANES), 0);
        if let Some(left) = L::integers(&self.left[..steps * rows])
            && M::IS_WIDE
            && HIGH_BITS == 0
            && rows >= FEWEST_WIDE_ROWS
        {
            while done + wide::VECTORS <= self.columns.len() / LANES {
                (0..wide::VECTORS).for_each(|_| self.upcoming[0].advance());
                let first = self.columns.start + done * LANES;
                let panel = WidePanel {
                    weights: &self.weights[first * row_bytes..]
                        [..wide::VECTORS * LANES * row_bytes],
                    scales: &self.scales[done * self.groups..][..wide::VECTORS * self.groups],
                    flip: self.format.flip(),
                    is_left_new: self.is_left_new && done == 0,
                };
                let (host, sums) = ((stepper.flip.simd, stepper.multiply), &mut self.sums[done..]);
                panel.multiply::<S, M, WORDS>(
                    host,
                    left,
                    (sums, stride),
                    bytemuck::from_bytes_mut(self.scratch),
                    &mut self.upcoming[1],
                );
                done += wide::VECTORS;
            }
        }
        if done == vectors {
            return;
        }
        let mut own = [[0.0; LANES]; MOST_ROWS];
        for vector in done..vectors {
            self.upcoming[0].advance();
            let (sums, own) = (&mut self.sums[vector..], &mut own[..rows]);
            for (own, sums) in own.iter_mut().zip(sums.chunks(stride)) {
                *own = if self.steps.start > 0 { sums[0] } else { [0.0; LANES] };
            }
            let left = &self.left[..steps * rows];
            let first = self.columns.start + vector * LANES;
            let mut lines: [&[[u8; 16]]; LANES] = [&[]; LANES];
            for (column, line) in (first..).zip(&mut lines) {
                let start =
                    column.min(self.columns.end - 1) * row_bytes + self.steps.start * WORDS * 4;
                *line = &self.weights[start..].as_chunks().0[..steps * WORDS / 4];
            }
            let ahead = (first + LANES) * row_bytes + self.steps.start * LANES * WORDS * 4 + AHEAD;
            let before = vector * (row_bytes / 16) + self.steps.start;
            let panel = Panel {
                lines,
                ahead: self.weights.as_ptr().wrapping_add(ahead),
                high_bits: self.high_bits.get(before * HIGH_BITS..).unwrap_or_default(),
                scales: &self.scales[vector * self.groups..],
                groups,
                has_halves: self.size < STEP,
            };
            panel.multiply::<S, M, WORDS, HIGH_BITS>(stepper, left, own);
            own.iter().zip(sums.chunks_mut(stride)).for_each(|(own, sums)| sums[0] = *own);
        }
    }

    /// Each term's columns follow one another, so a word's bytes come from several rows.
    #[expect(clippy::needless_range_loop, reason = "each iteration writes to several vectors")]
    #[inline(always)]
    fn by_rows<S: Simd, M: Multiply<S>, const WORDS: usize>(self, stepper: Stepper<S, M>) {
        let (simd, per_byte, row_bytes) = (stepper.flip.simd, 8 / WORDS, self.row_bytes);
        let (vectors, first_group) =
            (self.columns.len().div_ceil(LANES), self.steps.start * STEP / self.size);
        let stride = self.sums.len() / self.rows;
        if self.steps.start == 0 {
            self.sums.fill([0.0; LANES]);
        }
        let (mut unit, mut last) = ([[stepper.flip; WORDS]; 8], [[0; UNIT]; STEP]);
        for (step, left) in self.steps.zip(self.left.chunks_exact(self.rows)) {
            let group = step * STEP / self.size - first_group;
            for first in (0..vectors).step_by(4 * per_byte) {
                let start =
                    step * STEP * row_bytes + (self.columns.start + first * LANES) / per_byte;
                if (first / 4 / per_byte).is_multiple_of(CACHE_LINE / UNIT) {
                    let below = self.weights.as_ptr().wrapping_add(start + STEP * row_bytes);
                    (0..STEP).for_each(|row| prefetch_far(below.wrapping_add(row * row_bytes)));
                }
                let rows = Unit::new(&self.weights[start..], row_bytes, &mut last);
                for word in 0..WORDS {
                    let even = rows.quads(simd, word * 4 * per_byte, per_byte);
                    if WORDS == 8 {
                        [unit[0][word], unit[2][word]] = regroup(even[0], even[1]);
                        [unit[1][word], unit[3][word]] = regroup(even[2], even[3]);
                        continue;
                    }
                    // Bytes of two columns become bytes of two terms.
                    let odd = rows.quads(simd, word * 8 + 1, 2);
                    for at in 0..4 {
                        let swapped = (even[at] ^ (odd[at] >> 4)) & NIBBLES;
                        let [a, b] = zip::<S, false>(even[at] ^ swapped, odd[at] ^ (swapped << 4));
                        [unit[at][word], unit[4 + at][word]] = regroup(a, b);
                    }
                }
                for (vector, words) in (first..vectors).zip(&unit[..4 * per_byte]) {
                    let sums = self.sums[vector..].chunks_mut(stride).map(|row| &mut row[0]);
                    L::add(stepper, *words, &self.scales[vector * self.groups + group], left, sums);
                }
            }
        }
    }
}

/// Some steps of 8 columns of transposed weights.
struct Panel<'a> {
    lines: [&'a [[u8; 16]]; LANES],
    /// What to prefetch. Eight short streams are too many for the processor to foresee.
    ahead: *const u8,
    high_bits: &'a [[u32; LANES]],
    scales: &'a [[f32; LANES]],
    groups: Groups,
    /// Whether a group is half a step instead.
    has_halves: bool,
}

impl Panel<'_> {
    #[inline(always)]
    fn words<S: Simd, const WORDS: usize>(&self, simd: S, step: usize) -> [u32x8<S>; WORDS] {
        for line in (0..LANES * WORDS * 4).step_by(CACHE_LINE) {
            prefetch_far(self.ahead.wrapping_add(step * LANES * WORDS * 4 + line));
        }
        let mut words = [u32x8::splat(simd, 0); WORDS];
        for (part, words) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            *words = columns(
                simd,
                #[inline(always)]
                |line| &self.lines[line][step * WORDS / 4 + part],
            );
        }
        words
    }

    #[inline(always)]
    fn multiply<S: Simd, M: Multiply<S>, const WORDS: usize, const HIGH_BITS: usize>(
        &self,
        stepper: Stepper<S, M>,
        left: &[impl Left],
        sums: &mut [[f32; LANES]],
    ) {
        let (simd, rows) = (stepper.flip.simd, sums.len());
        for (step, group) in (0..self.lines[0].len() * 4 / WORDS).zip(self.groups) {
            let (words, left) = (self.words::<S, WORDS>(simd, step), &left[step * rows..][..rows]);
            if let Some(left) = Left::integers(left).filter(|_| HIGH_BITS > 0) {
                let groups = if self.has_halves { [2 * step, 2 * step + 1] } else { [step; 2] };
                let high_bits = &self.high_bits[step * HIGH_BITS..][..HIGH_BITS];
                let scales = [&self.scales[groups[0]], &self.scales[groups[1]]];
                stepper.add_with_high_bits::<HIGH_BITS>(&words, high_bits, scales, left, sums);
            } else {
                Left::add(stepper, words, &self.scales[group], left, sums.iter_mut());
            }
        }
    }
}

/// [`UNIT`] bytes of each row of a step. What is past the end of a row belongs to columns that are not
/// kept.
struct Unit<'a> {
    data: &'a [u8],
    stride: usize,
}

impl<'a> Unit<'a> {
    /// The last one of all may be too short, and is then copied to `spare`.
    #[inline(always)]
    fn new(data: &'a [u8], stride: usize, spare: &'a mut [[u8; UNIT]; STEP]) -> Self {
        if stride.checked_mul(STEP - 1).is_some_and(|last| data.len().saturating_sub(last) >= UNIT)
        {
            return Self { data, stride };
        }
        for (copy, row) in spare.iter_mut().zip(data.chunks(stride)) {
            copy.iter_mut().zip(row).for_each(|(to, from)| *to = *from);
        }
        Self { data: spare.as_flattened(), stride: UNIT }
    }

    /// A word for each byte, made from four rows that are `step` apart.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn quads<S: Simd>(&self, simd: S, first: usize, step: usize) -> [u32x8<S>; 4] {
        assert!(first + 3 * step < STEP);
        let mut rows = [u32x8::splat(simd, 0); 4];
        for (number, row) in rows.iter_mut().enumerate() {
            // SAFETY: `new` saw that each of a step's rows has a whole unit.
            let bytes = unsafe {
                self.data
                    .as_ptr()
                    .add((first + number * step) * self.stride)
                    .cast::<[u8; UNIT]>()
                    .read()
            };
            *row = u8x32::load_array(simd, bytes).bitcast();
        }
        transpose::<S, true>(rows)
    }
}
