//! The main microkernel. For each term it loads a row of a panel, and multiplies that by one cell of
//! each left row, with the whole tile of accumulators in registers.

use super::register::{Register, each};
use super::upcoming::Upcoming;
use crate::block::Segment;
use rexla_kernels::simd::{CACHE_LINE, prefetch, prefetch_far};

pub const MOST_ROWS: usize = 8;
/// Only tiles this low follow streams.
pub const MOST_STREAMED_ROWS: usize = 4;
/// The terms in one iteration.
pub const UNROLLED: usize = 4;
/// How many rows of a panel ahead to prefetch.
const AHEAD: isize = 8;

/// A row of tiles. Strides and offsets count cells.
pub struct Tiles<'a> {
    pub rows: [*const u8; MOST_ROWS],
    /// Where the terms are in each row.
    pub segments: &'a [Segment],
    pub left_stride: isize,
    pub first_panel: *const u8,
    pub panels: usize,
    /// From one row of a panel to the next, and from one panel to the next.
    pub right_stride: isize,
    pub panel_stride: usize,
    /// From one panel's left rows to the next one's, and from its sums to the next.
    pub left_step: usize,
    pub out_step: usize,
    /// How many lanes of each tile's last vector are kept.
    pub last_lanes: usize,
    pub out: *mut u8,
    pub out_stride: usize,
    pub adds_to_out: bool,
    pub upcoming: &'a mut Upcoming,
    /// Unless it is zero, what is so many bytes after each vector of a panel is prefetched.
    pub lead: isize,
}

#[allow(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
impl Tiles<'_> {
    /// # Safety
    /// The first `HEIGHT` rows must have every term, for each panel. Each panel must have a row of `VECTORS` for each
    /// term, and `out` room for all the tiles. The processor must have `R`'s instructions.
    #[inline(always)]
    pub unsafe fn run<R: Register, const HEIGHT: usize, const VECTORS: usize>(&mut self) {
        // SAFETY: passed on from the caller.
        unsafe {
            // A test inside the loop would halve its speed.
            if const { HEIGHT <= MOST_STREAMED_ROWS } && self.lead != 0 {
                self.all::<R, HEIGHT, VECTORS, true>()
            } else {
                self.all::<R, HEIGHT, VECTORS, false>()
            }
        }
    }

    #[inline(always)]
    unsafe fn all<R: Register, const HEIGHT: usize, const VECTORS: usize, const LEADS: bool>(
        &mut self,
    ) {
        for panel in 0..self.panels {
            // SAFETY: passed on from the caller.
            unsafe {
                let right = self.first_panel.cast::<R::Right>().add(panel * self.panel_stride);
                let sums =
                    self.multiply::<R, HEIGHT, VECTORS, LEADS>(right, panel * self.left_step);
                self.store(sums, self.out.cast::<R::Cell>().add(panel * self.out_step));
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply<
        R: Register,
        const HEIGHT: usize,
        const VECTORS: usize,
        const LEADS: bool,
    >(
        &mut self,
        mut right: *const R::Right,
        left: usize,
    ) -> [[R; VECTORS]; HEIGHT] {
        let (rows, left_stride, right_stride) = (self.rows, self.left_stride, self.right_stride);
        let lead = self.lead;
        // SAFETY: the processor has these instructions.
        let zero = unsafe { R::splat(bytemuck::Zeroable::zeroed()) };
        let mut sums = [[zero; VECTORS]; HEIGHT];
        for segment in self.segments {
            let mut offset = segment.offset + left as isize;
            macro_rules! add_term {
                () => {
                    for line in 0..(VECTORS * R::LANES * size_of::<R::Right>()).div_ceil(CACHE_LINE)
                    {
                        let own = right.wrapping_byte_add(line * CACHE_LINE);
                        if LEADS {
                            prefetch_far(own.wrapping_byte_offset(lead));
                        } else if HEIGHT > 2 && R::COUNT > 16 {
                            // With few rows or few registers, this costs more than it gains.
                            prefetch(own.wrapping_offset(AHEAD * right_stride));
                        }
                    }
                    // SAFETY: `offset` is that of a term, and `right` is at its row of the panel.
                    unsafe {
                        let (mut lefts, mut vectors) = ([zero; HEIGHT], [zero; VECTORS]);
                        // The registers have room for all of the fewer, and one of the others.
                        let (outer, inner) =
                            if HEIGHT < VECTORS { (VECTORS, HEIGHT) } else { (HEIGHT, VECTORS) };
                        for a in 0..outer {
                            for b in 0..inner {
                                let (i, j) = if HEIGHT < VECTORS { (b, a) } else { (a, b) };
                                if j == 0 {
                                    let cell = rows[i].cast::<R::Cell>().wrapping_offset(offset);
                                    lefts[i] = R::splat(cell.read_unaligned());
                                }
                                if i == 0 {
                                    vectors[j] = R::load_right(right.add(j * R::LANES));
                                }
                                sums[i][j] = sums[i][j].multiply_add(lefts[i], vectors[j]);
                            }
                        }
                    }
                    offset += left_stride;
                    right = right.wrapping_offset(right_stride);
                };
            }
            for _ in 0..segment.length / UNROLLED {
                self.upcoming.advance();
                add_term!();
                add_term!();
                add_term!();
                add_term!();
            }
            for _ in 0..segment.length % UNROLLED {
                add_term!();
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn store<R: Register, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        mut sums: [[R; VECTORS]; HEIGHT],
        out: *mut R::Cell,
    ) {
        let (stride, lanes) = (self.out_stride, self.last_lanes);
        macro_rules! for_each_vector {
            (|$sum:ident, $place:ident| $whole:expr, $ragged:expr) => {
                each!(i < HEIGHT => each!(j < VECTORS => {
                    let ($sum, $place) = (&mut sums[i][j], out.wrapping_add(i * stride + j * R::LANES));
                    // SAFETY: `out` has the lanes that are kept.
                    unsafe { if j + 1 < VECTORS || lanes == R::LANES { $whole } else { $ragged } }
                }))
            };
        }
        // All are read before any is written: a load cannot take its lanes from a masked store.
        if self.adds_to_out {
            for_each_vector!(
                |sum, place| *sum = sum.add(place.cast::<R>().read_unaligned()),
                *sum = sum.add(R::load_first(place, lanes))
            );
        }
        for_each_vector!(
            |sum, place| place.cast::<R>().write_unaligned(*sum),
            sum.store_first(place, lanes)
        );
    }
}
