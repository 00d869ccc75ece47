//! The order in which a reduction combines its elements. It follows from the reduction's own shape
//! and type, so nothing that is fused with a sum, and no number of threads, can change its bits.

use rexla_hlo::{BinaryOp, Computation, Id, Op};
use rexla_tensor::{ArrayShape, Class, Dims};

/// Up to this length, rows are summed several at a time, and each in order.
const SHORT_ROW: usize = 8;
/// Fewer columns than this leave a vector empty, so long ones are summed like rows.
const FEW_COLUMNS: usize = 8;
const LONG_COLUMN: usize = 64;
/// More elements than this leave the second-level cache before a second pass comes.
const CACHED_ELEMENTS: usize = 1 << 16;
/// The prefetchers follow about this many rows at once.
const FEW_ROWS: usize = 32;
/// A large sum of wide rows takes so many at a time.
pub const ROWS_AT_ONCE: usize = 8;
const PART_ELEMENTS: usize = 1 << 14;
const SHORTEST_PART: usize = 128;
const MOST_PARTIAL_RESULTS: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Every order gives the same bits.
    Free,
    /// Row-major.
    Sequential,
    /// Each lane accumulates every so many elements of the last reduced axis, and then the lanes
    /// are combined by halves.
    Lanes,
}

/// A canonical reduction or scan, seen as one along the middle of `[outer, length, inner]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReductionShape {
    pub outer: usize,
    /// The sizes above 1 that make up the length.
    pub reduced: Dims,
    pub inner: usize,
    pub order: Order,
    /// A large reduction is cut into parts of this length. Each accumulates in memory, and their
    /// results are reduced in turn, which bounds rounding error and gives threads their tasks.
    pub part: Option<usize>,
}

impl ReductionShape {
    pub fn of(graph: &Computation, id: Id) -> Option<Self> {
        let op = &graph[id].op;
        let axes: &[usize] = match op {
            Op::Reduce { axes, .. } | Op::Fold(axes) => axes,
            Op::ArgReduce(arg) => std::slice::from_ref(&arg.axis),
            Op::Scan { axis, .. } | Op::ScanWith(axis) => std::slice::from_ref(axis),
            _ => return None,
        };
        let operand = graph[graph[id].operands[0]].array();
        let (first, end) = (axes[0], axes[axes.len() - 1] + 1);
        let [outer, length, inner]: [usize; 3] = [0..first, first..end, end..operand.rank()]
            .map(|run| operand.dims[run].iter().product());
        let reduced = operand.dims[first..end].iter().copied().filter(|&size| size > 1).collect();

        let is_row =
            inner == 1 && length > SHORT_ROW || inner < FEW_COLUMNS && length >= LONG_COLUMN;
        let rounds = matches!(operand.dtype.class(), Class::Float | Class::Complex);
        let order = match op {
            Op::Reduce { combiner: BinaryOp::Add | BinaryOp::Multiply, .. } if rounds => {
                if is_row {
                    Order::Lanes
                } else {
                    Order::Sequential
                }
            }
            Op::Reduce { .. } | Op::ArgReduce(_) => Order::Free,
            _ => Order::Sequential,
        };
        let is_large = length > FEW_ROWS && length * inner > CACHED_ELEMENTS;
        let part = (is_large && matches!(op, Op::Reduce { .. })).then(|| {
            let most_parts = (MOST_PARTIAL_RESULTS / (outer * inner)).max(1);
            let wanted = (PART_ELEMENTS / inner).max(SHORTEST_PART);
            if is_row {
                wanted
            } else {
                // Equal parts, and an even number of them, so that threads finish together.
                let parts = length.div_ceil(wanted.min(4 * SHORTEST_PART)).next_multiple_of(2);
                length.div_ceil(parts.min(most_parts))
            }
        });
        Some(Self { outer, reduced, inner, order, part })
    }

    pub fn length(&self) -> usize {
        self.reduced.iter().product()
    }

    pub fn results(&self) -> usize {
        self.outer * self.inner
    }
}

/// How many parts a combining scatter of these windows is cut into, if it pays to have several. Each
/// has an array of its own to fill and to combine, so it must have several updates for each element.
pub fn parts_of_a_scatter(updates: &ArrayShape, elements: usize) -> Option<usize> {
    const MOST_PARTS: usize = 64;
    const UPDATES_PER_ELEMENT: usize = 3;
    let (windows, all) = (updates.dims[0], updates.count());
    let by_time = (windows + all / 8) / PART_ELEMENTS;
    let parts = by_time.min(all / UPDATES_PER_ELEMENT / elements).min(windows).min(MOST_PARTS);
    (parts > 1 && updates.dtype.class() != Class::Complex).then(|| 1 << parts.ilog2())
}
