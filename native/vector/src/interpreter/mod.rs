//! Runs a program without machine code, and is the oracle of each encoder.
//!
//! A program is translated once into a flat list of instructions. Each is a precompiled SIMD loop
//! over all of a value's lanes, so with hundreds of lanes the dispatch is lost in the work. Values
//! live in slots of the frame, which are reused as soon as they are dead to keep it in cache.
//!
//! The loops check nothing. They rely on the builder for every access, and on the translation for
//! every slot: it is inside the frame, holds its value's lanes, and is written before it is read.
#![allow(unsafe_code)]

mod arithmetic;
mod frame;
mod memory;
mod runs;
mod translation;

use crate::{Bounds, Program};
use frame::Frame;
use std::fmt;
use std::ops::Range;
use translation::Instruction;

pub(crate) struct Interpreter {
    instructions: Vec<Instruction>,
    frame_bytes: usize,
}

impl Interpreter {
    pub fn new(program: &Program) -> Self {
        let (instructions, frame_bytes) = translation::translate(program);
        Self { instructions, frame_bytes }
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    /// # Safety
    /// As for [`Routine::run_unchecked`](crate::Routine::run_unchecked), whose checks have passed.
    pub unsafe fn run(&self, buffers: &[*mut u8], ranges: &[Range<usize>], frame: &mut [u8]) {
        // SAFETY: the caller vouches for the sizes, and only this program's instructions see it.
        let frame = unsafe { Frame::new(frame, buffers) };
        let mut next = 0;
        while let Some(instruction) = self.instructions.get(next) {
            next += 1;
            match *instruction {
                Instruction::Compute(ref routines) => {
                    routines.iter().for_each(|routine| routine(frame))
                }
                Instruction::Enter { counter, ref bounds, exit } => {
                    let range = match bounds {
                        Bounds::Fixed(range) => range,
                        Bounds::Given { number, .. } => &ranges[*number],
                    };
                    frame.set_range(counter, range.clone());
                    if range.is_empty() {
                        next = exit;
                    }
                }
                Instruction::Repeat { counter, step, body } => {
                    let Range { start, end } = frame.range(counter);
                    if start + step < end {
                        frame.set_range(counter, start + step..end);
                        next = body;
                    }
                }
                Instruction::JumpUnless { condition, target } => {
                    // SAFETY: a condition has at least one lane, of 32 bits.
                    if unsafe { frame.lanes::<u32>(condition).get(0) } == 0 {
                        next = target;
                    }
                }
                Instruction::Jump { target } => next = target,
            }
        }
    }
}

impl fmt::Debug for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Interpreter({} instructions)", self.instructions.len())
    }
}
