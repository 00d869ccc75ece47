//! Rewrites of a finished plan that let a loop slice and update its arrays without stopping.

use super::{Action, Plan, Slot, Slots, Step};
use crate::kernel::Kernel;
use crate::scalar::{Array, Instruction, Pins, Row};

/// Gives an update the slot of an operand that dies with it. A loop's state that comes round to
/// its own slot then needs no transfer.
pub fn share_slots(plan: &mut Plan) {
    let mut names: Vec<Slot> = (0..plan.places.len()).collect();
    for step in &mut plan.steps {
        for slots in [&mut step.reads, &mut step.writes, &mut step.releases] {
            slots.iter_mut().for_each(|slot| *slot = names[*slot]);
        }
        match &step.action {
            Action::Compute(kernel) if kernel.updates_first_operand() => {
                let (old, new) = (step.reads[0], step.writes[0]);
                if step.releases.contains(&old) && !step.reads[1..].contains(&old) {
                    (names[new], step.writes[0]) = (old, old);
                    plan.places[old].is_result |= plan.places[new].is_result;
                    step.releases.retain(|slot| *slot != old);
                    step.releases.iter_mut().for_each(|slot| *slot = names[*slot]);
                }
            }
            Action::Transfer { .. } => {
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

/// Turns dynamic slices and updates of a small stretch into scalar code.
pub fn lower_rows(plan: &mut Plan) {
    for number in 0..plan.steps.len() {
        let Some((code, row)) = row_code(plan, &plan.steps[number]) else { continue };
        plan.has_pins |= matches!(row.array, Array::Pinned(_));
        let code = code.into_iter().chain([Instruction::Row(Box::new(row))]);
        plan.steps[number].action = Action::Scalar(code.collect());
    }
}

/// The row, and what must come before it.
fn row_code(plan: &Plan, step: &Step) -> Option<(Option<Instruction>, Row)> {
    let Action::Compute(Kernel::Movement(movement)) = &step.action else { return None };
    let (travel, is_written) = (movement.row()?, movement.updates_first_operand());
    let (source, result) = (step.reads[0], step.writes[0]);
    let (array, window) = if is_written { (result, step.reads[1]) } else { (source, result) };
    let index = step.reads[1 + usize::from(is_written) + travel.axis];

    let [whole, window, index] = [array, window, index].map(|slot| plan.places[slot]);
    let copy = match (whole.register, plan.places[source].register) {
        _ if array == source => None,
        (Some(to), Some(from)) => Some(Instruction::moving(to, from, whole.bytes)),
        _ => return None,
    };
    let row = Row {
        array: whole
            .register
            .map_or(Array::Pinned(Pins::number(array, is_written)), Array::Registers),
        is_written,
        register: window.register.map(|start| start..start + window.bytes)?,
        index: (index.register?, Some(travel.dtype).filter(|dtype| dtype.width() >= 4)?),
        last: travel.last,
        stride: travel.stride,
    };
    assert!(row.reach() <= whole.bytes);
    Some((copy, row))
}
