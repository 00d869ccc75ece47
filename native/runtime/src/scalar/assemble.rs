//! Strings a plan's steps together as scalar code.

use super::machine::{Code, Instruction, Stop, overlap};
use crate::plan::{Action, Plan, Step};
use std::ops::Range;

/// How far back to look for the instruction that made a moved value.
const FARTHEST_MAKER: usize = 64;

/// Code that `is_timed` also stops after every step.
pub fn assemble(plan: &Plan, is_timed: bool) -> Code {
    let mut code: Vec<Instruction> = Vec::new();
    let (mut starts, mut jumps) = (Vec::with_capacity(plan.steps.len() + 1), Vec::new());
    let mut is_target = vec![false; plan.steps.len() + 1];
    plan.steps.iter().filter_map(target).for_each(|target| is_target[target] = true);
    // Where the code that always runs straight through to here begins.
    let mut straight_from = 0;

    for (number, step) in plan.steps.iter().enumerate() {
        let start = code.len();
        starts.push(start as u32);
        straight_from = if is_target[number] { start } else { straight_from };
        match &step.action {
            Action::Scalar(own) => {
                code.extend_from_slice(own);
                code[start..]
                    .iter_mut()
                    .filter_map(Instruction::target_mut)
                    .for_each(|at| *at += start as u32);
            }
            Action::Transfer { moves, spare, .. } => {
                let is_back_edge =
                    plan.steps.get(number + 1).and_then(target).is_some_and(|top| top <= number);
                let mut moves = moves.clone();
                if is_back_edge {
                    make_in_place(&mut code[straight_from..], &mut moves);
                }
                move_together(&mut code, moves, *spare);
            }
            _ => {}
        }
        code.extend(step.needs_stop().then_some(Instruction::Stop(Stop::For(number as u32))));
        code.extend(is_timed.then_some(Instruction::Stop(Stop::After(number as u32))));
        let jump = match step.action {
            Action::Jump(target) => Instruction::Jump(target as u32),
            Action::JumpUnless(target) => {
                let pred =
                    plan.places[step.reads[0]].register.expect("a predicate is small") as u32;
                Instruction::JumpUnless { pred, target: target as u32 }
            }
            _ => continue,
        };
        jumps.push(code.len());
        code.push(jump);
    }
    starts.push(code.len() as u32);
    for position in jumps {
        code[position].target_mut().into_iter().for_each(|step| *step = starts[*step as usize]);
    }
    Code::new(code)
}

fn target(step: &Step) -> Option<usize> {
    match step.action {
        Action::Jump(target) | Action::JumpUnless(target) => Some(target),
        _ => None,
    }
}

/// The bytes to write, and where they come from.
pub type Move = (Range<usize>, usize);

fn source((to, from): &Move) -> Range<usize> {
    *from..from + to.len()
}

/// Has a loop's next state computed where the state is kept, if nothing reads either in between.
fn make_in_place(code: &mut [Instruction], moves: &mut Vec<Move>) {
    let all = moves.clone();
    moves.retain(|own| {
        let (to, from) = (&own.0, source(own));
        let is_involved = |bytes: &Range<usize>| overlap(bytes, to) || overlap(bytes, &from);
        if all.len() > FARTHEST_MAKER
            || all.iter().any(|other| other != own && is_involved(&source(other)))
        {
            return true;
        }
        for instruction in code.iter_mut().rev().take(FARTHEST_MAKER) {
            let accesses = instruction.accesses();
            if accesses[0] == from
                && let Some(result) = instruction.result_mut()
            {
                *result = to.start as u32;
                return false;
            }
            let is_plain =
                instruction.target_mut().is_none() && !matches!(instruction, Instruction::Stop(_));
            if !is_plain || accesses.iter().any(is_involved) {
                break;
            }
        }
        true
    });
}

/// All read before any writes: what another move overwrites goes by way of the `spare` bytes.
fn move_together(code: &mut Vec<Instruction>, moves: Vec<Move>, mut spare: usize) {
    let mut written: Vec<usize> = moves.iter().map(|(to, _)| to.start).collect();
    written.sort_unstable();
    let mut last = Vec::with_capacity(moves.len());
    for (to, mut from) in moves {
        if written.binary_search(&from).is_ok() {
            code.push(Instruction::moving(spare, from, to.len()));
            (from, spare) = (spare, spare + to.len());
        }
        last.push(Instruction::moving(to.start, from, to.len()));
    }
    code.extend(last);
}
