//! Computes small results of constants ahead, with the kernels that would compute them later.

use super::Simplifier;
use rexla_hlo::{Id, Op, Result};
use rexla_kernels::{map::Kernel, movement};
use rexla_tensor::{ArrayShape, Layout, Literal, Scalar};
use smallvec::SmallVec;

/// Larger results would cost compile time and memory, and gain little over a fused loop.
const MOST_ELEMENTS: usize = 1024;

impl Simplifier {
    pub(super) fn fold(&self, op: &Op, operands: &[Id]) -> Result<Option<Literal>> {
        // A broadcast is as cheap to read as its result, and smaller.
        let is_foldable = op.is_elementwise()
            || matches!(op, Op::Iota { .. })
            || op.is_view() && !matches!(op, Op::Broadcast { .. });
        let literals = operands.iter().map(|&id| self.graph[id].literal());
        let literals: Option<SmallVec<[&Literal; 3]>> = literals.collect();
        let Some(literals) = literals.filter(|_| is_foldable) else { return Ok(None) };
        let shape = self.graph.infer(op, operands, &[])?;
        let Some(result) = shape.as_array().filter(|array| array.count() <= MOST_ELEMENTS) else {
            return Ok(None);
        };

        // Scalars stay scalars, so that rules and fusions can still see them.
        if op.is_view() && literals[0].shape().rank() == 0 {
            return Ok(None);
        }
        compute(op, &literals, result).map(Some)
    }
}

/// The result of a canonical iota, view or elementwise op.
pub fn compute(op: &Op, operands: &[&Literal], result: &ArrayShape) -> Result<Literal> {
    Ok(match operands.last() {
        None => Literal::from_scalars(result.clone(), (0..).map(Scalar::Int))?,
        Some(source) if op.is_view() => {
            let layout = op.view_layout(&Layout::dense(&source.shape().dims), result);
            let layout = layout.expect("any view of a dense array has a layout");
            let width = result.dtype.width();
            Literal::new(result.clone(), |out| movement::read(source.bytes(), &layout, width, out))?
        }
        Some(last) => {
            let kernel = Kernel::new(op, last.shape().dtype).expect("a canonical op has a kernel");
            let bytes = [0, 1, 2].map(|index| operands.get(index).map_or(&[][..], |x| x.bytes()));
            Literal::new(result.clone(), |out| (kernel.run)(&bytes, out))?
        }
    })
}
