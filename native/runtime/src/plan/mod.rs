//! An optimised computation as a flat list of steps.
//!
//! Every array has a slot; tuples and reshapes are only names for slots. A step lists the slots
//! whose values die with it, which is how buffers come to be reused and updated in place.

mod order;
mod planner;

use crate::FailedCheck;
use crate::kernel::Kernel;
use rexla_hlo::{Computation, Id};
use rexla_kernels::parallel::Work;
use rexla_tensor::{ArrayShape, DType, Literal};
use smallvec::SmallVec;

pub type Slot = usize;
pub type Slots = SmallVec<[Slot; 4]>;

#[derive(Debug, Default)]
pub struct Plan {
    /// These take the first slots.
    pub parameters: Vec<ArrayShape>,
    pub constants: Vec<(Slot, Literal)>,
    pub slots: usize,
    pub steps: Vec<Step>,
    pub results: Vec<(Slot, ArrayShape)>,
    /// Nothing if there is a loop or a host call.
    pub work: Option<Work>,
    /// The instructions that have steps. One with regions comes before those inside it.
    pub origins: Vec<Origin>,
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
    /// For error messages.
    pub name: &'static str,
    pub origin: usize,
    pub action: Action,
    pub reads: Slots,
    pub writes: SmallVec<[Written; 1]>,
    /// Emptied after reading and before writing.
    pub releases: Slots,
    pub work: Work,
}

#[derive(Debug)]
pub struct Written {
    pub slot: Slot,
    pub bytes: usize,
    /// Whether the caller will keep it.
    pub is_result: bool,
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
    /// Hands each value read to the slot written at the same position, all at once.
    Transfer,
    /// Pauses, to give the caller the values read and take from it those to write.
    HostCall {
        service: Service,
        sent: Vec<ArrayShape>,
        returned: Vec<ArrayShape>,
    },
    /// Ends the run with this failure if the first value read is true.
    Assert(Box<FailedCheck>),
    Jump(usize),
    /// Jumps to the target that a scalar numbers, or to the last if it numbers none.
    Branch {
        dtype: DType,
        targets: Vec<usize>,
    },
}
