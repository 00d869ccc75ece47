//! Lays out the steps of a computation and of its regions, and finds where each value dies.
//!
//! A region owns the slots that it writes, and those handed over to it; it releases each after
//! its last use. Loops and conditionals first transfer their operands to slots of their own, so
//! an operand that dies there is held by nothing else, and can be updated in place.

use super::{Action, Origin, Plan, Service, Slot, Slots, Step, Written, order};
use crate::FailedCheck;
use crate::kernel::Kernel;
use rexla_hlo::{Computation, Id, Instruction, Op};
use rexla_kernels::parallel::Work;
use rexla_tensor::{ArrayShape, DType, Shape};

/// What a step costs beside its kernel.
const STEP_WORK: Work = 5_000;

impl Plan {
    pub fn new(computation: &Computation) -> Self {
        let mut planner = Planner::default();
        planner.plan.work = Some(0);
        let arguments: Vec<Slots> =
            computation.parameter_shapes().map(|shape| planner.slots_for(shape)).collect();
        planner.plan.parameters =
            computation.parameter_shapes().flat_map(Shape::leaves).cloned().collect();

        let mut owned = Vec::new();
        let results = planner.region(computation, None, &arguments, &mut owned);
        let mut is_result = vec![false; planner.plan.slots];
        results.iter().for_each(|&slot| is_result[slot] = true);
        planner.release(owned.into_iter().filter(|&slot| !is_result[slot]));

        let mut plan = planner.plan;
        for written in plan.steps.iter_mut().flat_map(|step| &mut step.writes) {
            written.is_result = is_result[written.slot];
        }
        let shapes = computation.result_shape().leaves();
        plan.results = results.into_iter().zip(shapes.into_iter().cloned()).collect();
        // An argument or a result may have to be copied on its way.
        let ends = plan
            .parameters
            .iter()
            .filter(|shape| shape.dtype.is_sub_byte())
            .chain(plan.results.iter().map(|(_, shape)| shape));
        plan.work =
            plan.work.map(|work| ends.fold(work, |work, shape| work.saturating_add(shape.bytes())));
        plan
    }
}

#[derive(Default)]
struct Planner {
    plan: Plan,
    /// For each slot, the latest step so far that reads it, or else the first that could.
    last_use: Vec<usize>,
    /// How many loops are around the region being planned.
    loops: usize,
    /// What the steps being added belong to.
    origin: usize,
}

impl Planner {
    /// Adds a computation's steps, lists the slots that they write in `owned`, and gives the
    /// slots of its result.
    fn region(
        &mut self,
        graph: &Computation,
        within: Option<(usize, usize)>,
        arguments: &[Slots],
        owned: &mut Vec<Slot>,
    ) -> Slots {
        // Elsewhere a copy happens once, and is not worth the longer lives that reordering gives.
        let order = match self.loops {
            0 => graph.instructions().map(|(id, _)| id).collect(),
            _ => order::updates_last(graph),
        };
        let mut slots = vec![Slots::new(); order.len()];
        // For each tuple, where the slots of its elements start.
        let mut element_starts: Vec<Vec<usize>> = vec![Vec::new(); graph.instructions().len()];
        for id in order {
            let instruction = &graph[id];
            let of = |id: &Id| &slots[id.index()];
            let operands = || instruction.operands.iter().flat_map(of).copied().collect::<Slots>();
            let result = match &instruction.op {
                Op::Parameter { index, .. } => arguments[*index].clone(),
                Op::Constant(literal) => {
                    let slots = self.slots_for(&instruction.shape);
                    self.plan.constants.push((slots[0], literal.clone()));
                    slots
                }
                Op::Tuple | Op::Reshape(_) | Op::AfterAll => operands(),
                Op::GetTupleElement(index) => {
                    let tuple = instruction.operands[0];
                    let starts = &mut element_starts[tuple.index()];
                    if starts.is_empty() {
                        *starts = starts_of_elements(&graph[tuple].shape);
                    }
                    Slots::from_slice(&of(&tuple)[starts[*index]..starts[index + 1]])
                }
                Op::HostCall(call) => {
                    self.begin(within, id);
                    let mut results = operands();
                    let (reads, sent) =
                        (&results[call.passed..], &instruction.operands[call.passed..]);
                    let returned = call.id.map_or(Slots::new(), |id| {
                        let sent = sent.iter().map(|&id| graph[id].array().clone()).collect();
                        self.pause(Service::Function(id), reads, sent, call.returned.clone())
                    });
                    owned.extend(&returned);
                    results.truncate(call.passed);
                    results.extend(returned);
                    results
                }
                op => {
                    self.begin(within, id);
                    let written = match op {
                        Op::While => self.while_loop(instruction, &operands()),
                        Op::Conditional => self.conditional(graph, instruction, &operands()),
                        Op::Infeed(shape) => {
                            self.pause(Service::Infeed(arrays(shape)), &[], vec![], arrays(shape))
                        }
                        Op::Outfeed => {
                            let sent = arrays(&graph[instruction.operands[0]].shape);
                            self.pause(Service::Outfeed(sent.clone()), &operands(), sent, vec![])
                        }
                        Op::Assert(assertion) => {
                            let (assertion, location) =
                                ((**assertion).clone(), instruction.location.clone());
                            let failure = Box::new(FailedCheck { assertion, location, got: None });
                            self.push(Action::Assert(failure), &operands(), &[]);
                            Slots::new()
                        }
                        _ => self.compute(graph, instruction, &operands()),
                    };
                    owned.extend(&written);
                    written
                }
            };
            slots[id.index()] = result;
        }
        slots.swap_remove(graph.root().index())
    }

    fn begin(&mut self, within: Option<(usize, usize)>, id: Id) {
        self.origin = self.plan.origins.len();
        self.plan.origins.push(Origin { within, id, first_step: self.plan.steps.len() });
    }

    /// Plans a region of the instruction whose steps are being added.
    fn inner(
        &mut self,
        instruction: &Instruction,
        region: usize,
        argument: &Slots,
        owned: &mut Vec<Slot>,
    ) -> Slots {
        let (outer, arguments) = (self.origin, std::slice::from_ref(argument));
        let result =
            self.region(&instruction.regions[region], Some((outer, region)), arguments, owned);
        self.origin = outer;
        result
    }

    fn compute(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        operands: &[Slot],
    ) -> Slots {
        let (kernel, results) =
            (Kernel::new(graph, instruction), self.slots_for(&instruction.shape));
        let index = self.push(Action::Compute(kernel), operands, &results);
        let step = &mut self.plan.steps[index];
        step.name = instruction.op.name();
        results.iter().for_each(|&slot| self.last_use[slot] = index);
        for (written, shape) in step.writes.iter_mut().zip(instruction.shape.leaves()) {
            written.bytes = shape.bytes();
        }
        results
    }

    fn pause(
        &mut self,
        service: Service,
        reads: &[Slot],
        sent: Vec<ArrayShape>,
        returned: Vec<ArrayShape>,
    ) -> Slots {
        self.plan.work = None;
        let written = self.new_slots(returned.len());
        self.push(Action::HostCall { service, sent, returned }, reads, &written);
        self.mark_use(&written);
        written
    }

    fn while_loop(&mut self, instruction: &Instruction, initial: &[Slot]) -> Slots {
        self.plan.work = None;
        self.loops += 1;
        let state = self.slots_for(&instruction.shape);
        let top = self.push(Action::Transfer, initial, &state) + 1;

        let mut owned = Vec::new();
        let pred = self.inner(instruction, 0, &state, &mut owned);
        let test = self.push(Action::Jump(0), &pred, &[]);
        self.release(owned);

        // The test's releases happen on the way out too, so the body needs an entry of its own.
        self.mark_use(&state);
        let mut owned = Vec::new();
        let next = self.inner(instruction, 1, &state, &mut owned);
        let changes = next.into_iter().zip(state.iter().copied()).filter(|(from, to)| from != to);
        let (from, changed): (Slots, Slots) = changes.unzip();
        self.push(Action::Transfer, &from, &changed);
        self.release(owned.into_iter().chain(changed));
        self.push(Action::Jump(top), &[], &[]);

        self.loops -= 1;
        let exit = self.mark_use(&state);
        self.plan.steps[test].action =
            Action::Branch { dtype: DType::Pred, targets: vec![exit, test + 1] };
        state
    }

    fn conditional(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        operands: &[Slot],
    ) -> Slots {
        // Branches often take the same values, which must not count as sharing them.
        let mut distinct = operands[1..].to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let handed = self.new_slots(distinct.len());
        self.push(Action::Transfer, &distinct, &handed);
        let choice = self.push(Action::Jump(0), &operands[..1], &[]);

        let results = self.slots_for(&instruction.shape);
        let mut arguments =
            operands[1..].iter().map(|slot| handed[distinct.partition_point(|x| x < slot)]);
        let (mut targets, mut exits) = (Vec::new(), Vec::new());
        for (branch, &operand) in instruction.operands[1..].iter().enumerate() {
            targets.push(self.mark_use(&handed));
            let argument = arguments.by_ref().take(graph[operand].shape.leaves().len()).collect();
            let mut owned = handed.to_vec();
            let given = self.inner(instruction, branch, &argument, &mut owned);
            self.push(Action::Transfer, &given, &results);
            self.release(owned);
            exits.push(self.push(Action::Jump(0), &[], &[]));
        }

        let end = self.mark_use(&results);
        exits.into_iter().for_each(|exit| self.plan.steps[exit].action = Action::Jump(end));
        let dtype = graph[instruction.operands[0]].array().dtype;
        if dtype == DType::Pred {
            targets.reverse();
        }
        self.plan.steps[choice].action = Action::Branch { dtype, targets };
        results
    }

    /// Adds a step that does nothing, where any of `slots` that nothing else uses can die.
    fn mark_use(&mut self, slots: &[Slot]) -> usize {
        let index = self.push(Action::Transfer, &[], &[]);
        slots.iter().for_each(|&slot| self.last_use[slot] = index);
        index
    }

    fn push(&mut self, action: Action, reads: &[Slot], writes: &[Slot]) -> usize {
        let index = self.plan.steps.len();
        reads.iter().for_each(|&slot| self.last_use[slot] = index);
        let own =
            if let Action::Compute(kernel) = &action { kernel.work() } else { reads.len() * 200 };
        let work = own.saturating_add(STEP_WORK);
        self.plan.work = self.plan.work.map(|total| total.saturating_add(work));
        let writes =
            writes.iter().map(|&slot| Written { slot, bytes: 0, is_result: false }).collect();
        let (name, reads, releases) = ("control flow", reads.into(), Slots::new());
        self.plan.steps.push(Step {
            name,
            origin: self.origin,
            action,
            reads,
            writes,
            releases,
            work,
        });
        index
    }

    fn release(&mut self, slots: impl IntoIterator<Item = Slot>) {
        slots.into_iter().for_each(|slot| self.plan.steps[self.last_use[slot]].releases.push(slot));
    }

    fn slots_for(&mut self, shape: &Shape) -> Slots {
        self.new_slots(shape.leaves().len())
    }

    fn new_slots(&mut self, count: usize) -> Slots {
        self.plan.slots += count;
        self.last_use.resize(self.plan.slots, 0);
        (self.plan.slots - count..self.plan.slots).collect()
    }
}

fn arrays(shape: &Shape) -> Vec<ArrayShape> {
    shape.leaves().into_iter().cloned().collect()
}

/// Where each element's arrays start among a tuple's, and then where they end.
fn starts_of_elements(tuple: &Shape) -> Vec<usize> {
    let Shape::Tuple(elements) = tuple else { unreachable!("only tuples have elements") };
    let ends = elements.iter().scan(0, |end, element| {
        *end += element.leaves().len();
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}
