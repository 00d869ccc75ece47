//! Runs a tile program.
//!
//! Each value has a slot that points at its current tile: into an input or an output where that
//! is contiguous, and otherwise into the workspace. [`Binding::new`] checks the buffers once;
//! the schedule sizes the registers and keeps a step's results apart from its operands.
#![allow(unsafe_code)]

use super::chain::{self, Holds, Slot};
use super::program::{Extent, Program, Step};
use super::{Level, Value};
use crate::movement::{self, Run, Strided};
use crate::streaming;
use crate::workspace::Workspace;
use rexla_tensor::OutOfMemory;
use smallvec::{SmallVec, smallvec};
use std::marker::PhantomData;
use std::slice;

/// A program with its inputs and outputs, shared by the threads that run it.
pub struct Binding<'a> {
    program: &'a Program,
    /// The first element of each contiguous input and of each output.
    streams: SmallVec<[(Value, *mut u8); 8]>,
    loads: SmallVec<[Strided<'a>; 2]>,
    outputs: PhantomData<&'a mut [u8]>,
}

// SAFETY: inputs are only read, and outputs are written only by `Machine::run`, whose callers
// keep to ranges of their own.
unsafe impl Sync for Binding<'_> {}

impl<'a> Binding<'a> {
    /// Panics if a buffer is too small or misaligned.
    #[inline]
    pub fn new(program: &'a Program, inputs: &[&'a [u8]], outputs: &'a mut [&mut [u8]]) -> Self {
        let place = |value: Value| program.places[value.0];
        let bytes =
            |value| program.count(place(value).level, program.elements) * place(value).width;
        let aligned = |value, data: *const u8| {
            assert_eq!(data.addr() & (place(value).width.min(8) - 1), 0, "a misaligned buffer");
            (value, data.cast_mut())
        };

        let mut streams = SmallVec::new();
        for stream in &program.inputs {
            let data = &inputs[stream.input][stream.offset * place(stream.value).width..];
            streams.push(aligned(stream.value, data[..bytes(stream.value)].as_ptr()));
        }
        assert_eq!(outputs.len(), program.outputs.len());
        for (&value, output) in program.outputs.iter().zip(outputs) {
            streams.push(aligned(value, output[..bytes(value)].as_mut_ptr()));
        }
        let loads = program.loads.iter().map(|load| {
            aligned(load.value, inputs[load.input].as_ptr());
            Strided::new(inputs[load.input], &load.layout, place(load.value).width)
        });
        Self { program, streams, loads: loads.collect(), outputs: PhantomData }
    }

    /// Registers for one thread.
    #[inline]
    pub fn machine(&self) -> Result<Machine<'_, 'a>, OutOfMemory> {
        let program = self.program;
        let mut workspace = Workspace::take(program.workspace_bytes)?;
        let registers = workspace.as_mut_ptr();
        let slots = program.places.iter().map(|place| Slot {
            data: registers.wrapping_add(place.register),
            holds: if place.extent == Extent::Block { Holds::Block } else { Holds::Tile },
        });
        let mut machine = Machine {
            binding: self,
            program,
            _workspace: workspace,
            registers,
            slots: slots.collect(),
            loaded: smallvec![None; program.loads.len()],
            start: [0; 2],
            length: [program.tile, program.tile / program.row],
        };
        for (value, scalar) in &program.splats {
            movement::fill(machine.register(*value, true), scalar.bytes());
        }
        Ok(machine)
    }
}

pub struct Machine<'b, 'a> {
    binding: &'b Binding<'a>,
    program: &'a Program,
    _workspace: Workspace,
    registers: *mut u8,
    slots: SmallVec<[Slot; 16]>,
    /// For each repeating load, the phase and length of what its register holds.
    loaded: SmallVec<[Option<(usize, usize)>; 4]>,
    /// The current tile, at each level.
    start: [usize; 2],
    length: [usize; 2],
}

impl Drop for Machine<'_, '_> {
    fn drop(&mut self) {
        if self.program.streams {
            streaming::fence();
        }
    }
}

impl Machine<'_, '_> {
    /// Computes `length` elements from `start`. `fed` holds as many of the program's fed value.
    ///
    /// # Safety
    /// No other machine of this binding may be running on any of these elements.
    pub unsafe fn run(&mut self, mut start: usize, length: usize, mut fed: &[u8]) {
        let end = start + length;
        while start < end {
            let room = self.program.boundary.map_or(usize::MAX, |run| run - start % run);
            let length = self.program.tile.min(end - start).min(room);
            if let Some(value) = self.program.fed {
                let width = self.program.places[value.0].width;
                let tile = fed.split_off(..length * width).expect("a fed element for each");
                assert_eq!(tile.as_ptr().addr() & (width.min(8) - 1), 0, "a misaligned buffer");
                self.slots[value.0].data = tile.as_ptr().cast_mut();
            }
            self.run_tile(start, length);
            start += length;
        }
    }

    /// Computes one tile, and gives the program's tapped value there.
    ///
    /// # Safety
    /// As for [`run`](Self::run), for as long as the result is borrowed.
    pub(super) unsafe fn tap(&mut self, start: usize, length: usize) -> &[u8] {
        assert!(self.program.fed.is_none() && length <= self.program.tile);
        self.run_tile(start, length);
        self.tile(self.program.tap.expect("a tapped value"))
    }

    fn run_tile(&mut self, start: usize, length: usize) {
        let program = self.program;
        assert!(start <= program.elements && length <= program.elements - start);
        (self.start, self.length) = ([start; 2], [length; 2]);
        if program.has_rows() {
            assert!(start.is_multiple_of(program.row) && length.is_multiple_of(program.row));
            self.start[Level::Row as usize] /= program.row;
            self.length[Level::Row as usize] /= program.row;
        }
        for &(value, first) in &self.binding.streams {
            let place = &program.places[value.0];
            self.slots[value.0].data =
                first.wrapping_add(self.start[place.level as usize] * place.width);
        }
        (0..program.loads.len()).for_each(|index| self.load(index));
        program.steps.iter().for_each(|step| self.step(step));
    }

    fn load(&mut self, index: usize) {
        let (load, source) = (&self.program.loads[index], &self.binding.loads[index]);
        let level = self.program.places[load.value.0].level as usize;
        let (start, length) = (self.start[level], self.length[level]);
        let wanted = load.period.map(|period| (start % period, length));
        if wanted.is_some() && wanted == self.loaded[index] {
            return;
        }
        match source.run(start, length) {
            Some(Run::Contiguous(tile)) => {
                self.slots[load.value.0] =
                    Slot { data: tile.as_ptr().cast_mut(), holds: Holds::Tile }
            }
            Some(Run::Repeated(element)) => {
                movement::fill(self.register(load.value, true), element)
            }
            None => source.read(start, self.register(load.value, false)),
        }
        self.loaded[index] = wanted;
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Position(result) => {
                let start = self.start[self.program.places[result.0].level as usize] as i64;
                let positions: &mut [i64] = bytemuck::cast_slice_mut(self.tile_mut(result));
                positions.iter_mut().zip(start..).for_each(|(out, position)| *out = position);
            }
            Step::Map { kernel, ref operands, result } => {
                let operands = &operands[..];
                let tile =
                    |index: usize| operands.get(index).map_or(&[][..], |&value| self.tile(value));
                kernel(&[tile(0), tile(1), tile(2)], self.tile_mut(result));
            }
            Step::Chain { ref links, width, level } => {
                let run = if width == 4 { chain::run::<f32> } else { chain::run::<f64> };
                // SAFETY: a chain's values all have its width and level, they have current slots,
                // and those that it stores are registers or outputs. Nothing reads what it streams
                // before the machine is dropped.
                unsafe { run(links, &self.slots, self.length[level as usize]) }
            }
            Step::Rows { kernel, operand, result } => {
                kernel(self.tile(operand), self.program.row, self.tile_mut(result))
            }
            Step::Spread { operand, result } => {
                let (rows, width) = (self.tile(operand), self.program.places[operand.0].width);
                if rows.len() == width {
                    movement::fill(self.register(result, true), rows);
                } else {
                    movement::fill_rows(
                        self.register(result, false),
                        self.program.row,
                        rows,
                        width,
                    );
                }
            }
        }
    }

    /// Points a value at its register, and gives as much of that as must be filled.
    fn register<'t>(&mut self, value: Value, is_uniform: bool) -> &'t mut [u8] {
        let place = &self.program.places[value.0];
        let data = self.registers.wrapping_add(place.register);
        let (holds, bytes) = match is_uniform && place.extent != Extent::Tile {
            true => (Holds::Element, place.width),
            false => (Holds::Tile, self.bytes(value)),
        };
        self.slots[value.0] = Slot { data, holds };
        // SAFETY: loads, splats and spreads have registers of this size, which nothing else
        // refers to while they are filled.
        unsafe { slice::from_raw_parts_mut(data, bytes) }
    }

    fn tile<'t>(&self, value: Value) -> &'t [u8] {
        // SAFETY: a value that is read outside chains has a whole tile behind its slot, which
        // stays unchanged until its last reader has run.
        unsafe { slice::from_raw_parts(self.slots[value.0].data, self.bytes(value)) }
    }

    fn tile_mut<'t>(&mut self, value: Value) -> &'t mut [u8] {
        // SAFETY: a step's result is a whole register that none of its operands shares, or this
        // machine's own range of an output.
        unsafe { slice::from_raw_parts_mut(self.slots[value.0].data, self.bytes(value)) }
    }

    fn bytes(&self, value: Value) -> usize {
        let place = &self.program.places[value.0];
        self.length[place.level as usize] * place.width
    }
}
