//! Scalar code with a loop, as machine code. Each instruction becomes a few of the processor's.
//!
//! Every result goes to its register in memory, so the code can leave before any instruction and
//! let the interpreter take that one.
#![allow(unsafe_code)]

mod floats;
mod writer;

use super::Registers;
use super::machine::Instruction;
use super::row::Pins;
use rexla_kernels::machine_code::{self, MachineCode};
use writer::Writer;

/// Longer code would take milliseconds to assemble.
const MOST_INSTRUCTIONS: usize = 4000;
pub enum Exit {
    /// The instruction at the position is the interpreter's.
    Interpret,
    Breath,
}

/// Has an entry for each instruction, and then the function that jumps to one.
#[derive(Debug)]
pub struct Compiled {
    code: MachineCode,
    is_entry: Vec<bool>,
}

/// Gives twice the position at which it left, and one more for a breath.
type Function = unsafe extern "C" fn(base: *mut u64, pins: *const usize, entry: *const u8) -> u32;

impl Compiled {
    /// The boxes inside `instructions` must outlive the result's use.
    pub fn new(instructions: &[Instruction]) -> Option<Self> {
        let (mut is_entry, mut has_loop) = (vec![false; instructions.len() + 1], false);
        is_entry[0] = true;
        for (position, instruction) in instructions.iter().enumerate() {
            match *instruction {
                Instruction::Stop(_) => is_entry[position + 1] = true,
                Instruction::Row(_) => is_entry[position] = true,
                Instruction::Jump(target)
                | Instruction::JumpIf { target, .. }
                | Instruction::JumpUnless { target, .. } => {
                    is_entry[target as usize] = true;
                    has_loop |= target as usize <= position;
                }
                _ => {}
            }
        }
        is_entry.pop();
        if !has_loop || instructions.len() > MOST_INSTRUCTIONS || !machine_code::is_available() {
            return None;
        }
        let code = MachineCode::new(|code| {
            Writer::new(code, instructions).write(instructions, &is_entry)
        })?;
        Some(Self { code, is_entry })
    }

    /// # Safety
    /// As for the interpreter, on the instructions that this was made from.
    #[inline]
    pub unsafe fn run(&self, position: &mut usize, registers: &mut Registers, pins: &Pins) -> Exit {
        assert!(self.is_entry[*position]);
        // SAFETY: `Writer::write` made a function of this type, which does what the interpreter would.
        let left = unsafe {
            let function =
                std::mem::transmute::<*const u8, Function>(self.code.entry(self.is_entry.len()));
            function(registers.0.as_mut_ptr(), pins.0.as_ptr(), self.code.entry(*position))
        };
        *position = left as usize / 2;
        if left % 2 == 1 { Exit::Breath } else { Exit::Interpret }
    }
}
