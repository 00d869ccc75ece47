//! One or two int8 rows by transposed weights, where memory sets the pace.
//!
//! The weights are read strictly in order, which memory serves best. So the
//! lanes go along a column: each sums some terms of a step in integers and has an accumulator of its
//! own, and those are added up at the column's end.

use super::format::{Format, STEP};
use super::instructions::{Multiply, WithMultiply};
use super::microkernel::{BYTES, LANES, NIBBLES};
use super::scales::{multiply_scales, repeat_scales};
use crate::block::Block;
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{f32x8, i8x32, i32x8, prelude::*, u8x32, u32x8};
use rexla_kernels::simd::prefetch_far;
use rexla_tensor::DType;
use std::ops::Range;

pub const MOST_ROWS: usize = 2;
/// In bytes.
const AHEAD: usize = 6144;

type Words = [u32; LANES];

/// How a row of `k` terms is cut up.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    format: Format,
    /// Of weights, in a column.
    vectors: usize,
    /// The terms that share both scales: a step, or half of one.
    piece: usize,
    pieces: usize,
    pieces_in_a_group: usize,
}

impl Cut {
    /// Nothing unless a column is whole vectors, of weights and at least one of scales.
    pub fn new(format: Format, k: usize, groups: usize) -> Option<Self> {
        let (terms, piece) = (8 * STEP / format.dtype.bits(), STEP.min(k / groups));
        let (pieces, pieces_in_a_group) = (k / piece, k / groups / piece);
        (k.is_multiple_of(terms) && pieces >= LANES).then_some(Self {
            format,
            vectors: k / terms,
            piece,
            pieces,
            pieces_in_a_group,
        })
    }

    /// A vector of weights meets a vector of terms for each weight in a byte. One more has what the
    /// weights' offset adds to each lane.
    fn left_vectors(self) -> usize {
        self.vectors * (8 / self.format.dtype.bits() + 1)
    }

    /// Of an arranged row: its vectors, and then a scale for each piece.
    pub fn row_bytes(self) -> usize {
        (self.left_vectors() + self.pieces.div_ceil(LANES)) * size_of::<Words>()
    }

    pub fn scales_bytes(self) -> usize {
        self.pieces * size_of::<f32>()
    }
}

pub struct Arrangement<'a> {
    pub cut: Cut,
    pub values: &'a [i8],
    pub scales: &'a [f32],
    pub out: &'a mut [u8],
}

impl WithMultiply for Arrangement<'_> {
    #[inline(always)]
    fn run<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M) {
        let Self { cut, values, scales, out } = self;
        let (vectors, rest) = cast_slice_mut::<_, Words>(out).split_at_mut(cut.left_vectors());
        let offset = cut.format.flipped() + i32::from(cut.format.offset);
        let values = values.as_chunks::<STEP>().0;
        let own = vectors.chunks_exact_mut(cut.left_vectors() / cut.vectors);
        for (values, out) in values.chunks_exact(values.len() / cut.vectors).zip(own) {
            let first = i8x32::load_array_ref(simd, &values[0]);
            let (even, odd) = match values.get(1) {
                Some(second) => first.deinterleave(i8x32::load_array_ref(simd, second)),
                None => (first, first),
            };
            let mut sums = i32x8::splat(simd, 0);
            for (terms, out) in [even, odd].into_iter().zip(&mut out[1..]) {
                let terms: u32x8<S> = terms.bitcast();
                sums = multiply.add_products(sums, u32x8::splat(simd, BYTES), terms);
                terms.store_array(out);
            }
            (multiply.total(sums, 1) * -offset).bitcast::<u32x8<S>>().store_array(&mut out[0]);
        }
        let pieces =
            cast_slice_mut::<_, f32>(rest)[..cut.pieces].chunks_mut(cut.pieces / scales.len());
        pieces.zip(scales).for_each(|(pieces, &scale)| pieces.fill(scale));
    }
}

pub struct Dots<'a> {
    pub cut: Cut,
    /// Arranged rows.
    pub left: &'a [u8],
    pub weights: &'a [u8],
    pub high_bits: &'a [u32],
    pub columns: Range<usize>,
    /// A line for each of those, whose groups follow one another.
    pub scales: (DType, Block<'a>),
    /// Room for the product of each piece's two scales.
    pub products: &'a mut [f32],
    /// By row, and then by column.
    pub out: &'a mut [f32],
}

impl WithMultiply for Dots<'_> {
    #[inline(always)]
    fn run<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M) {
        match (self.cut.format.dtype.is_sub_byte(), self.cut.format.high_bits, self.cut.piece) {
            (false, ..) => self.all::<S, M, 1, 0>(simd, multiply),
            (true, 0, _) => self.all::<S, M, 2, 0>(simd, multiply),
            (true, 1, STEP) => self.all::<S, M, 2, 1>(simd, multiply),
            (true, 1, _) => self.all::<S, M, 4, 1>(simd, multiply),
            (true, _, STEP) => self.all::<S, M, 2, 2>(simd, multiply),
            (true, ..) => self.all::<S, M, 4, 2>(simd, multiply),
        }
    }
}

impl Dots<'_> {
    /// A vector of weights has so many `PIECES`. If that is one, they are bytes.
    #[inline(always)]
    fn all<S: Simd, M: Multiply<S>, const PIECES: usize, const HIGH_BITS: usize>(
        self,
        simd: S,
        multiply: M,
    ) {
        let Self { cut, scales: (dtype, scales), columns, products, out, .. } = self;
        let (products, width) = (&mut products[..cut.pieces], dtype.width());
        let first = scales.origin() + scales.inner().only().expect("it has one stride");
        let (flip, words) = (u32x8::splat(simd, cut.format.flip()), cut.vectors * 2 * HIGH_BITS);
        let rows = self.left.chunks_exact(cut.row_bytes());
        for (left, out) in rows.zip(out.chunks_exact_mut(columns.len())) {
            let (left, row_scales) = cast_slice::<_, Words>(left).split_at(cut.left_vectors());
            let (row_scales, mut offsets) = (cast_slice(row_scales), scales.lines().offsets());
            for (column, out) in columns.clone().zip(out) {
                let offset = first + offsets.next().expect("each column has a line");
                let own_scales = &scales.data()[offset as usize * width..];
                match (cut.pieces_in_a_group, dtype) {
                    (1, DType::F32) => {
                        multiply_scales::<S, 4>(simd, dtype, own_scales, row_scales, products)
                    }
                    (1, _) => {
                        multiply_scales::<S, 2>(simd, dtype, own_scales, row_scales, products)
                    }
                    (pieces, _) => {
                        repeat_scales(simd, pieces, dtype, own_scales, row_scales, products)
                    }
                }
                let column = Column {
                    weights: &self.weights.as_chunks().0[column * cut.vectors..][..cut.vectors],
                    high_bits: &self.high_bits[column * words..][..words],
                    flip,
                };
                *out = column.dot::<M, PIECES, HIGH_BITS>(multiply, left, products);
            }
        }
    }
}

struct Column<'a, S: Simd> {
    weights: &'a [[u8; 32]],
    high_bits: &'a [u32],
    /// The bits that make the weights unsigned.
    flip: u32x8<S>,
}

impl<S: Simd> Column<'_, S> {
    #[inline(always)]
    fn dot<M: Multiply<S>, const PIECES: usize, const HIGH_BITS: usize>(
        &self,
        multiply: M,
        left: &[Words],
        scales: &[f32],
    ) -> f32 {
        let (simd, vectors) = (self.flip.simd, self.weights.len());
        let (each, zero) = (if PIECES == 1 { 2 } else { 3 }, i32x8::splat(simd, 0));
        let (left, scales) = (&left[..vectors * each], &scales[..vectors * PIECES]);
        let all =
            self.weights.iter().zip(left.chunks_exact(each)).zip(scales.as_chunks::<PIECES>().0);
        let mut sums = f32x8::splat(simd, 0.0);
        for (vector, ((weights, left), scales)) in all.enumerate() {
            prefetch_far(weights.as_ptr().wrapping_add(AHEAD));
            let bits = u8x32::load_array_ref(simd, weights).bitcast::<u32x8<S>>() ^ self.flip;
            let (mut high, mut low) = ((bits >> 4) & NIBBLES, bits & NIBBLES);
            if HIGH_BITS > 0 {
                let own = &self.high_bits[vector * 2 * HIGH_BITS..][..2 * HIGH_BITS];
                prefetch_far(own.as_ptr().wrapping_byte_add(AHEAD / 4));
                let places = std::array::from_fn(|at| (2 * HIGH_BITS * at % 8) as u32);
                let fields = spread(simd, own) >> u32x8::load_array(simd, places);
                let mask = ((1 << HIGH_BITS) - 1) * 16 * BYTES;
                high |= (fields << 4) & mask;
                low |= (fields << (4 - HIGH_BITS as u32)) & mask;
            }
            let excess: i32x8<S> = u32x8::load_array_ref(simd, &left[0]).bitcast();
            let (terms, odd) = (
                u32x8::load_array_ref(simd, &left[1]),
                u32x8::load_array_ref(simd, &left[each - 1]),
            );
            let start = if M::TAKES_WHOLE_BYTES { excess } else { zero };
            let mut total = match (PIECES, M::TAKES_WHOLE_BYTES) {
                (1, true) => multiply.add_products(start, bits, terms),
                (1, false) => multiply.add_products(start, low, terms),
                _ => multiply.add_products(multiply.add_products(start, high, terms), low, odd),
            };
            if !M::TAKES_WHOLE_BYTES {
                total = multiply.total(total, 1) + excess;
                if PIECES == 1 {
                    total += multiply.total(multiply.add_products(zero, high, terms), 16);
                }
            }
            let scales: f32x8<S> = spread(simd, cast_slice(scales)).bitcast();
            sums = total.to_float::<f32x8<S>>().mul_add(scales, sums);
        }
        sums.reduce_sum()
    }
}

/// Each word, in as many neighbouring lanes as fill the vector.
#[inline(always)]
fn spread<S: Simd>(simd: S, words: &[u32]) -> u32x8<S> {
    let mut lanes = [0; LANES];
    for (at, lane) in lanes.iter_mut().enumerate() {
        *lane = words[at * words.len() / LANES];
    }
    u32x8::load_array(simd, lanes)
}
