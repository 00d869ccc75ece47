//! Collects the values of a tile program. Its checks are what let the machine skip them.

use super::routine::Typed;
use super::{Program, chain, schedule};
use crate::combine::RowFn;
use crate::map::Kernel;
use crate::parallel::Work;
use rexla_hlo::Op;
use rexla_tensor::{DType, Layout, Literal};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// One element for each of the program's.
    Element,
    /// One element for each row.
    Row,
}

#[derive(Clone, Debug)]
pub enum Source {
    Input {
        index: usize,
        layout: Layout,
    },
    Splat(Literal),
    /// Handed in by whoever runs the program.
    Fed,
    /// Each element's position, as s64.
    Position,
    Map(Kernel),
    Arithmetic(chain::Operation),
    Rows {
        kernel: RowFn,
        work: Work,
    },
    /// Each row's element, repeated along the row.
    Spread,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub source: Source,
    pub operands: SmallVec<[Value; 3]>,
    pub width: usize,
    pub level: Level,
    /// What an elementwise value is, should it become machine code.
    pub typed: Option<Typed>,
}

/// Methods panic when levels or widths disagree.
pub struct Builder {
    pub(super) elements: usize,
    pub(super) row: usize,
    pub(super) definitions: Vec<Definition>,
}

impl Builder {
    /// A program over `elements` in rows of `row`, which is 1 if it has no use for rows.
    pub fn new(elements: usize, row: usize) -> Self {
        assert!(elements > 0 && elements.is_multiple_of(row));
        Self { elements, row, definitions: Vec::new() }
    }

    /// The level of values that have `count` elements.
    pub fn level_of(&self, count: usize) -> Level {
        assert!(count == self.elements || count == self.elements / self.row);
        if count == self.elements { Level::Element } else { Level::Row }
    }

    pub fn input(&mut self, index: usize, layout: &Layout, dtype: DType) -> Value {
        let source = Source::Input { index, layout: layout.collapsed() };
        self.define(source, &[], dtype.width(), self.level_of(layout.count()))
    }

    pub fn splat(&mut self, scalar: &Literal, level: Level) -> Value {
        assert_eq!(scalar.shape().count(), 1);
        self.define(Source::Splat(scalar.clone()), &[], scalar.bytes().len(), level)
    }

    /// The elements given to [`Machine::run`](super::Machine::run). A program has one such value.
    pub fn fed(&mut self, dtype: DType) -> Value {
        assert!(!self.definitions.iter().any(|other| matches!(other.source, Source::Fed)));
        self.define(Source::Fed, &[], dtype.width(), Level::Element)
    }

    /// Each element's position, as s64.
    pub fn position(&mut self, level: Level) -> Value {
        self.define(Source::Position, &[], 8, level)
    }

    /// An op whose last operand is of type `from` and whose result is of type `to`.
    pub fn elementwise(&mut self, op: &Op, operands: &[Value], from: DType, to: DType) -> Value {
        let (first, level) = (operands[0], self[operands[0]].level);
        assert!(operands.iter().all(|&operand| self[operand].level == level));
        let source = match (op, chain::Operation::new(op, from)) {
            (Op::Bitcast(_), _) => return first,
            (Op::Convert(_), _) if from == to || (from, to) == (DType::Pred, DType::U8) => {
                return first;
            }
            (_, Some(operation)) => {
                assert_eq!(from, to);
                Source::Arithmetic(operation)
            }
            (_, None) => {
                let missing = || panic!("no kernel for {} from {from} to {to}", op.name());
                Source::Map(Kernel::new(op, from).unwrap_or_else(missing))
            }
        };
        let value = self.define(source, operands, to.width(), level);
        let widths = [if *op == Op::Select { 1 } else { from.width() }, from.width(), from.width()];
        assert!(operands.iter().zip(widths).all(|(&operand, width)| self[operand].width == width));
        self.definitions[value.0].typed = Some(Typed { op: op.clone(), from, to });
        value
    }

    /// Runs `kernel`, which costs `work` for each element, over whole rows.
    pub fn rows(&mut self, kernel: RowFn, work: Work, of: Value, to: DType, level: Level) -> Value {
        assert_eq!(self[of].level, Level::Element);
        self.define(Source::Rows { kernel, work }, &[of], to.width(), level)
    }

    pub fn spread(&mut self, rows: Value) -> Value {
        assert_eq!(self[rows].level, Level::Row);
        self.define(Source::Spread, &[rows], self[rows].width, Level::Element)
    }

    /// The program that writes `outputs`, and lets its caller read each tile of `tap`.
    pub fn finish(mut self, outputs: &[Value], tap: Option<Value>) -> Program {
        let mut written: SmallVec<[Value; 4]> = smallvec![];
        for &value in outputs {
            let Definition { source, width, level, .. } = &self[value];
            let is_computed =
                matches!(source, Source::Map(_) | Source::Arithmetic(_) | Source::Rows { .. });
            // A value is computed straight into its output, so each needs a value of its own.
            written.push(match is_computed && !written.contains(&value) {
                true => value,
                false => self.define(Source::Map(Kernel::COPY), &[value], *width, *level),
            });
        }
        schedule::schedule(&self, &written, tap)
    }

    fn define(&mut self, source: Source, operands: &[Value], width: usize, level: Level) -> Value {
        self.definitions.push(Definition {
            source,
            operands: operands.into(),
            width,
            level,
            typed: None,
        });
        Value(self.definitions.len() - 1)
    }
}

impl std::ops::Index<Value> for Builder {
    type Output = Definition;

    fn index(&self, value: Value) -> &Definition {
        &self.definitions[value.0]
    }
}
