//! Encodes placed instructions. What is in memory goes through scratch registers.

use crate::machine::instruction::{Action, Address, Class, Label, Location, Placed};
use crate::machine::isa::{Output, Usage};
use crate::machine::patches::patcher_address;
use std::fmt;

const FRAME: u8 = 0;
/// For a far displacement.
const FAR: u8 = 14;
const POOL: u8 = 15;
const GENERAL_SCRATCH: [u8; 2] = [16, 17];
const VECTOR_SCRATCH: [u8; 3] = [29, 30, 31];
const LINK: u8 = 30;
const STACK: u8 = 31;

const ADD: u32 = 0x8b00_0000;
const RETURN: u32 = 0xd65f_03c0;

/// An instruction without its registers.
#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub name: &'static str,
    pub bits: u32,
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Store,
    Load,
    Prefetch,
}

/// A base register, and a displacement.
type Memory = (u8, i64);

pub struct Encoder<'a> {
    pub output: &'a mut Output,
}

impl Encoder<'_> {
    pub fn enter(&mut self, usage: &Usage) {
        // adr: the constants start the memory, a whole number of words before this.
        let words = -(self.output.bytes.len() as i32 / 4) as u32 & 0x7ffff;
        self.word(0x1000_0000 | words << 5, [POOL, 0, 0]);
        self.keep(Direction::Store, &kept_by_callee(usage));
    }

    pub fn leave(&mut self, usage: &Usage) {
        self.keep(Direction::Load, &kept_by_callee(usage));
        self.word(RETURN, [0; 3]);
        let Some(patcher) = usage.patcher else { return };
        // Calls the patch in the first scratch register, with all others saved on the stack.
        self.output.bind(patcher);
        let generals = usage
            .general
            .iter()
            .chain(&[FRAME, POOL, LINK])
            .map(|&number| (Class::General, number));
        let saved: Vec<_> =
            generals.chain(usage.vector.iter().map(|&number| (Class::Vector, number))).collect();
        self.keep(Direction::Store, &saved);
        self.copy(Class::General, 1, GENERAL_SCRATCH[0]);
        self.constant(GENERAL_SCRATCH[0], patcher_address());
        self.word(0xd63f_0000, [0, GENERAL_SCRATCH[0], 0]); // blr
        self.keep(Direction::Load, &saved);
        self.word(RETURN, [0; 3]);
    }

    /// Pushes registers, or pops them.
    fn keep(&mut self, direction: Direction, registers: &[(Class, u8)]) {
        let bytes = 16 * registers.len() as i64;
        self.offset(STACK, (STACK, if direction == Direction::Store { -bytes } else { 0 }));
        for (at, &(class, number)) in registers.iter().enumerate() {
            self.access(direction, class, size_of_class(class), number, (STACK, 16 * at as i64));
        }
        self.offset(STACK, (STACK, if direction == Direction::Load { bytes } else { 0 }));
    }

    pub fn encode(&mut self, usage: &Usage, instruction: &Placed<Opcode>) {
        use {Class::*, Direction::*};
        let (operands, bytes) = (&instruction.operands, instruction.bytes);
        let class = match instruction.action {
            Action::Move(class) => class,
            Action::Add
            | Action::Multiply
            | Action::Step(_)
            | Action::ToGeneral
            | Action::LoadGeneral => General,
            _ => Vector,
        };
        let mut result = match instruction.result {
            Some(Location::Register(_, number)) => number,
            _ => {
                if class == General {
                    GENERAL_SCRATCH[0]
                } else {
                    VECTOR_SCRATCH[0]
                }
            }
        };
        let memory =
            instruction.address.map_or((FRAME, 0), |Address { base, displacement, .. }| {
                (base.map_or(FRAME, |base| self.general(base, 0)), displacement.into())
            });
        match instruction.action {
            Action::Vector(opcode) => {
                let mut sources = &operands[..];
                if instruction.is_tied {
                    (result, sources) = (self.tie(result, operands), &operands[1..]);
                }
                let [a, b] = [0, 1]
                    .map(|at| sources.get(at).map_or(0, |&source| self.vector(source, at + 1)));
                self.word(opcode.bits, [result, a, b]);
            }
            Action::Move(_) => result = self.in_register(class, operands[0], result),
            Action::Add | Action::Multiply => {
                let (a, b) = (self.general(operands[0], 0), self.general(operands[1], 1));
                self.word(
                    if matches!(instruction.action, Action::Add) { ADD } else { 0x9b00_7c00 },
                    [result, a, b],
                );
            }
            Action::Step(step) => {
                let count = self.general(operands[0], 0);
                self.offset(result, (count, step.into()));
            }
            Action::ToGeneral => self.first_lane(result, operands[0]),
            Action::FromGeneral => {
                let count = self.general(operands[0], 0);
                self.word(0x9e67_0000, [result, count, 0]); // fmov
            }
            Action::Load | Action::LoadGeneral => self.access(Load, class, bytes, result, memory),
            Action::Store { .. } => {
                let value = self.vector(operands[0], 0);
                self.access(Store, Vector, bytes, value, memory);
            }
            Action::LoadSplat { size } => {
                self.by_element(0x4d40_c000 | size.ilog2() << 10, result, memory)
            }
            Action::Insert { size, lane } => {
                result = self.tie(result, operands);
                self.by_element(0x0d40_0000 | lane_field(size, lane), result, memory);
            }
            Action::Extract { size, lane } => {
                let value = self.vector(operands[0], 0);
                self.by_element(0x0d00_0000 | lane_field(size, lane), value, memory);
            }
            Action::Prefetch => self.access(Prefetch, General, 8, 0, memory),
            _ => self.control(usage, instruction),
        }
        match instruction.result {
            Some(Location::Register(_, number)) => self.copy(class, number, result),
            Some(slot) => self.access(Store, class, size_of_class(class), result, home(slot)),
            None => {}
        }
    }

    fn control(&mut self, usage: &Usage, instruction: &Placed<Opcode>) {
        let (operands, scratch) = (&instruction.operands, GENERAL_SCRATCH[0]);
        let if_zero = 0xb400_0000 | u32::from(scratch);
        match instruction.action {
            Action::Jump(label) => self.jump(0x1400_0000, label),
            Action::JumpIfFirstClear(label) => {
                self.first_lane(scratch, operands[0]);
                self.jump(if_zero, label);
            }
            Action::JumpIfAllClear(label) => {
                let mask = self.vector(operands[0], 0);
                self.word(0x6ea0_a400, [VECTOR_SCRATCH[0], mask, mask]); // umaxp
                self.word(0x9e66_0000, [scratch, VECTOR_SCRATCH[0], 0]); // fmov
                self.jump(if_zero, label);
            }
            Action::JumpIfBelow(label) | Action::JumpUnlessBelow(label) => {
                let (count, end) = (self.general(operands[0], 0), self.general(operands[1], 1));
                self.word(0xeb00_001f, [0, count, end]); // cmp
                self.jump(
                    0x5400_0002 | u32::from(matches!(instruction.action, Action::JumpIfBelow(_))),
                    label,
                );
            }
            Action::Patch => {
                let patch = self.general(operands[0], 0);
                self.copy(Class::General, scratch, patch);
                self.jump(0x9400_0000, usage.patcher.expect("there are patches"));
            }
            _ => unreachable!("labels and the ends of loops have no bytes"),
        }
    }

    /// Copies the first operand to where it may be overwritten, and gives that register.
    fn tie(&mut self, result: u8, operands: &[Location]) -> u8 {
        let own = Location::Register(Class::Vector, result);
        let result =
            if operands[0] != own && operands.contains(&own) { VECTOR_SCRATCH[0] } else { result };
        let first = self.in_register(Class::Vector, operands[0], result);
        self.copy(Class::Vector, result, first);
        result
    }

    /// With the registers d, n and m.
    fn word(&mut self, bits: u32, registers: [u8; 3]) {
        let [d, n, m] = registers.map(u32::from);
        self.output.bytes.extend((bits | d | n << 5 | m << 16).to_le_bytes());
    }

    fn jump(&mut self, bits: u32, label: Label) {
        self.output.jump(&bits.to_le_bytes(), label);
    }

    fn general(&mut self, location: Location, scratch: usize) -> u8 {
        self.in_register(Class::General, location, GENERAL_SCRATCH[scratch])
    }

    fn vector(&mut self, location: Location, scratch: usize) -> u8 {
        self.in_register(Class::Vector, location, VECTOR_SCRATCH[scratch])
    }

    fn in_register(&mut self, class: Class, location: Location, scratch: u8) -> u8 {
        let Location::Register(_, number) = location else {
            self.access(Direction::Load, class, size_of_class(class), scratch, home(location));
            return scratch;
        };
        number
    }

    fn copy(&mut self, class: Class, to: u8, from: u8) {
        match class {
            _ if to == from => {}
            Class::General => self.word(0xaa00_03e0, [to, 0, from]),
            Class::Vector => self.word(0x4ea0_1c00, [to, from, from]),
        }
    }

    fn first_lane(&mut self, general: u8, vector: Location) {
        let vector = self.vector(vector, 0);
        self.word(0x1e26_0000, [general, vector, 0]); // fmov
    }

    /// `movz`, and then `movk` for each other quarter that is not zero.
    fn constant(&mut self, register: u8, bits: u64) {
        for quarter in
            (0..4).filter(|quarter| *quarter == 0 || bits >> (16 * quarter) & 0xffff != 0)
        {
            let opcode = if quarter == 0 { 0xd280_0000 } else { 0xf280_0000 };
            self.word(
                opcode | quarter << 21 | ((bits >> (16 * quarter)) as u32 & 0xffff) << 5,
                [register, 0, 0],
            );
        }
    }

    /// Puts an address in a register.
    fn offset(&mut self, to: u8, (mut base, displacement): Memory) {
        let magnitude = displacement.unsigned_abs();
        if magnitude >> 24 != 0 {
            self.constant(FAR, displacement as u64);
            return self.word(ADD, [to, base, FAR]);
        }
        let opcode = if displacement < 0 { 0xd100_0000 } else { 0x9100_0000 };
        for (shift, part) in [(1, magnitude as u32 >> 12), (0, magnitude as u32 & 0xfff)] {
            if part != 0 || shift == 0 && base != to {
                self.word(opcode | shift << 22 | part << 10, [to, base, 0]);
                base = to;
            }
        }
    }

    fn access(
        &mut self,
        direction: Direction,
        class: Class,
        bytes: usize,
        register: u8,
        memory: Memory,
    ) {
        let ((base, displacement), size) = (memory, bytes as i64);
        let kind = (bytes.ilog2() & 3) << 30
            | u32::from(bytes == 16) << 23
            | u32::from(class == Class::Vector) << 26;
        let bits = 0x3800_0000 | kind | (direction as u32) << 22;
        if displacement % size == 0 && (0..4096).contains(&(displacement / size)) {
            self.word(bits | 1 << 24 | ((displacement / size) as u32) << 10, [register, base, 0]);
        } else if (-256..256).contains(&displacement) {
            self.word(bits | (displacement as u32 & 0x1ff) << 12, [register, base, 0]);
        } else {
            self.offset(FAR, memory);
            self.word(bits | 1 << 24, [register, FAR, 0]);
        }
    }

    /// These instructions have no displacement.
    fn by_element(&mut self, bits: u32, register: u8, memory: Memory) {
        let base = if memory.1 == 0 { memory.0 } else { FAR };
        self.offset(base, memory);
        self.word(bits, [register, base, 0]);
    }
}

fn kept_by_callee(usage: &Usage) -> Vec<(Class, u8)> {
    let link = usage.patcher.map(|_| &LINK);
    let generals = usage.general.iter().filter(|&&number| number >= 19).chain(link);
    let vectors = usage.vector.iter().filter(|number| (8..16).contains(*number));
    generals
        .map(|&number| (Class::General, number))
        .chain(vectors.map(|&number| (Class::Vector, number)))
        .collect()
}

fn size_of_class(class: Class) -> usize {
    if class == Class::Vector { 16 } else { 8 }
}

fn home(location: Location) -> Memory {
    match location {
        Location::Frame(offset) => (FRAME, offset as i64),
        Location::Pool(offset) => (POOL, offset as i64),
        Location::Register(..) => unreachable!("it is in memory"),
    }
}

/// The size and lane of `ld1` and `st1`.
fn lane_field(size: u8, lane: u8) -> u32 {
    let offset = u32::from(size * lane);
    (offset >> 3) << 30 | size.ilog2().min(2) << 14 | (offset & 7 | u32::from(size == 8)) << 10
}
