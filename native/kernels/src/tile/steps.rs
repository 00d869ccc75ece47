//! Turns a program's values into steps, and joins neighbouring cheap ones.

use super::builder::{Builder, Definition, Source};
use super::chain::{Link, Operation};
use super::program::{Load, Program, Step, Stream};
use super::routine::Routine;
use super::{Level, Value};
use crate::machine_code;
use rexla_tensor::Layout;
use smallvec::SmallVec;

pub fn deserves_routines(builder: &Builder) -> bool {
    let mut widths = builder.definitions.iter().filter_map(|value| value.typed.as_ref()?.width());
    machine_code::is_available() && widths.any(|width| width >= 4)
}

pub fn add(program: &mut Program, builder: &Builder, kept: &[Value], has_routines: bool) {
    let mut uses = vec![0; builder.definitions.len()];
    let operands = builder.definitions.iter().flat_map(|definition| &definition.operands);
    operands.chain(kept).for_each(|value| uses[value.0] += 1);

    for (index, definition) in builder.definitions.iter().enumerate() {
        let (result, operands) = (Value(index), &definition.operands);
        match &definition.source {
            _ if has_routines && join_routine(&mut program.steps, result, definition) => {}
            Source::Input { index, layout } if layout.is_contiguous() => {
                program.inputs.push(Stream { value: result, input: *index, offset: layout.offset })
            }
            Source::Input { index, layout } => {
                let (layout, period) = (layout.clone(), period(layout));
                program.loads.push(Load { value: result, input: *index, layout, period })
            }
            Source::Splat(scalar) => program.splats.push((result, scalar.clone())),
            Source::Fed => program.fed = Some(result),
            Source::Position => program.steps.push(Step::Position(result)),
            Source::Map(kernel) => {
                let operands = operands.clone();
                program.steps.push(Step::Map { kernel: kernel.run, operands, result })
            }
            &Source::Rows { kernel, .. } => {
                program.steps.push(Step::Rows { kernel, operand: operands[0], result })
            }
            Source::Spread => {
                // A step over elements cannot have made the operand, so it need not end here.
                let is_open = matches!(
                    program.steps.last(),
                    Some(
                        Step::Chain { level: Level::Element, .. }
                            | Step::Routine(Routine { level: Level::Element, .. })
                    )
                );
                let position = program.steps.len() - usize::from(is_open);
                program.steps.insert(position, Step::Spread { operand: operands[0], result })
            }
            &Source::Arithmetic(operation) => {
                let links = open_chain(&mut program.steps, definition);
                extend_chain(links, operation, operands, result, &uses)
            }
        }
    }
    if has_routines {
        connect_routines(program, builder, uses);
    }
}

/// Ops on bytes alone would waste three quarters of each vector, so they start no routine.
fn join_routine(steps: &mut Vec<Step>, value: Value, definition: &Definition) -> bool {
    let Some(width) = definition.typed.as_ref().and_then(|typed| typed.width()) else {
        return false;
    };
    match steps.last_mut() {
        Some(Step::Routine(open))
            if (open.lane_bytes, open.level) == (width.max(4), definition.level) =>
        {
            open.members.push(value)
        }
        _ if width == 1 => return false,
        _ => steps.push(Step::Routine(Routine::new(width, definition.level, value))),
    }
    true
}

/// Finds what each routine reads and writes. Routines hold their own constants and repeat a
/// scalar themselves, so neither needs a register unless something else reads it.
fn connect_routines(program: &mut Program, builder: &Builder, mut other_uses: Vec<usize>) {
    for step in &mut program.steps {
        let Step::Routine(routine) = step else { continue };
        for &operand in routine.members.iter().flat_map(|&member| &builder[member].operands) {
            other_uses[operand.0] -= 1;
            let is_own = matches!(builder[operand].source, Source::Splat(_))
                || routine.members.contains(&operand);
            if !is_own && !routine.reads.contains(&operand) {
                routine.reads.push(operand);
            }
        }
        routine.writes =
            routine.members.iter().copied().filter(|member| other_uses[member.0] > 0).collect();
    }
    program.splats.retain(|(value, _)| other_uses[value.0] > 0);
    let is_scalar = |load: &mut Load| {
        load.period == Some(1) && other_uses[load.value.0] == 0 && builder[load.value].width >= 4
    };
    let scalars = program.loads.extract_if(.., is_scalar);
    program.scalars = scalars
        .map(|Load { value, input, layout, .. }| Stream { value, input, offset: layout.offset })
        .collect();
}

/// A collapsed layout repeats exactly when its first axis does.
fn period(layout: &Layout) -> Option<usize> {
    (layout.strides[0] == 0).then(|| layout.dims[1..].iter().product())
}

fn open_chain<'a>(steps: &'a mut Vec<Step>, next: &Definition) -> &'a mut Vec<Link> {
    let Definition { width, level, .. } = *next;
    if steps.last_mut().and_then(|step| step.chain_of(width, level)).is_none() {
        steps.push(Step::Chain { links: Vec::new(), width, level });
    }
    steps.last_mut().and_then(|step| step.chain_of(width, level)).expect("a chain is open")
}

/// Every operation ends in a store, which the next one removes if it is that value's only use.
fn extend_chain(
    links: &mut Vec<Link>,
    operation: Operation,
    operands: &[Value],
    result: Value,
    uses: &[usize],
) {
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let held = links.last().map(|store| store.value).filter(|value| operands.contains(value));
    match held {
        Some(value) if uses[value.0] == 1 => drop(links.pop()),
        Some(_) => {}
        None => links.push(Link { operation: Operation::Load, value: first }),
    }
    links.push(match held {
        Some(value) if value != first => Link { operation: operation.reversed(), value: first },
        _ => Link { operation, value: last },
    });
    links.push(Link { operation: Operation::Store, value: result });
}

/// The values that a step reads and those that it writes.
pub fn accesses(step: &Step) -> (SmallVec<[Value; 8]>, SmallVec<[Value; 8]>) {
    let one = |value: &Value| SmallVec::from_slice(&[*value]);
    match step {
        Step::Position(result) => (SmallVec::new(), one(result)),
        Step::Map { operands, result, .. } => (SmallVec::from_slice(operands), one(result)),
        Step::Rows { operand, result, .. } | Step::Spread { operand, result } => {
            (one(operand), one(result))
        }
        Step::Routine(Routine { reads, writes, .. }) => (reads[..].into(), writes[..].into()),
        Step::Chain { links, .. } => {
            let values = |stores| {
                let chosen =
                    links.iter().filter(|link| (link.operation == Operation::Store) == stores);
                chosen.map(|link| link.value).collect()
            };
            (values(false), values(true))
        }
    }
}
