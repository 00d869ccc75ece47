//! Safe calls of the microkernels.

use super::dots::{Dots, MOST_LINES};
use super::table::Microkernel;
use super::tiles::{MOST_ROWS, Tiles};
use super::upcoming::Upcoming;
use crate::block::{Block, Segment, ranges};
use std::marker::PhantomData;
use std::ops::Range;

/// A block of the right operand, whose rows can be read in whole vectors.
pub struct Panels<'a> {
    first: *const u8,
    kernel: &'a Microkernel,
    depth: usize,
    columns: usize,
    /// The panels that those fill. It saves a division for each tile.
    whole: usize,
    /// Of a whole panel.
    vectors: usize,
    /// In cells: from one row of a panel to the next, and from one panel to the next.
    row_stride: isize,
    panel_stride: usize,
    /// The bytes from this block to one that is prefetched in step with it, or zero.
    pub lead: isize,
    data: PhantomData<&'a [u8]>,
}

impl<'a> Panels<'a> {
    /// Panels of `depth` rows of so many `vectors`, one after another.
    #[inline]
    pub fn packed(
        kernel: &'a Microkernel,
        data: &'a [u8],
        [depth, columns, vectors]: [usize; 3],
    ) -> Self {
        let width = vectors * kernel.lanes();
        assert!(data.len() >= depth * columns.next_multiple_of(width) * kernel.right_cell());
        let (first, row_stride, panel_stride) = (data.as_ptr(), width as isize, depth * width);
        Self {
            first,
            kernel,
            depth,
            columns,
            whole: columns / width,
            vectors,
            row_stride,
            panel_stride,
            lead: 0,
            data: PhantomData,
        }
    }

    /// Only these rows of each panel.
    #[inline]
    pub fn terms(self, terms: Range<usize>) -> Self {
        assert!(terms.start < terms.end && terms.end <= self.depth);
        let skipped = terms.start as isize * self.row_stride * self.kernel.right_cell() as isize;
        Self { first: self.first.wrapping_offset(skipped), depth: terms.len(), ..self }
    }

    /// A block where it is. The last vector of each row may take in whatever follows, if that is
    /// inside the buffer.
    #[inline]
    pub fn in_place(kernel: &'a Microkernel, block: &Block<'a>, vectors: usize) -> Option<Self> {
        let (lines, inner) = (block.lines(), block.inner());
        let (depth, columns) = (inner.count(), lines.count());
        let first = block.address(lines.only()? + inner.only()?);
        let beyond = columns.wrapping_neg() & (kernel.lanes() - 1);
        let fits = block.width() == kernel.right_cell()
            && lines.stride() == 1
            && block.has_room_for(beyond);
        let (row_stride, panel_stride) = (inner.stride(), vectors * kernel.lanes());
        fits.then_some(Self {
            first,
            kernel,
            depth,
            columns,
            whole: columns / panel_stride,
            vectors,
            row_stride,
            panel_stride,
            lead: 0,
            data: PhantomData,
        })
    }

    /// Multiplies the next `height` of a block's `rows` by the panels from column `skipped` on, which
    /// is rounded down to a panel's first.
    #[inline(always)]
    pub fn multiply(
        &self,
        rows: &mut Rows,
        height: usize,
        skipped: usize,
        out: Accumulators,
        upcoming: &mut Upcoming,
    ) {
        let (kernel, left) = (self.kernel, rows.block);
        let (cell, lanes) = (kernel.cell(), kernel.lanes());
        assert!(left.width() == cell && left.inner().count() == self.depth);
        assert!(out.data.len() >= ((height - 1) * out.stride + self.columns) * cell);
        let mut call = Tiles {
            rows: rows.offsets.next_few::<MOST_ROWS>(height).map(|offset| left.address(offset)),
            segments: left.inner().list(),
            left_stride: left.inner().stride(),
            first_panel: self.first,
            panels: 0,
            right_stride: self.row_stride,
            panel_stride: self.panel_stride,
            left_step: 0,
            out_step: self.vectors * lanes,
            last_lanes: lanes,
            out: out.data.as_mut_ptr(),
            out_stride: out.stride,
            adds_to_out: out.are_started,
            upcoming,
            lead: self.lead,
        };

        let table = if rows.may_underflow { kernel.tiles_keeping_subnormals } else { kernel.tiles };
        let (width, first_out) = (self.vectors * lanes, call.out);
        let mut run = |panel: usize, column: usize, panels: usize, columns: usize| {
            let vectors = (columns + lanes - 1) >> lanes.ilog2();
            call.first_panel =
                self.first.wrapping_add((panel * self.panel_stride + column) * kernel.right_cell());
            call.out = first_out.wrapping_add((panel * width + column) * cell);
            (call.panels, call.last_lanes) = (panels, columns - (vectors - 1) * lanes);
            let tiles = table(height, vectors).expect("a tile fits the registers");
            // SAFETY: a block has all of its terms in each row. The constructors saw that the panels
            // have these vectors, and `out` has these columns. A microkernel suits the processor.
            unsafe { tiles(&mut call) }
        };
        let (whole, rest) = (self.whole, self.columns - self.whole * width);
        let first = if skipped == 0 { 0 } else { skipped / width };
        if first < whole {
            run(first, 0, whole - first, width);
        }
        // Tiles have no width between four vectors and eight.
        for columns in ranges(0..rest, 4 * lanes).filter(|_| first <= whole) {
            run(whole, columns.start, 1, columns.len());
        }
    }
}

/// The rows of a left block that have not been multiplied yet.
pub struct Rows<'a> {
    block: &'a Block<'a>,
    offsets: crate::block::Offsets<'a>,
    /// Whether the quickest microkernel might flush one of their numbers or sums to zero.
    pub may_underflow: bool,
}

impl<'a> Rows<'a> {
    #[inline]
    pub fn of(block: &'a Block<'a>) -> Self {
        Self { block, offsets: block.lines().offsets(), may_underflow: false }
    }
}

/// Rows of sums, `stride` cells apart.
pub struct Accumulators<'a> {
    pub data: &'a mut [u8],
    pub stride: usize,
    /// Whether they hold earlier passes' sums.
    pub are_started: bool,
}

/// Some small matrices, with the cells from one row to the next and from one matrix to the next.
pub struct Batch<T>(pub T, pub [usize; 2]);

impl<T: AsRef<[u8]>> Batch<T> {
    #[inline]
    fn has(&self, [count, rows, columns]: [usize; 3], cell: usize) -> bool {
        let Self(data, [row_stride, matrix_stride]) = self;
        let last = |count: usize, stride: &usize| count.saturating_sub(1).saturating_mul(*stride);
        let cells = [last(count, matrix_stride), last(rows, row_stride), columns];
        cells.into_iter().fold(0, usize::saturating_add) <= data.as_ref().len() / cell
    }
}

impl Microkernel {
    /// Multiplies so many matrices of one tile each, which are too small to pay for a call each.
    #[inline]
    pub fn multiply_tiles(
        &self,
        [left, right]: [Batch<&[u8]>; 2],
        (out, are_started): (Batch<&mut [u8]>, bool),
        [count, height, depth, vectors]: [usize; 4],
        upcoming: &mut Upcoming,
    ) {
        let (cell, columns) = (self.cell(), vectors * self.lanes());
        let tiles = (self.tiles)(height, vectors).expect("a tile fits the registers");
        assert!(left.has([count, height, depth], cell) && out.has([count, height, columns], cell));
        assert!(right.has([count, depth, columns], self.right_cell()));
        let (Batch(left, [left_row, left_step]), Batch(right, [right_row, panel_stride])) =
            (left, right);
        let Batch(out, [out_stride, out_step]) = out;
        let mut call = Tiles {
            rows: std::array::from_fn(|row| left.as_ptr().wrapping_add(row * left_row * cell)),
            segments: &[Segment { offset: 0, length: depth }],
            left_stride: 1,
            first_panel: right.as_ptr(),
            panels: count,
            right_stride: right_row as isize,
            panel_stride,
            left_step,
            out_step,
            last_lanes: self.lanes(),
            out: out.as_mut_ptr(),
            out_stride,
            adds_to_out: are_started,
            upcoming,
            lead: 0,
        };
        // SAFETY: all three have these matrices. A microkernel suits the processor.
        unsafe { tiles(&mut call) }
    }

    /// Multiplies blocks that each have one contiguous segment along the inner axis.
    pub fn multiply_by_dots(
        &self,
        left: &Block,
        right: &Block,
        out: Accumulators,
        prefetches: bool,
    ) {
        let (length, [rows, columns]) =
            (left.inner().count(), [left, right].map(|x| x.lines().count()));
        let first_term = |block: &Block| {
            let inner = block.inner();
            assert!(inner.stride() == 1 && inner.count() == length);
            inner.only().expect("one segment of terms")
        };
        assert!(left.width() == self.cell() && right.width() == self.right_cell());
        assert!(out.data.len() >= ((rows - 1) * out.stride + columns) * self.cell());
        let ((few, few_stride), (many, many_stride)) =
            match rows <= columns || self.right_cell() < self.cell() {
                true => ((left, out.stride), (right, 1)),
                false => ((right, 1), (left, out.stride)),
            };
        let addresses = |block: &Block| -> smallvec::SmallVec<[*const u8; 64]> {
            let first = first_term(block);
            block.lines().offsets().map(|line| block.address(line + first)).collect()
        };
        let (few, many) = (addresses(few), addresses(many));
        let most =
            (1..MOST_LINES).rfind(|&count| (self.dots)(count).is_some()).expect("it has dots");
        let size = few.len().div_ceil(few.len().div_ceil(most));
        let (_, together) = (self.dots)(size).expect("it has dots of fewer lines");

        // The lines of one call are far apart, since memory is quickest when several long stretches
        // are read side by side.
        let (apart, first_out) = (many.len().div_ceil(together), out.data.as_mut_ptr());
        let mut call = Dots {
            few: [few[0]; MOST_LINES],
            many: [many[0]; MOST_LINES],
            length,
            out: first_out,
            few_stride,
            places: [0; MOST_LINES],
            kept: 0,
            adds_to_out: out.are_started,
            prefetches,
        };
        for first in 0..apart {
            call.kept = 0;
            for line in (first..many.len()).step_by(apart) {
                (call.many[call.kept], call.places[call.kept]) = (many[line], line * many_stride);
                call.kept += 1;
            }
            for Range { start, end } in ranges(0..few.len(), size) {
                let (dots, taken) = (self.dots)(end - start).expect("it has dots of fewer lines");
                assert!(taken >= call.kept);
                call.few[..end - start].copy_from_slice(&few[start..end]);
                call.out = first_out.wrapping_add(start * few_stride * self.cell());
                // SAFETY: every address is that of a block's line, which has `length` cells, and
                // `out` has a place for each pair. A microkernel suits the processor.
                unsafe { dots(&call) }
            }
        }
    }
}
