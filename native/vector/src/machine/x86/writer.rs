//! The bytes of one x86 instruction: its REX, VEX or EVEX prefix, its opcode and its operands.

use super::opcodes::Opcode;
use crate::machine::instruction::Location;
use crate::machine::isa::Output;

pub const RAX: u8 = 0;
pub const RSP: u8 = 4;
pub const RBP: u8 = 5;
pub const RSI: u8 = 6;
pub const FRAME: u8 = 7;
pub const R11: u8 = 11;

/// What the r/m field names.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Register(u8),
    Memory { base: u8, index: Option<(u8, u8)>, displacement: i32 },
    Pool(usize),
}

impl Operand {
    pub fn at(base: u8, displacement: i32) -> Self {
        Operand::Memory { base, index: None, displacement }
    }

    /// The high bits of its registers: X, and B.
    fn extensions(self) -> (u8, u8) {
        match self {
            Operand::Register(number) => (number >> 4, number >> 3 & 1),
            Operand::Memory { base, index, .. } => {
                (index.map_or(0, |(index, _)| index >> 3), base >> 3)
            }
            Operand::Pool(_) => (0, 0),
        }
    }
}

impl From<Location> for Operand {
    fn from(location: Location) -> Self {
        match location {
            Location::Register(_, number) => Operand::Register(number),
            Location::Frame(offset) => Operand::at(FRAME, offset as i32),
            Location::Pool(offset) => Operand::Pool(offset),
        }
    }
}

/// The fields of a vector instruction, beside its opcode.
#[derive(Clone, Copy)]
pub struct Fields {
    /// Of its registers.
    pub size: usize,
    pub register: u8,
    pub second: u8,
    pub operand: Operand,
    /// A mask register, or 0 for none. Lanes that it leaves out may be zeroed.
    pub mask: u8,
    pub zeroes: bool,
    /// EVEX counts a short displacement in units of what is accessed. Without that, it is long.
    pub accessed: Option<usize>,
}

impl Fields {
    pub fn new(size: usize, register: u8, second: u8, operand: Operand) -> Self {
        Self { size, register, second, operand, mask: 0, zeroes: false, accessed: None }
    }
}

pub struct Writer<'a> {
    pub output: &'a mut Output,
}

impl Writer<'_> {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.output.bytes.extend_from_slice(bytes);
    }

    pub fn general(
        &mut self,
        is_wide: bool,
        opcode: &[u8],
        register: u8,
        operand: Operand,
        immediate: &[u8],
    ) {
        let (x, b) = operand.extensions();
        self.bytes(&[0x40 | u8::from(is_wide) << 3 | register >> 3 << 2 | x << 1 | b]);
        self.bytes(opcode);
        self.operands(register, operand, Some(1), immediate);
    }

    pub fn push_or_pop(&mut self, opcode: u8, register: u8) {
        self.bytes(&[0x40 | register >> 3, opcode | register & 7]);
    }

    pub fn vex(&mut self, opcode: Opcode, Fields { size, register, second, operand, .. }: Fields) {
        let (x, b) = operand.extensions();
        let registers = !(register >> 3 << 7 | x << 6 | b << 5) & 0xe0;
        let last = u8::from(opcode.wide[0]) << 7
            | (!second & 15) << 3
            | u8::from(size == 32) << 2
            | opcode.prefix as u8;
        self.bytes(&[0xc4, registers | opcode.map as u8, last, opcode.byte]);
        self.operands(register, operand, Some(1), opcode.immediate.as_slice());
    }

    pub fn evex(&mut self, opcode: Opcode, fields: Fields) {
        let Fields { size, register, second, operand, mask, zeroes, accessed } = fields;
        let (x, b) = operand.extensions();
        let registers = !((register >> 3 & 1) << 7 | x << 6 | b << 5 | register >> 4 << 4) & 0xf0;
        let middle = u8::from(opcode.wide[1]) << 7 | (!second & 15) << 3 | 4 | opcode.prefix as u8;
        let last = u8::from(zeroes) << 7 | (size as u8 / 32) << 5 | (!second >> 4 & 1) << 3 | mask;
        self.bytes(&[0x62, registers | opcode.map as u8, middle, last, opcode.byte]);
        self.operands(register, operand, accessed, opcode.immediate.as_slice());
    }

    fn operands(&mut self, register: u8, operand: Operand, unit: Option<usize>, immediate: &[u8]) {
        let register = (register & 7) << 3;
        match operand {
            Operand::Register(number) => self.bytes(&[0xc0 | register | number & 7]),
            Operand::Pool(offset) => {
                let end = self.output.bytes.len() + 5 + immediate.len();
                self.bytes(&[register | 5]);
                self.bytes(&(offset as i32 - end as i32).to_le_bytes());
            }
            Operand::Memory { base, index, displacement } => {
                let unit = unit.map_or(i32::MAX, |unit| unit as i32);
                let short =
                    i8::try_from(displacement / unit).ok().filter(|_| displacement % unit == 0);
                let mode = if short.is_some() { 0x40 } else { 0x80 };
                match index.or((base & 7 == RSP).then_some((RSP, 1))) {
                    Some((index, scale)) => {
                        self.bytes(&[
                            mode | register | 4,
                            (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7,
                        ]);
                    }
                    None => self.bytes(&[mode | register | base & 7]),
                }
                match short {
                    Some(short) => self.bytes(&short.to_le_bytes()),
                    None => self.bytes(&displacement.to_le_bytes()),
                }
            }
        }
        self.bytes(immediate);
    }
}
