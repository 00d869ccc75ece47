//! Rules of the ops that apply a computation to single elements.

use super::control::check_call;
use super::{Rule, check_axes, indexing, numeric, require, tuple_of};
use crate::{Op, Region};
use rexla_tensor::{ArrayShape, DType, Shape};

pub fn with_region(op: &Op, operands: &[&ArrayShape], regions: &[Region]) -> Rule<Shape> {
    let [region] = regions else { return Err("expected one computation".into()) };
    let half = operands.len() / 2;
    match op {
        Op::Fold(axes) => {
            check_accumulating(operands, region, axes)?;
            spread(region, &numeric::other_sizes(operands[0], axes))
        }
        Op::ScanWith(axis) => {
            check_accumulating(operands, region, &[*axis])?;
            spread(region, &operands[0].dims)
        }
        Op::ScatterWith(axes) => {
            let (arrays, [indices, updates @ ..]) = operands.split_at(half) else {
                return Err("expected arrays, indices and updates".into());
            };
            let scalars = elements_of(arrays)?;
            require!(elements_of(updates)? == scalars, "expected updates of each array's type");
            indexing::scatter(arrays[0], indices, updates[0], axes)?;
            check_combining(region, &scalars)?;
            spread(region, &arrays[0].dims)
        }
        Op::SortBy(axis) => {
            let scalars = elements_of(operands)?;
            check_axes(&[*axis], operands[0].rank())?;
            let pairs: Vec<&Shape> = scalars.iter().flat_map(|x| [x, x]).collect();
            check_call(region, &pairs, &Shape::array(DType::Pred, &[]))?;
            Ok(match operands {
                &[only] => only.clone().into(),
                several => tuple_of(several.iter().copied().cloned()),
            })
        }
        _ => {
            let scalars = elements_of(operands)?;
            check_call(region, &scalars.iter().collect::<Vec<_>>(), region.result_shape())?;
            spread(region, &operands[0].dims)
        }
    }
}

/// The operands are arrays that have `axes`, then an initial scalar for each.
fn check_accumulating(operands: &[&ArrayShape], region: &Region, axes: &[usize]) -> Rule<()> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let scalars = elements_of(arrays)?;
    let fits = initial.iter().map(|&x| Some(x)).eq(scalars.iter().map(Shape::as_array));
    require!(fits, "expected an initial scalar of each array's type");
    check_axes(axes, arrays[0].rank())?;
    check_combining(region, &scalars)
}

/// The shape of one element of each array.
fn elements_of(arrays: &[&ArrayShape]) -> Rule<Vec<Shape>> {
    let agree = !arrays.is_empty() && arrays.iter().all(|x| x.dims == arrays[0].dims);
    require!(agree, "expected one or more arrays of the same dimensions");
    Ok(arrays.iter().map(|x| Shape::array(x.dtype, &[])).collect())
}

/// The region takes `scalars` twice and gives them once. One alone need not be in a tuple.
fn check_combining(region: &Region, scalars: &[Shape]) -> Rule<()> {
    let result = match (scalars, region.result_shape()) {
        ([only], Shape::Array(_)) => only.clone(),
        _ => Shape::Tuple(scalars.into()),
    };
    check_call(region, &scalars.iter().chain(scalars).collect::<Vec<_>>(), &result).map(drop)
}

/// The region's result, with `dims` in place of each scalar's.
fn spread(region: &Region, dims: &[usize]) -> Rule<Shape> {
    let (name, result) = (region.name(), region.result_shape());
    let one = |shape: &Shape| match shape {
        Shape::Array(x) if x.rank() == 0 => Ok(Shape::array(x.dtype, dims)),
        _ => Err(format!("expected {name:?} to give scalars, but it gives {result}")),
    };
    match result {
        Shape::Tuple(elements) => elements.iter().map(one).collect::<Rule<_>>().map(Shape::Tuple),
        other => one(other),
    }
}
