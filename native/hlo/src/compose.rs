//! Conveniences of the op-by-op API, each spelled out in plain instructions.

use crate::{
    BinaryOp, Builder, Computation, DotAxes, Id, Op, Operands, Region, Result, ScatterAxes,
};
use rexla_tensor::{ArrayShape, DType, Dims, Shape};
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

        let mut stretched = Operands::from_slice(operands);
        for ((id, shape), axes) in stretched.iter_mut().zip(&shapes).zip(placements) {
            if shape.dims != dims {
                *id = self.add(Op::Broadcast { dims: dims.clone(), axes }, &[*id])?;
            }
        }
        self.add(op, &stretched)
    }

    /// Contracts the last axis of the left operand with the first of the right.
    pub fn dot(&mut self, operands: &[Id]) -> Result<Id> {
        match &*self.arrays("dot", operands)? {
            [lhs, rhs] if [lhs, rhs].iter().all(|shape| matches!(shape.rank(), 1 | 2)) => {
                let (lhs_contracting, rhs_contracting) = (smallvec![lhs.rank() - 1], smallvec![0]);
                let axes = DotAxes { lhs_contracting, rhs_contracting, ..DotAxes::default() };
                self.add(Op::Dot(Box::new(axes)), operands)
            }
            _ => Err(self.refuse("dot", operands, "expected two vectors or matrices".into())),
        }
    }

    /// Reduces the first operand with `reducer`, starting from the second.
    pub fn reduce(&mut self, operands: &[Id], reducer: &Region, axes: Dims) -> Result<Id> {
        let dtype = match &*self.arrays("reduce", operands)? {
            [array, initial] if *initial == ArrayShape::new(array.dtype, &[]) => array.dtype,
            _ => {
                let reason = "expected an array and an initial scalar of its type";
                return Err(self.refuse("reduce", operands, reason.into()));
            }
        };
        let Ok(combiner) = combiner(reducer, dtype) else {
            return self.add_with_regions(Op::Fold(axes), operands, vec![reducer.clone()]);
        };
        let reduced = self.add(Op::Reduce { combiner, axes }, &operands[..1])?;
        match self[operands[1]].literal().and_then(|literal| literal.scalars().next()) {
            initial if initial == combiner.identity(dtype) => Ok(reduced),
            _ => self.add_broadcasting(Op::Binary(combiner), &[operands[1], reduced], &[]),
        }
    }

    /// Scatters with `update`, which takes the old value and the new one.
    pub fn scatter(
        &mut self,
        operands: &[Id],
        update: &Computation,
        axes: ScatterAxes,
    ) -> Result<Id> {
        let dtype = self.arrays("scatter", operands)?.first().map_or(DType::Pred, |a| a.dtype);
        let refuse = |reason| self.refuse("scatter", operands, reason);
        let combiner = if update.parameters().get(1) == Some(&update.root()) {
            check_signature(update, dtype).map(|()| None).map_err(refuse)?
        } else {
            combiner(update, dtype).map(Some).map_err(refuse)?
        };
        self.add(Op::Scatter { axes: Box::new(axes), combiner }, operands)
    }

    fn arrays(&self, op: &'static str, operands: &[Id]) -> Result<Vec<ArrayShape>> {
        let array = |&id| match self.shape(id)? {
            Shape::Array(array) => Ok(array.clone()),
            Shape::Tuple(_) => Err(self.refuse(op, operands, "expected arrays, not tuples".into())),
        };
        operands.iter().map(array).collect()
    }
}

fn check_signature(function: &Computation, dtype: DType) -> std::result::Result<(), String> {
    let scalar = Shape::array(dtype, &[]);
    if function.parameter_shapes().eq([&scalar; 2]) && *function.result_shape() == scalar {
        Ok(())
    } else {
        Err(format!("expected {:?} to take two {scalar} and give one", function.name()))
    }
}

/// The op that `function` applies to its two parameters.
fn combiner(function: &Computation, dtype: DType) -> std::result::Result<BinaryOp, String> {
    check_signature(function, dtype)?;
    let root = &function[function.root()];
    let on_parameters = function.parameters().iter().all(|id| root.operands.contains(id));
    match root.op {
        Op::Binary(op) if op.is_combiner() && on_parameters => Ok(op),
        _ => Err(format!(
            "{:?} is not supported yet: expected one add, multiply, max, min, bitwise_and, \
             bitwise_or or bitwise_xor of its two parameters",
            function.name()
        )),
    }
}
