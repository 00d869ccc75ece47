//! An optimised computation as a flat list of steps.
//!
//! Every array has a slot; tuples and reshapes are only names for slots. A step lists the slots
//! whose values die with it, which is how buffers come to be reused and updated in place.

mod in_place;
mod lookahead;
mod planner;
mod side_by_side;

pub use side_by_side::work_of;

use crate::FailedCheck;
use crate::kernel::Kernel;
use crate::registers::{Move, Registers};
use rexla_hlo::{Computation, Id, Op};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{ArrayShape, Literal};
use smallvec::SmallVec;

pub type Slot = usize;
pub type Slots = SmallVec<[Slot; 4]>;

#[derive(Debug, Default)]
pub struct Plan {
    /// These take the first slots.
    pub parameters: Vec<ArrayShape>,
    /// Of each of those, packed. A model's shapes take far longer to fetch.
    pub argument_bytes: Vec<usize>,
    /// Those that are not in `registers`.
    pub constants: Vec<(Slot, Literal)>,
    /// Of each slot.
    pub places: Vec<SlotLayout>,
    pub registers: Registers,
    pub steps: Vec<Step>,
    pub results: Vec<(Slot, ArrayShape)>,
    /// Nothing if there is a loop or a host call.
    pub work: Option<Work>,
    /// The [`imminent_work`](Self::imminent_work) at the start.
    pub first_work: Work,
    /// The greatest margin for slow values, among steps whose tasks are too few to make that harmless.
    pub task_margin: Work,
    /// All that a run could allocate or copy at once, if its arguments are aligned.
    pub footprint: usize,
    /// Whether a loop is one kernel, which hides the ops inside it from a profile.
    pub has_whole_loops: bool,
    /// Whether its arguments and constants are more than any cache holds.
    pub has_weights: bool,
    /// The instructions that have steps. One with regions comes before those inside it.
    pub origins: Vec<Origin>,
}

#[derive(Clone, Copy, Debug)]
pub struct SlotLayout {
    pub bytes: usize,
    /// Where a small array is, for the whole run. Later slots have later registers.
    pub register: Option<usize>,
    /// Whether the caller may come to keep what is written here.
    pub is_result: bool,
}

#[derive(Debug)]
pub struct Origin {
    /// The origin around this one, and which of its regions.
    pub within: Option<(usize, usize)>,
    pub id: Id,
    /// Runs once each time that the instruction does.
    pub first_step: usize,
}

impl Plan {
    /// What an origin computes, for an error: `exp, add giving f32[8] at net.ex:7`.
    pub fn describe(&self, entry: &Computation, origin: usize) -> String {
        let Origin { within, id, .. } = self.origins[origin];
        let instruction = &self.graph_of(entry, within)[id];
        let inside = instruction.regions.iter().flat_map(|body| body.instructions());
        let ops = inside
            .map(|(_, inner)| &inner.op)
            .filter(|op| !matches!(op, Op::Parameter { .. } | Op::Constant(_) | Op::Tuple));
        let mut names: Vec<&str> = Vec::new();
        for op in ops.chain(instruction.regions.is_empty().then_some(&instruction.op)) {
            names.extend(Some(op.name()).filter(|name| !names.contains(name)));
        }
        let place = instruction.location.iter().map(|location| format!(" at {location}"));
        format!("{} giving {}{}", names.join(", "), instruction.shape, String::from_iter(place))
    }

    fn graph_of<'a>(
        &self,
        entry: &'a Computation,
        within: Option<(usize, usize)>,
    ) -> &'a Computation {
        within.map_or(entry, |(outer, region)| {
            let Origin { within, id, .. } = self.origins[outer];
            &self.graph_of(entry, within)[id].regions[region]
        })
    }

    pub fn op_names(&self, entry: &Computation) -> Vec<String> {
        let mut scopes: Vec<(&Computation, String)> = Vec::new();
        for origin in &self.origins {
            scopes.push(origin.within.map_or((entry, String::new()), |(outer, region)| {
                let ((graph, scope), id) = (&scopes[outer], self.origins[outer].id);
                (&*graph[id].regions[region], scope.clone() + &graph.scope(id, region))
            }));
        }
        let scoped = scopes.into_iter().zip(&self.origins);
        scoped.map(|((graph, scope), origin)| scope + &graph.label(origin.id)).collect()
    }
}

#[derive(Debug)]
pub struct Step {
    pub origin: usize,
    pub action: Action,
    pub reads: Slots,
    pub writes: Slots,
    /// Emptied after reading and before writing.
    pub releases: Slots,
    pub work: Work,
    /// How many steps, from this one on, need nothing of each other.
    pub independent: usize,
    /// How many of those are quantised matmuls of the same rows, which can be one kernel.
    pub siblings: usize,
    pub upcoming: lookahead::Upcoming,
    /// The position of the next large step, if this one is large too, and that is a matmul.
    pub next_matmul: Option<usize>,
}

impl Step {
    #[inline]
    pub fn kernel(&self) -> Option<&Kernel> {
        if let Action::Compute(kernel) = &self.action { Some(kernel) } else { None }
    }
}

/// What a paused run asks of its caller.
#[derive(Clone, Debug, PartialEq)]
pub enum Service {
    Function(usize),
    /// Arrays of these shapes.
    Infeed(Vec<ArrayShape>),
    /// To take arrays of these shapes.
    Outfeed(Vec<ArrayShape>),
}

#[derive(Debug)]
pub enum Action {
    Compute(Kernel),
    /// Hands each value read to the slot written at the same position, all at once. Small values
    /// are moved instead.
    Transfer(Vec<Move>),
    /// Pauses, to give the caller the values read and take from it those to write.
    HostCall {
        service: Service,
        sent: Vec<ArrayShape>,
        returned: Vec<ArrayShape>,
    },
    /// Ends the run with this failure if the first value read is true.
    Assert(Box<FailedCheck>),
    Jump(usize),
    /// Jumps if the predicate that it reads is false.
    JumpUnless(usize),
    /// Jumps to the target that an s32 numbers, or else to the last.
    Switch(Vec<usize>),
}
