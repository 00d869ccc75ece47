//! A list of instructions under construction, with its constants and its frame.
//!
//! Constants and arguments have a home in memory. Each loop that uses one gets a copy of its own,
//! made just before it, so they compete for registers only where they are needed. A copy that
//! loses is never made, and its users read the home.

use super::instruction::{Action, Class, Instruction, Label, Location, Register};
use crate::Width;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What is known of a virtual register.
#[derive(Clone, Copy)]
pub struct Virtual {
    pub class: Class,
    pub home: Option<Location>,
    /// How many blocks are around its definition.
    depth: usize,
}

#[derive(Clone, Copy)]
pub enum Repetition {
    /// A loop of about so many iterations.
    Loop(usize),
    Branch,
    Rare,
}

struct Block<O> {
    instructions: Vec<Instruction<O>>,
    frequency: f32,
    /// A loop's copies of what has a home.
    copies: Option<FxHashMap<Register, Register>>,
}

pub struct Code<O> {
    pub registers: Vec<Virtual>,
    pub pool: Vec<u8>,
    pub frame_bytes: usize,
    pub labels: u32,
    register_bytes: usize,
    open: Vec<Block<O>>,
    constants: FxHashMap<(bool, SmallVec<[u8; 64]>), Register>,
    /// Sums and products of general registers, by whether they are products.
    arithmetic: FxHashMap<(bool, [Register; 2]), Register>,
}

impl<O: Copy> Code<O> {
    /// The frame starts with so many bytes of arguments.
    pub fn new(register_bytes: usize, argument_bytes: usize) -> Self {
        Self {
            registers: Vec::new(),
            pool: Vec::new(),
            frame_bytes: argument_bytes,
            labels: 0,
            register_bytes,
            open: vec![Block { instructions: Vec::new(), frequency: 1.0, copies: None }],
            constants: FxHashMap::default(),
            arithmetic: FxHashMap::default(),
        }
    }

    pub fn take_instructions(&mut self) -> Vec<Instruction<O>> {
        std::mem::take(&mut self.open[0].instructions)
    }

    pub fn register(&mut self, class: Class) -> Register {
        self.declare(Virtual { class, home: None, depth: self.depth() })
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// The offset of room in the frame, aligned for a vector.
    pub fn reserve(&mut self, bytes: usize) -> usize {
        self.frame_bytes =
            self.frame_bytes.next_multiple_of(bytes.next_power_of_two().min(64)) + bytes;
        self.frame_bytes - bytes
    }

    pub fn argument(&mut self, offset: usize) -> Register {
        self.declare(Virtual {
            class: Class::General,
            home: Some(Location::Frame(offset)),
            depth: 0,
        })
    }

    pub fn number(&mut self, number: isize) -> Register {
        self.pooled(Class::General, &number.to_le_bytes())
    }

    /// In every lane.
    pub fn constant(&mut self, width: Width, bits: u64) -> Register {
        self.pattern(&bits.to_le_bytes()[..width.bytes()])
    }

    /// A vector that repeats these bytes.
    pub fn pattern(&mut self, bytes: &[u8]) -> Register {
        self.pooled(Class::Vector, bytes)
    }

    /// The first lane, if it is a constant.
    pub fn known(&self, register: Register, width: Width) -> Option<u64> {
        let Some(Location::Pool(offset)) = self.registers[register.0 as usize].home else {
            return None;
        };
        let entry = &self.pool[offset..][..self.register_bytes];
        let is_splat = entry[width.bytes()..] == entry[..entry.len() - width.bytes()];
        is_splat.then(|| bytemuck::pod_read_unaligned::<u64>(&entry[..8]) & width.all_ones())
    }

    fn pooled(&mut self, class: Class, bytes: &[u8]) -> Register {
        let key = (class == Class::Vector, SmallVec::from_slice(bytes));
        if let Some(&register) = self.constants.get(&key) {
            return register;
        }
        let home = Some(Location::Pool(self.pool.len()));
        self.pool.extend(bytes.iter().cycle().take(self.register_bytes));
        let register = self.declare(Virtual { class, home, depth: 0 });
        *self.constants.entry(key).or_insert(register)
    }

    /// Adds an instruction whose result is a new register.
    pub fn define(&mut self, class: Class, instruction: Instruction<O>) -> Register {
        let result = self.register(class);
        self.push(Instruction { result: Some(result), ..instruction });
        result
    }

    pub fn vector(&mut self, opcode: O, bytes: usize, operands: &[Register]) -> Register {
        self.define(Class::Vector, Instruction::new(Action::Vector(opcode), bytes, operands))
    }

    /// Of an opcode that overwrites its first operand.
    pub fn tied(&mut self, opcode: O, bytes: usize, operands: &[Register]) -> Register {
        let instruction = Instruction::new(Action::Vector(opcode), bytes, operands);
        self.define(Class::Vector, Instruction { is_tied: true, ..instruction })
    }

    pub fn assign(&mut self, to: Register, from: Register, bytes: usize) {
        let action = Action::Move(self.registers[to.0 as usize].class);
        self.push(Instruction { result: Some(to), ..Instruction::new(action, bytes, &[from]) });
    }

    pub fn control(&mut self, action: Action<O>, operands: &[Register]) {
        self.push(Instruction::new(action, 0, operands));
    }

    pub fn push(&mut self, instruction: Instruction<O>) {
        let instruction = instruction.map(|register| self.local(register));
        self.push_into(self.depth(), instruction);
    }

    /// These three are made once, in the outermost block that has their operands.
    pub fn sum(&mut self, a: Register, b: Register) -> Register {
        self.shared(false, [a, b], Action::Add, &[a, b])
    }

    pub fn product(&mut self, a: Register, factor: isize) -> Register {
        if factor == 1 {
            return a;
        }
        let b = self.number(factor);
        self.shared(true, [a, b], Action::Multiply, &[a, b])
    }

    pub fn first_lane(&mut self, vector: Register) -> Register {
        self.shared(false, [vector; 2], Action::ToGeneral, &[vector])
    }

    fn shared(
        &mut self,
        is_product: bool,
        key: [Register; 2],
        action: Action<O>,
        operands: &[Register],
    ) -> Register {
        if let Some(&register) = self.arithmetic.get(&(is_product, key)) {
            return register;
        }
        let depth = self.depth_of(key[0]).max(self.depth_of(key[1]));
        let result = self.declare(Virtual { class: Class::General, home: None, depth });
        let instruction =
            Instruction { result: Some(result), ..Instruction::new(action, 4, operands) };
        if depth == self.depth() {
            self.push(instruction)
        } else {
            self.push_into(depth, instruction)
        }
        *self.arithmetic.entry((is_product, key)).or_insert(result)
    }

    pub fn depth(&self) -> usize {
        self.open.len() - 1
    }

    pub fn depth_of(&self, register: Register) -> usize {
        self.registers[register.0 as usize].depth
    }

    pub fn begin(&mut self, repetition: Repetition) {
        let (times, copies) = match repetition {
            Repetition::Loop(iterations) => {
                (iterations.min(256) as f32, Some(FxHashMap::default()))
            }
            Repetition::Branch => (0.8, None),
            Repetition::Rare => (0.01, None),
        };
        let frequency = (self.open[self.depth()].frequency * times).min(1e20);
        self.open.push(Block { instructions: Vec::new(), frequency, copies });
    }

    pub fn end(&mut self) {
        let block = self.open.pop().expect("a block is open");
        let outer = self.depth();
        self.open[outer].instructions.extend(block.instructions);
    }

    /// The innermost loop's copy of a register with a home, or any other register itself.
    fn local(&mut self, register: Register) -> Register {
        let original = self.registers[register.0 as usize];
        if original.home.is_none() {
            return register;
        }
        let Some(depth) = self.open.iter().rposition(|block| block.copies.is_some()) else {
            return register;
        };
        let fresh = Register(self.registers.len() as u32);
        let copies = self.open[depth].copies.as_mut().expect("it is a loop");
        let copy = *copies.entry(register).or_insert(fresh);
        if copy == fresh {
            self.declare(original);
            let instruction = Instruction::new(Action::Move(original.class), 0, &[register]);
            self.push_into(depth - 1, Instruction { result: Some(copy), ..instruction });
        }
        copy
    }

    fn push_into(&mut self, depth: usize, instruction: Instruction<O>) {
        let block = &mut self.open[depth];
        block.instructions.push(Instruction { frequency: block.frequency, ..instruction });
    }

    fn declare(&mut self, register: Virtual) -> Register {
        self.registers.push(register);
        Register(self.registers.len() as u32 - 1)
    }
}
