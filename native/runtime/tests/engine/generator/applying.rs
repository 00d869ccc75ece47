//! Ops that apply a computation to elements: some that the engine recognises, and some that it
//! must not.

use super::Generator;
use rexla_compose::{Draft, Sliding, Value};
use rexla_hlo::{BinaryOp, Id, Op, Region, ScatterAxes, UnaryOp, Window};
use rexla_tensor::{ArrayShape, Class, DType, Shape};
use std::sync::Arc;

fn function(
    types: &[DType],
    write: impl for<'a> FnOnce(&[Value<'a>]) -> Value<'a>,
) -> Option<Region> {
    let parameters = types.iter().map(|&dtype| Shape::array(dtype, &[]));
    Draft::computation("function", parameters, |_, values| write(values)).ok().map(Arc::new)
}

fn is_nan(x: Value) -> Value {
    x.not_equal(x)
}

impl Generator {
    pub(super) fn apply(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let y = self.like(&ArrayShape::new(DType::S32, &shape.dims));
        let result = match self.rng.usize(..7) {
            0 => {
                let (function, other) = (self.step_of(&[shape.dtype])?, self.like(shape));
                self.try_compose(&[x, other], |draft, arrays| draft.map(&function, arrays))
            }
            1 | 2 => self.fold(&[x, y], shape),
            3 => self.arg(x, shape),
            4 => self.select_and_scatter(x, shape),
            _ => self.sort_by([x, y], shape),
        }?;
        Some(self.any_element(result))
    }

    fn any_element(&mut self, id: Id) -> Id {
        let Shape::Tuple(elements) = &self.case.builder[id].shape else { return id };
        let index = self.rng.usize(..elements.len());
        self.case.add(Op::GetTupleElement(index), &[id])
    }

    /// A step that depends on the order of the elements. It may branch or loop.
    fn step_of(&mut self, types: &[DType]) -> Option<Region> {
        let form = self.rng.usize(..4);
        function(&types.repeat(2), |values| {
            let (draft, [total, element]) = (values[0].draft, [values[0], values[types.len()]]);
            let next = match form {
                0 => draft.branch(total.equal(element), &[total, element], |is_equal, x| {
                    if is_equal { x[0] + x[1] } else { x[1] - x[0] }
                }),
                1 => draft.count(2, &[total, element], |_, x| vec![x[1] - x[0], x[0]])[0],
                _ => element - total,
            };
            match *values {
                [_, a, _, b] => draft.tuple(&[next, (a * 3 + b).unless(total.equal(element), 0)]),
                _ => next,
            }
        })
    }

    fn fold(&mut self, arrays: &[Id], shape: &ArrayShape) -> Option<Id> {
        let count = self.rng.usize(1..=2);
        let types = &[shape.dtype, DType::S32][..count];
        let (step, axes, sliding) =
            (self.step_of(types)?, self.axes(shape.rank()), self.sliding(shape));
        let mut operands = arrays[..count].to_vec();
        operands.extend(types.iter().map(|&dtype| self.like(&ArrayShape::new(dtype, &[]))));
        if let Some(&axis) = axes.first().filter(|_| self.rng.usize(..3) == 0) {
            return self
                .case
                .builder
                .add_with_regions(Op::ScanWith(axis), &operands, vec![step])
                .ok();
        }
        let slides = shape.rank() <= 2 && self.rng.bool();
        self.try_compose(&operands, |draft, operands| match slides {
            true => draft.reduce_windows(operands, &step, &sliding),
            false => draft.reduce(operands, &step, &axes),
        })
    }

    pub(super) fn scatter_with(
        &mut self,
        [x, indices, updates]: [Id; 3],
        axes: ScatterAxes,
    ) -> Option<Id> {
        let [y, more] =
            [x, updates].map(|id| self.like(&ArrayShape::new(DType::S32, &self.shape(id).dims)));
        let (types, operands) = match self.rng.bool() {
            true => (vec![self.shape(x).dtype], vec![x, indices, updates]),
            false => (vec![self.shape(x).dtype, DType::S32], vec![x, y, indices, updates, more]),
        };
        let step = self.step_of(&types)?;
        let result =
            self.try_compose(&operands, |draft, operands| draft.scatter(operands, &step, axes))?;
        Some(self.any_element(result))
    }

    fn select_and_scatter(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        let sliding = Some(self.sliding(shape)).filter(|_| shape.rank() <= 2)?;
        let select = function(&[shape.dtype; 2], |x| x[0].greater_equal(x[1]))?;
        let update = self.step_of(&[DType::S32])?;
        self.try_compose(&[x], |draft, x| {
            let places = x[0].windows(&sliding, x[0].like(0)).dims();
            let source = draft.numbering(&places[places.len() / 2..]).convert(DType::S32);
            x[0].select_and_scatter([source, source.like(1)], [&select, &update], &sliding)
        })
    }

    /// Gives the position alone: which zero a tie between the two leaves is open.
    fn arg(&mut self, x: Id, shape: &ArrayShape) -> Option<Id> {
        use BinaryOp::*;
        let axis = self.rng.choice(0..shape.rank())?;
        let (beats, tie) =
            (self.one_of(&[Greater, GreaterEqual, Less, LessEqual]), self.one_of(&[Less, Greater]));
        let [nan_wins, ties_by_index, is_misleading] =
            [2, 2, 5].map(|odds| self.rng.usize(..odds) == 0);
        let step = function(&[shape.dtype, DType::S32].repeat(2), |values| {
            let [a, i, b, j] = [0, 1, 2, 3].map(|index| values[index]);
            let mut keeps = a.binary(beats, b);
            if ties_by_index {
                keeps = keeps.unless(a.equal(b), i.binary(tie, j));
            }
            if nan_wins {
                keeps = keeps | is_nan(a);
            }
            let position = if is_misleading { i.max(j) } else { i };
            a.draft.tuple(&[keeps.select(a, b), keeps.select(position, j)])
        })?;
        let initial =
            [shape.dtype, DType::S32].map(|dtype| self.like(&ArrayShape::new(dtype, &[])));
        self.try_compose(&[x, initial[0], initial[1]], |draft, given| {
            let positions =
                draft.add(Op::Iota { shape: ArrayShape::new(DType::S32, &shape.dims), axis }, &[]);
            draft.reduce(&[given[0], positions, given[1], given[2]], &step, &[axis]).element(1)
        })
    }

    fn sort_by(&mut self, [x, y]: [Id; 2], shape: &ArrayShape) -> Option<Id> {
        let axis =
            self.rng.choice(0..shape.rank()).filter(|_| shape.dtype.class() != Class::Complex)?;
        let (before, form) =
            (self.one_of(&[BinaryOp::Less, BinaryOp::Greater]), self.rng.usize(..6));
        let count = if form < 2 { 2 } else { self.rng.usize(1..=2) };
        let types = [shape.dtype, shape.dtype, DType::S32, DType::S32];
        let comparator = function(&types[..2 * count], |v| match form {
            0 => v[2].binary(before, v[3]),
            1 => v[0].less(v[1]) | v[0].equal(v[1]) & v[2].binary(before, v[3]),
            2 => v[0].abs().binary(before, v[1].abs()),
            3 => v[0].unary(UnaryOp::OrderKey).binary(before, v[1].unary(UnaryOp::OrderKey)),
            4 => v[0].less_equal(v[1]),
            _ => v[0].binary(before, v[1]),
        })?;
        // Most of these leave the place of a NaN open.
        self.try_compose(&[x, y], |draft, arrays| {
            let arrays = [arrays[0].unless(is_nan(arrays[0]), 0), arrays[1]];
            draft.add_with_regions(Op::SortBy(axis), &arrays[..count], vec![comparator])
        })
    }

    fn sliding(&mut self, shape: &ArrayShape) -> Sliding {
        let [sizes, strides, dilations] = [(); 3].map(|()| self.steps(shape.rank()));
        Sliding {
            window: Window { sizes, strides, dilations },
            padding: self.padding(shape.rank()),
        }
    }
}
