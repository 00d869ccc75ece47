//! Lets a finished plan update its arrays in place.

use super::{Action, Plan, Slot, Slots};

/// Gives an update the slot of an operand that dies with it. A loop's state that comes round to
/// its own slot then needs no transfer.
pub fn share_slots(plan: &mut Plan) {
    let mut names: Vec<Slot> = (0..plan.places.len()).collect();
    for step in &mut plan.steps {
        for slots in [&mut step.reads, &mut step.writes, &mut step.releases] {
            slots.iter_mut().for_each(|slot| *slot = names[*slot]);
        }
        match &step.action {
            Action::Compute(kernel) if kernel.updated() > 0 && step.reads[0] != step.writes[0] => {
                let (old, new) = (step.reads[0], step.writes[0]);
                if step.releases.contains(&old) && !step.reads[1..].contains(&old) {
                    (names[new], step.writes[0]) = (old, old);
                    plan.places[old].is_result |= plan.places[new].is_result;
                    step.releases.retain(|slot| *slot != old);
                    step.releases.iter_mut().for_each(|slot| *slot = names[*slot]);
                }
            }
            Action::Transfer(_) => {
                let pairs = step.reads.iter().copied().zip(step.writes.iter().copied());
                let (staying, moving): (Vec<_>, Vec<_>) = pairs.partition(|(from, to)| from == to);
                step.releases.retain(|slot| !staying.contains(&(*slot, *slot)));
                (step.reads, step.writes) = moving.into_iter().unzip::<_, _, Slots, Slots>();
            }
            _ => {}
        }
    }
    plan.results.iter_mut().for_each(|(slot, _)| *slot = names[*slot]);
}
