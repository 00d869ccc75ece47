//! A fold is a loop. If its step is elementwise, one turn of the loop advances every total.

use super::Canonicalizer;
use crate::rewrite::Rewrite;
use rexla_hlo::{BinaryOp, Builder, Computation, Id, Op, Operands, Region, Result, other_axes};
use rexla_tensor::{DType, Dims, Scalar, Shape};
use smallvec::smallvec;
use std::sync::Arc;

impl Canonicalizer {
    pub(super) fn fold(&mut self, x: Id, initial: Id, axes: &[usize], step: &Region) -> Result<Id> {
        let source = self.array(x);
        let kept = other_axes(source.rank(), axes);
        let dims: Dims = kept.iter().map(|&axis| source.dims[axis]).collect();
        if source.count() == 0 {
            return self.stretch(initial, &dims);
        }
        let count = dims.iter().product();
        let in_order =
            self.transpose(x, other_axes(source.rank(), &kept).into_iter().chain(kept))?;
        let elements = self.reshape(in_order, &[source.count()])?;
        let (position, totals) = (index(&mut self.0, 0)?, self.stretch(initial, &[count])?);
        let state = self.0.add(Op::Tuple, &[position, totals, elements])?;

        let shape = &self.0[state].shape;
        let regions = [condition(shape, source.count())?, body(shape, count, step)?].map(Arc::new);
        let end = self.keep_control(Op::While, &[state], &regions)?;
        let totals = self.0.add(Op::GetTupleElement(1), &[end])?;
        self.reshape(totals, &dims)
    }
}

fn index(builder: &mut Builder, value: usize) -> Result<Id> {
    builder.scalar(DType::S64, Scalar::Int(value as i128))
}

fn with_index(builder: &mut Builder, op: BinaryOp, x: Id, value: usize) -> Result<Id> {
    let value = index(builder, value)?;
    builder.add(Op::Binary(op), &[x, value])
}

/// A builder, with the position, the totals and the elements of its parameter.
fn region(name: &str, state: &Shape) -> Result<(Builder, [Id; 3])> {
    let mut builder = Builder::new(name);
    let state = builder.parameter(0, state.clone())?;
    let [a, b, c] = [0, 1, 2].map(|index| builder.add(Op::GetTupleElement(index), &[state]));
    Ok((builder, [a?, b?, c?]))
}

fn condition(state: &Shape, end: usize) -> Result<Computation> {
    let (mut builder, [position, ..]) = region("fold_condition", state)?;
    let root = with_index(&mut builder, BinaryOp::Less, position, end)?;
    builder.build(root)
}

fn body(state: &Shape, count: usize, step: &Region) -> Result<Computation> {
    let (mut builder, [position, totals, elements]) = region("fold_body", state)?;
    let lanes = if is_elementwise(step) { count } else { 1 };
    let first = with_index(&mut builder, BinaryOp::Remainder, position, count)?;
    let before = builder.add(Op::DynamicSlice(smallvec![lanes]), &[totals, first])?;
    let next = builder.add(Op::DynamicSlice(smallvec![lanes]), &[elements, position])?;

    let after = if lanes > 1 {
        on_vectors(&mut builder, step, [before, next], lanes)?
    } else {
        let [a, b] = [before, next].map(|x| builder.add(Op::Reshape(smallvec![]), &[x]));
        let total = builder.add_with_regions(Op::Call, &[a?, b?], vec![Arc::clone(step)])?;
        builder.add(Op::Reshape(smallvec![1]), &[total])?
    };
    let totals = builder.add(Op::DynamicUpdateSlice, &[totals, after, first])?;
    let position = with_index(&mut builder, BinaryOp::Add, position, lanes)?;
    let root = builder.add(Op::Tuple, &[position, totals, elements])?;
    builder.build(root)
}

fn is_elementwise(step: &Computation) -> bool {
    step.instructions().all(|(_, instruction)| {
        let op = &instruction.op;
        instruction.shape.as_array().is_some_and(|array| array.rank() == 0)
            && (op.is_elementwise()
                || op.is_view()
                || matches!(op, Op::Parameter { .. } | Op::Constant(_)))
    })
}

fn on_vectors(
    builder: &mut Builder,
    step: &Computation,
    arguments: [Id; 2],
    lanes: usize,
) -> Result<Id> {
    let mut vectors: Vec<Id> = Vec::new();
    for (_, instruction) in step.instructions() {
        let operands: Operands =
            instruction.operands.iter().map(|id| vectors[id.index()]).collect();
        vectors.push(match &instruction.op {
            Op::Parameter { index, .. } => arguments[*index],
            constant @ Op::Constant(_) => {
                let scalar = builder.add(constant.clone(), &[])?;
                builder
                    .add(Op::Broadcast { dims: smallvec![lanes], axes: smallvec![] }, &[scalar])?
            }
            view if view.is_view() => operands[0],
            op => builder.add(op.clone(), &operands)?,
        });
    }
    Ok(vectors[step.root().index()])
}
