//! The register allocator, for every target.
//!
//! A virtual register lives in one place from its first instruction to its last. Where more are
//! alive than fit, those used least for their length go to memory; encoders read them from there
//! through scratch registers of their own. The rest are intervals that never overlap too deeply, so
//! one scan gives each a register (Poletto and Sarkar, "Linear scan register allocation").

use super::code::Code;
use super::instruction::{Action, Class, Instruction, Location, Placed, Register, register_size};
use super::isa::Isa;

#[derive(Clone, Copy, Default)]
struct Interval {
    /// The position of its first definition, and the first at which its place is free again.
    start: usize,
    end: usize,
    /// How many loops are around its first definition, once that has been seen.
    depth: Option<usize>,
    /// What keeping it in memory would cost.
    cost: f32,
    bytes: usize,
}

pub fn allocate<I: Isa>(isa: I, code: &mut Code<I::Opcode>) -> Vec<Placed<I::Opcode>> {
    let mut instructions = code.take_instructions();
    let uses = remove_unused(&mut instructions, code.registers.len());
    compute_in_place(&mut instructions, &uses);
    let intervals = intervals(&instructions, code.registers.len());
    let mut locations: Vec<Option<Location>> = code.registers.iter().map(|it| it.home).collect();
    for class in [Class::General, Class::Vector] {
        let is_own = |&number: &usize| {
            intervals[number].depth.is_some() && code.registers[number].class == class
        };
        let mut own: Vec<usize> = (0..intervals.len()).filter(is_own).collect();
        let mut spilled =
            spill(&mut own, &intervals, isa.registers(class).len(), instructions.len());
        own.sort_by_key(|&number| intervals[number].start);
        assign_registers(
            &own,
            &intervals,
            &instructions,
            (class, isa.registers(class)),
            &mut locations,
        );
        spilled.retain(|&number| locations[number].is_none());
        spilled.sort_by_key(|&number| intervals[number].start);
        let slot_bytes = if class == Class::Vector { isa.register_bytes() } else { 8 };
        let mut slots: Vec<(usize, usize)> = Vec::new();
        for number in spilled {
            let Interval { start, end, .. } = intervals[number];
            let free = slots.iter().position(|&(_, busy_until)| busy_until < start);
            let offset =
                free.map_or_else(|| code.reserve(slot_bytes), |free| slots.swap_remove(free).0);
            slots.push((offset, end));
            locations[number] = Some(Location::Frame(offset));
        }
    }

    let place = |instruction: &Instruction<I::Opcode>| {
        let mut placed =
            instruction.map(|register| locations[register.0 as usize].expect("it is defined"));
        if let (Action::Move(_), Some(result)) = (placed.action, instruction.result) {
            placed.bytes = placed.bytes.max(intervals[result.0 as usize].bytes);
            return (placed.result != Some(placed.operands[0])).then_some(placed);
        }
        Some(placed)
    };
    instructions.iter().filter_map(place).collect()
}

/// Gives how often each register is used. One that is written twice, as a variable is, stays.
fn remove_unused<O: Copy>(instructions: &mut Vec<Instruction<O>>, registers: usize) -> Vec<u32> {
    let (mut uses, mut definitions) = (vec![0; registers], vec![0; registers]);
    instructions
        .iter()
        .filter_map(|it| it.result)
        .for_each(|result| definitions[result.0 as usize] += 1);
    let is_needed = |instruction: &Instruction<O>| {
        let is_unused =
            |result: Register| uses[result.0 as usize] == 0 && definitions[result.0 as usize] == 1;
        let is_needed = !instruction.result.is_some_and(is_unused);
        instruction
            .uses()
            .filter(|_| is_needed)
            .for_each(|register| uses[register.0 as usize] += 1);
        is_needed
    };
    let mut needed: Vec<bool> = instructions.iter().rev().map(is_needed).collect();
    instructions.retain(|_| needed.pop() == Some(true));
    uses.iter_mut()
        .zip(definitions)
        .filter(|(_, count)| *count > 1)
        .for_each(|(uses, _)| *uses += 2);
    uses
}

/// A result whose only use is to be moved goes straight there, if nothing in between minds.
fn compute_in_place<O: Copy>(instructions: &mut [Instruction<O>], uses: &[u32]) {
    const FARTHEST: usize = 2000;
    for position in 0..instructions.len() {
        let (before, [instruction, ..]) = instructions.split_at_mut(position) else { continue };
        let (Action::Move(Class::Vector), Some(to)) = (instruction.action, instruction.result)
        else {
            continue;
        };
        let from = instruction.operands[0];
        if uses[from.0 as usize] != 1 || instruction.bytes == 0 {
            continue;
        }
        let minds = |other: &&mut Instruction<O>| {
            other.action.is_control()
                || other.result == Some(from)
                || other.result == Some(to)
                || other.uses().any(|used| used == to)
        };
        let definition = before.iter_mut().rev().take(FARTHEST).find(minds);
        if let Some(definition) = definition.filter(|it| it.result == Some(from) && it.bytes > 0) {
            (definition.result, instruction.operands[0]) = (Some(to), to);
        }
    }
}

fn intervals<O: Copy>(instructions: &[Instruction<O>], registers: usize) -> Vec<Interval> {
    let mut intervals = vec![Interval::default(); registers];
    // For each open loop, what is defined just outside it and touched within.
    let mut loops: Vec<Vec<Register>> = Vec::new();
    for (position, instruction) in instructions.iter().enumerate() {
        match instruction.action {
            Action::BeginLoop => loops.push(Vec::new()),
            Action::EndLoop => {
                let outer = loops.pop().expect("a loop is open");
                outer
                    .into_iter()
                    .for_each(|register| intervals[register.0 as usize].end = position);
            }
            _ => {}
        }
        let touches = instruction
            .uses()
            .map(|used| (used, false))
            .chain(instruction.result.map(|result| (result, true)));
        for (register, is_written) in touches {
            let interval = &mut intervals[register.0 as usize];
            if is_written && interval.depth.is_none() {
                (interval.start, interval.depth) = (position, Some(loops.len()));
            }
            let Some(depth) = interval.depth else { continue };
            interval.end = position + usize::from(is_written);
            // A write to memory must also be read back, and that takes a while.
            let is_load = instruction.bytes == 0 && is_written;
            interval.cost += instruction.frequency
                * if is_load {
                    0.0
                } else if is_written {
                    4.0
                } else {
                    1.0
                };
            interval.bytes = interval.bytes.max(register_size(instruction.bytes));
            if let Some(outermost) = loops.get_mut(depth) {
                outermost.push(register);
            }
        }
    }
    intervals
}

/// Takes out of `own` what does not fit in so many registers.
fn spill(
    own: &mut Vec<usize>,
    intervals: &[Interval],
    registers: usize,
    length: usize,
) -> Vec<usize> {
    let density = |number: usize| {
        intervals[number].cost / (intervals[number].end - intervals[number].start) as f32
    };
    own.sort_by_cached_key(|&number| std::cmp::Reverse(density(number).to_bits()));
    let mut alive = vec![0u8; length + 1];
    let is_spilled = |&mut number: &mut usize| {
        let span = &mut alive[intervals[number].start..intervals[number].end];
        let is_full = span.iter().fold(0, |most, &count| count.max(most)) as usize >= registers;
        if !is_full {
            span.iter_mut().for_each(|count| *count += 1);
        }
        is_full
    };
    own.extract_if(.., is_spilled).collect()
}

/// A result takes the register of an operand that dies there, which spares a move where an opcode
/// overwrites one.
fn assign_registers<O: Copy>(
    in_order: &[usize],
    intervals: &[Interval],
    instructions: &[Instruction<O>],
    (class, registers): (Class, &[u8]),
    locations: &mut [Option<Location>],
) {
    let mut busy_until = [0; 32];
    for &number in in_order {
        let (Interval { start, end, .. }, definition) =
            (intervals[number], &instructions[intervals[number].start]);
        let of_operands =
            definition.operands.iter().filter_map(|operand| match locations[operand.0 as usize] {
                Some(Location::Register(own, register)) if own == class => Some(register),
                _ => None,
            });
        let preferred = of_operands.clone().take(if definition.is_tied { 1 } else { 3 });
        let others = registers
            .iter()
            .copied()
            .filter(|&register| !of_operands.clone().any(|it| it == register));
        let mut candidates = preferred.chain(others).chain(of_operands.clone());
        let register = candidates
            .find(|&register| busy_until[usize::from(register)] <= start)
            .expect("enough were spilled");
        busy_until[usize::from(register)] = end;
        locations[number] = Some(Location::Register(class, register));
    }
}
