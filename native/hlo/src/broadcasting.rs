//! Elementwise ops on operands of different sizes.

use crate::{Builder, Id, Op, Operands, Result, rules};
use rexla_tensor::{ArrayShape, Dims, Shape};
use smallvec::smallvec;

impl Builder {
    /// Adds an elementwise op, first stretching scalars and axes of size 1. An operand of lower
    /// rank lands on `axes` of the others.
    pub fn add_broadcasting(&mut self, op: Op, operands: &[Id], axes: &[usize]) -> Result<Id> {
        let shapes = self.arrays(op.name(), operands)?;
        let rank = shapes.iter().map(ArrayShape::rank).max().unwrap_or(0);
        let refuse = |reason| self.refuse(op.name(), operands, reason);

        let mut dims: Dims = smallvec![1; rank];
        let mut placements = Vec::new();
        for shape in &shapes {
            let placement: Dims = match shape.rank() {
                own if own == rank || own == 0 => (0..own).collect(),
                own if own == axes.len() && axes.iter().all(|&axis| axis < rank) => axes.into(),
                own => {
                    return Err(refuse(format!(
                        "expected {own} broadcast dimensions below {rank}, got {axes:?}"
                    )));
                }
            };
            for (&size, &axis) in shape.dims.iter().zip(&placement).filter(|(size, _)| **size != 1)
            {
                if dims[axis] != 1 && dims[axis] != size {
                    return Err(refuse(format!("expected sizes that agree on axis {axis}")));
                }
                dims[axis] = size;
            }
            placements.push(placement);
        }

        // The op is checked first, so that an error shows the shapes that the caller gave.
        let full: Vec<_> = shapes.iter().map(|x| Shape::array(x.dtype, &dims)).collect();
        rules::infer(&op, &full.iter().collect::<Vec<_>>(), &[]).map_err(refuse)?;

        let mut stretched = Operands::from_slice(operands);
        for ((id, shape), axes) in stretched.iter_mut().zip(&shapes).zip(placements) {
            if shape.dims != dims {
                *id = self.add(Op::Broadcast { dims: dims.clone(), axes }, &[*id])?;
            }
        }
        self.add(op, &stretched)
    }

    fn arrays(&self, op: &str, operands: &[Id]) -> Result<Vec<ArrayShape>> {
        let refusal = || self.refuse(op, operands, "expected arrays".into());
        operands.iter().map(|&id| self.shape(id)?.as_array().cloned().ok_or_else(refusal)).collect()
    }
}
