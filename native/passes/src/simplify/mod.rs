//! Simplifies, folds constants and shares equal instructions, in one sweep.
//!
//! Operands are already simple when an instruction is reached, and whatever a rule emits goes
//! through the rules again, so one sweep finds everything. Rules keep the canonical form.

mod algebra;
mod dots;
mod fold;
mod fourier;
mod loops;
mod views;

pub use fold::compute;

use crate::rewrite::Rewrite;
use rexla_hlo::{Builder, Computation, Id, Op, Operands, Region, Result};
use rexla_tensor::{DType, Scalar};
use rustc_hash::FxHashMap;

const STRETCH: usize = 1024;

pub fn run(computation: &Computation) -> Result<Computation> {
    Simplifier::run(computation)
}

pub struct Simplifier {
    graph: Builder,
    /// What stands for each op that has been emitted. There is a table for each stretch of last operands, so the one in
    /// use stays in cache, and none takes long to grow or to free.
    known: Vec<FxHashMap<(Op, Operands), Id>>,
}

impl Rewrite for Simplifier {
    fn new(graph: Builder) -> Self {
        Self { graph, known: Vec::new() }
    }

    fn builder(&self) -> &Builder {
        &self.graph
    }

    fn builder_mut(&mut self) -> &mut Builder {
        &mut self.graph
    }

    fn into_builder(self) -> Builder {
        self.known.into_iter().for_each(|_| rexla_scheduler::checkpoint());
        self.graph
    }

    fn emit(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        if !op.is_repeatable() {
            return self.graph.add(op, operands);
        }
        let key = (op, Operands::from_slice(operands));
        let table = operands.iter().max().map_or(0, |last| last.index() / STRETCH);
        if let Some(&id) = self.known.get(table).and_then(|known| known.get(&key)) {
            return Ok(id);
        }
        let op = &key.0;
        let simpler = match self.fold(op, operands)? {
            Some(literal) => Some(self.emit(Op::Constant(literal), &[])?),
            None if op.is_view() => self.simplify_view(op, operands[0])?,
            None if op.is_elementwise() => self.simplify_elementwise(op, operands)?,
            None if matches!(op, Op::Dot(_)) => self.simplify_dot(op, operands[0], operands[1])?,
            None if *op == (Op::Fft { inverse: false }) => self.simplify_fft(operands[0])?,
            None => self.simplify_movement(op, operands)?,
        };
        let id = simpler.map_or_else(|| self.graph.add(op.clone(), operands), Ok)?;
        self.known.resize_with(self.known.len().max(table + 1), FxHashMap::default);
        self.known[table].insert(key, id);
        Ok(id)
    }

    fn emit_control(&mut self, op: Op, operands: &[Id], regions: &[Region]) -> Result<Id> {
        if op == Op::While {
            return self.simplify_loop(operands[0], regions);
        }
        let (Op::Conditional, Some(Scalar::Int(selector))) = (&op, self.uniform(operands[0]))
        else {
            return self.keep_control(op, operands, regions);
        };
        let branch = match self.array(operands[0]).dtype {
            DType::Pred => usize::from(selector == 0),
            _ => usize::try_from(selector).unwrap_or(usize::MAX).min(regions.len() - 1),
        };
        self.replay(&regions[branch], Some(&operands[branch + 1..]))
    }
}

impl Simplifier {
    /// The scalar that an array repeats, if that is how it was made.
    fn repeated(&self, id: Id) -> Option<Id> {
        let instruction = &self.graph[id];
        let source =
            if let Op::Broadcast { .. } = instruction.op { instruction.operands[0] } else { id };
        (self.graph[source].shape.as_array()?.rank() == 0).then_some(source)
    }

    /// The constant that an array holds everywhere.
    fn uniform(&self, id: Id) -> Option<Scalar> {
        self.graph[self.repeated(id)?].literal()?.scalars().next()
    }
}
