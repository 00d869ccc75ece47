//! Recognises comparators and reducers by what they do, however they are written.
//!
//! A function that only compares and selects can tell nothing of its arguments but their order.
//! Trying it on every way in which they can be ordered therefore proves what it does on all.

use crate::{canonical, simplify};
use rexla_compose::Draft;
use rexla_hlo::{BinaryOp, Computation, Id, Op, Region, UnaryOp};
use rexla_tensor::{ArrayShape, Class, DType, Literal, Scalar};
use std::cmp::Ordering;

/// Whether `function` only compares and selects, and keeps apart parameters of different `role`s.
/// The constants that it may use are among the [`samples`].
pub fn only_orders(function: &Computation, role: impl Fn(usize) -> usize) -> bool {
    let mut roles: Vec<Option<usize>> = Vec::new();
    function.instructions().all(|(id, instruction)| {
        let is_pred =
            |id: Id| function[id].shape.as_array().is_some_and(|x| x.dtype == DType::Pred);
        let mut given = instruction.operands.iter().filter_map(|id| roles[id.index()]);
        let mut own = given.next();
        let is_unmixed = given.all(|other| Some(other) == own);
        // A key is an integer, and an integer constant says nothing of the float behind it.
        let keys = instruction
            .operands
            .iter()
            .filter(|&&id| function[id].op == Op::Unary(UnaryOp::OrderKey));
        let keys = keys.count();
        let is_allowed = match &instruction.op {
            Op::Tuple => return id == function.root(),
            Op::Parameter { index, .. } => {
                own = Some(role(*index));
                true
            }
            Op::Constant(literal) => literal
                .scalars()
                .all(|x| is_pred(id) || !x.to_f64().is_finite() || x.to_complex().norm() == 0.0),
            Op::Binary(op) if op.is_comparison() => keys != 1,
            Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) | Op::Unary(UnaryOp::Not) => {
                is_pred(id)
            }
            Op::Select | Op::Binary(BinaryOp::Max | BinaryOp::Min) => keys == 0,
            Op::Unary(UnaryOp::IsNan | UnaryOp::OrderKey) => true,
            _ => false,
        };
        roles.push(own.filter(|_| !is_pred(id)));
        let is_real_scalar = |x: &ArrayShape| x.rank() == 0 && x.dtype.class() != Class::Complex;
        is_allowed && is_unmixed && instruction.shape.as_array().is_some_and(is_real_scalar)
    })
}

/// Every pair of samples: zeros, infinities and NaNs, and two numbers in each gap between them.
pub fn pairs(dtype: DType) -> Vec<[Scalar; 2]> {
    let samples: Vec<Scalar> = match dtype.class() {
        Class::Float => [0.0, 1.0, 2.0, f64::INFINITY, f64::NAN]
            .iter()
            .flat_map(|&x| [Scalar::Float(x), Scalar::Float(-x)])
            .collect(),
        _ => (-2..=2).map(Scalar::Int).collect(),
    };
    let samples: Vec<Scalar> = samples.into_iter().map(|x| x.convert(dtype)).collect();
    samples.iter().flat_map(|&a| samples.iter().map(move |&b| [a, b])).collect()
}

pub fn is_nan(x: Scalar) -> bool {
    x.to_f64().is_nan()
}

/// The order that the kernels sort and take an argmax by: NaN is greatest, and the zeros are equal.
pub fn compare([a, b]: [Scalar; 2]) -> Ordering {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => a.cmp(&b),
        _ => a.to_f64().partial_cmp(&b.to_f64()).unwrap_or(is_nan(a).cmp(&is_nan(b))),
    }
}

/// Each result of `function` in each of `count` trials. `argument` takes a trial and a parameter.
pub fn results(
    function: &Region,
    count: usize,
    argument: impl Fn(usize, usize) -> Scalar,
) -> Option<Vec<Vec<Scalar>>> {
    let trials = Draft::computation("trials", [], |draft, _| {
        let shapes = function.parameter_shapes().flat_map(|shape| shape.as_array());
        let columns = shapes.enumerate().map(|(parameter, scalar)| {
            let values = (0..count).map(|trial| argument(trial, parameter));
            draft.constant(ArrayShape::new(scalar.dtype, &[count]), values)
        });
        draft.tuple(&draft.map(function, &columns.collect::<Vec<_>>()).elements())
    });
    let trials = simplify::run(&canonical::run(&trials.ok()?).ok()?).ok()?;

    let mut values: Vec<Literal> = Vec::new();
    for (_, instruction) in trials.instructions() {
        let operands: Vec<&Literal> =
            instruction.operands.iter().map(|id| &values[id.index()]).collect();
        let value = match &instruction.op {
            Op::Tuple => return Some(operands.iter().map(|x| x.scalars().collect()).collect()),
            Op::Constant(literal) => literal.clone(),
            op => simplify::compute(op, &operands, instruction.array()).ok()?,
        };
        values.push(value);
    }
    None
}
