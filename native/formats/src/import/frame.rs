//! The values that a block is given, and those that it has made.

use super::constants::Constants;
use crate::module::{Type, ValueId};
use rexla_compose::{Draft, Value};
use rexla_tensor::{Literal, Shape};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Input {
    Parameter(Shape),
    /// Known ahead, and so not passed.
    Constant(Literal),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Passing {
    Separate,
    /// In one parameter: a tuple, unless there is one value.
    Packed,
    /// Tuples are taken apart, and the result is a tuple of what was in them.
    Flat,
}

/// How a block gets its values.
pub struct Frame<'m> {
    pub name: &'m str,
    /// Where to report arguments that do not fit.
    pub offset: usize,
    pub arguments: Vec<Input>,
    pub passing: Passing,
    /// These follow the arguments.
    pub captures: Vec<(ValueId, Input)>,
    pub captured_types: FxHashMap<ValueId, Type>,
    /// Whether they follow the results too, as in a loop's body.
    pub returns_captures: bool,
    pub results: Option<&'m [Type]>,
}

impl<'m> Frame<'m> {
    pub fn new(name: &'m str, offset: usize, arguments: Vec<Input>, passing: Passing) -> Self {
        Self {
            name,
            offset,
            arguments,
            passing,
            captures: Vec::new(),
            captured_types: FxHashMap::default(),
            returns_captures: false,
            results: None,
        }
    }
}

impl Input {
    pub fn shape(&self) -> Shape {
        match self {
            Input::Parameter(shape) => shape.clone(),
            Input::Constant(literal) => literal.shape().clone().into(),
        }
    }
}

pub struct Scope<'a> {
    pub draft: &'a Draft,
    pub values: FxHashMap<ValueId, Value<'a>>,
    /// Of the values whose shapes do not say all: the foreign and the encoded.
    pub types: FxHashMap<ValueId, Type>,
    pub constants: RefCell<Constants>,
}

impl Scope<'_> {
    pub fn note(&mut self, id: ValueId, ty: &Type) {
        if ty.foreign().is_some() || ty.is_encoded() {
            self.types.insert(id, ty.clone());
        }
    }
}
