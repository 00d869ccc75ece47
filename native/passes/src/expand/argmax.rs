//! Recognises `argmax` and `argmin` in a fold over values and their positions.

use super::probe;
use rexla_compose::Value;
use rexla_hlo::{ArgReduce, BinaryOp, Builder, Id, Op, Region};
use rexla_tensor::{DType, Scalar};
use std::cmp::Ordering;

#[derive(Clone, Copy)]
pub struct Argmax {
    arg: ArgReduce,
    /// Whether the step lets a NaN win, as the kernel does.
    agrees_on_nan: bool,
    /// Whether it starts from the worst value at position 0, which changes nothing.
    starts_neutral: bool,
}

/// Which of two equal values wins.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    Earlier,
    Later,
    LowerIndex,
    HigherIndex,
}

pub fn recognize(
    graph: &Builder,
    operands: &[Id],
    axes: &[usize],
    step: &Region,
) -> Option<Argmax> {
    let (&[values, positions, first, first_at], &[axis]) = (operands, axes) else { return None };
    let (values, index_type) = (graph[values].array(), graph[positions].array().dtype);
    let has_numbers = step.instructions().any(|(_, instruction)| {
        instruction.literal().is_some_and(|literal| literal.shape().dtype != DType::Pred)
    });
    let is_candidate = values.count() > 0
        && index_type.integer_range()?.1 >= values.dims[axis] as i128
        && counts_along(graph, positions, axis)
        && !has_numbers
        && probe::only_orders(step, |parameter| parameter % 2);
    if !is_candidate {
        return None;
    }

    let indices = [[0, 1], [1, 0], [0, 0]].map(|pair| pair.map(Scalar::Int));
    let pairs = probe::pairs(values.dtype).into_iter();
    let trials: Vec<[[Scalar; 2]; 2]> =
        pairs.flat_map(|pair| indices.map(|at| [pair, at])).collect();
    let results = probe::results(step, trials.len(), |trial, p| trials[trial][p % 2][p / 2])?;

    let ties = [Tie::Earlier, Tie::Later, Tie::LowerIndex, Tie::HigherIndex];
    [true, false].into_iter().flat_map(|greatest| ties.map(|tie| (greatest, tie))).find_map(
        |(greatest, tie)| {
            let mut agrees_on_nan = true;
            for (trial, &[pair, at]) in trials.iter().enumerate() {
                let winner = winner(pair, at, greatest, tie);
                let agrees = results[1][trial] == at[winner]
                    && probe::compare([results[0][trial], pair[winner]]).is_eq();
                match pair.iter().any(|&x| probe::is_nan(x)) {
                    // Between two NaNs it is enough to agree while positions rise.
                    true if pair.into_iter().all(probe::is_nan) && at != indices[0] => {}
                    true => agrees_on_nan &= agrees,
                    false => agrees.then_some(())?,
                }
            }
            let last_tie_wins = matches!(tie, Tie::Later | Tie::HigherIndex);
            let worst = if greatest { BinaryOp::Max } else { BinaryOp::Min }.identity(values.dtype);
            let known = |id: Id| graph[id].literal()?.scalars().next();
            Some(Argmax {
                starts_neutral: known(first) == worst && known(first_at) == Some(Scalar::Int(0)),
                arg: ArgReduce { greatest, last_tie_wins, axis, index_type },
                agrees_on_nan,
            })
        },
    )
}

/// Whether a canonical value holds each element's position along `axis`.
fn counts_along(graph: &Builder, id: Id, axis: usize) -> bool {
    let Op::Broadcast { axes, dims } = &graph[id].op else { return false };
    let mut vector = &graph[graph[id].operands[0]];
    if let Op::Convert(_) = vector.op {
        vector = &graph[vector.operands[0]];
    }
    **axes == [axis] && matches!(vector.op, Op::Iota { .. }) && vector.array().count() == dims[axis]
}

fn winner(pair: [Scalar; 2], at: [Scalar; 2], greatest: bool, tie: Tie) -> usize {
    let order = probe::compare(pair);
    let order =
        if greatest || pair.into_iter().any(probe::is_nan) { order } else { order.reverse() };
    let order = order.then(match tie {
        Tie::Earlier => Ordering::Greater,
        Tie::Later => Ordering::Less,
        Tie::LowerIndex => probe::compare(at).reverse(),
        Tie::HigherIndex => probe::compare(at),
    });
    usize::from(order.is_lt())
}

impl Argmax {
    pub fn expand<'a>(self, operands: &[Value<'a>], step: &Region) -> Value<'a> {
        if self.agrees_on_nan {
            return self.with_kernel(operands, step);
        }
        let (values, axis) = (operands[0], self.arg.axis);
        let has_nan = values.is_nan().flatten().reduce(BinaryOp::Or, &[0]) | operands[2].is_nan();
        values.draft.branch(has_nan, &[values, operands[2], operands[3]], |has_nan, given| {
            let positions = given[0].draft.positions(&given[0].dims(), axis);
            let operands = [given[0], positions.convert(self.arg.index_type), given[1], given[2]];
            if has_nan {
                // The positions are hidden from `recognize`, so that this stays a fold.
                let operands = [operands[0], operands[1] + 0, operands[2], operands[3]];
                given[0].draft.add_with_regions(
                    Op::Fold([axis][..].into()),
                    &operands,
                    vec![step.clone()],
                )
            } else {
                self.with_kernel(&operands, step)
            }
        })
    }

    /// The step itself then weighs what was found against the initial values.
    fn with_kernel<'a>(self, operands: &[Value<'a>], step: &Region) -> Value<'a> {
        let (values, axis) = (operands[0], self.arg.axis);
        let positions = values.apply(Op::ArgReduce(self.arg));
        let best = values.take_from_lanes(axis, positions.convert(DType::S64).with_axis(axis));
        if self.starts_neutral {
            return values.draft.tuple(&[best.without_axis(axis), positions]);
        }
        let [value, position] = [2, 3].map(|index| operands[index].stretch(&positions.dims()));
        values.draft.map(step, &[value, position, best.without_axis(axis), positions])
    }
}
