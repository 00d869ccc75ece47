//! Brings every instruction into the one form that kernels exist for. Afterwards:
//!
//! - nothing computes on an empty array, and nothing accumulates in a type that is not native;
//! - an iota is a vector, a dot is `[batch.., m, k] × [batch.., k, n]`, a reduction covers one
//!   run of neighbouring axes, and sorts follow the last axis;
//! - gathers and scatters take indices as `[count, length]` and windows as `[count, sizes..]`;
//! - the only convolutions are those for Winograd's algorithm, with their features last;
//! - there are no random numbers, calls or fusions, and no region but those of loops and conditionals,
//!   and bodies of elementwise ops.
//!
//! The reshapes and transposes that this adds are mostly absorbed by fusion.

mod axes;
mod convolution;
mod dots;
mod empty;
mod long_rows;
mod reductions;
mod scaled;
mod transposed;
mod types;
mod windows;

pub use convolution::winograd_images;

use crate::expand;
use crate::rewrite::Rewrite;
use rexla_hlo::{Builder, Computation, Id, Op, Region, Result};
use rexla_tensor::DType;
use rustc_hash::FxHashMap;

pub fn run(computation: &Computation) -> Result<Computation> {
    Canonicalizer::run(computation)
}

/// The narrowest lanes that hold every position along an axis.
fn position_type(size: usize) -> DType {
    if i32::try_from(size).is_ok() { DType::S32 } else { DType::S64 }
}

struct Canonicalizer {
    graph: Builder,
    /// The two operands of each, in case its results are scaled and summed.
    integer_dots: FxHashMap<Id, [Id; 2]>,
}

impl Rewrite for Canonicalizer {
    fn new(builder: Builder) -> Self {
        Self { graph: builder, integer_dots: FxHashMap::default() }
    }

    fn builder(&self) -> &Builder {
        &self.graph
    }

    fn builder_mut(&mut self) -> &mut Builder {
        &mut self.graph
    }

    fn into_builder(self) -> Builder {
        self.graph
    }

    fn emit(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        if matches!(op, Op::Rng { .. } | Op::Pack | Op::Unsupported(_)) {
            return self.emit_control(op, operands, &[]);
        }
        let shape = self.graph.infer(&op, operands, &[])?;
        let result = match (&op, shape.as_array()) {
            (Op::Constant(_) | Op::GetTupleElement(_), _) | (_, None) => {
                return self.graph.add(op, operands);
            }
            (_, Some(result)) => result,
        };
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
            Op::While | Op::Conditional => self.keep_control(op, operands, regions),
            Op::Fold(_) | Op::ScanWith(_) if self.is_loop_nest(&op, operands, &regions[0]) => {
                self.with_body(op, operands, &regions[0])
            }
            Op::Unsupported(op) => Err(self.graph.refuse(&op.name, operands, op.reason)),
            _ => {
                let expansion = expand::expansion(&self.graph, &op, operands, regions)?;
                self.replay(&expansion, Some(operands))
            }
        }
    }
}
