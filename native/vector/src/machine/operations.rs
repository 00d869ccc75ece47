//! Operations on values of any length, and what stands in for those that a target lacks.

use super::instruction::Register;
use super::isa::Isa;
use super::lowering::{Comparison, Lowering, Parts};
use crate::Operation::{self, *};
use crate::program::Type;
use crate::{Value, Width};
use smallvec::SmallVec;

impl<I: Isa> Lowering<'_, I> {
    pub fn compute(&mut self, value: Value, operation: Operation, operands: &[Value]) -> Parts {
        let (Type { width, lanes }, from) = (self.kind(value), self.kind(operands[0]).width);
        if operation.is_comparison()
            && self.isa.has_masks()
            && self.lives[value.0 as usize].uses <= 2
        {
            let comparison =
                Comparison { operation, operands: [operands[0], operands[1]], epoch: self.epoch };
            self.comparisons.insert(value, comparison);
        }
        let parts = self.split(width, lanes);
        let part = |(number, lanes): (usize, usize)| match (from, width) {
            (Width::Bits32, Width::Bits64) => {
                let mut half = self.part(operands[0], number / 2);
                if number % 2 == 1 {
                    half = self.isa.upper(&mut self.code, self.isa.register_bytes() / 2, half);
                }
                self.apply(operation, from, lanes, &[half])
            }
            (Width::Bits64, Width::Bits32) => {
                let halves = self.split(from, lanes).map(|(half, lanes)| {
                    self.apply(operation, from, lanes, &[self.part(operands[0], 2 * number + half)])
                });
                match halves.collect::<Parts>()[..] {
                    [low, high] => {
                        self.isa.join(&mut self.code, self.isa.register_bytes() / 2, [low, high])
                    }
                    ref halves => halves[0],
                }
            }
            _ => self.selection(operation, operands, number, lanes).unwrap_or_else(|| {
                let operands: SmallVec<[_; 3]> =
                    operands.iter().map(|&x| self.part(x, number)).collect();
                self.apply(operation, width, lanes, &operands)
            }),
        };
        parts.map(part).collect()
    }

    /// Where comparisons go to mask registers, a choice by one never needs its mask in a vector.
    fn selection(
        &mut self,
        operation: Operation,
        operands: &[Value],
        number: usize,
        lanes: usize,
    ) -> Option<Register> {
        let comparison =
            |mask: Value| self.comparisons.get(&mask).copied().filter(|it| it.epoch == self.epoch);
        let (Comparison { operation, operands: [a, b], .. }, yes, no) = match (operation, operands)
        {
            (Select, &[mask, yes, no]) => (comparison(mask)?, Some(yes), Some(no)),
            (And, &[mask, x] | &[x, mask]) if comparison(mask).is_some() => {
                (comparison(mask)?, Some(x), None)
            }
            (AndNot, &[x, mask]) => (comparison(mask)?, None, Some(x)),
            _ => return None,
        };
        let width = self.kind(a).width;
        let operands = [Some(a), Some(b), yes, no].map(|value| match value {
            Some(value) => self.part(value, number),
            None => self.code.constant(width, 0),
        });
        Some(self.isa.select_by(&mut self.code, operation, width, lanes, operands))
    }

    /// On one register.
    pub fn apply(
        &mut self,
        operation: Operation,
        width: Width,
        lanes: usize,
        operands: &[Register],
    ) -> Register {
        let packed;
        let operands = match operation {
            F16ToF32 => {
                packed = [self.narrow(2, lanes, operands[0])];
                &packed
            }
            _ => operands,
        };
        match self.isa.operation(&mut self.code, operation, width, lanes, operands) {
            Some(halves) if operation == F32ToF16 => self.widen(2, false, lanes, halves),
            Some(result) => result,
            None => self.expand(operation, width, lanes, operands),
        }
    }

    /// Widening and narrowing undo each other, and the allocator drops what is then unused.
    pub fn widen(
        &mut self,
        size: usize,
        is_signed: bool,
        lanes: usize,
        packed: Register,
    ) -> Register {
        if size >= 4 {
            return packed;
        }
        let wide = self.isa.widen(&mut self.code, size, is_signed, lanes, packed);
        self.packed.insert(wide, (packed, size));
        wide
    }

    pub fn narrow(&mut self, size: usize, lanes: usize, wide: Register) -> Register {
        match self.packed.get(&wide) {
            _ if size >= 4 || lanes == 1 => wide,
            Some(&(packed, own)) if own == size => packed,
            _ => self.isa.narrow(&mut self.code, size, lanes, wide),
        }
    }

    fn expand(
        &mut self,
        operation: Operation,
        width: Width,
        lanes: usize,
        operands: &[Register],
    ) -> Register {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let constant = match operation {
            Scale => width.float(width.rounder() + 2.0 * width.exponent_bias() as f64),
            MinUnsigned | MaxUnsigned => 1 << (width.bits() - 1),
            _ => 0,
        };
        let constant = self.code.constant(width, constant);
        let mut apply =
            |operation, operands: &[Register]| self.apply(operation, width, lanes, operands);
        match operation {
            // Two factors, each with half of the exponent.
            Scale => {
                let fields = apply(FloatAdd, &[b, constant]);
                let half = apply(ShiftRightUnsigned(1), &[fields]);
                let rest = apply(Subtract, &[fields, half]);
                [half, rest].into_iter().fold(a, |product, field| {
                    let power = apply(ShiftLeft(width.fraction_bits()), &[field]);
                    apply(FloatMultiply, &[product, power])
                })
            }
            Multiply => {
                let crossed = [(a, b), (b, a)].map(|(x, y)| {
                    let high = apply(ShiftRightUnsigned(32), &[x]);
                    apply(MultiplyHalves, &[high, y])
                });
                let crossed = apply(Add, &crossed);
                let terms = [apply(MultiplyHalves, &[a, b]), apply(ShiftLeft(32), &[crossed])];
                apply(Add, &terms)
            }
            MinSigned | MaxSigned | MinUnsigned | MaxUnsigned => {
                let is_signed = matches!(operation, MinSigned | MaxSigned);
                let keys = [a, b].map(|x| if is_signed { x } else { apply(Xor, &[x, constant]) });
                let is_less = apply(LessSigned, &keys);
                let is_min = matches!(operation, MinSigned | MinUnsigned);
                apply(Select, &if is_min { [is_less, a, b] } else { [is_less, b, a] })
            }
            ShiftRightSigned(_) | ShiftRightSignedBy => {
                let sign = apply(LessSigned, &[a, constant]);
                let positive = apply(Xor, &[a, sign]);
                let shifted = match operation {
                    ShiftRightSigned(count) => apply(ShiftRightUnsigned(count), &[positive]),
                    _ => apply(ShiftRightUnsignedBy, &[positive, b]),
                };
                apply(Xor, &[shifted, sign])
            }
            FloatLesser | FloatGreater => {
                let holds =
                    apply(FloatLess, &if operation == FloatLesser { [a, b] } else { [b, a] });
                apply(Select, &[holds, a, b])
            }
            _ => unreachable!("every target has {operation:?}"),
        }
    }
}
