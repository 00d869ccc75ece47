//! Builds random graphs whose results are exact, so that they can be compared bit for bit.
//!
//! What cannot be exact is computed in f64 and rounded to a few digits. Sums of floats may be taken
//! in any order, so they are given small integers, for which every order agrees.

mod applying;
mod arrays;
mod control;
mod inexact;
mod nests;

pub use control::counter_below;

use crate::harness::Case;
use fastrand::Rng;
use rexla_compose::{Draft, Value, compose};
use rexla_hlo::{Id, Op, Padding};
use rexla_tensor::{ArrayShape, DType, Dims, Literal, Scalar};

const MOST_ELEMENTS: usize = 12_000;
/// The reference runs a whole computation for each element that it applies one to.
const MOST_APPLIED: usize = 600;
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
        match self.rng.usize(..44) {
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
            32..=35 if shape.count() <= MOST_APPLIED => self.apply(x, &shape),
            32..=35 => None,
            36..=38 => self.elementary(x),
            39 => self.transform(x, &shape),
            40 => self.feed(x),
            _ => (self.depth < 2).then(|| self.control(x)),
        }
    }

    fn padding(&mut self, rank: usize) -> Vec<Padding> {
        let mut edge = || self.rng.isize(-2..3);
        (0..rank).map(|_| Padding::from((edge(), edge(), edge().max(0) as usize))).collect()
    }

    fn steps(&mut self, rank: usize) -> Dims {
        (0..rank).map(|_| self.one_of(&[1, 1, 2, 3])).collect()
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

    fn try_compose(
        &mut self,
        operands: &[Id],
        write: impl for<'a> FnOnce(&'a Draft, &[Value<'a>]) -> Value<'a>,
    ) -> Option<Id> {
        compose(&mut self.case.builder, "generated", operands, write).ok()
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
