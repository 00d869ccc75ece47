//! Scalar code: control flow, and ops on tiny arrays an element at a time.
//!
//! A kernel costs about a hundred nanoseconds before it does anything, and an instruction here
//! about one. Operands are byte offsets into a run's registers.

mod assemble;
mod compiled;
mod lower;
mod machine;
mod row;

pub use assemble::{Move, assemble};
pub use lower::lower;
pub use machine::{Code, Instruction, Stop};
pub use row::{Array, Pins, Row};

use bytemuck::cast_slice_mut;

/// The registers as a run finds them.
#[derive(Clone, Debug, Default)]
pub struct Registers(pub Vec<u64>);

impl Registers {
    /// Gives the offset of new, aligned bytes.
    pub fn allocate(&mut self, bytes: usize) -> usize {
        let offset = self.bytes();
        self.0.resize(self.0.len() + bytes.div_ceil(8), 0);
        offset
    }

    pub fn constant(&mut self, bytes: &[u8]) -> usize {
        let offset = self.allocate(bytes.len());
        self.set(offset, bytes);
        offset
    }

    pub fn set(&mut self, offset: usize, bytes: &[u8]) {
        cast_slice_mut(&mut self.0)[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn bytes(&self) -> usize {
        8 * self.0.len()
    }
}
