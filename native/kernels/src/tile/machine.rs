//! Runs a tile program.
//!
//! Each value has a slot that points at its current tile: into an input or an output where that
//! is contiguous, and otherwise into the workspace. [`Binding::new`] checks the buffers once;
//! the schedule sizes the registers and keeps a step's results apart from its operands.
#![allow(unsafe_code)]

use super::chain::{self, Holds, Slot};
use super::program::{Extent, Load, Program, Step, Stream};
use super::routine::TURN_BYTES;
use super::{Level, Value};
use crate::movement::{self, Run, Strided};
use crate::streaming;
use crate::workspace::{self, Workspace};
use rexla_tensor::OutOfMemory;
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::slice;

/// A program with its inputs and outputs, shared by the threads that run it.
pub struct Binding<'a> {
    program: &'a Program,
    /// The first element of each contiguous input and of each output.
    streams: SmallVec<[(Value, *mut u8); 6]>,
    scalars: SmallVec<[(Value, *mut u8); 2]>,
    loads: SmallVec<[Strided<'a>; 2]>,
    outputs: PhantomData<&'a mut [u8]>,
}

// SAFETY: inputs are only read, and outputs are written only by `Machine::run`, whose callers
// keep to ranges of their own.
unsafe impl Sync for Binding<'_> {}

impl<'a> Binding<'a> {
    /// Panics if a buffer is too small or misaligned.
    #[inline(always)]
    pub fn new(program: &'a Program, inputs: &[&'a [u8]], outputs: &'a mut [&mut [u8]]) -> Self {
        let place = |value: Value| program.places[value.0];
        let bytes =
            |value| program.count(place(value).level, program.elements) * place(value).width;
        let aligned = |value, data: *const u8| {
            assert_eq!(data.addr() & (place(value).width.min(8) - 1), 0, "a misaligned buffer");
            (value, data.cast_mut())
        };

        let (streams, scalars, loads) = Default::default();
        let mut binding = Self { program, streams, scalars, loads, outputs: PhantomData };
        for stream in &program.inputs {
            let data = &inputs[stream.input][stream.offset * place(stream.value).width..];
            binding.streams.push(aligned(stream.value, data[..bytes(stream.value)].as_ptr()));
        }
        assert_eq!(outputs.len(), program.outputs.len());
        for (&value, output) in program.outputs.iter().zip(outputs) {
            binding.streams.push(aligned(value, output[..bytes(value)].as_mut_ptr()));
        }
        for &Stream { value, input, offset } in &program.scalars {
            let width = place(value).width;
            binding.scalars.push(aligned(value, inputs[input][offset * width..][..width].as_ptr()));
        }
        for Load { value, input, layout, .. } in &program.loads {
            aligned(*value, inputs[*input].as_ptr());
            binding.loads.push(Strided::new(inputs[*input], layout, place(*value).width));
        }
        binding
    }

    /// Registers for one thread.
    #[inline]
    pub fn machine(&self) -> Result<Machine<'_, 'a>, OutOfMemory> {
        let mut workspace = Workspace::take(self.machine_bytes())?;
        // SAFETY: the machine keeps the workspace, whose bytes do not move with it.
        let mut machine = unsafe { self.machine_at(workspace.as_mut_ptr()) };
        machine.workspace = Some(workspace);
        Ok(machine)
    }

    /// The same for one short use.
    #[inline(always)]
    pub fn with_machine(&self, work: impl FnOnce(&mut Machine)) -> Result<(), OutOfMemory> {
        workspace::with(self.machine_bytes(), |space| {
            // SAFETY: the machine is dropped before its space.
            work(&mut unsafe { self.machine_at(space.as_mut_ptr()) })
        })
    }

    #[inline]
    fn machine_bytes(&self) -> usize {
        let Program { places, loads, workspace_bytes, .. } = self.program;
        workspace_bytes
            .saturating_add(places.len() * size_of::<Slot>() + loads.len() * size_of::<Loaded>())
    }

    /// # Safety
    /// `registers` must be `machine_bytes` of aligned memory that only this machine uses.
    #[inline(always)]
    unsafe fn machine_at(&self, registers: *mut u8) -> Machine<'_, 'a> {
        let program = self.program;
        let (values, loads) = (program.places.len(), program.loads.len());
        // SAFETY: the registers end on a cache line, and both tables have room after them. They
        // are filled before they are borrowed.
        let (slots, loaded) = unsafe {
            let slots = registers.add(program.workspace_bytes).cast::<Slot>();
            let loaded = slots.add(values).cast::<Loaded>();
            for (index, place) in program.places.iter().enumerate() {
                let holds = if place.extent == Extent::Block { Holds::Block } else { Holds::Tile };
                slots
                    .add(index)
                    .write(Slot { data: registers.wrapping_add(place.register), holds });
            }
            (0..loads).for_each(|index| loaded.add(index).write(None));
            (slice::from_raw_parts_mut(slots, values), slice::from_raw_parts_mut(loaded, loads))
        };
        let (start, length) = ([0; 2], [program.tile, program.count(Level::Row, program.tile)]);
        let mut machine = Machine {
            binding: self,
            program,
            workspace: None,
            registers,
            slots,
            loaded,
            start,
            length,
        };
        self.scalars.iter().for_each(|&(value, data)| machine.slots[value.0].data = data);
        for (value, scalar) in &program.splats {
            movement::fill(machine.register(*value, true), scalar.bytes());
        }
        machine
    }
}

/// For a repeating load, the phase and length of what its register holds.
type Loaded = Option<(usize, usize)>;

pub struct Machine<'b, 'a> {
    binding: &'b Binding<'a>,
    program: &'a Program,
    workspace: Option<Workspace>,
    registers: *mut u8,
    /// These two are in the workspace, which keeps a machine cheap to move.
    slots: &'b mut [Slot],
    loaded: &'b mut [Loaded],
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
                unsafe { run(links, self.slots, self.length[level as usize]) }
            }
            Step::Routine(ref routine) => {
                let code = self.program.code.as_ref().expect("routines have code");
                // SAFETY: as for a chain, and the builder checked the widths of its operands.
                unsafe { routine.run(code, self.slots, self.length[routine.level as usize]) }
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
        let (holds, bytes) = match (place.extent, is_uniform) {
            (Extent::Element, true) => (Holds::Element, place.width),
            (Extent::TileOrElement, true) => (Holds::Element, self.bytes(value).min(TURN_BYTES)),
            _ => (Holds::Tile, self.bytes(value)),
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
