//! Runs of cheap ops as loops of machine code, whose intermediates stay in vector registers.
//!
//! `lanes` spells each op in AVX2 instructions, `allocate` gives those registers, `emit` puts
//! the loops around them, and `encode` writes them at the host's width. Every op still rounds on
//! its own, so the bits are its kernel's.
#![allow(unsafe_code)]

mod allocate;
mod emit;
mod encode;
mod lanes;
mod traced;

pub use lanes::Typed;

use super::builder::Builder;
use super::chain::Slot;
use super::program::{Program, Step};
use super::{Level, Value};
use crate::machine_code::MachineCode;

/// The most that one turn of a loop reads of a value.
pub const TURN_BYTES: usize = 512;

#[derive(Debug)]
pub struct Routine {
    /// Of every value in it, except that bytes may be widened to 4.
    pub lane_bytes: usize,
    pub level: Level,
    pub members: Vec<Value>,
    /// What it reads from slots, and the members that it writes to them.
    pub reads: Vec<Value>,
    pub writes: Vec<Value>,
    entry: usize,
    constants: Vec<u64>,
}

/// How the program would have values in memory treated.
#[derive(Default)]
pub struct Traffic {
    pub prefetched: Vec<Value>,
    pub streamed: Vec<Value>,
}

type Function = unsafe extern "C" fn(slots: *const Slot, length: usize, constants: *const u64);

impl Routine {
    pub fn new(lane_bytes: usize, level: Level, first: Value) -> Self {
        let (reads, writes, entry, constants) = Default::default();
        Self { lane_bytes, level, members: vec![first], reads, writes, entry, constants }
    }

    /// # Safety
    /// `code` must be its program's. What it reads and writes must have slots that are valid for
    /// what they hold of a tile of `length` elements. What is streamed needs a fence.
    #[inline]
    pub unsafe fn run(&self, code: &MachineCode, slots: &[Slot], length: usize) {
        // SAFETY: `emit` made a function of this type, which touches only those slots.
        unsafe {
            let function = std::mem::transmute::<*const u8, Function>(code.entry(self.entry));
            function(slots.as_ptr(), length, self.constants.as_ptr())
        }
    }
}

/// Makes the code of all the program's routines.
pub fn compile(
    program: &mut Program,
    builder: &Builder,
    mut traffic: Traffic,
) -> Option<MachineCode> {
    MachineCode::new(|assembler| {
        let mut entries = Vec::new();
        for step in &mut program.steps {
            let Step::Routine(routine) = step else { continue };
            let body = lanes::Body::new(routine, builder);
            let memory =
                emit::Memory { places: &program.places, traffic: &traffic, tile: program.tile };
            routine.entry = entries.len();
            entries.push(emit::function(assembler, &body, &memory)?);
            routine.constants = body.constants;
            traffic.prefetched.retain(|value| !routine.reads.contains(value));
        }
        Ok(entries)
    })
}
