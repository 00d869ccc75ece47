//! Loops and branches, written as closures. A closure sees only the values that it is handed.

use crate::{Draft, Value};
use rexla_hlo::{Op, Region, Result};
use rexla_tensor::Shape;
use std::sync::Arc;

impl Draft {
    /// Applies `body` to the state for as long as `condition` holds of it.
    pub fn repeat<'a>(
        &'a self,
        state: &[Value<'a>],
        condition: impl for<'b> FnOnce(&[Value<'b>]) -> Value<'b>,
        body: impl for<'b> FnOnce(&[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'a>> {
        let (count, initial) = (state.len(), self.tuple(state));
        let shape = initial.shape();
        let end = self.attempt(|builder| {
            let condition = region("condition", &shape, count, |_, state| condition(state))?;
            let body = region("body", &shape, count, |draft, state| draft.tuple(&body(state)))?;
            builder.add_with_regions(Op::While, &[initial.id], vec![condition, body])
        });
        (0..count).map(|index| end.element(index)).collect()
    }

    /// Applies `body` to an s64 counter and the state, `times` times.
    pub fn count<'a>(
        &'a self,
        times: usize,
        state: &[Value<'a>],
        body: impl for<'b> FnOnce(Value<'b>, &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'a>> {
        if times == 0 {
            return state.into();
        }
        let mut end = self.repeat(
            &[&[self.index(0)], state].concat(),
            |state| state[0].less(times),
            |state| [vec![state[0] + 1], body(state[0], &state[1..])].concat(),
        );
        end.split_off(1)
    }

    /// Applies `write` to whether `pred` holds, and to `arguments`. Only that case runs.
    pub fn branch<'a>(
        &'a self,
        pred: Value<'a>,
        arguments: &[Value<'a>],
        write: impl for<'b> Fn(bool, &[Value<'b>]) -> Value<'b>,
    ) -> Value<'a> {
        let (count, argument) = (arguments.len(), self.tuple(arguments));
        let shape = argument.shape();
        self.attempt(|builder| {
            let yes = region("then", &shape, count, |_, values| write(true, values))?;
            let no = region("else", &shape, count, |_, values| write(false, values))?;
            let operands = [pred.id, argument.id, argument.id];
            builder.add_with_regions(Op::Conditional, &operands, vec![yes, no])
        })
    }

    pub fn call(&self, callee: &Region, arguments: &[Value]) -> Value<'_> {
        self.add_with_regions(Op::Call, arguments, vec![Arc::clone(callee)])
    }

    /// Applies a computation of scalars to each element.
    pub fn map(&self, function: &Region, arrays: &[Value]) -> Value<'_> {
        self.add_with_regions(Op::Map, arrays, vec![Arc::clone(function)])
    }
}

fn region(
    name: &str,
    tuple: &Shape,
    count: usize,
    write: impl for<'b> FnOnce(&'b Draft, &[Value<'b>]) -> Value<'b>,
) -> Result<Region> {
    let computation = Draft::computation(name, [tuple.clone()], |draft, parameters| {
        write(draft, &(0..count).map(|index| parameters[0].element(index)).collect::<Vec<_>>())
    });
    computation.map(Arc::new)
}
