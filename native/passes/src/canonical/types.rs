//! Computes narrow types in their native ones, rounding or wrapping after every op, and routes
//! conversions through the pairs that have kernels.

use super::Canonicalizer;
use crate::rewrite::Rewrite;
use rexla_hlo::{BinaryOp, Id, Op, Operands, Result, UnaryOp};
use rexla_kernels::map::Kernel;
use rexla_tensor::{ArrayShape, Class, DType, Scalar};

impl Canonicalizer {
    pub(super) fn in_native_types(
        &mut self,
        op: &Op,
        operands: &[Id],
        result: &ArrayShape,
    ) -> Result<Option<Id>> {
        let Some(&first) = operands.first() else { return Ok(None) };
        let dtype = self.0[first].array().dtype;
        let computes = matches!(
            op,
            Op::Unary(_)
                | Op::Binary(_)
                | Op::Reduce { .. }
                | Op::ArgReduce(_)
                | Op::Scan { .. }
                | Op::Dot(_)
                | Op::Convolution(_)
                | Op::Sort(_)
                | Op::Scatter { combiner: Some(_), .. }
        );
        match *op {
            Op::Convert(to) => self.route_conversion(first, dtype, to),
            Op::Bitcast(to) if to.is_sub_byte() => self.convert(first, to).map(Some),
            _ if computes && !dtype.is_native() => {
                let wide = self.widened(op, operands, dtype)?;
                self.convert(wide, result.dtype).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn widened(&mut self, op: &Op, operands: &[Id], dtype: DType) -> Result<Id> {
        let mut wide = Operands::from_slice(operands);
        for (position, id) in wide.iter_mut().enumerate() {
            if !(matches!(op, Op::Scatter { .. }) && position == 1) {
                *id = self.convert(*id, dtype.native())?;
            }
        }
        // These ops see the bits themselves, so the sign must not spread into the spare ones.
        let (spare, mask) = (8 - dtype.bits() as i128, Scalar::Int((1 << dtype.bits()) - 1));
        match op {
            Op::Unary(UnaryOp::CountLeadingZeros | UnaryOp::PopulationCount)
            | Op::Binary(BinaryOp::RightShiftLogical) => {
                wide[0] = self.with_constant(BinaryOp::And, wide[0], mask)?;
            }
            Op::Binary(BinaryOp::RightShiftArithmetic) => {
                wide[0] = self.with_constant(BinaryOp::LeftShift, wide[0], Scalar::Int(spare))?;
                wide[0] = self.with_constant(
                    BinaryOp::RightShiftArithmetic,
                    wide[0],
                    Scalar::Int(spare),
                )?;
            }
            _ => {}
        }
        let result = self.emit(op.clone(), &wide)?;
        match op {
            Op::Unary(UnaryOp::CountLeadingZeros) => {
                self.with_constant(BinaryOp::Subtract, result, Scalar::Int(spare))
            }
            _ => Ok(result),
        }
    }

    fn route_conversion(&mut self, mut x: Id, from: DType, to: DType) -> Result<Option<Id>> {
        if from == to {
            return Ok(Some(x));
        }
        if Kernel::new(&Op::Convert(to), from).is_some() {
            return Ok(None);
        }
        let via = match (from.class(), to.class()) {
            (Class::Complex, _) => from.real(),
            (Class::Float, _) if !from.is_native() => from.native(),
            (_, Class::Complex) => to.real(),
            // f64 holds every integer that matters exactly, so the narrow float rounds once.
            (_, Class::Float) => DType::F64,
            _ => to.native(),
        };
        x = self.convert(x, via)?;
        if let (Class::Float, true, Some((least, greatest))) =
            (from.class(), from.is_native(), to.integer_range())
        {
            x = self.with_constant(BinaryOp::Max, x, Scalar::Int(least))?;
            x = self.with_constant(BinaryOp::Min, x, Scalar::Int(greatest))?;
        }
        self.convert(x, to).map(Some)
    }
}
