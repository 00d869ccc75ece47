//! A convolution's axes as both text formats show them: a letter or a number for each.

use crate::error::{Error, Result};
use crate::module::{Attributes, Operation};
use crate::names::CONVOLUTION_AXES;
use rexla_tensor::Dims;

/// From the labels of the input, the kernel and the result.
pub fn read(offset: usize, labels: [Vec<String>; 3], attributes: &mut Attributes) -> Result<()> {
    for (labels, (letters, spatial)) in labels.iter().zip(CONVOLUTION_AXES) {
        let axis_of = |label: &str| {
            let found = labels.iter().take(64).position(|own| own == label);
            found.ok_or_else(|| Error::at(offset, format!("expected an axis labelled {label}")))
        };
        for (letter, name) in letters {
            attributes.set(name, axis_of(letter)?);
        }
        let axes = (0..labels.len() - 2).map(|number| axis_of(&number.to_string()));
        attributes.set(spatial, &*axes.collect::<Result<Dims>>()?);
    }
    Ok(())
}

/// For the input, the kernel and the result: the two axes that are not spatial, then the others.
pub fn orders(operation: &Operation) -> Result<[Dims; 3]> {
    let [input, kernel, output] =
        CONVOLUTION_AXES.map(|([first, second], spatial)| -> Result<Dims> {
            Ok([operation.size(first.1)?, operation.size(second.1)?]
                .into_iter()
                .chain(operation.sizes(spatial)?)
                .collect())
        });
    Ok([input?, kernel?, output?])
}

pub fn write(operation: &Operation) -> [Vec<String>; 3] {
    let orders = orders(operation).unwrap_or_default();
    std::array::from_fn(|side| {
        let label = |axis| match orders[side].iter().position(|&own| own == axis) {
            Some(role @ 0..2) => CONVOLUTION_AXES[side].0[role].0.into(),
            Some(role) => (role - 2).to_string(),
            None => "?".into(),
        };
        (0..orders[side].len()).map(label).collect()
    })
}
