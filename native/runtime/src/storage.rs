//! The values of a run: small ones in registers, and the others in buffers that slots share.

use crate::kernel::Kernel;
use crate::plan::{Place, Plan, Slot, Step};
use crate::pool::Pooled;
use crate::scalar::Registers;
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_kernels::movement::copy_bytes;
use rexla_tensor::{ArrayShape, Buffer, OutOfMemory, packing};
use smallvec::SmallVec;
use std::ops::DerefMut;

/// A loop's small buffers go round without the shared pool's lock.
const MOST_SPARES: usize = 8;
const LARGEST_SPARE: usize = 64 << 10;

/// Memory that the caller can keep, so that results are written straight into it. It must be
/// aligned to 8 bytes at least.
pub trait ResultBuffer: DerefMut<Target = [u8]> + Sized {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory>;
}

impl ResultBuffer for Buffer {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory> {
        Buffer::zeroed(bytes)
    }
}

/// A result's bytes, with sub-byte elements packed.
pub enum Output<B> {
    /// An argument, unchanged.
    Argument(usize),
    Small(SmallVec<[u8; 64]>),
    Buffer(B),
}

/// What a slot holds, if it has no register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Empty,
    Argument(usize),
    Constant(usize),
    Held(usize),
}

enum Memory<B> {
    Vacant,
    Intermediate(Pooled),
    Result(B),
}

impl<B: ResultBuffer> Memory<B> {
    fn bytes(&self) -> &[u8] {
        match self {
            Memory::Vacant => &[],
            Memory::Intermediate(buffer) => buffer,
            Memory::Result(buffer) => buffer,
        }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Memory::Vacant => &mut [],
            Memory::Intermediate(buffer) => buffer,
            Memory::Result(buffer) => buffer,
        }
    }
}

/// What a run reads and never writes.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub plan: &'a Plan,
    pub arguments: &'a [&'a [u8]],
}

pub struct Storage<B> {
    pub registers: Registers,
    buffers: Buffers<B>,
}

struct Buffers<B> {
    /// Of each slot.
    values: Vec<Value>,
    /// Each with the number of slots that hold it.
    held: Vec<(Memory<B>, usize)>,
    vacant: Vec<usize>,
    spares: Vec<Memory<B>>,
    bytes: usize,
    peak_bytes: usize,
}

impl<B: ResultBuffer> Storage<B> {
    pub fn new(Given { plan, arguments }: Given) -> Result<Self, OutOfMemory> {
        let (values, (held, vacant, spares)) =
            (vec![Value::Empty; plan.places.len()], Default::default());
        let buffers = Buffers { values, held, vacant, spares, bytes: 0, peak_bytes: 0 };
        let mut storage = Self { registers: plan.registers.clone(), buffers };
        for (slot, (shape, argument)) in plan.parameters.iter().zip(arguments).enumerate() {
            let is_aligned = argument.as_ptr().addr() & (shape.dtype.alignment() - 1) == 0;
            match is_aligned && !shape.dtype.is_sub_byte() && plan.places[slot].register.is_none() {
                true => storage.buffers.values[slot] = Value::Argument(slot),
                false => storage.unpack(plan, slot, shape, argument)?,
            }
        }
        for (index, (slot, _)) in plan.constants.iter().enumerate() {
            storage.buffers.values[*slot] = Value::Constant(index);
        }
        Ok(storage)
    }

    /// The most bytes that the run has allocated and held at once.
    pub fn peak_bytes(&self) -> usize {
        self.buffers.peak_bytes
    }

    pub fn bytes<'a>(&'a self, given: Given<'a>, slot: Slot) -> &'a [u8] {
        self.buffers.bytes(given, cast_slice(&self.registers.0), slot)
    }

    pub fn unpack(
        &mut self,
        plan: &Plan,
        slot: Slot,
        shape: &ArrayShape,
        data: &[u8],
    ) -> Result<(), OutOfMemory> {
        let place = plan.places[slot];
        if let Some(offset) = place.register {
            packing::unpack(
                shape.dtype,
                data,
                &mut cast_slice_mut(&mut self.registers.0)[offset..][..place.bytes],
            );
            return Ok(());
        }
        let mut memory = self.buffers.allocate(place)?;
        packing::unpack(shape.dtype, data, memory.bytes_mut());
        self.buffers.keep(slot, memory);
        Ok(())
    }

    pub fn release(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.buffers.set(slot, Value::Empty));
    }

    /// A transfer may write the very slots that it reads or releases.
    pub fn transfer(&mut self, step: &Step) {
        let buffers = &mut self.buffers;
        let values: SmallVec<[Value; 8]> =
            step.reads.iter().map(|&slot| buffers.share(slot)).collect();
        self.release(&step.releases);
        step.writes.iter().zip(values).for_each(|(&slot, value)| self.buffers.set(slot, value));
    }

    pub fn compute(
        &mut self,
        given: Given,
        kernel: &Kernel,
        step: &Step,
    ) -> Result<(), OutOfMemory> {
        let places = step.writes.iter().map(|&slot| given.plan.places[slot]);
        let all: &mut [u8] = cast_slice_mut(&mut self.registers.0);
        let (earlier, mut later) =
            all.split_at_mut(places.clone().find_map(|place| place.register).unwrap_or(all.len()));
        let is_update = kernel.updates_first_operand();
        let mut memories: SmallVec<[Memory<B>; 4]> = SmallVec::new();
        memories.extend(is_update.then(|| self.buffers.take_if_last(step)).flatten());
        let needs_copy = is_update && memories.is_empty();
        for place in places.clone().skip(memories.len()) {
            memories.push(if place.register.is_some() {
                Memory::Vacant
            } else {
                self.buffers.allocate(place)?
            });
        }

        let mut outputs: SmallVec<[&mut [u8]; 4]> = SmallVec::new();
        for (place, memory) in places.zip(&mut memories) {
            outputs.push(
                match place
                    .register
                    .and_then(|_| later.split_off_mut(..place.bytes.next_multiple_of(8)))
                {
                    Some(register) => &mut register[..place.bytes],
                    None => memory.bytes_mut(),
                },
            );
        }
        let read = |&slot: &Slot| self.buffers.bytes(given, earlier, slot);
        if needs_copy {
            copy_bytes(read(&step.reads[0]), outputs[0]);
        }
        let mut inputs: SmallVec<[&[u8]; 8]> = SmallVec::new();
        step.reads[usize::from(is_update)..].iter().for_each(|slot| inputs.push(read(slot)));
        kernel.run(&inputs, &mut outputs)?;
        drop((inputs, outputs));

        step.writes
            .iter()
            .zip(memories)
            .for_each(|(&slot, memory)| self.buffers.keep(slot, memory));
        self.release(&step.releases);
        Ok(())
    }

    /// A copy, unless it is an argument.
    pub fn output(
        &self,
        given: Given,
        slot: Slot,
        shape: &ArrayShape,
    ) -> Result<Output<B>, OutOfMemory> {
        let bytes = self.bytes(given, slot);
        if let Value::Argument(index) = self.buffers.values[slot] {
            return Ok(Output::Argument(index));
        } else if given.plan.places[slot].register.is_some() && !shape.dtype.is_sub_byte() {
            return Ok(Output::Small(SmallVec::from_slice(bytes)));
        }
        let mut buffer = B::allocate(shape.packed_bytes())?;
        match shape.dtype.is_sub_byte() {
            true => packing::pack(shape.dtype, bytes, &mut buffer),
            false => copy_bytes(bytes, &mut buffer),
        }
        Ok(Output::Buffer(buffer))
    }

    /// Of results that share a buffer, the last gets it and the others get copies.
    pub fn into_results(mut self, given: Given) -> Result<Vec<Output<B>>, OutOfMemory> {
        self.buffers.held.iter_mut().for_each(|(_, users)| *users = 0);
        given.plan.results.iter().for_each(|(slot, _)| _ = self.buffers.share(*slot));
        let result = |(slot, shape): &(Slot, ArrayShape)| {
            if let Value::Held(index) = self.buffers.values[*slot] {
                let (memory, users) = &mut self.buffers.held[index];
                *users -= 1;
                if *users == 0 && !shape.dtype.is_sub_byte() {
                    match std::mem::replace(memory, Memory::Vacant) {
                        Memory::Result(buffer) => return Ok(Output::Buffer(buffer)),
                        other => *memory = other,
                    }
                }
            }
            self.output(given, *slot, shape)
        };
        given.plan.results.iter().map(result).collect()
    }
}

impl<B: ResultBuffer> Buffers<B> {
    fn bytes<'a>(&'a self, given: Given<'a>, registers: &'a [u8], slot: Slot) -> &'a [u8] {
        let Place { register, bytes, .. } = given.plan.places[slot];
        match (register, self.values[slot]) {
            (Some(offset), _) => &registers[offset..][..bytes],
            (None, Value::Argument(index)) => given.arguments[index],
            (None, Value::Constant(index)) => given.plan.constants[index].1.bytes(),
            (None, Value::Held(index)) => self.held[index].0.bytes(),
            (None, Value::Empty) => unreachable!("a plan reads only live slots"),
        }
    }

    fn allocate(
        &mut self,
        Place { bytes, is_result, .. }: Place,
    ) -> Result<Memory<B>, OutOfMemory> {
        let fits = |spare: &Memory<B>| {
            spare.bytes().len() == bytes && matches!(spare, Memory::Result(_)) == is_result
        };
        let memory = match self.spares.iter().rposition(fits) {
            Some(index) => self.spares.swap_remove(index),
            None if is_result => Memory::Result(B::allocate(bytes)?),
            None => Memory::Intermediate(Pooled::take(bytes)?),
        };
        self.bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.bytes);
        Ok(memory)
    }

    fn keep(&mut self, slot: Slot, memory: Memory<B>) {
        if matches!(memory, Memory::Vacant) {
            return;
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.held.push((Memory::Vacant, 0));
            self.held.len() - 1
        });
        self.held[index] = (memory, 1);
        self.set(slot, Value::Held(index));
    }

    /// A slot's value, counted once more.
    fn share(&mut self, slot: Slot) -> Value {
        if let Value::Held(index) = self.values[slot] {
            self.held[index].1 += 1;
        }
        self.values[slot]
    }

    /// `value` has been counted.
    fn set(&mut self, slot: Slot, value: Value) {
        let Value::Held(index) = std::mem::replace(&mut self.values[slot], value) else { return };
        self.held[index].1 -= 1;
        if self.held[index].1 == 0 {
            let memory = self.vacate(index);
            self.bytes -= memory.bytes().len();
            // A result's memory is in no pool, and a loop may make one on every turn.
            if memory.bytes().len() <= LARGEST_SPARE || matches!(memory, Memory::Result(_)) {
                self.spares.push(memory);
            }
            if self.spares.len() > MOST_SPARES {
                self.spares.remove(0);
            }
        }
    }

    fn vacate(&mut self, index: usize) -> Memory<B> {
        self.vacant.push(index);
        std::mem::replace(&mut self.held[index].0, Memory::Vacant)
    }

    /// The step's first operand itself, if nothing else will see it again.
    fn take_if_last(&mut self, step: &Step) -> Option<Memory<B>> {
        let slot = step.reads[0];
        let is_last_use = step.releases.contains(&slot) && !step.reads[1..].contains(&slot);
        let Value::Held(index) = self.values[slot] else { return None };
        (is_last_use && self.held[index].1 == 1).then(|| {
            self.values[slot] = Value::Empty;
            self.vacate(index)
        })
    }
}
