//! Lays a program's statements in one line, and finds where along it each value dies.

use crate::program::{Expression, Statement};
use crate::uses::uses;
use crate::{Counter, Program, Value};

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A loop or a branch is followed by the events of its blocks.
    Statement(&'a Statement),
    EndLoop {
        counter: Counter,
        step: usize,
    },
    Else,
    EndIf,
}

#[derive(Clone, Copy, Default)]
pub struct Life {
    /// The last position at which its lanes are needed, by itself or by a view of them.
    pub end: usize,
    pub uses: usize,
    /// Whether it needs no lanes of its own: it is half of a value, or is read from a variable
    /// that stays the same while it lives.
    pub is_view: bool,
    /// How many loops are around its definition, once that has been seen.
    depth: Option<usize>,
}

pub struct Liveness<'a> {
    pub events: Vec<Event<'a>>,
    pub lives: Vec<Life>,
    /// For each open loop, the values from just outside it that every iteration needs.
    loops: Vec<Vec<Value>>,
    /// For each variable, where it is assigned.
    assignments: Vec<Vec<usize>>,
}

impl<'a> Liveness<'a> {
    pub fn of(program: &'a Program) -> Self {
        let count = program.types.len();
        let (lives, assignments) = (vec![Life::default(); count], vec![Vec::new(); count]);
        let mut liveness = Self { events: Vec::new(), lives, loops: Vec::new(), assignments };
        liveness.walk(&program.body);
        liveness.find_views();
        liveness
    }

    fn walk(&mut self, block: &'a [Statement]) {
        for statement in block {
            let position = self.events.len();
            self.events.push(Event::Statement(statement));
            for value in uses(statement) {
                let depth = self.touch(value, position);
                self.lives[value.0 as usize].uses += 1;
                if let Some(outermost) = self.loops.get_mut(depth) {
                    outermost.push(value);
                }
            }
            match *statement {
                Statement::Define(value, _) => _ = self.touch(value, position),
                Statement::Assign { variable, .. } => {
                    self.assignments[variable.0.0 as usize].push(position);
                }
                Statement::Loop { counter, step, ref body, .. } => {
                    self.loops.push(Vec::new());
                    self.walk(body);
                    for value in self.loops.pop().unwrap_or_default() {
                        self.touch(value, self.events.len());
                    }
                    self.events.push(Event::EndLoop { counter, step });
                }
                Statement::If { ref then, ref otherwise, .. } => {
                    self.walk(then);
                    self.events.push(Event::Else);
                    self.walk(otherwise);
                    self.events.push(Event::EndIf);
                }
                _ => {}
            }
        }
    }

    /// Keeps a value alive up to `position`, and gives its depth.
    fn touch(&mut self, value: Value, position: usize) -> usize {
        let life = &mut self.lives[value.0 as usize];
        life.end = position;
        *life.depth.get_or_insert(self.loops.len())
    }

    /// Goes backwards, so that a view's own views have already lengthened its life.
    fn find_views(&mut self) {
        for (position, event) in self.events.iter().enumerate().rev() {
            let Event::Statement(Statement::Define(value, expression)) = event else { continue };
            let end = self.lives[value.0 as usize].end;
            let source = match *expression {
                Expression::UpperHalf(source) => source,
                Expression::Read(variable) => {
                    let assignments = &self.assignments[variable.0.0 as usize];
                    let next = assignments.get(assignments.partition_point(|&at| at < position));
                    if next.is_some_and(|&next| next <= end) {
                        continue;
                    }
                    variable.0
                }
                _ => continue,
            };
            self.lives[value.0 as usize].is_view = true;
            let source = &mut self.lives[source.0 as usize];
            source.end = source.end.max(end);
        }
    }
}
