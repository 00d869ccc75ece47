//! The routines that compute lanes from lanes. Each is given places that hold as many lanes, of
//! the width that it reads or writes, as it is asked for.

use super::frame::{BLOCK, Frame, Lanes, Pointer, Routine};
use super::runs;
use crate::semantics::{self, Visitor};
use crate::{Counter, Operation, ScalarFunction, Width};
use bytemuck::Pod;
use fearless_simd::Simd;
use rexla_simd::with_simd;

/// The result may take the place of an operand of its own width.
#[derive(Clone, Copy)]
pub struct Map {
    pub result: Pointer,
    pub operands: [Pointer; 3],
    pub lanes: usize,
}

impl Map {
    pub fn apply(self, operation: Operation, width: Width) -> Routine {
        semantics::visit(operation, width, self)
    }

    pub fn copy(self, width: Width) -> Routine {
        match width {
            Width::Bits32 => self.visit(|x: u32, _, _| x),
            Width::Bits64 => self.visit(|x: u64, _, _| x),
        }
    }

    #[inline(always)]
    fn resolve<A, R>(&self, frame: Frame) -> (*mut R, [Lanes<A>; 3]) {
        let [a, b, c] = self.operands;
        let result = frame.lanes(self.result).at(0);
        (result, [frame.lanes(a), frame.lanes(b), frame.lanes(c)])
    }
}

impl Visitor for Map {
    type Output = Routine;

    fn visit<A: Pod, R: Pod>(
        self,
        function: impl Fn(A, A, A) -> R + Copy + Send + Sync + 'static,
    ) -> Routine {
        if self.lanes == 1 {
            return Box::new(move |frame| {
                let (result, operands) = self.resolve(frame);
                // SAFETY: every value has a first lane.
                unsafe { runs::write(result, runs::compute::<1, A, R>(operands, 0, function)) }
            });
        }
        with_simd!(simd => Box::new(move |frame| simd.vectorize(#[inline(always)] || {
            let (result, operands) = self.resolve(frame);
            // SAFETY: the places have these lanes.
            unsafe { runs::map(result, operands, self.lanes, function) }
        })) as Routine)
    }
}

/// What a value's lanes are filled from.
#[derive(Clone, Copy)]
pub enum Fill {
    Constant(u64),
    FirstLane(Pointer),
    Count(Counter),
    LaneNumbers,
}

pub fn fill(result: Pointer, width: Width, lanes: usize, source: Fill) -> Routine {
    match width {
        Width::Bits32 => fill_with(result, lanes, source, |bits| bits as u32),
        Width::Bits64 => fill_with(result, lanes, source, |bits| bits),
    }
}

fn fill_with<T: Pod>(
    result: Pointer,
    lanes: usize,
    source: Fill,
    cut: impl Fn(u64) -> T + Send + Sync + 'static,
) -> Routine {
    Box::new(move |frame| {
        let first = frame.lanes::<T>(result).at(0);
        // SAFETY: it is called for the lanes that the result has.
        let write = |lane: usize, x: T| unsafe { first.add(lane).write_unaligned(x) };
        let x = match source {
            Fill::Constant(bits) => cut(bits),
            // SAFETY: every value has a first lane.
            Fill::FirstLane(place) => unsafe { frame.lanes(place).get(0) },
            Fill::Count(counter) => cut(frame.range(counter).start as u64),
            Fill::LaneNumbers => return (0..lanes).for_each(|lane| write(lane, cut(lane as u64))),
        };
        if lanes == BLOCK {
            // SAFETY: the result has a whole block.
            return unsafe { runs::write(first, [x; BLOCK]) };
        }
        (0..lanes).for_each(|lane| write(lane, x));
    })
}

/// Overwrites the lanes of `result` where `mask` is set.
pub struct Patch {
    pub result: Pointer,
    pub mask: Pointer,
    pub operands: Vec<(Pointer, Width)>,
    pub function: ScalarFunction,
    pub lanes: usize,
}

impl Patch {
    pub fn routine(self, width: Width) -> Routine {
        match width {
            Width::Bits32 => Box::new(move |frame| self.run(frame, |bits| bits as u32)),
            Width::Bits64 => Box::new(move |frame| self.run(frame, |bits| bits)),
        }
    }

    fn run<T: Pod + Into<u64>>(&self, frame: Frame, cut: impl Fn(u64) -> T) {
        let (result, mask) = (frame.lanes::<T>(self.result), frame.lanes::<T>(self.mask));
        for start in (0..self.lanes).step_by(BLOCK) {
            let count = BLOCK.min(self.lanes - start);
            // SAFETY: the mask has these lanes, and they are within one block.
            let block = unsafe {
                std::slice::from_raw_parts(mask.at(start).cast::<u8>(), count * size_of::<T>())
            };
            if block.iter().fold(0, |any, byte| any | byte) == 0 {
                continue;
            }
            for lane in start..start + count {
                // SAFETY: the mask has this lane.
                if unsafe { mask.get(lane) }.into() != 0 {
                    let bits = cut(self.call(frame, lane));
                    // SAFETY: so has the result.
                    unsafe { result.at(lane).write_unaligned(bits) };
                }
            }
        }
    }

    fn call(&self, frame: Frame, lane: usize) -> u64 {
        let mut bits = [0; 4];
        for (bits, &(place, width)) in bits.iter_mut().zip(&self.operands) {
            // SAFETY: each operand has the result's lanes, of its own width.
            *bits = unsafe {
                match width {
                    Width::Bits32 => frame.lanes::<u32>(place).get(lane).into(),
                    Width::Bits64 => frame.lanes::<u64>(place).get(lane),
                }
            };
        }
        (self.function)(bits[0], bits[1], bits[2], bits[3])
    }
}
