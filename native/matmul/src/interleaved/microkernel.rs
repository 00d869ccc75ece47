//! Takes four positions through every head. Keys meet a few rows at a time, and values one. Lanes go along a
//! head.

use super::Interleaving;
use crate::microkernel::Upcoming;
use crate::shuffles::totals;
use crate::widening::widened_in_order;
use bytemuck::{Pod, cast_slice};
use fearless_simd::{f32x8, prelude::*, u16x8};
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};
use rexla_kernels::with_simd;
use rexla_tensor::DType;

pub const LANES: usize = 8;
/// Positions. With three rows, that fills the registers of AVX2.
pub const TOGETHER: usize = 4;
/// In bytes, at least.
const AHEAD: usize = 8192;

/// Some positions of one sequence.
pub struct Part<'a> {
    pub interleaving: &'a Interleaving,
    /// The terms of each head's rows.
    pub rows: &'a [&'a [f32]],
    pub positions: usize,
    /// For each of those rows, as many.
    pub sums: &'a mut [f32],
    pub prefetches: bool,
}

/// Eight elements of the cache, as f32.
trait Load<S: Simd, T>: Fn(&[T; LANES]) -> f32x8<S> + Copy {}
impl<S: Simd, T, F: Fn(&[T; LANES]) -> f32x8<S> + Copy> Load<S, T> for F {}

impl Part<'_> {
    /// `cache` starts at the first position.
    pub fn multiply(self, dtype: DType, cache: &[u8]) {
        macro_rules! sweep {
            (|$simd:ident, $own:ident| $load:expr) => {
                with_simd!($simd => self.sweep($simd, cast_slice(cache), #[inline(always)] |$own| $load))
            };
        }
        match dtype {
            DType::F32 => sweep!(|simd, own| f32x8::load_array_ref(simd, own)),
            DType::BF16 => {
                sweep!(|simd, own| widened_in_order(DType::BF16, u16x8::load_array_ref(simd, own)))
            }
            _ => sweep!(|simd, own| widened_in_order(DType::F16, u16x8::load_array_ref(simd, own))),
        }
    }

    #[inline(always)]
    fn sweep<S: Simd, T: Pod>(mut self, simd: S, cache: &[T], load: impl Load<S, T>) {
        let &Interleaving { heads, size, stride, are_terms, .. } = self.interleaving;
        let (m, columns) = (self.rows.len() / heads, self.sums.len() / self.rows.len());
        let ahead = AHEAD.next_multiple_of(TOGETHER * stride * size_of::<T>());
        if are_terms {
            self.sums.fill(0.0);
        }
        // With gaps between its positions, it prefetches only its own heads.
        let mut apart = Upcoming::NONE;
        if self.prefetches && stride > heads * size {
            let [length, stride] = [heads * size, stride].map(|own| own * size_of::<T>());
            apart = Upcoming::new(cache.as_ptr().cast(), length, stride as isize, self.positions)
                .over(self.positions / TOGETHER);
            (0..AHEAD.div_ceil(TOGETHER * length)).for_each(|_| apart.advance());
        }
        let mut first = 0;
        while first < self.positions {
            apart.advance();
            // The last position fills up the four columns. Terms that are left go one by one.
            let left = self.positions - first;
            let mut lines: [&[[T; LANES]]; TOGETHER] = [&[]; TOGETHER];
            for (at, line) in lines.iter_mut().enumerate() {
                *line = cache[(first + at.min(left - 1)) * stride..][..heads * size].as_chunks().0;
            }
            let upcoming = lines[0].as_ptr().cast::<u8>().wrapping_add(ahead);
            let mut tiles = Tiles { simd, load, lines, first, row: 0, m, columns, upcoming };
            while tiles.row < m {
                match if are_terms { 1 } else { m - tiles.row } {
                    1 => tiles.multiply::<1>(&mut self),
                    2 | 4 => tiles.multiply::<2>(&mut self),
                    _ => tiles.multiply::<3>(&mut self),
                }
            }
            first += if are_terms && left < TOGETHER { 1 } else { TOGETHER };
        }
    }
}

/// Each head at the positions from the `first` on, with its `m` rows from `row` on.
struct Tiles<'a, S, T, L> {
    simd: S,
    load: L,
    lines: [&'a [[T; LANES]]; TOGETHER],
    first: usize,
    row: usize,
    m: usize,
    /// In a row of the sums.
    columns: usize,
    /// What to prefetch. It goes strictly in order, which keeps the processor's own prefetching going.
    upcoming: *const u8,
}

#[allow(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
impl<S: Simd, T, L: Load<S, T>> Tiles<'_, S, T, L> {
    /// Takes the next `ROWS`.
    #[inline(always)]
    fn multiply<const ROWS: usize>(&mut self, part: &mut Part) {
        let &Interleaving { heads, size, stride, are_terms, .. } = part.interleaving;
        let vectors = size / LANES;
        let prefetches = part.prefetches && self.row == 0 && stride == heads * size;
        let fetched = if prefetches { TOGETHER * size * size_of::<T>() / CACHE_LINE } else { 0 };
        macro_rules! for_each_head {
            ($method:ident::<$count:tt>) => {
                for head in 0..heads {
                    for _ in 0..fetched {
                        prefetch_far(self.upcoming);
                        self.upcoming = self.upcoming.wrapping_add(CACHE_LINE);
                    }
                    let (row, mut lines) = (head * self.m + self.row, self.lines);
                    for line in &mut lines {
                        *line = &line[head * vectors..][..vectors];
                    }
                    self.$method::<$count>(
                        lines,
                        &part.rows[row..],
                        &mut part.sums[row * self.columns..],
                    );
                }
            };
        }
        match (are_terms, part.positions - self.first) {
            (false, _) => for_each_head!(take_dot_products::<ROWS>),
            _ if ROWS > 1 => unreachable!("terms go a row at a time"),
            (true, TOGETHER..) => for_each_head!(add_weighted::<TOGETHER>),
            (true, _) => for_each_head!(add_weighted::<1>),
        }
        self.row += ROWS;
    }

    #[inline(always)]
    fn take_dot_products<const ROWS: usize>(
        &self,
        lines: [&[[T; LANES]]; TOGETHER],
        rows: &[&[f32]],
        sums: &mut [f32],
    ) {
        let (zero, vectors) = (f32x8::splat(self.simd, 0.0), lines[0].len());
        let mut terms = [&[][..]; ROWS];
        for row in 0..ROWS {
            terms[row] = &rows[row].as_chunks().0[..vectors];
        }
        let mut accumulators = [[zero; TOGETHER]; ROWS];
        for vector in 0..vectors {
            let mut own = [zero; ROWS];
            for row in 0..ROWS {
                own[row] = f32x8::load_array_ref(self.simd, &terms[row][vector]);
            }
            for at in 0..TOGETHER {
                let keys = (self.load)(&lines[at][vector]);
                for row in 0..ROWS {
                    accumulators[row][at] = keys.mul_add(own[row], accumulators[row][at]);
                }
            }
        }
        for row in 0..ROWS {
            let sums = &mut sums[row * self.columns + self.first..][..TOGETHER];
            totals(accumulators[row]).store_slice(sums);
        }
    }

    /// Adds the first `COUNT` of the lines to the first row's sums.
    #[inline(always)]
    fn add_weighted<const COUNT: usize>(
        &self,
        lines: [&[[T; LANES]]; TOGETHER],
        rows: &[&[f32]],
        sums: &mut [f32],
    ) {
        let weights: [f32; COUNT] = *rows[0][self.first..].first_chunk().expect("so many are left");
        let sums = &mut sums.as_chunks_mut::<LANES>().0[..lines[0].len()];
        for (vector, sums) in sums.iter_mut().enumerate() {
            let mut accumulator = f32x8::load_array_ref(self.simd, sums);
            for at in 0..COUNT {
                accumulator = (self.load)(&lines[at][vector]).mul_add(weights[at], accumulator);
            }
            accumulator.store_array(sums);
        }
    }
}
