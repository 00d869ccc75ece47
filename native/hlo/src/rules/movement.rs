//! Rules of the ops that move elements to places known in advance.

use super::{Rule, check_axes, require};
use crate::Padding;
use rexla_tensor::ArrayShape;

pub fn reshape(x: &ArrayShape, dims: &[usize]) -> Rule<ArrayShape> {
    let result = ArrayShape::new(x.dtype, dims);
    let fits = result.is_addressable() && result.count() == x.count();
    require!(fits, "expected a shape of {} elements, got {result}", x.count());
    Ok(result)
}

pub fn transpose(x: &ArrayShape, order: &[usize]) -> Rule<ArrayShape> {
    require!(order.len() == x.rank(), "expected all {} axes, got {order:?}", x.rank());
    check_axes(order, x.rank())?;
    Ok(ArrayShape { dtype: x.dtype, dims: order.iter().map(|&axis| x.dims[axis]).collect() })
}

pub fn broadcast(x: &ArrayShape, dims: &[usize], axes: &[usize]) -> Rule<ArrayShape> {
    require!(
        axes.len() == x.rank(),
        "expected a place for each of {} axes, got {axes:?}",
        x.rank()
    );
    check_axes(axes, dims.len())?;
    let fits = x.dims.iter().zip(axes).all(|(&size, &axis)| size == 1 || size == dims[axis]);
    require!(fits, "does not fit axes {axes:?} of {dims:?}");
    Ok(ArrayShape::new(x.dtype, dims))
}

pub fn slice(
    x: &ArrayShape,
    starts: &[usize],
    limits: &[usize],
    strides: &[usize],
) -> Rule<ArrayShape> {
    let complete = [starts, limits, strides].iter().all(|list| list.len() == x.rank());
    require!(complete, "expected a start, a limit and a stride for each of {} axes", x.rank());
    let size = |axis: usize| {
        let (start, limit) = (starts[axis], limits[axis]);
        require!(
            start <= limit && limit <= x.dims[axis],
            "{start}..{limit} is outside axis {axis}"
        );
        require!(strides[axis] > 0, "expected positive strides, got {strides:?}");
        Ok((limit - start).div_ceil(strides[axis]))
    };
    Ok(ArrayShape { dtype: x.dtype, dims: (0..x.rank()).map(size).collect::<Rule<_>>()? })
}

pub fn concatenate(first: &ArrayShape, rest: &[&ArrayShape], axis: usize) -> Rule<ArrayShape> {
    check_axes(&[axis], first.rank())?;
    let mut result = first.clone();
    for x in rest {
        let agrees = x.dtype == first.dtype
            && x.rank() == first.rank()
            && (0..x.rank()).all(|other| other == axis || x.dims[other] == first.dims[other]);
        require!(agrees, "expected operands that differ only on axis {axis}");
        result.dims[axis] = result.dims[axis].saturating_add(x.dims[axis]);
    }
    Ok(result)
}

pub fn pad(x: &ArrayShape, value: &ArrayShape, padding: &[Padding]) -> Rule<ArrayShape> {
    require!(*value == ArrayShape::new(x.dtype, &[]), "expected a scalar of the array's type");
    require!(padding.len() == x.rank(), "expected padding for each of {} axes", x.rank());
    let size = |(&size, padding): (&usize, &Padding)| {
        let gaps = (size.saturating_sub(1) as i128).saturating_mul(padding.interior as i128);
        let padded = gaps.saturating_add(size as i128 + padding.low as i128 + padding.high as i128);
        usize::try_from(padded).map_err(|_| format!("would give an axis of size {padded}"))
    };
    let dims = x.dims.iter().zip(padding).map(size).collect::<Rule<_>>()?;
    Ok(ArrayShape { dtype: x.dtype, dims })
}
