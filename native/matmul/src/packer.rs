//! Packs a kernel's weights for all its threads, in the gaps of some other work if there is any.

use crate::plan::Plan;
use crate::shared_panels::SharedPanels;
use crate::sources::Supplier;
use crate::winograd::Blocks;
use rexla_scheduler::parallel::Meanwhile;
use rexla_tensor::OutOfMemory;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy)]
pub struct Packer<'a> {
    /// The position of the weights among the kernel's inputs.
    pub input: usize,
    pub(crate) kernel: Kernel<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Kernel<'a> {
    Matmul(&'a Plan),
    Winograd(&'a Blocks),
}

impl Packer<'_> {
    /// This thread does the other work `meanwhile`, unless there is an error.
    pub fn pack(self, weights: &[u8], meanwhile: Meanwhile) -> Result<SharedPanels, OutOfMemory> {
        match self.kernel {
            Kernel::Matmul(plan) => {
                let inputs: SmallVec<[&[u8]; 8]> = smallvec![weights; self.input + 1];
                SharedPanels::pack(plan, &Supplier::new(&plan.right, &inputs), meanwhile)
            }
            Kernel::Winograd(blocks) => blocks.all_weights(weights, meanwhile),
        }
    }
}
