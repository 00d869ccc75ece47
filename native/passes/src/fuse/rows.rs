//! Which instructions work along rows, and how long those rows are.

use rexla_hlo::{Computation, Id, Op};
use rexla_tensor::Layout;

/// A longer row no longer fits the second-level cache with its intermediates.
const LONGEST_ROW: usize = 1 << 16;

/// A canonical reduction, seen as one over the middle axis of `[_, length, inner]`.
#[derive(Clone, Copy, Debug)]
pub struct ReductionShape {
    pub length: usize,
    pub inner: usize,
}

impl ReductionShape {
    pub fn new(dims: &[usize], axes: &[usize]) -> Self {
        let (first, last) = (axes[0], axes[axes.len() - 1]);
        Self {
            length: dims[first..=last].iter().product(),
            inner: dims[last + 1..].iter().product(),
        }
    }
}

/// The length of the rows that a reduction, search or scan takes whole.
pub fn row_consumed(graph: &Computation, id: Id) -> Option<usize> {
    let dims = || &graph[graph[id].operands[0]].array().dims;
    match &graph[id].op {
        Op::Reduce { axes, .. } => {
            let ReductionShape { length, inner } = ReductionShape::new(dims(), axes);
            (inner == 1 && length <= LONGEST_ROW).then_some(length)
        }
        Op::ArgReduce(_) | Op::Scan { .. } => dims().last().copied(),
        _ => None,
    }
}

/// For each value that has one element per row of an earlier reduction, that row's length.
pub fn rows_summarised(graph: &Computation) -> Vec<Option<usize>> {
    let mut rows: Vec<Option<usize>> = Vec::with_capacity(graph.instructions().len());
    for (id, instruction) in graph.instructions() {
        rows.push(match &instruction.op {
            Op::Reduce { .. } | Op::ArgReduce(_) => row_consumed(graph, id),
            op if op.is_elementwise() || matches!(op, Op::Reshape(_)) => {
                instruction.operands.iter().find_map(|operand| rows[operand.index()])
            }
            _ => None,
        });
    }
    rows
}

/// Whether a view repeats each element of its operand `row` times, in order.
pub fn spreads_along(graph: &Computation, view: Id, row: usize) -> bool {
    let Op::Broadcast { dims, axes } = &graph[view].op else { return false };
    let source = graph[graph[view].operands[0]].array();
    let spread = Layout::dense(&[source.count()]).broadcast(&[source.count(), row], &[0]);
    Layout::dense(&source.dims).broadcast(dims, axes).collapsed() == spread.collapsed()
}

/// The row length of a canonical dot whose right operand is small enough to be one block, so
/// that its epilogue can see whole rows.
pub fn product_row(graph: &Computation, dot: Id) -> Option<usize> {
    let [.., inner, columns] = *graph[graph[dot].operands[1]].array().dims else { return None };
    (columns <= 2048 && inner * columns <= 1 << 17).then_some(columns)
}
