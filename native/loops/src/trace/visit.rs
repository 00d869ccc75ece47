//! Takes one instruction into a trace, or says why not.

use super::demands::{Source, Written};
use super::movement::fits_32_bits;
use super::position::{Placement, Position};
use super::reducing::{FEW, SMALL};
use super::refusal::Refusal;
use super::tracer::Trace;
use crate::affine::Axes;
use crate::reduction::ReductionShape;
use rexla_hlo::{Computation, Id, Instruction, Op};
use rexla_tensor::Shape;
use smallvec::{SmallVec, smallvec};

/// Bounds a nest's code, and the time to make it.
const MOST_DEMANDS: usize = 1500;
/// Up to this size the right operand of a matmul is one block, so its epilogue can see whole rows.
const LONGEST_FED_ROW: usize = 2048;
const LARGEST_ONE_BLOCK: usize = 1 << 17;
/// A larger one is packed again for every few rows. With so short an inner axis, as in attention,
/// that costs less than writing the result, if there are rows enough to share out.
const SHORT_INNER: usize = 256;
const MANY_ROWS: usize = 96;
const LONGEST_HELD_ROW: usize = 1 << 17;

/// What a fusion does with an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Computes it wherever it is wanted, however often that is.
    Repeated,
    /// Computes it, if that takes each element no more often than this.
    Member { times: f64 },
    /// Also writes it. If nothing wants it yet, it is the root, or a sibling of the root.
    Result,
}

impl Trace {
    /// About how many times the nest would compute each element of an instruction that it wants.
    pub fn repeats(&mut self, graph: &Computation, id: Id) -> f64 {
        let distinct = self.distinct(id).into_iter();
        let evaluations = distinct.map(|number| self.evaluations(&self.demands[number].position));
        evaluations.sum::<f64>() / graph[id].array().count() as f64
    }

    /// Whether the nest wants an instruction at a position that it reads from an array.
    pub fn is_indexed(&self, id: Id) -> bool {
        let positions =
            self.pending.get(&id).into_iter().flatten().map(|&own| &self.demands[own].position);
        positions
            .flat_map(|position| &position.indices)
            .any(|index| index.starts().next().is_some())
    }

    /// Instructions come last first. One that is refused is read from memory.
    pub fn visit(&mut self, graph: &Computation, id: Id, role: Role) -> Result<(), Refusal> {
        let (instruction, first_new) = (&graph[id], self.demands.len());
        if first_new > MOST_DEMANDS {
            return Err(Refusal::Full);
        }
        let distinct = self.distinct(id);
        let take = |trace: &mut Self| match *distinct {
            [] => trace.seed(graph, id).map(|()| smallvec![]),
            _ => trace.take(graph, id, role, &distinct),
        };
        // These change no loop, so there is little to undo.
        let is_simple = instruction.op.is_elementwise() || matches!(instruction.op, Op::Reshape(_));
        let sources =
            if is_simple && !distinct.is_empty() { take(self) } else { self.attempt(take) }?;

        self.pending.remove(&id);
        for (number, source) in distinct.into_iter().zip(sources) {
            self.demands[number].source = source;
        }
        for (number, demand) in self.demands.iter().enumerate().skip(first_new) {
            if demand.id != id {
                self.pending.entry(demand.id).or_default().push(number);
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        graph: &Computation,
        id: Id,
        role: Role,
        distinct: &[usize],
    ) -> Result<SmallVec<[Source; 2]>, Refusal> {
        let instruction = &graph[id];
        let shape = ReductionShape::of(graph, id);
        if matches!(instruction.op, Op::DynamicUpdateSlice | Op::Scatter { .. })
            || matches!(instruction.op, Op::Scan { .. } | Op::ScanWith(_))
            || shape.as_ref().is_some_and(|shape| shape.part.is_some())
        {
            return Err(Refusal::EndsFusion);
        }
        let positions = || distinct.iter().map(|&number| &self.demands[number].position);
        if positions().any(|position| position.share.is_some()) && !fits_32_bits(graph, instruction)
        {
            return Err(Refusal::TooLarge);
        }
        let count = instruction.array().count();
        let evaluations: f64 = positions().map(|position| self.evaluations(position)).sum();
        let times = match role {
            Role::Member { times } => times,
            _ => 1.0,
        };
        if role != Role::Repeated && evaluations > (times + 0.25) * count as f64 {
            return Err(Refusal::Recomputed);
        }
        if role == Role::Result {
            let covers = |&&number: &&usize| self.can_write(&self.demands[number].position, count);
            let &demand = distinct.iter().find(covers).ok_or(Refusal::NotCovered)?;
            self.written.push(Written {
                id,
                demand,
                position: self.demands[demand].position.clone(),
            });
        }
        if instruction.op.is_matmul() {
            let &[only] = distinct else { return Err(Refusal::NotEpilogue) };
            self.feed(graph, instruction, only)?;
        }

        let source = |&number: &usize| {
            let position = self.demands[number].position.clone();
            match &shape {
                Some(shape) => {
                    self.reduced(instruction, shape, &position).map(|(source, _)| source)
                }
                None => self.source(graph, instruction, &position),
            }
        };
        distinct.iter().map(source).collect()
    }

    /// Of anything but a reduction.
    fn source(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        position: &Position,
    ) -> Result<Source, Refusal> {
        match &instruction.op {
            Op::Constant(_) | Op::Iota { .. } => Ok(Source::Own),
            op if op.is_matmul() => Ok(Source::Own),
            op if op.is_elementwise() => {
                let operands = instruction.operands.iter();
                Ok(Source::Elementwise(
                    operands.map(|&id| self.demand(id, position.clone())).collect(),
                ))
            }
            _ => self.moved(graph, instruction, position),
        }
    }

    /// How many elements are computed for a position, which is hoisted as far as it can be.
    fn evaluations(&self, position: &Position) -> f64 {
        let space = &self.loops.space;
        let enclosing = space.enclosing(position.axes(space), position.context);
        space.count(enclosing) as f64 * position.share.unwrap_or(1.0)
    }

    /// A result must be passed over once, and must not keep the nest from being cut into tasks.
    fn can_write(&self, position: &Position, count: usize) -> bool {
        let space = &self.loops.space;
        let axes = position.axes(space);
        let is_shared_out = match self.loops.cut {
            Some(cut) => axes.includes(space.current_axes(cut)),
            None => count >= FEW || space.count(position.context) <= SMALL,
        };
        position.share.is_none()
            && is_shared_out
            && space.enclosing(axes, position.context) == axes
            && space.is_bijective(&position.linear(space), count)
    }

    /// Makes the nest the epilogue of a matmul, which hands it stretches of the result.
    fn feed(
        &mut self,
        graph: &Computation,
        dot: &Instruction,
        demand: usize,
    ) -> Result<(), Refusal> {
        let position = self.demands[demand].position.clone();
        let [.., inner, columns] = *graph[dot.operands[1]].array().dims else {
            unreachable!("a canonical matmul takes matrices")
        };
        let (space, count) = (&self.loops.space, dot.array().count());
        let (linear, axes) = (position.linear(space), position.axes(space));
        let is_in_order =
            space.in_order(axes).next_back().is_none_or(|last| linear.coefficient(last) == 1)
                && linear.axes().all(|(_, step)| step > 0);
        if self.loops.cut.is_some() || !is_in_order || !self.can_write(&position, count) {
            return Err(Refusal::NotEpilogue);
        }

        let is_one_block = columns <= LONGEST_FED_ROW && inner * columns <= LARGEST_ONE_BLOCK;
        let is_shallow =
            inner <= SHORT_INNER && count / columns >= MANY_ROWS && columns <= LONGEST_HELD_ROW;
        let mut cut = axes;
        if !self.varies_with(cut) && matches!(dot.op, Op::Dot(_)) && (is_one_block || is_shallow) {
            let rows = position.regrouped(&[count / columns, columns], &mut self.loops.space)?;
            cut = self.loops.space.axes_of(&rows[0]);
        }
        (self.loops.cut, self.fed) = (Some(cut), Some(demand));
        if self.varies_with(cut) { Ok(()) } else { Err(Refusal::NotEpilogue) }
    }

    /// Whether every result and reduction does.
    fn varies_with(&self, axes: Axes) -> bool {
        let space = &self.loops.space;
        let written = self.written.iter().map(|written| written.position.axes(space));
        let kept = self.loops.reductions.iter().map(|loops| space.current_axes(loops.kept));
        written.chain(kept).all(|own| own.includes(axes))
    }

    /// Takes a result that nothing in the nest reads.
    fn seed(&mut self, graph: &Computation, id: Id) -> Result<(), Refusal> {
        let (instruction, shape) = (&graph[id], ReductionShape::of(graph, id));
        let (source, position) = match (&instruction.op, &shape) {
            _ if !self.written.is_empty() => self.sibling(graph, instruction, shape.as_ref())?,
            (Op::Scan { .. } | Op::ScanWith(_), Some(shape)) => self.scanned(instruction, shape)?,
            (Op::DynamicUpdateSlice | Op::Scatter { .. }, _) => self.updated(graph, instruction)?,
            (_, Some(shape)) => {
                let position = self.whole(shape.results())?;
                let (source, elements) = self.reduced(instruction, shape, &position)?;
                self.loops.cut = shape.part.map(|_| elements.context);
                self.loops.elements = Some(elements);
                (source, position)
            }
            (_, None) => {
                let position = self.whole(instruction.array().count())?;
                self.loops.elements = Some(position.clone());
                (self.source(graph, instruction, &position)?, position)
            }
        };
        let demand = self.demand(id, position.clone());
        self.demands[demand].source = source;
        self.written.push(Written { id, demand, position });
        if instruction.op.is_matmul() {
            self.feed(graph, instruction, demand)?;
        }
        Ok(())
    }

    fn whole(&mut self, count: usize) -> Result<Position, Refusal> {
        let index = self.loops.space.add_axis(count)?;
        let context = self.loops.space.axes_of(&index);
        Ok(Position::new(&[count], smallvec![index], context))
    }

    /// A sibling passes over the same elements as the root.
    fn sibling(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        shape: Option<&ReductionShape>,
    ) -> Result<(Source, Position), Refusal> {
        let can_join = instruction.op.is_elementwise()
            || matches!(instruction.op, Op::Reduce { .. } | Op::ArgReduce(_));
        let elements =
            self.loops.elements.clone().filter(|_| can_join).ok_or(Refusal::NotFusible)?;
        let Shape::Array(passed) = &graph[instruction.operands[0]].shape else {
            unreachable!("it takes arrays")
        };
        if passed.count() != elements.dims.iter().product() {
            return Err(Refusal::Misaligned);
        }
        let Some(shape) = shape else {
            return Ok((self.source(graph, instruction, &elements)?, elements));
        };

        let around = [shape.outer, shape.length(), shape.inner];
        let mut indices = elements.regrouped(&around, &mut self.loops.space)?;
        indices.remove(1);
        let position = Position::new(&[shape.outer, shape.inner], indices, elements.context);
        let fits = match self.loops.reductions.first().filter(|root| root.shape.part.is_some()) {
            Some(root) => root.shape == *shape,
            None => shape.part.is_none() && self.can_write(&position, shape.results()),
        };
        if !fits {
            return Err(Refusal::LoopOrder);
        }
        Ok((self.reduced(instruction, shape, &position)?.0, position))
    }

    /// The nest of an update passes over what is new. Gives where that goes.
    fn updated(
        &mut self,
        graph: &Computation,
        update: &Instruction,
    ) -> Result<(Source, Position), Refusal> {
        let (operands, dims) = (&update.operands, &update.array().dims);
        let values = operands[if update.op == Op::DynamicUpdateSlice { 1 } else { 2 }];
        let windows = graph[values].array();
        let position = self.whole(windows.count())?;
        let placement = match &update.op {
            Op::Scatter { axes, .. } => {
                let indexed = &axes.scatter_dims_to_operand_dims;
                let placement =
                    self.windows_at(operands[1], indexed, dims, &windows.dims, &position, true)?;
                self.loops.ordered = self.loops.space.starts[0].axes;
                self.loops.scattered = indexed.len();
                placement
            }
            _ => Placement::shifted(self.scalar_starts(&operands[2..], dims, &windows.dims)),
        };
        let target = position.through(&windows.dims, placement, dims, &mut self.loops.space)?;
        Ok((Source::Same(self.demand(values, position)), target))
    }
}
