//! Which values a statement uses, and the removal of those that nothing does.

use crate::program::{Expression, Statement};
use crate::{Access, Program, Value};
use smallvec::{SmallVec, smallvec};

/// The values and variables that a statement names, without those of its inner blocks.
pub(crate) fn uses(statement: &Statement) -> SmallVec<[Value; 6]> {
    let indices = |access: &Access| access.indices.iter().map(|index| index.value).collect();
    match statement {
        Statement::Define(_, expression) => match expression {
            Expression::Constant(_) | Expression::LaneNumbers | Expression::Count(_) => smallvec![],
            Expression::Splat(value) | Expression::UpperHalf(value) => smallvec![*value],
            Expression::Read(variable) => smallvec![variable.0],
            Expression::Apply(_, operands) => SmallVec::from_slice(operands),
            Expression::Load(_, access) => indices(access),
            Expression::Patch { mask, otherwise, operands, .. } => {
                [mask, otherwise].into_iter().chain(operands).copied().collect()
            }
        },
        Statement::Assign { variable, value, .. } => smallvec![variable.0, *value],
        Statement::Store { access, value, .. } => {
            access.indices.iter().map(|index| index.value).chain([*value]).collect()
        }
        Statement::Prefetch(access) => indices(access),
        Statement::Loop { .. } => smallvec![],
        Statement::If { condition, .. } | Statement::BreakUnless(condition) => {
            smallvec![*condition]
        }
    }
}

pub(crate) fn remove_unused(program: &mut Program) {
    sweep(&mut program.body, &mut vec![false; program.types.len()]);
}

/// Goes backwards, so that it has seen every use of a value when it meets the definition.
fn sweep(block: &mut Vec<Statement>, is_used: &mut [bool]) {
    block.reverse();
    block.retain_mut(|statement| {
        match statement {
            Statement::Define(value, _) if !is_used[value.0 as usize] => return false,
            Statement::Loop { body, .. } => sweep(body, is_used),
            Statement::If { then, otherwise, .. } => {
                sweep(then, is_used);
                sweep(otherwise, is_used);
            }
            _ => {}
        }
        for value in uses(statement) {
            is_used[value.0 as usize] = true;
        }
        true
    });
    block.reverse();
}
