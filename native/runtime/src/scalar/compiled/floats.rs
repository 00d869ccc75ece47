//! Float arithmetic, and which values the processor's float registers have copies of.

use super::writer::{BASE, Writer};
use crate::scalar::machine::{Instruction, overlap};
use rexla_hlo::BinaryOp::{self, *};
use rexla_kernels::machine_code::{Assembled, LOW_HALVES};
use rexla_tensor::DType::{self, F32, F64};
use std::ops::Range;

/// Of the 16 float registers.
const MOST_HOMES: usize = 6;

/// Floats that are written after they are read, as a loop's state is.
pub fn carried(instructions: &[Instruction]) -> Vec<Range<usize>> {
    let (mut written_later, mut carried) = (Vec::new(), Vec::new());
    for instruction in instructions.iter().rev() {
        let [written, a, b, _] = instruction.accesses();
        written_later.push(written);
        if let Some((_, F32 | F64, _)) = instruction.as_binary() {
            for read in [a, b] {
                if carried.len() < MOST_HOMES
                    && !carried.contains(&read)
                    && written_later.iter().any(|later| overlap(later, &read))
                {
                    carried.push(read);
                }
            }
        }
    }
    carried
}

impl Writer<'_> {
    pub fn float(
        &mut self,
        op: BinaryOp,
        dtype: DType,
        out: Range<usize>,
        operands: [u32; 2],
    ) -> Assembled {
        let [a, b] = operands.map(|at| at as usize..at as usize + dtype.width());
        let a = self.load_float(a, None)?;
        let b = self.load_float(b, Some(a))?;
        self.forget(&out);
        let number = self.vacant_register(None);
        let [result, a, b] = [number, a, b].map(|number| LOW_HALVES[number]);
        match (op, dtype) {
            (Add, F32) => self.code.vaddss(result, a, b),
            (Subtract, F32) => self.code.vsubss(result, a, b),
            (Multiply, F32) => self.code.vmulss(result, a, b),
            (Divide, F32) => self.code.vdivss(result, a, b),
            (Add, _) => self.code.vaddsd(result, a, b),
            (Subtract, _) => self.code.vsubsd(result, a, b),
            (Multiply, _) => self.code.vmulsd(result, a, b),
            (Divide, _) => self.code.vdivsd(result, a, b),
            (Less | Greater, F32) => {
                if op == Less { self.code.vucomiss(b, a) } else { self.code.vucomiss(a, b) }?;
                return self.code.seta(BASE + out.start);
            }
            _ => unreachable!("{op:?} of {dtype} has no instruction"),
        }?;
        self.store_float(out, number)
    }

    pub fn load_float(&mut self, bytes: Range<usize>, in_use: Option<usize>) -> Assembled<usize> {
        if let Some(number) = self.held.iter().position(|held| *held == bytes) {
            return Ok(number);
        }
        let number = self.vacant_register(in_use);
        self.fill(number, bytes).map(|()| number)
    }

    pub fn fill_homes(&mut self) -> Assembled {
        for (number, home) in self.homes.clone().into_iter().enumerate() {
            match self.held.iter().position(|held| *held == home) {
                Some(holder) if holder == number => {}
                Some(holder) => {
                    self.code.vmovaps(LOW_HALVES[number], LOW_HALVES[holder])?;
                    self.held[number] = home;
                }
                None => self.fill(number, home)?,
            }
        }
        Ok(())
    }

    fn fill(&mut self, number: usize, bytes: Range<usize>) -> Assembled {
        let (at, width) = (BASE + bytes.start, bytes.len());
        self.held[number] = bytes;
        if width == 4 {
            self.code.vmovss(LOW_HALVES[number], at)
        } else {
            self.code.vmovsd(LOW_HALVES[number], at)
        }
    }

    pub fn store_float(&mut self, bytes: Range<usize>, number: usize) -> Assembled {
        let (at, width) = (BASE + bytes.start, bytes.len());
        self.held[number] = bytes;
        if width == 4 {
            self.code.vmovss(at, LOW_HALVES[number])
        } else {
            self.code.vmovsd(at, LOW_HALVES[number])
        }
    }

    pub fn vacant_register(&mut self, in_use: Option<usize>) -> usize {
        self.turn = (self.turn + 1) % self.held.len();
        if Some(self.turn) == in_use || self.turn < self.homes.len() {
            return self.vacant_register(in_use);
        }
        self.held[self.turn] = 0..0;
        self.turn
    }

    pub fn forget(&mut self, written: &Range<usize>) {
        self.held.iter_mut().filter(|held| overlap(held, written)).for_each(|held| *held = 0..0);
    }
}
