//! Turns a module into a computation.
//!
//! Shapes are inferred, and checked against those that the file declares. That is also how symbolic
//! sizes are specialised. An op with several results gives a tuple, and one that cannot run
//! becomes an instruction that can be drawn.

mod applying;
mod blocks;
mod constants;
mod control;
mod custom;
mod devices;
mod elementwise;
mod encoded;
mod frame;
mod importer;
mod indexing;
mod lapack;
mod matmuls;
mod movement;
mod regions;
mod site;

use crate::error::{Error, Result};
use crate::module::Module;
use frame::{Frame, Input, Passing};
use importer::Importer;
use rexla_hlo::{Computation, limits};
use rexla_tensor::{DType, Literal, Scalar, Shape};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};

/// A function is imported once for each set of sizes that it is called with, but only so often.
const COPIES: usize = 16;
const SPARE_OPS: usize = 20_000;

/// `platform` is the entry function's first argument, in a module for several platforms.
pub fn import(
    module: &Module,
    platform: Option<usize>,
    arguments: Option<&[Shape]>,
) -> Result<Computation> {
    let (entry, mut functions, mut ops) = (module.entry()?, FxHashMap::default(), 0);
    for function in &module.functions {
        function.body.each_operation(&mut |_| ops += 1);
        if functions.insert(&*function.name, function).is_some() {
            return Err(Error::at(function.offset, format!("{} is defined twice", function.name)));
        }
    }
    let importer = Importer {
        module,
        functions,
        imported: RefCell::default(),
        enclosing: RefCell::default(),
        ops_left: Cell::new((ops * COPIES + SPARE_OPS).min(limits::INSTRUCTIONS)),
        is_dynamic: module.is_dynamic(),
        has_platforms: platform.is_some(),
        is_sketch: Cell::new(module.is_dynamic() && arguments.is_none()),
    };
    let index =
        platform.and_then(|index| Literal::scalar(DType::S32, Scalar::Int(index as i128)).ok());
    let declared = entry
        .body
        .arguments
        .iter()
        .skip(index.iter().len())
        .map(|argument| argument.ty.shape().clone());
    let shapes =
        arguments.filter(|_| importer.is_dynamic).map_or_else(|| declared.collect(), Vec::from);
    let inputs =
        index.map(Input::Constant).into_iter().chain(shapes.into_iter().map(Input::Parameter));
    let name = if module.name.is_empty() { &entry.name } else { &module.name };
    importer.body_of(entry, Frame::new(name, entry.offset, inputs.collect(), Passing::Flat))
}
