//! Ops that accumulate or order narrow types do so in their native ones, and round or wrap once.

use super::Canonicalizer;
use crate::rewrite::Rewrite;
use rexla_hlo::{Id, Op, Operands, Result};
use rexla_tensor::{ArrayShape, DType};

impl Canonicalizer {
    pub(super) fn in_native_types(
        &mut self,
        op: &Op,
        operands: &[Id],
        result: &ArrayShape,
    ) -> Result<Option<Id>> {
        let Some(&first) = operands.first() else { return Ok(None) };
        let dtype = self.graph[first].array().dtype;
        let accumulates = matches!(
            op,
            Op::Reduce { .. }
                | Op::ArgReduce(_)
                | Op::Scan { .. }
                | Op::Dot(_)
                | Op::Convolution(_)
                | Op::Sort(_)
                | Op::Scatter { combiner: Some(_), .. }
        );
        if *op == Op::Convert(dtype) {
            return Ok(Some(first));
        }
        // Narrow integers wrap to the same result in s32, for which there are microkernels.
        let multiplies = matches!(op, Op::Dot(_) | Op::Convolution(_));
        let native = if multiplies && dtype.is_integer() && dtype.bits() < 32 {
            DType::S32
        } else {
            dtype.native()
        };
        if !accumulates || dtype == native {
            return Ok(None);
        }
        let mut wide = Operands::from_slice(operands);
        for (position, id) in wide.iter_mut().enumerate() {
            if !(matches!(op, Op::Scatter { .. }) && position == 1) {
                *id = self.convert(*id, native)?;
            }
        }
        let wide = self.emit(op.clone(), &wide)?;
        self.convert(wide, result.dtype).map(Some)
    }
}
