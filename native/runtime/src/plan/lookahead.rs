//! Looks ahead in a plan: for the large arrays that waiting threads prefetch, and for work to wake them for.

use super::{Action, Plan, Slot};
use rexla_scheduler::lookahead::MOST_REGIONS;
use rexla_scheduler::parallel::{SMALLEST_OFFER, TASK, Work};

const SMALLEST: usize = 64 << 10;
const FURTHEST: usize = 16;
/// A helper that is woken now still lingers after so much work, or so many small steps.
const SOON: Work = 2_000_000;
const STEPS_SOON: usize = 100;

/// An array, and the work of the step that reads it.
pub type Upcoming = Box<[(Slot, Work)]>;

pub fn mark_upcoming(plan: &mut Plan) {
    if !plan.has_weights {
        return;
    }
    let mut made_at = vec![None; plan.places.len()];
    for (position, step) in plan.steps.iter().enumerate() {
        if let Some(kernel) = step.kernel() {
            step.writes[kernel.updated()..].iter().for_each(|&slot| made_at[slot] = Some(position));
        }
    }
    for position in 0..plan.steps.len() {
        let [step, later @ ..] = &plan.steps[position..] else { unreachable!("it is a step") };
        if step.work < SMALLEST_OFFER {
            continue;
        }
        let reads = later.iter().take(FURTHEST).flat_map(|own| {
            let read = own.kernel().map_or(&[][..], |kernel| &own.reads[kernel.updated()..]);
            read.iter().map(|&slot| (slot, own.work))
        });
        // What was made a few steps ago is still in some cache.
        let is_cold = |&(slot, _): &(Slot, Work)| {
            plan.places[slot].bytes >= SMALLEST
                && made_at[slot].is_none_or(|at| at.abs_diff(position) > FURTHEST)
                && !step.reads.contains(&slot)
                && !step.writes.contains(&slot)
        };
        plan.steps[position].upcoming = reads.filter(is_cold).take(MOST_REGIONS).collect();
    }
}

impl Plan {
    /// Of the largest step that begins soon after this one does. Loops are taken to go on.
    pub fn imminent_work(&self, mut position: usize) -> Work {
        let (mut largest, mut before) = (0, 0);
        for _ in 0..STEPS_SOON {
            let Some(step) = self.steps.get(position).filter(|_| before < SOON) else { break };
            position = match step.action {
                Action::HostCall { .. } | Action::Switch(_) => break,
                Action::Jump(target) => target,
                _ => position + 1,
            };
            // More than a task is shared.
            (largest, before) = (step.work.max(largest), before + step.work.min(TASK));
        }
        largest
    }
}
