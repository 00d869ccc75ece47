//! Lays out the steps of a computation and of its regions, and finds where each value dies.
//!
//! A region owns the slots that it writes, and those handed over to it; it releases each after
//! its last use. Loops and conditionals first transfer their operands to slots of their own, so
//! an operand that dies there is held by nothing else, and can be updated in place.

use super::{Action, Origin, Plan, Service, Slot, SlotLayout, Slots, Step, in_place, side_by_side};
use crate::FailedCheck;
use crate::kernel::{Kernel, SharedKernels, WholeLoop, changing_leaves};
use crate::order;
use crate::registers::Move;
use crate::weights;
use rexla_hlo::{Computation, Fusion, Id, Instruction, Op};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{ArrayShape, DType, Shape};

/// What a step costs beside its kernel.
const STEP_WORK: Work = 5_000;

/// Arrays up to this size live in registers.
const SMALL_BYTES: usize = 64;
/// So do larger ones where there is a loop, which then allocates nothing. Registers are never
/// reused, so the size falls as the computation grows.
const SMALL_BYTES_WITH_LOOP: usize = 4096;
const REGISTER_BUDGET: usize = 256 << 10;

fn small_bytes(computation: &Computation) -> usize {
    match computation.instructions().any(|(_, instruction)| instruction.op == Op::While) {
        true => (REGISTER_BUDGET / computation.size()).clamp(SMALL_BYTES, SMALL_BYTES_WITH_LOOP),
        false => SMALL_BYTES,
    }
}

impl Plan {
    /// A plan that `is_timed` has a step for every op.
    pub fn new(computation: &Computation, is_timed: bool) -> Self {
        let mut planner =
            Planner { small_bytes: small_bytes(computation), is_timed, ..Planner::default() };
        planner.plan.work = Some(0);
        let mut shapes: Vec<&Shape> = computation.parameter_shapes().collect();
        for (_, packed) in computation.instructions().filter(|(_, own)| own.op == Op::Pack) {
            let Op::Parameter { index, .. } = computation[packed.operands[0]].op else {
                unreachable!("only arguments stay packed")
            };
            shapes[index] = &packed.shape;
        }
        let arguments: Vec<Slots> = shapes.iter().map(|shape| planner.slots_for(shape)).collect();
        planner.plan.parameters = shapes.into_iter().flat_map(Shape::leaves).cloned().collect();
        planner.plan.has_weights = weights::are_in(computation, &planner.plan.parameters);
        planner.kernels = SharedKernels::new(planner.plan.has_weights);

        let mut owned = Vec::new();
        let results = planner.region(computation, None, &arguments, &mut owned);
        results.iter().for_each(|&slot| planner.plan.places[slot].is_result = true);
        owned.retain(|&slot| !planner.plan.places[slot].is_result);
        planner.release(owned);

        let mut plan = planner.plan;
        let shapes = computation.result_shape().leaves();
        plan.results = results.into_iter().zip(shapes.into_iter().cloned()).collect();
        plan.argument_bytes = plan.parameters.iter().map(ArrayShape::packed_bytes).collect();
        plan.mark_results();
        in_place::share_slots(&mut plan);
        side_by_side::mark_independent(&mut plan);
        super::lookahead::mark_upcoming(&mut plan);
        plan.first_work = plan.imminent_work(0);
        crate::early_packing::mark_next_matmuls(&mut plan);
        plan.footprint = plan.measure_footprint();
        plan
    }

    fn measure_footprint(&self) -> usize {
        let written =
            self.steps.iter().flat_map(|step| &step.writes).map(|&slot| self.places[slot]);
        let buffers = written.filter(|place| place.register.is_none()).map(|place| place.bytes);
        let unpacked = self.parameters.iter().filter(|shape| shape.dtype.is_sub_byte());
        // A result or a value for the host may be a copy.
        let sent = self.steps.iter().flat_map(|step| match &step.action {
            Action::HostCall { sent, .. } => &sent[..],
            _ => &[],
        });
        let copied = unpacked.chain(sent).chain(self.results.iter().map(|(_, shape)| shape));
        let tables = self.registers.bytes().len() + self.places.len() * size_of::<SlotLayout>();
        buffers.chain(copied.map(ArrayShape::bytes)).fold(tables, usize::saturating_add)
    }

    /// A result that comes out of a loop or an update starts in memory that the caller can keep.
    fn mark_results(&mut self) {
        for step in self.steps.iter().rev() {
            let handed_on = match &step.action {
                Action::Transfer(_) => &step.reads[..],
                Action::Compute(kernel) => &step.reads[..kernel.updated()],
                _ => &[],
            };
            for (&from, &to) in handed_on.iter().zip(&step.writes) {
                self.places[from].is_result |= self.places[to].is_result;
            }
        }
    }
}

#[derive(Default)]
struct Planner {
    plan: Plan,
    kernels: SharedKernels,
    small_bytes: usize,
    is_timed: bool,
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
            0 if self.plan.has_weights => order::small_ones_first(graph, order::growth_last(graph)),
            0 => order::growth_last(graph),
            _ => order::updates_last(graph),
        };
        let order = order::siblings_together(graph, order);
        let mut slots = vec![Slots::new(); order.len()];
        // For each tuple, where the slots of its elements start.
        let mut element_starts: Vec<Vec<usize>> = vec![Vec::new(); graph.instructions().len()];
        for id in order {
            rexla_scheduler::tick();
            let instruction = &graph[id];
            let of = |id: &Id| &slots[id.index()];
            let operands = || instruction.operands.iter().flat_map(of).copied().collect::<Slots>();
            let result = match &instruction.op {
                Op::Parameter { index, .. } => arguments[*index].clone(),
                Op::Constant(literal) => {
                    let slots = self.slots_for(&instruction.shape);
                    match self.plan.places[slots[0]].register {
                        Some(offset) => self.plan.registers.bytes_mut()[offset..]
                            [..literal.bytes().len()]
                            .copy_from_slice(literal.bytes()),
                        None => self.plan.constants.push((slots[0], literal.clone())),
                    }
                    slots
                }
                Op::Tuple | Op::Reshape(_) | Op::Pack | Op::AfterAll => operands(),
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
        rexla_scheduler::checkpoint();
        let results = self.slots_for(&instruction.shape);
        let kernel = self.kernels.kernel(graph, instruction);
        let index = self.push(Action::Compute(kernel), operands, &results);
        let margin = crate::kernel::margin(instruction);
        self.add_work(index, margin);
        if matches!(instruction.op, Op::Fusion(Fusion::Matmul | Fusion::Attention)) {
            self.plan.task_margin = self.plan.task_margin.max(margin);
        }
        results.iter().for_each(|&slot| self.last_use[slot] = index);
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
        let written = self.new_slots(returned.iter().map(ArrayShape::bytes));
        self.push(Action::HostCall { service, sent, returned }, reads, &written);
        self.mark_use(&written);
        written
    }

    fn while_loop(&mut self, instruction: &Instruction, initial: &[Slot]) -> Slots {
        self.plan.work = None;
        if !self.is_timed
            && let Some(whole) = WholeLoop::new(instruction)
        {
            return self.whole_loop(instruction, whole, initial);
        }
        self.loops += 1;
        let state = self.slots_for(&instruction.shape);
        let top = self.transfer(initial, &state) + 1;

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
        self.transfer(&from, &changed);
        self.release(owned.into_iter().chain(changed));
        self.push(Action::Jump(top), &[], &[]);

        self.loops -= 1;
        let exit = self.mark_use(&state);
        self.plan.steps[test].action = Action::JumpUnless(exit);
        state
    }

    /// Calls the loop's kernel until it is done. Those of its slots that do not change come first,
    /// as a kernel's inputs do.
    fn whole_loop(
        &mut self,
        instruction: &Instruction,
        whole: WholeLoop,
        initial: &[Slot],
    ) -> Slots {
        self.plan.has_whole_loops = true;
        let changes = changing_leaves(&instruction.regions[1]);
        let mut state = Slots::from_slice(initial);
        let [fixed, mut changed] = [false, true].map(|wanted| -> Slots {
            let slots = state.iter_mut().zip(&changes).filter(|(_, changes)| **changes == wanted);
            let renew = |(slot, _): (&mut Slot, _)| {
                *slot = self.new_slots([self.plan.places[*slot].bytes])[0];
                *slot
            };
            slots.map(renew).collect()
        });
        let (reads, goes_on) = ([&*changed, &fixed].concat(), self.new_slots([1]));
        changed.extend_from_slice(&goes_on);
        self.transfer(initial, &state);
        let top = self.push(Action::Compute(Kernel::WholeLoop(Box::new(whole))), &reads, &changed);
        self.push(Action::JumpUnless(top + 3), &goes_on, &[]);
        self.push(Action::Jump(top), &[], &[]);
        self.mark_use(&state);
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
        let sizes: Vec<usize> = distinct.iter().map(|&slot| self.plan.places[slot].bytes).collect();
        let handed = self.new_slots(sizes);
        self.transfer(&distinct, &handed);

        let results = self.slots_for(&instruction.shape);
        let mut arguments =
            operands[1..].iter().map(|slot| handed[distinct.partition_point(|x| x < slot)]);
        let (test, mut entries, mut exits) =
            (self.push(Action::Jump(0), &operands[..1], &[]), Vec::new(), Vec::new());
        for (branch, &operand) in instruction.operands[1..].iter().enumerate() {
            entries.push(self.plan.steps.len());
            self.mark_use(&handed);
            let argument = arguments.by_ref().take(graph[operand].shape.leaves().len()).collect();
            let mut owned = handed.to_vec();
            let given = self.inner(instruction, branch, &argument, &mut owned);
            self.transfer(&given, &results);
            self.release(owned);
            exits.push(self.push(Action::Jump(0), &[], &[]));
        }

        self.plan.steps[test].action = match graph[instruction.operands[0]].array().dtype {
            DType::Pred => Action::JumpUnless(entries[1]),
            _ => Action::Switch(entries),
        };
        let end = self.mark_use(&results);
        exits.into_iter().for_each(|exit| self.plan.steps[exit].action = Action::Jump(end));
        results
    }

    fn transfer(&mut self, from: &[Slot], to: &[Slot]) -> usize {
        let (mut moves, mut reads, mut writes) = (Vec::new(), Slots::new(), Slots::new());
        for (&from, &to) in from.iter().zip(to) {
            let [source, SlotLayout { register, bytes, .. }] =
                [from, to].map(|slot| self.plan.places[slot]);
            match register.zip(source.register) {
                Some((to, from)) => {
                    moves.extend((bytes > 0).then_some(Move { from: from..from + bytes, to }))
                }
                None => {
                    reads.push(from);
                    writes.push(to);
                }
            }
        }
        let moves = self.plan.registers.together(moves);
        self.push(Action::Transfer(moves), &reads, &writes)
    }

    /// Adds a step that does nothing, where any of `slots` that nothing else uses can die.
    fn mark_use(&mut self, slots: &[Slot]) -> usize {
        let index = self.transfer(&[], &[]);
        slots.iter().for_each(|&slot| self.last_use[slot] = index);
        index
    }

    fn push(&mut self, action: Action, reads: &[Slot], writes: &[Slot]) -> usize {
        let index = self.plan.steps.len();
        reads.iter().for_each(|&slot| self.last_use[slot] = index);
        let work = match &action {
            Action::Compute(kernel) => kernel.work().saturating_add(STEP_WORK),
            _ => (reads.len() + 1) * STEP_WORK / 10,
        };
        let writes = writes.into();
        let (reads, releases) = (reads.into(), Slots::new());
        let (origin, independent) = (self.origin, 0);
        self.plan.steps.push(Step {
            origin,
            action,
            reads,
            writes,
            releases,
            work: 0,
            independent,
            siblings: 0,
            upcoming: Box::default(),
            next_matmul: None,
        });
        self.add_work(index, work);
        index
    }

    fn add_work(&mut self, step: usize, work: Work) {
        self.plan.steps[step].work = self.plan.steps[step].work.saturating_add(work);
        self.plan.work = self.plan.work.map(|total| total.saturating_add(work));
    }

    fn release(&mut self, slots: impl IntoIterator<Item = Slot>) {
        for slot in slots.into_iter().filter(|&slot| self.plan.places[slot].register.is_none()) {
            self.plan.steps[self.last_use[slot]].releases.push(slot);
        }
    }

    fn slots_for(&mut self, shape: &Shape) -> Slots {
        self.new_slots(shape.leaves().into_iter().map(ArrayShape::bytes))
    }

    fn new_slots(&mut self, sizes: impl IntoIterator<Item = usize>) -> Slots {
        let first = self.plan.places.len();
        for bytes in sizes {
            let register = (bytes <= self.small_bytes).then(|| self.plan.registers.allocate(bytes));
            self.plan.places.push(SlotLayout { bytes, register, is_result: false });
        }
        self.last_use.resize(self.plan.places.len(), 0);
        (first..self.plan.places.len()).collect()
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
