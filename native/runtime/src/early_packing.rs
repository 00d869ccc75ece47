//! Packs the weights of a matmul, or of Winograd's convolution, during the large step before it.
//!
//! Many threads pack weights together before they multiply, and would wait for each other twice. The weights
//! need nothing of the step before, and so can fill the gaps in which threads wait for that.

use crate::buffers::{Given, ResultBuffer};
use crate::kernel::MatmulKernel;
use crate::plan::{Plan, Slot, Step};
use crate::step::{compute, out_of_memory, perform};
use crate::storage::Storage;
use crate::{Executable, RunError};
use rexla_matmul::{Packer, SharedPanels};
use rexla_scheduler::parallel::{self, WORTH_SHARING, Work};

/// So many small steps may come between the two.
const FURTHEST: usize = 8;

fn matmul_of(step: &Step) -> Option<&MatmulKernel> {
    step.kernel()?.matmul().filter(|matmul| !matches!(matmul, MatmulKernel::Scaled(_)))
}

fn packer_of(step: &Step) -> Option<Packer<'_>> {
    matmul_of(step)?.packer(parallel::threads_for(step.work))
}

/// Of the weights that threads would pack together for a step.
pub fn packed_slot(step: &Step) -> Option<Slot> {
    Some(step.reads[packer_of(step)?.input])
}

pub fn mark_next_matmuls(plan: &mut Plan) {
    let computes = |step: &Step| step.kernel().is_some();
    let is_large = |step: &Step| step.work >= WORTH_SHARING;
    for position in 0..plan.steps.len() {
        let [step, later @ ..] = &plan.steps[position..] else { unreachable!("it is a step") };
        let straight = || later.iter().take(FURTHEST).take_while(|own| computes(own));
        let next =
            (computes(step) && is_large(step)).then(|| straight().position(is_large)).flatten();
        plan.steps[position].next_matmul = next
            .filter(|&skipped| matmul_of(&later[skipped]).is_some())
            .map(|skipped| position + 1 + skipped);
    }
}

/// For one time slice of a run.
pub struct EarlyPacking<'a> {
    executable: &'a Executable,
    given: Given<'a>,
    longest_step: Work,
    /// With the position of their step.
    packed: Option<(usize, SharedPanels)>,
}

impl<'a> EarlyPacking<'a> {
    #[inline]
    pub fn new(executable: &'a Executable, given: Given<'a>, longest_step: Work) -> Self {
        Self { executable, given, longest_step, packed: None }
    }

    /// Whether a step that runs by itself is to be performed here.
    #[inline]
    pub fn concerns(&self, step: &Step) -> bool {
        step.next_matmul.is_some() || self.packed.is_some()
    }

    /// Such a step computes, so the next comes after it.
    pub fn perform<B: ResultBuffer>(
        &mut self,
        position: usize,
        storage: &mut Storage<B>,
    ) -> Result<(), RunError> {
        let (executable, given, next) =
            (self.executable, self.given, self.next_weights(position, storage));
        let (step, mut own) =
            (&given.plan.steps[position], self.packed.take_if(|own| own.0 == position));
        let mut current = || match own.take().zip(matmul_of(step)) {
            Some(((_, panels), matmul)) => {
                compute(executable, step, storage, given, |inputs, outputs| {
                    matmul.run(inputs, outputs, Some(panels))
                })
            }
            None => perform(executable, step, storage, given).map(drop),
        };
        let Some((next, packer, weights)) = next else { return current() };
        let mut outcome = Ok(());
        let panels = packer.pack(weights, Some(&mut || outcome = current())).map_err(|source| {
            out_of_memory(executable, given.plan, &given.plan.steps[next], source)
        })?;
        self.packed = Some((next, panels));
        outcome
    }

    /// Those that are worth packing during the `current` step, with their packer and the position of its matmul.
    fn next_weights<B: ResultBuffer>(
        &self,
        current: usize,
        storage: &Storage<B>,
    ) -> Option<(usize, Packer<'a>, &'a [u8])> {
        let plan = self.given.plan;
        let next = plan.steps[current].next_matmul?;
        let step = &plan.steps[next];
        let packer = packer_of(step).filter(|_| step.work <= self.longest_step)?;
        let slot = step.reads[packer.input];
        let interferes = |at: usize| {
            plan.steps[at].writes.contains(&slot)
                || plan.side_by_side(at + 1, self.longest_step).is_some()
        };
        let weights = storage.given_bytes(self.given, slot)?;
        (!(current..next).any(interferes)).then_some((next, packer, weights))
    }
}
