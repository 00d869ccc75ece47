//! Gives reductions and scans their loops.
//!
//! A reduction runs inside the loops that its result varies with, which must come first. Where the
//! loops after those have just its length, as in a softmax, it takes them for its own. What it
//! shares with its readers is then one value at one position, and is computed once.

use super::demands::{ReductionLoops, Source};
use super::position::Position;
use super::refusal::Refusal;
use super::tracer::Trace;
use crate::affine::{Affine, Axes};
use crate::reduction::{Order, ReductionShape};
use rexla_hlo::{Instruction, Op};
use smallvec::{SmallVec, smallvec};

const MOST_REDUCTIONS: usize = 24;
/// Fewer results than this cannot keep threads apart.
pub(super) const FEW: usize = 16;
/// Up to this many elements, one thread does it all.
pub(super) const SMALL: usize = 1 << 14;

impl Trace {
    /// Takes a reduction at `position`. Gives the position of its operands too.
    pub(super) fn reduced(
        &mut self,
        instruction: &Instruction,
        shape: &ReductionShape,
        position: &Position,
    ) -> Result<(Source, Position), Refusal> {
        let space = &mut self.loops.space;
        let mut indices = position.regrouped(&[shape.outer, shape.inner], space)?;
        let (kept, context) = (position.axes(space), space.current_axes(position.context));
        let is_inside_lanes = self.loops.reductions.iter().any(|outer| {
            outer.shape.order == Order::Lanes
                && kept.meets(outer.reduced)
                && shape.order == Order::Lanes
        });
        let is_whole = self.loops.cut.is_none_or(|cut| kept.includes(space.current_axes(cut)));
        if space.enclosing(kept, context) != kept
            || is_inside_lanes
            || !is_whole && shape.part.is_none()
        {
            return Err(Refusal::LoopOrder);
        }
        if self.loops.reductions.len() == MOST_REDUCTIONS {
            return Err(Refusal::Full);
        }

        let twins =
            self.loops.reductions.iter().filter(|other| space.current_axes(other.kept) == kept);
        let known: SmallVec<[Axes; 4]> =
            [context - kept].into_iter().chain(twins.map(|twin| twin.reduced)).collect();
        let reused =
            known.iter().find_map(|&axes| self.attempt(|trace| trace.reuse(axes, shape)).ok());
        let space = &mut self.loops.space;
        let index = match reused {
            Some(index) => index,
            // Every task would repeat it.
            None if space.count(kept) < FEW && space.count(context - kept) > SMALL => {
                return Err(Refusal::Recomputed);
            }
            None if shape.order == Order::Lanes => {
                let mut index = Affine::default();
                for &size in &shape.reduced {
                    index = index * size as isize + &space.add_axis(size)?;
                }
                space.rigid |= space.axes_of(&index);
                index
            }
            None => space.add_axis(shape.length())?,
        };
        let reduced = space.axes_of(&index);
        indices.insert(1, index);
        let dims = smallvec![shape.outer, shape.length(), shape.inner];
        let inside = Position { dims, indices, context: kept | reduced, share: position.share };
        let loops = ReductionLoops { shape: shape.clone(), kept, reduced };
        Ok((self.with_operands(instruction, loops, &inside), inside))
    }

    /// An index over `axes`, if a reduction can run on them.
    fn reuse(&mut self, axes: Axes, shape: &ReductionShape) -> Result<Affine, Refusal> {
        let space = &mut self.loops.space;
        if space.count(axes) != shape.length() {
            return Err(Refusal::Misaligned);
        }
        let index = space.flat(axes);
        if shape.order == Order::Lanes {
            Position::new(&[shape.length()], smallvec![index.clone()], axes)
                .regrouped(&shape.reduced, space)?;
            if space.in_order(axes).count() != shape.reduced.len() {
                return Err(Refusal::Misaligned);
            }
            space.rigid |= space.current_axes(axes);
        }
        Ok(index)
    }

    /// Starts a nest with a scan, whose own axis is the innermost. Gives the result's position.
    pub(super) fn scanned(
        &mut self,
        instruction: &Instruction,
        shape: &ReductionShape,
    ) -> Result<(Source, Position), Refusal> {
        let space = &mut self.loops.space;
        let [outer, inner] = [space.add_axis(shape.outer)?, space.add_axis(shape.inner)?];
        let (kept, index) =
            (space.axes_of(&outer) | space.axes_of(&inner), space.add_axis(shape.length())?);
        let (reduced, dims) = (space.axes_of(&index), [shape.outer, shape.length(), shape.inner]);
        space.rigid |= reduced;
        let position = Position::new(&dims, smallvec![outer, index, inner], kept | reduced);
        let loops = ReductionLoops { shape: shape.clone(), kept, reduced };
        Ok((self.with_operands(instruction, loops, &position), position))
    }

    fn with_operands(
        &mut self,
        instruction: &Instruction,
        loops: ReductionLoops,
        at: &Position,
    ) -> Source {
        let has_initial = matches!(instruction.op, Op::Fold(_) | Op::ScanWith(_));
        let arrays = if has_initial { instruction.operands.len() / 2 } else { 1 };
        let demand = |(number, &operand)| match number < arrays {
            true => self.demand(operand, at.clone()),
            false => self.demand_scalar(operand),
        };
        let operands = instruction.operands.iter().enumerate().map(demand).collect();
        self.loops.reductions.push(loops);
        Source::Reduction(self.loops.reductions.len() - 1, operands)
    }
}
