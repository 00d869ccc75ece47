//! Small arrays live at fixed places in one block of memory, so a step on them allocates nothing.

use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Registers(Vec<u64>);

/// Copies bytes of the registers to another place among them.
#[derive(Clone, Debug)]
pub struct Move {
    pub from: Range<usize>,
    pub to: usize,
}

impl Registers {
    /// Gives the offset of new, aligned bytes.
    pub fn allocate(&mut self, bytes: usize) -> usize {
        let offset = self.bytes().len();
        self.0.resize(self.0.len() + bytes.div_ceil(8), 0);
        offset
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        cast_slice(&self.0)
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        cast_slice_mut(&mut self.0)
    }

    /// Orders moves so that all read before any writes. What another overwrites is saved first.
    pub fn together(&mut self, moves: Vec<Move>) -> Vec<Move> {
        let mut written: Vec<usize> = moves.iter().map(|own| own.to).collect();
        written.sort_unstable();
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for Move { mut from, to } in moves {
            if written.binary_search(&from.start).is_ok() {
                let spare = self.allocate(from.len());
                first.push(Move { from: from.clone(), to: spare });
                from = spare..spare + from.len();
            }
            last.push(Move { from, to });
        }
        [first, last].concat()
    }

    /// Registers are whole words, so the last one is moved whole.
    #[inline]
    pub fn make(&mut self, Move { from, to }: &Move) {
        match from.len() {
            ..=8 => self.0[to / 8] = self.0[from.start / 8],
            _ => self.bytes_mut().copy_within(from.clone(), *to),
        }
    }
}
