//! The instructions that will be one fusion.

use super::facts::{self, Facts};
use rexla_hlo::{Computation, Id, Op};
use rexla_loops::{Order, ReductionShape, Refusal, Role, Trace};

/// Bounds the time to compile a fusion, and the depth of its recursion.
const MOST_MEMBERS: usize = 384;
/// A long sum of whole arrays, as in the gradient of many row reads, is taken a few at a time.
const MOST_HELD: usize = 12;
/// Beside a larger group, a sibling would leave no room for what it reads.
const MOST_BEFORE_SIBLING: usize = 96;
/// An op that costs more is better run in vectors first, if the group takes one element at a time.
const CHEAP: usize = 6;
const LONG_SERIAL_LOOP: usize = 256;
const MANY_ROWS: usize = 512;
const FEW_RESULTS: usize = 4;
const WORTH_THREADS: usize = 1 << 16;
/// Of each element.
const MOST_TRANSPOSED_READS: f64 = 8.0;
const MOST_PADDED_READS: f64 = 27.0;
const SMALLEST_COPIED: usize = 64;

pub struct Group {
    /// It runs where this member stood, which is its last.
    pub root: Id,
    /// The last first.
    pub members: Vec<Id>,
    pub results: Vec<Id>,
    pub trace: Trace,
    is_serial: bool,
    /// Whether one of its reductions leaves threads nothing to share.
    is_unshared: bool,
    /// How many arrays other kernels must have made for it, and be holding all at once.
    held: usize,
}

impl Group {
    pub fn new(graph: &Computation, root: Id) -> Self {
        let mut trace = Trace::default();
        trace.visit(graph, root, Role::Result).expect("anything fusible can be a root");
        let is_serial = match (&graph[root].op, ReductionShape::of(graph, root)) {
            (Op::Scatter { .. }, _) => {
                let updates = graph[graph[root].operands[2]].array();
                updates.count() == updates.dims[0] && updates.count() >= LONG_SERIAL_LOOP
            }
            (_, Some(shape)) => {
                shape.order == Order::Sequential
                    && shape.results() == 1
                    && shape.length() >= LONG_SERIAL_LOOP
            }
            _ => false,
        };
        let is_unshared = is_unshared(graph, root);
        Self {
            root,
            members: vec![root],
            results: vec![root],
            trace,
            is_serial,
            is_unshared,
            held: 0,
        }
    }

    /// Whether it writes into its root's first operand.
    pub fn updates(&self, graph: &Computation) -> bool {
        matches!(graph[self.root].op, Op::DynamicUpdateSlice | Op::Scatter { .. })
    }

    pub fn takes_siblings(&self) -> bool {
        self.members.len() <= MOST_BEFORE_SIBLING && !self.trace.has_matmul()
    }

    pub fn admit(
        &mut self,
        graph: &Computation,
        facts: &Facts,
        id: Id,
        role: Role,
    ) -> Result<(), Refusal> {
        let instruction = &graph[id];
        let is_held = |&&operand: &&Id| {
            let op = &graph[operand].op;
            let is_made =
                op.is_matmul() || matches!(op, Op::DynamicUpdateSlice | Op::Scatter { .. });
            is_made && graph[operand].shape == instruction.shape && !self.trace.wants(operand)
        };
        let held = self.held + instruction.operands.iter().filter(is_held).count();
        if self.members.len() == MOST_MEMBERS || held > MOST_HELD {
            return Err(Refusal::Full);
        } else if self.updates(graph) && role == Role::Result {
            return Err(Refusal::NotCovered);
        } else if self.updates(graph) && instruction.op.is_matmul() {
            return Err(Refusal::NotEpilogue);
        } else if self.is_serial
            && instruction.op.is_elementwise()
            && facts::cost(graph, instruction) > CHEAP
        {
            return Err(Refusal::Serial);
        } else if self.would_lose_its_lanes(graph, id) {
            return Err(Refusal::TakesLanes);
        } else if self.is_unshared
            && ReductionShape::of(graph, id).is_some_and(|own| {
                own.results() >= FEW_RESULTS && own.results() * own.length() >= WORTH_THREADS
            })
        {
            return Err(Refusal::Unshared);
        } else if self.would_delay_a_read(graph, facts, id) {
            return Err(Refusal::ReadsUpdated);
        } else if self.trace.wants(id) && self.is_better_copied(graph, id) {
            return Err(Refusal::BetterCopied);
        }
        self.trace.visit(graph, id, role)?;
        self.held = held;
        self.is_unshared |= is_unshared(graph, id);
        self.members.push(id);
        self.results.extend((role == Role::Result).then_some(id));
        Ok(())
    }

    /// A sum along rows has the lanes, so whatever follows it in the fusion runs on one element at a
    /// time. That pays if the rows are long, or are read again.
    fn would_lose_its_lanes(&self, graph: &Computation, id: Id) -> bool {
        let is_of_short_rows = |sum: &ReductionShape| {
            sum.order == Order::Lanes
                && sum.length() < LONG_SERIAL_LOOP
                && sum.results() >= MANY_ROWS
        };
        let Some(sum) = ReductionShape::of(graph, id).filter(is_of_short_rows) else {
            return false;
        };
        let computing = self.members.iter().map(|&own| &graph[own]);
        let computing = computing.filter(|own| own.op.is_elementwise());
        let work = computing
            .clone()
            .map(|own| facts::cost(graph, own).saturating_mul(own.array().count()));
        computing.clone().all(|own| own.array().count() <= sum.results())
            && !self.members.iter().any(|&own| {
                ReductionShape::of(graph, own).is_some_and(|other| other.length() == sum.length())
            })
            && work.fold(0, usize::saturating_add) / sum.results() > 2 * CHEAP
    }

    /// A transpose is read a lane at a time. So are pieces, if no loop can be cut where they meet.
    fn is_better_copied(&mut self, graph: &Computation, id: Id) -> bool {
        let most = match &graph[id].op {
            Op::Transpose(order) if order.last() != Some(&(order.len() - 1)) => {
                MOST_TRANSPOSED_READS
            }
            Op::Pad(_) | Op::Concatenate(_) if self.trace.is_indexed(id) => 0.5,
            Op::Pad(_) => MOST_PADDED_READS,
            _ => return false,
        };
        graph[id].array().count() >= SMALLEST_COPIED && self.trace.repeats(graph, id) > most
    }

    /// An array that is read after its update must be copied. Taking a small part first is cheaper.
    fn would_delay_a_read(&self, graph: &Computation, facts: &Facts, id: Id) -> bool {
        let instruction = &graph[id];
        let takes_a_part =
            matches!(instruction.op, Op::Slice { .. } | Op::DynamicSlice(_) | Op::Gather(_));
        takes_a_part && {
            let array = facts::before_reshape(graph, instruction.operands[0]);
            facts.updated_at[array.index()].is_some_and(|update| update <= self.root)
                && instruction.array().count() < graph[array].array().count() / 4
        }
    }
}

fn is_unshared(graph: &Computation, id: Id) -> bool {
    ReductionShape::of(graph, id)
        .is_some_and(|shape| shape.part.is_none() && shape.results() < FEW_RESULTS)
}
