//! What a computation costs, from its shapes alone.

use crate::{Computation, Factorization, Id, Op};

impl Computation {
    /// Arithmetic operations in one run. A loop's body counts once, and so does the costliest
    /// branch. Conversions, selections and sorts count nothing.
    pub fn flops(&self) -> f64 {
        self.instructions().map(|(id, _)| self.flops_of(id)).fold(0.0, |total, own| total + own)
    }

    pub fn flops_of(&self, id: Id) -> f64 {
        let instruction = &self[id];
        let operand = |position: usize| self[instruction.operands[position]].array();
        let (read, written) =
            (|at| operand(at).count() as f64, || instruction.array().count() as f64);
        let from_end = |back: usize| operand(0).dims[operand(0).rank() - back] as f64;
        let regions = instruction.regions.iter().map(|region| region.flops());
        match &instruction.op {
            Op::Unary(_) | Op::Binary(_) => written(),
            Op::Reduce { .. } | Op::ArgReduce(_) | Op::Scan { .. } => read(0),
            Op::Scatter { combiner: Some(_), .. } => read(2),
            Op::Dot(axes) => {
                let summed = axes.lhs_contracting.iter().map(|&axis| operand(0).dims[axis] as f64);
                2.0 * written() * summed.product::<f64>()
            }
            Op::Convolution(spec) => {
                2.0 * written() * read(1) / operand(1).dims[spec.kernel_order[0]].max(1) as f64
            }
            Op::Fft { .. } => 5.0 * written() * from_end(1).max(1.0).log2(),
            Op::TriangularSolve { .. } => written() * from_end(1),
            // The leading terms for a square matrix, in units of its size cubed.
            Op::Factor(kind) => {
                let factor = match kind {
                    Factorization::Cholesky => 1.0 / 3.0,
                    Factorization::Lu => 2.0 / 3.0,
                    Factorization::Qr { .. } => 8.0 / 3.0,
                    Factorization::Eigh { .. } => 9.0,
                    Factorization::Svd { .. } => 21.0,
                };
                factor * read(0) * from_end(1).min(from_end(2))
            }
            Op::Map | Op::Fold(_) => read(0) * regions.sum::<f64>(),
            Op::ScatterWith(_) => read(instruction.operands.len() - 1) * regions.sum::<f64>(),
            Op::Call | Op::Fusion(_) | Op::While => regions.sum(),
            Op::Conditional => regions.fold(0.0, f64::max),
            _ => 0.0,
        }
    }
}
