//! Prefetches what the next steps need before their threads can start: their descriptions and machine code.
//!
//! A model's weights push all that out of every cache from one run to the next, and while the run's thread
//! waits for it, so do all its helpers. It is reached through pointers, each of which is followed a step
//! after it was asked for.

use crate::buffers::{Given, ResultBuffer};
use crate::kernel::Kernel;
use crate::plan::Step;
use crate::storage::Storage;
use rexla_kernels::simd::prefetch_value;
use rexla_scheduler::parallel::WORTH_SHARING;

pub struct Warmer {
    /// The furthest step since the last large one. A loop of small steps is warm after one iteration.
    reached: usize,
}

impl Warmer {
    #[inline]
    pub fn new(position: usize) -> Self {
        Self { reached: position }
    }

    /// Before the step at this `position` runs.
    pub fn look_past<B: ResultBuffer>(
        &mut self,
        position: usize,
        given: Given,
        storage: &Storage<B>,
    ) {
        let steps = &given.plan.steps;
        if position <= self.reached && steps[position].work < WORTH_SHARING {
            return;
        }
        let before = std::mem::replace(&mut self.reached, position);
        // The steps that have just come within so many of this one.
        let within = |count: usize| {
            let first = if before < position { position.max(before + count) } else { position };
            steps.get(first + 1..steps.len().min(position + count + 1)).unwrap_or_default()
        };
        within(3).iter().for_each(prefetch_value);
        for step in within(2) {
            prefetch_value(&*step.upcoming);
            step.reads
                .iter()
                .chain(&step.writes)
                .for_each(|&slot| storage.prefetch_slot(given, slot));
            step.kernel().into_iter().for_each(Kernel::prefetch);
        }
        let nests = within(1).iter().filter_map(Step::kernel).filter_map(Kernel::loops);
        nests.for_each(|own| own.prefetch());
    }
}
