//! Writes the loops over one axis: its segments, and in each the whole vectors and then the rest.

use super::emitter::{Binding, Emitter, Lanes, Stretch};
use crate::affine::{Axes, Axis};
use rexla_elementwise::Element;
use rexla_vector::{Bounds, Variable};
use smallvec::{SmallVec, smallvec};

/// Takes the accumulators, writes one iteration, and gives the next accumulators.
pub type WriteIteration<'b, 'a> = &'b mut dyn FnMut(&mut Emitter<'a>, Vec<Element>) -> Vec<Element>;

/// How to go along an axis.
#[derive(Clone, Copy)]
pub struct Walk {
    pub axis: Axis,
    /// The lanes of an iteration, if this axis fills them.
    pub step: Option<usize>,
    /// Those of the accumulators.
    pub carried_lanes: usize,
    /// A sum in lanes has an order, which segments would change.
    pub may_cut: bool,
    /// Whether doing an element twice is harmless.
    pub may_repeat: bool,
}

/// Iterations of `lanes` elements, `step` apart. Unless the axis fills the lanes, each element has a copy of
/// the body.
struct Iterations {
    first: usize,
    end: usize,
    step: usize,
    lanes: usize,
}

impl<'a> Emitter<'a> {
    pub fn walk(
        &mut self,
        walk: Walk,
        mut carried: Vec<Element>,
        body: WriteIteration<'_, 'a>,
    ) -> Vec<Element> {
        assert!(
            !self.open.contains(walk.axis),
            "a reduction runs before its axes are opened again"
        );
        for run in self.runs(walk) {
            carried = self.run(walk, &run, carried, body);
        }
        carried
    }

    fn runs(&self, Walk { axis, step, may_cut, may_repeat, .. }: Walk) -> Vec<Iterations> {
        let size = self.nest.size(axis);
        if step.is_none() && self.schedule.unrolled.contains(axis) {
            return (0..size)
                .map(|first| Iterations { first, end: first + 1, step: 1, lanes: 1 })
                .collect();
        }
        let cuts = if may_cut { &self.schedule.cuts[axis.0][..] } else { &[] };
        let (mut runs, step) = (Vec::new(), step.unwrap_or(self.schedule.jammed[axis.0]));
        for (&first, &end) in [0].iter().chain(cuts).zip(cuts.iter().chain([&size])) {
            if self.is_ragged(axis) {
                let mut steps: SmallVec<[usize; 3]> =
                    smallvec![step, step.min(self.schedule.ragged_step()), 1];
                steps.dedup();
                let fitting = steps.into_iter().filter(|&step| step <= end - first);
                runs.extend(fitting.map(|step| Iterations { first, end, step, lanes: step }));
                continue;
            }
            let rest = (end - first) % step;
            runs.extend((end - rest > first).then_some(Iterations {
                first,
                end: end - rest,
                step,
                lanes: step,
            }));
            // Part of a register is loaded and stored in pieces, so it goes back for a whole one.
            let whole = self.schedule.whole_registers(rest);
            let lanes = if may_repeat && whole <= end - first { whole } else { rest };
            runs.extend((rest > 0).then_some(Iterations {
                first: end - lanes,
                end,
                step: lanes,
                lanes,
            }));
        }
        runs
    }

    /// A matmul hands over stretches of any length, and a scatter's parts must not depend on the step.
    fn is_ragged(&self, axis: Axis) -> bool {
        (self.nest.cut.is_some() || self.nest.scatter_parts.is_some()) && self.given.contains(axis)
    }

    fn run(
        &mut self,
        walk: Walk,
        run: &Iterations,
        carried: Vec<Element>,
        body: WriteIteration<'_, 'a>,
    ) -> Vec<Element> {
        let (axis, limit) = (walk.axis, run.end - run.first - run.lanes + 1);
        let bounds = match self.given.contains(axis) {
            true => Some(Bounds::Given { number: self.stretch(axis, run), limit }),
            false => (limit > 1).then_some(Bounds::Fixed(0..limit)),
        };
        let written_lanes = if walk.step.is_some() { run.lanes } else { walk.carried_lanes };
        let needs_variables = bounds.is_some() || written_lanes < walk.carried_lanes;
        let variables = needs_variables.then(|| self.variables(&carried, walk.carried_lanes));

        let counter = bounds.map(|bounds| self.builder.begin_loop(bounds, run.step));
        if let Some(counter) =
            counter.filter(|_| !self.given.contains(axis) || self.is_ragged(axis))
        {
            self.checkpoint(axis, counter, run.step);
        }
        let (known, outer_lanes) = (self.facts.len(), self.lanes);
        self.open |= Axes::of(axis);
        if walk.step.is_some() {
            self.lanes = Some(Lanes { axis, count: run.lanes });
        }

        let before = match &variables {
            Some(variables) => self.read(&carried, variables),
            None => carried,
        };
        // A matmul's result is there only for the iterations that run, so its loads must stay in the loop.
        let varying = counter.filter(|_| limit > 1 || self.nest.is_fed);
        let copies = if walk.step.is_some() { 1 } else { run.lanes };
        let (mut after, mut positions) = (before, SmallVec::<[usize; 4]>::new());
        for copy in 0..copies {
            if copy > 0 {
                self.forget(known, Some(axis));
            }
            let (first, last) = (run.first + copy, run.end - copies + copy);
            self.bindings[axis.0] = Some(Binding { counter: varying, first, last });
            positions.push(self.builder.position());
            after = body(self, after);
        }
        if copies > 1 {
            self.builder.interleave(&positions);
        }
        if let Some(variables) = &variables {
            let values = after.iter().flat_map(|element| &element.values);
            for (&variable, &value) in variables.iter().zip(values) {
                self.builder.assign(variable, value, written_lanes);
            }
        }

        (self.bindings[axis.0], self.open, self.lanes) =
            (None, self.open - Axes::of(axis), outer_lanes);
        self.forget(known, counter.is_none().then_some(axis));
        if counter.is_some() {
            self.builder.end_loop();
        }
        match &variables {
            Some(variables) => self.read(&after, variables),
            None => after,
        }
    }

    fn stretch(&mut self, axis: Axis, &Iterations { first, end, step, .. }: &Iterations) -> usize {
        let stretch = Stretch { axis, first, end, step, is_ragged: self.is_ragged(axis) };
        self.stretches.iter().position(|&other| other == stretch).unwrap_or_else(|| {
            self.stretches.push(stretch);
            self.stretches.len() - 1
        })
    }

    fn variables(&mut self, initial: &[Element], lanes: usize) -> Vec<Variable> {
        let values = initial.iter().flat_map(|element| &element.values);
        values.map(|&value| self.builder.variable(value, lanes)).collect()
    }

    /// Elements of the types of `like`.
    fn read(&mut self, like: &[Element], variables: &[Variable]) -> Vec<Element> {
        let mut elements = like.to_vec();
        for (value, &variable) in
            elements.iter_mut().flat_map(|element| &mut element.values).zip(variables)
        {
            *value = self.builder.read(variable);
        }
        elements
    }
}
