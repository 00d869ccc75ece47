//! Encodes placed instructions. One operand of most may stay in memory; others that are there go
//! through scratch registers.

use super::opcodes::{Form, Map::*, Opcode, Prefix};
use super::writer::{Fields, Operand, R11, RAX, RBP, RSI, RSP, Writer};
use crate::Width::{Bits32, Bits64};
use crate::machine::instruction::{Action, Address, Class, Location, Placed, register_size};
use crate::machine::isa::{Output, Usage};
use crate::machine::patches::patcher_address;

const SCRATCH: [u8; 2] = [14, 15];
const KEPT_BY_CALLEE: [u8; 6] = [3, 5, 12, 13, 14, 15];
const MOVE: u8 = 0x8b;
const LOAD_ADDRESS: u8 = 0x8d;
const PUSH: u8 = 0x50;
const POP: u8 = 0x58;
const ZERO_UPPER_HALVES: [u8; 3] = [0xc5, 0xf8, 0x77];
const IF_ZERO: [u8; 6] = [0x0f, 0x84, 0, 0, 0, 0];
const ALWAYS: [u8; 5] = [0xe9, 0, 0, 0, 0];

const fn plain(name: &'static str, prefix: Prefix, byte: u8) -> Opcode {
    Opcode::new(name, X0F, byte, Form::Unary).prefix(prefix)
}

pub fn broadcast(size: usize) -> Opcode {
    match size {
        1 => Opcode::new("vpbroadcastb", X0F38, 0x78, Form::Unary),
        2 => Opcode::new("vpbroadcastw", X0F38, 0x79, Form::Unary),
        4 => Opcode::new("vpbroadcastd", X0F38, 0x58, Form::Unary),
        _ => Opcode::new("vpbroadcastq", X0F38, 0x59, Form::Unary).of(Bits64),
    }
}

fn extract(size: usize, lane: u8) -> Opcode {
    let opcode = Opcode::new("vpextr", X0F3A, 0x14 + size.ilog2().min(2) as u8, Form::Shrinking);
    opcode.always_of(if size == 8 { Bits64 } else { Bits32 }).with(lane)
}

pub struct Encoder<'a> {
    is_avx512: bool,
    writer: Writer<'a>,
}

impl<'a> Encoder<'a> {
    pub fn new(is_avx512: bool, output: &'a mut Output) -> Self {
        Self { is_avx512, writer: Writer { output } }
    }

    pub fn enter(&mut self, usage: &Usage) {
        let kept = usage.general.iter().filter(|register| KEPT_BY_CALLEE.contains(register));
        kept.for_each(|&register| self.writer.push_or_pop(PUSH, register));
    }

    pub fn leave(&mut self, usage: &Usage) {
        if usage.streams {
            self.writer.bytes(&[0x0f, 0xae, 0xf8]); // sfence
        }
        let kept = usage.general.iter().rev().filter(|register| KEPT_BY_CALLEE.contains(register));
        kept.for_each(|&register| self.writer.push_or_pop(POP, register));
        self.writer.bytes(&ZERO_UPPER_HALVES);
        self.writer.bytes(&[0xc3]);
        if let Some(patcher) = usage.patcher {
            self.writer.output.bind(patcher);
            self.patcher(usage);
        }
    }

    /// Calls the patch in rax, with all registers saved on the stack. That is under a page, so
    /// Windows needs no probe.
    fn patcher(&mut self, usage: &Usage) {
        let (generals, size) = ([1, 2, RSI, 7, 8, 9, 10, RBP], usage.vector_bytes);
        let slots = || {
            usage
                .vector
                .iter()
                .enumerate()
                .map(|(at, &number)| (number, Operand::at(RSP, (at * size) as i32)))
        };
        generals.iter().for_each(|&register| self.writer.push_or_pop(PUSH, register));
        self.writer.general(true, &[MOVE], RBP, Operand::Register(RSP), &[]);
        self.writer.general(
            true,
            &[0x81],
            5,
            Operand::Register(RSP),
            &((usage.vector.len() * size) as u32).to_le_bytes(),
        );
        self.writer.general(true, &[0x83], 4, Operand::Register(RSP), &[0xc0]); // and rsp, -64
        slots().for_each(|(number, slot)| self.store(size, slot, number));
        self.writer.bytes(&ZERO_UPPER_HALVES);
        self.writer.general(true, &[MOVE], RSI, Operand::Register(RAX), &[]);
        self.constant(patcher_address());
        self.writer.bytes(&[0xff, 0xd0]); // call rax
        slots().for_each(|(number, slot)| self.load(size, number, slot));
        self.writer.general(true, &[MOVE], RSP, Operand::Register(RBP), &[]);
        generals.iter().rev().for_each(|&register| self.writer.push_or_pop(POP, register));
        self.writer.bytes(&[0xc3]);
    }

    pub fn encode(&mut self, usage: &Usage, instruction: &Placed<Opcode>) {
        let (bytes, size) = (instruction.bytes, register_size(instruction.bytes));
        let operand = |number: usize| instruction.operands[number];
        let is_general = matches!(
            instruction.action,
            Action::Move(Class::General)
                | Action::Add
                | Action::Multiply
                | Action::ToGeneral
                | Action::LoadGeneral
        );
        let mut result = match instruction.result {
            Some(Location::Register(_, number)) => number,
            _ => {
                if is_general {
                    RAX
                } else {
                    SCRATCH[0]
                }
            }
        };
        // The mask goes through rax before an address may need it.
        if matches!(instruction.action, Action::Load | Action::Store { .. })
            && !bytes.is_power_of_two()
        {
            self.mask_bytes(bytes);
        }
        let memory =
            instruction.address.map_or(Operand::Register(0), |address| self.address(address));
        match instruction.action {
            Action::Vector(opcode) => result = self.vector(opcode, size, result, instruction),
            Action::Move(Class::Vector) => result = self.moved(size, result, instruction),
            Action::Move(Class::General) => {
                self.writer.general(true, &[MOVE], result, operand(0).into(), &[])
            }
            Action::Add => {
                let (base, index) =
                    (self.in_general(operand(0), RAX), self.in_general(operand(1), R11));
                let sum = Operand::Memory { base, index: Some((index, 1)), displacement: 0 };
                self.writer.general(true, &[LOAD_ADDRESS], result, sum, &[]);
            }
            Action::Multiply => {
                let [mut a, mut b] = [0, 1].map(|number| Operand::from(operand(number)));
                if b == Operand::Register(result) {
                    (a, b) = (b, a);
                }
                self.writer.general(true, &[MOVE], result, a, &[]);
                self.writer.general(true, &[0x0f, 0xaf], result, b, &[]);
            }
            Action::Step(step) => {
                return self.writer.general(
                    true,
                    &[0x81],
                    0,
                    operand(0).into(),
                    &step.to_le_bytes(),
                );
            }
            Action::ToGeneral => self.first_lane(result, operand(0)),
            Action::FromGeneral => {
                let opcode = plain("vmovq", Prefix::X66, 0x6e).always_of(Bits64);
                self.emit(opcode, Fields::new(16, result, 0, operand(0).into()));
            }
            Action::LoadGeneral => self.writer.general(false, &[MOVE], result, memory, &[]),
            Action::Load => self.load(bytes, result, memory),
            Action::Store { is_streamed } => {
                let value = self.in_register(size, operand(0).into(), SCRATCH[0]);
                if is_streamed {
                    self.stream(bytes, memory, value)
                } else {
                    self.store(bytes, memory, value)
                }
            }
            Action::LoadSplat { size: each } => {
                self.emit(
                    broadcast(each.into()),
                    Fields { accessed: Some(each.into()), ..Fields::new(size, result, 0, memory) },
                );
            }
            Action::Insert { size, lane } => {
                let opcode =
                    match size {
                        1 => Opcode::new("vpinsrb", X0F3A, 0x20, Form::Binary),
                        2 => Opcode::new("vpinsrw", X0F, 0xc4, Form::Binary),
                        _ => Opcode::new("vpinsr", X0F3A, 0x22, Form::Binary)
                            .always_of(if size == 8 { Bits64 } else { Bits32 }),
                    };
                let others = self.in_register(16, operand(0).into(), SCRATCH[0]);
                self.emit(
                    opcode.with(lane),
                    Fields {
                        accessed: Some(size.into()),
                        ..Fields::new(16, result, others, memory)
                    },
                );
            }
            Action::Extract { size, lane } => {
                match self.in_register(16, operand(0).into(), SCRATCH[0]) {
                    value if lane == 0 => self.store(size.into(), memory, value),
                    value => self.emit(
                        extract(size.into(), lane),
                        Fields { accessed: Some(size.into()), ..Fields::new(16, value, 0, memory) },
                    ),
                }
            }
            Action::Prefetch => self.writer.general(false, &[0x0f, 0x18], 1, memory, &[]),
            _ => self.control(usage, instruction),
        }
        match instruction.result {
            Some(Location::Register(_, number)) if !is_general => {
                self.copy(size, number, Operand::Register(result))
            }
            Some(slot @ Location::Frame(_)) if is_general => {
                self.writer.general(true, &[0x89], result, slot.into(), &[])
            }
            Some(slot @ Location::Frame(_)) => self.store(size, slot.into(), result),
            _ => {}
        }
    }

    fn control(&mut self, usage: &Usage, instruction: &Placed<Opcode>) {
        let (operands, size) = (&instruction.operands, register_size(instruction.bytes));
        match instruction.action {
            Action::Jump(label) => self.writer.output.jump(&ALWAYS, label),
            Action::JumpIfFirstClear(label) => {
                self.first_lane(RAX, operands[0]);
                self.writer.bytes(&[0x85, 0xc0]); // test eax, eax
                self.writer.output.jump(&IF_ZERO, label);
            }
            Action::JumpIfAllClear(label) => {
                let mask = self.in_register(size, operands[0].into(), SCRATCH[0]);
                if self.is_avx512 {
                    self.emit(
                        Opcode::new("vptestmd", X0F38, 0x27, Form::Binary),
                        Fields::new(size, 1, mask, Operand::Register(mask)),
                    );
                    self.writer.vex(
                        plain("kortestw", Prefix::None, 0x98),
                        Fields::new(16, 1, 0, Operand::Register(1)),
                    );
                } else {
                    self.emit(
                        Opcode::new("vptest", X0F38, 0x17, Form::Unary),
                        Fields::new(size, mask, 0, Operand::Register(mask)),
                    );
                }
                self.writer.output.jump(&IF_ZERO, label);
            }
            Action::JumpIfBelow(label) | Action::JumpUnlessBelow(label) => {
                let count = self.in_general(operands[0], RAX);
                self.writer.general(true, &[0x3b], count, operands[1].into(), &[]);
                let condition =
                    if matches!(instruction.action, Action::JumpIfBelow(_)) { 0x82 } else { 0x83 };
                self.writer.output.jump(&[0x0f, condition, 0, 0, 0, 0], label);
            }
            Action::Patch => {
                self.writer.general(true, &[MOVE], RAX, operands[0].into(), &[]);
                self.writer
                    .output
                    .jump(&[0xe8, 0, 0, 0, 0], usage.patcher.expect("there are patches"));
            }
            _ => unreachable!("labels and the ends of loops have no bytes"),
        }
    }

    /// Gives the register that the result is in: `result`, unless that would overwrite an operand.
    fn vector(
        &mut self,
        opcode: Opcode,
        size: usize,
        result: u8,
        instruction: &Placed<Opcode>,
    ) -> u8 {
        let [a, b, c] = [0, 1, 2].map(|number| {
            Operand::from(instruction.operands[number.min(instruction.operands.len() - 1)])
        });
        let is_register = |operand| matches!(operand, Operand::Register(_));
        let fields = match opcode.form {
            Form::Unary => Fields::new(size, result, 0, a),
            Form::Shrinking => Fields::new(
                size,
                self.in_register(size, a, SCRATCH[0]),
                0,
                Operand::Register(result),
            ),
            Form::Shift(digit) => Fields::new(
                size,
                digit,
                result,
                Operand::Register(self.in_register(size, a, SCRATCH[0])),
            ),
            Form::Commuting if !is_register(a) => {
                Fields::new(size, result, self.in_register(size, b, SCRATCH[0]), a)
            }
            Form::Binary | Form::Commuting => {
                Fields::new(size, result, self.in_register(size, a, SCRATCH[0]), b)
            }
            Form::Masked => Fields {
                mask: 1,
                ..Fields::new(size, result, self.in_register(size, a, SCRATCH[0]), b)
            },
            Form::Compare => {
                let first = self.in_register(size, a, SCRATCH[0]);
                self.emit(opcode, Fields::new(size, 1, first, b));
                if instruction.result.is_some() {
                    let spread = Opcode {
                        wide: opcode.wide,
                        ..Opcode::new("vpmovm2", X0F38, 0x38, Form::Unary).prefix(Prefix::XF3)
                    };
                    self.emit(spread, Fields::new(size, result, 0, Operand::Register(1)));
                }
                return result;
            }
            Form::Blend => {
                let (mask, no) =
                    (self.in_register(size, a, SCRATCH[1]), self.in_register(size, c, SCRATCH[0]));
                self.emit(opcode.with(mask << 4), Fields::new(size, result, no, b));
                return result;
            }
            Form::Tied => {
                let is_needed =
                    a != Operand::Register(result) && [b, c].contains(&Operand::Register(result));
                let result = if is_needed { SCRATCH[0] } else { result };
                self.copy(size, result, a);
                let second = self.in_register(size, b, SCRATCH[1]);
                self.emit(opcode, Fields::new(size, result, second, c));
                return result;
            }
            Form::MultiplyAdd => return self.multiply_add(opcode, size, result, [a, b, c]),
        };
        self.emit(opcode, fields);
        result
    }

    /// The instruction overwrites an operand, and has a form for each: 132, 213 and 231.
    fn multiply_add(
        &mut self,
        opcode: Opcode,
        size: usize,
        result: u8,
        mut operands: [Operand; 3],
    ) -> u8 {
        let in_memory = |operand: Operand| !matches!(operand, Operand::Register(_));
        let own = Operand::Register(result);
        if !operands.contains(&own) {
            let first = operands.iter().position(|&operand| in_memory(operand)).unwrap_or(2);
            self.copy(size, result, std::mem::replace(&mut operands[first], own));
        }
        let [a, b, c] = operands;
        let factor = if a == own { b } else { a };
        let (form, second, third) = match c == own {
            true if in_memory(a) => (0x20, b, a),
            true => (0x20, a, b),
            false if in_memory(factor) => (0, c, factor),
            false => (0x10, factor, c),
        };
        let second = self.in_register(size, second, SCRATCH[1]);
        self.emit(
            Opcode { byte: opcode.byte + form, ..opcode },
            Fields::new(size, result, second, third),
        );
        result
    }

    /// Gives the register from which the value goes to its place.
    fn moved(&mut self, size: usize, result: u8, instruction: &Placed<Opcode>) -> u8 {
        self.in_register(size, instruction.operands[0].into(), result)
    }

    fn emit(&mut self, opcode: Opcode, fields: Fields) {
        if self.is_avx512 {
            self.writer.evex(opcode, fields)
        } else {
            self.writer.vex(opcode, fields)
        }
    }

    fn in_register(&mut self, size: usize, operand: Operand, scratch: u8) -> u8 {
        let Operand::Register(number) = operand else {
            self.load(size, scratch, operand);
            return scratch;
        };
        number
    }

    fn copy(&mut self, size: usize, to: u8, from: Operand) {
        if from != Operand::Register(to) {
            self.load(size, to, from);
        }
    }

    fn load(&mut self, bytes: usize, register: u8, from: Operand) {
        let opcode = match bytes {
            1 | 2 => broadcast(bytes),
            4 => plain("vmovd", Prefix::X66, 0x6e),
            8 => plain("vmovq", Prefix::XF3, 0x7e).of(Bits64),
            _ => plain("vmovdqu", Prefix::XF3, 0x6f),
        };
        self.transfer(
            opcode,
            bytes,
            Fields { zeroes: !bytes.is_power_of_two(), ..Fields::new(0, register, 0, from) },
        );
    }

    fn store(&mut self, bytes: usize, to: Operand, register: u8) {
        let opcode = match bytes {
            1 | 2 => extract(bytes, 0),
            4 => plain("vmovd", Prefix::X66, 0x7e),
            8 => plain("vmovq", Prefix::X66, 0xd6).of(Bits64),
            _ => plain("vmovdqu", Prefix::XF3, 0x7f),
        };
        self.transfer(opcode, bytes, Fields::new(0, register, 0, to));
    }

    /// Any number of bytes but a power of two is under k2.
    fn transfer(&mut self, opcode: Opcode, bytes: usize, fields: Fields) {
        let (size, is_masked) = (register_size(bytes), !bytes.is_power_of_two());
        let opcode =
            if is_masked && !bytes.is_multiple_of(4) { opcode.prefix(Prefix::XF2) } else { opcode };
        let (mask, accessed) = if is_masked { (2, size) } else { (0, bytes) };
        self.emit(opcode, Fields { size, mask, accessed: Some(accessed), ..fields });
    }

    /// Sets k2 for so many bytes, as 32-bit lanes if they are whole ones.
    fn mask_bytes(&mut self, bytes: usize) {
        self.constant((1 << if bytes.is_multiple_of(4) { bytes / 4 } else { bytes }) - 1);
        let opcode = plain("kmovq", Prefix::XF2, 0x92).always_of(Bits64);
        self.writer.vex(opcode, Fields::new(16, 2, 0, Operand::Register(RAX)));
    }

    /// Only an aligned store can go past the caches.
    fn stream(&mut self, bytes: usize, to: Operand, register: u8) {
        let [aligned, end] = [(); 2].map(|()| self.writer.output.label());
        self.writer.general(true, &[LOAD_ADDRESS], RAX, to, &[]);
        self.writer.bytes(&[0xa8, bytes as u8 - 1]); // test al
        self.writer.output.jump(&IF_ZERO, aligned);
        self.store(bytes, Operand::at(RAX, 0), register);
        self.writer.output.jump(&ALWAYS, end);
        self.writer.output.bind(aligned);
        self.transfer(
            plain("vmovntdq", Prefix::X66, 0xe7),
            bytes,
            Fields::new(0, register, 0, Operand::at(RAX, 0)),
        );
        self.writer.output.bind(end);
    }

    /// Into rax.
    fn constant(&mut self, bits: u64) {
        match u32::try_from(bits) {
            Ok(bits) => self.writer.bytes(&[&[0xb8], &bits.to_le_bytes()[..]].concat()),
            Err(_) => self.writer.bytes(&[&[0x48, 0xb8], &bits.to_le_bytes()[..]].concat()),
        }
    }

    fn first_lane(&mut self, general: u8, vector: Location) {
        match vector {
            Location::Register(_, number) => self.store(4, Operand::Register(general), number),
            _ => self.writer.general(false, &[MOVE], general, vector.into(), &[]),
        }
    }

    fn in_general(&mut self, location: Location, scratch: u8) -> u8 {
        let Location::Register(_, number) = location else {
            self.writer.general(true, &[MOVE], scratch, location.into(), &[]);
            return scratch;
        };
        number
    }

    fn address(&mut self, Address { base, index, displacement }: Address<Location>) -> Operand {
        let base = base.map_or(super::writer::FRAME, |base| self.in_general(base, RAX));
        let index = index.map(|(index, scale)| (self.in_general(index, R11), scale));
        Operand::Memory { base, index, displacement }
    }
}
