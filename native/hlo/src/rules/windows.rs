//! Rules of the ops that slide a window.

use super::numeric::sizes;
use super::{Rule, check_axes, movement, require};
use crate::{Convolution, Window};
use rexla_tensor::{ArrayShape, DType};

pub fn windows(x: &ArrayShape, window: &Window) -> Rule<ArrayShape> {
    let Window { sizes, strides, dilations } = window;
    let valid =
        [sizes, strides, dilations].iter().all(|list| list.len() == x.rank() && !list.contains(&0));
    require!(valid, "expected a positive size, stride and dilation for each of {} axes", x.rank());
    let places = (0..x.rank()).map(|axis| {
        let span = (sizes[axis] - 1).saturating_mul(dilations[axis]);
        x.dims[axis].saturating_sub(span).div_ceil(strides[axis])
    });
    Ok(ArrayShape { dtype: x.dtype, dims: sizes.iter().copied().chain(places).collect() })
}

pub fn convolution(x: &ArrayShape, kernel: &ArrayShape, spec: &Convolution) -> Rule<ArrayShape> {
    require!(x.dtype == kernel.dtype, "expected operands of one type");
    require!(x.dtype != DType::Pred, "is not defined for pred");
    require!(
        x.rank() >= 2 && x.rank() == kernel.rank(),
        "expected operands of one rank, 2 or more"
    );
    for order in [&spec.input_order, &spec.kernel_order, &spec.output_order] {
        require!(order.len() == x.rank(), "expected all {} axes, got {order:?}", x.rank());
        check_axes(order, x.rank())?;
    }
    let (input, taps) = (sizes(x, &spec.input_order), sizes(kernel, &spec.kernel_order));
    let (features, batches) = (spec.feature_groups, spec.batch_groups);
    require!(features.min(batches) == 1, "expected feature groups or batch groups, not both");
    let divides = taps[1].checked_mul(features) == Some(input[1])
        && input[0].is_multiple_of(batches)
        && taps[0].is_multiple_of(features.max(batches));
    require!(
        divides,
        "expected sizes that fit {features} feature groups and {batches} batch groups"
    );

    let image = ArrayShape::new(x.dtype, &input[2..]);
    let padded = movement::pad(&image, &ArrayShape::new(x.dtype, &[]), &spec.padding)?;
    let (strides, dilations) = (spec.strides.clone(), spec.kernel_dilations.clone());
    let slid = windows(&padded, &Window { sizes: taps[2..].into(), strides, dilations })?;
    let in_order = [&[input[0] / batches, taps[0]], &slid.dims[image.rank()..]].concat();
    let mut result = x.clone();
    spec.output_order.iter().zip(in_order).for_each(|(&axis, size)| result.dims[axis] = size);
    Ok(result)
}
