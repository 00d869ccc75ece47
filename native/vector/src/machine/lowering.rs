//! From a program's statements to instructions. A value becomes as many registers as its lanes fill.

use super::code::{Code, Repetition};
use super::instruction::{Action, Address, Class, Instruction, Label, Register};
use super::isa::Isa;
use super::patches::Patch;
use crate::liveness::{Life, Liveness};
use crate::program::{Expression, Statement, Type};
use crate::{Access, Bounds, Cell, Counter, Operation, Program, Value, Width};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

pub type Parts = SmallVec<[Register; 4]>;

/// A comparison that can be made again, for as long as no variable changes.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub operation: Operation,
    pub operands: [Value; 2],
    pub epoch: usize,
}

/// Where an access's first lane is, but for its lanes' own indices.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin {
    pub base: Register,
    /// The innermost term, which an instruction may add by itself.
    pub last: Option<(Register, isize)>,
    pub offset: isize,
}

/// A store that waits for those that fill its gaps.
pub struct Waiting {
    pub cell: Cell,
    pub access: Access,
    pub place: Origin,
    pub value: Value,
}

pub struct Lowering<'a, I: Isa> {
    pub isa: I,
    pub code: Code<I::Opcode>,
    pub program: &'a Program,
    pub lives: Vec<Life>,
    pub values: Vec<Parts>,
    pub buffers: Vec<Register>,
    pub counters: Vec<Register>,
    pub comparisons: FxHashMap<Value, Comparison>,
    /// Counts assignments and the starts of loops.
    pub epoch: usize,
    /// What each widened register was before, and the size of its elements.
    pub packed: FxHashMap<Register, (Register, usize)>,
    /// Where each value of one lane was read from an input.
    pub sources: FxHashMap<Value, Address<Register>>,
    pub waiting: Vec<Waiting>,
    pub patches: Vec<Arc<Patch>>,
    /// The offset and size of the frame's room for lanes that are taken one by one.
    staging: (usize, usize),
    exits: Vec<Label>,
}

/// The frame starts with the address of each buffer, and then the start and end of each range.
fn argument_words(program: &Program) -> usize {
    program.reach.len() + 2 * program.limits.len()
}

pub fn lower<I: Isa>(isa: I, program: &Program) -> (Code<I::Opcode>, Vec<Arc<Patch>>) {
    let mut code = Code::new(isa.register_bytes(), 8 * argument_words(program));
    let mut lowering = Lowering {
        isa,
        buffers: (0..program.reach.len()).map(|buffer| code.argument(8 * buffer)).collect(),
        code,
        program,
        lives: Liveness::of(program).lives,
        values: vec![Parts::new(); program.types.len()],
        counters: vec![Register(0); program.counters],
        comparisons: FxHashMap::default(),
        epoch: 0,
        packed: FxHashMap::default(),
        sources: FxHashMap::default(),
        waiting: Vec::new(),
        patches: Vec::new(),
        staging: (0, 0),
        exits: Vec::new(),
    };
    lowering.block(&program.body);
    (lowering.code, lowering.patches)
}

impl<I: Isa> Lowering<'_, I> {
    pub fn kind(&self, value: Value) -> Type {
        self.program.types[value.0 as usize]
    }

    pub fn part(&self, value: Value, number: usize) -> Register {
        self.values[value.0 as usize][number]
    }

    pub fn register_lanes(&self, width: Width) -> usize {
        self.isa.register_bytes() / width.bytes()
    }

    /// The number of each register that `lanes` take, and how many of them it has.
    pub fn split(
        &self,
        width: Width,
        lanes: usize,
    ) -> impl Iterator<Item = (usize, usize)> + use<I> {
        let each = self.register_lanes(width);
        (0..lanes.div_ceil(each)).map(move |number| (number, each.min(lanes - number * each)))
    }

    /// Puts values in the frame, each in whole registers, and gives their offsets.
    pub fn stage(&mut self, values: &[Value], lanes: usize) -> SmallVec<[usize; 6]> {
        let bytes = self.isa.register_bytes();
        let each = (8 * lanes).next_multiple_of(bytes);
        if self.staging.1 < each * values.len() {
            self.staging = (self.code.reserve(each * values.len()), each * values.len());
        }
        let offsets: SmallVec<[usize; 6]> =
            (0..values.len()).map(|at| self.staging.0 + at * each).collect();
        for (&value, &offset) in values.iter().zip(&offsets) {
            let width = self.kind(value).width;
            for (number, lanes) in self.split(width, lanes) {
                let (action, size) = (
                    Action::Store { is_streamed: false },
                    (lanes * width.bytes()).next_power_of_two(),
                );
                let store = Instruction::new(action, size, &[self.part(value, number)]);
                self.code.push(store.at(in_frame(offset + number * bytes)));
            }
        }
        offsets
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match *statement {
                Statement::Define(value, ref expression) => {
                    self.values[value.0 as usize] = self.define(value, expression);
                }
                Statement::Store { cell, ref access, value, is_streamed } => {
                    self.store(cell, access, value, is_streamed);
                }
                Statement::Prefetch(ref access) => {
                    let place = self.place(access);
                    let address = self.address(place, 0);
                    self.code.push(Instruction::new(Action::Prefetch, 0, &[]).at(address));
                }
                _ => {
                    self.flush(None);
                    self.control(statement);
                }
            }
        }
        self.flush(None);
    }

    fn control(&mut self, statement: &Statement) {
        match *statement {
            Statement::Assign { variable, value, lanes } => self.assign(variable.0, value, lanes),
            Statement::Loop { counter, ref bounds, step, ref body } => {
                self.repeat(counter, bounds, step, body)
            }
            Statement::If { condition, ref then, ref otherwise } => {
                let [second, end] = [(); 2].map(|()| self.code.label());
                // What a branch hoists must land before the test.
                self.code.begin(Repetition::Branch);
                self.code.control(Action::JumpIfFirstClear(second), &[self.part(condition, 0)]);
                self.branch(then);
                if !otherwise.is_empty() {
                    self.code.control(Action::Jump(end), &[]);
                }
                self.code.control(Action::Label(second), &[]);
                self.branch(otherwise);
                self.code.control(Action::Label(end), &[]);
                self.code.end();
            }
            Statement::BreakUnless(condition) => {
                let exit = *self.exits.last().expect("a loop is open");
                self.code.control(Action::JumpIfFirstClear(exit), &[self.part(condition, 0)]);
            }
            _ => unreachable!("{statement:?} is straight code"),
        }
    }

    fn branch(&mut self, block: &[Statement]) {
        self.code.begin(Repetition::Branch);
        self.block(block);
        self.code.end();
    }

    fn repeat(&mut self, counter: Counter, bounds: &Bounds, step: usize, body: &[Statement]) {
        let [top, exit] = [(); 2].map(|()| self.code.label());
        let (ends, length) = match *bounds {
            Bounds::Fixed(ref range) => {
                ([range.start, range.end].map(|end| self.code.number(end as isize)), range.len())
            }
            Bounds::Given { number, limit } => {
                let word = self.program.reach.len() + 2 * number;
                ([word, word + 1].map(|word| self.code.argument(8 * word)), limit)
            }
        };
        // What the body hoists lands before this block, so it is there even if the loop is skipped.
        self.code.begin(Repetition::Loop(length.div_ceil(step)));
        let count = self.code.register(Class::General);
        self.code.assign(count, ends[0], 8);
        if let Bounds::Given { .. } = bounds {
            self.code.control(Action::JumpUnlessBelow(exit), &[count, ends[1]]);
        }
        self.counters[counter.0 as usize] = count;
        self.epoch += 1;
        self.exits.push(exit);
        self.code.control(Action::BeginLoop, &[]);
        self.code.control(Action::Label(top), &[]);
        self.block(body);
        self.code.push(Instruction {
            result: Some(count),
            ..Instruction::new(Action::Step(step as u32), 8, &[count])
        });
        self.code.control(Action::JumpIfBelow(top), &[count, ends[1]]);
        self.code.control(Action::EndLoop, &[]);
        self.exits.pop();
        self.code.end();
        self.code.control(Action::Label(exit), &[]);
    }

    fn assign(&mut self, variable: Value, value: Value, lanes: usize) {
        let Type { width, lanes: all } = self.kind(variable);
        if self.values[variable.0 as usize].is_empty() {
            let parts = self.split(width, all).map(|_| self.code.register(Class::Vector));
            self.values[variable.0 as usize] = parts.collect();
        }
        self.epoch += 1;
        for ((number, lanes), (_, all)) in self.split(width, lanes).zip(self.split(width, all)) {
            let (old, mut new) = (self.part(variable, number), self.part(value, number));
            if lanes < all {
                let mask = self.first_lanes(width, lanes);
                new = self.apply(Operation::Select, width, all, &[mask, new, old]);
            }
            self.code.assign(old, new, all * width.bytes());
        }
    }

    /// A mask.
    fn first_lanes(&mut self, width: Width, lanes: usize) -> Register {
        let mut bytes = vec![0; self.isa.register_bytes()];
        bytes[..lanes * width.bytes()].fill(0xff);
        self.code.pattern(&bytes)
    }

    fn define(&mut self, value: Value, expression: &Expression) -> Parts {
        let Type { width, lanes } = self.kind(value);
        let (parts, each) = (self.split(width, lanes), self.register_lanes(width));
        match *expression {
            Expression::Constant(bits) => smallvec![self.code.constant(width, bits)],
            Expression::Splat(x) => smallvec![self.splat(x, lanes.min(each)); parts.count()],
            Expression::LaneNumbers => {
                let numbers = |(number, _): (usize, usize)| {
                    let lanes = number * each..(number + 1) * each;
                    let bytes =
                        lanes.flat_map(|lane| lane.to_le_bytes().into_iter().take(width.bytes()));
                    self.code.pattern(&Vec::from_iter(bytes))
                };
                parts.map(numbers).collect()
            }
            Expression::Count(counter) => {
                let count =
                    Instruction::new(Action::FromGeneral, 8, &[self.counters[counter.0 as usize]]);
                smallvec![self.code.define(Class::Vector, count)]
            }
            Expression::UpperHalf(x) if lanes >= each => {
                parts.map(|(number, _)| self.part(x, lanes / each + number)).collect()
            }
            Expression::UpperHalf(x) => {
                let whole = self.part(x, 0);
                smallvec![self.isa.upper(&mut self.code, lanes * width.bytes(), whole)]
            }
            Expression::Read(variable) if self.lives[value.0 as usize].is_view => {
                self.values[variable.0.0 as usize].clone()
            }
            Expression::Read(variable) => self.copy(variable.0, lanes),
            Expression::Apply(operation, ref operands) => self.compute(value, operation, operands),
            Expression::Load(cell, ref access) => self.load(value, cell, access),
            Expression::Patch { function, mask, otherwise, ref operands } => {
                self.patch(function, [mask, otherwise], operands, self.kind(value))
            }
        }
    }

    fn splat(&mut self, x: Value, lanes: usize) -> Register {
        let (width, first) = (self.kind(x).width, self.part(x, 0));
        if lanes == 1 || self.code.known(first, width).is_some() {
            return first;
        }
        match self.sources.get(&x) {
            Some(&address) => {
                let action = Action::LoadSplat { size: width.bytes() as u8 };
                self.code.define(
                    Class::Vector,
                    Instruction::new(action, lanes * width.bytes(), &[]).at(address),
                )
            }
            None => self.isa.splat(&mut self.code, width, lanes, first),
        }
    }

    fn copy(&mut self, value: Value, lanes: usize) -> Parts {
        let width = self.kind(value).width;
        let parts = self.split(width, lanes);
        let copy = |(number, lanes): (usize, usize)| {
            let copy = self.code.register(Class::Vector);
            self.code.assign(copy, self.part(value, number), lanes * width.bytes());
            copy
        };
        parts.map(copy).collect()
    }

    /// If any lane asks for it, all go through the frame.
    fn patch(
        &mut self,
        function: usize,
        [mask, otherwise]: [Value; 2],
        operands: &[Value],
        kind: Type,
    ) -> Parts {
        let Type { width, lanes } = kind;
        let (most, mut any) = (lanes.min(self.register_lanes(width)).next_power_of_two(), None);
        let tested = (most * width.bytes()).max(16) / width.bytes();
        for (number, lanes) in self.split(width, lanes) {
            let mut part = self.part(mask, number);
            if lanes < tested {
                let first = self.first_lanes(width, lanes);
                part = self.apply(Operation::And, width, tested, &[part, first]);
            }
            any = Some(
                any.map_or(part, |any| self.apply(Operation::Or, width, tested, &[any, part])),
            );
        }
        let (result, end) = (self.copy(otherwise, lanes), self.code.label());
        let any = any.expect("a value has lanes");
        self.code.push(Instruction::new(
            Action::JumpIfAllClear(end),
            tested * width.bytes(),
            &[any],
        ));

        self.code.begin(Repetition::Rare);
        let offsets = self.stage(&[&[mask, otherwise], operands].concat(), lanes);
        let widths = operands.iter().map(|&operand| self.kind(operand).width);
        let patch = Arc::new(Patch {
            function: self.program.functions[function].1,
            kind,
            mask: offsets[0],
            result: offsets[1],
            operands: offsets[2..].iter().copied().zip(widths).collect(),
        });
        let address = self.code.number(Arc::as_ptr(&patch).expose_provenance() as isize);
        self.patches.push(patch);
        self.code.control(Action::Patch, &[address]);
        for (number, lanes) in self.split(width, lanes) {
            let load =
                Instruction::new(Action::Load, (lanes * width.bytes()).next_power_of_two(), &[]);
            let load = load.at(in_frame(offsets[1] + number * self.isa.register_bytes()));
            self.code.push(Instruction { result: Some(result[number]), ..load });
        }
        self.code.end();
        self.code.control(Action::Label(end), &[]);
        result
    }
}

pub fn in_frame(offset: usize) -> Address<Register> {
    Address { base: None, index: None, displacement: offset as i32 }
}
