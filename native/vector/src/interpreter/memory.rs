//! The routines that move lanes between buffers and the frame.

use super::frame::{BLOCK, Frame, Lanes, Pointer, Routine};
use super::runs;
use crate::{Buffer, Cell, Counter};
use bytemuck::Pod;
use fearless_simd::Simd;
use rexla_simd::with_simd;
use smallvec::SmallVec;

/// An access whose indices have their places. Each term comes with its stride.
pub struct Address {
    pub buffer: Buffer,
    pub offset: isize,
    /// Most addresses have no more terms than these.
    pub counters: [(Counter, isize); 2],
    pub others: Vec<(Counter, isize)>,
    /// Those that serve every lane.
    pub shared_indices: Vec<(Pointer, isize)>,
    pub lane_indices: Vec<(Pointer, isize)>,
    pub lanes: usize,
    pub stride: isize,
}

impl Address {
    /// The sum of the terms that all lanes share.
    #[inline(always)]
    fn start(&self, frame: Frame) -> *mut u8 {
        let [a, b] = self.counters.map(|counter| count(frame, counter));
        let mut offset = self.offset.wrapping_add(a).wrapping_add(b);
        if !self.others.is_empty() || !self.shared_indices.is_empty() {
            offset = offset.wrapping_add(self.other_terms(frame));
        }
        frame.buffer(self.buffer).wrapping_offset(offset)
    }

    #[inline(never)]
    fn other_terms(&self, frame: Frame) -> isize {
        let counts = self.others.iter().map(|&counter| count(frame, counter));
        let indices =
            self.shared_indices.iter().map(|&(index, stride)| term(frame.lanes(index), 0, stride));
        counts.chain(indices).fold(0, isize::wrapping_add)
    }

    /// Makes the places with this `base` stand for the buffer's own memory.
    pub fn point(self, base: usize) -> Routine {
        Box::new(move |frame| frame.point(base, self.start(frame)))
    }

    pub fn load(self, cell: Cell, result: Pointer) -> Routine {
        match cell {
            Cell::U8 => self.load_as::<u8, u32>(result),
            Cell::S8 => self.load_as::<i8, i32>(result),
            Cell::U16 => self.load_as::<u16, u32>(result),
            Cell::S16 => self.load_as::<i16, i32>(result),
            Cell::Bits32 => self.load_as::<u32, u32>(result),
            Cell::Bits64 => self.load_as::<u64, u64>(result),
        }
    }

    pub fn store(self, cell: Cell, value: Pointer) -> Routine {
        match cell {
            Cell::U8 | Cell::S8 => self.store_as(value, |x: u32| x as u8),
            Cell::U16 | Cell::S16 => self.store_as(value, |x: u32| x as u16),
            Cell::Bits32 => self.store_as(value, |x: u32| x),
            Cell::Bits64 => self.store_as(value, |x: u64| x),
        }
    }

    fn load_as<C: Pod, T: Pod + From<C>>(self, result: Pointer) -> Routine {
        if self.is_dense::<C>() {
            return with_simd!(simd => Box::new(move |frame| simd.vectorize(#[inline(always)] || {
                let cells = Lanes::starting_at(self.start(frame).cast::<C>());
                // SAFETY: the builder keeps the cells in their buffer, and the result has the lanes.
                unsafe { runs::map(frame.lanes(result).at(0), [cells; 3], self.lanes, |x, _, _| T::from(x)) }
            })) as Routine);
        }
        self.transfer(result, |cell: *mut C, lane: *mut T| {
            // SAFETY: the builder keeps the cell in its buffer, and the result has the lane.
            unsafe { lane.write_unaligned(cell.read_unaligned().into()) }
        })
    }

    fn store_as<C: Pod, T: Pod>(
        self,
        value: Pointer,
        cut: impl Fn(T) -> C + Copy + Send + Sync + 'static,
    ) -> Routine {
        if self.is_dense::<C>() {
            return with_simd!(simd => Box::new(move |frame| simd.vectorize(#[inline(always)] || {
                let (cells, lanes) = (self.start(frame).cast(), frame.lanes(value));
                // SAFETY: the builder keeps the cells in an output, and the value has the lanes.
                unsafe { runs::map(cells, [lanes; 3], self.lanes, |x, _, _| cut(x)) }
            })) as Routine);
        }
        self.transfer(value, move |cell: *mut C, lane: *mut T| {
            // SAFETY: the builder keeps the cell in an output, and the value has the lane.
            unsafe { cell.write_unaligned(cut(lane.read_unaligned())) }
        })
    }

    fn is_dense<C>(&self) -> bool {
        self.lanes > 1 && self.stride == size_of::<C>() as isize && self.lane_indices.is_empty()
    }

    /// Calls `each` with every cell and its lane, in order.
    fn transfer<C: Pod, T: Pod>(
        self,
        place: Pointer,
        each: impl Fn(*mut C, *mut T) + Copy + Send + Sync + 'static,
    ) -> Routine {
        let (size, lanes, stride) = (size_of::<C>() as isize, self.lanes, self.stride);
        match self.lane_indices[..] {
            [] if lanes == 1 => {
                Box::new(move |frame| each(self.start(frame).cast(), frame.lanes(place).at(0)))
            }
            [] if stride == -size => self.regular::<-1, C, T>(place, each),
            // The parts of complex numbers.
            [] if stride == 2 * size => self.regular::<2, C, T>(place, each),
            [] => self.irregular(place, each, |_, _| |_| 0),
            [(index, stride)] => self.irregular(place, each, move |_, frame| {
                let index = frame.lanes(index);
                move |lane| term(index, lane, stride)
            }),
            _ => self.irregular(place, each, |address, frame| {
                let resolve = |&(index, stride)| (frame.lanes(index), stride);
                let indices: SmallVec<[_; 4]> = address.lane_indices.iter().map(resolve).collect();
                move |lane| {
                    let terms = indices.iter().map(|&(index, stride)| term(index, lane, stride));
                    terms.fold(0, isize::wrapping_add)
                }
            }),
        }
    }

    /// With a stride that is known to be `STEP` cells, the loop vectorises.
    fn regular<const STEP: isize, C: Pod, T: Pod>(
        self,
        place: Pointer,
        each: impl Fn(*mut C, *mut T) + Copy + Send + Sync + 'static,
    ) -> Routine {
        let run = if place.is_splat { BLOCK } else { self.lanes };
        with_simd!(simd => Box::new(move |frame| simd.vectorize(#[inline(always)] || {
            let (cells, lanes) = (self.start(frame).cast::<C>(), frame.lanes::<T>(place).at(0));
            let mut start = 0;
            while start < self.lanes {
                let cells = cells.wrapping_offset(STEP * start as isize);
                for i in 0..run.min(self.lanes - start) {
                    each(cells.wrapping_offset(STEP * i as isize), lanes.wrapping_add(i));
                }
                start += run;
            }
        })) as Routine)
    }

    /// `indexed` gives a function from a lane to the sum of its own indices' terms.
    fn irregular<C: Pod, T: Pod, F: Fn(usize) -> isize>(
        self,
        place: Pointer,
        each: impl Fn(*mut C, *mut T) + Send + Sync + 'static,
        indexed: impl Fn(&Self, Frame) -> F + Send + Sync + 'static,
    ) -> Routine {
        Box::new(move |frame| {
            let (mut cell, lanes) = (self.start(frame), frame.lanes::<T>(place));
            let (indexed, stride) = (indexed(&self, frame), self.stride);
            for lane in 0..self.lanes {
                each(cell.wrapping_offset(indexed(lane)).cast(), lanes.at(lane));
                cell = cell.wrapping_offset(stride);
            }
        })
    }
}

#[inline(always)]
fn count(frame: Frame, (counter, stride): (Counter, isize)) -> isize {
    (frame.range(counter).start as isize).wrapping_mul(stride)
}

#[inline(always)]
fn term(index: Lanes<u32>, lane: usize, stride: isize) -> isize {
    // SAFETY: the builder gives an index 32 bits, and either one lane or those of its access.
    (unsafe { index.get(lane) } as isize).wrapping_mul(stride)
}
