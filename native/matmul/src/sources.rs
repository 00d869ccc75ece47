//! The operands of one run, from which each thread gets its readers.

use crate::multiplier::Multiplier;
use crate::operand::{Operand, Reader, Source, Supply};
use crate::plan::Plan;
use rexla_loops::Bound;
use rexla_tensor::OutOfMemory;

pub struct Sources<'a> {
    plan: &'a Plan,
    inputs: &'a [&'a [u8]],
    nests: [Option<Bound<'a>>; 2],
}

impl<'a> Sources<'a> {
    #[inline]
    pub fn new(plan: &'a Plan, inputs: &'a [&'a [u8]]) -> Self {
        let nests = [&plan.left, &plan.right].map(|operand| match &operand.source {
            Source::Input(_) => None,
            Source::Computed(nest) => Some(nest.bind(inputs, &mut [])),
        });
        Self { plan, inputs, nests }
    }

    #[inline]
    pub fn multiplier(&self) -> Result<Multiplier<'_>, OutOfMemory> {
        let reader = |operand: &'a Operand, side: usize| {
            let supply = match (&operand.source, &self.nests[side]) {
                (&Source::Input(position), _) => Supply::Memory(self.inputs[position]),
                (_, nest) => Supply::Nest(nest.as_ref().expect("it has been bound").worker()?),
            };
            Ok(Reader { operand, supply })
        };
        Ok(Multiplier::new(self.plan, [reader(&self.plan.left, 0)?, reader(&self.plan.right, 1)?]))
    }
}
