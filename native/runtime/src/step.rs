//! Does what one step of a plan says.

use crate::buffers::{Given, ResultBuffer};
use crate::plan::{Action, Plan, Step};
use crate::storage::Storage;
use crate::{Executable, FailedCheck, RunError};
use rexla_kernels::movement::read_index;
use rexla_tensor::{DType, Destination, OutOfMemory};

/// Gives the step to jump to, if there is one.
#[inline]
pub fn perform<B: ResultBuffer>(
    executable: &Executable,
    step: &Step,
    storage: &mut Storage<B>,
    given: Given,
) -> Result<Option<usize>, RunError> {
    let target = match &step.action {
        &Action::Jump(target) => Some(target),
        &Action::JumpUnless(target) => {
            (storage.bytes(given, step.reads[0]) == [0]).then_some(target)
        }
        Action::Switch(targets) => {
            let number =
                usize::try_from(read_index(DType::S32, storage.bytes(given, step.reads[0]), 0));
            number.ok().and_then(|number| targets.get(number)).or(targets.last()).copied()
        }
        _ => None,
    };
    match &step.action {
        Action::Compute(kernel) => compute(executable, step, storage, given, |inputs, outputs| {
            kernel.run(inputs, outputs)
        })?,
        Action::Transfer(moves) => storage.transfer(step, moves),
        Action::Assert(failure) if storage.bytes(given, step.reads[0]) != [0] => {
            let got = step
                .reads
                .get(1)
                .map(|&slot| read_index(DType::S64, storage.bytes(given, slot), 0));
            return Err(RunError::Check(Box::new(FailedCheck { got, ..(**failure).clone() })));
        }
        _ => storage.release(&step.releases),
    }
    Ok(target)
}

/// Of a step that computes. `run` runs its kernel.
#[inline]
pub fn compute<B: ResultBuffer>(
    executable: &Executable,
    step: &Step,
    storage: &mut Storage<B>,
    given: Given,
    run: impl FnOnce(&[&[u8]], &mut [Destination]) -> Result<(), OutOfMemory>,
) -> Result<(), RunError> {
    let Action::Compute(kernel) = &step.action else { unreachable!("it computes") };
    let _expected = storage.expect(given, step);
    storage
        .compute(given, step, kernel.updated(), run)
        .map_err(|source| out_of_memory(executable, given.plan, step, source))
}

pub fn out_of_memory(
    executable: &Executable,
    plan: &Plan,
    step: &Step,
    source: OutOfMemory,
) -> RunError {
    RunError::OutOfMemory { what: plan.describe(executable.computation(), step.origin), source }
}
