//! Rules for ops that only move data. After them, a view that keeps its operand's elements in
//! order is a reshape, or a broadcast of a scalar.

use super::Simplifier;
use crate::rewrite::Rewrite;
use rexla_hlo::{Id, Op, Result};
use rexla_tensor::{Dims, Layout, Scalar};
use smallvec::smallvec;

const SHORT_ROW: usize = 8;
const MANY: usize = 32;

impl Simplifier {
    pub(super) fn simplify_view(&mut self, op: &Op, x: Id) -> Result<Option<Id>> {
        let (source, shape) = (self.array(x), self.graph.infer(op, &[x], &[])?);
        let result = shape.as_array().expect("a view gives an array");
        let keeps_order = result.count() == source.count()
            && op
                .view_layout(&Layout::dense(&source.dims), result)
                .is_some_and(|l| l.is_contiguous());
        if keeps_order && *result == source {
            return Ok(Some(x));
        }
        if let Some(scalar) = self.repeated(x) {
            let is_simplest = scalar == x && matches!(op, Op::Broadcast { .. });
            return if is_simplest {
                Ok(None)
            } else {
                self.stretch(scalar, &result.dims).map(Some)
            };
        }
        if keeps_order && !matches!(op, Op::Reshape(_)) {
            return self.reshape(x, &result.dims).map(Some);
        }

        let producer = &self.graph[x];
        let through = |outer: &Dims, inner: &Dims| inner.iter().map(|&axis| outer[axis]).collect();
        let merged = match (&producer.op, op) {
            (Op::Reshape(_), Op::Reshape(_)) => op.clone(),
            (Op::Transpose(first), Op::Transpose(second)) => Op::Transpose(through(first, second)),
            (Op::Broadcast { axes: first, .. }, Op::Broadcast { dims, axes: second }) => {
                Op::Broadcast { dims: dims.clone(), axes: through(second, first) }
            }
            (_, Op::Broadcast { dims, axes }) => return self.by_columns(x, dims, axes),
            _ => return Ok(None),
        };
        self.emit(merged, &[producer.operands[0]]).map(Some)
    }

    /// Short rows that are passed over again and again, as the points of all pairs are, are
    /// transposed first. Each pass then reads whole vectors.
    fn by_columns(&mut self, x: Id, dims: &Dims, axes: &Dims) -> Result<Option<Id>> {
        let source = self.array(x).dims;
        let long: Dims = (0..source.len()).filter(|&axis| source[axis] > 1).collect();
        let [rows, columns] = *long else { return Ok(None) };
        let passes: usize = dims[..axes[rows]].iter().product();
        let inside: usize = dims[axes[rows] + 1..].iter().product();
        if source[columns] > SHORT_ROW
            || inside != source[columns]
            || passes.min(source[rows]) < MANY
        {
            return Ok(None);
        }
        let matrix = self.reshape(x, &[source[rows], source[columns]])?;
        let by_columns = self.transpose(matrix, [1, 0])?;
        let broadcast =
            Op::Broadcast { dims: dims.clone(), axes: smallvec![axes[columns], axes[rows]] };
        self.emit(broadcast, &[by_columns]).map(Some)
    }

    pub(super) fn simplify_movement(&mut self, op: &Op, operands: &[Id]) -> Result<Option<Id>> {
        Ok(match (op, operands) {
            (Op::GetTupleElement(index), &[tuple]) if self.graph[tuple].op == Op::Tuple => {
                Some(self.graph[tuple].operands[*index])
            }
            (Op::Concatenate(_), &[only]) => Some(only),
            (Op::Pad(padding), &[x, _])
                if padding.iter().all(|p| (p.low, p.high, p.interior) == (0, 0, 0)) =>
            {
                Some(x)
            }
            (Op::DynamicUpdateSlice, &[x, update, ..]) if self.array(x) == self.array(update) => {
                Some(update)
            }
            (Op::DynamicSlice(sizes), &[x, ref starts @ ..]) => {
                match self.static_slice(x, starts, sizes) {
                    Some(slice) => Some(self.emit(slice, &[x])?),
                    None => None,
                }
            }
            _ => None,
        })
    }

    fn static_slice(&self, x: Id, starts: &[Id], sizes: &[usize]) -> Option<Op> {
        let clamped = |((&start, size), all): ((&Id, &usize), usize)| match self.uniform(start) {
            _ if *size == all => Some(0),
            Some(Scalar::Int(start)) => Some(start.clamp(0, (all - size) as i128) as usize),
            _ => None,
        };
        let starts: Dims =
            starts.iter().zip(sizes).zip(self.array(x).dims).map(clamped).collect::<Option<_>>()?;
        let limits = starts.iter().zip(sizes).map(|(start, size)| start + size).collect();
        Some(Op::Slice { starts, limits, strides: smallvec![1; sizes.len()] })
    }
}
