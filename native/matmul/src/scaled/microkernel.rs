//! Takes a *step* of 32 terms for 8 columns into registers, as a word of four bytes for each column,
//! and multiplies that by each left row.
//!
//! Instructions take one operand unsigned, so signed weights are moved up by flipping their top bit, and
//! each left row knows what that adds. Where sums have only 16 bits, bytes are taken as two nibbles.

use super::instructions::{InHalves, Multiply, regroup, zip};
use crate::microkernel::Upcoming;
use fearless_simd::{f32x8, i32x8, prelude::*, u8x16, u8x32, u32x8};
use rexla_kernels::simd::{CACHE_LINE, prefetch, prefetch_far};
use rexla_kernels::with_simd;
use rexla_tensor::DType;
use std::ops::Range;

pub const STEP: usize = 32;
pub const LANES: usize = 8;
/// What is read of each row of the weights at once, if they are stored by rows.
const UNIT: usize = 32;
const NIBBLES: u32 = 0x0F0F_0F0F;

/// A left row's step: 8 quads, what moving the weights up adds to its sums, and the bits of its scale.
pub type Terms = [u32; 10];

/// With 4-bit weights, the terms are put in the order in which their nibbles come apart.
#[inline(always)]
pub fn terms(values: &[i8; STEP], scale: f32, weights: DType) -> Terms {
    let in_order: [i8; STEP] = match weights.is_sub_byte() {
        true => std::array::from_fn(|at| values[at / 8 * 8 + at % 4 * 2 + at / 4 % 2]),
        false => *values,
    };
    let mut terms = [scale.to_bits(); 10];
    terms[..8].copy_from_slice(&bytemuck::cast::<_, [u32; 8]>(in_order));
    terms[8] = (offset(weights) * values.iter().map(|&value| i32::from(value)).sum::<i32>()) as u32;
    terms
}

/// What is added to each weight. Arm's dot product takes signed bytes as they are.
#[inline(always)]
fn offset(weights: DType) -> i32 {
    match weights {
        #[cfg(target_arch = "aarch64")]
        DType::S8 if super::instructions::DotProduct::detect().is_some() => 0,
        DType::S8 => 128,
        DType::S4 => 8,
        _ => 0,
    }
}

/// Some steps of some columns, for a group of left rows.
pub struct Job<'a> {
    pub dtype: DType,
    pub is_transposed: bool,
    pub weights: &'a [u8],
    pub row_bytes: usize,
    /// The first is a multiple of [`LANES`], and of 64 unless the weights are transposed.
    pub columns: Range<usize>,
    pub steps: Range<usize>,
    /// By vector of columns, and then by group from the first step's on.
    pub scales: &'a [[f32; LANES]],
    pub groups: usize,
    pub steps_per_group: usize,
    /// By step from the first on, and then by row.
    pub left: &'a [Terms],
    /// By vector of columns, and then by row.
    pub sums: &'a mut [[f32; LANES]],
    pub rows: usize,
    pub upcoming: &'a mut Upcoming,
}

impl Job<'_> {
    pub fn run(self) {
        #[cfg(target_arch = "x86_64")]
        if let rexla_simd::InstructionSet::Avx512(simd) = rexla_simd::instruction_set() {
            return with_simd!(@on simd, _ => self.by_type(simd, super::instructions::Vnni));
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(dot) = super::instructions::DotProduct::detect() {
            let simd = fearless_simd::Level::new().as_neon().expect("64-bit Arm includes NEON");
            return dot.enable(
                #[inline(always)]
                || self.by_type(simd, dot),
            );
        }
        with_simd!(simd => self.by_type(simd, InHalves))
    }

    /// A step has 4 words of nibbles, or 8 of bytes.
    #[inline(always)]
    fn by_type<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M) {
        let ones = if self.dtype.is_sub_byte() { 0x1111_1111 } else { 0x0101_0101 };
        let stepper =
            Stepper { multiply, flip: u32x8::splat(simd, offset(self.dtype) as u32 * ones) };
        match (self.is_transposed, self.dtype.is_sub_byte()) {
            (true, true) => self.by_columns::<S, M, 4>(stepper),
            (true, false) => self.by_columns::<S, M, 8>(stepper),
            (false, true) => self.by_rows::<S, M, 4>(stepper),
            (false, false) => self.by_rows::<S, M, 8>(stepper),
        }
    }

    /// Each column's terms follow one another, so its words need only be transposed.
    #[inline(always)]
    fn by_columns<S: Simd, M: Multiply<S>, const WORDS: usize>(self, stepper: Stepper<S, M>) {
        let (simd, step_bytes) = (stepper.flip.simd, WORDS * 4);
        let each = self.sums.chunks_exact_mut(self.rows).zip(self.scales.chunks(self.groups));
        for (first, (sums, scales)) in self.columns.clone().step_by(LANES).zip(each) {
            let mut lines: [&[[u8; 16]]; LANES] = [&[]; LANES];
            for (column, line) in (first..).zip(&mut lines) {
                let start = column.min(self.columns.end - 1) * self.row_bytes;
                let own = &self.weights[start + self.steps.start * step_bytes..];
                *line = &own.as_chunks().0[..self.steps.len() * WORDS / 4];
            }
            // Eight short streams are too many for the processor to foresee.
            let mut ahead = self.weights.as_ptr().wrapping_add(
                (first + LANES) * self.row_bytes + self.steps.start * LANES * step_bytes,
            );
            let (mut group, mut remaining) =
                (0, self.steps_per_group - self.steps.start % self.steps_per_group);
            for (step, left) in self.left.chunks_exact(self.rows).take(self.steps.len()).enumerate()
            {
                for _ in 0..LANES * step_bytes / CACHE_LINE {
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(CACHE_LINE);
                }
                self.upcoming.advance();
                let mut words = [stepper.flip; WORDS];
                for (part, words) in words.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                    for (lane, word) in words.iter_mut().enumerate() {
                        let at = step * WORDS / 4 + part;
                        let low = u8x16::load_array_ref(simd, &lines[lane][at]);
                        *word = low
                            .combine(u8x16::load_array_ref(simd, &lines[lane + 4][at]))
                            .bitcast();
                    }
                    *words = transpose::<S, false>(*words);
                }
                stepper.add(words, &scales[group], left, sums);
                (group, remaining) = match remaining {
                    1 => (group + 1, self.steps_per_group),
                    _ => (group, remaining - 1),
                };
            }
        }
    }

    /// Each term's columns follow one another, so a word's bytes come from several rows.
    #[expect(clippy::needless_range_loop, reason = "each iteration writes to several vectors")]
    #[inline(always)]
    fn by_rows<S: Simd, M: Multiply<S>, const WORDS: usize>(self, stepper: Stepper<S, M>) {
        let (simd, per_byte, row_bytes) = (stepper.flip.simd, 8 / WORDS, self.row_bytes);
        let (vectors, first_group) =
            (self.columns.len().div_ceil(LANES), self.steps.start / self.steps_per_group);
        let mut unit = [[stepper.flip; WORDS]; 8];
        for (step, left) in self.steps.zip(self.left.chunks_exact(self.rows)) {
            let group = step / self.steps_per_group - first_group;
            for first in (0..vectors).step_by(4 * per_byte) {
                let start =
                    step * STEP * row_bytes + (self.columns.start + first * LANES) / per_byte;
                if (first / 4 / per_byte).is_multiple_of(CACHE_LINE / UNIT) {
                    let below = self.weights.as_ptr().wrapping_add(start + STEP * row_bytes);
                    (0..STEP).for_each(|row| prefetch_far(below.wrapping_add(row * row_bytes)));
                }
                for word in 0..WORDS {
                    let at = start + word * 4 * per_byte * row_bytes;
                    let even = quads(simd, self.weights, at, per_byte * row_bytes);
                    if WORDS == 8 {
                        [unit[0][word], unit[2][word]] = regroup(even[0], even[1]);
                        [unit[1][word], unit[3][word]] = regroup(even[2], even[3]);
                        continue;
                    }
                    // Bytes of two columns become bytes of two terms.
                    let odd = quads(simd, self.weights, at + row_bytes, 2 * row_bytes);
                    for at in 0..4 {
                        let swapped = (even[at] ^ (odd[at] >> 4)) & NIBBLES;
                        let [a, b] = zip::<S, false>(even[at] ^ swapped, odd[at] ^ (swapped << 4));
                        [unit[at][word], unit[4 + at][word]] = regroup(a, b);
                    }
                }
                for (vector, words) in (first..vectors).zip(&unit[..4 * per_byte]) {
                    let sums = &mut self.sums[vector * self.rows..][..self.rows];
                    stepper.add(*words, &self.scales[vector * self.groups + group], left, sums);
                }
            }
        }
    }
}

/// Of the words, or the bytes, in each half of four vectors.
#[inline(always)]
fn transpose<S: Simd, const BYTES: bool>([a, b, c, d]: [u32x8<S>; 4]) -> [u32x8<S>; 4] {
    let ([a, c], [b, d]) = (zip::<S, BYTES>(a, c), zip::<S, BYTES>(b, d));
    let ([a, b], [c, d]) = (zip::<S, BYTES>(a, b), zip::<S, BYTES>(c, d));
    [a, b, c, d]
}

/// A word for each of the [`UNIT`] bytes from `first` on, made from four rows. What is past the end of
/// a row belongs to columns that are not kept.
#[inline(always)]
fn quads<S: Simd>(simd: S, data: &[u8], first: usize, stride: usize) -> [u32x8<S>; 4] {
    #[cold]
    fn padded(rest: &[u8]) -> [u8; UNIT] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
    }
    let mut rows = [u32x8::splat(simd, 0); 4];
    for (number, row) in rows.iter_mut().enumerate() {
        let rest = &data[first + number * stride..];
        *row = match rest.first_chunk() {
            Some(bytes) => u8x32::load_array_ref(simd, bytes).bitcast(),
            None => u8x32::load_array(simd, padded(rest)).bitcast(),
        };
    }
    transpose::<S, true>(rows)
}

#[derive(Clone, Copy)]
struct Stepper<S: Simd, M> {
    multiply: M,
    /// The bits that move the weights up.
    flip: u32x8<S>,
}

impl<S: Simd, M: Multiply<S>> Stepper<S, M> {
    #[inline(always)]
    fn add<const WORDS: usize>(
        self,
        mut words: [u32x8<S>; WORDS],
        scales: &[f32; LANES],
        left: &[Terms],
        sums: &mut [[f32; LANES]],
    ) {
        let (simd, multiply) = (self.flip.simd, self.multiply);
        let (scales, mut high, mut low) = (f32x8::load_array_ref(simd, scales), words, words);
        for at in 0..WORDS {
            words[at] ^= self.flip;
            (high[at], low[at]) = ((words[at] >> 4) & NIBBLES, words[at] & NIBBLES);
        }
        for (terms, sums) in left.iter().zip(sums) {
            let [mut first, mut second] = [i32x8::splat(simd, 0); 2];
            for at in 0..4 {
                let [a, b] =
                    [u32x8::splat(simd, terms[2 * at]), u32x8::splat(simd, terms[2 * at + 1])];
                let [at_a, at_b] = [2 * at % WORDS, (2 * at + 1) % WORDS];
                if WORDS == 4 {
                    first = multiply.add_products(
                        multiply.add_products(first, high[at], a),
                        low[at],
                        b,
                    );
                } else if M::TAKES_WHOLE_BYTES {
                    first = multiply.add_products(
                        multiply.add_products(first, words[at_a], a),
                        words[at_b],
                        b,
                    );
                } else {
                    first = multiply.add_products(
                        multiply.add_products(first, low[at_a], a),
                        low[at_b],
                        b,
                    );
                    second = multiply.add_products(
                        multiply.add_products(second, high[at_a], a),
                        high[at_b],
                        b,
                    );
                }
            }
            let mut total = multiply.total(first, 1) - terms[8] as i32;
            if WORDS == 8 && !M::TAKES_WHOLE_BYTES {
                total += multiply.total(second, 16);
            }
            let scales = scales * f32::from_bits(terms[9]);
            total
                .to_float::<f32x8<S>>()
                .mul_add(scales, f32x8::load_array_ref(simd, sums))
                .store_array(sums);
        }
    }
}
