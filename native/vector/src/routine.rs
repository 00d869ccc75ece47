//! A program that is ready to run, and the checks at its door.
#![allow(unsafe_code)]

use crate::interpreter::Interpreter;
use crate::machine::{self, MachineCode};
use crate::{Program, Target};
use rexla_simd::prefetch_value;
use smallvec::SmallVec;
use std::ops::Range;

#[derive(Debug)]
enum Engine {
    Interpreter(Interpreter),
    MachineCode(MachineCode),
}

#[derive(Debug)]
pub struct Routine {
    reach: Vec<usize>,
    inputs: usize,
    limits: Vec<usize>,
    engine: Engine,
}

impl Routine {
    /// Where `target` cannot run, the routine is interpreted.
    pub fn new(program: &Program, target: Target) -> Self {
        let engine = match MachineCode::new(program, target) {
            Some(code) => Engine::MachineCode(code),
            None => Engine::Interpreter(Interpreter::new(program)),
        };
        Self {
            reach: program.reach.clone(),
            inputs: program.inputs,
            limits: program.limits.clone(),
            engine,
        }
    }

    pub fn is_interpreted(&self) -> bool {
        matches!(self.engine, Engine::Interpreter(_))
    }

    /// The size of the memory that a run keeps its values in. What that holds beforehand does not
    /// matter, and it is fastest aligned to 64 bytes.
    pub fn frame_bytes(&self) -> usize {
        match &self.engine {
            Engine::Interpreter(interpreter) => interpreter.frame_bytes(),
            Engine::MachineCode(code) => code.frame_bytes(),
        }
    }

    /// What a run reads beside this and its buffers.
    pub fn prefetch(&self) {
        prefetch_value(&*self.reach);
        prefetch_value(&*self.limits);
        if let Engine::MachineCode(code) = &self.engine {
            code.prefetch()
        }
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
        unsafe {
            match &self.engine {
                Engine::Interpreter(interpreter) => interpreter.run(buffers, ranges, frame),
                Engine::MachineCode(code) => code.run(buffers, ranges, frame),
            }
        }
    }
}

impl Program {
    /// The program's instructions for `target` as text, unless it would be interpreted.
    pub fn machine_code(&self, target: Target) -> Option<String> {
        machine::listing(self, target)
    }
}
