//! What a computation costs, from its shapes alone.

use crate::{Computation, Factorization, Id, Op, other_ops};
use rexla_tensor::Shape;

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
            Op::ScaledDot(_) => 2.0 * written() * from_end(1),
            Op::Convolution(spec) => {
                2.0 * written() * read(1) / operand(1).dims[spec.kernel_order[0]].max(1) as f64
            }
            Op::Fft { .. } => 5.0 * written() * from_end(1).max(1.0).log2(),
            Op::RealFft { length, .. } => 2.5 * written().max(read(0)) * (*length as f64).log2(),
            Op::TriangularSolve { .. } => written() * from_end(1),
            // The leading terms for a square matrix, in units of its size cubed.
            Op::Factor(kind) => {
                let factor = match kind {
                    Factorization::Cholesky => 1.0 / 3.0,
                    Factorization::Lu => 2.0 / 3.0,
                    Factorization::Qr { .. } | Factorization::SingularValues => 8.0 / 3.0,
                    Factorization::Eigenvalues { .. }
                    | Factorization::Reflections
                    | Factorization::ReflectedIdentity => 4.0 / 3.0,
                    Factorization::Eigh { .. } => 9.0,
                    Factorization::Svd { .. } => 21.0,
                };
                factor * read(0) * from_end(1).min(from_end(2))
            }
            Op::Map | Op::Fold(_) | Op::ScanWith(_) => read(0) * regions.sum::<f64>(),
            Op::ScatterWith(_) => read(instruction.operands.len() - 1) * regions.sum::<f64>(),
            Op::Call | Op::Fusion(_) | Op::While => regions.sum(),
            Op::Conditional => regions.fold(0.0, f64::max),
            #[allow(unreachable_patterns, reason = "some are above")]
            Op::Sort(_) | other_ops!() => 0.0,
        }
    }

    /// The bytes that an instruction must read and write, each once. What a fusion keeps to
    /// itself counts nothing, and nor does control flow.
    pub fn bytes_of(&self, id: Id) -> f64 {
        let instruction = &self[id];
        let from = |first: usize| -> f64 {
            instruction.operands[first..].iter().map(|&id| bytes(&self[id].shape)).sum()
        };
        let written = bytes(&instruction.shape);
        match &instruction.op {
            Op::Parameter { .. } | Op::Constant(_) | Op::Reshape(_) => 0.0,
            Op::Tuple | Op::GetTupleElement(_) | Op::Call | Op::While | Op::Conditional => 0.0,
            Op::Fusion(_) => instruction.regions[0].bytes_read() + written,
            Op::Slice { .. } | Op::DynamicSlice(_) | Op::Gather(_) => 2.0 * written + from(1),
            Op::DynamicUpdateSlice => 2.0 * from(1),
            Op::Scatter { .. } => from(1) + from(2),
            _ => from(0) + written,
        }
    }

    /// How much of its parameters a fusion's body looks at: a slice needs only a part.
    fn bytes_read(&self) -> f64 {
        let mut wanted = vec![0.0; self.instructions().len()];
        wanted[self.root().index()] = f64::INFINITY;
        for (id, instruction) in self.instructions().rev() {
            let own = bytes(&instruction.shape).min(wanted[id.index()]);
            wanted[id.index()] = own;
            for operand in &instruction.operands {
                wanted[operand.index()] +=
                    if instruction.op.is_view() { own } else { f64::INFINITY };
            }
        }
        self.parameters().iter().fold(0.0, |total, id| total + wanted[id.index()])
    }
}

fn bytes(shape: &Shape) -> f64 {
    shape.leaves().iter().fold(0.0, |total, array| total + array.bytes() as f64)
}
