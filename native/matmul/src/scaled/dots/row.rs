//! A left row, arranged to meet the vectors of a column.

use crate::scaled::format::{Format, STEP};
use crate::scaled::groups::Groups;
use crate::scaled::instructions::{Multiply, WithMultiply};
use crate::scaled::microkernel::BYTES;
use bytemuck::{Pod, Zeroable};
use fearless_simd::{i8x64, i32x16, prelude::*, u32x16};

/// The bytes of a vector of weights.
pub const VECTOR: usize = 64;

/// How a column of `k` weights is cut up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cut {
    pub format: Format,
    /// Of a column's weights. If that is not whole vectors, the last one overlaps the one before.
    pub bytes: usize,
    /// The terms that share both scales: a step, or half of one.
    pub piece: usize,
    pub pieces: usize,
}

impl Cut {
    /// Nothing if a column is so short that adding up its lanes would take most of the time.
    pub fn new(format: Format, k: usize, groups: usize) -> Option<Self> {
        let (bytes, piece) = (k * format.dtype.bits() / 8, STEP.min(k / groups));
        (bytes >= 2 * VECTOR).then_some(Self { format, bytes, piece, pieces: k / piece })
    }

    pub fn vectors(self) -> usize {
        self.bytes.div_ceil(VECTOR)
    }
}

/// What meets one vector of weights. It is zero where that overlaps another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct LeftVector {
    /// What undoes the weights' offset in each lane.
    pub correction: [i32; 16],
    /// For nibbles, the even terms and then the odd ones. Bytes need only the first.
    pub values: [[i8; VECTOR]; 2],
    /// Of each piece, and then padding.
    pub scales: [[f32; 8]; 2],
}

pub struct Arrangement<'a> {
    pub cut: Cut,
    pub values: &'a [i8],
    pub scales: &'a [f32],
    pub out: &'a mut [LeftVector],
}

impl WithMultiply for Arrangement<'_> {
    #[inline(always)]
    fn run<S: Simd, M: Multiply<S>>(self, simd: S, multiply: M) {
        let Self { cut, values, scales, out } = self;
        let offset = cut.format.flipped() + i32::from(cut.format.offset);
        let terms = VECTOR * 8 / cut.format.dtype.bits();
        let pieces = terms / cut.piece;
        let mut groups = Groups::from_step(0, cut.pieces / scales.len());
        let mut last = [0; 2 * VECTOR];
        for (mut values, out) in values.chunks(terms).zip(out) {
            let mut overlap = 0;
            if values.len() < terms {
                overlap = (terms - values.len()) / cut.piece;
                last[terms - values.len()..terms].copy_from_slice(values);
                values = &last[..terms];
            }
            let first = i8x64::from_slice(simd, &values[..VECTOR]);
            let (even, odd) = match values.get(VECTOR..2 * VECTOR) {
                Some(second) => first.deinterleave(i8x64::from_slice(simd, second)),
                None => (first, i8x64::splat(simd, 0)),
            };
            let mut sums = i32x16::splat(simd, 0);
            for (own, out) in [even, odd].into_iter().zip(&mut out.values) {
                sums = multiply.add_wide_products(sums, u32x16::splat(simd, BYTES), own.bitcast());
                own.store_array(out);
            }
            (multiply.wide_total(sums, 1) * -offset).store_array(&mut out.correction);
            out.scales[0] = [0.0; 8];
            for (out, group) in out.scales[0][overlap..pieces].iter_mut().zip(&mut groups) {
                *out = scales[group];
            }
        }
    }
}
