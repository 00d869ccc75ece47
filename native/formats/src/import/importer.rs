//! What all the blocks of one module share while they are imported.

use super::frame::{Input, Passing};
use crate::module::{Function, LocationId, Module, Type};
use crate::names::join;
use rexla_compose::Draft;
use rexla_hlo::Region;
use rexla_tensor::Shape;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};

/// A function's name, and how it is called.
type Instance<'m> = (&'m str, Vec<Input>, Passing);

pub struct Importer<'m> {
    pub module: &'m Module,
    pub functions: FxHashMap<&'m str, &'m Function>,
    pub imported: RefCell<FxHashMap<Instance<'m>, Region>>,
    /// The functions being imported, and an empty name for each block.
    pub enclosing: RefCell<Vec<&'m str>>,
    pub ops_left: Cell<usize>,
    pub is_dynamic: bool,
    /// Each function then takes the platform's number first, and has branches for the others.
    pub has_platforms: bool,
    /// Some sizes are made up, so shapes that disagree are not the file's fault.
    pub is_sketch: Cell<bool>,
}

impl Importer<'_> {
    pub fn check(&self, declared: &[&Type], given: &[Shape]) -> Result<(), String> {
        let fits = |(ty, shape): (&&Type, &Shape)| ty.admits(shape) || ty.foreign().is_some();
        match declared.len() == given.len() && declared.iter().zip(given).all(fits) {
            true => Ok(()),
            false if self.module.is_hlo => Err(format!(
                "({}), not ({})",
                join(declared.iter().map(|ty| ty.shape()), ", "),
                join(given, ", ")
            )),
            false => Err(format!("({}), not ({})", join(declared, ", "), join(given, ", "))),
        }
    }

    pub fn locate(&self, draft: &Draft, location: LocationId) {
        draft.locate(self.module.location(location).cloned());
    }
}
