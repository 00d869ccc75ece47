//! Rules for elementwise ops. Each holds bit for bit, for NaN, infinity and signed zero too.

use super::Simplifier;
use crate::rewrite::Rewrite;
use rexla_hlo::{BinaryOp, Id, Op, Operands, Result};
use rexla_tensor::{Class, DType, Scalar};

impl Simplifier {
    pub(super) fn simplify_elementwise(&mut self, op: &Op, operands: &[Id]) -> Result<Option<Id>> {
        if let Some(id) = self.before_broadcasts(op, operands)? {
            return Ok(Some(id));
        }
        Ok(match (op, operands) {
            (Op::Bitcast(dtype), &[x]) if self.array(x).dtype == *dtype => Some(x),
            (Op::Select, &[_, yes, no]) if yes == no => Some(yes),
            (Op::Select, &[pred, yes, no]) => {
                self.uniform(pred).map(|pred| if pred == Scalar::Int(0) { no } else { yes })
            }
            (Op::Binary(BinaryOp::Power), &[x, exponent]) => self.small_power(x, exponent)?,
            (&Op::Binary(op), &[x, y]) if self.is_neutral(op, y) => Some(x),
            (&Op::Binary(op @ (BinaryOp::Add | BinaryOp::Multiply)), &[x, y]) => {
                self.is_neutral(op, x).then_some(y)
            }
            // Nx has no predicate type, so its conditions arrive as `u8(pred) != 0`.
            (Op::Convert(DType::Pred), &[x]) => self.converted_predicate(x),
            _ => None,
        })
    }

    /// Computes once for each distinct element, when all operands repeat in the same way.
    fn before_broadcasts(&mut self, op: &Op, operands: &[Id]) -> Result<Option<Id>> {
        let varying = operands.iter().find(|&&id| self.repeated(id).is_none());
        let model = &self.graph[*varying.unwrap_or(&operands[0])];
        let broadcast @ Op::Broadcast { .. } = model.op.clone() else { return Ok(None) };
        let dims = self.array(model.operands[0]).dims;
        let is_alike = |&id: &Id| {
            let instruction = &self.graph[id];
            instruction.op == broadcast && self.array(instruction.operands[0]).dims == dims
        };
        if !operands.iter().all(|id| is_alike(id) || self.repeated(*id).is_some()) {
            return Ok(None);
        }

        let mut sources = Operands::new();
        for &id in operands {
            sources.push(match self.repeated(id) {
                Some(scalar) => self.stretch(scalar, &dims)?,
                None => self.graph[id].operands[0],
            });
        }
        let computed = self.emit(op.clone(), &sources)?;
        self.emit(broadcast, &[computed]).map(Some)
    }

    /// Whether `x op operand` is `x`.
    fn is_neutral(&self, op: BinaryOp, operand: Id) -> bool {
        let bits_are = |value: f64, wanted: f64| value.to_bits() == wanted.to_bits();
        match (op, self.uniform(operand)) {
            (BinaryOp::Add | BinaryOp::Subtract, Some(Scalar::Int(0))) => true,
            (BinaryOp::Add, Some(Scalar::Float(value))) => bits_are(value, -0.0),
            (BinaryOp::Subtract, Some(Scalar::Float(value))) => bits_are(value, 0.0),
            (BinaryOp::Multiply | BinaryOp::Divide, Some(Scalar::Int(1) | Scalar::Float(1.0))) => {
                true
            }
            _ => false,
        }
    }

    fn converted_predicate(&self, x: Id) -> Option<Id> {
        let Op::Convert(_) = self.graph[x].op else { return None };
        Some(self.graph[x].operands[0]).filter(|&source| self.array(source).dtype == DType::Pred)
    }

    fn small_power(&mut self, x: Id, exponent: Id) -> Result<Option<Id>> {
        let is_complex = self.array(x).dtype.class() == Class::Complex;
        let Some(exponent) = self.uniform(exponent).filter(|_| !is_complex) else {
            return Ok(None);
        };
        let mut multiply = |a, b| self.emit(Op::Binary(BinaryOp::Multiply), &[a, b]);
        match exponent.to_f64() {
            1.0 => Ok(Some(x)),
            2.0 => multiply(x, x).map(Some),
            3.0 => multiply(x, x).and_then(|square| multiply(square, x)).map(Some),
            4.0 => multiply(x, x).and_then(|square| multiply(square, square)).map(Some),
            _ => Ok(None),
        }
    }
}
