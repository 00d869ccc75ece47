//! Where the elements of an array sit in a buffer. Transposes, broadcasts, slices, reversals
//! and most reshapes change only this.

use crate::Dims;
use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use smallvec::{SmallVec, smallvec};

/// Element `[i, j, ..]` sits at `offset + i * strides[0] + j * strides[1] + ..`, in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub offset: usize,
    pub dims: Dims,
    pub strides: SmallVec<[isize; 4]>,
}

impl Layout {
    /// Row-major, with no gaps.
    pub fn dense(dims: &[usize]) -> Self {
        let mut strides: SmallVec<_> = smallvec![1; dims.len()];
        for axis in (1..dims.len()).rev() {
            strides[axis - 1] = strides[axis] * dims[axis] as isize;
        }
        Self { offset: 0, dims: Dims::from_slice(dims), strides }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    /// Keeps the given axes, in the given order: a transpose when it lists them all.
    pub fn select_axes(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let (dims, strides) = axes.into_iter().map(|a| (self.dims[a], self.strides[a])).unzip();
        Self { offset: self.offset, dims, strides }
    }

    /// Axis `i` lands on `axes[i]` of `dims`; everything else repeats.
    pub fn broadcast(&self, dims: &[usize], axes: &[usize]) -> Self {
        let mut strides: SmallVec<_> = smallvec![0; dims.len()];
        for (from, &to) in axes.iter().enumerate().filter(|&(from, _)| self.dims[from] != 1) {
            strides[to] = self.strides[from];
        }
        Self { offset: self.offset, dims: Dims::from_slice(dims), strides }
    }

    /// The block of size `dims` at `starts` that takes every `steps`-th element.
    pub fn slice(&self, starts: &[usize], dims: &[usize], steps: &[usize]) -> Self {
        let mut sliced = self.window(starts, dims);
        for (axis, &step) in steps.iter().enumerate().filter(|&(axis, _)| dims[axis] > 1) {
            sliced.strides[axis] *= step as isize;
        }
        sliced
    }

    /// The block of size `dims` at `starts`.
    pub fn window(&self, starts: &[usize], dims: &[usize]) -> Self {
        let shift: isize = starts.iter().zip(&self.strides).map(|(&i, s)| i as isize * s).sum();
        Self {
            offset: self.offset.wrapping_add_signed(shift),
            dims: Dims::from_slice(dims),
            strides: self.strides.clone(),
        }
    }

    /// Each element of a sliding window, at each of the window's places. `dims` holds the
    /// window's sizes and then the number of places along each axis.
    pub fn sliding(&self, dims: &[usize], dilations: &[usize], steps: &[usize]) -> Self {
        let twice = self.select_axes((0..self.dims.len()).chain(0..self.dims.len()));
        twice.slice(&[], dims, &[dilations, steps].concat())
    }

    pub fn reverse(&self, axes: &[usize]) -> Self {
        let mut reversed = self.clone();
        for &axis in axes {
            let last = self.dims[axis].saturating_sub(1) as isize;
            reversed.offset = reversed.offset.wrapping_add_signed(last * self.strides[axis]);
            reversed.strides[axis] = -self.strides[axis];
        }
        reversed
    }

    /// The same elements in the same order under `dims`, if strides can express that.
    pub fn reshape(&self, dims: &[usize]) -> Option<Self> {
        let mut runs = self.collapsed();
        let mut strides: SmallVec<_> = smallvec![0; dims.len()];
        let (mut left, mut stride) = (1, 0);
        for (axis, &size) in dims.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
            if left == 1 {
                (left, stride) = (runs.dims.pop()?, runs.strides.pop()?);
            }
            if size == 0 || left % size != 0 {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size as isize);
        }
        Some(Self { offset: self.offset, dims: Dims::from_slice(dims), strides })
    }

    /// The same elements in the same order, in as few axes as can be, but at least one.
    pub fn collapsed(&self) -> Self {
        let mut runs = Self { offset: self.offset, dims: smallvec![], strides: smallvec![] };
        for (&size, &stride) in self.dims.iter().zip(&self.strides).filter(|&(&size, _)| size != 1)
        {
            match (runs.dims.last_mut(), runs.strides.last_mut()) {
                (Some(outer_size), Some(outer)) if *outer == stride * size as isize => {
                    (*outer_size, *outer) = (*outer_size * size, stride);
                }
                _ => {
                    runs.dims.push(size);
                    runs.strides.push(stride);
                }
            }
        }
        if runs.dims.is_empty() { Self { offset: self.offset, ..Self::dense(&[1]) } } else { runs }
    }

    /// The same elements in the same order, as an array of these sizes whose axes are each a collapsed
    /// layout. The first has the offset. Gives nothing if one of them would end inside a run.
    pub fn split<const N: usize>(&self, sizes: [usize; N]) -> Option<[Self; N]> {
        let mut runs = self.collapsed();
        let mut axes = std::array::from_fn(|_| Self::dense(&[]));
        for (axis, mut size) in axes.iter_mut().zip(sizes).rev() {
            while size > 1 {
                let (length, stride) = (runs.dims.pop()?, runs.strides.pop()?);
                let taken = length.min(size);
                if taken == 0 || length.max(size) % taken != 0 {
                    return None;
                } else if taken < length {
                    runs.dims.push(length / taken);
                    runs.strides.push(stride * taken as isize);
                }
                axis.dims.insert(0, taken);
                axis.strides.insert(0, stride);
                size /= taken;
            }
            *axis = axis.collapsed();
        }
        axes[0].offset = self.offset;
        Some(axes)
    }

    /// Whether the elements follow one another in memory.
    pub fn is_contiguous(&self) -> bool {
        *self.collapsed().strides == [1]
    }

    /// Where the element that comes `index`-th in row-major order sits.
    #[inline]
    pub fn offset_of(&self, mut index: usize) -> usize {
        let mut offset = self.offset;
        for (&size, &stride) in self.dims.iter().zip(&self.strides).rev() {
            offset = offset.wrapping_add_signed((index % size) as isize * stride);
            index /= size;
        }
        offset
    }

    /// Whether every element sits among the first `count`.
    #[inline]
    pub fn fits(&self, count: usize) -> bool {
        let (mut lowest, mut highest) = (self.offset as i128, self.offset as i128);
        for (&size, &stride) in self.dims.iter().zip(&self.strides) {
            let span = (size as i128 - 1) * stride as i128;
            (lowest, highest) = (lowest + span.min(0), highest + span.max(0));
        }
        self.dims.contains(&0) || lowest >= 0 && highest < count as i128
    }

    /// Panics if the layout reaches outside `data`.
    pub fn view<'a, T>(&self, data: &'a [T]) -> ArrayViewD<'a, T> {
        ArrayViewD::from_shape(self.stride_shape(), &data[self.lowest_offset()..])
            .expect("a layout stays inside its buffer")
    }

    /// Panics if the layout reaches outside `data` or repeats an element.
    pub fn view_mut<'a, T>(&self, data: &'a mut [T]) -> ArrayViewMutD<'a, T> {
        ArrayViewMutD::from_shape(self.stride_shape(), &mut data[self.lowest_offset()..])
            .expect("a layout stays inside its buffer")
    }

    fn stride_shape(&self) -> StrideShape<IxDyn> {
        // ndarray takes negative strides in two's complement.
        IxDyn(&self.dims).strides(IxDyn(bytemuck::cast_slice(&self.strides)))
    }

    fn lowest_offset(&self) -> usize {
        let spans = self.dims.iter().zip(&self.strides);
        let below = spans.map(|(&size, &stride)| size.saturating_sub(1) as isize * stride.min(0));
        self.offset.wrapping_add_signed(below.sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elements(layout: &Layout) -> Vec<usize> {
        let data: Vec<usize> = (0..24).collect();
        let viewed: Vec<usize> = layout.view(&data).iter().copied().collect();
        let located: Vec<usize> = (0..layout.count()).map(|i| layout.offset_of(i)).collect();
        assert_eq!(viewed, located);
        viewed
    }

    #[test]
    fn views_compose() {
        let matrix = Layout::dense(&[4, 6]);
        let corner = matrix.slice(&[1, 1], &[2, 3], &[2, 2]);
        assert_eq!(elements(&corner), [7, 9, 11, 19, 21, 23]);
        assert_eq!(elements(&corner.select_axes([1, 0])), [7, 19, 9, 21, 11, 23]);
        assert_eq!(elements(&corner.reverse(&[1])), [11, 9, 7, 23, 21, 19]);
        assert_eq!(elements(&Layout::dense(&[2]).broadcast(&[2, 2], &[0])), [0, 0, 1, 1]);
    }

    #[test]
    fn a_split_keeps_several_strides_in_an_axis() {
        let layout = Layout::dense(&[2, 3, 4]).select_axes([1, 0, 2]).reverse(&[0]);
        let [rows, columns] = layout.split([6, 4]).unwrap();
        assert_eq!(
            (elements(&rows), elements(&columns)),
            (vec![8, 20, 4, 16, 0, 12], vec![0, 1, 2, 3])
        );
        assert_eq!(layout.split([4, 6]), None);
    }

    #[test]
    fn a_reshape_splits_any_axis_but_merges_only_neighbours_in_memory() {
        let transposed = Layout::dense(&[4, 6]).select_axes([1, 0]);
        assert_eq!(elements(&transposed.reshape(&[2, 3, 1, 4]).unwrap()), elements(&transposed));
        assert_eq!(transposed.reshape(&[24]), None);
        assert!(Layout::dense(&[4, 6]).reshape(&[3, 8]).unwrap().is_contiguous());
    }
}
