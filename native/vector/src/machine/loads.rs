//! Loads. Neighbouring elements are read together, those a few apart are read with their gaps and
//! permuted, and any others are read one by one. None touches a byte outside its first and last lane.

use super::addresses::Scattered;
use super::instruction::{Action, Class, Instruction, Register};
use super::isa::Isa;
use super::lowering::{Lowering, Origin, Parts};
use crate::{Access, Cell, Operation, Value, Width};
use std::ops::Range;

impl<I: Isa> Lowering<'_, I> {
    pub fn load(&mut self, value: Value, cell: Cell, access: &Access) -> Parts {
        self.flush(Some(access.buffer));
        let (size, each) = (cell.bytes() as isize, self.register_lanes(cell.width()));
        let (is_input, place) = (access.buffer.0 < self.program.inputs, self.place(access));
        if access.lanes == 1 && is_input && size >= 4 {
            let address = self.address(place, 0);
            self.sources.insert(value, address);
        }
        let step = (self.lane_indices(access).is_empty() && access.stride % size == 0)
            .then(|| access.stride / size);
        let (parts, scattered) = (self.split(cell.width(), access.lanes), self.scattered(access));
        let part = |(number, lanes): (usize, usize)| {
            let first =
                Origin { offset: place.offset + (number * each) as isize * access.stride, ..place };
            // Another thread may be writing the gaps of an output.
            let is_near = |step: isize| {
                let span = (step.unsigned_abs() * (lanes - 1) + 1) * cell.bytes();
                step == -1 || is_input && 2 * span.div_ceil(self.isa.register_bytes()) <= lanes
            };
            match step {
                Some(step) if step == 1 || lanes == 1 => self.dense(cell, access, first, lanes),
                Some(step) if step != 0 && is_near(step) => {
                    self.strided(cell, access, first, lanes)
                }
                _ => {
                    let packed = self.by_lane(
                        cell.bytes(),
                        &scattered,
                        number * each..number * each + lanes,
                    );
                    self.widen(cell.bytes(), cell.is_signed(), lanes, packed)
                }
            }
        };
        parts.map(part).collect()
    }

    fn dense(&mut self, cell: Cell, access: &Access, place: Origin, lanes: usize) -> Register {
        let packed = self.bytes(access, place, lanes * cell.bytes());
        self.widen(cell.bytes(), cell.is_signed(), lanes, packed)
    }

    fn bytes(&mut self, access: &Access, place: Origin, bytes: usize) -> Register {
        let mut done = if self.is_whole(access, bytes) { bytes } else { 1 << bytes.ilog2() };
        let load = Instruction::new(Action::Load, done, &[]).at(self.address(place, 0));
        let mut loaded = self.code.define(Class::Vector, load);
        if done < bytes && done >= 16 {
            let rest = self.bytes(
                access,
                Origin { offset: place.offset + done as isize, ..place },
                bytes - done,
            );
            return self.isa.join(&mut self.code, done, [loaded, rest]);
        }
        while done < bytes {
            let size = 1 << (bytes - done).ilog2();
            let action = Action::Insert { size: size as u8, lane: (done / size) as u8 };
            let insert =
                Instruction::new(action, 16, &[loaded]).at(self.address(place, done as isize));
            (loaded, done) = (self.code.define(Class::Vector, insert), done + size);
        }
        loaded
    }

    /// A narrow element comes with the 32 bits around it, and is shifted out of those.
    fn strided(&mut self, cell: Cell, access: &Access, first: Origin, lanes: usize) -> Register {
        let (size, width) = (cell.bytes(), cell.width());
        let lowest = (access.stride * (lanes as isize - 1)).min(0);
        let span = access.stride.unsigned_abs() * (lanes - 1) + size;
        let first = Origin { offset: first.offset + lowest, ..first };
        let bytes = (0..lanes as isize).map(|lane| (lane * access.stride - lowest) as usize);
        let fits_in_halves = 3 * access.stride.unsigned_abs() + size <= 16 && span >= 16;
        if size < 4 && fits_in_halves && self.isa.has_slow_permutes() {
            return self.shuffled(cell, access, first, &Vec::from_iter(bytes), span);
        }
        // The last source overlaps the one before, so that it too is whole. If all overlap by an
        // element, their lanes are mostly in different places, and can share a permute.
        let each = self.isa.register_bytes().min(1 << span.ilog2());
        let overlap = if size >= 4 && self.isa.has_slow_permutes() { size } else { 0 };
        let (spacing, count) = (each - overlap, (span - overlap).div_ceil(each - overlap));
        let start = |source: usize| (source * spacing).min(span - each);
        let sources: Parts = (0..count)
            .map(|source| {
                let offset = first.offset + start(source) as isize;
                self.bytes(access, Origin { offset, ..first }, each)
            })
            .collect();
        let places = bytes.map(|byte| {
            let source = (byte / spacing).min(count - 1);
            (source, byte - start(source))
        });
        let pattern = places.clone().map(|(source, byte)| (source, byte / width.bytes()));
        let words = self.permute(width, &sources, pattern);
        if size >= 4 {
            return words;
        }
        let counts = self.words(places.map(|(_, byte)| 8 * (4 - size - byte % 4)));
        let high = self.apply(Operation::ShiftLeftBy, width, lanes, &[words, counts]);
        let down = if cell.is_signed() {
            Operation::ShiftRightSigned
        } else {
            Operation::ShiftRightUnsigned
        };
        self.apply(down(32 - 8 * size as u8), width, lanes, &[high])
    }

    /// Narrow elements at these `bytes` of a `span`, of which each four lie within 16 bytes.
    fn shuffled(
        &mut self,
        cell: Cell,
        access: &Access,
        first: Origin,
        bytes: &[usize],
        span: usize,
    ) -> Register {
        const ZERO: u8 = 128;
        let (size, mut halves) = (cell.bytes(), Parts::new());
        let mut order = vec![ZERO; 4 * bytes.len().next_multiple_of(4)];
        let shift = if cell.is_signed() { 4 - size } else { 0 };
        for (bytes, order) in bytes.chunks(4).zip(order.chunks_mut(16)) {
            let start = bytes.iter().copied().fold(span - 16, usize::min);
            let offset = first.offset + start as isize;
            halves.push(self.bytes(access, Origin { offset, ..first }, 16));
            for (byte, lane) in bytes.iter().zip(order.chunks_mut(4)) {
                (0..size).for_each(|next| lane[shift + next] = (byte - start + next) as u8);
            }
        }
        let joined = match halves[..] {
            [low, high] => self.isa.join(&mut self.code, 16, [low, high]),
            _ => halves[0],
        };
        let words = self.isa.shuffle_bytes(&mut self.code, joined, &order);
        let down = Operation::ShiftRightSigned(8 * shift as u8);
        if shift == 0 { words } else { self.apply(down, Width::Bits32, bytes.len(), &[words]) }
    }

    /// A constant with these 32-bit lanes.
    pub fn words(&mut self, lanes: impl Iterator<Item = usize>) -> Register {
        self.code.pattern(&Vec::from_iter(lanes.flat_map(|lane| (lane as u32).to_le_bytes())))
    }

    /// Each lane is a source's number and one of its lanes.
    pub fn permute(
        &mut self,
        width: Width,
        sources: &[Register],
        pattern: impl Iterator<Item = (usize, usize)>,
    ) -> Register {
        let words = width.bytes() / 4;
        let pattern = pattern
            .flat_map(|(source, lane)| (0..words).map(move |word| (source, lane * words + word)));
        self.isa.permute(&mut self.code, sources, &Vec::from_iter(pattern))
    }

    /// Packed elements of `size` bytes.
    fn by_lane(&mut self, size: usize, access: &Scattered, lanes: Range<usize>) -> Register {
        if lanes.len() * size > 16 {
            let half = lanes.len().next_power_of_two() / 2;
            let halves = [lanes.start..lanes.start + half, lanes.start + half..lanes.end];
            let halves = halves.map(|lanes| self.by_lane(size, access, lanes));
            return self.isa.join(&mut self.code, half * size, halves);
        }
        let load =
            Instruction::new(Action::Load, size, &[]).at(self.lane_address(access, lanes.start));
        let first = self.code.define(Class::Vector, load);
        lanes.enumerate().skip(1).fold(first, |loaded, (position, lane)| {
            let action = Action::Insert { size: size as u8, lane: position as u8 };
            let insert =
                Instruction::new(action, 16, &[loaded]).at(self.lane_address(access, lane));
            self.code.define(Class::Vector, insert)
        })
    }
}
