//! Brings every instruction into the one form that kernels exist for. Afterwards:
//!
//! - nothing computes on an empty array, or in a type that is not native;
//! - an iota is a vector, a dot is `[batch.., m, k] × [batch.., k, n]`, a reduction covers one
//!   run of neighbouring axes, and searches, scans and sorts follow the last axis;
//! - gathers and scatters take indices as `[count, length]` and windows as `[count, sizes..]`;
//! - there are no convolutions, folds, calls or fusions.
//!
//! The reshapes and transposes that this adds are mostly absorbed by fusion.

mod axes;
mod convolution;
mod empty;
mod fold;
mod types;

use crate::rewrite::Rewrite;
use rexla_hlo::{Builder, Computation, Id, Op, Region, Result};

pub fn run(computation: &Computation) -> Result<Computation> {
    Canonicalizer::run(computation)
}

struct Canonicalizer(Builder);

impl Rewrite for Canonicalizer {
    fn new(builder: Builder) -> Self {
        Self(builder)
    }

    fn builder(&self) -> &Builder {
        &self.0
    }

    fn builder_mut(&mut self) -> &mut Builder {
        &mut self.0
    }

    fn into_builder(self) -> Builder {
        self.0
    }

    fn emit(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        if matches!(
            op,
            Op::Constant(_) | Op::Tuple | Op::GetTupleElement(_) | Op::Factor(_) | Op::HostCall(_)
        ) {
            return self.0.add(op, operands);
        }
        let shape = self.0.infer(&op, operands, &[])?;
        let result = shape.as_array().expect("only tuple ops give tuples");
        if let Some(id) = self.without_empty_arrays(&op, operands, result)? {
            return Ok(id);
        }
        match self.in_native_types(&op, operands, result)? {
            Some(id) => Ok(id),
            None => self.on_standard_axes(op, operands, result),
        }
    }

    fn emit_control(&mut self, op: Op, operands: &[Id], regions: &[Region]) -> Result<Id> {
        match op {
            Op::Call | Op::Fusion(_) => self.replay(&regions[0], Some(operands)),
            Op::Fold(axes) => self.fold(operands[0], operands[1], &axes, &regions[0]),
            _ => self.keep_control(op, operands, regions),
        }
    }
}
