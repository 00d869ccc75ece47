//! Follows each op that can make a NaN, or be given an index out of range, with an assertion.
//!
//! This comes before the other passes, so it speaks of the ops that the user wrote, and the
//! assertions keep their order through them.

use crate::rewrite::rebuild;
use rexla_compose::{Draft, Value, compose};
use rexla_hlo::{
    Assertion, BinaryOp, Builder, Check, Computation, Family, Instruction, Op, Region, Result,
    UnaryOp,
};
use rexla_tensor::{Class, DType, Scalar};
use std::sync::Arc;

pub fn with_checks(computation: &Computation, checks: &[Check]) -> Result<Computation> {
    let mut builder = Builder::new(computation.name());
    let root = rebuild(
        &mut builder,
        |own| own,
        computation,
        |builder, _, instruction, operands| {
            let (op, regions) = (&instruction.op, regions(instruction, checks)?);
            compose(builder, op.name(), &operands, |draft, operands| {
                if checks.contains(&Check::Bounds) {
                    check_bounds(op, operands);
                }
                let result = draft.add_with_regions(op.clone(), operands, regions);
                if checks.contains(&Check::Nan) && can_make_nan(op) {
                    check_nan(op, operands, result);
                }
                result
            })
        },
    )?;
    builder.build(root)
}

/// An op that applies a function to elements is checked as a whole.
fn regions(instruction: &Instruction, checks: &[Check]) -> Result<Vec<Region>> {
    let checked = |region: &Region| match instruction.op {
        Op::While | Op::Conditional | Op::Call | Op::Fusion(_) => {
            with_checks(region, checks).map(Arc::new)
        }
        _ => Ok(Arc::clone(region)),
    };
    instruction.regions.iter().map(checked).collect()
}

fn can_make_nan(op: &Op) -> bool {
    use Family::*;
    match op.family() {
        Elementwise => *op != Op::Select,
        Reduction | Scan | Matmul | Fourier | Factorisation => true,
        Indexing => matches!(op, Op::Scatter { combiner: Some(_), .. } | Op::ScatterWith(_)),
        Source | Movement | Sort | Control | Callback | Fusion | Unsupported => false,
    }
}

/// A NaN that was there already is only passed on.
fn check_nan(op: &Op, operands: &[Value], result: Value) {
    let is_by_element = op.is_elementwise() && operands.iter().all(|x| x.dims() == result.dims());
    let Some(found) = nans(&result.elements(), is_by_element) else { return };
    let made =
        nans(operands, is_by_element).map_or(found, |given| found.binary(BinaryOp::Greater, given));
    let reason = format!("made a NaN in its {} result", result.shape());
    assert(result.draft, Check::Nan, op, reason, &[any(made)]);
}

/// Whether any of the values is NaN: at each position, or else anywhere.
fn nans<'a>(values: &[Value<'a>], is_by_element: bool) -> Option<Value<'a>> {
    let floats =
        values.iter().filter(|x| matches!(x.dtype().class(), Class::Float | Class::Complex));
    let marks = floats.map(|x| x.unary(UnaryOp::IsNan));
    marks.map(|x| if is_by_element { x } else { any(x) }).reduce(|a, b| a.binary(BinaryOp::Or, b))
}

fn any(marks: Value) -> Value {
    marks.flatten().reduce(BinaryOp::Or, &[0])
}

fn check_bounds(op: &Op, operands: &[Value]) {
    let check = |axis: usize, window: usize, starts: Value| {
        check_starts(op, starts, axis, operands[0].size(axis) as i128 - window as i128);
    };
    let component = |indices: usize, vector_axis: usize, position: usize| match operands[indices] {
        scalars if vector_axis == scalars.rank() => scalars,
        vectors => vectors.slice_along(vector_axis, position, 1),
    };
    match op {
        Op::DynamicSlice(sizes) => {
            (0..sizes.len()).for_each(|axis| check(axis, sizes[axis], operands[1 + axis]));
        }
        Op::DynamicUpdateSlice => {
            let sizes = operands[1].dims();
            (0..sizes.len()).for_each(|axis| check(axis, sizes[axis], operands[2 + axis]));
        }
        Op::Gather(axes) => {
            for (position, &axis) in axes.start_index_map.iter().enumerate() {
                check(axis, axes.slice_sizes[axis], component(1, axes.index_vector_dim, position));
            }
        }
        Op::Scatter { axes, .. } | Op::ScatterWith(axes) => {
            let indices = operands.len() / 2;
            let mut sizes = operands[indices + 1].sizes(&axes.update_window_dims);
            axes.inserted_window_dims.iter().for_each(|&axis| sizes.insert(axis, 1));
            for (position, &axis) in axes.scatter_dims_to_operand_dims.iter().enumerate() {
                check(axis, sizes[axis], component(indices, axes.index_vector_dim, position));
            }
        }
        _ => {}
    }
}

fn check_starts(op: &Op, starts: Value, axis: usize, last: i128) {
    let is_known_good = matches!(starts.known(), Some(Scalar::Int(n)) if (0..=last).contains(&n));
    if starts.array().count() == 0 || starts.rank() == 0 && is_known_good {
        return;
    }
    let starts = match starts.flatten() {
        wide if wide.dtype() == DType::U64 => wide.binary(BinaryOp::Min, i64::MAX as u64),
        narrow => narrow,
    };
    let [least, greatest] =
        [BinaryOp::Min, BinaryOp::Max].map(|end| starts.convert(DType::S64).reduce(end, &[0]));
    let is_negative = least.less(0);
    let is_past =
        greatest.binary(BinaryOp::Greater, starts.draft.scalar(DType::S64, Scalar::Int(last)));
    let found = [is_negative.binary(BinaryOp::Or, is_past), is_negative.select(least, greatest)];
    let reason = format!("expected an index from 0 to {last} on axis {axis}");
    assert(starts.draft, Check::Bounds, op, reason, &found);
}

fn assert(draft: &Draft, check: Check, op: &Op, reason: String, operands: &[Value]) {
    draft.add(Op::Assert(Box::new(Assertion { check, op: op.name().into(), reason })), operands);
}
