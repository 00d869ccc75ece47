//! Holds a step of 8 columns in registers, as words of four bytes for each column, and multiplies that
//! by each left row.

use super::format::{Format, STEP, Terms};
use super::instructions::Multiply;
use fearless_simd::{f32x8, i32x8, prelude::*, u32x8};
use rexla_tensor::DType;

pub const LANES: usize = 8;
pub const NIBBLES: u32 = 0x0F0F_0F0F;
pub const BYTES: u32 = 0x0101_0101;

#[derive(Clone, Copy)]
pub struct Stepper<S: Simd, M> {
    pub multiply: M,
    /// The bits that make the weights unsigned.
    pub flip: u32x8<S>,
    is_signed: bool,
}

impl<S: Simd, M: Multiply<S>> Stepper<S, M> {
    #[inline(always)]
    pub fn new(simd: S, multiply: M, format: Format) -> Self {
        Self {
            multiply,
            flip: u32x8::splat(simd, format.flip()),
            is_signed: format.dtype != DType::U4,
        }
    }

    /// Of 4 words of nibbles, or 8 of bytes.
    #[inline(always)]
    pub fn add<'a, const WORDS: usize>(
        self,
        words: [u32x8<S>; WORDS],
        scales: &[f32; LANES],
        left: &[Terms],
        sums: impl Iterator<Item = &'a mut [f32; LANES]>,
    ) {
        // Where sums have only 16 bits, bytes are taken as two nibbles.
        let is_split = WORDS == 8 && !M::TAKES_WHOLE_BYTES;
        let (mut low, mut high) = ([self.flip; 8], [self.flip; 8]);
        for (at, word) in words.into_iter().enumerate() {
            let word = word ^ self.flip;
            match (WORDS, is_split) {
                (4, _) => [low[at], low[4 + at]] = [(word >> 4) & NIBBLES, word & NIBBLES],
                (_, true) => [high[at], low[at]] = [(word >> 4) & NIBBLES, word & NIBBLES],
                (_, false) => low[at] = word,
            }
        }
        for (terms, sums) in left.iter().zip(sums) {
            let mut total = self.dot(&low, &terms.quads, 1) + terms.correction;
            if is_split {
                total += self.dot(&high, &terms.quads, 16);
            }
            self.accumulate(total, scales, terms, sums);
        }
    }

    /// The same for rows of floats. Each weight is shifted out of its word and converted.
    #[inline(always)]
    pub fn add_floats<'a, const WORDS: usize>(
        self,
        words: [u32x8<S>; WORDS],
        scales: &[f32; LANES],
        left: &[[f32; STEP]],
        sums: impl Iterator<Item = &'a mut [f32; LANES]>,
    ) {
        let (simd, bits) = (self.flip.simd, WORDS as u32);
        for (terms, sums) in left.iter().zip(sums) {
            let mut accumulators = [f32x8::splat(simd, 0.0); 4];
            macro_rules! add_words {
                ($cast:ident) => {
                    for (word, terms) in words.into_iter().zip(terms.chunks_exact(STEP / WORDS)) {
                        for (at, &term) in terms.iter().enumerate() {
                            // The first of a byte's two nibbles is the high one.
                            let field = if WORDS == 4 { at ^ 1 } else { at } as u32;
                            let at_top: $cast<S> = (word << (32 - bits - bits * field)).bitcast();
                            let weights = (at_top >> (32 - bits))
                                .bitcast::<i32x8<S>>()
                                .to_float::<f32x8<S>>();
                            accumulators[at % 4] = weights.mul_add(term, accumulators[at % 4]);
                        }
                    }
                };
            }
            if self.is_signed {
                add_words!(i32x8)
            } else {
                add_words!(u32x8)
            }
            let total = (accumulators[0] + accumulators[1]) + (accumulators[2] + accumulators[3]);
            total
                .mul_add(f32x8::load_array_ref(simd, scales), f32x8::load_array_ref(simd, sums))
                .store_array(sums);
        }
    }

    /// Of 4 words of nibbles and their high bits, with scales for each half of the step.
    #[inline(always)]
    pub fn add_with_high_bits<const BITS: usize>(
        self,
        words: &[u32x8<S>],
        high: &[[u32; LANES]],
        scales: [&[f32; LANES]; 2],
        left: &[Terms],
        sums: &mut [[f32; LANES]],
    ) {
        let mut bytes = [self.flip; 8];
        for (at, bytes) in bytes.iter_mut().enumerate() {
            let nibbles = if at % 2 == 0 { words[at / 2] >> 4 } else { words[at / 2] };
            let fields = u32x8::load_array_ref(self.flip.simd, &high[at * BITS / 8]);
            let place = (at * BITS % 8) as u32;
            let fields = if place < 4 { fields << (4 - place) } else { fields >> (place - 4) };
            *bytes = nibbles & NIBBLES | fields & (((1 << BITS) - 1) * 16 * BYTES);
        }
        for (terms, sums) in left.iter().zip(sums) {
            // An array's `map` is not always inlined, and this loop then takes three times as long.
            let [a, c, e, g, b, d, f, h] = terms.quads;
            let quads = [a, b, c, d, e, f, g, h];
            for (half, scales) in scales.into_iter().enumerate() {
                let mut total = i32x8::splat(self.flip.simd, terms.correction_by_half[half]);
                // Each bit halves the additions that 16 bits have room for.
                for at in (4 * half..4 * half + 4).step_by(4 / BITS) {
                    total += self.dot(&bytes[at..at + 4 / BITS], &quads[at..], 1);
                }
                self.accumulate(total, scales, terms, sums);
            }
        }
    }

    #[inline(always)]
    fn dot(self, weights: &[u32x8<S>], quads: &[u32], factor: i16) -> i32x8<S> {
        let simd = self.flip.simd;
        let mut sums = i32x8::splat(simd, 0);
        for (&weights, &quad) in weights.iter().zip(quads) {
            sums = self.multiply.add_products(sums, weights, u32x8::splat(simd, quad));
        }
        self.multiply.total(sums, factor)
    }

    #[inline(always)]
    fn accumulate(
        self,
        total: i32x8<S>,
        scales: &[f32; LANES],
        terms: &Terms,
        sums: &mut [f32; LANES],
    ) {
        let scales = f32x8::load_array_ref(total.simd, scales) * terms.scale;
        let before = f32x8::load_array_ref(total.simd, sums);
        total.to_float::<f32x8<S>>().mul_add(scales, before).store_array(sums);
    }
}
