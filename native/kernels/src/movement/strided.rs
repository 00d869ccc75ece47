//! Reads any stretch of a strided array in row-major order.
#![allow(unsafe_code)]

use crate::number::match_width;
use crate::with_simd;
use bytemuck::{Pod, cast_slice_mut};
use rexla_tensor::Layout;

/// An array of elements of any width. Unlike an ndarray view, it takes nanoseconds to make.
pub struct Strided<'a> {
    data: &'a [u8],
    layout: &'a Layout,
    width: usize,
    count: usize,
}

impl<'a> Strided<'a> {
    /// Panics if the layout has no axes, or reaches outside `data`.
    pub fn new(data: &'a [u8], layout: &'a Layout, width: usize) -> Self {
        assert!(!layout.dims.is_empty() && layout.fits(data.len() / width));
        Self { data, layout, width, count: layout.count() }
    }

    /// Fills `out` with the elements from `start` on.
    pub fn read(&self, start: usize, out: &mut [u8]) {
        match_width!(self.width, T => {
            let out = cast_slice_mut::<_, T>(out);
            assert!(start <= self.count && out.len() <= self.count - start);
            with_simd!(_ => self.read_as(start, out))
        })
    }

    /// `T` is as wide as an element, and all the elements asked for exist.
    #[inline(always)]
    fn read_as<T: Pod>(&self, mut start: usize, mut out: &mut [T]) {
        let ((rows, row_stride), (columns, stride)) =
            (self.axis_from_end(2), self.axis_from_end(1));
        while !out.is_empty() {
            let (first, row, mut column) = self.locate(start);
            let mut first = self.data.as_ptr().wrapping_add(first);
            let length = ((rows - row) * columns - column).min(out.len());
            let plane = out.split_off_mut(..length).expect("that many are left");
            // A row that repeats is read once, and then doubled.
            let distinct =
                if row_stride == 0 && column == 0 { columns.min(length) } else { length };
            let mut done = 0;
            while done < distinct {
                let part = &mut plane[done..distinct.min(done + columns - column)];
                // SAFETY: `first` is at `column` of an existing row, which has that many more, and
                // `new` saw that every element is inside the data.
                unsafe { read_row(first, stride, part) };
                first = first.wrapping_offset(row_stride - column as isize * stride);
                (done, column) = (done + part.len(), 0);
            }
            while done < length {
                plane.copy_within(..done.min(length - done), done);
                done *= 2;
            }
            start += length;
        }
    }

    /// Its size, and its stride in bytes. Axes before the first have one element.
    #[inline(always)]
    fn axis_from_end(&self, back: usize) -> (usize, isize) {
        let Layout { dims, strides, .. } = self.layout;
        dims.len()
            .checked_sub(back)
            .map_or((1, 0), |axis| (dims[axis], strides[axis] * self.width as isize))
    }

    /// The offset in bytes, row and column of an existing element.
    #[inline(always)]
    fn locate(&self, mut index: usize) -> (usize, usize, usize) {
        let (dims, strides) = (&self.layout.dims[..], &self.layout.strides[..]);
        let (mut offset, mut row, mut column) = (self.layout.offset as isize, 0, 0);
        for axis in (0..dims.len()).rev() {
            let position = if axis == 0 { index } else { index % dims[axis] };
            index = if axis == 0 { 0 } else { index / dims[axis] };
            offset += position as isize * strides[axis];
            match dims.len() - axis {
                1 => column = position,
                2 => row = position,
                _ => {}
            }
        }
        (offset as usize * self.width, row, column)
    }
}

/// # Safety
/// `out.len()` elements, at least one, must be readable `stride` bytes apart from `first` on.
#[inline(always)]
unsafe fn read_row<T: Pod>(first: *const u8, stride: isize, out: &mut [T]) {
    // SAFETY: every index used below is less than `out.len()`.
    let element =
        |index: isize, stride| unsafe { first.offset(index * stride).cast::<T>().read_unaligned() };
    if stride == 0 {
        out.fill(element(0, 0));
    } else if stride == size_of::<T>() as isize {
        for (index, out) in (0..).zip(out) {
            *out = element(index, size_of::<T>() as isize);
        }
    } else if stride == 2 * size_of::<T>() as isize {
        for (index, out) in (0..).zip(out) {
            *out = element(index, 2 * size_of::<T>() as isize);
        }
    } else {
        for (index, out) in (0..).zip(out) {
            *out = element(index, stride);
        }
    }
}
