//! The oracle for tests: an interpreter that takes one op at a time and one element at a time,
//! straight from the op's definition. It shares no kernel, layout or pass with the engine.
//!
//! Factorisations, transforms and host calls are left out; they are checked by what they satisfy.
//!
//! Everything is computed in i128, f64 or c128 and then converted to the result's type.

mod arrays;
mod scalars;
mod windows;

use ndarray::ArrayD;
use rexla_hlo::{Computation, Instruction, Op};
use rexla_tensor::{DType, Literal, Scalar};

pub use scalars::{binary, unary};

#[derive(Clone, Debug)]
pub enum Value {
    Array(ArrayD<Scalar>),
    Tuple(Vec<Value>),
}

impl Value {
    /// The arrays inside, depth first.
    pub fn leaves(&self) -> Vec<&ArrayD<Scalar>> {
        match self {
            Value::Array(array) => vec![array],
            Value::Tuple(elements) => elements.iter().flat_map(Value::leaves).collect(),
        }
    }

    fn integer(&self) -> i128 {
        scalars::integer(self.leaves()[0][[]])
    }
}

impl From<&Literal> for Value {
    fn from(literal: &Literal) -> Self {
        let elements = ArrayD::from_shape_vec(&*literal.shape().dims, literal.scalars().collect());
        Value::Array(elements.expect("a literal fills its shape"))
    }
}

pub fn evaluate(graph: &Computation, arguments: &[Value]) -> Value {
    let mut values: Vec<Value> = Vec::new();
    for (_, instruction) in graph.instructions() {
        values.push(apply(graph, instruction, &values, arguments));
    }
    values.swap_remove(graph.root().index())
}

fn apply(
    graph: &Computation,
    instruction: &Instruction,
    values: &[Value],
    arguments: &[Value],
) -> Value {
    let operands: Vec<Value> =
        instruction.operands.iter().map(|id| values[id.index()].clone()).collect();
    let dtype = |position: usize| graph[instruction.operands[position]].array().dtype;
    let regions = &instruction.regions;
    match &instruction.op {
        Op::Parameter { index, .. } => arguments[*index].clone(),
        Op::Constant(literal) => literal.into(),
        Op::Tuple => Value::Tuple(operands),
        Op::GetTupleElement(index) => match &operands[0] {
            Value::Tuple(elements) => elements[*index].clone(),
            Value::Array(_) => unreachable!("the shape rules ask for a tuple"),
        },
        Op::Call | Op::Fusion(_) => evaluate(&regions[0], &operands),
        Op::While => {
            let mut state = operands;
            while evaluate(&regions[0], &state).integer() != 0 {
                state = vec![evaluate(&regions[1], &state)];
            }
            state.remove(0)
        }
        Op::Fold(axes) => {
            let scalar = |x| Value::Array(ndarray::arr0(x).into_dyn());
            let step =
                |total, x| evaluate(&regions[0], &[scalar(total), scalar(x)]).leaves()[0][[]];
            Value::Array(arrays::fold(
                operands[0].leaves()[0],
                axes,
                operands[1].leaves()[0][[]],
                step,
            ))
        }
        Op::Conditional => {
            let branch = match (dtype(0), operands[0].integer()) {
                (DType::Pred, selector) => usize::from(selector == 0),
                (_, selector) if (0..regions.len() as i128).contains(&selector) => {
                    selector as usize
                }
                _ => regions.len() - 1,
            };
            evaluate(&regions[branch], &operands[branch + 1..=branch + 1])
        }
        op => {
            let arrays: Vec<_> = operands.iter().flat_map(Value::leaves).collect();
            let result = instruction.array();
            let from = if arrays.is_empty() { result.dtype } else { dtype(0) };
            Value::Array(arrays::apply(op, &arrays, from, result).mapv(|x| x.convert(result.dtype)))
        }
    }
}
