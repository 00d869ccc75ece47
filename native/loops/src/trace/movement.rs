//! Positions, taken back through the ops that move elements.

use super::demands::{Piece, Source};
use super::position::{Indices, Placement, Position};
use super::refusal::Refusal;
use super::tracer::Trace;
use crate::affine::{Affine, Axes};
use rexla_hlo::{Computation, Id, Instruction, Op, Padding};
use smallvec::smallvec;

/// Each piece has loops of its own, so more of them are copied instead.
const MOST_PIECES: usize = 48;
/// A reduction up to this long is unrolled, which settles its tests.
const SHORT_REDUCTION: usize = 16;

/// Whether a canonical instruction can be in a loop nest.
pub fn is_fusible(graph: &Computation, instruction: &Instruction) -> bool {
    let is_small = || fits_32_bits(graph, instruction);
    match &instruction.op {
        Op::Iota { .. } | Op::Reduce { .. } | Op::ArgReduce(_) | Op::Fold(_) => true,
        Op::Scan { .. } | Op::ScanWith(_) => true,
        Op::Concatenate(_) => instruction.operands.len() <= MOST_PIECES && is_small(),
        Op::Pad(padding) => {
            let is_plain = |p: &Padding| p.interior == 0 && p.low.unsigned_abs() < 1 << 30;
            padding.iter().all(is_plain) && is_small()
        }
        Op::DynamicSlice(_) | Op::DynamicUpdateSlice => is_small(),
        Op::Gather(axes) => !axes.start_index_map.is_empty() && is_small(),
        Op::Scatter { axes, .. } => !axes.scatter_dims_to_operand_dims.is_empty() && is_small(),
        op => op.is_elementwise() || op.is_view() || op.is_matmul(),
    }
}

/// Starts and the tests of pieces are computed in 32-bit lanes.
pub(super) fn fits_32_bits(graph: &Computation, instruction: &Instruction) -> bool {
    let operands = instruction.operands.iter().map(|&id| &graph[id].shape);
    let mut arrays = operands.chain([&instruction.shape]).filter_map(|shape| shape.as_array());
    arrays.all(|array| array.count() < 1 << 30)
}

impl Trace {
    /// Where a view, pad, concatenation, dynamic slice or gather gets the element at `position`.
    pub(super) fn moved(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        position: &Position,
    ) -> Result<Source, Refusal> {
        let (operands, dims) = (&instruction.operands, &instruction.array().dims);
        let source = &graph[operands[0]].array().dims;
        let placement = match &instruction.op {
            Op::Reshape(_) => return Ok(Source::Same(self.demand(operands[0], position.clone()))),
            Op::Pad(padding) => return self.padded(graph, instruction, padding, position),
            &Op::Concatenate(axis) => return self.joined(graph, instruction, axis, position),
            Op::DynamicSlice(_) => {
                Placement::shifted(self.scalar_starts(&operands[1..], source, dims))
            }
            Op::Gather(axes) => {
                let indexed = &axes.start_index_map;
                self.windows_at(operands[1], indexed, source, dims, position, false)?
            }
            view => Placement::of_view(view, source),
        };
        let inside = position.through(dims, placement, source, &mut self.loops.space)?;
        Ok(Source::Same(self.demand(operands[0], inside)))
    }

    /// The origin of a window of `sizes` in an array of `dims`.
    pub(super) fn scalar_starts(
        &mut self,
        starts: &[Id],
        dims: &[usize],
        sizes: &[usize],
    ) -> Indices {
        let start = |axis: usize| match dims[axis] - sizes[axis] {
            0 => Affine::default(),
            last => self.start(starts[axis], Position::new(&[], smallvec![], Axes::NONE), last),
        };
        (0..dims.len()).map(start).collect()
    }

    /// Places `windows`, which are `[count, sizes..]`, in an array of `dims`, each at its row of
    /// `indices`. A scatter `reads_all` of a row, to drop the windows that are out of range.
    pub(super) fn windows_at(
        &mut self,
        indices: Id,
        indexed: &[usize],
        dims: &[usize],
        windows: &[usize],
        position: &Position,
        reads_all: bool,
    ) -> Result<Placement, Refusal> {
        let (count, sizes) = (windows[0], &windows[1..]);
        let row =
            position.regrouped(&[count, sizes.iter().product()], &mut self.loops.space)?.remove(0);
        let mut placement = Placement::shifted(smallvec![Affine::default(); dims.len()]);
        placement.moves.insert(0, None);
        for (column, &axis) in indexed.iter().enumerate() {
            let last = dims[axis] - sizes[axis];
            if last > 0 || reads_all {
                let at = smallvec![row.clone(), Affine::constant(column as isize)];
                let at =
                    Position { dims: smallvec![count, indexed.len()], indices: at, ..*position };
                placement.origin[axis] = self.start(indices, at, last);
            }
        }
        Ok(placement)
    }

    fn padded(
        &mut self,
        graph: &Computation,
        pad: &Instruction,
        padding: &[Padding],
        position: &Position,
    ) -> Result<Source, Refusal> {
        let (dims, source) = (&pad.array().dims, graph[pad.operands[0]].array());
        let origin = padding.iter().map(|padding| Affine::constant(-padding.low)).collect();
        let placement = Placement::shifted(origin);
        let mut inside = position.through(dims, placement, &source.dims, &mut self.loops.space)?;
        let (demand, mut pieces) = (self.demand_scalar(pad.operands[1]), Vec::new());
        for (axis, padding) in padding.iter().enumerate().filter(|(_, p)| p.low > 0 || p.high > 0) {
            let (index, size) = (inside.indices[axis].clone(), source.dims[axis] as isize);
            self.check_piece(&index)?;
            if padding.high > 0 {
                pieces.push(Piece { index: index.clone() * -1, limit: 1 - size, demand });
            }
            if padding.low > 0 {
                pieces.push(Piece { index, limit: 0, demand });
            }
        }
        let share = (source.count() as f64 / pad.array().count() as f64).min(1.0);
        inside.share = Some(position.share.unwrap_or(1.0) * share);
        Ok(Source::Pieces(pieces, self.demand(pad.operands[0], inside)))
    }

    fn joined(
        &mut self,
        graph: &Computation,
        concatenation: &Instruction,
        axis: usize,
        position: &Position,
    ) -> Result<Source, Refusal> {
        let dims = &concatenation.array().dims;
        let mut around =
            [dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()];
        let indices = position.regrouped(&around, &mut self.loops.space)?;
        self.check_piece(&indices[1])?;
        let [least, greatest] = self.loops.space.extremes(&indices[1]);
        let (mut pieces, mut end) = (Vec::new(), 0);
        for (number, &operand) in concatenation.operands.iter().enumerate() {
            around[1] = graph[operand].array().dims[axis];
            let start = end;
            end += around[1] as isize;
            // Outside the whole concatenation, any piece will do.
            let is_needed = pieces.is_empty() && number + 1 == concatenation.operands.len();
            let wanted = (greatest + 1).min(end as i128) - least.max(start as i128);
            if wanted > 0 || is_needed {
                let mut inside =
                    Position { dims: around[..].into(), indices: indices.clone(), ..*position };
                inside.indices[1].constant -= start;
                if wanted <= greatest - least {
                    let share = wanted.max(0) as f64 / (greatest + 1 - least) as f64;
                    inside.share = Some(position.share.unwrap_or(1.0) * share);
                }
                let demand = self.demand(operand, inside);
                pieces.push(Piece { index: indices[1].clone(), limit: end, demand });
            }
        }
        let last = pieces.pop().expect("there is a piece").demand;
        Ok(Source::Pieces(pieces, last))
    }

    /// A loop is cut where its pieces meet, but that of a sum cannot be.
    fn check_piece(&self, index: &Affine) -> Result<(), Refusal> {
        let space = &self.loops.space;
        let axes = space.axes_of(index);
        let reduced = self.loops.reductions.iter().fold(Axes::NONE, |all, own| all | own.reduced);
        let is_reduced =
            space.current_axes(reduced).includes(axes) && space.count(axes) > SHORT_REDUCTION;
        match is_reduced || space.rigid.meets(axes) {
            true => Err(Refusal::PiecesInReduction),
            false => Ok(()),
        }
    }
}
