//! Stores. One with a small stride waits for those that fill its gaps, as the columns of a short row
//! do, and they are interleaved and written together.

use super::addresses::Scattered;
use super::instruction::{Action, Instruction, Register};
use super::isa::Isa;
use super::lowering::{Lowering, Origin, Parts, Waiting};
use crate::Operation::{And, Or, ShiftLeft, ShiftLeftBy, ShiftRightUnsignedBy};
use crate::{Access, Buffer, Cell, Value, Width};
use std::ops::Range;

impl<I: Isa> Lowering<'_, I> {
    pub fn store(&mut self, cell: Cell, access: &Access, value: Value, is_streamed: bool) {
        let (size, each) = (cell.bytes() as isize, self.register_lanes(cell.width()));
        let is_regular = self.lane_indices(access).is_empty() && access.stride % size == 0;
        let (step, place) = (access.stride / size, self.place(access));
        if is_regular && (2..=each as isize).contains(&step) {
            return self.wait(Waiting { cell, access: access.clone(), place, value }, is_streamed);
        }
        self.flush(Some(access.buffer));
        if access.lanes > 1 && !(is_regular && step.abs() == 1) {
            return self.store_by_lane(cell, access, value);
        }
        for (number, lanes) in self.split(cell.width(), access.lanes) {
            let (mut part, mut first) = (self.part(value, number), number * each);
            if step < 0 {
                part = self.permute(cell.width(), &[part], (0..lanes).rev().map(|lane| (0, lane)));
                first += lanes - 1;
            }
            let place = Origin { offset: place.offset + first as isize * access.stride, ..place };
            let packed = self.narrow(cell.bytes(), lanes, part);
            self.store_bytes(access, place, (packed, lanes * cell.bytes()), is_streamed);
        }
    }

    fn wait(&mut self, store: Waiting, is_streamed: bool) {
        let (buffer, stride, size) =
            (store.access.buffer, store.access.stride, store.cell.bytes() as isize);
        let fits = |other: &Waiting| {
            let distance = other.place.offset - store.place.offset;
            (other.cell, other.access.lanes, other.access.stride)
                == (store.cell, store.access.lanes, stride)
                && Origin { offset: store.place.offset, ..other.place } == store.place
                && distance != 0
                && distance % size == 0
                && distance.abs() < stride
        };
        if !self.waiting.iter().filter(|other| other.access.buffer == buffer).all(fits) {
            self.flush(Some(buffer));
        }
        self.waiting.push(store);
        if self.waiting.iter().filter(|other| other.access.buffer == buffer).count() as isize
            == stride / size
        {
            let mut columns: Vec<Waiting> =
                self.waiting.extract_if(.., |other| other.access.buffer == buffer).collect();
            columns.sort_by_key(|column| column.place.offset);
            self.interleave(&columns, is_streamed);
        }
    }

    fn interleave(&mut self, columns: &[Waiting], is_streamed: bool) {
        let Waiting { cell, ref access, mut place, .. } = columns[0];
        let (width, count) = (cell.width(), columns.len());
        for (number, rows) in self.split(width, access.lanes) {
            let mut sources: Parts =
                columns.iter().map(|column| self.part(column.value, number)).collect();
            if count * cell.bytes() <= 4 {
                let (packed, bytes) =
                    (self.narrow_rows(cell, &sources, rows), rows * count * cell.bytes());
                self.store_bytes(access, place, (packed, bytes), is_streamed);
                place.offset += bytes as isize;
                continue;
            }
            // Each row of an odd number of columns ends in another lane, so a column moves only once.
            let each = self.register_lanes(width);
            let is_placed = count % 2 == 1 && rows == each && self.isa.has_slow_permutes();
            for (column, source) in sources.iter_mut().enumerate().filter(|_| is_placed) {
                let row = |lane| (0..rows).position(|row| (row * count + column) % each == lane);
                let order = (0..each).map(|lane| (0, row(lane).expect("odd steps reach all")));
                *source = self.permute(width, &[*source], order);
            }
            for (vector, lanes) in self.split(width, rows * count) {
                let elements = (vector * each..vector * each + lanes).map(|element| {
                    (element % count, if is_placed { element % each } else { element / count })
                });
                let interleaved = self.permute(width, &sources, elements);
                let packed = self.narrow(cell.bytes(), lanes, interleaved);
                self.store_bytes(access, place, (packed, lanes * cell.bytes()), is_streamed);
                place.offset += (lanes * cell.bytes()) as isize;
            }
        }
    }

    /// Packs rows that each fit a lane, as a pixel's bytes do.
    fn narrow_rows(&mut self, cell: Cell, columns: &[Register], rows: usize) -> Register {
        let (bits, width) = (8 * cell.bytes(), Width::Bits32);
        let low = self.code.constant(width, (1 << bits) - 1);
        let mut row = self.apply(And, width, rows, &[columns[0], low]);
        for (number, &column) in columns.iter().enumerate().skip(1) {
            let column = self.apply(And, width, rows, &[column, low]);
            let shifted = self.apply(ShiftLeft((number * bits) as u8), width, rows, &[column]);
            row = self.apply(Or, width, rows, &[row, shifted]);
        }
        if columns.len() != 3 {
            return self.narrow(columns.len() * cell.bytes(), rows, row);
        }
        // Each word has the end of one row and the start of the next.
        let words = 0..(3 * rows).div_ceil(4);
        let halves = [(0, ShiftRightUnsignedBy), (1, ShiftLeftBy)].map(|(next, shift)| {
            let pattern = words.clone().map(|word| (0, (4 * word / 3 + next).min(rows - 1)));
            let moved = self.permute(width, &[row], pattern);
            let counts = self.words(words.clone().map(|word| 8 * (word % 3).abs_diff(3 * next)));
            self.apply(shift, width, words.len(), &[moved, counts])
        });
        self.apply(Or, width, words.len(), &halves)
    }

    /// Makes the stores that wait: those into one buffer, or all.
    pub fn flush(&mut self, buffer: Option<Buffer>) {
        let is_due =
            |store: &mut Waiting| buffer.is_none_or(|buffer| store.access.buffer == buffer);
        for store in Vec::from_iter(self.waiting.extract_if(.., is_due)) {
            self.store_by_lane(store.cell, &store.access, store.value);
        }
    }

    fn store_bytes(
        &mut self,
        access: &Access,
        place: Origin,
        (packed, bytes): (Register, usize),
        is_streamed: bool,
    ) {
        let mut done = if self.is_whole(access, bytes) { bytes } else { 1 << bytes.ilog2() };
        let action =
            Action::Store { is_streamed: is_streamed && done >= 16 && done.is_power_of_two() };
        let store = Instruction::new(action, done, &[packed]).at(self.address(place, 0));
        self.code.push(store);
        if done < bytes && done >= 16 {
            let rest = self.isa.upper(&mut self.code, done, packed);
            let place = Origin { offset: place.offset + done as isize, ..place };
            return self.store_bytes(access, place, (rest, bytes - done), false);
        }
        while done < bytes {
            let size = 1 << (bytes - done).ilog2();
            let action = Action::Extract { size: size as u8, lane: (done / size) as u8 };
            let extract =
                Instruction::new(action, 16, &[packed]).at(self.address(place, done as isize));
            self.code.push(extract);
            done += size;
        }
    }

    fn store_by_lane(&mut self, cell: Cell, access: &Access, value: Value) {
        let (scattered, each) = (self.scattered(access), self.register_lanes(cell.width()));
        for (number, lanes) in self.split(cell.width(), access.lanes) {
            self.extract(
                cell,
                &scattered,
                self.part(value, number),
                number * each..number * each + lanes,
            );
        }
    }

    fn extract(&mut self, cell: Cell, access: &Scattered, part: Register, lanes: Range<usize>) {
        let held = cell.width().bytes();
        if lanes.len() * held > 16 {
            let half = lanes.len().next_power_of_two() / 2;
            self.extract(cell, access, part, lanes.start..lanes.start + half);
            let upper = self.isa.upper(&mut self.code, half * held, part);
            return self.extract(cell, access, upper, lanes.start + half..lanes.end);
        }
        for (position, lane) in lanes.enumerate() {
            let action = Action::Extract {
                size: cell.bytes() as u8,
                lane: (position * held / cell.bytes()) as u8,
            };
            let extract = Instruction::new(action, 16, &[part]).at(self.lane_address(access, lane));
            self.code.push(extract);
        }
    }
}
