//! One thread's way to run some points of a bound nest.
#![allow(unsafe_code)]

use super::bound::Bound;
use super::boxes::{Group, Ranges, for_each_product};
use rexla_kernels::workspace::{self, Workspace};
use rexla_tensor::OutOfMemory;
use smallvec::SmallVec;
use std::ops::Range;

/// In bytes. Prefetching longer ones slows a matmul that does little but store its result.
const SHORT_STRETCH: usize = 1024;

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

impl Memory<'_> {
    #[inline]
    fn bytes(&mut self) -> &mut [u8] {
        match self {
            Memory::Owned(workspace) => workspace,
            Memory::Borrowed(memory) => memory,
        }
    }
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

    /// The same for `values` in stretches of `length` bytes, which are `stride` apart in the result.
    ///
    /// # Safety
    /// As for [`feed`](Self::feed).
    pub unsafe fn feed_apart(&mut self, first: usize, values: &[u8], [length, stride]: [usize; 2]) {
        let (bound, compiled) = (self.bound, self.bound.compiled);
        let unit = compiled.fed_bytes.expect("it is an epilogue");
        let (count, stretches) =
            (values.len() / length, (first..).step_by(stride).zip(values.chunks(length)));
        // The processor does not foresee stretches so far apart.
        let fetch_next = |first: usize| bound.prefetch(first + count * stride, length);
        let (height, width) = match compiled.sizes[..] {
            // SAFETY: passed on from the caller.
            _ if length == stride => return unsafe { self.feed(first, values) },
            [height, width] if width * unit == stride => (height, width),
            _ => {
                return stretches.for_each(|(first, own)| {
                    if length <= SHORT_STRETCH {
                        fetch_next(first);
                    }
                    // SAFETY: the same.
                    unsafe { self.feed(first, own) }
                });
            }
        };
        // Each is the same part of a row of the nest, so its loops along that are worked out once.
        let points = compiled.points(first, length, unit);
        let (top, left) = (points.start / width, points.start % width);
        let columns = left..left + points.len();
        assert!(compiled.operand_bytes.is_none() && count * length == values.len());
        assert!(top + count <= height && columns.end <= width);
        let mut loops: Ranges = compiled.loops.iter().map(|own| own.counts(&columns)).collect();
        let (scratch, frame) = self.memory.bytes().split_at_mut(compiled.scratch_bytes);
        self.buffers.push(scratch.as_mut_ptr());
        for (row, (first, values)) in (top..).zip(stretches) {
            for (own, range) in compiled.loops.iter().zip(&mut loops) {
                if own.position == 0 {
                    *range = own.counts(&(row..row + 1));
                }
            }
            fetch_next(first);
            self.buffers[compiled.inputs] = values.as_ptr().cast_mut().wrapping_sub(first);
            // SAFETY: as in `feed`.
            unsafe { compiled.routine.run_unchecked(&self.buffers, &loops, frame) }
        }
        self.end_run();
    }

    /// What it will read and write for these bytes of a matmul's result.
    #[inline]
    pub fn prefetch(&self, first: usize, bytes: usize) {
        self.bound.prefetch(first, bytes)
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
        let (scratch, frame) = self.memory.bytes().split_at_mut(compiled.scratch_bytes);
        self.buffers.push(scratch.as_mut_ptr());
        let mut run_box = |ranges: &[Range<usize>]| {
            let mut loops = Ranges::new();
            for own in &compiled.loops {
                loops.push(own.counts(&ranges[own.position]));
            }
            // SAFETY: passed on from the caller, and `bind` saw that the scratch memory is enough.
            unsafe { compiled.routine.run_unchecked(&self.buffers, &loops, frame) }
        };
        match groups {
            [([_], range)] => run_box(std::slice::from_ref(range)),
            _ => for_each_product(groups, &mut Ranges::new(), &mut |ranges| run_box(ranges)),
        }
        self.end_run();
    }

    #[inline]
    fn end_run(&mut self) {
        self.buffers.pop();
        // Its loops may have been left early, and nothing must take their results for whole.
        if self.bound.compiled.has_checkpoints {
            rexla_scheduler::checkpoint();
        }
    }
}
