//! The values of a run, and how much memory they hold.

use crate::plan::{Plan, Slot};
use crate::value::{ResultBuffer, Value};
use rexla_tensor::{ArrayShape, OutOfMemory, packing};

pub struct Slots<B> {
    pub values: Vec<Value<B>>,
    pub memory: Memory,
}

/// Counts the bytes that a run has allocated and not yet dropped.
#[derive(Default)]
pub struct Memory {
    held: usize,
    pub peak: usize,
}

impl<B: ResultBuffer> Slots<B> {
    pub fn empty() -> Self {
        Self { values: Vec::new(), memory: Memory::default() }
    }

    pub fn new(plan: &Plan, arguments: &[&[u8]]) -> Result<Self, OutOfMemory> {
        let (mut values, mut memory) = (Vec::with_capacity(plan.slots), Memory::default());
        for (index, (shape, argument)) in plan.parameters.iter().zip(arguments).enumerate() {
            let is_aligned = argument.as_ptr().addr() & (shape.dtype.alignment() - 1) == 0;
            values.push(match is_aligned && !shape.dtype.is_sub_byte() {
                true => Value::Argument(index),
                false => memory.unpacked(shape, argument, false)?,
            });
        }
        values.resize_with(plan.slots, || Value::Empty);
        for (slot, literal) in &plan.constants {
            values[*slot] = Value::Constant(literal.clone());
        }
        Ok(Self { values, memory })
    }

    pub fn set(&mut self, slot: Slot, value: Value<B>) {
        self.memory.held -= self.values[slot].held_alone();
        self.values[slot] = value;
    }

    pub fn release(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.set(slot, Value::Empty));
    }
}

impl Memory {
    pub fn allocate<B: ResultBuffer>(
        &mut self,
        bytes: usize,
        is_result: bool,
    ) -> Result<Value<B>, OutOfMemory> {
        let value = Value::allocate(bytes, is_result)?;
        self.held += value.held_alone();
        self.peak = self.peak.max(self.held);
        Ok(value)
    }

    pub fn filled<B: ResultBuffer>(
        &mut self,
        bytes: usize,
        is_result: bool,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Value<B>, OutOfMemory> {
        let mut value = self.allocate(bytes, is_result)?;
        fill(value.bytes_mut().expect("a new value is not shared"));
        Ok(value)
    }

    pub fn unpacked<B: ResultBuffer>(
        &mut self,
        shape: &ArrayShape,
        data: &[u8],
        is_result: bool,
    ) -> Result<Value<B>, OutOfMemory> {
        self.filled(shape.bytes(), is_result, |out| packing::unpack(shape.dtype, data, out))
    }
}
