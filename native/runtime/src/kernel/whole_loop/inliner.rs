//! Writes the regions of a loop into its program, or gives up.

use crate::order::updates_last;
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{BinaryOp, Computation, Fusion, Id, Instruction, Op};
use rexla_loops::{Base, Held, Nest, Schedule};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{ArrayShape, DType, Literal, Scalar};
use rexla_vector::{Access, Bounds, Buffer, Builder, Target, Variable};

/// Past this, a step's own cost is nothing beside its work, and threads begin to pay.
const MOST_WORK: Work = 300_000;
const MOST_OPERATIONS: usize = 6_000;
/// A plan hands larger arrays on without copying them.
const MOST_COPIED_BYTES: usize = 16 << 10;
const COPIED_LANES: usize = 32;

pub struct Inliner<'a> {
    pub builder: Builder,
    pub target: Target,
    /// The arrays among the constants, in the order of their buffers, and the first of those.
    pub constants: &'a [Literal],
    pub first_constant: usize,
    pub first_output: usize,
    pub scratch: Buffer,
    pub scratch_bytes: usize,
    /// Of one iteration.
    pub work: Work,
    pub copied_bytes: usize,
    /// The arrays that nests have written, each with the length of the rows that it was stored in.
    pub rows: Vec<(Base, usize)>,
}

/// Something that can be assigned to.
pub enum Assignable {
    Variables(DType, Vec<Variable>),
    Memory(Base),
}

impl Inliner<'_> {
    /// `arguments` are the arrays of the region's one parameter. It may overwrite those in memory
    /// that are not `shared`. With `is_next_state`, each result would best be where its argument is.
    pub fn region(
        &mut self,
        graph: &Computation,
        arguments: &[Held],
        shared: &[Held],
        is_next_state: bool,
    ) -> Option<Vec<Held>> {
        let homes = if is_next_state { homes(graph, arguments) } else { Vec::new() };
        let mut values: Vec<Vec<Held>> = vec![Vec::new(); graph.instructions().len()];
        let mut users = vec![0; values.len()];
        let operands = graph.instructions().flat_map(|(_, instruction)| &instruction.operands);
        operands.chain([&graph.root()]).for_each(|operand| users[operand.index()] += 1);

        for id in updates_last(graph) {
            let instruction = &graph[id];
            instruction.operands.iter().for_each(|operand| users[operand.index()] -= 1);
            let operands: Vec<Held> =
                instruction.operands.iter().flat_map(|id| &values[id.index()]).cloned().collect();
            let still_needed = || -> Vec<Held> {
                let live = values.iter().zip(&users).filter(|(_, users)| **users > 0);
                live.flat_map(|(held, _)| held).chain(shared).cloned().collect()
            };
            values[id.index()] = match &instruction.op {
                Op::Parameter { .. } => arguments.to_vec(),
                Op::Constant(literal) => vec![self.constant(literal)],
                Op::Tuple | Op::Reshape(_) => operands,
                &Op::GetTupleElement(index) => {
                    let elements = graph[instruction.operands[0]].shape.elements();
                    let start = elements[..index].iter().map(|shape| shape.leaves().len()).sum();
                    operands[start..][..elements[index].leaves().len()].to_vec()
                }
                Op::Fusion(Fusion::Loop) => {
                    let home = homes.iter().find(|(own, _)| *own == id).map(|(_, home)| home);
                    self.fusion(instruction, operands, home, &still_needed)?
                }
                Op::Conditional => {
                    self.conditional(graph, instruction, &operands, &still_needed())?
                }
                _ => return None,
            };
        }
        Some(values.swap_remove(graph.root().index()))
    }

    fn constant(&mut self, literal: &Literal) -> Held {
        match self.constants.iter().position(|other| other == literal) {
            Some(number) => {
                Held::Memory(Base { buffer: Buffer(self.first_constant + number), offset: 0 })
            }
            None => Held::Scalar(Some(elementwise::constant(
                &mut self.builder,
                literal.shape().dtype,
                literal.bytes(),
            ))),
        }
    }

    fn fusion(
        &mut self,
        fusion: &Instruction,
        mut arrays: Vec<Held>,
        home: Option<&Held>,
        still_needed: &dyn Fn() -> Vec<Held>,
    ) -> Option<Vec<Held>> {
        let nest = Nest::new(&fusion.regions[0]);
        let (schedule, results) = (Schedule::inlined(&nest, self.target), fusion.shape.leaves());
        self.work = self.work.saturating_add(schedule.work());
        if self.work > MOST_WORK
            || self.builder.size() + schedule.size() > MOST_OPERATIONS
            || nest.has_parts()
        {
            return None;
        }

        let first_result = arrays.len() - usize::from(nest.updates_in_place());
        let first_output = self.first_output;
        let is_free = |array: &Held, inputs: &[Held]| {
            matches!(array, Held::Memory(place) if place.buffer.0 >= first_output)
                && !inputs.contains(array)
                && !still_needed().contains(array)
        };
        if nest.updates_in_place() {
            let mut old = arrays.remove(0);
            if !is_free(&old, &arrays) {
                let copy = self.allocate(results[0].bytes());
                self.assign(&Assignable::Memory(copy), &old, results[0])?;
                old = Held::Memory(copy);
            }
            arrays.push(old);
        } else if let Some(home) = home.filter(|home| is_free(home, &arrays)) {
            arrays.push(home.clone());
        } else {
            for result in &results {
                arrays.push(match result.count() {
                    1 => Held::Scalar(None),
                    _ => Held::Memory(self.allocate(result.bytes())),
                });
            }
        }
        arrays.push(Held::Memory(self.allocate(schedule.scratch_bytes())));
        rexla_loops::inline(&nest, &schedule, &mut self.builder, &mut arrays);
        if let Held::Memory(place) = arrays[first_result] {
            self.rows.push((place, schedule.stored_row(&nest)));
        }
        let written = arrays.drain(first_result..).zip(results);
        Some(written.map(|(held, shape)| self.in_registers(held, shape)).collect())
    }

    fn conditional(
        &mut self,
        graph: &Computation,
        conditional: &Instruction,
        operands: &[Held],
        shared: &[Held],
    ) -> Option<Vec<Held>> {
        let shapes = conditional.shape.leaves();
        let destination = |shape: &&ArrayShape| match shape.count() {
            1 => {
                let zero = elementwise::scalar(&mut self.builder, shape.dtype, Scalar::Int(0));
                self.variables(zero)
            }
            _ => Assignable::Memory(self.allocate(shape.bytes())),
        };
        let results: Vec<Assignable> = shapes.iter().map(destination).collect();
        let (Held::Scalar(Some(selector)), mut rest) = (&operands[0], &operands[1..]) else {
            return None;
        };
        let mut split = |id: &Id| {
            rest.split_off(..graph[*id].shape.leaves().len()).expect("each has its arrays")
        };
        let branches: Vec<_> = conditional
            .regions
            .iter()
            .map(|region| &**region)
            .zip(conditional.operands[1..].iter().map(&mut split))
            .collect();
        self.branches(
            &Choice { selector, branches: &branches, results: &results, shapes: &shapes, shared },
            0,
        )?;
        Some(results.iter().map(|result| self.read(result)).collect())
    }

    /// The branches from `number` on, of which the last takes whatever the others do not.
    fn branches(&mut self, choice: &Choice, number: usize) -> Option<()> {
        let take = |inliner: &mut Self| {
            let (region, arguments) = choice.branches[number];
            let given = inliner.region(region, arguments, choice.shared, false)?;
            let mut assignments = choice.results.iter().zip(&given).zip(choice.shapes);
            assignments.try_for_each(|((to, from), shape)| inliner.assign(to, from, shape))
        };
        if number + 1 == choice.branches.len() {
            return take(self);
        }
        let mut test = choice.selector.clone();
        if test.dtype != DType::Pred {
            let wanted =
                elementwise::scalar(&mut self.builder, test.dtype, Scalar::Int(number as i128));
            test = elementwise::apply(
                &mut self.builder,
                &Op::Binary(BinaryOp::Equal),
                &[test, wanted],
            );
        }
        let (test, mut outcome) = (test.settled(&mut self.builder).values[0], Some(()));
        Builder::branch_within(
            self,
            |inliner| &mut inliner.builder,
            test,
            |inliner, holds| {
                outcome = outcome.and_then(|()| {
                    if holds { take(inliner) } else { inliner.branches(choice, number + 1) }
                });
            },
        );
        outcome
    }

    pub fn allocate(&mut self, bytes: usize) -> Base {
        let offset = self.scratch_bytes;
        self.scratch_bytes += bytes.next_multiple_of(64);
        Base { buffer: self.scratch, offset }
    }

    /// Loads an array of one element.
    pub fn in_registers(&mut self, held: Held, shape: &ArrayShape) -> Held {
        match held {
            Held::Memory(Base { buffer, offset }) if shape.count() == 1 => {
                let access = Access::at(buffer, offset as isize);
                Held::Scalar(Some(elementwise::load(&mut self.builder, shape.dtype, &access)))
            }
            other => other,
        }
    }

    pub fn variables(&mut self, initial: Element) -> Assignable {
        let initial = initial.settled(&mut self.builder);
        Assignable::Variables(
            initial.dtype,
            initial.values.iter().map(|&value| self.builder.variable(value, 1)).collect(),
        )
    }

    pub fn read(&mut self, destination: &Assignable) -> Held {
        match destination {
            Assignable::Memory(place) => Held::Memory(*place),
            Assignable::Variables(dtype, variables) => {
                let values =
                    variables.iter().map(|&variable| self.builder.read(variable)).collect();
                Held::Scalar(Some(Element { dtype: *dtype, values }))
            }
        }
    }

    pub fn assign(&mut self, to: &Assignable, from: &Held, shape: &ArrayShape) -> Option<()> {
        match (to, from) {
            (Assignable::Variables(_, variables), Held::Scalar(Some(element))) => {
                let values = element.clone().settled(&mut self.builder).values;
                variables
                    .iter()
                    .zip(values)
                    .for_each(|(&variable, value)| self.builder.assign(variable, value, 1));
            }
            (Assignable::Memory(to), Held::Scalar(Some(element))) => {
                elementwise::store(
                    &mut self.builder,
                    element,
                    &Access::at(to.buffer, to.offset as isize),
                    false,
                );
            }
            (Assignable::Memory(to), Held::Memory(from)) if to == from => {}
            (&Assignable::Memory(to), &Held::Memory(from)) => {
                self.copied_bytes = self.copied_bytes.saturating_add(shape.bytes());
                (self.copied_bytes <= MOST_COPIED_BYTES).then(|| self.copy([from, to], shape))?;
            }
            _ => unreachable!("only arrays of one element are in registers"),
        }
        Some(())
    }

    /// A load that spans two fresh stores waits for both, so a tiny array is copied as it was written.
    fn copy(&mut self, places: [Base; 2], shape: &ArrayShape) {
        let written = self.rows.iter().rfind(|(place, _)| *place == places[0]);
        let row = written.map(|&(_, row)| row).filter(|_| shape.count() <= COPIED_LANES);
        let step = row.unwrap_or(COPIED_LANES);
        let (width, rest) = (shape.dtype.width() as isize, shape.count() % step);
        let whole = shape.count() - rest;
        for (range, lanes) in [(0..whole, step), (whole..shape.count(), rest)] {
            if range.is_empty() {
                continue;
            }
            let counter = (range.len() > lanes)
                .then(|| self.builder.begin_loop(Bounds::Fixed(0..range.len()), lanes));
            let [from, to] = places.map(|Base { buffer, offset }| Access {
                counters: counter.map(|counter| (counter, width)).into_iter().collect(),
                lanes,
                stride: width,
                ..Access::at(buffer, offset as isize + range.start as isize * width)
            });
            let element = elementwise::load(&mut self.builder, shape.dtype, &from);
            elementwise::store(&mut self.builder, &element, &to, false);
            if counter.is_some() {
                self.builder.end_loop();
            }
        }
        self.work += shape.bytes() / 2;
    }
}

/// Each array of a loop's next state, with where the last one is.
fn homes(body: &Computation, state: &[Held]) -> Vec<(Id, Held)> {
    let root = &body[body.root()];
    let is_flat =
        root.op == Op::Tuple && root.operands.iter().all(|&id| body[id].shape.as_array().is_some());
    let source =
        |&id: &Id| if let Op::Reshape(_) = body[id].op { body[id].operands[0] } else { id };
    root.operands.iter().filter(|_| is_flat).map(source).zip(state.iter().cloned()).collect()
}

struct Choice<'a> {
    selector: &'a Element,
    /// Each with its arguments.
    branches: &'a [(&'a Computation, &'a [Held])],
    results: &'a [Assignable],
    shapes: &'a [&'a ArrayShape],
    shared: &'a [Held],
}
