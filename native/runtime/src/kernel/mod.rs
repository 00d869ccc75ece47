//! The kernel behind each instruction of an optimised graph, prepared once.

mod fusion;
mod margin;
mod matmul;
mod movement;
mod shared;
mod whole_loop;

pub use margin::margin;
pub use matmul::MatmulKernel;
pub use shared::SharedKernels;
pub use whole_loop::{WholeLoop, changing_leaves};

use matmul::AttentionKernel;
use movement::Movement;
use rexla_hlo::{Computation, Fusion, Instruction, Op, other_ops};
use rexla_kernels::simd::prefetch_value;
use rexla_kernels::sort::RowSort;
use rexla_linalg::{Factor, Fourier, TriangularSolve};
use rexla_loops::LoopKernel;
use rexla_matmul::ScaledMatmul;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Destination, OutOfMemory};
use smallvec::SmallVec;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

#[derive(Debug)]
pub enum Kernel {
    Loops(Arc<LoopKernel>),
    WholeLoop(Box<WholeLoop>),
    Matmul(Arc<MatmulKernel>),
    Attention(Arc<AttentionKernel>),
    Movement(Box<Movement>),
    Sort(RowSort),
    Fourier(Fourier),
    Factor(Factor),
    TriangularSolve(TriangularSolve),
    Entropy,
}

impl Kernel {
    /// In a plan that `has_weights`, what it reads is unlikely to have stayed in cache.
    pub fn new(graph: &Computation, instruction: &Instruction, has_weights: bool) -> Self {
        let operand = |position: usize| graph[instruction.operands[position]].array();
        match instruction.op {
            Op::Sort(sort) => Kernel::Sort(RowSort::new(sort, operand(0))),
            Op::Fft { inverse } | Op::RealFft { inverse, .. } => {
                Kernel::Fourier(Fourier::new(operand(0), instruction.array(), inverse))
            }
            Op::Factor(kind) => Kernel::Factor(Factor::new(kind, operand(0))),
            Op::TriangularSolve { lower, unit_diagonal } => {
                Kernel::TriangularSolve(TriangularSolve::new(lower, unit_diagonal, operand(1)))
            }
            Op::Entropy => Kernel::Entropy,
            Op::Fusion(Fusion::Matmul) => {
                Kernel::Matmul(Arc::new(MatmulKernel::new(&instruction.regions[0], has_weights)))
            }
            Op::Fusion(Fusion::Attention) => {
                Kernel::Attention(Arc::new(AttentionKernel::new(&instruction.regions[0])))
            }
            Op::Fusion(_) => match fusion::transposition(&instruction.regions[0]) {
                Some(movement) => Kernel::Movement(Box::new(movement)),
                None => Kernel::Loops(Arc::new(fusion::loops(&instruction.regions[0]))),
            },
            #[allow(unreachable_patterns, reason = "some are above")]
            other_ops!() => Kernel::Movement(Box::new(Movement::new(graph, instruction))),
        }
    }

    /// It finds so many of its first operands in its first outputs, and not among its inputs.
    #[inline]
    pub fn updated(&self) -> usize {
        match self {
            Kernel::Loops(loops) => loops.updates_in_place().into(),
            Kernel::WholeLoop(whole) => whole.updated,
            Kernel::Movement(movement) => movement.updates_first_operand().into(),
            _ => 0,
        }
    }

    pub fn work(&self) -> Work {
        match self {
            Kernel::Loops(loops) => loops.work(),
            Kernel::WholeLoop(whole) => whole.work_of_a_call(),
            Kernel::Matmul(matmul) => matmul.work(),
            Kernel::Attention(kernel) => kernel.attention.work(),
            Kernel::Movement(movement) => movement.work,
            Kernel::Sort(sort) => sort.work(),
            Kernel::Fourier(fourier) => fourier.work(),
            Kernel::Factor(factor) => factor.work(),
            Kernel::TriangularSolve(solve) => solve.work(),
            Kernel::Entropy => 0,
        }
    }

    /// How many threads it keeps busy, of those that there are.
    pub fn most_threads(&self) -> usize {
        let tasks = match self {
            Kernel::Loops(loops) => loops.most_tasks(),
            Kernel::Sort(sort) => sort.most_tasks(),
            Kernel::Fourier(fourier) => fourier.rows(),
            Kernel::Factor(factor) => factor.matrices(),
            Kernel::TriangularSolve(solve) => solve.matrices(),
            _ => usize::MAX,
        };
        parallel::threads_for(self.work()).min(tasks)
    }

    /// What it points to.
    pub fn prefetch(&self) {
        match self {
            Kernel::Loops(loops) => prefetch_value(&**loops),
            Kernel::Matmul(matmul) => prefetch_value(&**matmul),
            Kernel::Attention(kernel) => prefetch_value(&**kernel),
            _ => {}
        }
    }

    /// Its loop nest, or its epilogue.
    pub fn loops(&self) -> Option<&LoopKernel> {
        match self {
            Kernel::Loops(loops) => Some(loops),
            Kernel::Matmul(matmul) => Some(matmul.epilogue()),
            _ => None,
        }
    }

    pub fn matmul(&self) -> Option<&MatmulKernel> {
        if let Kernel::Matmul(matmul) = self { Some(matmul) } else { None }
    }

    pub fn scaled_matmul(&self) -> Option<&ScaledMatmul> {
        match self {
            Kernel::Matmul(kernel) if let MatmulKernel::Scaled(matmul) = &**kernel => Some(matmul),
            _ => None,
        }
    }

    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        match self {
            Kernel::Loops(loops) => loops.run(inputs, outputs),
            Kernel::WholeLoop(whole) => whole.run(inputs, &mut all_bytes(outputs)),
            Kernel::Matmul(matmul) => matmul.run(inputs, outputs, None),
            Kernel::Attention(kernel) => kernel.run(inputs, outputs),
            Kernel::Sort(sort) => sort.run(inputs[0], outputs[0].bytes()),
            Kernel::Fourier(fourier) => fourier.run(inputs[0], outputs[0].bytes()),
            Kernel::Factor(factor) => factor.run(inputs[0], &mut all_bytes(outputs)),
            Kernel::TriangularSolve(solve) => solve.run(inputs[0], inputs[1], outputs[0].bytes()),
            Kernel::Entropy => {
                // Each of these has its own key, which starts from the system's randomness.
                outputs[0].bytes().copy_from_slice(&RandomState::new().hash_one(()).to_ne_bytes());
                Ok(())
            }
            Kernel::Movement(movement) => {
                movement.run(inputs, &mut outputs[0]);
                Ok(())
            }
        }
    }
}

fn all_bytes<'a>(outputs: &'a mut [Destination]) -> SmallVec<[&'a mut [u8]; 8]> {
    outputs.iter_mut().map(Destination::bytes).collect()
}
