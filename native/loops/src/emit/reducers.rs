//! One step of a reduction: from its accumulators and its elements to the next accumulators.

use crate::nest::Reducer;
use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::{ArgReduce, BinaryOp, Computation, Op, UnaryOp};
use rexla_tensor::{Class, DType, Scalar};
use rexla_vector::Builder;

impl Reducer {
    /// The accumulators for no elements, which have these types.
    pub(super) fn identity(&self, builder: &mut Builder, types: &[DType]) -> Vec<Element> {
        let combiner = match self {
            Reducer::Combiner(combiner) => *combiner,
            Reducer::Arg(arg) if arg.greatest => BinaryOp::Max,
            Reducer::Arg(_) => BinaryOp::Min,
            Reducer::Body(_) => unreachable!("a body comes with initial values"),
        };
        let values = [combiner.identity(types[0]).expect("a combiner"), Scalar::Int(0)];
        let scalars = types.iter().zip(values);
        scalars
            .map(|(&dtype, value)| elementwise::scalar(builder, dtype, value).settled(builder))
            .collect()
    }

    /// The elements come later than all that has been accumulated.
    pub(super) fn step(
        &self,
        builder: &mut Builder,
        accumulators: &[Element],
        elements: &[Element],
    ) -> Vec<Element> {
        let next = match self {
            &Reducer::Combiner(op) => vec![binary(builder, op, &accumulators[0], &elements[0])],
            Reducer::Arg(arg) => {
                let (best, value) = (&accumulators[0], &elements[0]);
                let is_taken = match arg.last_tie_wins {
                    true => {
                        let stays = beats(builder, arg, best, value);
                        not(builder, stays)
                    }
                    false => beats(builder, arg, value, best),
                };
                select(builder, &is_taken, elements, accumulators)
            }
            Reducer::Body(body) => evaluate(builder, body, &[accumulators, elements].concat()),
        };
        next.into_iter().map(|element| element.settled(builder)).collect()
    }

    /// Joins two sets of accumulators, whose elements may have come in any order.
    pub(super) fn merge(
        &self,
        builder: &mut Builder,
        a: &[Element],
        b: &[Element],
    ) -> Vec<Element> {
        let Reducer::Arg(arg) = self else { return self.step(builder, a, b) };
        let (wins, loses) = (beats(builder, arg, &b[0], &a[0]), beats(builder, arg, &a[0], &b[0]));
        let order = if arg.last_tie_wins { BinaryOp::Greater } else { BinaryOp::Less };
        let (wins_a_tie, holds) = (binary(builder, order, &b[1], &a[1]), not(builder, loses));
        let by_position = binary(builder, BinaryOp::And, &holds, &wins_a_tie);
        let is_taken = binary(builder, BinaryOp::Or, &wins, &by_position);
        select(builder, &is_taken, b, a)
    }
}

/// Whether `a` is strictly better. A NaN beats every number.
fn beats(builder: &mut Builder, arg: &ArgReduce, a: &Element, b: &Element) -> Element {
    let (low, high) = if arg.greatest { (b, a) } else { (a, b) };
    if a.dtype.class() != Class::Float {
        return binary(builder, BinaryOp::Less, low, high);
    }
    let (is_no_better, is_number) =
        (binary(builder, BinaryOp::LessEqual, high, low), binary(builder, BinaryOp::Equal, b, b));
    let may_beat = not(builder, is_no_better);
    binary(builder, BinaryOp::And, &may_beat, &is_number)
}

fn binary(builder: &mut Builder, op: BinaryOp, a: &Element, b: &Element) -> Element {
    elementwise::apply(builder, &Op::Binary(op), &[a.clone(), b.clone()])
}

fn not(builder: &mut Builder, predicate: Element) -> Element {
    elementwise::apply(builder, &Op::Unary(UnaryOp::Not), &[predicate])
}

fn select(builder: &mut Builder, test: &Element, yes: &[Element], no: &[Element]) -> Vec<Element> {
    let chosen = |(yes, no): (&Element, &Element)| {
        elementwise::apply(builder, &Op::Select, &[test.clone(), yes.clone(), no.clone()])
    };
    yes.iter().zip(no).map(chosen).collect()
}

/// Of a simplified body, which has only elementwise ops on scalars and a tuple at its root.
fn evaluate(builder: &mut Builder, body: &Computation, arguments: &[Element]) -> Vec<Element> {
    let mut values: Vec<Vec<Element>> = Vec::new();
    for (_, instruction) in body.instructions() {
        let operands = instruction.operands.iter().flat_map(|id| &values[id.index()]);
        let operands: Vec<Element> = operands.cloned().collect();
        values.push(match &instruction.op {
            Op::Parameter { index, .. } => vec![arguments[*index].clone()],
            Op::Constant(literal) => {
                vec![elementwise::constant(builder, literal.shape().dtype, literal.bytes())]
            }
            op if op.is_elementwise() => vec![elementwise::apply(builder, op, &operands)],
            op if op.is_view() || *op == Op::Tuple => operands,
            op => unreachable!("{} is not in a simplified body", op.name()),
        });
    }
    values.swap_remove(body.root().index())
}
