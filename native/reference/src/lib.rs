//! The oracle for tests: an interpreter that takes one op at a time and one element at a time,
//! straight from the op's definition. It shares no kernel, layout or pass with the engine.
//!
//! Everything is computed in i128, f64 or c128 and then converted to the result's type.

mod applying;
mod array;
mod arrays;
mod matrices;
mod scalars;
mod windows;

use ndarray::ArrayD;
use rexla_hlo::{Computation, Instruction, Op};
use rexla_tensor::{DType, Literal, Scalar, Shape};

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

    fn filled(shape: &Shape, value: Scalar) -> Self {
        match shape {
            Shape::Array(x) => Value::Array(ArrayD::from_elem(&*x.dims, value.convert(x.dtype))),
            Shape::Tuple(elements) => {
                Value::Tuple(elements.iter().map(|x| Self::filled(x, value)).collect())
            }
            Shape::Token => TOKEN,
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

const TOKEN: Value = Value::Tuple(Vec::new());

/// Runs graphs, and stands for their host.
#[derive(Default)]
pub struct Interpreter {
    /// An infeed gives the number of these so far, in every element.
    pub outfed: Vec<Value>,
}

impl Interpreter {
    pub fn evaluate(&mut self, graph: &Computation, arguments: &[Value]) -> Value {
        let mut values: Vec<Value> = Vec::new();
        for (_, instruction) in graph.instructions() {
            let operands = instruction.operands.iter().map(|id| values[id.index()].clone());
            values.push(match instruction.op {
                Op::Parameter { index, .. } => arguments[index].clone(),
                _ => self.apply(graph, instruction, operands.collect()),
            });
        }
        values.swap_remove(graph.root().index())
    }

    fn apply(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        mut operands: Vec<Value>,
    ) -> Value {
        let dtype = |position: usize| graph[instruction.operands[position]].array().dtype;
        let regions = &instruction.regions;
        match &instruction.op {
            Op::Constant(literal) => literal.into(),
            Op::Tuple => Value::Tuple(operands),
            Op::GetTupleElement(index) => match &operands[0] {
                Value::Tuple(elements) => elements[*index].clone(),
                Value::Array(_) => unreachable!("the shape rules ask for a tuple"),
            },
            Op::Call | Op::Fusion(_) => self.evaluate(&regions[0], &operands),
            Op::While => {
                while self.evaluate(&regions[0], &operands).integer() != 0 {
                    operands = vec![self.evaluate(&regions[1], &operands)];
                }
                operands.remove(0)
            }
            Op::Conditional => {
                let branch = match (dtype(0), operands[0].integer()) {
                    (DType::Pred, selector) => usize::from(selector == 0),
                    (_, selector) => {
                        usize::try_from(selector).unwrap_or(usize::MAX).min(regions.len() - 1)
                    }
                };
                self.evaluate(&regions[branch], &operands[branch + 1..=branch + 1])
            }
            Op::Map | Op::Fold(_) | Op::ScanWith(_) | Op::SortBy(_) | Op::ScatterWith(_) => {
                self.apply_region(instruction, &operands)
            }
            Op::Factor(kind) => {
                let factors = matrices::factor(*kind, operands[0].leaves()[0]);
                Value::Tuple(factors.into_iter().map(Value::Array).collect())
            }
            Op::AfterAll => TOKEN,
            Op::Infeed(shape) => Value::Tuple(vec![
                Value::filled(shape, Scalar::Int(self.outfed.len() as i128)),
                TOKEN,
            ]),
            Op::Outfeed => {
                self.outfed.push(operands.remove(0));
                TOKEN
            }
            op => {
                let arrays: Vec<_> = operands.iter().flat_map(Value::leaves).collect();
                let result = instruction.array();
                let from = if arrays.is_empty() { result.dtype } else { dtype(0) };
                Value::Array(
                    arrays::apply(op, &arrays, from, result).mapv(|x| x.convert(result.dtype)),
                )
            }
        }
    }

    fn apply_region(&mut self, instruction: &Instruction, operands: &[Value]) -> Value {
        let arrays: Vec<_> = operands.iter().flat_map(Value::leaves).collect();
        let lists = applying::apply(&instruction.op, &arrays, |elements| {
            let scalars = elements.into_iter().map(|x| Value::Array(ndarray::arr0(x).into_dyn()));
            let result = self.evaluate(&instruction.regions[0], &scalars.collect::<Vec<_>>());
            result.leaves().iter().map(|x| x[[]]).collect()
        });
        let nth = |n: usize| Value::Array(lists.map(|list| list[n]));
        match &instruction.shape {
            Shape::Tuple(elements) => Value::Tuple((0..elements.len()).map(nth).collect()),
            _ => nth(0),
        }
    }
}
