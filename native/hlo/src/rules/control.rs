//! Rules of tuples and of the ops that run other computations.

use super::{Rule, check_axes, numeric, require};
use crate::{Op, Region, limits};
use rexla_tensor::{DType, Shape};

pub fn tuple_element(operands: &[&Shape], index: usize) -> Rule<Shape> {
    let [Shape::Tuple(elements)] = operands else { return Err("expected a tuple".into()) };
    elements.get(index).cloned().ok_or_else(|| format!("there is no element {index}"))
}

pub fn with_regions(op: &Op, operands: &[&Shape], regions: &[Region]) -> Rule<Shape> {
    let shallow = regions.iter().all(|region| region.depth < limits::NESTING);
    require!(shallow, "computations nest past the limit of {}", limits::NESTING);
    let pred = Shape::array(DType::Pred, &[]);
    match (op, operands, regions) {
        (Op::Call | Op::Fusion(_), _, [callee]) => {
            check_call(callee, operands, callee.result_shape())
        }
        (Op::Fold(axes), [Shape::Array(x), initial], [step]) => {
            let scalar = Shape::array(x.dtype, &[]);
            require!(**initial == scalar, "expected an initial scalar of the array's type");
            check_call(step, &[&scalar; 2], &scalar)?;
            check_axes(axes, x.rank())?;
            Ok(Shape::array(x.dtype, &numeric::other_sizes(x, axes)))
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

fn check_call(callee: &Region, arguments: &[&Shape], result: &Shape) -> Rule<Shape> {
    let name = callee.name();
    if !callee.parameter_shapes().eq(arguments.iter().copied()) {
        let parameters = Shape::Tuple(callee.parameter_shapes().cloned().collect());
        return Err(format!("{name:?} takes {parameters}"));
    }
    let given = callee.result_shape();
    require!(given == result, "expected {name:?} to give {result}, but it gives {given}");
    Ok(result.clone())
}
