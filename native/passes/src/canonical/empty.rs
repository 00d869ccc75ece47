//! Removes computation on arrays that have no elements.

use super::Canonicalizer;
use crate::rewrite::Rewrite;
use rexla_hlo::{Id, Op, Operands, Result};
use rexla_tensor::{ArrayShape, Literal, Scalar};

impl Canonicalizer {
    pub(super) fn without_empty_arrays(
        &mut self,
        op: &Op,
        operands: &[Id],
        result: &ArrayShape,
    ) -> Result<Option<Id>> {
        if result.count() == 0 {
            return self.emit(Op::Constant(Literal::new(result.clone(), |_| ())?), &[]).map(Some);
        }
        let is_empty = |id: &Id| self.graph[*id].array().count() == 0;
        if !operands.iter().any(is_empty) {
            return Ok(None);
        }
        match op {
            Op::Concatenate(_) => {
                let rest: Operands = operands.iter().copied().filter(|id| !is_empty(id)).collect();
                self.emit(op.clone(), &rest).map(Some)
            }
            Op::Pad(_) => self.stretch(operands[1], &result.dims).map(Some),
            Op::Dot(_) | Op::Convolution(_) => self.splat(result, Scalar::Int(0)).map(Some),
            Op::Reduce { combiner, .. } => {
                self.splat(result, combiner.identity(result.dtype).expect("a combiner")).map(Some)
            }
            Op::DynamicUpdateSlice => Ok(Some(operands[0])),
            Op::Scatter { .. } if is_empty(&operands[2]) => Ok(Some(operands[0])),
            // Index vectors of length zero are valid: every window starts at the origin.
            _ => Ok(None),
        }
    }
}
