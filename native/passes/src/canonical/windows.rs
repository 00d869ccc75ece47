//! Takes a reduction over overlapping windows apart, so that neighbours share their work.
//!
//! A window over several axes is one over each in turn. A long one is a short window, and then a
//! window over every so many of those results, which takes time in the logarithm of its length.

use super::Canonicalizer;
use crate::rewrite::Rewrite;
use rexla_hlo::{BinaryOp, Id, Op, Result, Window, other_axes};
use rexla_tensor::Dims;
use smallvec::smallvec;

/// Writing a result and reading it again costs about as much as combining so many elements.
const PASS: usize = 8;
const SHORT_WINDOW: usize = 8;
/// Windows this far apart along the rows are each read as a row of their own.
const FAR_APART: usize = 9;

impl Canonicalizer {
    /// Gives nothing if `x` is not such windows, or if they are best reduced as they are.
    pub(super) fn reduce_windows(
        &mut self,
        x: Id,
        combiner: BinaryOp,
        axes: &[usize],
    ) -> Result<Option<Id>> {
        let view =
            if let Op::Convert(_) = self.graph[x].op { self.graph[x].operands[0] } else { x };
        let Op::Windows(window) = self.graph[view].op.clone() else { return Ok(None) };
        let (rank, source) = (window.sizes.len(), self.graph[view].operands[0]);
        let long: Dims = (0..rank).filter(|&axis| window.sizes[axis] > 1).collect();
        let (true, Some(&axis)) = (axes.iter().copied().eq(0..rank), long.first()) else {
            return Ok(None);
        };
        let source = self.convert(source, self.array(x).dtype)?;
        let (size, stride, last) = (window.sizes[axis], window.strides[axis], long[long.len() - 1]);
        let is_rows = window.sizes[last].min(window.strides[last]) >= FAR_APART
            && window.dilations[last] == 1
            && self.array(source).dims[last + 1..].iter().all(|&size| size == 1);

        if long.len() > 1 {
            let others = |of: &Dims| other_axes(rank, &[axis]).iter().map(|&a| of[a]).product();
            let (spread, rest): (usize, usize) = (others(&window.strides), others(&window.sizes));
            if !is_rows && (size + PASS).saturating_mul(spread) >= (size - 1).saturating_mul(rest) {
                return Ok(None);
            }
            let first = along(rank, axis, [size, stride, window.dilations[axis]]);
            let mut second = *window;
            (second.sizes[axis], second.strides[axis]) = (1, 1);
            let partial = self.slide(source, first, combiner)?;
            self.slide(partial, second, combiner).map(Some)
        } else if (SHORT_WINDOW + PASS).saturating_mul(stride) < size / 2
            && self.array(x).dims[rank + axis] >= SHORT_WINDOW
        {
            self.in_two_levels(source, *window, axis, combiner).map(Some)
        } else if is_rows {
            let windows = self.emit(Op::Windows(window), &[source])?;
            let order = other_axes(2 * rank, &[axis]).into_iter().chain([axis]);
            let rows = self.transpose(windows, order)?;
            let sums =
                self.emit(Op::Reduce { combiner, axes: smallvec![2 * rank - 1] }, &[rows])?;
            self.reshape(sums, &self.array(x).dims[rank..]).map(Some)
        } else {
            Ok(None)
        }
    }

    fn in_two_levels(
        &mut self,
        x: Id,
        window: Window,
        axis: usize,
        combiner: BinaryOp,
    ) -> Result<Id> {
        let (size, dilation, dims) =
            (window.sizes[axis], window.dilations[axis], self.array(x).dims);
        let rest = size % SHORT_WINDOW;
        let mut range = |start: usize, end: usize| {
            let (mut starts, mut limits): (Dims, Dims) = (smallvec![0; dims.len()], dims.clone());
            (starts[axis], limits[axis]) = (start, end);
            self.emit(Op::Slice { starts, limits, strides: smallvec![1; dims.len()] }, &[x])
        };
        let head = range(0, dims[axis] - rest * dilation)?;
        let tail = range((size - rest.max(1)) * dilation, dims[axis])?;

        let short =
            self.slide(head, along(dims.len(), axis, [SHORT_WINDOW, 1, dilation]), combiner)?;
        let (mut of_short, mut of_rest) = (window.clone(), window);
        (of_short.sizes[axis], of_short.dilations[axis]) =
            (size / SHORT_WINDOW, dilation * SHORT_WINDOW);
        let whole = self.slide(short, of_short, combiner)?;
        if rest == 0 {
            return Ok(whole);
        }
        of_rest.sizes[axis] = rest;
        let rest = self.slide(tail, of_rest, combiner)?;
        self.emit(Op::Binary(combiner), &[whole, rest])
    }

    fn slide(&mut self, x: Id, window: Window, combiner: BinaryOp) -> Result<Id> {
        let axes = (0..window.sizes.len()).collect();
        let windows = self.emit(Op::Windows(Box::new(window)), &[x])?;
        self.emit(Op::Reduce { combiner, axes }, &[windows])
    }
}

/// A window along one axis, of this size, stride and dilation.
fn along(rank: usize, axis: usize, values: [usize; 3]) -> Window {
    let [sizes, strides, dilations] =
        values.map(|value| (0..rank).map(|own| if own == axis { value } else { 1 }).collect());
    Window { sizes, strides, dilations }
}
