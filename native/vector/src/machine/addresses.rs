//! Addresses. Their terms are summed from the outermost loop in, so most of each is hoisted.

use super::instruction::{Action, Address, Class, Instruction, Register};
use super::isa::Isa;
use super::lowering::{Lowering, Origin, in_frame};
use crate::{Access, Index, Width};
use smallvec::SmallVec;

/// An access that is taken a lane at a time.
pub struct Scattered {
    place: Origin,
    stride: isize,
    /// Where each index's lanes are in the frame, and its stride.
    indices: SmallVec<[(usize, isize); 1]>,
}

impl<I: Isa> Lowering<'_, I> {
    pub fn lane_indices(&self, access: &Access) -> SmallVec<[Index; 1]> {
        let varies = |index: &&Index| access.lanes > 1 && self.kind(index.value).lanes > 1;
        access.indices.iter().filter(varies).copied().collect()
    }

    pub fn place(&mut self, access: &Access) -> Origin {
        let mut place =
            Origin { base: self.buffers[access.buffer.0], last: None, offset: access.offset };
        let counters = access
            .counters
            .iter()
            .map(|&(counter, stride)| (self.counters[counter.0 as usize], stride));
        let mut terms: SmallVec<[(Register, isize); 6]> = counters.collect();
        let of_lanes = self.lane_indices(access);
        for index in access.indices.iter().filter(|index| !of_lanes.contains(index)) {
            let lanes = self.part(index.value, 0);
            match self.code.known(lanes, Width::Bits32) {
                Some(count) => {
                    place.offset =
                        place.offset.wrapping_add(index.stride.wrapping_mul(count as isize))
                }
                None => terms.push((self.code.first_lane(lanes), index.stride)),
            }
        }
        terms.sort_by_key(|&(register, _)| self.code.depth_of(register));
        terms
            .into_iter()
            .filter(|&(_, stride)| stride != 0)
            .fold(place, |place, term| self.with_term(place, term))
    }

    fn with_term(&mut self, place: Origin, term: (Register, isize)) -> Origin {
        Origin { base: self.summed(place), last: Some(term), ..place }
    }

    fn summed(&mut self, Origin { base, last, .. }: Origin) -> Register {
        last.map_or(base, |(register, stride)| {
            let product = self.code.product(register, stride);
            self.code.sum(base, product)
        })
    }

    pub fn address(&mut self, mut place: Origin, offset: isize) -> Address<Register> {
        let offset = place.offset.wrapping_add(offset);
        let displacement = i32::try_from(offset).unwrap_or_else(|_| {
            let far = self.code.number(offset & !0xffff);
            place.base = self.code.sum(place.base, far);
            (offset & 0xffff) as i32
        });
        let is_inner = |(register, _): &_| self.code.depth_of(*register) == self.code.depth();
        let (base, index) =
            match place.last.filter(is_inner).filter(|_| self.isa.has_indexed_addresses()) {
                Some((register, scale @ (1 | 2 | 4 | 8))) => {
                    (place.base, Some((register, scale as u8)))
                }
                Some((register, stride)) => {
                    (place.base, Some((self.code.product(register, stride), 1)))
                }
                None => (self.summed(place), None),
            };
        Address { base: Some(base), index, displacement }
    }

    pub fn scattered(&mut self, access: &Access) -> Scattered {
        let indices = self.lane_indices(access);
        let values: SmallVec<[_; 2]> = indices.iter().map(|index| index.value).collect();
        let offsets = self.stage(&values, access.lanes);
        let indices = offsets.into_iter().zip(indices.iter().map(|index| index.stride)).collect();
        Scattered { place: self.place(access), stride: access.stride, indices }
    }

    pub fn lane_address(&mut self, access: &Scattered, lane: usize) -> Address<Register> {
        let mut place = access.place;
        for &(offset, stride) in &access.indices {
            let load =
                Instruction::new(Action::LoadGeneral, 4, &[]).at(in_frame(offset + 4 * lane));
            let index = self.code.define(Class::General, load);
            place = self.with_term(place, (index, stride));
        }
        self.address(place, access.stride * lane as isize)
    }

    /// Whether some bytes are moved in one instruction. A load cannot take its data from a masked
    /// store that is still in flight, so a buffer that is read back gets its few bytes in pieces.
    pub fn is_whole(&self, access: &Access, bytes: usize) -> bool {
        let is_read_back = self.program.is_read_back[access.buffer.0] && bytes.count_ones() <= 2;
        bytes.is_power_of_two() || self.isa.has_masks() && !is_read_back
    }
}
