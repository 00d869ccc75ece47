//! Computations: arrays of instructions that refer to earlier ones by index.

use crate::Op;
use petgraph::visit::{Dfs, GraphBase, IntoNeighbors, VisitMap, Visitable};
use rexla_tensor::{ArrayShape, Literal, Shape};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::{fmt, iter::Copied, ops::Index, slice, sync::Arc};

/// An instruction's position in its computation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Operands = SmallVec<[Id; 4]>;

/// A computation that an instruction runs. It sees nothing but its parameters.
pub type Region = Arc<Computation>;

/// Where in the user's program an instruction came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        match (&self.file, &self.name) {
            (Some(file), Some(name)) => write!(f, "{file}{line} ({name})"),
            (Some(text), None) | (None, Some(text)) => write!(f, "{text}{line}"),
            (None, None) => write!(f, "?{line}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub operands: Operands,
    pub regions: Vec<Region>,
    pub shape: Shape,
    pub location: Option<Arc<Location>>,
}

impl Instruction {
    /// Panics on a tuple: ask only where the shape rules promise an array.
    pub fn array(&self) -> &ArrayShape {
        self.shape.as_array().expect("the shape rules promise an array")
    }

    pub fn has_effect(&self) -> bool {
        self.op.has_effect() || self.regions.iter().any(|region| region.has_effect)
    }

    pub fn literal(&self) -> Option<&Literal> {
        match &self.op {
            Op::Constant(literal) => Some(literal),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Computation {
    pub(crate) name: String,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) parameters: Vec<Id>,
    pub(crate) root: Id,
    /// Levels of regions below this one.
    pub(crate) depth: usize,
    pub(crate) size: usize,
    pub(crate) has_effect: bool,
}

impl Drop for Computation {
    fn drop(&mut self) {
        rexla_scheduler::drop_all(std::mem::take(&mut self.instructions));
    }
}

impl Computation {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a loop's body gives this element of its state back unchanged.
    pub fn hands_on(&self, index: usize) -> bool {
        let next = &self[self.root];
        next.op == Op::Tuple && {
            let element = &self[next.operands[index]];
            element.op == Op::GetTupleElement(index) && *element.operands == *self.parameters
        }
    }

    pub fn root(&self) -> Id {
        self.root
    }

    pub fn parameters(&self) -> &[Id] {
        &self.parameters
    }

    pub fn parameter_shapes(&self) -> impl ExactSizeIterator<Item = &Shape> {
        self.parameters.iter().map(|&id| &self[id].shape)
    }

    pub fn result_shape(&self) -> &Shape {
        &self[self.root].shape
    }

    /// Instructions here and in all regions, counted once for each use.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn has_effect(&self) -> bool {
        self.has_effect
    }

    /// Operands come before their users. A walk over a large graph passes the scheduler's checkpoints.
    pub fn instructions(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Id, &Instruction)> + ExactSizeIterator {
        const BETWEEN_CHECKPOINTS: usize = 256;
        self.instructions.iter().enumerate().map(|(position, instruction)| {
            if (position + 1).is_multiple_of(BETWEEN_CHECKPOINTS) {
                rexla_scheduler::checkpoint();
            }
            (Id(position as u32), instruction)
        })
    }

    /// Drops what neither the root nor an effect depends on. Parameters stay, since callers pass them.
    pub(crate) fn prune(&mut self) {
        let mut search = Dfs::new(&*self, self.root);
        search.stack.extend(self.instructions().filter(|(_, i)| i.has_effect()).map(|(id, _)| id));
        search.stack.extend(&self.parameters);
        while search.next(&*self).is_some() {
            rexla_scheduler::tick();
        }
        let Reached(live) = search.discovered;

        let numbers = live.iter().scan(0, |next, &live| {
            *next += u32::from(live);
            Some(Id(next.wrapping_sub(1)))
        });
        let renumbered: Vec<Id> = numbers.collect();
        let mut live = live.into_iter();
        let renumber = |id: &mut Id| *id = renumbered[id.index()];
        self.instructions.retain_mut(|instruction| {
            rexla_scheduler::tick();
            instruction.operands.iter_mut().for_each(renumber);
            live.next() == Some(true)
        });
        self.instructions.shrink_to_fit();
        self.parameters.iter_mut().chain([&mut self.root]).for_each(renumber);
    }
}

impl Index<Id> for Computation {
    type Output = Instruction;

    fn index(&self, id: Id) -> &Instruction {
        &self.instructions[id.index()]
    }
}

// To petgraph, a computation is a graph whose edges lead from users to operands.

impl GraphBase for Computation {
    type NodeId = Id;
    type EdgeId = (Id, Id);
}

impl<'a> IntoNeighbors for &'a Computation {
    type Neighbors = Copied<slice::Iter<'a, Id>>;

    fn neighbors(self, id: Id) -> Self::Neighbors {
        self[id].operands.iter().copied()
    }
}

pub struct Reached(Vec<bool>);

impl VisitMap<Id> for Reached {
    fn visit(&mut self, id: Id) -> bool {
        !std::mem::replace(&mut self.0[id.index()], true)
    }

    fn is_visited(&self, id: &Id) -> bool {
        self.0[id.index()]
    }

    fn unvisit(&mut self, id: Id) -> bool {
        std::mem::replace(&mut self.0[id.index()], false)
    }
}

impl Visitable for Computation {
    type Map = Reached;

    fn visit_map(&self) -> Reached {
        Reached(vec![false; self.instructions.len()])
    }

    fn reset_map(&self, map: &mut Reached) {
        *map = self.visit_map();
    }
}
