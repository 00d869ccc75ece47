//! Moving elements, mostly along one axis at a time.

use crate::{Value, expect};
use rexla_hlo::{GatherAxes, Op, Padding, other_axes};
use rexla_tensor::Dims;
use smallvec::smallvec;

impl<'a> Value<'a> {
    /// The size of an axis, or 0 if there is none such.
    pub fn size(self, axis: usize) -> usize {
        self.dims().get(axis).copied().unwrap_or(0)
    }

    /// The number of the axis that is `back` from the end: 1 is the last.
    pub fn axis_from_end(self, back: usize) -> usize {
        self.rank().saturating_sub(back)
    }

    pub fn reshape(self, dims: &[usize]) -> Self {
        if *self.dims() == *dims { self } else { self.apply(Op::Reshape(dims.into())) }
    }

    pub fn flatten(self) -> Self {
        self.reshape(&[self.array().count()])
    }

    /// With a new axis of size 1.
    pub fn with_axis(self, axis: usize) -> Self {
        let mut dims = self.dims();
        dims.insert(axis.min(dims.len()), 1);
        self.reshape(&dims)
    }

    /// Without an axis of size 1.
    pub fn without_axis(self, axis: usize) -> Self {
        self.reshape(&self.sizes(&other_axes(self.rank(), &[axis])))
    }

    pub fn sizes(self, axes: &[usize]) -> Dims {
        axes.iter().map(|&axis| self.size(axis)).collect()
    }

    pub fn transpose(self, order: impl IntoIterator<Item = usize>) -> Self {
        let order: Dims = order.into_iter().collect();
        if order.iter().copied().eq(0..self.rank()) {
            self
        } else {
            self.apply(Op::Transpose(order))
        }
    }

    pub fn swap_axes(self, a: usize, b: usize) -> Self {
        let swapped = |axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        };
        self.transpose((0..self.rank()).map(swapped))
    }

    /// Repeats a scalar, or the axes of size 1 of an array, to fill `dims`.
    pub fn stretch(self, dims: &[usize]) -> Self {
        self.broadcast(dims, &(0..self.rank()).collect::<Dims>())
    }

    pub fn broadcast(self, dims: &[usize], axes: &[usize]) -> Self {
        let is_already = *self.dims() == *dims && axes.iter().copied().eq(0..dims.len());
        if is_already {
            self
        } else {
            self.apply(Op::Broadcast { dims: dims.into(), axes: axes.into() })
        }
    }

    pub fn block(self, starts: &[usize], sizes: &[usize]) -> Self {
        let limits = starts.iter().zip(sizes).map(|(start, size)| start.saturating_add(*size));
        let (limits, strides) = (limits.collect(), smallvec![1; starts.len()]);
        self.apply(Op::Slice { starts: starts.into(), limits, strides })
    }

    pub fn slice_along(self, axis: usize, start: usize, size: usize) -> Self {
        let starts: Dims = (0..self.rank()).map(|a| if a == axis { start } else { 0 }).collect();
        self.block(&starts, &self.dims_with(axis, size))
    }

    /// Pads the end of an axis with zeros, or crops it.
    pub fn resize_along(self, axis: usize, size: usize) -> Self {
        let high = |a| if a == axis { size.wrapping_sub(self.size(axis)) as isize } else { 0 };
        let padding = (0..self.rank()).map(|a| Padding::from((0, high(a), 0))).collect();
        self.draft.add(Op::Pad(padding), &[self, self.like(0)])
    }

    pub fn join(self, other: Self, axis: usize) -> Self {
        self.draft.add(Op::Concatenate(axis), &[self, other])
    }

    /// The slice of thickness 1 at a scalar position along `axis`.
    pub fn at(self, axis: usize, position: Self) -> Self {
        let operands = [vec![self], self.starts(axis, position)].concat();
        self.draft.add(Op::DynamicSlice(self.dims_with(axis, 1)), &operands)
    }

    pub fn with_slice_at(self, axis: usize, position: Self, slice: Self) -> Self {
        let operands = [vec![self, slice], self.starts(axis, position)].concat();
        self.draft.add(Op::DynamicUpdateSlice, &operands)
    }

    /// The slices at a vector of positions along `axis`.
    pub fn take(self, axis: usize, positions: Self) -> Self {
        let axes = GatherAxes {
            index_vector_dim: 1,
            slice_sizes: self.dims_with(axis, 1),
            offset_dims: other_axes(self.rank(), &[axis]),
            collapsed_slice_dims: smallvec![axis],
            start_index_map: smallvec![axis],
        };
        self.draft.add(Op::Gather(Box::new(axes)), &[self, positions])
    }

    /// From each lane along `axis`, the elements at that lane's own s64 `positions`.
    pub fn take_from_lanes(self, axis: usize, positions: Self) -> Self {
        expect!(self.draft, axis < self.rank(), "there is no axis {axis}");
        let step: usize = self.dims()[axis + 1..].iter().product();
        let lanes = [self.dims()[..axis].iter().product(), step];
        let [outer, inner] = [0, 1].map(|own| self.draft.positions(&lanes, own));
        let firsts = (outer * (step * self.size(axis)) + inner).reshape(&self.dims_with(axis, 1));
        self.flatten().take(0, (firsts + positions * step).flatten()).reshape(&positions.dims())
    }

    pub fn dims_with(self, axis: usize, size: usize) -> Dims {
        self.dims().iter().enumerate().map(|(a, &own)| if a == axis { size } else { own }).collect()
    }

    fn starts(self, axis: usize, position: Self) -> Vec<Self> {
        let zero = position.like(0);
        (0..self.rank()).map(|a| if a == axis { position } else { zero }).collect()
    }
}
