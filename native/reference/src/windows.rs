//! Ops that slide a window, each as a rule for the element at one index.

use crate::array::{Array, at};
use crate::scalars::combine;
use ndarray::{Dimension, indices};
use rexla_hlo::{BinaryOp, Convolution, Window};
use rexla_tensor::{ArrayShape, DType, Scalar};

pub fn element(x: &Array, window: &Window, index: &[usize]) -> Scalar {
    let (taps, places) = index.split_at(x.ndim());
    x[at(x.ndim(), |a| places[a] * window.strides[a] + taps[a] * window.dilations[a])]
}

pub fn convolution(
    x: &Array,
    kernel: &Array,
    spec: &Convolution,
    dtype: DType,
    result: &ArrayShape,
    index: &[usize],
) -> Scalar {
    let x = x.view().permuted_axes(&*spec.input_order);
    let kernel = kernel.view().permuted_axes(&*spec.kernel_order);
    let out: Vec<usize> = spec.output_order.iter().map(|&axis| index[axis]).collect();
    let group = |groups: usize| out[1] / (kernel.shape()[0] / groups);
    let batch = out[0] + group(spec.batch_groups) * result.dims[spec.output_order[0]];
    let first_feature = group(spec.feature_groups) * kernel.shape()[1];

    let zero = Scalar::Int(0).convert(dtype);
    let term = |inner: &[usize]| {
        let spatial = spec.padding.iter().enumerate().map(|(a, padding)| {
            let place = out[a + 2] * spec.strides[a] + inner[a + 1] * spec.kernel_dilations[a];
            let shifted = usize::try_from(place as isize - padding.low).ok()?;
            (shifted % (padding.interior + 1) == 0).then(|| shifted / (padding.interior + 1))
        });
        let source = [Some(batch), Some(first_feature + inner[0])].into_iter().chain(spatial);
        let value = source.collect::<Option<Vec<_>>>().and_then(|source| x.get(&*source).copied());
        combine(
            BinaryOp::Multiply,
            dtype,
            value.unwrap_or(zero),
            kernel[&*[&out[1..2], inner].concat()],
        )
    };
    let terms = indices(&kernel.shape()[1..]).into_iter().map(|inner| term(inner.slice()));
    terms.fold(zero, |total, term| combine(BinaryOp::Add, dtype, total, term))
}
