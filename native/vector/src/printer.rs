//! Programs as text, for people and for tests.
//!
//! `b32x8` is eight lanes of 32 bits. Values (`v`) and variables (`var`) are numbered as they
//! appear, so the text does not depend on the order of building. A constant is written where it is
//! used, as the operation reads it. Addresses are in bytes, and `lane` is the lane's number.

use crate::program::{Expression, Statement, Type};
use crate::{Access, Bounds, Cell, Operation, Program, Value, Width};
use std::fmt::{self, Display, Formatter};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = vec![Name::Unseen; self.types.len()];
        Printer { program: self, names, values: 0, variables: 0 }.block(f, &self.body, 0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    Unseen,
    Constant(u64),
    Value(usize),
    Variable(usize),
}

struct Printer<'a> {
    program: &'a Program,
    names: Vec<Name>,
    values: usize,
    variables: usize,
}

impl Printer<'_> {
    fn block(&mut self, f: &mut Formatter<'_>, block: &[Statement], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for statement in block {
            let Some(line) = self.line(statement) else { continue };
            writeln!(f, "{indent}{line}")?;
            match statement {
                Statement::Loop { body, .. } => self.block(f, body, depth + 1)?,
                Statement::If { then, otherwise, .. } => {
                    self.block(f, then, depth + 1)?;
                    if !otherwise.is_empty() {
                        writeln!(f, "{indent}}} else {{")?;
                        self.block(f, otherwise, depth + 1)?;
                    }
                }
                _ => continue,
            }
            writeln!(f, "{indent}}}")?;
        }
        Ok(())
    }

    /// A statement's first line. Constants have none.
    fn line(&mut self, statement: &Statement) -> Option<String> {
        Some(match statement {
            Statement::Define(value, expression) => {
                let text = self.expression(*value, expression)?;
                self.names[value.0 as usize] = Name::Value(self.values);
                self.values += 1;
                format!("{} = {text}", self.declared(*value))
            }
            Statement::Assign { variable, value, lanes } => {
                let (variable, value) = (variable.0, self.name(*value));
                if self.names[variable.0 as usize] == Name::Unseen {
                    self.names[variable.0 as usize] = Name::Variable(self.variables);
                    self.variables += 1;
                    format!("{} <- {value}", self.declared(variable))
                } else if *lanes < self.kind(variable).lanes {
                    format!("{}[..{lanes}] <- {value}", self.name(variable))
                } else {
                    format!("{} <- {value}", self.name(variable))
                }
            }
            Statement::Store { cell, access, value, is_streamed } => {
                let verb = if *is_streamed { "stream" } else { "store" };
                let (cell, address) = (lanes_of(cell_name(*cell), access.lanes), self.at(access));
                format!("{verb} {cell} {address}, {}", self.name(*value))
            }
            Statement::Prefetch(access) => format!("prefetch {}", self.at(access)),
            Statement::Loop { counter, bounds, step, .. } => {
                let range = match bounds {
                    Bounds::Fixed(range) => format!("{range:?}"),
                    Bounds::Given { number, limit } => format!("range{number} within 0..{limit}"),
                };
                let step = if *step == 1 { String::new() } else { format!(" step {step}") };
                format!("for i{} in {range}{step} {{", counter.0)
            }
            Statement::If { condition, .. } => format!("if {} {{", self.name(*condition)),
            Statement::BreakUnless(condition) => format!("break unless {}", self.name(*condition)),
        })
    }

    fn expression(&mut self, value: Value, expression: &Expression) -> Option<String> {
        Some(match expression {
            Expression::Constant(bits) => {
                self.names[value.0 as usize] = Name::Constant(*bits);
                return None;
            }
            Expression::Splat(x) if matches!(self.names[x.0 as usize], Name::Constant(_)) => {
                self.names[value.0 as usize] = self.names[x.0 as usize];
                return None;
            }
            Expression::Splat(x) => format!("splat {}", self.name(*x)),
            Expression::LaneNumbers => "lane".into(),
            Expression::Count(counter) => format!("i{}", counter.0),
            Expression::UpperHalf(x) => format!("upper_half {}", self.name(*x)),
            Expression::Read(variable) => self.name(variable.0),
            Expression::Apply(operation, operands) => self.application(*operation, operands),
            Expression::Load(cell, access) => {
                format!("load {} {}", cell_name(*cell), self.at(access))
            }
            Expression::Patch { function, mask, otherwise, operands } => {
                let operands: Vec<_> = operands.iter().map(|&x| self.name(x)).collect();
                let (function, operands) =
                    (self.program.functions[*function].0, operands.join(", "));
                let (mask, otherwise) = (self.name(*mask), self.name(*otherwise));
                format!("patch {function}({operands}) where {mask} else {otherwise}")
            }
        })
    }

    fn application(&self, operation: Operation, operands: &[Value]) -> String {
        let debug = format!("{operation:?}");
        let (name, count) = debug.trim_end_matches(')').split_once('(').unwrap_or((&debug, ""));
        let operand = |&x: &Value| match (self.names[x.0 as usize], self.kind(x).width) {
            (Name::Constant(bits), width) if name.starts_with("Float") => match width {
                Width::Bits32 => format!("{:?}", f32::from_bits(bits as u32)),
                Width::Bits64 => format!("{:?}", f64::from_bits(bits)),
            },
            _ => self.name(x),
        };
        let mut operands: Vec<_> = operands.iter().map(operand).collect();
        if !count.is_empty() {
            operands.push(count.into());
        }
        format!("{} {}", snake_case(name), operands.join(", "))
    }

    fn at(&self, access: &Access) -> String {
        let counters = access.counters.iter().map(|&(i, stride)| (format!("i{}", i.0), stride));
        let indices = access.indices.iter().map(|index| (self.name(index.value), index.stride));
        let mut text = if access.offset == 0 { String::new() } else { access.offset.to_string() };
        for (name, stride) in counters.chain(indices).chain([("lane".into(), access.stride)]) {
            let sign = if stride < 0 { '-' } else { '+' };
            match stride {
                0 => {}
                _ if text.is_empty() => text = format!("{stride}*{name}"),
                _ => text += &format!(" {sign} {}*{name}", stride.unsigned_abs()),
            }
        }
        let text = if text.is_empty() { "0" } else { &text };
        match access.buffer.0.checked_sub(self.program.inputs) {
            Some(output) => format!("out{output}[{text}]"),
            None => format!("in{}[{text}]", access.buffer.0),
        }
    }

    fn declared(&self, value: Value) -> String {
        let Type { width, lanes } = self.kind(value);
        format!("{}: {}", self.name(value), lanes_of(&format!("b{}", width.bits()), lanes))
    }

    fn name(&self, value: Value) -> String {
        match self.names[value.0 as usize] {
            Name::Constant(bits) if bits < 1 << 12 => bits.to_string(),
            Name::Constant(bits) => format!("{bits:#x}"),
            Name::Value(number) => format!("v{number}"),
            Name::Variable(number) => format!("var{number}"),
            Name::Unseen => unreachable!("a value is defined before it is used"),
        }
    }

    fn kind(&self, value: Value) -> Type {
        self.program.types[value.0 as usize]
    }
}

fn lanes_of(name: &str, lanes: usize) -> String {
    if lanes == 1 { name.into() } else { format!("{name}x{lanes}") }
}

fn cell_name(cell: Cell) -> &'static str {
    match cell {
        Cell::U8 => "u8",
        Cell::S8 => "s8",
        Cell::U16 => "u16",
        Cell::S16 => "s16",
        Cell::Bits32 => "b32",
        Cell::Bits64 => "b64",
    }
}

fn snake_case(name: &str) -> String {
    let mut text = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}
