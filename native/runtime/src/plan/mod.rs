//! An optimised computation as a flat list of steps.
//!
//! Every array has a slot; tuples and reshapes are only names for slots. A step lists the slots
//! whose values die with it, which is how buffers come to be reused and updated in place.

mod order;
mod planner;

use crate::kernel::Kernel;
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
}

#[derive(Debug)]
pub struct Step {
    /// For error messages.
    pub name: &'static str,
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
    Jump(usize),
    /// Jumps to the target that a scalar numbers, or to the last if it numbers none.
    Branch {
        dtype: DType,
        targets: Vec<usize>,
    },
}
