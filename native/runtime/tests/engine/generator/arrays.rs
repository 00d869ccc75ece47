//! Ops on whole arrays.

use super::{Generator, MOST_APPLIED, SIZES};
use rexla_hlo::{
    ArgReduce, BinaryOp, Convolution, DotAxes, GatherAxes, Id, Op, ScatterAxes, Sort, UnaryOp,
    Window, other_axes,
};
use rexla_tensor::{ArrayShape, Class, DType, Dims};

impl Generator {
    pub(super) fn elementwise(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        use {BinaryOp as B, UnaryOp as U};
        let is_exact = shape.dtype.integer_range().is_some();
        let y = self.like(shape);
        match self.rng.usize(..8) {
            0 => {
                let to = self.one_of(DType::ALL);
                self.try_add(Op::Convert(to), &[x])
            }
            1 => {
                let pred = self.like(&ArrayShape::new(DType::Pred, &shape.dims));
                self.try_add(Op::Select, &[pred, x, y])
            }
            2 if is_exact => {
                let (op, to) = (self.one_of(UnaryOp::ALL), self.one_of(DType::ALL));
                let to = if to.is_integer() { to } else { shape.dtype };
                self.try_add(Op::Unary(op), &[x]).or_else(|| self.try_add(Op::Bitcast(to), &[x]))
            }
            _ if shape.dtype.class() == Class::Complex => {
                let (unary, binary) = (
                    self.one_of(&[U::Real, U::Imag, U::Conjugate]),
                    self.one_of(&[B::Add, B::Equal]),
                );
                let combined = self.try_add(Op::Binary(binary), &[x, y])?;
                self.try_add(Op::Unary(unary), &[combined])
            }
            2 => {
                let op = self.one_of(&[
                    U::Abs,
                    U::Negate,
                    U::Sqrt,
                    U::Floor,
                    U::Ceil,
                    U::Round,
                    U::RoundEven,
                    U::Sign,
                    U::IsNan,
                    U::IsInfinity,
                ]);
                self.try_add(Op::Unary(op), &[x])
            }
            choice => {
                let arithmetic =
                    self.one_of(&[B::Add, B::Subtract, B::Multiply, B::Divide, B::Max, B::Min]);
                let op = if choice == 3 { self.one_of(BinaryOp::ALL) } else { arithmetic };
                let operands = if self.rng.bool() { [x, y] } else { [y, x] };
                self.try_add(Op::Binary(op), &operands)
                    .filter(|_| is_exact || !matches!(op, B::Power | B::Atan2))
            }
        }
    }

    pub(super) fn view(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let op = match self.rng.usize(..6) {
            0 | 1 => Op::Transpose(self.permutation(shape.rank())),
            2 => Op::Reshape(self.factors(shape.count())),
            3 => Op::Reverse(self.axes(shape.rank())),
            4 => {
                let (mut dims, axis) = (shape.dims.clone(), self.rng.usize(..=shape.rank()));
                dims.insert(axis, self.one_of(&SIZES[..14]));
                Op::Broadcast { axes: other_axes(dims.len(), &[axis]), dims }
            }
            _ => {
                let starts: Dims =
                    shape.dims.iter().map(|&size| self.rng.usize(..=size / 2)).collect();
                let limits =
                    shape.dims.iter().map(|&size| self.rng.usize(size / 2..=size + 1).min(size));
                let limits = limits.collect();
                Op::Slice {
                    strides: starts.iter().map(|_| self.one_of(&[1, 1, 2, 3])).collect(),
                    starts,
                    limits,
                }
            }
        };
        let view = self.try_add(op, &[x])?;
        self.small.extend(self.small.contains(&x).then_some(view));
        Some(view)
    }

    /// With `and_back`, subtracts the result from each element that it came from.
    pub(super) fn reduce(&mut self, x: Id, shape: &ArrayShape, and_back: bool) -> Option<Id> {
        let last = shape.rank().checked_sub(1)?;
        let axis = if self.rng.bool() { last } else { self.rng.usize(..=last) };
        let axes =
            if self.rng.bool() { Dims::from_slice(&[axis]) } else { self.axes(shape.rank()) };
        let (combiner, x) = self.combiner(x)?;
        let (op, axes) = match self.rng.usize(..6) {
            0 => return self.try_add(Op::Scan { combiner, axis }, &[x]),
            1 => {
                let (greatest, last_tie_wins) = (self.rng.bool(), self.rng.bool());
                let arg = ArgReduce { greatest, last_tie_wins, axis, index_type: shape.dtype };
                (Op::ArgReduce(arg), Dims::from_slice(&[axis]))
            }
            _ => (Op::Reduce { combiner, axes: axes.clone() }, axes),
        };
        let reduced = self.try_add(op, &[x])?;
        if !and_back {
            return Some(reduced);
        }
        self.values.push(reduced);
        let reduced = self.try_add(Op::Unary(UnaryOp::Negate), &[reduced])?;
        let kept = other_axes(shape.rank(), &axes);
        self.case.builder.add_broadcasting(Op::Binary(BinaryOp::Add), &[x, reduced], &kept).ok()
    }

    /// A combiner, and `x` in a form that it combines exactly.
    pub(super) fn combiner(&mut self, x: Id) -> Option<(BinaryOp, Id)> {
        use BinaryOp::*;
        if self.shape(x).dtype.integer_range().is_some() {
            return Some((self.one_of(&[Add, Add, Multiply, Max, Min, And, Or, Xor]), x));
        }
        let op = self.one_of(&[Add, Add, Max, Min]);
        Some((op, if op == Add { self.make_small(x) } else { x }))
    }

    pub(super) fn dot(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let order = self.permutation(shape.rank());
        let contracting = self.one_of(&[0, 1, 1, 1, 2]).min(order.len());
        let taken = (contracting + self.one_of(&[0, 0, 1, 2])).min(order.len());
        let mut sizes: Dims = order[..taken].iter().map(|&axis| shape.dims[axis]).collect();
        sizes.extend(self.dims(0..3, 100_000 / shape.count().max(100)));

        let places = self.permutation(sizes.len());
        let mut dims = sizes.clone();
        places.iter().zip(sizes).for_each(|(&place, size)| dims[place] = size);
        let axes = DotAxes {
            lhs_contracting: order[..contracting].into(),
            lhs_batch: order[contracting..taken].into(),
            rhs_contracting: places[..contracting].into(),
            rhs_batch: places[contracting..taken].into(),
        };
        let y = self.like(&ArrayShape { dtype: shape.dtype, dims });
        let operands = [self.make_small(x), self.make_small(y)];
        self.try_add(Op::Dot(Box::new(axes)), &operands)
    }

    pub(super) fn place(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let window = ArrayShape { dtype: shape.dtype, dims: self.window(shape) };
        let starts: Vec<Id> = shape.dims.iter().map(|_| self.indices(&[])).collect();
        match self.rng.usize(..4) {
            0 => self.try_add(Op::DynamicSlice(window.dims), &[&[x], &*starts].concat()),
            1 => {
                let update = self.like(&window);
                self.try_add(Op::DynamicUpdateSlice, &[&[x, update], &*starts].concat())
            }
            2 => {
                let value = self.like(&ArrayShape::new(shape.dtype, &[]));
                let padding = self.padding(shape.rank());
                self.try_add(Op::Pad(padding), &[x, value])
            }
            _ => {
                let (mut other, axis) = (shape.clone(), self.rng.choice(0..shape.rank())?);
                other.dims[axis] = window.dims[axis];
                let other = self.like(&other);
                self.try_add(Op::Concatenate(axis), &[x, other, x])
            }
        }
    }

    /// A gather, or a scatter of the same windows.
    pub(super) fn index(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let (mut slice_sizes, mut dropped) = (self.window(shape), self.axes(shape.rank()));
        dropped.sort_unstable();
        dropped.iter().for_each(|&axis| slice_sizes[axis] = 1);
        let (indexed, mut dims) = (self.axes(shape.rank()), self.dims(0..3, 20));
        let mut window_axes = self.permutation(dims.len() + shape.rank() - dropped.len());
        window_axes.truncate(shape.rank() - dropped.len());
        window_axes.sort_unstable();
        let index_vector_dim = self.rng.usize(..=dims.len());
        if indexed.len() != 1 || index_vector_dim < dims.len() {
            dims.insert(index_vector_dim, indexed.len());
        }
        let indices = self.indices(&dims);

        let gather = GatherAxes {
            index_vector_dim,
            slice_sizes,
            offset_dims: window_axes.clone(),
            collapsed_slice_dims: dropped.clone(),
            start_index_map: indexed.clone(),
        };
        let gathered = self.try_add(Op::Gather(Box::new(gather)), &[x, indices])?;
        if self.rng.bool() {
            return Some(gathered);
        }
        let axes = Box::new(ScatterAxes {
            index_vector_dim,
            update_window_dims: window_axes,
            inserted_window_dims: dropped,
            scatter_dims_to_operand_dims: indexed,
        });
        let updates = self.fresh(&self.shape(gathered));
        if self.rng.usize(..3) == 0 && self.shape(updates).count() <= MOST_APPLIED {
            return self.scatter_with([x, indices, updates], *axes);
        }
        let ((op, x), updates) = (self.combiner(x)?, self.make_small(updates));
        let combiner = self.rng.bool().then_some(op);
        self.try_add(Op::Scatter { axes, combiner }, &[x, indices, updates])
    }

    pub(super) fn convolve(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let spatial = shape.rank().checked_sub(2)?;
        let [input_order, kernel_order, output_order] =
            [(); 3].map(|()| self.permutation(shape.rank()));
        let [batch, features] = [0, 1].map(|role| shape.dims[input_order[role]]);
        let (feature_groups, batch_groups) = match self.rng.usize(..4) {
            0 => (self.factors(features)[0], 1),
            1 => (1, self.factors(batch)[0]),
            _ => (1, 1),
        };
        let mut dims = shape.dims.clone();
        dims[kernel_order[0]] = feature_groups * batch_groups * self.one_of(&[1, 2, 3]);
        dims[kernel_order[1]] = features.checked_div(feature_groups)?;
        kernel_order[2..].iter().for_each(|&axis| dims[axis] = self.rng.usize(1..=3));
        let spec = Convolution {
            padding: self.padding(spatial),
            strides: self.steps(spatial),
            kernel_dilations: self.steps(spatial),
            input_order,
            kernel_order,
            output_order,
            feature_groups,
            batch_groups,
            highest_precision: true,
        };
        let kernel = self.fresh(&ArrayShape { dtype: shape.dtype, dims });
        let operands = [self.make_small(x), self.make_small(kernel)];
        self.try_add(Op::Convolution(Box::new(spec)), &operands)
    }

    pub(super) fn slide(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let [sizes, strides, dilations] = [(); 3].map(|()| self.steps(shape.rank()));
        let windows =
            self.try_add(Op::Windows(Box::new(Window { sizes, strides, dilations })), &[x])?;
        let (combiner, windows) = self.combiner(windows)?;
        self.try_add(Op::Reduce { combiner, axes: (0..shape.rank()).collect() }, &[windows])
    }

    pub(super) fn sort(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let axis = self.rng.choice(0..shape.rank())?;
        let (keep, descending, positions) =
            (self.window(shape)[axis], self.rng.bool(), self.rng.bool());
        self.try_add(Op::Sort(Sort { axis, descending, keep, positions }), &[x])
    }
}
