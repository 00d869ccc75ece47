//! Finds neighbouring steps that need nothing of each other. Where each alone would leave threads
//! idle, they run side by side, and quantised matmuls of the same rows always do. Their order is kept, so
//! little more memory is alive at once.

use super::{Action, Plan, Step};
use rexla_scheduler::parallel::{self, SMALLEST_MOVE, WORTH_OFFERING, Work};

const MOST_STEPS: usize = 16;
/// What they write is all allocated first, and what they read is freed last.
const MOST_BYTES: usize = 16 << 20;
/// A smaller step takes less than handing it to another thread does.
const LEAST_WORK: Work = 2 * WORTH_OFFERING;
/// Between a model's weights, though, even such a step waits for memory. So many of those are one offer, if
/// together they are worth it.
const MOST_SMALL_STEPS: usize = 64;
/// With a share of less than this times their number, threads spend much of a step waiting for the last,
/// and for the next step.
const SHORT_SHARE: Work = 3 * WORTH_OFFERING;
/// However few they are, each also prepares for the step by itself.
const SHORTEST_SHARE: Work = 32 * WORTH_OFFERING;

pub fn mark_independent(plan: &mut Plan) {
    for first in 0..plan.steps.len() {
        let (later, mut bytes) = (&plan.steps[first..], 0);
        let is_small = plan.has_weights && later[0].work < LEAST_WORK;
        let joins = |&(position, step): &(usize, &Step)| {
            let places = || step.writes.iter().map(|&slot| plan.places[slot]);
            bytes = places().map(|place| place.bytes).fold(bytes, usize::saturating_add);
            let is_read = |slot| step.reads.contains(slot);
            matches!(&step.action, Action::Compute(kernel) if kernel.updated() == 0)
                && (step.work < LEAST_WORK) == is_small
                && bytes <= MOST_BYTES
                && places().all(|place| place.register.is_none())
                && !later[..position].iter().any(|earlier| earlier.writes.iter().any(is_read))
        };
        let most = if is_small { MOST_SMALL_STEPS } else { MOST_STEPS };
        let count = later.iter().take(most).enumerate().take_while(joins).count();
        if is_small && work_of(&later[..count]) < SMALLEST_MOVE {
            continue;
        }
        let siblings = later[..count].iter().take_while(|own| are_siblings(&later[0], own)).count();
        (plan.steps[first].independent, plan.steps[first].siblings) = (count, siblings);
    }
}

fn are_siblings(first: &Step, second: &Step) -> bool {
    let matmuls = [first, second].map(|step| step.kernel()?.scaled_matmul());
    let [Some(a), Some(b)] = matmuls else { return false };
    let rows = a.left_positions().map(|at| first.reads[at]);
    a.arranges_like(b) && rows == b.left_positions().map(|at| second.reads[at])
}

pub fn work_of(steps: &[Step]) -> Work {
    steps.iter().map(|step| step.work).fold(0, Work::saturating_add)
}

impl Plan {
    /// The steps from `first` on that are best run together now, with at most so much work.
    #[inline]
    pub fn side_by_side(&self, first: usize, most: Work) -> Option<&[Step]> {
        let independent = self.steps[first..].get(..self.steps[first].independent)?;
        if independent.len() < 2 {
            return None;
        }
        let siblings = &independent[..independent[0].siblings];
        if siblings.len() > 1 && work_of(siblings) <= most {
            return Some(siblings);
        }
        let (threads, mut work) = (parallel::threads_for(Work::MAX), 0);
        let leaves_threads = |step: &&Step| {
            work = step.work.saturating_add(work);
            work <= most
                && (step.work / threads < SHORTEST_SHARE.max(threads * SHORT_SHARE)
                    || step.kernel().is_some_and(|own| own.most_threads() < threads))
        };
        let count =
            if threads > 1 { independent.iter().take_while(leaves_threads).count() } else { 0 };
        (count > 1).then(|| &independent[..count])
    }
}
