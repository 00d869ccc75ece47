//! A compiled nest with its buffers, shared by the threads that run it.
#![allow(unsafe_code)]

use super::boxes::{Group, Ranges, counts, for_each_product};
use crate::emit::{self, Stretch};
use crate::nest::Nest;
use crate::schedule::Schedule;
use rexla_kernels::workspace::{self, Workspace};
use rexla_tensor::{Destination, OutOfMemory};
use rexla_vector::Routine;
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::ops::Range;

#[derive(Debug)]
pub struct Compiled {
    routine: Routine,
    /// The buffers that the caller gives to be read.
    inputs: usize,
    /// The sizes of the axes that are shared out.
    pub sizes: Vec<usize>,
    loops: Vec<GivenLoop>,
    /// The bytes of a matmul's result for each point of those axes.
    fed_bytes: Option<usize>,
    /// The same of a matmul's operand, if it computes one.
    operand_bytes: Option<usize>,
    scratch_bytes: usize,
    has_checkpoints: bool,
}

#[derive(Debug)]
struct GivenLoop {
    stretch: Stretch,
    /// Its axis's position among those that are shared out.
    position: usize,
    wider: Option<usize>,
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
        Self {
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
    fn points(&self, first: usize, bytes: usize, unit: usize) -> Range<usize> {
        let range = first / unit..(first + bytes) / unit;
        assert!(range.start * unit == first && range.len() * unit == bytes);
        assert!(range.end <= self.sizes.iter().product());
        range
    }

    fn memory_bytes(&self) -> usize {
        self.scratch_bytes + self.routine.frame_bytes()
    }
}

pub struct Bound<'a> {
    compiled: &'a Compiled,
    buffers: SmallVec<[*mut u8; 8]>,
    borrowed: PhantomData<&'a mut [u8]>,
}

// SAFETY: inputs are only read, and outputs are written only through a `Worker`, whose users keep
// to ranges of their own.
unsafe impl Sync for Bound<'_> {}

impl Bound<'_> {
    /// What one thread needs to run it.
    #[inline]
    pub fn worker(&self) -> Result<Worker<'_>, OutOfMemory> {
        Ok(Worker {
            bound: self,
            buffers: self.buffers.clone(),
            memory: Memory::Owned(Workspace::take(self.compiled.memory_bytes())?),
        })
    }

    /// The same for one short use.
    #[inline]
    pub fn with_worker(&self, work: impl FnOnce(&mut Worker)) -> Result<(), OutOfMemory> {
        workspace::with(self.compiled.memory_bytes(), |memory| {
            work(&mut Worker {
                bound: self,
                buffers: self.buffers.clone(),
                memory: Memory::Borrowed(memory),
            })
        })
    }
}

enum Memory<'a> {
    Owned(Workspace),
    Borrowed(&'a mut [u8]),
}

pub struct Worker<'a> {
    bound: &'a Bound<'a>,
    buffers: SmallVec<[*mut u8; 8]>,
    memory: Memory<'a>,
}

impl Worker<'_> {
    /// Runs the epilogue on `values`, which are a matmul's result from byte `first` on. If the
    /// epilogue has rows, they must be whole ones.
    ///
    /// # Safety
    /// No other worker of these buffers may be running on any of these elements.
    pub unsafe fn feed(&mut self, first: usize, values: &[u8]) {
        let compiled = self.bound.compiled;
        assert!(compiled.operand_bytes.is_none());
        let range =
            compiled.points(first, values.len(), compiled.fed_bytes.expect("it is an epilogue"));
        self.buffers[compiled.inputs] = values.as_ptr().cast_mut().wrapping_sub(first);
        // SAFETY: an epilogue reads the matmul only at the points that it runs on, which `values`
        // holds. The rest is passed on from the caller.
        unsafe { self.run(&[(&compiled.sizes, range)]) }
    }

    /// For prefetching: where this byte of a matmul's result goes, if the first output is in its order.
    pub fn output_of(&self, byte: usize) -> *const u8 {
        let compiled = self.bound.compiled;
        let fed = compiled.fed_bytes.expect("it is an epilogue")
            * compiled.sizes.iter().product::<usize>();
        let share = compiled.routine.reach()[compiled.inputs + 1] as f64 / fed as f64;
        self.buffers[compiled.inputs + 1].wrapping_add((byte as f64 * share) as usize)
    }

    /// For prefetching: the start and length of a `part` of each input, out of so many `parts`.
    pub fn inputs_of(
        &self,
        part: Range<usize>,
        parts: usize,
    ) -> impl Iterator<Item = (*const u8, usize)> {
        let compiled = self.bound.compiled;
        let inputs = self.buffers[..compiled.inputs].iter().zip(compiled.routine.reach());
        inputs.filter(move |(_, bytes)| **bytes >= parts).map(move |(start, bytes)| {
            let each = bytes / parts;
            (start.cast_const().wrapping_add(part.start * each), part.len() * each)
        })
    }

    /// Fills `out` with a matmul's operand from byte `first` on.
    pub fn compute(&mut self, first: usize, out: &mut [u8]) {
        let compiled = self.bound.compiled;
        assert!(compiled.fed_bytes.is_none());
        let range = compiled.points(
            first,
            out.len(),
            compiled.operand_bytes.expect("it computes an operand"),
        );
        self.buffers[compiled.inputs] = out.as_mut_ptr().wrapping_sub(first);
        // SAFETY: `bind` checked the inputs, and these points write exactly the stretch in `out`.
        unsafe { self.run(&[(&compiled.sizes, range)]) }
    }

    /// Runs an epilogue that computes an operand: `values` are fed, and `out` gets the same elements.
    pub fn compute_from(&mut self, first: usize, values: &[u8], out: &mut [u8]) {
        let compiled = self.bound.compiled;
        let range =
            compiled.points(first, values.len(), compiled.fed_bytes.expect("it is an epilogue"));
        let unit = compiled.operand_bytes.expect("it computes an operand");
        assert_eq!(out.len(), range.len() * unit);
        self.buffers[compiled.inputs] = values.as_ptr().cast_mut().wrapping_sub(first);
        self.buffers[compiled.inputs + 1] = out.as_mut_ptr().wrapping_sub(range.start * unit);
        // SAFETY: as in `feed` and in `compute`.
        unsafe { self.run(&[(&compiled.sizes, range)]) }
    }

    /// Has an output written `bytes` further on than it was bound.
    pub(super) fn shift_output(&mut self, output: usize, bytes: usize) {
        let buffer = self.bound.compiled.inputs + output;
        self.buffers[buffer] = self.bound.buffers[buffer].wrapping_add(bytes);
    }

    /// Runs the points in a range of the flat index over each group of the shared axes.
    ///
    /// # Safety
    /// What these points read and write must be in the buffers, and no other worker may be running
    /// on one that writes the same.
    pub(super) unsafe fn run(&mut self, groups: &[Group]) {
        let compiled = self.bound.compiled;
        let memory = match &mut self.memory {
            Memory::Owned(workspace) => &mut **workspace,
            Memory::Borrowed(memory) => memory,
        };
        let (scratch, frame) = memory.split_at_mut(compiled.scratch_bytes);
        self.buffers.push(scratch.as_mut_ptr());
        let mut run_box = |ranges: &[Range<usize>]| {
            let mut loops = Ranges::new();
            for own in &compiled.loops {
                loops.push(counts(&own.stretch, &ranges[own.position], own.wider));
            }
            // SAFETY: passed on from the caller, and `bind` saw that the scratch memory is enough.
            unsafe { compiled.routine.run_unchecked(&self.buffers, &loops, frame) }
        };
        match groups {
            [([_], range)] => run_box(std::slice::from_ref(range)),
            _ => for_each_product(groups, &mut Ranges::new(), &mut |ranges| run_box(ranges)),
        }
        self.buffers.pop();
        // Its loops may have been left early, and nothing must take their results for whole.
        if compiled.has_checkpoints {
            rexla_scheduler::checkpoint();
        }
    }
}
