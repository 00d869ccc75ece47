//! Imports a function or one block as a computation.

use super::frame::{Frame, Input, Passing, Scope};
use super::importer::Importer;
use super::site::Site;
use crate::error::{Error, Result};
use crate::module::{Block, Function, LocationId, Type, ValueId};
use rexla_compose::{Draft, Value};
use rexla_hlo::{Computation, Op, Region, limits};
use rexla_tensor::Shape;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::Arc;

impl<'m> Importer<'m> {
    pub fn function(
        &self,
        function: &'m Function,
        inputs: Vec<Input>,
        passing: Passing,
        offset: usize,
    ) -> Result<Region> {
        let key = (&*function.name, inputs, passing);
        if let Some(known) = self.imported.borrow().get(&key) {
            return Ok(Arc::clone(known));
        } else if self.enclosing.borrow().contains(&key.0) {
            return Err(Error::at(
                offset,
                format!("{} calls itself, and recursion is not supported", function.name),
            ));
        }
        let region = Arc::new(
            self.body_of(function, Frame::new(&function.name, offset, key.1.clone(), passing))?,
        );
        self.imported.borrow_mut().insert(key, Arc::clone(&region));
        Ok(region)
    }

    pub fn body_of(&self, function: &'m Function, frame: Frame<'m>) -> Result<Computation> {
        self.computation(
            &function.body,
            &function.name,
            Frame { results: Some(&function.results), ..frame },
        )
    }

    pub fn computation(
        &self,
        block: &'m Block,
        function: &'m str,
        frame: Frame<'m>,
    ) -> Result<Computation> {
        if self.enclosing.borrow().len() > limits::NESTING {
            return Err(Error::at(
                frame.offset,
                format!("computations nest past the limit of {}", limits::NESTING),
            ));
        }
        let declared: Vec<&Type> = block.arguments.iter().map(|argument| &argument.ty).collect();
        let given: Vec<Shape> = frame.arguments.iter().map(Input::shape).collect();
        self.check(&declared, &given)
            .map_err(|reason| Error::at(frame.offset, format!("{} takes {reason}", frame.name)))?;

        self.enclosing.borrow_mut().push(function);
        let mut outcome = Ok(());
        let computation = Draft::computation(frame.name, [], |draft, _| {
            self.block(draft, block, &frame).unwrap_or_else(|error| {
                outcome = Err(error);
                draft.fail("")
            })
        });
        self.enclosing.borrow_mut().pop();
        outcome.and(computation.map_err(|error| Error::at(frame.offset, error.to_string())))
    }

    fn block<'a>(
        &self,
        draft: &'a Draft,
        block: &'m Block,
        frame: &Frame<'m>,
    ) -> Result<Value<'a>> {
        let values = self.inputs(draft, block, frame);
        let types = frame.captured_types.clone();
        let mut scope = Scope { draft, values, types, constants: RefCell::default() };
        block.arguments.iter().for_each(|argument| scope.note(argument.id, &argument.ty));
        if let Some(error) = draft.take_failure() {
            return Err(Error::at(frame.offset, error.to_string()));
        }
        for op in &block.operations {
            self.locate(draft, op.location);
            let results = Site::new(self, &scope, op)?.import()?;
            for ((id, ty), value) in op.results.iter().zip(results) {
                scope.values.insert(*id, value);
                scope.note(*id, ty);
            }
        }
        draft.locate(None);

        let returned = block.returned.iter().map(|id| scope.values.get(id).copied());
        let mut returned: Vec<Value> = returned
            .collect::<Option<_>>()
            .ok_or_else(|| Error::at(frame.offset, "a result is not defined"))?;
        if let Some(declared) = frame.results.filter(|_| !self.is_sketch.get()) {
            let given: Vec<Shape> = returned.iter().map(|value| value.shape()).collect();
            let checked = self.check(&Vec::from_iter(declared), &given);
            checked.map_err(|reason| {
                Error::at(frame.offset, format!("{} should give {reason}", frame.name))
            })?;
        }
        let passed = frame
            .captures
            .iter()
            .filter(|(_, input)| frame.returns_captures && matches!(input, Input::Parameter(_)));
        returned.extend(passed.map(|(id, _)| scope.values[id]));
        Ok(match frame.passing {
            Passing::Flat => {
                draft.tuple(&returned.into_iter().flat_map(leaves).collect::<Vec<_>>())
            }
            _ => draft.pack(&returned),
        })
    }

    fn inputs<'a>(
        &self,
        draft: &'a Draft,
        block: &Block,
        frame: &Frame,
    ) -> FxHashMap<ValueId, Value<'a>> {
        let arguments = block
            .arguments
            .iter()
            .zip(&frame.arguments)
            .map(|(own, input)| (own.id, input, own.location));
        let inputs: Vec<_> =
            arguments.chain(frame.captures.iter().map(|(id, input)| (*id, input, None))).collect();
        let passed = inputs.iter().filter(|(_, input, _)| matches!(input, Input::Parameter(_)));
        let shapes: Vec<Shape> = passed.map(|(_, input, _)| input.shape()).collect();
        let is_packed = frame.passing == Passing::Packed && shapes.len() != 1;
        let tuple = is_packed.then(|| {
            draft.add(Op::Parameter { index: 0, shape: Shape::Tuple(shapes.into()) }, &[])
        });

        let mut count = 0;
        let mut next = |shape: &Shape| {
            count += 1;
            let own = || draft.add(Op::Parameter { index: count - 1, shape: shape.clone() }, &[]);
            tuple.map_or_else(own, |tuple| tuple.element(count - 1))
        };
        let value = |(id, input, location): (ValueId, &Input, LocationId)| {
            self.locate(draft, location);
            let value = match input {
                Input::Constant(literal) => draft.add(Op::Constant(literal.clone()), &[]),
                Input::Parameter(shape) if frame.passing == Passing::Flat => {
                    assemble(draft, shape, &mut next)
                }
                Input::Parameter(shape) => next(shape),
            };
            (id, value)
        };
        inputs.into_iter().map(value).collect()
    }
}

fn assemble<'a>(
    draft: &'a Draft,
    shape: &Shape,
    leaf: &mut impl FnMut(&Shape) -> Value<'a>,
) -> Value<'a> {
    let Shape::Tuple(shapes) = shape else { return leaf(shape) };
    draft.tuple(&shapes.iter().map(|shape| assemble(draft, shape, leaf)).collect::<Vec<_>>())
}

fn leaves(value: Value) -> Vec<Value> {
    let Shape::Tuple(_) = value.shape() else { return vec![value] };
    value.parts().into_iter().flat_map(leaves).collect()
}
