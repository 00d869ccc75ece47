//! The scalars that straight-line code has stored at fixed places. Loading one back would add the
//! memory's latency to a chain of dependent operations.

use crate::program::{Access, Buffer, Cell, Value};

/// The oldest are forgotten, which keeps the search short.
const MOST: usize = 64;

#[derive(Default)]
pub struct Stored(Vec<(Buffer, isize, Cell, Value)>);

/// A narrow cell does not hold all of its value.
fn is_fixed_scalar(cell: Cell, access: &Access) -> bool {
    cell.bytes() >= 4
        && access.lanes == 1
        && access.counters.is_empty()
        && access.indices.is_empty()
}

impl Stored {
    pub fn get(&self, cell: Cell, access: &Access) -> Option<Value> {
        let entry = self
            .0
            .iter()
            .find(|entry| (entry.0, entry.1, entry.2) == (access.buffer, access.offset, cell));
        entry.filter(|_| is_fixed_scalar(cell, access)).map(|entry| entry.3)
    }

    /// Notes a store, with its value if that has one lane.
    pub fn set(&mut self, cell: Cell, access: &Access, value: Option<Value>) {
        let is_fixed = is_fixed_scalar(cell, access);
        self.0.retain(|&(buffer, offset, other, _)| {
            let is_apart = offset + other.bytes() as isize <= access.offset
                || access.offset + cell.bytes() as isize <= offset;
            buffer != access.buffer || is_fixed && is_apart
        });
        if let Some(value) = value.filter(|_| is_fixed) {
            self.0.drain(..self.0.len().saturating_sub(MOST - 1));
            self.0.push((access.buffer, access.offset, cell, value));
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
