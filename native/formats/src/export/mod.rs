//! Turns a computation into a module of plain StableHLO.
//!
//! Tuples vanish: each value is a tree of arrays and tokens. A function is written once something
//! that is kept turns out to call it.

mod decompose;
mod error;
mod plain;
mod raise;

pub use error::ExportError;

use crate::module::{Attribute, Block, Body, Function, Module};
use error::Result;
use raise::{Raiser, Shared};
use rexla_hlo::{Computation, Region};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Default)]
struct Names {
    given: FxHashMap<*const Computation, Arc<str>>,
    taken: FxHashSet<Arc<str>>,
    unwritten: VecDeque<(Arc<str>, Region)>,
}

/// The first function is `main`.
pub fn export(computation: &Computation) -> Result<Module> {
    let (mut shared, mut names) = (Shared::default(), Names::default());
    names.taken.insert("main".into());
    let mut functions = vec![function("main", computation, &mut shared, &mut names)?];
    while let Some((name, callee)) = names.unwritten.pop_front() {
        functions.push(function(&name, &callee, &mut shared, &mut names)?);
    }
    let (name, locations) = (identifier(computation.name()), shared.locations);
    Ok(Module { name, functions, locations, ..Module::default() })
}

fn function(
    name: &str,
    computation: &Computation,
    shared: &mut Shared,
    names: &mut Names,
) -> Result<Function> {
    let (mut body, results) = Raiser::new(shared).block(computation, None)?;
    names.assign(&mut body, &shared.callees);
    Ok(Function { name: name.into(), is_public: name == "main", body, results, offset: 0 })
}

impl Names {
    fn assign(&mut self, block: &mut Block, callees: &[Region]) {
        for op in &mut block.operations {
            rexla_scheduler::tick();
            for (_, value) in op
                .attributes
                .0
                .iter_mut()
                .filter(|(key, _)| matches!(&**key, "callee" | "decomposition"))
            {
                *value = Attribute::Symbol(
                    self.of(&callees[value.integer().unwrap_or_default() as usize]),
                );
            }
            for body in &mut op.regions {
                if let Body::Block(block) = body {
                    self.assign(block, callees);
                }
            }
        }
    }

    fn of(&mut self, callee: &Region) -> Arc<str> {
        if let Some(name) = self.given.get(&Arc::as_ptr(callee)) {
            return name.clone();
        }
        let base = identifier(callee.name());
        let numbered = (self.taken.len()..).map(|number| format!("{base}_{number}"));
        let mut candidates = [base.clone()].into_iter().chain(numbered).map(Arc::from);
        let name = candidates
            .find(|name: &Arc<str>| self.taken.insert(name.clone()))
            .expect("numbers do not run out");
        self.given.insert(Arc::as_ptr(callee), name.clone());
        self.unwritten.push_back((name.clone(), Arc::clone(callee)));
        name
    }
}

/// A name that every format can hold as it is.
fn identifier(name: &str) -> String {
    let name: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}
