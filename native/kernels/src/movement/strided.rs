//! Reads any stretch of a strided array in row-major order.
#![allow(unsafe_code)]

use crate::number::match_width;
use crate::with_simd;
use bytemuck::{Pod, cast_slice_mut};
use ndarray::ArrayViewD;
use rexla_tensor::Layout;

/// An array of elements of any width: a view of bytes whose last axis spans one element.
pub struct Strided<'a> {
    view: ArrayViewD<'a, u8>,
    count: usize,
}

/// A stretch of elements that needs no copy.
pub enum Run<'a> {
    Contiguous(&'a [u8]),
    /// One element, over and over.
    Repeated(&'a [u8]),
}

impl<'a> Strided<'a> {
    /// Panics if the layout reaches outside `data`.
    pub fn new(data: &'a [u8], layout: &Layout, width: usize) -> Self {
        let mut bytes = layout.clone();
        while bytes.dims.len() < 2 {
            bytes.dims.insert(0, 1);
            bytes.strides.insert(0, 0);
        }
        bytes.offset *= width;
        bytes.strides.iter_mut().for_each(|stride| *stride *= width as isize);
        bytes.dims.push(width);
        bytes.strides.push(1);
        Self { view: bytes.view(data), count: layout.count() }
    }

    /// The `length` elements from `start`, if they lie along the last axis in a simple way.
    pub fn run(&self, start: usize, length: usize) -> Option<Run<'a>> {
        assert!(start < self.count);
        let (&[.., columns, width], &[.., stride, _]) = (self.view.shape(), self.view.strides())
        else {
            unreachable!("the view has at least three axes")
        };
        if length > columns || (stride != 0 && stride != width as isize) {
            return None;
        }
        let (first, _, column) = self.locate(start);
        // SAFETY: `first` is an element of the view, and `bytes` covers either it alone or the
        // elements that follow it without gaps in the same row.
        let bytes = |count| unsafe { std::slice::from_raw_parts(first, count * width) };
        (column + length <= columns).then(|| {
            if stride == 0 { Run::Repeated(bytes(1)) } else { Run::Contiguous(bytes(length)) }
        })
    }

    /// Fills `out` with the elements from `start` on.
    pub fn read(&self, start: usize, out: &mut [u8]) {
        match_width!(self.view.shape()[self.view.ndim() - 1], T => {
            let out = cast_slice_mut::<_, T>(out);
            assert!(start <= self.count && out.len() <= self.count - start);
            with_simd!(_ => self.read_as(start, out))
        })
    }

    /// `T` is as wide as an element, and all the elements asked for exist.
    #[inline(always)]
    fn read_as<T: Pod>(&self, mut start: usize, mut out: &mut [T]) {
        let (&[.., rows, columns, _], &[.., row_stride, stride, _]) =
            (self.view.shape(), self.view.strides())
        else {
            unreachable!("the view has at least three axes")
        };
        while !out.is_empty() {
            let (mut first, row, mut column) = self.locate(start);
            for _ in row..rows {
                let length = (columns - column).min(out.len());
                let Some(part) = out.split_off_mut(..length).filter(|_| length > 0) else { return };
                // SAFETY: `first` is at `column` of an existing row, which has `length` more.
                unsafe { read_row(first, stride, part) };
                first = first.wrapping_offset(row_stride - column as isize * stride);
                (start, column) = (start + length, 0);
            }
        }
    }

    /// The address, row and column of an existing element.
    #[inline(always)]
    fn locate(&self, index: usize) -> (*const u8, usize, usize) {
        let (dims, strides) = (self.view.shape(), self.view.strides());
        let last = dims.len() - 2;
        let (mut rest, column) = (index / dims[last], index % dims[last]);
        let (mut offset, mut row) = (column as isize * strides[last], rest);
        for axis in (1..last).rev() {
            let position = rest % dims[axis];
            row = if axis == last - 1 { position } else { row };
            (offset, rest) = (offset + position as isize * strides[axis], rest / dims[axis]);
        }
        (self.view.as_ptr().wrapping_offset(offset + rest as isize * strides[0]), row, column)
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
    } else {
        for (index, out) in (0..).zip(out) {
            *out = element(index, stride);
        }
    }
}
