//! Matmuls of a batch that have the same right operand become the rows of one, which reads it once.
//! That is how grouped heads meet their keys and values.

use super::Simplifier;
use crate::rewrite::Rewrite;
use rexla_hlo::{Id, Op, Result};
use rexla_tensor::Dims;

/// More rows reuse the right operand well enough.
const FEW_ROWS: usize = 8;
const DEEPEST: usize = 8;

impl Simplifier {
    pub(super) fn simplify_dot(&mut self, dot: &Op, left: Id, right: Id) -> Result<Option<Id>> {
        let mut dims = self.array(left).dims;
        let rows = dims.len() - 2;
        let axis = (0..rows).rfind(|&axis| dims[axis] > 1).filter(|_| dims[rows] <= FEW_ROWS);
        let Some(axis) = axis else { return Ok(None) };
        let Some(right) = self.without_repeats(right, axis, DEEPEST)? else { return Ok(None) };

        let mut result = dims.clone();
        result[rows + 1] = self.array(right).dims[rows + 1];
        let matrices = self.array(right).dims[axis];
        (dims[rows], dims[axis]) = (dims[rows] * dims[axis] / matrices, matrices);
        let left = self.reshape(left, &dims)?;
        let product = self.emit(dot.clone(), &[left, right])?;
        self.reshape(product, &result).map(Some)
    }

    /// If views and conversions lead back to where each place along `axis` was repeated.
    fn without_repeats(&mut self, x: Id, axis: usize, depth: usize) -> Result<Option<Id>> {
        let (own, mut dims) = (self.graph[x].clone(), self.array(x).dims);
        let Some(&source) = own.operands.first().filter(|_| depth > 0) else { return Ok(None) };
        if let Op::Broadcast { axes, .. } = &own.op {
            if axes.iter().zip(self.array(source).dims).any(|(&to, size)| to == axis && size > 1) {
                return Ok(None);
            }
            dims[axis] = 1;
            return self.emit(Op::Broadcast { dims, axes: axes.clone() }, &[source]).map(Some);
        }
        let inner = match &own.op {
            Op::Convert(_) => Some(axis),
            Op::Transpose(order) => Some(order[axis]),
            Op::Reshape(_) => last_part(&dims, axis, &self.array(source).dims),
            _ => None,
        };
        let Some(inner) = inner else { return Ok(None) };
        let Some(fewer) = self.without_repeats(source, inner, depth - 1)? else { return Ok(None) };
        dims[axis] /= self.array(source).count() / self.array(fewer).count();
        let op = if let Op::Reshape(_) = own.op { Op::Reshape(dims) } else { own.op };
        self.emit(op, &[fewer]).map(Some)
    }
}

/// The axis of `source` that its reshape to `dims` makes `axis` of, or the innermost part of that.
fn last_part(dims: &Dims, axis: usize, source: &Dims) -> Option<usize> {
    let inside = |dims: &Dims, axis: usize| dims[axis + 1..].iter().product::<usize>();
    (0..source.len()).find(|&own| {
        source[own] > 1
            && inside(source, own) == inside(dims, axis)
            && dims[axis].is_multiple_of(source[own])
    })
}
