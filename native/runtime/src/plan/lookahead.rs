//! Finds the large arrays that each shared step's successors read, for waiting threads to prefetch.

use super::{Action, Plan, Slot};
use rexla_scheduler::lookahead::MOST_REGIONS;
use rexla_scheduler::parallel::SMALLEST_OFFER;

const SMALLEST: usize = 64 << 10;
const FURTHEST: usize = 16;

/// An array, and whether threads will share the step that reads it.
pub type Upcoming = Box<[(Slot, bool)]>;

pub fn mark_upcoming(plan: &mut Plan) {
    if !plan.has_weights {
        return;
    }
    for position in 0..plan.steps.len() {
        let [step, later @ ..] = &plan.steps[position..] else { unreachable!("it is a step") };
        if step.work < SMALLEST_OFFER {
            continue;
        }
        let reads = later.iter().take(FURTHEST).flat_map(|own| {
            match &own.action {
                Action::Compute(kernel) => &own.reads[kernel.updated()..],
                _ => &[],
            }
            .iter()
            .map(|&slot| (slot, own.work >= SMALLEST_OFFER))
        });
        let is_cold = |(slot, _): &(Slot, bool)| {
            plan.places[*slot].bytes >= SMALLEST
                && !step.reads.contains(slot)
                && !step.writes.contains(slot)
        };
        plan.steps[position].upcoming = reads.filter(is_cold).take(MOST_REGIONS).collect();
    }
}
