//! What a trace has found so far: which elements of which instructions its loops want.

use super::position::Position;
use super::space::Space;
use crate::affine::{Affine, Axes};
use crate::reduction::ReductionShape;
use rexla_hlo::Id;
use smallvec::SmallVec;

/// An instruction at a position. Until it is visited, it is read from memory.
#[derive(Clone, Debug)]
pub struct Demand {
    pub id: Id,
    pub position: Position,
    pub source: Source,
}

/// Where a demand gets its value. The numbers are those of other demands.
#[derive(Clone, Debug)]
pub enum Source {
    Memory,
    /// Computed by the instruction from nothing, or by the matmul around the nest.
    Own,
    Same(usize),
    Elementwise(SmallVec<[usize; 3]>),
    /// The first of the pieces for which an index is below a limit, and else the last demand.
    Pieces(Vec<Piece>, usize),
    /// By its number among the reductions, with the demands for its operands.
    Reduction(usize, SmallVec<[usize; 2]>),
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub index: Affine,
    pub limit: isize,
    pub demand: usize,
}

/// The loops of a reduction or a scan.
#[derive(Clone, Debug)]
pub struct ReductionLoops {
    pub shape: ReductionShape,
    /// Those around it.
    pub kept: Axes,
    pub reduced: Axes,
}

/// Something that the nest writes.
#[derive(Clone, Debug)]
pub struct Written {
    pub id: Id,
    pub demand: usize,
    pub position: Position,
}

/// All that a visit can change beside the demands, so that one that fails can be undone.
#[derive(Clone, Debug, Default)]
pub struct Loops {
    pub space: Space,
    pub reductions: Vec<ReductionLoops>,
    /// Every element of the root, or of its operand if it reduces.
    pub elements: Option<Position>,
    /// The axes along which the nest is cut into pieces that run apart, if that is settled: by the
    /// blocks of a matmul, or the parts of a reduction. All results and reductions vary with them.
    pub cut: Option<Axes>,
    /// A scatter's axes over its indices, which must be taken in order.
    pub ordered: Axes,
    /// So many of the first starts are a scatter's.
    pub scattered: usize,
}
