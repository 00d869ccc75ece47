//! Finds the integers that are affine in the axes. A gather or scatter at such positions, as for a
//! batch axis or the frames of a signal, needs no index: it is a plain access.

use super::parts::Kind;
use crate::affine::Affine;
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::{DType, Scalar};

/// Keeps products of two values, and sums of those, from wrapping.
const LARGEST: i128 = 1 << 31;

/// A node's value, given those of the nodes that have one. A predicate is 0 or 1.
pub fn affine_value(
    kind: &Kind,
    dtype: DType,
    known: &[Option<Affine>],
    extremes: impl Fn(&Affine) -> [i128; 2],
) -> Option<Affine> {
    let (least, greatest) = if dtype == DType::Pred { (0, 1) } else { dtype.integer_range()? };
    let value = match kind {
        Kind::Iota(index) => index.clone(),
        Kind::Constant(literal) => match literal.scalars().next()? {
            Scalar::Int(value) => Affine::constant(value.try_into().ok()?),
            _ => return None,
        },
        Kind::Apply(op, operands) => {
            let operand = |position: usize| known[operands[position]].as_ref();
            match *op {
                Op::Convert(_) => operand(0)?.clone(),
                Op::Select => operand(if as_constant(operand(0)?)? == 0 { 2 } else { 1 })?.clone(),
                Op::Binary(op) => binary(op, operand(0)?, operand(1)?, &extremes)?,
                _ => return None,
            }
        }
        _ => return None,
    };
    let [low, high] = extremes(&value);
    (least.max(-LARGEST) <= low && high <= greatest.min(LARGEST)).then_some(value)
}

fn binary(
    op: BinaryOp,
    a: &Affine,
    b: &Affine,
    extremes: impl Fn(&Affine) -> [i128; 2],
) -> Option<Affine> {
    let difference = b.clone() * -1 + a;
    // Whether `a - b < limit`, if that is the same everywhere.
    let is_below = |limit: i128| {
        let [least, greatest] = extremes(&difference).map(|end| end < limit);
        (least == greatest).then_some(least)
    };
    let truth = |holds: bool| Affine::constant(holds.into());
    Some(match op {
        BinaryOp::Add => a.clone() + b,
        BinaryOp::Subtract => difference,
        BinaryOp::Multiply => match as_constant(a) {
            Some(factor) => b.clone() * factor,
            None => a.clone() * as_constant(b)?,
        },
        BinaryOp::Less => truth(is_below(0)?),
        BinaryOp::LessEqual => truth(is_below(1)?),
        BinaryOp::Greater => truth(!is_below(1)?),
        BinaryOp::GreaterEqual => truth(!is_below(0)?),
        BinaryOp::Min => if is_below(1).or(is_below(0))? { a } else { b }.clone(),
        BinaryOp::Max => if is_below(1).or(is_below(0))? { b } else { a }.clone(),
        _ => return None,
    })
}

fn as_constant(value: &Affine) -> Option<isize> {
    value.terms.is_empty().then_some(value.constant)
}
