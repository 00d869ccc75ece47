//! Gives each value a place, and each statement its instructions.
//!
//! Lanes are copied only where they must be. An input is read where it lies, and a result whose
//! only use is the next store or assignment is computed straight into that.

use super::arithmetic::{Fill, Map, Patch, fill};
use super::frame::{BLOCK, Frame, Pointer, Routine};
use super::memory::Address;
use crate::liveness::{Event, Life, Liveness};
use crate::program::{Expression, Statement, Type};
use crate::{Access, Bounds, Cell, Counter, Operation, Program, Value};
use rustc_hash::FxHashMap;

/// Targets are positions in the list of instructions.
pub enum Instruction {
    Compute(Vec<Routine>),
    Enter { counter: Counter, bounds: Bounds, exit: usize },
    Repeat { counter: Counter, step: usize, body: usize },
    JumpUnless { condition: Pointer, target: usize },
    Jump { target: usize },
}

/// The instructions, and the size of their frame.
pub fn translate(program: &Program) -> (Vec<Instruction>, usize) {
    let Liveness { events, lives, .. } = Liveness::of(program);
    let mut translator = Translator {
        program,
        lives,
        places: vec![None; program.types.len()],
        instructions: Vec::new(),
        landing: 0,
        position: 0,
        open: Vec::new(),
        frame_bytes: Frame::header_bytes(program.counters.max(1)),
        free: FxHashMap::default(),
        dying: vec![Vec::new(); events.len()],
    };
    while let Some(&event) = events.get(translator.position) {
        translator.event(event, events.get(translator.position + 1));
        translator.release();
        translator.position += 1;
    }
    (translator.instructions, translator.frame_bytes)
}

#[derive(Clone, Copy)]
struct FrameSpace {
    offset: usize,
    bytes: usize,
}

struct Translator<'a> {
    program: &'a Program,
    lives: Vec<Life>,
    places: Vec<Option<Pointer>>,
    instructions: Vec<Instruction>,
    /// The last instruction that a jump was aimed at.
    landing: usize,
    /// Of the event at hand.
    position: usize,
    /// For each open block, the instructions that jump to its end. The first one opened it.
    open: Vec<Vec<usize>>,
    frame_bytes: usize,
    /// The offsets of free slots, by size. The last one freed is the likeliest to be in cache.
    free: FxHashMap<usize, Vec<usize>>,
    /// The slots that each event is the last to need.
    dying: Vec<Vec<FrameSpace>>,
}

impl Translator<'_> {
    fn event(&mut self, event: Event, next: Option<&Event>) {
        match event {
            Event::Statement(statement) => self.statement(statement, next),
            Event::EndLoop { counter, step } => {
                let jumps = self.open.pop().expect("a loop is open");
                self.instructions.push(Instruction::Repeat { counter, step, body: jumps[0] + 1 });
                self.land(&jumps);
            }
            Event::Else => {
                let jumps = self.open.pop().expect("a branch is open");
                self.begin(Instruction::Jump { target: 0 });
                self.land(&jumps);
            }
            Event::EndIf => {
                let jumps = self.open.pop().expect("a branch is open");
                self.land(&jumps);
            }
        }
    }

    fn statement(&mut self, statement: &Statement, next: Option<&Event>) {
        match *statement {
            Statement::Define(value, Expression::Apply(operation, ref operands)) => {
                self.apply(value, operation, operands, next);
            }
            Statement::Define(value, ref expression) => self.define(value, expression),
            Statement::Assign { variable, value, lanes } => {
                let result = self.variable(variable.0);
                self.copy(result, value, lanes);
            }
            Statement::Store { cell, ref access, value, .. } => {
                self.compute(self.address(access).store(cell, self.place(value)));
            }
            Statement::Prefetch(_) => {}
            Statement::Loop { counter, ref bounds, .. } => {
                self.begin(Instruction::Enter { counter, bounds: bounds.clone(), exit: 0 });
            }
            Statement::If { condition, .. } => {
                self.begin(Instruction::JumpUnless { condition: self.place(condition), target: 0 });
            }
            Statement::BreakUnless(condition) => {
                self.open.last_mut().expect("a loop is open").push(self.instructions.len());
                let condition = self.place(condition);
                self.instructions.push(Instruction::JumpUnless { condition, target: 0 });
            }
        }
    }

    fn apply(&mut self, value: Value, operation: Operation, of: &[Value], next: Option<&Event>) {
        let (Type { width, lanes }, from) = (self.kind(value), self.kind(of[0]).width);
        let operands = [0, 1, 2].map(|i| self.place(of[i.min(of.len() - 1)]));
        let result = self.destination(value, next).unwrap_or_else(|| {
            // A splat is read from its start again and again.
            if width == from && operands.iter().all(|operand| !operand.is_splat) {
                self.release();
            }
            self.allocate(value, lanes)
        });
        self.compute(Map { result, operands, lanes }.apply(operation, from));
    }

    /// Where the next statement would copy a value that nothing else uses. It is then skipped.
    fn destination(&mut self, result: Value, next: Option<&Event>) -> Option<Pointer> {
        let (Some(Event::Statement(next)), 1) = (next, self.lives[result.0 as usize].uses) else {
            return None;
        };
        let all = self.kind(result).lanes;
        let place = match **next {
            Statement::Assign { variable, value, lanes } if value == result && lanes == all => {
                self.variable(variable.0)
            }
            Statement::Store { cell, ref access, value, .. }
                if value == result && access.lanes == all && self.is_dense(cell, access) =>
            {
                self.point(result, access)
            }
            _ => return None,
        };
        self.release();
        self.position += 1;
        Some(place)
    }

    fn define(&mut self, value: Value, expression: &Expression) {
        let Type { width, lanes } = self.kind(value);
        let source = match *expression {
            Expression::Constant(bits) => Fill::Constant(bits),
            Expression::Splat(x) => Fill::FirstLane(self.place(x)),
            Expression::LaneNumbers => Fill::LaneNumbers,
            Expression::Count(counter) => Fill::Count(counter),
            _ => {
                self.places[value.0 as usize] = Some(self.obtain(value, expression));
                return;
            }
        };
        let is_splat = !matches!(source, Fill::LaneNumbers);
        let lanes = if is_splat { lanes.min(BLOCK) } else { lanes };
        let result = Pointer { is_splat, ..self.allocate(value, lanes) };
        self.places[value.0 as usize] = Some(result);
        self.compute(fill(result, width, lanes, source));
    }

    /// The place of a value whose lanes come from elsewhere.
    fn obtain(&mut self, value: Value, expression: &Expression) -> Pointer {
        let Type { width, lanes } = self.kind(value);
        match *expression {
            Expression::UpperHalf(whole) => {
                let whole = self.place(whole);
                let skipped = if whole.is_splat { 0 } else { lanes * width.bytes() };
                Pointer { offset: whole.offset + skipped, ..whole }
            }
            Expression::Read(variable) if self.lives[value.0 as usize].is_view => {
                self.place(variable.0)
            }
            Expression::Read(variable) => {
                let result = self.allocate(value, lanes);
                self.copy(result, variable.0, lanes);
                result
            }
            Expression::Load(cell, ref access)
                if access.buffer.0 < self.program.inputs && self.is_dense(cell, access) =>
            {
                self.point(value, access)
            }
            Expression::Load(cell, ref access) => {
                let result = self.allocate(value, lanes);
                self.compute(self.address(access).load(cell, result));
                result
            }
            Expression::Patch { function, mask, otherwise, ref operands } => {
                let result = self.allocate(value, lanes);
                self.copy(result, otherwise, lanes);
                let (function, mask) = (self.program.functions[function].1, self.place(mask));
                let operands = operands.iter().map(|&x| (self.place(x), self.kind(x).width));
                let patch = Patch { result, mask, operands: operands.collect(), function, lanes };
                self.compute(patch.routine(width));
                result
            }
            _ => unreachable!("{expression:?} computes its own lanes"),
        }
    }

    /// Whether memory holds the lanes just as a slot would.
    fn is_dense(&self, cell: Cell, access: &Access) -> bool {
        cell.bytes() == cell.width().bytes()
            && access.stride == cell.bytes() as isize
            && access.indices.iter().all(|index| self.kind(index.value).lanes == 1)
    }

    fn point(&mut self, value: Value, access: &Access) -> Pointer {
        let base = self.reserve(value, size_of::<usize>());
        self.compute(self.address(access).point(base));
        Pointer { base, ..Pointer::default() }
    }

    fn address(&self, access: &Access) -> Address {
        let indices = |are_shared: bool| {
            let indices = access.indices.iter();
            let indices = indices.filter(|index| (self.kind(index.value).lanes == 1) == are_shared);
            indices.map(|index| (self.place(index.value), index.stride)).collect()
        };
        let Access { buffer, offset, lanes, stride, .. } = *access;
        let mut others = access.counters.to_vec();
        let counters = [(); 2].map(|()| others.pop().unwrap_or((Counter(0), 0)));
        let (shared_indices, lane_indices) = (indices(true), indices(false));
        Address { buffer, offset, counters, others, shared_indices, lane_indices, lanes, stride }
    }

    fn copy(&mut self, result: Pointer, value: Value, lanes: usize) {
        let map = Map { result, operands: [self.place(value); 3], lanes };
        self.compute(map.copy(self.kind(value).width));
    }

    fn compute(&mut self, routine: Routine) {
        let is_target = self.landing == self.instructions.len();
        match self.instructions.last_mut() {
            Some(Instruction::Compute(routines)) if !is_target => routines.push(routine),
            _ => self.instructions.push(Instruction::Compute(vec![routine])),
        }
    }

    fn begin(&mut self, jump: Instruction) {
        self.open.push(vec![self.instructions.len()]);
        self.instructions.push(jump);
    }

    /// Aims `jumps` at the next instruction.
    fn land(&mut self, jumps: &[usize]) {
        let here = self.instructions.len();
        self.landing = here;
        for &jump in jumps {
            if let Instruction::Enter { exit: target, .. }
            | Instruction::JumpUnless { target, .. }
            | Instruction::Jump { target } = &mut self.instructions[jump]
            {
                *target = here;
            }
        }
    }

    fn variable(&mut self, variable: Value) -> Pointer {
        let lanes = self.kind(variable).lanes;
        self.places[variable.0 as usize].unwrap_or_else(|| self.allocate(variable, lanes))
    }

    fn allocate(&mut self, value: Value, lanes: usize) -> Pointer {
        let place = Pointer::in_frame(self.reserve(value, lanes * self.kind(value).width.bytes()));
        self.places[value.0 as usize] = Some(place);
        place
    }

    /// The offset of a slot that lasts as long as `value`: one word, or whole cache lines.
    fn reserve(&mut self, value: Value, bytes: usize) -> usize {
        let alignment = if bytes <= 8 { 8 } else { 64 };
        let bytes = bytes.next_multiple_of(alignment);
        let offset = self.free.get_mut(&bytes).and_then(Vec::pop).unwrap_or_else(|| {
            self.frame_bytes = self.frame_bytes.next_multiple_of(alignment) + bytes;
            self.frame_bytes - bytes
        });
        self.dying[self.lives[value.0 as usize].end].push(FrameSpace { offset, bytes });
        offset
    }

    fn release(&mut self) {
        for slot in self.dying[self.position].drain(..) {
            self.free.entry(slot.bytes).or_default().push(slot.offset);
        }
    }

    fn place(&self, value: Value) -> Pointer {
        self.places[value.0 as usize].expect("a value is defined before it is used")
    }

    fn kind(&self, value: Value) -> Type {
        self.program.types[value.0 as usize]
    }
}
