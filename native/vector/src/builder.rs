//! Builds a program. Its checks are what let the interpreter and machine code skip theirs, so its
//! methods panic on a mistake.
//!
//! An expression without effects goes to the outermost block that has all that it needs, and equal
//! ones are shared. Operations on constants are folded, a scalar that was just stored is not loaded
//! again, and unused values are dropped. That is all the optimisation that a program gets.

use crate::interleaving::interleave;
use crate::program::{Expression, Statement, Type};
use crate::semantics::evaluate;
use crate::stored::Stored;
use crate::uses::remove_unused;
use crate::{
    Access, Bounds, Cell, Counter, Operation, Program, ScalarFunction, Value, Variable, Width,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A block that is, or was, open: how many are around it, and which one it is.
#[derive(Clone, Copy, PartialEq)]
struct Scope {
    depth: usize,
    number: usize,
}

struct Block {
    scope: Scope,
    is_loop: bool,
    statements: Vec<Statement>,
}

pub struct Builder {
    program: Program,
    open: Vec<Block>,
    blocks: usize,
    /// Of each value, with its bits if it is a constant.
    values: Vec<(Scope, Option<u64>)>,
    /// How the values that are operations were made.
    operations: FxHashMap<Value, (Operation, SmallVec<[Value; 3]>)>,
    /// Of each counter, with its least and greatest count.
    counters: Vec<(Scope, [usize; 2])>,
    shared: FxHashMap<(Expression, Type), Value>,
    stored: Stored,
}

impl Builder {
    pub fn new(inputs: usize, outputs: usize) -> Self {
        let (reach, is_read_back) = (vec![0; inputs + outputs], vec![false; inputs + outputs]);
        let program = Program { inputs, reach, is_read_back, ..Program::default() };
        let (open, values, operations, counters, shared, stored) = Default::default();
        let mut builder =
            Self { program, open, blocks: 0, values, operations, counters, shared, stored };
        builder.begin(false);
        builder
    }

    pub fn finish(mut self) -> Program {
        self.program.body = self.end();
        assert!(self.open.is_empty(), "a block is still open");
        remove_unused(&mut self.program);
        self.program
    }

    pub fn width(&self, value: Value) -> Width {
        self.program.types[value.0 as usize].width
    }

    pub fn lanes(&self, value: Value) -> usize {
        self.program.types[value.0 as usize].lanes
    }

    /// The bits that a value is known to have in every lane.
    pub fn known(&self, value: Value) -> Option<u64> {
        self.values[value.0 as usize].1
    }

    /// The operation that gave a value, and its operands.
    pub fn operation(&self, value: Value) -> Option<(Operation, &[Value])> {
        self.operations.get(&value).map(|(operation, operands)| (*operation, &operands[..]))
    }

    /// How many values have been defined.
    pub fn size(&self) -> usize {
        self.values.len()
    }

    /// About how long the operations so far take, in simple ones on 32-bit lanes.
    pub fn work(&self) -> usize {
        let work = |(&result, (operation, operands)): (&Value, &(Operation, SmallVec<_>))| {
            let is_slow = matches!(operation, Operation::FloatDivide | Operation::FloatSqrt);
            let bytes = self.width(result).bytes().max(self.width(operands[0]).bytes());
            bytes / 4 * if is_slow { 10 } else { 1 }
        };
        self.operations.iter().map(work).sum()
    }

    pub fn has_patches(&self) -> bool {
        !self.program.functions.is_empty()
    }

    pub fn constant(&mut self, width: Width, bits: u64) -> Value {
        let bits = bits & width.all_ones();
        let value = self.pure(Expression::Constant(bits), Type { width, lanes: 1 }, 0);
        self.values[value.0 as usize].1 = Some(bits);
        value
    }

    pub fn lane_numbers(&mut self, width: Width, lanes: usize) -> Value {
        self.pure(Expression::LaneNumbers, Type { width, lanes }, 0)
    }

    pub fn count(&mut self, width: Width, counter: Counter) -> Value {
        let depth = self.depth(self.counters[counter.0 as usize].0);
        self.pure(Expression::Count(counter), Type { width, lanes: 1 }, depth)
    }

    /// A value's first lane, in each of `lanes`.
    pub fn splat(&mut self, value: Value, lanes: usize) -> Value {
        let (width, depth) = (self.width(value), self.depth_of(&[value]));
        if self.lanes(value) == 1 && lanes == 1 {
            return value;
        }
        let splat = self.pure(Expression::Splat(value), Type { width, lanes }, depth);
        self.values[splat.0 as usize].1 = self.known(value);
        splat
    }

    /// The `lanes` that follow the first `lanes`, which is a power of two.
    pub fn upper_half(&mut self, value: Value, lanes: usize) -> Value {
        assert!(lanes.is_power_of_two() && 2 * lanes <= self.lanes(value));
        let (width, depth) = (self.width(value), self.depth_of(&[value]));
        self.pure(Expression::UpperHalf(value), Type { width, lanes }, depth)
    }

    /// Operands of one lane are repeated. Of the others, the shortest gives the result's lanes.
    pub fn apply(&mut self, operation: Operation, operands: &[Value]) -> Value {
        assert_eq!(operands.len(), operation.arity(), "{operation:?}");
        let from = self.width(operands[0]);
        assert!(operands.iter().all(|&x| self.width(x) == from), "{operation:?} of mixed widths");
        let Some(width) = operation.result_width(from) else { panic!("{operation:?} of {from:?}") };
        let (lanes, depth) = (self.common_lanes(operands), self.depth_of(operands));
        if operands.iter().all(|&x| self.known(x).is_some()) {
            let bits = [0, 1, 2].map(|i| operands.get(i).and_then(|&x| self.known(x)).unwrap_or(0));
            let constant = self.constant(width, evaluate(operation, from, bits));
            return self.splat(constant, lanes);
        }
        let operands = operands.iter().map(|&x| self.at_least(x, lanes)).collect();
        self.pure(Expression::Apply(operation, operands), Type { width, lanes }, depth)
    }

    /// `function` of up to four `operands` where `mask` is set, and `otherwise` elsewhere.
    pub fn patch(
        &mut self,
        (name, function): (&'static str, ScalarFunction),
        operands: &[Value],
        mask: Value,
        otherwise: Value,
    ) -> Value {
        let (all, width) = ([&[mask, otherwise], operands].concat(), self.width(otherwise));
        assert!(operands.len() <= 4 && self.width(mask) == width);
        let (lanes, depth) = (self.common_lanes(&all), self.depth_of(&all));
        let functions = &mut self.program.functions;
        let known = functions.iter().position(|&(_, other)| std::ptr::fn_addr_eq(other, function));
        let function = known.unwrap_or_else(|| {
            functions.push((name, function));
            functions.len() - 1
        });
        let [mask, otherwise] = [mask, otherwise].map(|x| self.at_least(x, lanes));
        let operands = operands.iter().map(|&x| self.at_least(x, lanes)).collect();
        let patch = Expression::Patch { function, mask, otherwise, operands };
        self.pure(patch, Type { width, lanes }, depth)
    }

    /// Gives one lane if all the lanes are at one address.
    pub fn load(&mut self, cell: Cell, access: &Access) -> Value {
        let mut access = self.confined(access, cell);
        if access.stride == 0 && access.indices.iter().all(|index| self.lanes(index.value) == 1) {
            access.lanes = 1;
        }
        if let Some(value) = self.stored.get(cell, &access) {
            return value;
        }
        let (kind, depth) =
            (Type { width: cell.width(), lanes: access.lanes }, self.needs(&access));
        let is_input = access.buffer.0 < self.program.inputs;
        self.program.is_read_back[access.buffer.0] = !is_input;
        let load = Expression::Load(cell, Box::new(access));
        if is_input { self.pure(load, kind, depth) } else { self.define_here(load, kind) }
    }

    pub fn store(&mut self, cell: Cell, access: &Access, value: Value, is_streamed: bool) {
        assert!(access.buffer.0 >= self.program.inputs, "an input is never written");
        assert_eq!(self.width(value), cell.width());
        let access = Box::new(self.confined(access, cell));
        let value = self.at_least(value, access.lanes);
        self.stored.set(cell, &access, Some(value).filter(|&value| self.lanes(value) == 1));
        self.push(Statement::Store { cell, access, value, is_streamed });
    }

    pub fn prefetch(&mut self, access: &Access) {
        assert!(access.buffer.0 < self.program.reach.len());
        self.needs(access);
        self.push(Statement::Prefetch(Box::new(access.clone())));
    }

    pub fn variable(&mut self, initial: Value, lanes: usize) -> Variable {
        let kind = Type { width: self.width(initial), lanes };
        let variable = Variable(self.declare(kind, self.open.len() - 1));
        self.assign(variable, initial, lanes);
        variable
    }

    pub fn read(&mut self, variable: Variable) -> Value {
        self.depth_of(&[variable.0]);
        self.define_here(Expression::Read(variable), self.program.types[variable.0.0 as usize])
    }

    /// Sets the first `lanes`.
    pub fn assign(&mut self, variable: Variable, value: Value, lanes: usize) {
        self.depth_of(&[variable.0]);
        assert!(self.width(value) == self.width(variable.0) && lanes <= self.lanes(variable.0));
        let value = self.at_least(value, lanes);
        self.push(Statement::Assign { variable, value, lanes });
    }

    /// Opens a loop's body, which [`end_loop`](Self::end_loop) closes.
    pub fn begin_loop(&mut self, bounds: Bounds, step: usize) -> Counter {
        let counts = match bounds {
            Bounds::Fixed(ref range) => {
                assert!(!range.is_empty() && range.end <= isize::MAX as usize);
                [range.start, range.start + (range.len() - 1) / step * step]
            }
            Bounds::Given { number, limit } => {
                assert!((1..=isize::MAX as usize).contains(&limit));
                let limits = &mut self.program.limits;
                limits.resize(limits.len().max(number + 1), usize::MAX);
                limits[number] = limits[number].min(limit);
                [0, limit - 1]
            }
        };
        assert!((1..=i32::MAX as usize).contains(&step));
        let (counter, scope) = (Counter(self.counters.len() as u32), self.begin(true));
        self.counters.push((scope, counts));
        self.program.counters += 1;
        self.push(Statement::Loop { counter, bounds, step, body: Vec::new() });
        counter
    }

    pub fn end_loop(&mut self) {
        assert!(self.open[self.open.len() - 1].is_loop);
        let mut statements = self.end();
        let mut header = statements.remove(0);
        if let Statement::Loop { body, .. } = &mut header {
            *body = statements;
        }
        self.push(header);
    }

    /// Where the next statement of the innermost block goes.
    pub fn position(&self) -> usize {
        self.open[self.open.len() - 1].statements.len()
    }

    /// Has the statements from each of these positions to the next take turns. The results are the same
    /// unless one run stores where another loads or stores.
    pub fn interleave(&mut self, positions: &[usize]) {
        self.stored.clear();
        interleave(&mut self.open.last_mut().expect("a block is open").statements, positions);
    }

    pub fn break_unless(&mut self, condition: Value) {
        assert!(self.open[self.open.len() - 1].is_loop);
        self.check_condition(condition);
        self.push(Statement::BreakUnless(condition));
    }

    /// `write` fills the branch for true, and then that for false.
    pub fn branch(&mut self, condition: Value, write: impl FnMut(&mut Self, bool)) {
        Self::branch_within(self, |builder| builder, condition, write);
    }

    /// The same, for a `writer` that holds the builder.
    pub fn branch_within<T>(
        writer: &mut T,
        builder: fn(&mut T) -> &mut Self,
        condition: Value,
        mut write: impl FnMut(&mut T, bool),
    ) {
        builder(writer).check_condition(condition);
        let [then, otherwise] = [true, false].map(|holds| {
            let scope = builder(writer).begin(false);
            write(writer, holds);
            let builder = builder(writer);
            assert_eq!(builder.depth(scope) + 1, builder.open.len(), "a loop is still open");
            builder.end()
        });
        builder(writer).check_condition(condition);
        builder(writer).push(Statement::If { condition, then, otherwise });
    }

    fn check_condition(&self, condition: Value) {
        self.depth_of(&[condition]);
        assert_eq!(self.width(condition), Width::Bits32);
    }

    /// Clamps the indices, and extends the buffer's reach to all that the access can touch.
    fn confined(&mut self, access: &Access, cell: Cell) -> Access {
        let mut access = access.clone();
        assert!(access.lanes > 0);
        if access.lanes == 1 {
            access.stride = 0;
        }
        let mut terms: SmallVec<[_; 8]> = SmallVec::new();
        terms.push(([0, access.lanes - 1], access.stride));
        for index in &mut access.indices {
            let (last, lanes) =
                (self.constant(Width::Bits32, index.last.into()), self.lanes(index.value));
            assert!(lanes == 1 || lanes >= access.lanes);
            index.value = self.apply(Operation::MinUnsigned, &[index.value, last]);
            terms.push(([0, index.last as usize], index.stride));
        }
        self.needs(&access);
        for &(counter, stride) in &access.counters {
            terms.push((self.counters[counter.0 as usize].1, stride));
        }

        let (mut lowest, mut highest) = (access.offset as i128, access.offset as i128);
        for (counts, stride) in terms {
            let [first, last] = counts.map(|count| count as i128 * stride as i128);
            lowest = lowest.saturating_add(first.min(last));
            highest = highest.saturating_add(first.max(last));
        }
        assert!(lowest >= 0, "an access starts before its buffer");
        let end = isize::try_from(highest.saturating_add(cell.bytes() as i128));
        let reach = &mut self.program.reach[access.buffer.0];
        *reach = (*reach).max(end.expect("an access is addressable") as usize);
        access
    }

    /// The depth at which an address can be computed.
    fn needs(&self, access: &Access) -> usize {
        let counters =
            access.counters.iter().map(|(counter, _)| self.counters[counter.0 as usize].0);
        let indices = access.indices.iter().map(|index| self.values[index.value.0 as usize].0);
        counters.chain(indices).map(|scope| self.depth(scope)).max().unwrap_or(0)
    }

    fn common_lanes(&self, values: &[Value]) -> usize {
        values.iter().map(|&x| self.lanes(x)).filter(|&lanes| lanes > 1).min().unwrap_or(1)
    }

    fn at_least(&mut self, value: Value, lanes: usize) -> Value {
        self.depth_of(&[value]);
        assert!(lanes > 0 && (self.lanes(value) == 1 || self.lanes(value) >= lanes));
        if self.lanes(value) < lanes { self.splat(value, lanes) } else { value }
    }

    fn depth_of(&self, values: &[Value]) -> usize {
        values.iter().map(|x| self.depth(self.values[x.0 as usize].0)).max().unwrap_or(0)
    }

    fn depth(&self, scope: Scope) -> usize {
        assert!(self.is_open(scope), "a value is used outside its block");
        scope.depth
    }

    fn is_open(&self, scope: Scope) -> bool {
        self.open.get(scope.depth).is_some_and(|block| block.scope == scope)
    }

    /// An expression lives as long as its operands do, so one that is found is still in scope.
    fn pure(&mut self, expression: Expression, kind: Type, depth: usize) -> Value {
        let key = (expression, kind);
        if let Some(&value) = self.shared.get(&key) {
            return value;
        }
        let value = self.declare(kind, depth);
        self.open[depth].statements.push(Statement::Define(value, key.0.clone()));
        if let Expression::Apply(operation, operands) = &key.0 {
            self.operations.insert(value, (*operation, operands.clone()));
        }
        self.shared.insert(key, value);
        value
    }

    fn define_here(&mut self, expression: Expression, kind: Type) -> Value {
        let value = self.declare(kind, self.open.len() - 1);
        self.push(Statement::Define(value, expression));
        value
    }

    fn declare(&mut self, kind: Type, depth: usize) -> Value {
        assert!((1..=u16::MAX as usize).contains(&kind.lanes));
        self.program.types.push(kind);
        self.values.push((self.open[depth].scope, None));
        Value(self.values.len() as u32 - 1)
    }

    fn push(&mut self, statement: Statement) {
        self.open.last_mut().expect("a block is open").statements.push(statement);
    }

    fn begin(&mut self, is_loop: bool) -> Scope {
        let scope = Scope { depth: self.open.len(), number: self.blocks };
        self.blocks += 1;
        self.stored.clear();
        self.open.push(Block { scope, is_loop, statements: Vec::new() });
        scope
    }

    fn end(&mut self) -> Vec<Statement> {
        self.stored.clear();
        self.open.pop().expect("a block is open").statements
    }
}
