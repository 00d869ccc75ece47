//! The lanes go along a column: each sums some terms of a piece in integers and has an accumulator of its
//! own, and those are added up at the column's end. A few neighbouring columns share each load of the row.

use super::row::{Cut, LeftVector, VECTOR};
use crate::microkernel::Upcoming;
use crate::scaled::format::STEP;
use crate::scaled::instructions::{Multiply, WithMultiply};
use crate::scaled::microkernel::{BYTES, NIBBLES};
use crate::shuffles::{spread, totals};
use crate::widening::widened_in_order;
use bytemuck::cast;
use fearless_simd::{f32x8, f32x16, i8x64, i32x16, prelude::*, u8x64, u16x8, u32x8, u32x16};
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};
use rexla_tensor::DType;

/// Columns.
pub const TOGETHER: usize = 4;
/// In bytes of weights.
const AHEAD: usize = 4096;

/// Some columns, which follow one another in each array.
pub struct Dots<'a> {
    pub cut: Cut,
    pub rows: &'a [LeftVector],
    pub weights: &'a [u8],
    pub high_bits: &'a [u8],
    /// One for each piece, of f32, f16 or bf16.
    pub scales: (DType, &'a [u8]),
    /// By row, and then by column.
    pub out: &'a mut [[f32; TOGETHER]],
    /// What the next scales are computed from. It advances once for each few columns.
    pub upcoming: &'a mut [Upcoming],
}

impl WithMultiply for Dots<'_> {
    #[inline(always)]
    fn run<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M) {
        macro_rules! sweep {
            ($pieces:literal, $high_bits:literal) => {
                match self.scales.0 {
                    DType::F32 => sweep!($pieces, $high_bits, F32),
                    DType::F16 => sweep!($pieces, $high_bits, F16),
                    _ => sweep!($pieces, $high_bits, BF16),
                }
            };
            ($pieces:literal, $high_bits:literal, $scales:ident) => {
                self.sweep(Decoder::<S, M, $pieces, $high_bits> {
                    simd,
                    multiply,
                    scales: DType::$scales,
                })
            };
        }
        match (self.cut.format.dtype.is_sub_byte(), self.cut.format.high_bits, self.cut.piece) {
            (false, ..) => sweep!(2, 0),
            (true, 0, _) => sweep!(4, 0),
            (true, 1, STEP) => sweep!(4, 1),
            (true, 1, _) => sweep!(8, 1),
            (true, _, STEP) => sweep!(4, 2),
            (true, ..) => sweep!(8, 2),
        }
    }
}

/// Reads one format. A vector of weights has so many `PIECES`: two if they are bytes.
#[derive(Clone, Copy)]
struct Decoder<S, M, const PIECES: usize, const HIGH_BITS: usize> {
    simd: S,
    multiply: M,
    scales: DType,
}

/// The weights, high bits and scales of a column, or of one of its vectors.
type Parts<'a> = [&'a [u8]; 3];

impl Dots<'_> {
    #[inline(always)]
    fn sweep<S: Simd, M: Multiply<S>, const P: usize, const H: usize>(
        self,
        decoder: Decoder<S, M, P, H>,
    ) {
        let (cut, simd) = (self.cut, decoder.simd);
        let (arrays, sizes) = ([self.weights, self.high_bits, self.scales.1], decoder.sizes());
        let lengths = [cut.bytes, cut.bytes * H / 4, cut.pieces * decoder.scales.width()];
        let (count, whole) = (self.weights.len() / cut.bytes, cut.bytes / VECTOR);
        let (stride, flip) = (count.div_ceil(TOGETHER), u32x16::splat(simd, cut.format.flip()));
        let (vectors, rows) = (cut.vectors(), self.rows.len() / cut.vectors());
        // One stream is prefetched, far enough ahead for the last of the columns. It counts vectors.
        let lead = TOGETHER * whole * 3 / 4 + AHEAD / VECTOR;
        for number in 0..stride {
            self.upcoming.iter_mut().for_each(Upcoming::advance);
            let mut columns: [Parts; TOGETHER] = [[&[]; 3]; TOGETHER];
            for (column, parts) in (number * TOGETHER..).zip(&mut columns) {
                for at in 0..3 {
                    parts[at] = &arrays[at][column.min(count - 1) * lengths[at]..][..lengths[at]];
                }
            }
            for row in 0..rows {
                let left = &self.rows[row * vectors..][..vectors];
                let mut sums = [f32x16::splat(simd, 0.0); TOGETHER];
                for (vector, left) in left.iter().enumerate() {
                    for at in 0..3 {
                        let next = (lead + vector * TOGETHER) * sizes[at];
                        for line in (0..TOGETHER * sizes[at]).step_by(CACHE_LINE) {
                            prefetch_far(columns[0][at].as_ptr().wrapping_add(next + line));
                        }
                    }
                    let start = (vector * VECTOR).min(cut.bytes - VECTOR);
                    let starts = [start, start / 4 * H, start / (VECTOR / sizes[2])];
                    for (sums, parts) in sums.iter_mut().zip(&columns) {
                        let mut own: Parts = [&[]; 3];
                        for at in 0..3 {
                            own[at] = &parts[at][starts[at]..][..sizes[at]];
                        }
                        let total = decoder.total(own, flip, left).to_float::<f32x16<S>>();
                        *sums = total.mul_add(decoder.product_of_scales(own[2], left), *sums);
                    }
                }
                let mut halves = [f32x8::splat(simd, 0.0); TOGETHER];
                for (half, sums) in halves.iter_mut().zip(sums) {
                    *half = sums.split().0 + sums.split().1;
                }
                totals(halves).store_array(&mut self.out[row * stride + number]);
            }
        }
    }
}

impl<S: Simd, M: Multiply<S>, const PIECES: usize, const HIGH_BITS: usize>
    Decoder<S, M, PIECES, HIGH_BITS>
{
    /// Of a vector's parts.
    #[inline(always)]
    fn sizes(self) -> [usize; 3] {
        [VECTOR, VECTOR * HIGH_BITS / 4, PIECES * self.scales.width()]
    }

    /// `flip` has the bits that make the weights unsigned.
    #[inline(always)]
    fn total(
        self,
        [weights, high_bits, _]: Parts,
        flip: u32x16<S>,
        left: &LeftVector,
    ) -> i32x16<S> {
        let Self { simd, multiply, .. } = self;
        let stored: u32x16<S> = u8x64::from_slice(simd, weights).bitcast();
        let bits = if HIGH_BITS > 0 { stored } else { stored ^ flip };
        // AVX-512 flips and masks in one instruction.
        let shifted = if M::IS_WIDE && HIGH_BITS == 0 { (stored >> 4) ^ flip } else { bits >> 4 };
        let (mut high, mut low) = (shifted & NIBBLES, bits & NIBBLES);
        if HIGH_BITS > 0 {
            let places = const { places(HIGH_BITS) };
            let words = u32x8::load_array(simd, cast(padded::<32>(high_bits)));
            let fields = spread(words, 4 * HIGH_BITS) >> u32x16::load_array(simd, places);
            let mask = ((1 << HIGH_BITS) - 1) * 16 * BYTES;
            high |= (fields << 4) & mask;
            low |= (fields << (4 - HIGH_BITS as u32)) & mask;
        }
        let even: u32x16<S> = i8x64::load_array_ref(simd, &left.values[0]).bitcast();
        let odd: u32x16<S> = i8x64::load_array_ref(simd, &left.values[1]).bitcast();
        let correction = i32x16::load_array_ref(simd, &left.correction);
        let zero = i32x16::splat(simd, 0);
        let start = if M::TAKES_WHOLE_BYTES { correction } else { zero };
        let sums = match (PIECES, M::TAKES_WHOLE_BYTES) {
            (2, true) => multiply.add_wide_products(start, bits, even),
            (2, false) => multiply.add_wide_products(start, low, even),
            _ => {
                multiply.add_wide_products(multiply.add_wide_products(start, high, even), low, odd)
            }
        };
        match (PIECES, M::TAKES_WHOLE_BYTES) {
            (_, true) => sums,
            (2, false) => {
                let upper = multiply.wide_total(multiply.add_wide_products(zero, high, even), 16);
                multiply.wide_total(sums, 1) + correction + upper
            }
            (_, false) => multiply.wide_total(sums, 1) + correction,
        }
    }

    /// It is in each lane of its piece.
    #[inline(always)]
    fn product_of_scales(self, own: &[u8], left: &LeftVector) -> f32x16<S> {
        let own = match self.scales {
            DType::F32 => f32x8::load_array(self.simd, cast(padded::<32>(own))),
            narrow => {
                widened_in_order(narrow, u16x8::load_array(self.simd, cast(padded::<16>(own))))
            }
        };
        spread((own * f32x8::load_array_ref(self.simd, &left.scales[0])).bitcast(), PIECES)
            .bitcast()
    }
}

/// Where each lane's fields start in the bytes of its word of high bits.
const fn places(bits: usize) -> [u32; 16] {
    let (mut places, mut lane) = ([0; 16], 0);
    while lane < 16 {
        places[lane] = (2 * bits * lane % 8) as u32;
        lane += 1;
    }
    places
}

#[inline(always)]
fn padded<const BYTES: usize>(own: &[u8]) -> [u8; BYTES] {
    let mut all = [0; BYTES];
    all[..own.len()].copy_from_slice(own);
    all
}
