//! A scheduled tile program.

use super::routine::Routine;
use super::{Binding, Level, Value, chain};
use crate::combine::RowFn;
use crate::machine_code::MachineCode;
use crate::map::MapFn;
use crate::parallel::{self, Work};
use rexla_tensor::{Layout, Literal, OutOfMemory};
use smallvec::SmallVec;

#[derive(Debug, Default)]
pub struct Program {
    pub(super) elements: usize,
    pub(super) row: usize,
    /// The most elements that run at once: a whole number of rows.
    pub(super) tile: usize,
    /// Tiles stop at multiples of this, so that strided inputs can be read in place.
    pub(super) boundary: Option<usize>,
    /// Indexed by value.
    pub(super) places: Vec<Place>,
    pub(super) workspace_bytes: usize,
    pub(super) inputs: Vec<Stream>,
    /// Inputs of one element, which only routines read.
    pub(super) scalars: Vec<Stream>,
    pub(super) outputs: Vec<Value>,
    pub(super) loads: Vec<Load>,
    pub(super) splats: Vec<(Value, Literal)>,
    pub(super) fed: Option<Value>,
    pub(super) tap: Option<Value>,
    pub(super) steps: Vec<Step>,
    /// Of the routines, if there are any.
    pub(super) code: Option<MachineCode>,
    /// Whether a step streams to an output.
    pub(super) streams: bool,
    pub(super) work: Work,
}

/// Where a value is kept, unless it is read or written in place.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub width: usize,
    pub level: Level,
    /// Its offset in the workspace.
    pub register: usize,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    Tile,
    /// Only chains or routines read it, so one element will do whenever it is uniform over the tile.
    TileOrElement,
    /// Only chains or routines read it, and it is always uniform.
    Element,
    /// It never outlives a block of its chain.
    Block,
}

/// A contiguous input.
#[derive(Debug)]
pub(super) struct Stream {
    pub value: Value,
    pub input: usize,
    pub offset: usize,
}

/// A strided input.
#[derive(Debug)]
pub(super) struct Load {
    pub value: Value,
    pub input: usize,
    pub layout: Layout,
    /// The elements repeat after this many, if they repeat at all.
    pub period: Option<usize>,
}

#[derive(Debug)]
pub(super) enum Step {
    Position(Value),
    Map { kernel: MapFn, operands: SmallVec<[Value; 3]>, result: Value },
    Chain { links: Vec<chain::Link>, width: usize, level: Level },
    Routine(Routine),
    Rows { kernel: RowFn, operand: Value, result: Value },
    Spread { operand: Value, result: Value },
}

impl Step {
    /// The links, if this is a chain over such values.
    pub fn chain_of(
        &mut self,
        its_width: usize,
        its_level: Level,
    ) -> Option<&mut Vec<chain::Link>> {
        match self {
            Step::Chain { links, width, level } if (*width, *level) == (its_width, its_level) => {
                Some(links)
            }
            _ => None,
        }
    }
}

impl Program {
    pub fn work(&self) -> Work {
        self.work
    }

    /// Whether the program must be run on whole rows.
    pub fn has_rows(&self) -> bool {
        self.row > 1
    }

    /// Computes every element, on as many threads as pay off.
    #[allow(unsafe_code)]
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        let binding = Binding::new(self, inputs, outputs);
        if self.work < parallel::WORTH_SHARING {
            // SAFETY: there is no other machine.
            return binding.with_machine(|machine| unsafe { machine.run(0, self.elements, &[]) });
        }
        let size = self.tile * parallel::items_per_task(self.work / self.elements * self.tile);
        let starts = (0..self.elements).step_by(size);
        parallel::for_each_with(
            self.work,
            starts,
            || binding.machine(),
            |machine, start| {
                // SAFETY: each task has a range of its own.
                unsafe { machine.run(start, size.min(self.elements - start), &[]) }
            },
        )
    }

    /// How many elements a value of `level` has among the first `elements`.
    #[inline]
    pub(super) fn count(&self, level: Level, elements: usize) -> usize {
        if level == Level::Row { elements / self.row } else { elements }
    }
}
