//! A matmul reads its operands through the strides of whatever views lead to them. If the array
//! behind those is cheaply made from much less memory, the matmul makes it too, block by block.

use super::facts;
use rexla_hlo::{Computation, Id, Op, ScaledDot};
use rexla_loops::{Role, Trace};
use rexla_matmul::Matrices;
use rexla_tensor::Layout;
use smallvec::SmallVec;

/// More views than this are copied first.
const MOST_VIEWS: usize = 16;
/// Limits on what computes an operand: its depth, and its operations for each element.
const DEEPEST: usize = 10;
const MOST_OPERATIONS: usize = 32;
/// A smaller operand stays in the first-level cache, and is quicker to make in one go.
const SMALLEST_COMPUTED: usize = 2048;
/// A loop nest is not worth starting for a shorter stretch.
const SHORTEST_COMPUTED: usize = 32;

/// An array, and the views that make an operand of it, the first applied first.
#[derive(Debug)]
pub struct Operand {
    pub array: Id,
    pub views: SmallVec<[Id; 4]>,
    pub matrices: Matrices,
    may_be_computed: bool,
}

impl Operand {
    /// Whether a matmul reads the operand at this position so. It finds its others whole in memory.
    pub fn is_read_in_blocks(matmul: &Op, position: usize) -> bool {
        matches!((matmul, position), (Op::Dot(_), _) | (Op::ScaledDot(_), 3))
    }

    pub fn new(graph: &Computation, dot: Id, side: usize) -> Self {
        let (mut array, mut views) = (graph[dot].operands[side], SmallVec::<[Id; 4]>::new());
        let operand = graph[array].array();
        let [.., rows, columns] = *operand.dims else {
            unreachable!("a canonical dot takes matrices")
        };
        let sizes = [operand.count() / rows / columns, rows, columns];
        let as_matrices = |layout: &Layout| {
            if side == 0 { Matrices::left(layout, sizes) } else { Matrices::right(layout, sizes) }
        };
        while graph[array].op.is_view() && views.len() < MOST_VIEWS {
            views.insert(0, array);
            array = graph[array].operands[0];
        }
        let mut layout = Layout::dense(&graph[array].array().dims);
        let mut at = 0;
        while let Some(&view) = views.get(at) {
            at += 1;
            match graph[view].op.view_layout(&layout, graph[view].array()) {
                Some(next) => layout = next,
                // A matrix's axis may have several strides.
                None if at == views.len() && as_matrices(&layout).is_some() => {}
                None => {
                    (array, layout) = (view, Layout::dense(&graph[view].array().dims));
                    views.drain(..std::mem::take(&mut at));
                }
            }
        }
        let matrices = as_matrices(&layout).expect("the views end in matrices");
        // Patches have each element several times. A batch of long rows may be attention's weights,
        // which are better made by the epilogue before.
        let repeats = operand.count() > graph[array].array().count();
        let may_be_weights = side == 0 && sizes[0] > 1 && columns >= rows;
        // Scales are read in whole rows, which follow one another.
        let shortest = if side == ScaledDot::WEIGHT_SCALES { 2 } else { SHORTEST_COMPUTED };
        // One row is read again for each block, and is small.
        let repeats = repeats || side == 0 && sizes[0] * rows == 1;
        let may_be_computed = !repeats && !may_be_weights && matrices.longest_stretch() >= shortest;
        Self { array, views, matrices, may_be_computed }
    }

    /// What the matmul itself computes of the array.
    pub fn producer(&self, graph: &Computation) -> Producer {
        let (instruction, mut producer) = (&graph[self.array], Producer::default());
        let is_candidate = instruction.op.is_elementwise()
            && instruction.array().count() >= SMALLEST_COMPUTED
            && self.may_be_computed;
        if is_candidate
            && 3 * producer.take(graph, self.array, DEEPEST) <= 2 * instruction.array().bytes()
        {
            producer.members.sort_unstable();
            producer.members.dedup();
            if producer.is_one_cheap_nest(graph, self.array) {
                return producer;
            }
        }
        Producer::default()
    }
}

/// The instructions that compute an operand, in order. There are none if it is in memory.
#[derive(Default)]
pub struct Producer {
    pub members: Vec<Id>,
}

impl Producer {
    /// The arrays that must be in memory for `array`.
    pub fn inputs(&self, graph: &Computation, array: Id) -> Vec<Id> {
        let operands =
            self.members.iter().flat_map(|&member| graph[member].operands.iter().copied());
        operands.chain([array]).filter(|id| !self.members.contains(id)).collect()
    }

    /// Takes in an instruction and its ancestors as far as that saves reading, and gives the bytes
    /// that are then read.
    fn take(&mut self, graph: &Computation, id: Id, depth: usize) -> usize {
        let (instruction, before) = (&graph[id], self.members.len());
        let is_cheap = instruction.op.is_elementwise()
            || matches!(
                instruction.op,
                Op::Broadcast { .. } | Op::Reshape(_) | Op::Slice { .. } | Op::Iota { .. }
            );
        if !is_cheap || depth == 0 || before > 4 * MOST_OPERATIONS {
            return instruction.array().bytes();
        }
        self.members.push(id);
        let read = instruction.operands.iter().map(|&operand| self.take(graph, operand, depth - 1));
        let read = read.fold(0, usize::saturating_add);
        if read >= instruction.array().bytes() {
            self.members.truncate(before);
        }
        read.min(instruction.array().bytes())
    }

    fn is_one_cheap_nest(&self, graph: &Computation, array: Id) -> bool {
        let elementwise =
            self.members.iter().map(|&id| &graph[id]).filter(|own| own.op.is_elementwise());
        let mut trace = Trace::default();
        let mut visit = |&id: &Id| {
            trace.visit(graph, id, if id == array { Role::Result } else { Role::Repeated }).is_ok()
        };
        elementwise.map(|own| facts::cost(graph, own)).sum::<usize>() <= MOST_OPERATIONS
            && self.members.iter().rev().all(&mut visit)
    }
}
