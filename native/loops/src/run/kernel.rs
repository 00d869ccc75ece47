//! A fusion that is ready to run.
#![allow(unsafe_code)]

use super::bound::{Bound, Compiled};
use super::boxes::{Group, Ranges};
use super::parts::{Partial, Parts};
use super::scatter::ScatterParts;
use super::worker::Worker;
use crate::emit;
use crate::nest::Nest;
use crate::schedule::Schedule;
use rexla_hlo::{Builder, Op};
use rexla_kernels::simd::prefetch_value;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Destination, OutOfMemory, Shape};
use rexla_vector::{Program, Target};
use smallvec::SmallVec;

#[derive(Debug)]
pub struct LoopKernel {
    compiled: Compiled,
    output_bytes: SmallVec<[usize; 2]>,
    work: Work,
    /// A task has a multiple of so many points of the shared axes.
    granule: usize,
    tile: Option<Vec<usize>>,
    /// With what reduces the parts of each result, if there are several.
    parts: Option<(Parts, Vec<LoopKernel>)>,
    scatter_parts: Option<ScatterParts>,
    is_cut: bool,
    has_rows: bool,
    updates_in_place: bool,
}

impl LoopKernel {
    pub fn new(nest: &Nest, target: Target) -> Self {
        let schedule = Schedule::new(nest, target);
        let compiled = Compiled::new(nest, &schedule);
        let points: usize = compiled.sizes.iter().product();
        let task = (points as f64 * parallel::TASK as f64 / schedule.work.max(1) as f64) as usize;
        let ends_in_lanes = schedule.given.last().is_some_and(|&at| schedule.vector.contains(at));
        let granule = if ends_in_lanes { 4 * schedule.step } else { 1 };
        // Lanes that each have much to do are shared a step at a time.
        let granule = if task < granule { granule.div_ceil(4) } else { granule };
        let parts = Parts::new(nest, &schedule).map(|parts| {
            let several = parts.outputs.iter().filter(|_| parts.count() > 1);
            let joins = several.map(|partial| Self::joining(&parts, partial, target)).collect();
            (parts, joins)
        });
        let has_rows = nest.is_fed && points < nest.arrays[nest.inputs - 1].count;
        let outputs = nest.arrays[nest.inputs..].iter();
        let updates_in_place = nest.updates_in_place();
        Self {
            compiled,
            output_bytes: outputs.map(|array| array.bytes()).collect(),
            work: schedule.work,
            granule,
            tile: schedule.tile,
            parts,
            scatter_parts: ScatterParts::new(nest),
            is_cut: nest.cut.is_some(),
            has_rows,
            updates_in_place,
        }
    }

    fn joining(parts: &Parts, partial: &Partial, target: Target) -> Self {
        let mut body = Builder::new("parts");
        let built = body
            .parameter(0, Shape::array(partial.dtype, &[parts.count(), parts.results]))
            .and_then(|all| {
                body.add(Op::Reduce { combiner: partial.combiner, axes: [0][..].into() }, &[all])
            })
            .and_then(|root| body.build(root));
        Self::new(&Nest::new(&built.expect("it reduces as the nest does")), target)
    }

    /// What a kernel of this nest runs, for people and tests.
    pub fn program(nest: &Nest, schedule: &Schedule) -> Program {
        emit::program(nest, schedule).0
    }

    pub fn work(&self) -> Work {
        self.work
    }

    /// What a run reads beside this and its buffers.
    pub fn prefetch(&self) {
        self.compiled.routine.prefetch();
        prefetch_value(&*self.compiled.sizes);
        prefetch_value(&*self.compiled.loops);
    }

    /// How many tasks it can be cut into.
    pub fn most_tasks(&self) -> usize {
        self.compiled.sizes.iter().product::<usize>().div_ceil(self.granule)
    }

    /// Whether it is an epilogue that must be fed whole rows.
    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    /// See [`Nest::updates_in_place`].
    pub fn updates_in_place(&self) -> bool {
        self.updates_in_place
    }

    /// For a matmul to run. What computes an operand takes no outputs here.
    #[inline]
    pub fn bind<'a>(&'a self, inputs: &[&'a [u8]], outputs: &'a mut [Destination]) -> Bound<'a> {
        self.compiled.bind(inputs, outputs)
    }

    /// Computes every element, on as many threads as pay off.
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        assert!(!self.is_cut, "it runs with its matmul");
        if self.updates_in_place {
            outputs[0].bytes();
        }
        match (&self.parts, &self.scatter_parts) {
            (Some((parts, joins)), _) => self.run_parts(parts, joins, inputs, outputs)?,
            (_, Some(parts)) => parts.run(&self.compiled, self.work, inputs, outputs[0].bytes())?,
            _ => self.run_tasks(inputs, outputs)?,
        }
        // SAFETY: every point has run.
        unsafe { self.finish(outputs) };
        Ok(())
    }

    /// Marks the outputs as written.
    ///
    /// # Safety
    /// Every point of the nest must have run on them.
    #[inline]
    pub unsafe fn finish(&self, outputs: &mut [Destination]) {
        for (output, &bytes) in outputs.iter_mut().zip(&self.output_bytes) {
            assert_eq!(output.size(), bytes, "an output has its array's size");
            // SAFETY: a trace takes a result only if its loops reach each of its elements.
            unsafe { output.assume_written() }
        }
    }

    fn run_tasks(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        let (bound, sizes) = (self.compiled.bind(inputs, outputs), &self.compiled.sizes[..]);
        if sizes.is_empty() {
            // SAFETY: `bind` checked the buffers, and there is no other worker.
            return bound.with_worker(|worker| unsafe { worker.run(&[]) });
        }
        if let Some(tile) = &self.tile {
            return self.run_tiles(&bound, tile);
        }
        let points: usize = sizes.iter().product();
        let task = parallel::even_task(self.work, points, self.granule);
        parallel::for_each_number(
            self.work,
            points.div_ceil(task),
            || bound.worker(),
            |worker, number| {
                let first = number * task;
                // SAFETY: `bind` checked the buffers. Each task has points of its own, and every store
                // has an element of its own for each point of the shared axes.
                unsafe { worker.run(&[(sizes, first..points.min(first + task))]) }
            },
        )
    }

    fn run_tiles(&self, bound: &Bound, tile: &[usize]) -> Result<(), OutOfMemory> {
        let axes = || self.compiled.sizes.iter().zip(tile);
        let count = axes().map(|(size, &own)| size.div_ceil(own)).product();
        let run = |worker: &mut Worker, mut number: usize| {
            let range = |(size, &own): (&'_ usize, &usize)| {
                let first = number % size.div_ceil(own) * own;
                number /= size.div_ceil(own);
                first..(first + own).min(*size)
            };
            let ranges: Ranges = axes().rev().map(range).collect();
            let groups: SmallVec<[Group; 4]> =
                self.compiled.sizes.chunks(1).zip(ranges.into_iter().rev()).collect();
            // SAFETY: as for the tasks above, since no two tiles share a point.
            unsafe { worker.run(&groups) }
        };
        parallel::for_each_number(self.work, count, || bound.worker(), run)
    }

    fn run_parts(
        &self,
        parts: &Parts,
        joins: &[Self],
        inputs: &[&[u8]],
        outputs: &mut [Destination],
    ) -> Result<(), OutOfMemory> {
        let joined = || parts.outputs.iter().zip(joins);
        let room = joined().map(|(partial, _)| {
            Workspace::take(parts.count() * parts.results * partial.dtype.width())
        });
        let mut partials: SmallVec<[Workspace; 2]> = room.collect::<Result<_, _>>()?;
        let mut written: SmallVec<[Destination; 4]> =
            outputs.iter_mut().map(Destination::reborrow).collect();
        for ((partial, _), room) in joined().zip(&mut partials) {
            written[partial.output] = Destination::from(&mut room[..]);
        }
        parts.run(&self.compiled, self.work, inputs, &mut written)?;
        drop(written);
        let mut joined = joined().zip(&partials);
        joined.try_for_each(|((partial, join), all)| {
            join.run(&[all], &mut [outputs[partial.output].reborrow()])
        })
    }
}
