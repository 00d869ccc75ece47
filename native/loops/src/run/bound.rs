//! A compiled nest with its buffers, shared by the threads that run it.
#![allow(unsafe_code)]

use super::boxes::counts;
use crate::emit::{self, Stretch};
use crate::nest::Nest;
use crate::schedule::Schedule;
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};
use rexla_tensor::Destination;
use rexla_vector::Routine;
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::ops::Range;

#[derive(Debug)]
pub struct Compiled {
    pub(super) routine: Routine,
    /// The buffers that the caller gives to be read.
    pub(super) inputs: usize,
    /// The sizes of the axes that are shared out.
    pub sizes: Vec<usize>,
    pub(super) loops: Vec<GivenLoop>,
    /// The bytes of a matmul's result for each point of those axes.
    pub(super) fed_bytes: Option<usize>,
    /// The same of a matmul's operand, if it computes one.
    pub(super) operand_bytes: Option<usize>,
    /// The other buffers as large as a matmul's result, which are likely to be in its order.
    like_fed: SmallVec<[usize; 2]>,
    pub(super) scratch_bytes: usize,
    pub(super) has_checkpoints: bool,
}

#[derive(Debug)]
pub(super) struct GivenLoop {
    stretch: Stretch,
    /// Its axis's position among those that are shared out.
    pub(super) position: usize,
    wider: Option<usize>,
}

impl GivenLoop {
    /// Those that fall to a range of its axis.
    #[inline]
    pub(super) fn counts(&self, range: &Range<usize>) -> Range<usize> {
        counts(&self.stretch, range, self.wider)
    }
}

impl Compiled {
    pub fn new(nest: &Nest, schedule: &Schedule) -> Self {
        let (program, stretches) = emit::program(nest, schedule);
        let given_loop = |&stretch: &Stretch| {
            let is_wider = |other: &&Stretch| {
                (other.axis, other.first) == (stretch.axis, stretch.first)
                    && other.step > stretch.step
            };
            let position = schedule.given.iter().position(|&axis| axis == stretch.axis);
            let wider = stretches.iter().filter(is_wider).map(|other| other.step).min();
            GivenLoop { stretch, position: position.expect("its axis is given"), wider }
        };
        let sizes: Vec<usize> = schedule.given.iter().map(|&axis| nest.size(axis)).collect();
        let fed = nest.is_fed.then(|| nest.arrays[nest.inputs - 1]);
        let is_like_fed = |&at: &usize| {
            at + 1 != nest.inputs && fed.is_some_and(|fed| fed.bytes() == nest.arrays[at].bytes())
        };
        Self {
            like_fed: (0..nest.arrays.len()).filter(is_like_fed).collect(),
            routine: Routine::new(&program, schedule.target),
            inputs: nest.inputs - usize::from(fed.is_some()),
            loops: stretches.iter().map(given_loop).collect(),
            fed_bytes: fed
                .map(|array| array.count / sizes.iter().product::<usize>() * array.dtype.width()),
            operand_bytes: nest.is_operand.then(|| {
                nest.written_stretch().expect("an operand is written in order")
                    * nest.arrays[nest.inputs].dtype.width()
            }),
            scratch_bytes: schedule.scratch_bytes(),
            has_checkpoints: program.calls(emit::CHECKPOINT),
            sizes,
        }
    }

    /// Panics if a buffer is too small.
    #[inline]
    pub fn bind<'a>(&'a self, inputs: &[&'a [u8]], outputs: &'a mut [Destination]) -> Bound<'a> {
        let reach = self.routine.reach();
        // What a matmul feeds or takes has no place yet.
        let first_output = self.inputs
            + usize::from(self.fed_bytes.is_some())
            + usize::from(self.operand_bytes.is_some());
        assert!(inputs.len() == self.inputs && first_output + outputs.len() + 1 == reach.len());
        let mut buffers = SmallVec::new();
        for (input, &bytes) in inputs.iter().zip(reach) {
            buffers.push(input[..bytes].as_ptr().cast_mut());
        }
        buffers.resize(first_output, std::ptr::null_mut());
        for (output, &bytes) in outputs.iter_mut().zip(&reach[first_output..]) {
            assert!(output.size() >= bytes, "an output is too small");
            // SAFETY: a program stores only what it has computed.
            buffers.push(unsafe { output.memory() }.as_mut_ptr().cast());
        }
        assert!(reach[buffers.len()] <= self.scratch_bytes);
        Bound { compiled: self, buffers, borrowed: PhantomData }
    }

    /// The points of the shared axes that have these bytes of an array, at `unit` bytes each.
    #[inline]
    pub(super) fn points(&self, first: usize, bytes: usize, unit: usize) -> Range<usize> {
        let range = first / unit..(first + bytes) / unit;
        assert!(range.start * unit == first && range.len() * unit == bytes);
        assert!(range.end <= self.sizes.iter().product());
        range
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.scratch_bytes + self.routine.frame_bytes()
    }
}

pub struct Bound<'a> {
    pub(super) compiled: &'a Compiled,
    pub(super) buffers: SmallVec<[*mut u8; 8]>,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: inputs are only read, and outputs are written only through a `Worker`, whose users keep
// to ranges of their own.
unsafe impl Sync for Bound<'_> {}

impl Bound<'_> {
    /// What an epilogue reads and writes for these bytes of a matmul's result.
    #[inline]
    pub(super) fn prefetch(&self, first: usize, bytes: usize) {
        for &buffer in &self.compiled.like_fed {
            let start = self.buffers[buffer].wrapping_add(first).cast_const();
            (0..bytes).step_by(CACHE_LINE).for_each(|at| prefetch_far(start.wrapping_add(at)));
        }
    }
}
