//! Builds random graphs whose results are exact, so that they can be compared bit for bit.
//!
//! Elementary functions are left to `elementwise.rs`. Sums of floats may be taken in any order,
//! so they are given small integers, for which every order agrees.

use crate::harness::Case;
use fastrand::Rng;
use rexla_hlo::{
    ArgReduce, BinaryOp, Builder, Convolution, DotAxes, GatherAxes, Id, Op, Padding, Region,
    ScatterAxes, Sort, UnaryOp, Window, other_axes,
};
use rexla_tensor::{ArrayShape, Class, DType, Dims, Literal, Scalar, Shape};
use std::sync::Arc;

const MOST_ELEMENTS: usize = 12_000;
/// Around the widths of vectors, blocks and tiles.
const SIZES: &[usize] =
    &[1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 15, 16, 17, 33, 64, 65, 129, 257, 520, 2100];

pub struct Generator {
    pub case: Case,
    pub values: Vec<Id>,
    /// Values known to hold small integers.
    small: Vec<Id>,
    rng: Rng,
    /// Inside a region there are no arguments to add, so new values are constants.
    depth: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            case: Case::new(),
            values: vec![],
            small: vec![],
            rng: Rng::with_seed(seed),
            depth: 0,
        }
    }

    /// Adds random instructions, and gives some values to return.
    pub fn grow(&mut self, steps: usize) -> Vec<Id> {
        for _ in 0..steps {
            let x = self.pick();
            if let Some(id) = self.step(x).filter(|&id| self.shape(id).count() <= MOST_ELEMENTS) {
                self.values.push(id);
            }
        }
        let mut results = vec![self.values[self.values.len() - 1]];
        results.extend((0..self.rng.usize(..4)).map(|_| self.pick()));
        results
    }

    /// Recent values are likelier, which makes chains to fuse.
    fn pick(&mut self) -> Id {
        if self.values.is_empty() || self.rng.usize(..20) == 0 {
            let common = self.one_of(&[DType::F32, DType::F32, DType::F32, DType::F64, DType::S32]);
            let dtype = if self.rng.bool() { common } else { self.one_of(DType::ALL) };
            let dims = self.dims(0..5, MOST_ELEMENTS);
            let fresh = self.fresh(&ArrayShape { dtype, dims });
            self.values.push(fresh);
        }
        let reach = self.one_of(&[1, 1, 3, 100]).min(self.values.len());
        self.values[self.values.len() - 1 - self.rng.usize(..reach)]
    }

    fn step(&mut self, x: Id) -> Option<Id> {
        let shape = self.shape(x);
        match self.rng.usize(..35) {
            0..=8 => self.elementwise(x, &shape),
            9..=14 => self.view(x, &shape),
            15..=17 => self.reduce(x, &shape, false),
            18..=19 => self.reduce(x, &shape, true),
            20..=22 => self.dot(x, &shape),
            23..=25 => self.place(x, &shape),
            26..=27 => self.index(x, &shape),
            28..=29 => self.convolve(x, &shape),
            30 => self.slide(x, &shape),
            31 => self.sort(x, &shape),
            32 => self.fold(x, &shape),
            _ => (self.depth < 2).then(|| self.control(x)),
        }
    }

    fn elementwise(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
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
                let (unary, binary) =
                    (self.one_of(&[U::Real, U::Conjugate]), self.one_of(&[B::Add, B::Equal]));
                let combined = self.try_add(Op::Binary(binary), &[x, y])?;
                self.try_add(Op::Unary(unary), &[combined])
            }
            2 => {
                let op = self.one_of(&[U::Abs, U::Negate, U::Sqrt, U::Floor, U::Sign, U::IsNan]);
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

    fn view(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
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
    fn reduce(&mut self, x: Id, shape: &ArrayShape, and_back: bool) -> Option<Id> {
        let last = shape.rank().checked_sub(1)?;
        let axis = if self.rng.bool() { last } else { self.rng.usize(..=last) };
        let axes =
            if self.rng.bool() { Dims::from_slice(&[axis]) } else { self.axes(shape.rank()) };
        let (combiner, x) = self.combiner(x)?;
        let (op, axes) = match self.rng.usize(..6) {
            0 => return self.try_add(Op::Scan { combiner, axis }, &[x]),
            1 => {
                let (greatest, last_tie_wins) = (self.rng.bool(), self.rng.bool());
                let search = ArgReduce { greatest, last_tie_wins, axis, index_type: shape.dtype };
                (Op::ArgReduce(search), Dims::from_slice(&[axis]))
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
    fn combiner(&mut self, x: Id) -> Option<(BinaryOp, Id)> {
        use BinaryOp::*;
        if self.shape(x).dtype.integer_range().is_some() {
            return Some((self.one_of(&[Add, Add, Multiply, Max, Min, And, Or, Xor]), x));
        }
        let op = self.one_of(&[Add, Add, Max, Min]);
        Some((op, if op == Add { self.make_small(x) } else { x }))
    }

    fn dot(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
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

    fn place(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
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
    fn index(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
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
        let ((op, x), updates) = (self.combiner(x)?, self.make_small(updates));
        let combiner = self.rng.bool().then_some(op);
        self.try_add(Op::Scatter { axes, combiner }, &[x, indices, updates])
    }

    fn convolve(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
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
        };
        let kernel = self.fresh(&ArrayShape { dtype: shape.dtype, dims });
        let operands = [self.make_small(x), self.make_small(kernel)];
        self.try_add(Op::Convolution(Box::new(spec)), &operands)
    }

    fn slide(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let [sizes, strides, dilations] = [(); 3].map(|()| self.steps(shape.rank()));
        let windows =
            self.try_add(Op::Windows(Box::new(Window { sizes, strides, dilations })), &[x])?;
        let (combiner, windows) = self.combiner(windows)?;
        self.try_add(Op::Reduce { combiner, axes: (0..shape.rank()).collect() }, &[windows])
    }

    fn sort(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let axis = self.rng.choice(0..shape.rank())?;
        let (keep, descending, positions) =
            (self.window(shape)[axis], self.rng.bool(), self.rng.bool());
        self.try_add(Op::Sort(Sort { axis, descending, keep, positions }), &[x])
    }

    /// A step that depends on the order of the elements, and is sometimes not elementwise.
    fn fold(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let (mut step, scalar) = (Builder::new("step"), ArrayShape::new(shape.dtype, &[]));
        let [total, element] =
            [0, 1].map(|index| step.parameter(index, scalar.clone().into()).unwrap());
        let mut root = step.add(Op::Binary(BinaryOp::Subtract), &[element, total]).ok()?;
        if self.rng.bool() {
            root = step
                .add(Op::Tuple, &[root])
                .and_then(|t| step.add(Op::GetTupleElement(0), &[t]))
                .unwrap();
        }
        let (initial, axes) = (self.like(&scalar), self.axes(shape.rank()));
        self.case.builder.reduce(&[x, initial], &Arc::new(step.build(root).unwrap()), axes).ok()
    }

    fn padding(&mut self, rank: usize) -> Vec<Padding> {
        let mut edge = || self.rng.isize(-2..3);
        (0..rank).map(|_| Padding::from((edge(), edge(), edge().max(0) as usize))).collect()
    }

    fn steps(&mut self, rank: usize) -> Dims {
        (0..rank).map(|_| self.one_of(&[1, 1, 2, 3])).collect()
    }

    fn control(&mut self, x: Id) -> Id {
        let counter = self.fresh(&ArrayShape::new(DType::S32, &[]));
        let (same, other) = (self.like(&self.shape(x)), self.pick());
        let state = self.case.add(Op::Tuple, &[counter, x, same, other]);
        let shape = self.case.builder[state].shape.clone();
        let (op, operands, regions) = match self.rng.usize(..5) {
            0 => (Op::Call, vec![state], vec![self.body(&shape)]),
            1 => (
                Op::Conditional,
                vec![counter, state, state, state],
                (0..3).map(|_| self.body(&shape)).collect(),
            ),
            2 => {
                let pred = self.like(&ArrayShape::new(DType::Pred, &[]));
                (
                    Op::Conditional,
                    vec![pred, state, state],
                    vec![self.body(&shape), self.body(&shape)],
                )
            }
            _ => (Op::While, vec![state], vec![counter_below(2, &shape), self.body(&shape)]),
        };
        let result = self.case.builder.add_with_regions(op, &operands, regions).unwrap();
        let [first, second] =
            [1, 2].map(|index| self.case.add(Op::GetTupleElement(index), &[result]));
        self.values.push(second);
        first
    }

    /// Steps the counter, and gives each other element a value of its shape: new, kept or swapped.
    fn body(&mut self, state: &Shape) -> Region {
        let mut inner = Self { depth: self.depth + 1, ..Self::new(self.rng.u64(..)) };
        let parameter = inner.case.builder.parameter(0, state.clone()).unwrap();
        let mut next =
            [0, 1, 2, 3].map(|index| inner.case.add(Op::GetTupleElement(index), &[parameter]));
        inner.values = vec![next[0], next[3], next[2], next[1]];
        inner.grow(4);
        for element in &mut next[1..] {
            let shape = inner.shape(*element);
            *element = inner.existing(&shape).unwrap();
        }
        let one = inner.case.builder.scalar(DType::S32, Scalar::Int(1)).unwrap();
        next[0] = inner.case.add(Op::Binary(BinaryOp::Add), &[next[0], one]);
        Arc::new(inner.case.finish(&next).0)
    }

    /// A value of this shape: one that exists, a view of a smaller one, an iota, or a new one.
    fn like(&mut self, shape: &ArrayShape) -> Id {
        let kept = self.axes(shape.rank());
        match (self.rng.usize(..8), self.existing(shape), kept.first()) {
            (0..=3, Some(existing), _) => existing,
            (4, _, Some(&axis)) => self.case.add(Op::Iota { shape: shape.clone(), axis }, &[]),
            (0..=6, ..) => {
                let dims = kept.iter().map(|&axis| shape.dims[axis]).collect();
                let source = self.fresh(&ArrayShape { dtype: shape.dtype, dims });
                let view = self
                    .case
                    .add(Op::Broadcast { dims: shape.dims.clone(), axes: kept }, &[source]);
                self.small.extend(self.small.contains(&source).then_some(view));
                view
            }
            _ => self.fresh(shape),
        }
    }

    fn existing(&mut self, shape: &ArrayShape) -> Option<Id> {
        let fitting: Vec<Id> =
            self.values.iter().copied().filter(|&id| self.shape(id) == *shape).collect();
        self.rng.choice(fitting)
    }

    fn fresh(&mut self, shape: &ArrayShape) -> Id {
        let is_small = shape.dtype.integer_range().is_some() || self.rng.bool();
        let values = (0..shape.count()).map(|_| match self.rng.usize(..200) {
            _ if is_small => Scalar::Int(self.rng.i128(-3..=4)),
            0 => Scalar::Float(self.one_of(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0])),
            _ => Scalar::Float(self.rng.f64() * 20.0 - 10.0),
        });
        let values: Vec<Scalar> = values.collect();
        let id = match self.depth == 0 && self.rng.usize(..4) > 0 {
            true => self.case.argument(shape.clone(), values),
            false => self
                .case
                .add(Op::Constant(Literal::from_scalars(shape.clone(), values).unwrap()), &[]),
        };
        self.small.extend(is_small.then_some(id));
        id
    }

    /// Some are out of range.
    fn indices(&mut self, dims: &[usize]) -> Id {
        let dtype = self.one_of(&[DType::S32, DType::S64, DType::U8, DType::U64, DType::S4]);
        self.fresh(&ArrayShape::new(dtype, dims))
    }

    fn make_small(&mut self, x: Id) -> Id {
        let dtype = self.shape(x).dtype;
        if self.small.contains(&x) || dtype.integer_range().is_some() {
            return x;
        }
        let narrow = self.case.add(Op::Convert(DType::S4), &[x]);
        self.case.add(Op::Convert(dtype), &[narrow])
    }

    fn try_add(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        self.case.builder.add(op, operands).ok()
    }

    fn shape(&self, id: Id) -> ArrayShape {
        self.case.builder[id].array().clone()
    }

    fn one_of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn dims(&mut self, ranks: std::ops::Range<usize>, mut room: usize) -> Dims {
        let mut dims = Dims::new();
        for _ in 0..self.rng.usize(ranks) {
            let size = self.one_of(&SIZES[..SIZES.partition_point(|&size| size <= room.max(1))]);
            dims.insert(self.rng.usize(..=dims.len()), size);
            room /= size;
        }
        dims
    }

    fn window(&mut self, shape: &ArrayShape) -> Dims {
        let size = |&all: &usize| {
            if self.rng.bool() { all } else { self.rng.usize(..=all).max(all.min(1)) }
        };
        shape.dims.iter().map(size).collect()
    }

    fn factors(&mut self, mut count: usize) -> Dims {
        let mut dims = Dims::new();
        for _ in 0..self.rng.usize(..3) {
            let divisors: Vec<usize> =
                (1..=count.max(1)).filter(|&d| count.is_multiple_of(d)).collect();
            dims.push(self.one_of(&divisors));
            count /= dims[dims.len() - 1];
        }
        dims.push(count);
        dims
    }

    fn permutation(&mut self, rank: usize) -> Dims {
        let mut order: Dims = (0..rank).collect();
        self.rng.shuffle(&mut order);
        order
    }

    /// Some distinct axes, in any order.
    fn axes(&mut self, rank: usize) -> Dims {
        let mut axes = self.permutation(rank);
        axes.truncate(self.rng.usize(..=rank));
        axes
    }
}

/// A loop condition on the first element of `state`.
pub fn counter_below(limit: i128, state: &Shape) -> Region {
    let mut builder = Builder::new("condition");
    let state = builder.parameter(0, state.clone()).unwrap();
    let counter = builder.add(Op::GetTupleElement(0), &[state]).unwrap();
    let limit = builder.scalar(DType::S32, Scalar::Int(limit)).unwrap();
    let root = builder.add(Op::Binary(BinaryOp::Less), &[counter, limit]).unwrap();
    Arc::new(builder.build(root).unwrap())
}
