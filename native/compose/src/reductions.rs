//! Reductions and scatters that take a computation. One that only adds, multiplies or the like
//! becomes the op that has a kernel.

use crate::{Draft, Value, expect};
use rexla_hlo::{
    BinaryOp, Computation, DotAxes, Id, Op, Padding, Region, ScaledDot, ScatterAxes, Window,
};
use rexla_tensor::{DType, Dims};
use smallvec::smallvec;
use std::sync::Arc;

/// A window over a padded array.
pub struct Sliding {
    pub window: Window,
    pub padding: Vec<Padding>,
}

impl Draft {
    /// `operands` are arrays, then an initial scalar for each.
    pub fn reduce<'a>(
        &'a self,
        operands: &[Value<'a>],
        step: &Region,
        axes: &[usize],
    ) -> Value<'a> {
        let general =
            self.add_with_regions(Op::Fold(axes.into()), operands, vec![Arc::clone(step)]);
        let (arrays, initial) = operands.split_at(operands.len() / 2);
        let Some(combiners) = combiners(step) else { return general };
        let results = arrays.iter().zip(initial).zip(combiners).map(|((x, initial), combiner)| {
            let reduced = x.reduce(combiner, axes);
            match initial.known() == combiner.identity(x.dtype()) {
                true => reduced,
                false => initial.binary(combiner, reduced),
            }
        });
        self.packed_like(step.result_shape(), &Vec::from_iter(results))
    }

    /// As [`reduce`](Self::reduce), at each place of a window. Padding holds the initial values.
    pub fn reduce_windows<'a>(
        &'a self,
        operands: &[Value<'a>],
        step: &Region,
        sliding: &Sliding,
    ) -> Value<'a> {
        let (arrays, initial) = operands.split_at(operands.len() / 2);
        let windows = arrays.iter().zip(initial).map(|(x, &initial)| x.windows(sliding, initial));
        let operands: Vec<Value> = windows.chain(initial.iter().copied()).collect();
        self.reduce(&operands, step, &(0..sliding.padding.len()).collect::<Dims>())
    }

    /// `operands` are arrays, indices, then updates for each array.
    pub fn scatter(&self, operands: &[Value], update: &Region, axes: ScatterAxes) -> Value<'_> {
        let axes = Box::new(axes);
        let general = self.add_with_regions(
            Op::ScatterWith(axes.clone()),
            operands,
            vec![Arc::clone(update)],
        );
        let replaces = update.parameters().get(1) == Some(&update.root());
        match combiner(update) {
            None if !replaces || update.has_effect() => general,
            combiner => self.add(Op::Scatter { axes, combiner }, operands),
        }
    }
}

impl<'a> Value<'a> {
    pub fn reduce(self, combiner: BinaryOp, axes: &[usize]) -> Self {
        self.apply(Op::Reduce { combiner, axes: axes.into() })
    }

    /// Leaves `axis` with size 1.
    pub fn reduce_keeping(self, combiner: BinaryOp, axis: usize) -> Self {
        self.reduce(combiner, &[axis]).with_axis(axis)
    }

    pub fn sum_keeping(self, axis: usize) -> Self {
        self.reduce_keeping(BinaryOp::Add, axis)
    }

    /// The product of vectors or matrices.
    pub fn dot(self, other: Self) -> Self {
        let fits = [self, other].iter().all(|x| matches!(x.rank(), 1 | 2));
        expect!(self.draft, fits, "expected two vectors or matrices");
        let (lhs_contracting, rhs_contracting) = (smallvec![self.rank() - 1], smallvec![0]);
        let axes = DotAxes { lhs_contracting, rhs_contracting, ..DotAxes::default() };
        self.draft.add(Op::Dot(Box::new(axes)), &[self, other])
    }

    /// What [`Op::ScaledDot`] gives, but for rounding.
    pub fn scaled_dot(self, others: &[Self], spec: ScaledDot) -> Self {
        let (left_scales, mut weights, scales) = (others[0], others[1], others[2]);
        if let Some(dtype) = spec.nibbles {
            let pairs = weights.bitcast(dtype).apply(Op::Reverse(smallvec![2]));
            weights = pairs.reshape(&[weights.size(0), 2 * weights.size(1)]);
        }
        if let Some(words) = others.get(3) {
            let dims = [words.size(0), words.size(1), 4 / spec.high_bits, 4, 2];
            let [a, i, b] =
                [2, 3, 4].map(|axis| self.draft.positions(&dims, axis).convert(DType::U32));
            let places = i * 8 + (a * 2 + b) * spec.high_bits;
            let fields =
                words.broadcast(&dims, &[0, 1]).binary(BinaryOp::RightShiftLogical, places);
            let high = (fields & ((1usize << spec.high_bits) - 1)).convert(DType::S32);
            weights = weights.convert(DType::S32) + high.reshape(&weights.dims()) * 16
                - usize::from(spec.offset);
        }
        let scaled = |rows: Self, scales: Self| {
            let dims = [scales.size(0), scales.size(1), rows.size(1) / scales.size(1)];
            let scales = scales.broadcast(&dims, &[0, 1]).reshape(&rows.dims());
            rows.convert(DType::F32) * scales
        };
        let columns = if spec.is_transposed { weights } else { weights.transposed() };
        scaled(self, left_scales).dot(scaled(columns, scales.transposed()).transposed())
    }

    /// The result's axes are the window's own, then those of its places.
    pub fn windows(self, sliding: &Sliding, padding_value: Self) -> Self {
        let is_padded = sliding.padding != vec![Padding::from((0, 0, 0)); self.rank()];
        let pad = || self.draft.add(Op::Pad(sliding.padding.clone()), &[self, padding_value]);
        let padded = if is_padded { pad() } else { self };
        padded.apply(Op::Windows(Box::new(sliding.window.clone())))
    }
}

/// The op that `function` applies to its two parameters, if their order cannot matter.
pub fn combiner(function: &Computation) -> Option<BinaryOp> {
    let is_single = function.result_shape().as_array().is_some();
    combiners(function).filter(|_| is_single).map(|ops| ops[0])
}

/// The same for each result of a step whose accumulators never meet.
fn combiners(step: &Computation) -> Option<Vec<BinaryOp>> {
    let (root, parameters) = ([step.root()], step.parameters());
    let results = if step[root[0]].op == Op::Tuple { &step[root[0]].operands[..] } else { &root };
    if results.is_empty() || parameters.len() != 2 * results.len() || step.has_effect() {
        return None;
    }
    let combiner = |(number, &result): (usize, &Id)| {
        let own = [parameters[number], parameters[results.len() + number]];
        let is_plain = own.iter().all(|id| step[result].operands.contains(id));
        match step[result].op {
            Op::Binary(op) if op.is_combiner() && is_plain => Some(op),
            _ => None,
        }
    };
    results.iter().enumerate().map(combiner).collect()
}
