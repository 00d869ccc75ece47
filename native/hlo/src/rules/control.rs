//! Rules of tuples, tokens and control flow.

use super::{Rule, require};
use crate::{Op, Region};
use rexla_tensor::{DType, Shape};

pub fn tuple_element(operands: &[&Shape], index: usize) -> Rule<Shape> {
    let [Shape::Tuple(elements)] = operands else { return Err("expected a tuple".into()) };
    elements.get(index).cloned().ok_or_else(|| format!("there is no element {index}"))
}

pub fn with_tokens(op: &Op, operands: &[&Shape]) -> Rule<Shape> {
    match (op, operands) {
        (Op::AfterAll, tokens) if tokens.iter().all(|x| **x == Shape::Token) => Ok(Shape::Token),
        (Op::Infeed(shape), [Shape::Token]) => {
            Ok(Shape::Tuple([shape.clone(), Shape::Token].into()))
        }
        (Op::Outfeed, [_, Shape::Token]) => Ok(Shape::Token),
        (Op::Outfeed, _) => Err("expected a value and a token".into()),
        _ => Err("expected a token".into()),
    }
}

pub fn assertion(operands: &[&Shape]) -> Rule<Shape> {
    let expected = [DType::Pred, DType::S64].map(|dtype| Shape::array(dtype, &[]));
    let fits = operands.iter().copied().eq(expected.iter().take(operands.len().max(1)));
    require!(fits, "expected a pred[], and at most an s64[]");
    Ok(Shape::Token)
}

pub fn with_regions(op: &Op, operands: &[&Shape], regions: &[Region]) -> Rule<Shape> {
    let pred = Shape::array(DType::Pred, &[]);
    match (op, operands, regions) {
        (Op::Call | Op::Fusion(_), _, [callee]) => {
            check_call(callee, operands, callee.result_shape())
        }
        (Op::While, [state], [condition, body]) => {
            check_call(condition, operands, &pred)?;
            check_call(body, operands, state)
        }
        (Op::Conditional, [selector, arguments @ ..], [first, ..])
            if arguments.len() == regions.len() =>
        {
            let selects = **selector == Shape::array(DType::S32, &[])
                || (**selector == pred && regions.len() == 2);
            require!(selects, "expected to select with an s32[], or a pred[] between two branches");
            for (branch, argument) in regions.iter().zip(arguments) {
                check_call(branch, &[argument], first.result_shape())?;
            }
            Ok(first.result_shape().clone())
        }
        _ => Err(format!("cannot take these operands with {} computations", regions.len())),
    }
}

pub fn check_call(callee: &Region, arguments: &[&Shape], result: &Shape) -> Rule<Shape> {
    let name = callee.name();
    if !callee.parameter_shapes().eq(arguments.iter().copied()) {
        let parameters = Shape::Tuple(callee.parameter_shapes().cloned().collect());
        let expected = Shape::Tuple(arguments.iter().copied().cloned().collect());
        return Err(format!("expected {name:?} to take {expected}, but it takes {parameters}"));
    }
    let given = callee.result_shape();
    require!(given == result, "expected {name:?} to give {result}, but it gives {given}");
    Ok(result.clone())
}
