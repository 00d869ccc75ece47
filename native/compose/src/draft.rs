//! A builder that keeps its first error. After one, every value is a placeholder with no axes.

use rexla_hlo::{
    Builder, Computation, Error, Id, Instruction, Location, Op, Operands, Region, Result,
};
use rexla_tensor::{ArrayShape, DType, Dims, Literal, Scalar, Shape};
use std::cell::RefCell;
use std::sync::Arc;

pub struct Draft {
    builder: RefCell<Builder>,
    failure: RefCell<Option<Error>>,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub draft: &'a Draft,
    pub id: Id,
}

/// Gives up on the value being composed, unless a condition holds.
#[macro_export]
macro_rules! expect {
    ($draft:expr, $condition:expr, $($reason:tt)*) => {
        if !$condition {
            return $draft.fail(format!($($reason)*));
        }
    };
}

/// Adds what `write` makes of `operands`. An error is laid to the op `name`, not to a part of it.
pub fn compose(
    builder: &mut Builder,
    name: &str,
    operands: &[Id],
    write: impl for<'a> FnOnce(&'a Draft, &[Value<'a>]) -> Value<'a>,
) -> Result<Id> {
    let draft = Draft::new(std::mem::replace(builder, Builder::new("")));
    let values: Vec<Value> = operands.iter().map(|&id| draft.value(id)).collect();
    let id = write(&draft, &values).id;
    *builder = draft.builder.into_inner();
    match draft.failure.into_inner() {
        None => Ok(id),
        Some(Error::Instruction { reason, .. }) => Err(builder.refuse(name, operands, reason)),
        Some(other) => Err(other),
    }
}

impl Draft {
    fn new(builder: Builder) -> Self {
        Self { builder: RefCell::new(builder), failure: RefCell::new(None) }
    }

    /// The computation that `write` makes of parameters of the given shapes.
    pub fn computation(
        name: &str,
        parameters: impl IntoIterator<Item = Shape>,
        write: impl for<'a> FnOnce(&'a Draft, &[Value<'a>]) -> Value<'a>,
    ) -> Result<Computation> {
        let draft = Draft::new(Builder::new(name));
        let parameter = |(index, shape)| draft.add(Op::Parameter { index, shape }, &[]);
        let parameters: Vec<Value> = parameters.into_iter().enumerate().map(parameter).collect();
        let root = write(&draft, &parameters).id;
        draft.failure.into_inner().map_or_else(|| draft.builder.into_inner().build(root), Err)
    }

    pub fn value(&self, id: Id) -> Value<'_> {
        Value { draft: self, id }
    }

    pub fn add(&self, op: Op, operands: &[Value]) -> Value<'_> {
        self.add_with_regions(op, operands, Vec::new())
    }

    pub fn add_with_regions(&self, op: Op, operands: &[Value], regions: Vec<Region>) -> Value<'_> {
        self.attempt(|builder| builder.add_with_regions(op, &ids(operands), regions))
    }

    /// Stretches scalars and axes of size 1. An operand of lower rank lands on `axes`.
    pub fn add_broadcasting(&self, op: Op, operands: &[Value], axes: &[usize]) -> Value<'_> {
        self.attempt(|builder| builder.add_broadcasting(op, &ids(operands), axes))
    }

    pub fn scalar(&self, dtype: DType, value: Scalar) -> Value<'_> {
        self.attempt(|builder| builder.scalar(dtype, value))
    }

    pub fn constant(
        &self,
        shape: ArrayShape,
        values: impl IntoIterator<Item = Scalar>,
    ) -> Value<'_> {
        self.attempt(|builder| {
            builder.add(Op::Constant(Literal::from_scalars(shape, values)?), &[])
        })
    }

    /// An s64 scalar.
    pub fn index(&self, value: usize) -> Value<'_> {
        self.scalar(DType::S64, Scalar::Int(value as i128))
    }

    pub fn zeros(&self, dtype: DType, dims: &[usize]) -> Value<'_> {
        self.scalar(dtype, Scalar::Int(0)).stretch(dims)
    }

    /// Each element's s64 position along `axis`.
    pub fn positions(&self, dims: &[usize], axis: usize) -> Value<'_> {
        self.add(Op::Iota { shape: ArrayShape::new(DType::S64, dims), axis }, &[])
    }

    /// Each element's s64 position in row-major order.
    pub fn numbering(&self, dims: &[usize]) -> Value<'_> {
        self.positions(&[dims.iter().fold(1, |n, &size| size.saturating_mul(n))], 0).reshape(dims)
    }

    pub fn tuple(&self, elements: &[Value]) -> Value<'_> {
        self.add(Op::Tuple, elements)
    }

    /// The values as a tuple, or the only one alone, as `model` has them.
    pub fn packed_like<'a>(&'a self, model: &Shape, values: &[Value<'a>]) -> Value<'a> {
        match (model, values) {
            (Shape::Array(_), &[only]) => only,
            _ => self.tuple(values),
        }
    }

    pub fn fail(&self, reason: impl Into<String>) -> Value<'_> {
        self.attempt(|builder| Err(builder.refuse("composed op", &[], reason.into())))
    }

    /// Forgets the error, if there is one, so that the draft can go on.
    pub fn take_failure(&self) -> Option<Error> {
        self.failure.take()
    }

    /// Sets the location of what is added from now on.
    pub fn locate(&self, location: Option<Arc<Location>>) {
        self.builder.borrow_mut().location = location;
    }

    /// The only value itself, or else a tuple.
    pub fn pack<'a>(&'a self, values: &[Value<'a>]) -> Value<'a> {
        if let [only] = values { *only } else { self.tuple(values) }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Builder) -> T) -> T {
        read(&self.builder.borrow())
    }

    pub fn attempt(&self, add: impl FnOnce(&mut Builder) -> Result<Id>) -> Value<'_> {
        let mut failure = self.failure.borrow_mut();
        if failure.is_none() {
            match add(&mut self.builder.borrow_mut()) {
                Ok(id) => return self.value(id),
                Err(error) => *failure = Some(error),
            }
        }
        self.value(Id(u32::MAX))
    }
}

fn ids(values: &[Value]) -> Operands {
    values.iter().map(|value| value.id).collect()
}

impl<'a> Value<'a> {
    pub fn shape(self) -> Shape {
        self.draft.builder.borrow().shape(self.id).cloned().unwrap_or(Shape::Token)
    }

    /// What is not an array counts as a scalar predicate here, and fails when it is used.
    pub fn array(self) -> ArrayShape {
        match self.shape() {
            Shape::Array(array) => array,
            _ => ArrayShape::new(DType::Pred, &[]),
        }
    }

    pub fn dtype(self) -> DType {
        self.array().dtype
    }

    pub fn dims(self) -> Dims {
        self.array().dims
    }

    pub fn rank(self) -> usize {
        self.array().rank()
    }

    pub fn instruction(self) -> Option<Instruction> {
        self.draft.read(|builder| builder.instructions().get(self.id.index()).cloned())
    }

    /// The first element of a constant.
    pub fn known(self) -> Option<Scalar> {
        self.instruction()?.literal()?.scalars().next()
    }

    pub fn apply(self, op: Op) -> Self {
        self.draft.add(op, &[self])
    }

    pub fn element(self, index: usize) -> Self {
        self.apply(Op::GetTupleElement(index))
    }

    /// A tuple's elements, or else the value itself.
    pub fn elements(self) -> Vec<Self> {
        match self.shape() {
            Shape::Tuple(elements) => (0..elements.len()).map(|i| self.element(i)).collect(),
            _ => vec![self],
        }
    }

    /// As [`elements`](Self::elements), but a tuple that was built here gives what it was built of.
    pub fn parts(self) -> Vec<Self> {
        match self.instruction() {
            Some(tuple) if tuple.op == Op::Tuple => {
                tuple.operands.iter().map(|&id| self.draft.value(id)).collect()
            }
            _ => self.elements(),
        }
    }

    pub fn unpack<const N: usize>(self) -> [Self; N] {
        std::array::from_fn(|index| self.element(index))
    }
}
