//! An argmax or a scan of a few long rows would leave all but a few threads idle. Each row is cut
//! into blocks, which are taken side by side, and a second short pass joins their results.

use super::{Canonicalizer, position_type};
use crate::rewrite::Rewrite;
use rexla_compose::{Draft, Value};
use rexla_hlo::{ArgReduce, BinaryOp, Id, Op, Result};
use rexla_tensor::{ArrayShape, Class, DType};

const SHORTEST_CUT_ARGMAX: usize = 1 << 16;
const SHORTEST_CUT_SCAN: usize = 1 << 17;
/// So many rows keep the lanes and the threads busy as they are.
const ENOUGH_ROWS: usize = 16;
const BLOCK_OF_AN_ARGMAX: usize = 1 << 13;
/// Not a power of two, or the blocks in a vector's lanes would share one set of the cache.
const BLOCK_OF_A_SCAN: usize = 2064;

impl Canonicalizer {
    pub(super) fn in_blocks(&mut self, op: &Op, operands: &[Id]) -> Result<Option<Id>> {
        let (&Op::ArgReduce(ArgReduce { axis, .. }) | &Op::Scan { axis, .. }) = op else {
            return Ok(None);
        };
        let operand = self.array(operands[0]);
        if !is_cut(op, &operand, axis) {
            return Ok(None);
        }
        let blocked = Draft::computation(op.name(), [operand.into()], |_, x| match *op {
            Op::ArgReduce(arg) => arg_reduce(x[0], arg).convert(arg.index_type),
            Op::Scan { combiner, .. } => scan(x[0], combiner, axis),
            _ => unreachable!("it is one of those"),
        })?;
        self.replay(&blocked, Some(operands)).map(Some)
    }
}

fn is_cut(op: &Op, operand: &ArrayShape, axis: usize) -> bool {
    // A later block's product could overflow where the running one has long been zero.
    let may_overflow = matches!(op, Op::Scan { combiner: BinaryOp::Multiply, .. })
        && matches!(operand.dtype.class(), Class::Float | Class::Complex);
    let length = operand.dims[axis];
    let shortest =
        if matches!(op, Op::Scan { .. }) { SHORTEST_CUT_SCAN } else { SHORTEST_CUT_ARGMAX };
    length >= shortest && operand.count() / length < ENOUGH_ROWS && !may_overflow
}

/// The whole blocks, with an axis of their own before `axis`, and what is left as one more.
fn blocks(x: Value<'_>, axis: usize, size: usize) -> (Value<'_>, Option<Value<'_>>) {
    let (count, rest) = (x.size(axis) / size, x.size(axis) % size);
    let mut dims = x.dims_with(axis, size);
    dims.insert(axis, count);
    let whole = x.slice_along(axis, 0, count * size).reshape(&dims);
    (whole, (rest > 0).then(|| x.slice_along(axis, count * size, rest).with_axis(axis)))
}

/// The best block is the one with the best extreme, by the same rules for NaN and for ties.
fn arg_reduce(x: Value<'_>, arg: ArgReduce) -> Value<'_> {
    let (axis, (whole, rest)) = (arg.axis, blocks(x, arg.axis, BLOCK_OF_AN_ARGMAX));
    let combiner = if arg.greatest { BinaryOp::Max } else { BinaryOp::Min };
    let arg = ArgReduce { index_type: position_type(x.size(axis)), ..arg };
    let within = Op::ArgReduce(ArgReduce { axis: axis + 1, ..arg });
    let [extremes, positions] =
        [Op::Reduce { combiner, axes: [axis + 1][..].into() }, within].map(|op| {
            let first = whole.apply(op.clone());
            rest.map_or(first, |rest| first.join(rest.apply(op), axis))
        });
    let best = extremes.apply(Op::ArgReduce(arg));
    let numbers = x.draft.positions(&positions.dims(), axis).convert(arg.index_type);
    let is_best = numbers.equal(best.with_axis(axis));
    let position = is_best.select(positions, 0).reduce(BinaryOp::Add, &[axis]);
    best * best.draft.index(BLOCK_OF_AN_ARGMAX).convert(arg.index_type) + position
}

/// Each block is scanned alone, and then combined with all that is before it. That is made of the
/// blocks' own last elements, in the same arithmetic, so a running sum of positive numbers never falls.
fn scan(x: Value<'_>, combiner: BinaryOp, axis: usize) -> Value<'_> {
    let dtype = x.dtype();
    let (kept, carried) = match (combiner, dtype.class()) {
        (BinaryOp::Add, Class::Float) if dtype != DType::F64 => (DType::F32, DType::F64),
        (BinaryOp::Add, Class::Complex) => (dtype, DType::C128),
        _ => (dtype, dtype),
    };
    let (whole, rest) = blocks(x.convert(kept), axis, BLOCK_OF_A_SCAN);
    let (count, within) = (whole.size(axis), Op::Scan { combiner, axis: axis + 1 });
    let own = whole.apply(within.clone());
    let lasts = own.slice_along(axis + 1, BLOCK_OF_A_SCAN - 1, 1).convert(carried);
    let ends = lasts.apply(Op::Scan { combiner, axis });
    let later = ends
        .slice_along(axis, 0, count - 1)
        .binary(combiner, own.slice_along(axis, 1, count - 1).convert(carried));
    let last = rest.map(|rest| {
        ends.slice_along(axis, count - 1, 1).binary(combiner, rest.apply(within).convert(carried))
    });
    // Unlike a concatenation's pieces, each update has loops of its own, and fuses with its blocks.
    let pieces = [own.slice_along(axis, 0, 1), later].into_iter().chain(last);
    let (mut result, mut start) = (x.draft.zeros(dtype, &x.dims()), 0);
    for piece in pieces {
        let length = piece.size(axis) * piece.size(axis + 1);
        let piece = piece.convert(dtype).reshape(&x.dims_with(axis, length));
        result = result.with_slice_at(axis, x.draft.index(start), piece);
        start += length;
    }
    result
}
