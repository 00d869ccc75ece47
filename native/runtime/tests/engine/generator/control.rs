//! Calls, loops, conditionals and feeds.

use super::Generator;
use rexla_hlo::{BinaryOp, Builder, Id, Op, Region};
use rexla_tensor::{ArrayShape, DType, Scalar, Shape};
use std::sync::Arc;

impl Generator {
    /// Each feed has a token of its own, and nothing uses an outfeed's.
    pub(super) fn feed(&mut self, x: Id) -> Option<Id> {
        let is_outfeed = self.rng.bool();
        self.try_compose(&[x], |draft, x| {
            let token = draft.add(Op::AfterAll, &[]);
            if is_outfeed {
                draft.add(Op::Outfeed, &[x[0], token]);
                return x[0];
            }
            token.apply(Op::Infeed(x[0].shape())).element(0)
        })
    }

    pub(super) fn control(&mut self, x: Id) -> Id {
        // A loop that starts from a constant may be unrolled.
        let counter = match self.rng.u8(..3) {
            0 => self.case.builder.scalar(DType::S32, Scalar::Int(self.rng.i128(-8..4))).unwrap(),
            _ => self.fresh(&ArrayShape::new(DType::S32, &[])),
        };
        let (same, other) = (self.like(&self.shape(x)), self.pick());
        let state = self.case.add(Op::Tuple, &[counter, x, same, other]);
        let shape = self.case.builder[state].shape.clone();
        let (op, operands, regions) = match self.rng.usize(..5) {
            0 => (Op::Call, vec![state], vec![self.body(&shape)]),
            1 => (
                Op::Conditional,
                vec![counter, state, state, state],
                (0..3).map(|_| self.body(&shape)).collect(),
            ),
            2 => {
                let pred = self.like(&ArrayShape::new(DType::Pred, &[]));
                (
                    Op::Conditional,
                    vec![pred, state, state],
                    vec![self.body(&shape), self.body(&shape)],
                )
            }
            _ => (Op::While, vec![state], vec![counter_below(2, &shape), self.body(&shape)]),
        };
        let result = self.case.builder.add_with_regions(op, &operands, regions).unwrap();
        let [first, second] =
            [1, 2].map(|index| self.case.add(Op::GetTupleElement(index), &[result]));
        self.values.push(second);
        first
    }

    /// Steps the counter, and gives each other element a value of its shape: new, kept or swapped.
    fn body(&mut self, state: &Shape) -> Region {
        let mut inner = Self { depth: self.depth + 1, ..Self::new(self.rng.u64(..)) };
        let parameter = inner.case.builder.parameter(0, state.clone()).unwrap();
        let mut next =
            [0, 1, 2, 3].map(|index| inner.case.add(Op::GetTupleElement(index), &[parameter]));
        inner.values = vec![next[0], next[3], next[2], next[1]];
        inner.grow(4);
        for element in &mut next[1..] {
            let shape = inner.shape(*element);
            *element = inner.existing(&shape).unwrap();
        }
        let one = inner.case.builder.scalar(DType::S32, Scalar::Int(1)).unwrap();
        next[0] = inner.case.add(Op::Binary(BinaryOp::Add), &[next[0], one]);
        Arc::new(inner.case.finish(&next).0)
    }
}

/// A loop condition on the first element of `state`.
pub fn counter_below(limit: i128, state: &Shape) -> Region {
    let mut builder = Builder::new("condition");
    let state = builder.parameter(0, state.clone()).unwrap();
    let counter = builder.add(Op::GetTupleElement(0), &[state]).unwrap();
    let limit = builder.scalar(DType::S32, Scalar::Int(limit)).unwrap();
    let root = builder.add(Op::Binary(BinaryOp::Less), &[counter, limit]).unwrap();
    Arc::new(builder.build(root).unwrap())
}
