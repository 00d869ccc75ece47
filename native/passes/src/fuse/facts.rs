//! What the sweep needs to know of an instruction's ancestors, found in one pass from the top.

use rexla_hlo::{Computation, Id, Instruction, Op};
use rexla_loops::Role;
use smallvec::{SmallVec, smallvec};

/// A mask or a ramp made from positions in this many operations is cheaper than a load.
const CHEAPLY_GENERATED: usize = 8;
const MOST_SOURCES: usize = 4;
/// What it costs to write an element and read it back, in operations.
const PASS_OVER_CACHE: usize = 4;
const PASS_OVER_MEMORY: usize = 14;
const CACHED_BYTES: usize = 512 << 10;

pub struct Facts {
    /// Whether every fusion that reads it should compute it for itself.
    pub is_repeated: Vec<bool>,
    /// Some of the arrays that it passes over in order. Siblings have one in common.
    pub sources: Vec<SmallVec<[Id; 2]>>,
    /// The first instruction that may update it in place.
    pub updated_at: Vec<Option<Id>>,
    /// The operations and loads that make one element from arrays in memory.
    costs: Vec<usize>,
}

impl Facts {
    pub fn new(graph: &Computation) -> Self {
        let count = graph.instructions().len();
        let mut facts = Self {
            is_repeated: Vec::new(),
            sources: Vec::new(),
            updated_at: vec![None; count],
            costs: Vec::new(),
        };
        let mut generated: Vec<Option<usize>> = Vec::with_capacity(count);
        for (id, instruction) in graph.instructions() {
            let cost = generating_cost(graph, instruction, &generated);
            generated.push(cost.filter(|&cost| cost <= CHEAPLY_GENERATED));
            let is_generated = generated[id.index()].is_some();
            facts.is_repeated.push(
                is_generated
                    || instruction.op.is_view()
                    || matches!(instruction.op, Op::Pad(_))
                    || widens(graph, instruction),
            );
            facts.costs.push(if is_generated { 0 } else { facts.cost_of(graph, instruction) });
            facts.sources.push(if is_generated {
                smallvec![]
            } else {
                facts.sources_of(graph, id)
            });
            if matches!(instruction.op, Op::DynamicUpdateSlice | Op::Scatter { .. }) {
                facts.updated_at[before_reshape(graph, instruction.operands[0]).index()]
                    .get_or_insert(id);
            }
        }
        facts
    }

    /// Computing something cheap a few times costs less than writing it and reading it back.
    pub fn member(&self, graph: &Computation, id: Id) -> Role {
        let is_large = graph[id].shape.as_array().is_some_and(|array| array.bytes() > CACHED_BYTES);
        let saved = if is_large { PASS_OVER_MEMORY } else { PASS_OVER_CACHE };
        let is_cheap = graph[id].op.is_elementwise()
            || matches!(graph[id].op, Op::Concatenate(_) | Op::Gather(_));
        let more = if is_cheap { saved / self.costs[id.index()].max(2) } else { 0 };
        Role::Member { times: (1 + more) as f64 }
    }

    fn cost_of(&self, graph: &Computation, instruction: &Instruction) -> usize {
        let operands = instruction.operands.iter().map(|operand| self.costs[operand.index()]);
        match &instruction.op {
            op if op.is_elementwise() => {
                operands.fold(cost(graph, instruction), usize::saturating_add)
            }
            op if op.is_view() || matches!(op, Op::Pad(_) | Op::Concatenate(_)) => {
                operands.max().unwrap_or(0)
            }
            Op::Gather(axes) if axes.slice_sizes.last().is_some_and(|&row| row > 1) => 2,
            Op::Gather(_) => PASS_OVER_MEMORY + 1,
            _ => 1,
        }
    }

    fn sources_of(&self, graph: &Computation, id: Id) -> SmallVec<[Id; 2]> {
        let instruction = &graph[id];
        match instruction.op {
            Op::Broadcast { .. } => return smallvec![],
            ref op if op.is_elementwise() || matches!(op, Op::Reshape(_)) => {}
            _ => return smallvec![id],
        }
        let mut sources: SmallVec<[Id; 2]> = smallvec![];
        for &source in
            instruction.operands.iter().flat_map(|operand| &self.sources[operand.index()])
        {
            // A fusion has room for one matmul, so only what shares that should share the fusion.
            if graph[source].op.is_matmul() {
                return smallvec![source];
            } else if sources.len() < MOST_SOURCES && !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }
}

/// What it costs to make from positions and scalar constants alone, if it can be.
fn generating_cost(
    graph: &Computation,
    instruction: &Instruction,
    known: &[Option<usize>],
) -> Option<usize> {
    let own = match &instruction.op {
        Op::Iota { .. } => 1,
        Op::Constant(literal) if literal.shape().rank() == 0 => 0,
        op if op.is_view() => 0,
        op if op.is_elementwise() => cost(graph, instruction),
        _ => return None,
    };
    instruction.operands.iter().try_fold(own, |sum, operand| Some(sum + known[operand.index()]?))
}

/// About how many operations an elementwise instruction takes.
pub fn cost(graph: &Computation, instruction: &Instruction) -> usize {
    let last = instruction.operands[instruction.operands.len() - 1];
    rexla_elementwise::cost(&instruction.op, graph[last].array().dtype)
}

/// Converting again costs less than reading the wider copy.
fn widens(graph: &Computation, instruction: &Instruction) -> bool {
    let Op::Convert(to) = instruction.op else { return false };
    to.width() > graph[instruction.operands[0]].array().dtype.width()
        && cost(graph, instruction) <= CHEAPLY_GENERATED
}

pub fn before_reshape(graph: &Computation, id: Id) -> Id {
    if let Op::Reshape(_) = graph[id].op { graph[id].operands[0] } else { id }
}
