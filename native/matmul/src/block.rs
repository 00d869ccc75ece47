//! A part of one matrix of an operand, in memory.
//!
//! Its *lines* are the rows of a left operand, or the columns of a right one. Along either axis it
//! is a list of evenly strided segments. A plain matrix has one each way. The patches of an image have
//! one for each row of places, and one for each row of the window.

use rexla_tensor::Layout;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Offsets count elements.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub offset: isize,
    pub length: usize,
}

/// Where the elements along one axis are. There is at least one.
#[derive(Clone, Debug)]
pub struct Segments {
    list: SmallVec<[Segment; 4]>,
    stride: isize,
    count: usize,
    /// The least and the greatest offset.
    extremes: [isize; 2],
}

impl Segments {
    #[inline]
    pub fn even(offset: isize, count: usize, stride: isize) -> Self {
        let last = offset + (count - 1) as isize * stride;
        let extremes = [offset.min(last), offset.max(last)];
        Self { list: smallvec![Segment { offset, length: count }], stride, count, extremes }
    }

    /// A range of the elements of a collapsed layout.
    #[inline]
    pub fn of(axis: &Layout, range: Range<usize>) -> Self {
        match *axis.strides {
            [stride] => Self::even(range.start as isize * stride, range.len(), stride),
            _ => Self::of_several_axes(axis, range),
        }
    }

    fn of_several_axes(axis: &Layout, range: Range<usize>) -> Self {
        let last = axis.dims.len() - 1;
        let (size, stride) = (axis.dims[last], axis.strides[last]);
        let (mut list, mut start) = (SmallVec::new(), range.start);
        let (mut least, mut greatest) = (isize::MAX, isize::MIN);
        while start < range.end {
            let length = (size - start % size).min(range.end - start);
            let offset = axis.offset_of(start) as isize;
            let end = offset + (length - 1) as isize * stride;
            (least, greatest) = (least.min(offset.min(end)), greatest.max(offset.max(end)));
            list.push(Segment { offset, length });
            start += length;
        }
        Self { list, stride, count: range.len(), extremes: [least, greatest] }
    }

    /// The lines of a block that has been packed into panels of this `width` and `depth`.
    pub fn in_panels(count: usize, width: usize, depth: usize) -> Self {
        let segment = |lines: Range<usize>| Segment {
            offset: (lines.start * depth) as isize,
            length: lines.len(),
        };
        let list: SmallVec<[Segment; 4]> = ranges(0..count, width).map(segment).collect();
        let last = list[list.len() - 1];
        Self { list, stride: 1, count, extremes: [0, last.offset + last.length as isize - 1] }
    }

    /// The same memory, with each element seen as two of half the width. They must be contiguous.
    pub fn halved(&self) -> Self {
        assert_eq!(self.stride, 1);
        let halve =
            |segment: &Segment| Segment { offset: 2 * segment.offset, length: 2 * segment.length };
        let extremes = [2 * self.extremes[0], 2 * self.extremes[1] + 1];
        Self {
            list: self.list.iter().map(halve).collect(),
            stride: 1,
            count: 2 * self.count,
            extremes,
        }
    }

    /// The first halves of these elements.
    pub fn first_halves(&self) -> Self {
        let list = self
            .list
            .iter()
            .map(|segment| Segment { offset: 2 * segment.offset, ..*segment })
            .collect();
        let extremes = self.extremes.map(|offset| 2 * offset);
        Self { list, stride: 2 * self.stride, count: self.count, extremes }
    }

    #[inline]
    pub fn list(&self) -> &[Segment] {
        &self.list
    }

    /// Each segment, after the number of elements before it.
    #[inline]
    pub fn placed(&self) -> impl Iterator<Item = (usize, Segment)> {
        self.list.iter().scan(0, |before, &segment| {
            Some((std::mem::replace(before, *before + segment.length), segment))
        })
    }

    #[inline]
    pub fn offsets(&self) -> Offsets<'_> {
        let (&segment, later) = self.list.split_first().expect("an axis has a segment");
        Offsets { segment, later, stride: self.stride }
    }

    #[inline]
    pub fn stride(&self) -> isize {
        self.stride
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The first offset, if there is only one segment.
    #[inline]
    pub fn only(&self) -> Option<isize> {
        if let [segment] = *self.list { Some(segment.offset) } else { None }
    }
}

pub struct Offsets<'a> {
    segment: Segment,
    later: &'a [Segment],
    stride: isize,
}

impl Offsets<'_> {
    /// Takes the next `count`, which must be there. The rest of the array is padding.
    #[inline(always)]
    pub fn next_few<const N: usize>(&mut self, count: usize) -> [isize; N] {
        let Segment { offset, length } = self.segment;
        if count > length {
            let mut next = || self.next().expect("that many are left");
            return std::array::from_fn(|at| if at < count { next() } else { 0 });
        }
        self.segment =
            Segment { offset: offset + count as isize * self.stride, length: length - count };
        std::array::from_fn(|at| offset.wrapping_add(self.stride.wrapping_mul(at as isize)))
    }
}

impl Iterator for Offsets<'_> {
    type Item = isize;

    #[inline]
    fn next(&mut self) -> Option<isize> {
        if self.segment.length == 0 {
            self.segment = *self.later.split_off_first()?;
        }
        let offset = self.segment.offset;
        self.segment = Segment { offset: offset + self.stride, length: self.segment.length - 1 };
        Some(offset)
    }
}

/// Each element is at `origin`, plus its line's offset, plus its offset along the inner axis. All of
/// them are inside `data`, which the microkernels rely on.
pub struct Block<'a> {
    data: &'a [u8],
    width: usize,
    origin: isize,
    lines: Segments,
    inner: Segments,
}

impl<'a> Block<'a> {
    /// Panics if an element, of `width` bytes, is outside `data`.
    #[inline]
    pub fn new(
        data: &'a [u8],
        width: usize,
        origin: isize,
        lines: Segments,
        inner: Segments,
    ) -> Self {
        let block = Self { data, width, origin, lines, inner };
        let least = origin + block.lines.extremes[0] + block.inner.extremes[0];
        assert!(least >= 0 && block.has_room_for(0), "a block stays inside its buffer");
        block
    }

    /// Lines that follow one another.
    #[inline]
    pub fn dense(data: &'a [u8], width: usize, lines: usize, inner: usize) -> Self {
        Self::new(
            data,
            width,
            0,
            Segments::even(0, lines, inner as isize),
            Segments::even(0, inner, 1),
        )
    }

    /// Whether so many elements after each of its own are inside the buffer too.
    #[inline]
    pub fn has_room_for(&self, more: usize) -> bool {
        let greatest = self.origin + self.lines.extremes[1] + self.inner.extremes[1];
        (greatest as usize + more + 1) * self.width <= self.data.len()
    }

    /// With its lines and its inner axis exchanged.
    pub fn transposed(&self) -> Self {
        Self { lines: self.inner.clone(), inner: self.lines.clone(), ..*self }
    }

    /// Complex numbers as their parts, along the inner axis.
    pub fn parts(&self) -> Self {
        let (lines, inner) = (self.lines.first_halves(), self.inner.halved());
        Self::new(self.data, self.width / 2, 2 * self.origin, lines, inner)
    }

    #[inline]
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline]
    pub fn origin(&self) -> isize {
        self.origin
    }

    #[inline]
    pub fn lines(&self) -> &Segments {
        &self.lines
    }

    #[inline]
    pub fn inner(&self) -> &Segments {
        &self.inner
    }

    #[inline]
    pub fn address(&self, offset: isize) -> *const u8 {
        self.data.as_ptr().wrapping_offset((self.origin + offset) * self.width as isize)
    }
}

/// Consecutive ranges of at most `size` that cover `all`.
#[inline]
pub fn ranges(all: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let after = move |start: usize| (start < all.end).then(|| start..all.end.min(start + size));
    std::iter::successors(after(all.start), move |last| after(last.end))
}
