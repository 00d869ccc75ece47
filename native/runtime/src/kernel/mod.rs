//! The kernel behind each instruction of an optimised graph, prepared once.

mod fusion;
mod movement;

use movement::Movement;
use rexla_hlo::{Computation, Instruction, Op};
use rexla_kernels::parallel::Work;
use rexla_kernels::tile::{ColumnReduction, Program};
use rexla_linalg::Product;
use rexla_tensor::OutOfMemory;

#[derive(Debug)]
pub enum Kernel {
    Tiles(Box<Program>),
    /// The reduction is the last result.
    Columns(Box<ColumnReduction>),
    /// `operands` are the positions of the two factors among the inputs.
    Product {
        product: Box<Product>,
        operands: [usize; 2],
    },
    Movement(Box<Movement>),
}

impl Kernel {
    pub fn new(graph: &Computation, instruction: &Instruction) -> Self {
        match instruction.op {
            Op::Fusion(fusion) => fusion::kernel(fusion, &instruction.regions[0]),
            _ => Kernel::Movement(Box::new(Movement::new(graph, instruction))),
        }
    }

    /// Such a kernel finds its first operand in its output, and not among its inputs.
    pub fn updates_first_operand(&self) -> bool {
        matches!(self, Kernel::Movement(movement) if movement.updates_first_operand())
    }

    pub fn work(&self) -> Work {
        match self {
            Kernel::Tiles(program) => program.work(),
            Kernel::Columns(reduction) => reduction.work(),
            Kernel::Product { product, .. } => product.work(),
            Kernel::Movement(movement) => movement.work,
        }
    }

    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        match self {
            Kernel::Tiles(program) => program.run(inputs, outputs),
            Kernel::Columns(reduction) => {
                let (totals, others) = outputs.split_last_mut().expect("a reduction has a result");
                reduction.run(inputs, others, totals)
            }
            Kernel::Product { product, operands } => {
                product.run(operands.map(|index| inputs[index]), inputs, outputs)
            }
            Kernel::Movement(movement) => {
                movement.run(inputs, outputs[0]);
                Ok(())
            }
        }
    }
}
