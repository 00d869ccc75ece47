//! What passes that rebuild a computation instruction by instruction have in common.

use crate::Pass;
use rexla_hlo::{BinaryOp, Builder, Computation, Id, Instruction, Op, Operands, Region, Result};
use rexla_tensor::{ArrayShape, DType, Dims, Scalar};
use smallvec::smallvec;
use std::sync::Arc;

pub trait Rewrite: Sized {
    fn new(builder: Builder) -> Self;
    fn builder(&self) -> &Builder;
    fn builder_mut(&mut self) -> &mut Builder;
    fn into_builder(self) -> Builder;

    /// Adds an instruction that has no regions, or something equal to it.
    fn emit(&mut self, op: Op, operands: &[Id]) -> Result<Id>;

    /// Adds an instruction whose regions have not been rewritten yet.
    fn emit_control(&mut self, op: Op, operands: &[Id], regions: &[Region]) -> Result<Id> {
        self.keep_control(op, operands, regions)
    }

    fn keep_control(&mut self, op: Op, operands: &[Id], regions: &[Region]) -> Result<Id> {
        let regions = regions.iter().map(|region| Self::run(region).map(Arc::new));
        let regions = regions.collect::<Result<_>>()?;
        self.builder_mut().add_with_regions(op, operands, regions)
    }

    fn run(computation: &Computation) -> Result<Computation> {
        let mut pass = Self::new(Builder::new(computation.name()));
        let root = pass.replay(computation, None)?;
        pass.into_builder().build(root)
    }

    /// Emits all of `computation`, with `arguments` in place of its parameters if there are any.
    fn replay(&mut self, computation: &Computation, arguments: Option<&[Id]>) -> Result<Id> {
        let caller = self.builder().location.clone();
        let root = rebuild(self, Self::builder_mut, computation, |pass, _, own, operands| {
            if own.location.is_none() {
                pass.builder_mut().location.clone_from(&caller);
            }
            match (&own.op, arguments, &*own.regions) {
                (Op::Parameter { index, .. }, Some(arguments), _) => Ok(arguments[*index]),
                (op @ Op::Parameter { .. }, ..) => pass.builder_mut().add(op.clone(), &[]),
                (op, _, []) => pass.emit(op.clone(), &operands),
                (op, _, regions) => pass.emit_control(op.clone(), &operands, regions),
            }
        });
        self.builder_mut().location = caller;
        root
    }

    fn array(&self, id: Id) -> ArrayShape {
        self.builder()[id].array().clone()
    }

    /// An array with `value` everywhere.
    fn splat(&mut self, shape: &ArrayShape, value: Scalar) -> Result<Id> {
        let scalar =
            self.emit(Op::Constant(rexla_tensor::Literal::scalar(shape.dtype, value)?), &[])?;
        self.stretch(scalar, &shape.dims)
    }

    fn stretch(&mut self, scalar: Id, dims: &[usize]) -> Result<Id> {
        self.emit(Op::Broadcast { dims: dims.into(), axes: smallvec![] }, &[scalar])
    }

    fn reshape(&mut self, x: Id, dims: &[usize]) -> Result<Id> {
        self.emit(Op::Reshape(dims.into()), &[x])
    }

    fn transpose(&mut self, x: Id, order: impl IntoIterator<Item = usize>) -> Result<Id> {
        self.emit(Op::Transpose(order.into_iter().collect()), &[x])
    }

    fn convert(&mut self, x: Id, dtype: DType) -> Result<Id> {
        self.emit(Op::Convert(dtype), &[x])
    }

    fn with_constant(&mut self, op: BinaryOp, x: Id, value: Scalar) -> Result<Id> {
        let constant = self.splat(&self.array(x), value)?;
        self.emit(Op::Binary(op), &[x, constant])
    }
}

/// Has `add` make what stands for each instruction, from what stands for its operands, with the pass's
/// `builder` at its location. Gives what stands for the root.
pub fn rebuild<State>(
    pass: &mut State,
    builder: impl Fn(&mut State) -> &mut Builder,
    graph: &Computation,
    mut add: impl FnMut(&mut State, Id, &Instruction, Operands) -> Result<Id>,
) -> Result<Id> {
    let mut new_ids: Vec<Id> = Vec::with_capacity(graph.instructions().len());
    builder(pass).reserve(graph.instructions().len());
    for (id, own) in graph.instructions() {
        builder(pass).location.clone_from(&own.location);
        let operands = own.operands.iter().map(|id| new_ids[id.index()]).collect();
        new_ids.push(add(pass, id, own, operands)?);
    }
    Ok(new_ids[graph.root().index()])
}

pub fn regions_after(pass: Pass, instruction: &Instruction) -> Result<Vec<Region>> {
    let after = |region: &Region| Ok(pass(region)?.map_or_else(|| Arc::clone(region), Arc::new));
    instruction.regions.iter().map(after).collect()
}

/// The order that undoes a transpose by `order`.
pub fn inverse(order: &[usize]) -> Dims {
    let mut inverse = Dims::from_slice(order);
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}
