//! The values of a run: small ones in registers, and the others in buffers that slots share.

use crate::buffers::{Buffers, Contents, Given, Memory, ResultBuffer};
use crate::early_packing::packed_slot;
use crate::plan::{Plan, Slot, SlotLayout, Step, work_of};
use crate::registers::{Move, Registers};
use rexla_kernels::movement::copy_array;
use rexla_kernels::simd::prefetch_value;
use rexla_matmul::ScaledMatmul;
use rexla_scheduler::lookahead::Expectation;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{ArrayShape, Destination, OutOfMemory, packing};
use smallvec::SmallVec;

/// A result's bytes, with sub-byte elements packed.
pub enum Output<B> {
    /// An argument, unchanged.
    Argument(usize),
    Small(SmallVec<[u8; 64]>),
    Buffer(B),
}

#[inline]
pub fn is_aligned(shape: &ArrayShape, data: &[u8]) -> bool {
    data.as_ptr().addr() & (shape.dtype.alignment() - 1) == 0
}

pub struct Storage<B> {
    registers: Registers,
    buffers: Buffers<B>,
    has_copied: bool,
}

impl<B: ResultBuffer> Storage<B> {
    /// Boxed, since a run is moved several times in each call.
    pub fn new(Given { plan, arguments }: Given) -> Result<Box<Self>, OutOfMemory> {
        let (registers, buffers) = (plan.registers.clone(), Buffers::new(plan));
        let mut storage = Box::new(Self { registers, buffers, has_copied: false });
        for (slot, (shape, argument)) in plan.parameters.iter().zip(arguments).enumerate() {
            match is_aligned(shape, argument)
                && !shape.dtype.is_sub_byte()
                && plan.places[slot].register.is_none()
            {
                true => storage.buffers.values[slot] = Contents::Argument(slot),
                false => storage.unpack(plan, slot, shape, argument)?,
            }
        }
        for (index, (slot, _)) in plan.constants.iter().enumerate() {
            storage.buffers.values[*slot] = Contents::Constant(index);
        }
        Ok(storage)
    }

    /// Takes memory for results of these sizes.
    pub fn provide(&mut self, prepared: Vec<(usize, B)>) {
        self.buffers.prepared = prepared;
    }

    /// The most bytes that the run has allocated and held at once.
    pub fn peak_bytes(&self) -> usize {
        self.buffers.peak_bytes
    }

    /// Whether a buffer has been copied to be updated, since the last call.
    pub fn take_has_copied(&mut self) -> bool {
        std::mem::take(&mut self.has_copied)
    }

    /// What has been allocated since the last call.
    pub fn take_fresh_bytes(&mut self) -> usize {
        std::mem::take(&mut self.buffers.fresh_bytes)
    }

    pub fn bytes<'a>(&'a self, given: Given<'a>, slot: Slot) -> &'a [u8] {
        self.buffers.bytes(given, self.registers.bytes(), slot)
    }

    /// If it is an argument or a constant, which no step changes.
    pub fn given_bytes<'a>(&self, given: Given<'a>, slot: Slot) -> Option<&'a [u8]> {
        given.bytes(self.buffers.values[slot])
    }

    pub fn prefetch_slot(&self, given: Given, slot: Slot) {
        prefetch_value(&given.plan.places[slot]);
        prefetch_value(&self.buffers.values[slot]);
        given.arguments.get(slot).into_iter().for_each(prefetch_value);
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
                &mut self.registers.bytes_mut()[offset..][..place.bytes],
            );
            return Ok(());
        }
        let mut memory = self.buffers.allocate(place)?;
        packing::unpack(shape.dtype, data, memory.destination().bytes());
        self.buffers.keep(slot, memory);
        Ok(())
    }

    pub fn release(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.buffers.set(slot, Contents::Empty));
    }

    /// A transfer may write the very slots that it reads or releases.
    pub fn transfer(&mut self, step: &Step, moves: &[Move]) {
        moves.iter().for_each(|own| self.registers.make(own));
        if step.reads.is_empty() {
            return self.release(&step.releases);
        }
        let buffers = &mut self.buffers;
        let values: SmallVec<[Contents; 8]> =
            step.reads.iter().map(|&slot| buffers.share(slot)).collect();
        self.release(&step.releases);
        step.writes.iter().zip(values).for_each(|(&slot, value)| self.buffers.set(slot, value));
    }

    /// `kernel` is the step's, and finds so many of its operands `updated`.
    pub fn compute(
        &mut self,
        given: Given,
        step: &Step,
        updated: usize,
        kernel: impl FnOnce(&[&[u8]], &mut [Destination]) -> Result<(), OutOfMemory>,
    ) -> Result<(), OutOfMemory> {
        // The commonest step of a small loop has nothing to allocate or keep.
        if let (&[only], 0) = (&*step.writes, updated)
            && let SlotLayout { register: Some(offset), bytes, .. } = given.plan.places[only]
        {
            let (earlier, later) = self.registers.bytes_mut().split_at_mut(offset);
            let mut inputs: SmallVec<[&[u8]; 8]> = SmallVec::new();
            step.reads
                .iter()
                .for_each(|&slot| inputs.push(self.buffers.bytes(given, earlier, slot)));
            kernel(&inputs, &mut [Destination::from(&mut later[..bytes])])?;
            drop(inputs);
            self.release(&step.releases);
            return Ok(());
        }

        let places = step.writes.iter().map(|&slot| given.plan.places[slot]);
        let all: &mut [u8] = self.registers.bytes_mut();
        let (earlier, mut later) =
            all.split_at_mut(places.clone().find_map(|place| place.register).unwrap_or(all.len()));
        let mut memories: SmallVec<[Memory<B>; 4]> = SmallVec::new();
        // The outputs that do not start with their operand's elements.
        let mut fresh: SmallVec<[usize; 4]> = SmallVec::new();
        for (number, place) in places.clone().enumerate() {
            let is_same = number < updated && step.reads[number] == step.writes[number];
            let own = match place.register {
                Some(_) => is_same.then_some(Memory::Vacant),
                None => {
                    is_same.then(|| self.buffers.take_if_unshared(step.reads[number])).flatten()
                }
            };
            fresh.extend((own.is_none() && number < updated).then_some(number));
            memories.push(match own {
                Some(own) => own,
                None if place.register.is_some() => Memory::Vacant,
                None => {
                    self.has_copied |= number < updated;
                    self.buffers.allocate(place)?
                }
            });
        }

        let mut outputs: SmallVec<[Destination; 4]> = SmallVec::new();
        for (place, memory) in places.zip(&mut memories) {
            outputs.push(
                match place
                    .register
                    .and_then(|_| later.split_off_mut(..place.bytes.next_multiple_of(8)))
                {
                    Some(register) => Destination::from(&mut register[..place.bytes]),
                    None => memory.destination(),
                },
            );
        }
        let read = |&slot: &Slot| self.buffers.bytes(given, earlier, slot);
        for number in fresh {
            copy_array(read(&step.reads[number]), &mut outputs[number]);
        }
        let mut inputs: SmallVec<[&[u8]; 8]> = SmallVec::new();
        step.reads[updated..].iter().for_each(|slot| inputs.push(read(slot)));
        kernel(&inputs, &mut outputs)?;
        drop((inputs, outputs));

        step.writes
            .iter()
            .zip(memories)
            .for_each(|(&slot, memory)| self.buffers.keep(slot, memory));
        self.release(&step.releases);
        Ok(())
    }

    /// Names what is read after this step, as far as it is there yet.
    #[inline]
    pub fn expect(&self, given: Given, step: &Step) -> Option<Expectation> {
        let is_there = |own: &&(Slot, Work)| !matches!(self.buffers.values[own.0], Contents::Empty);
        // Those are read during this step already.
        let packed = step.next_matmul.and_then(|next| packed_slot(&given.plan.steps[next]));
        let upcoming = step.upcoming.iter().filter(is_there).filter(|own| Some(own.0) != packed);
        let arrays =
            upcoming.map(|&(slot, work)| (self.bytes(given, slot), parallel::threads_for(work)));
        (!step.upcoming.is_empty()).then(|| Expectation::new(arrays))
    }

    /// Runs steps that need nothing of each other, update nothing and write no register. An error
    /// comes with its step's position among them.
    pub fn compute_together(
        &mut self,
        given: Given,
        steps: &[Step],
    ) -> Result<(), (usize, OutOfMemory)> {
        let mut memories: Vec<SmallVec<[Memory<B>; 2]>> = Vec::with_capacity(steps.len());
        for (position, step) in steps.iter().enumerate() {
            let own =
                step.writes.iter().map(|&slot| self.buffers.allocate(given.plan.places[slot]));
            memories.push(own.collect::<Result<_, _>>().map_err(|error| (position, error))?);
        }
        let tasks = steps.iter().zip(&mut memories).enumerate().map(|(position, (step, own))| {
            let kernel = step.kernel().expect("they all compute");
            let inputs: SmallVec<[&[u8]; 8]> =
                step.reads.iter().map(|&slot| self.bytes(given, slot)).collect();
            let outputs: SmallVec<[Destination; 2]> =
                own.iter_mut().map(Memory::destination).collect();
            (position, kernel, inputs, outputs)
        });
        if steps.len() <= steps[0].siblings {
            let mut tasks: SmallVec<[_; 3]> = tasks.collect();
            let siblings = tasks.iter_mut().map(|(_, kernel, inputs, outputs)| {
                (kernel.scaled_matmul().expect("it is a sibling"), &inputs[..], &mut outputs[..])
            });
            ScaledMatmul::run_together(&mut SmallVec::<[_; 3]>::from_iter(siblings))
                .map_err(|error| (0, error))?;
        } else {
            parallel::try_for_each(
                work_of(steps),
                tasks,
                |(position, kernel, inputs, mut outputs)| {
                    kernel.run(&inputs, &mut outputs).map_err(|error| (position, error))
                },
            )?;
        }
        for (step, own) in steps.iter().zip(memories) {
            step.writes.iter().zip(own).for_each(|(&slot, own)| self.buffers.keep(slot, own));
            self.release(&step.releases);
        }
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
        if let Contents::Argument(index) = self.buffers.values[slot] {
            return Ok(Output::Argument(index));
        } else if given.plan.places[slot].register.is_some()
            && bytes.len() <= 64
            && !shape.dtype.is_sub_byte()
        {
            return Ok(Output::Small(SmallVec::from_slice(bytes)));
        }
        let mut buffer = B::allocate(shape.packed_bytes())?;
        match shape.dtype.is_sub_byte() {
            true => packing::pack(shape.dtype, bytes, buffer.destination().bytes()),
            false => copy_array(bytes, &mut buffer.destination()),
        }
        Ok(Output::Buffer(buffer))
    }

    /// Of results that share a buffer, the last gets it and the others get copies.
    pub fn results(&mut self, given: Given) -> Result<Vec<Output<B>>, OutOfMemory> {
        self.buffers.count_only(given.plan.results.iter().map(|(slot, _)| *slot));
        let mut outputs = Vec::with_capacity(given.plan.results.len());
        for (slot, shape) in &given.plan.results {
            outputs.push(match self.buffers.hand_over(*slot, !shape.dtype.is_sub_byte()) {
                Some(buffer) => Output::Buffer(buffer),
                None => self.output(given, *slot, shape)?,
            });
        }
        Ok(outputs)
    }
}
