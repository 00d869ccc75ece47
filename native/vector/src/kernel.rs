//! A program that is ready to run, and the checks at its door.
#![allow(unsafe_code)]

use crate::Program;
use crate::interpreter::Interpreter;
use smallvec::SmallVec;
use std::ops::Range;

/// What runs a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Interpreter,
    Avx2,
    Avx512,
    Neon,
}

impl Target {
    /// The best that this process has. `REXLA_MACHINE_CODE=off`, or a system that refuses
    /// executable memory, leaves the interpreter.
    pub fn of_host() -> Self {
        Target::Interpreter
    }

    /// The bytes of a vector register, unless this is the interpreter.
    pub fn register_bytes(self) -> Option<usize> {
        match self {
            Target::Interpreter => None,
            Target::Avx2 => Some(32),
            Target::Avx512 => Some(64),
            Target::Neon => Some(16),
        }
    }
}

#[derive(Debug)]
pub struct Kernel {
    reach: Vec<usize>,
    inputs: usize,
    limits: Vec<usize>,
    interpreter: Interpreter,
}

impl Kernel {
    /// Where `target` cannot run, the kernel is interpreted.
    pub fn new(program: &Program, _target: Target) -> Self {
        Self {
            reach: program.reach.clone(),
            inputs: program.inputs,
            limits: program.limits.clone(),
            interpreter: Interpreter::new(program),
        }
    }

    /// What really runs it.
    pub fn target(&self) -> Target {
        Target::Interpreter
    }

    /// The size of the memory that a run keeps its values in. What that holds beforehand does not
    /// matter, and it must be aligned to 64 bytes.
    pub fn frame_bytes(&self) -> usize {
        self.interpreter.frame_bytes()
    }

    /// How many bytes each buffer must have.
    pub fn reach(&self) -> &[usize] {
        &self.reach
    }

    /// Panics if a buffer or the frame is too small, or a range passes its limit.
    pub fn run(
        &self,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        ranges: &[Range<usize>],
        frame: &mut [u8],
    ) {
        assert!(inputs.len() == self.inputs && inputs.len() + outputs.len() == self.reach.len());
        let inputs = inputs.iter().map(|data| (data.as_ptr().cast_mut(), data.len()));
        let outputs = outputs.iter_mut().map(|data| (data.as_mut_ptr(), data.len()));
        let mut buffers: SmallVec<[*mut u8; 8]> = SmallVec::new();
        for ((start, bytes), &reach) in inputs.chain(outputs).zip(&self.reach) {
            assert!(bytes >= reach, "a buffer is too small");
            buffers.push(start);
        }
        // SAFETY: each buffer has its whole reach, and the outputs are borrowed exclusively.
        unsafe { self.run_unchecked(&buffers, ranges, frame) }
    }

    /// As [`run`](Self::run), on the addresses of the inputs and then of the outputs. It checks
    /// all but the buffers.
    ///
    /// # Safety
    /// What the program reads within these `ranges` must be readable, and what it writes writable.
    /// Meanwhile nothing else may write the first, or touch the second.
    pub unsafe fn run_unchecked(
        &self,
        buffers: &[*mut u8],
        ranges: &[Range<usize>],
        frame: &mut [u8],
    ) {
        assert!(buffers.len() == self.reach.len() && ranges.len() >= self.limits.len());
        assert!(ranges.iter().zip(&self.limits).all(|(range, &limit)| range.end <= limit));
        assert!(frame.len() >= self.frame_bytes());
        // SAFETY: the caller vouches for the buffers, and the rest has just been checked.
        unsafe { self.interpreter.run(buffers, ranges, frame) }
    }
}

impl Program {
    /// The program's instructions for `target` as text, unless it would be interpreted.
    pub fn machine_code(&self, _target: Target) -> Option<String> {
        None
    }
}
