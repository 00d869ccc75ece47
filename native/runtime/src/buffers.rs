//! The memory behind slots that have no register, counted by the slots that share it.

use crate::plan::{Plan, Slot, SlotLayout};
use rexla_kernels::pool::{self, Pooled};
use rexla_tensor::{Buffer, Destination, OutOfMemory};
use smallvec::{SmallVec, smallvec};
use std::ops::Deref;

/// A loop's small buffers go round without the shared pool's lock.
const MOST_SPARES: usize = 8;
const LARGEST_SPARE: usize = 64 << 10;

/// Memory that the caller can keep, so that results are written straight into it. It must be
/// aligned to 8 bytes at least.
pub trait ResultBuffer: Deref<Target = [u8]> + Sized {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory>;
    /// It is not read until this has been written.
    fn destination(&mut self) -> Destination<'_>;
}

impl ResultBuffer for Buffer {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory> {
        Buffer::zeroed(bytes)
    }

    fn destination(&mut self) -> Destination<'_> {
        Destination::from(&mut self[..])
    }
}

/// What a run reads and never writes.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub plan: &'a Plan,
    pub arguments: &'a [&'a [u8]],
}

impl<'a> Given<'a> {
    #[inline]
    pub fn bytes(self, contents: Contents) -> Option<&'a [u8]> {
        match contents {
            Contents::Argument(index) => Some(self.arguments[index]),
            Contents::Constant(index) => Some(self.plan.constants[index].1.bytes()),
            Contents::Held(_) | Contents::Empty => None,
        }
    }
}

/// What a slot holds, if it has no register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Empty,
    Argument(usize),
    Constant(usize),
    Held(usize),
}

pub enum Memory<B> {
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

    pub fn destination(&mut self) -> Destination<'_> {
        match self {
            Memory::Vacant => Destination::from(&mut [][..]),
            Memory::Intermediate(buffer) => Destination::from(&mut buffer[..]),
            Memory::Result(buffer) => buffer.destination(),
        }
    }
}

pub struct Buffers<B> {
    /// Of each slot.
    pub values: SmallVec<[Contents; 6]>,
    /// Each with the number of slots that hold it.
    held: Vec<(Memory<B>, usize)>,
    vacant: Vec<usize>,
    spares: Vec<Memory<B>>,
    /// For results, by size. Nothing has been written to them.
    pub prepared: Vec<(usize, B)>,
    bytes: usize,
    pub peak_bytes: usize,
    /// Since the run last looked. Copies cost time that no step's estimate has.
    pub fresh_bytes: usize,
}

impl<B: ResultBuffer> Buffers<B> {
    #[inline]
    pub fn new(plan: &Plan) -> Self {
        let values = smallvec![Contents::Empty; plan.places.len()];
        let (held, vacant, spares, prepared) = Default::default();
        Self { values, held, vacant, spares, prepared, bytes: 0, peak_bytes: 0, fresh_bytes: 0 }
    }

    /// From now on, only these count as users.
    pub fn count_only(&mut self, slots: impl Iterator<Item = Slot>) {
        self.held.iter_mut().for_each(|(_, users)| *users = 0);
        slots.for_each(|slot| _ = self.share(slot));
    }

    #[inline]
    pub fn bytes<'a>(&'a self, given: Given<'a>, registers: &'a [u8], slot: Slot) -> &'a [u8] {
        let SlotLayout { register, bytes, .. } = given.plan.places[slot];
        match (register, self.values[slot]) {
            (Some(offset), _) => &registers[offset..][..bytes],
            (None, Contents::Held(index)) => self.held[index].0.bytes(),
            (None, other) => given.bytes(other).expect("a plan reads only live slots"),
        }
    }

    pub fn allocate(
        &mut self,
        SlotLayout { bytes, is_result, .. }: SlotLayout,
    ) -> Result<Memory<B>, OutOfMemory> {
        let fits = |spare: &Memory<B>| {
            spare.bytes().len() == bytes && matches!(spare, Memory::Result(_)) == is_result
        };
        let fresh = || match is_result {
            true => B::allocate(bytes).map(Memory::Result),
            false => Pooled::take(bytes).map(Memory::Intermediate),
        };
        let prepared = self.prepared.iter().position(|&(size, _)| is_result && size == bytes);
        let memory = match self.spares.iter().rposition(fits) {
            Some(index) => self.spares.swap_remove(index),
            None if let Some(index) = prepared => {
                Memory::Result(self.prepared.swap_remove(index).1)
            }
            None => fresh().or_else(|error| {
                self.spares.clear();
                if error.limit.is_none() {
                    pool::clear();
                }
                fresh()
            })?,
        };
        self.fresh_bytes = self.fresh_bytes.saturating_add(bytes);
        self.bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.bytes);
        Ok(memory)
    }

    pub fn keep(&mut self, slot: Slot, memory: Memory<B>) {
        if matches!(memory, Memory::Vacant) {
            return;
        }
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.held.push((Memory::Vacant, 0));
            self.held.len() - 1
        });
        self.held[index] = (memory, 1);
        self.set(slot, Contents::Held(index));
    }

    /// A slot's value, counted once more.
    pub fn share(&mut self, slot: Slot) -> Contents {
        if let Contents::Held(index) = self.values[slot] {
            self.held[index].1 += 1;
        }
        self.values[slot]
    }

    /// `value` has been counted.
    pub fn set(&mut self, slot: Slot, value: Contents) {
        let Contents::Held(index) = std::mem::replace(&mut self.values[slot], value) else {
            return;
        };
        self.held[index].1 -= 1;
        if self.held[index].1 == 0 {
            let memory = self.vacate(index);
            self.bytes -= memory.bytes().len();
            // A result's memory is in no pool, and a loop may make one in every iteration.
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

    /// Counts a result off, and gives the buffer to the last one, if the caller can keep it.
    pub fn hand_over(&mut self, slot: Slot, is_packed: bool) -> Option<B> {
        let Contents::Held(index) = self.values[slot] else { return None };
        let (memory, users) = &mut self.held[index];
        *users -= 1;
        let is_free = *users == 0 && is_packed && matches!(memory, Memory::Result(_));
        match is_free.then(|| std::mem::replace(memory, Memory::Vacant)) {
            Some(Memory::Result(buffer)) => Some(buffer),
            _ => None,
        }
    }

    fn unshared(&self, slot: Slot) -> Option<usize> {
        if let Contents::Held(index) = self.values[slot]
            && self.held[index].1 == 1
        {
            Some(index)
        } else {
            None
        }
    }

    pub fn take_if_unshared(&mut self, slot: Slot) -> Option<Memory<B>> {
        let index = self.unshared(slot)?;
        self.values[slot] = Contents::Empty;
        Some(self.vacate(index))
    }
}
