//! Dynamic slices and updates of one contiguous stretch, as a scan makes on every turn.
#![allow(unsafe_code)]

use crate::plan::Slot;
use rexla_kernels::movement::read_index;
use rexla_tensor::DType;
use std::ops::Range;

/// The addresses of arrays outside the registers: for each slot one to read by, and then one to
/// write by. Zero stands for none.
#[derive(Default)]
pub struct Pins(pub Vec<usize>);

impl Pins {
    pub fn number(slot: Slot, is_written: bool) -> usize {
        2 * slot + usize::from(is_written)
    }

    /// The inverse of [`number`](Self::number).
    pub fn meaning(number: usize) -> (Slot, bool) {
        (number / 2, number % 2 == 1)
    }

    #[inline]
    pub fn clear(&mut self, slot: Slot) {
        self.0.get_mut(2 * slot..2 * slot + 2).into_iter().for_each(|pins| pins.fill(0));
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Array {
    Registers(usize),
    Pinned(usize),
}

/// Copies between a register and the stretch of an array that an index picks.
#[derive(Clone, Debug)]
pub struct Row {
    pub array: Array,
    pub is_written: bool,
    pub register: Range<usize>,
    /// The register of an integer of 4 or 8 bytes, which is clamped to `0..=last`.
    pub index: (usize, DType),
    pub last: usize,
    /// In bytes.
    pub stride: usize,
}

impl Row {
    /// How many bytes the array must have.
    pub fn reach(&self) -> usize {
        self.last * self.stride + self.register.len()
    }

    pub(super) fn accesses(&self) -> [Range<usize>; 4] {
        let index = self.index.0..self.index.0 + self.index.1.width();
        let array = match self.array {
            Array::Registers(start) => start..start + self.reach(),
            Array::Pinned(_) => 0..0,
        };
        match self.is_written {
            true => [array, self.register.clone(), index, 0..0],
            false => [self.register.clone(), array, index, 0..0],
        }
    }

    /// Fails with the number of a pin that is not set.
    ///
    /// # Safety
    /// Its accesses must be valid from `base`, and a pin that is set for its whole reach.
    pub(super) unsafe fn run(&self, base: *mut u8, pins: &Pins) -> Result<(), u32> {
        let array = match self.array {
            Array::Registers(start) => base.wrapping_add(start),
            Array::Pinned(pin) if pins.0[pin] == 0 => return Err(pin as u32),
            Array::Pinned(pin) => std::ptr::with_exposed_provenance_mut(pins.0[pin]),
        };
        let (offset, dtype) = self.index;
        // SAFETY: passed on from the caller.
        unsafe {
            let index =
                read_index(dtype, std::slice::from_raw_parts(base.add(offset), dtype.width()), 0);
            let row = array.add(index.clamp(0, self.last as i64) as usize * self.stride);
            let register = base.add(self.register.start);
            let (from, to) = if self.is_written { (register, row) } else { (row, register) };
            from.copy_to(to, self.register.len());
        }
        Ok(())
    }
}
