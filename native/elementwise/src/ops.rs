//! Sends an op to the lowering for its operands' class.

use crate::complex::{self, Complex};
use crate::conversions::{bitcast, convert};
use crate::element::{Element, width_of};
use crate::lanes::{Bits, Writer};
use crate::{floats, integers};
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::{Class, DType};
use rexla_vector::{Builder, Operation, Width};
use smallvec::smallvec;
use std::cell::RefCell;

/// Any elementwise op, on any types that its shape rule takes.
pub fn apply(builder: &mut Builder, op: &Op, operands: &[Element]) -> Element {
    let writer: &dyn Writer = &RefCell::new(builder);
    let (dtype, a) = (operands[0].dtype, operands[0].bits(writer));
    match (op, operands) {
        (Op::Select, [_, yes, no]) => select(a, yes, no),
        (&Op::Convert(to), [x]) => converted(writer, x, to),
        (&Op::Bitcast(to), [x]) => reinterpreted(writer, x, to),
        (&Op::Unary(op), [x]) => {
            let result = op.result_type(dtype).expect("the op takes its operand");
            match dtype.class() {
                Class::Complex => {
                    Element { dtype: result, values: complex::unary(op, Complex::of(writer, x)) }
                }
                Class::Float => Element::of(result, floats::unary(op, dtype, a)),
                _ => Element::of(result, integers::unary(op, dtype, a)),
            }
        }
        (&Op::Binary(op), [x, y]) => {
            let (result, b) =
                (op.result_type(dtype).expect("the op takes its operands"), y.bits(writer));
            match dtype.class() {
                _ if op == BinaryOp::Complex => {
                    let parts = [a, b].map(|part| convert(dtype, result.real(), part).value);
                    Element { dtype: result, values: parts.into() }
                }
                Class::Complex => {
                    let [x, y] = [x, y].map(|z| Complex::of(writer, z));
                    Element { dtype: result, values: complex::binary(op, x, y) }
                }
                Class::Float => Element::of(result, floats::binary(op, dtype, a, b)),
                Class::Pred => Element::of(result, integers::binary_predicates(op, a, b)),
                _ => Element::of(result, integers::binary(op, dtype, a, b)),
            }
        }
        _ => unreachable!("{} is not elementwise", op.name()),
    }
}

fn select(mask: Bits, yes: &Element, no: &Element) -> Element {
    let part = |(&yes, &no)| {
        let [yes, no] = [yes, no].map(|value| Bits { value, ..mask });
        // Only masks can differ in width.
        mask.select(yes, no.resize(yes.width())).value
    };
    Element { dtype: yes.dtype, values: yes.values.iter().zip(&no.values).map(part).collect() }
}

/// A complex number gives a real type its real part, and is true if either part is.
fn converted(writer: &dyn Writer, x: &Element, to: DType) -> Element {
    let part = |&value| convert(x.dtype.real(), to.real(), Bits { writer, value });
    let (first, second) = (part(&x.values[0]), x.values.get(1).map(part));
    match (to.class(), second) {
        (Class::Complex, _) => {
            let imaginary = second.unwrap_or_else(|| first.constant_of(width_of(to), 0));
            Element { dtype: to, values: smallvec![first.value, imaginary.value] }
        }
        (Class::Pred, Some(second)) => Element::of(to, first | second),
        _ => Element::of(to, first),
    }
}

fn reinterpreted(writer: &dyn Writer, x: &Element, to: DType) -> Element {
    let bits = x.bits(writer);
    match (x.dtype, to) {
        (from, _) if from == to => x.clone(),
        (DType::Pred, _) => {
            Element::of(to, bitcast(DType::U8, to, convert(DType::Pred, DType::U8, bits)))
        }
        (from, DType::Pred) => Element::of(to, !bitcast(from, DType::U8, bits).equals(0)),
        (DType::C64, _) => {
            let halves = [0, 1].map(|part| Bits { writer, value: x.values[part] });
            let [low, high] = halves.map(|half| half.unary(Operation::ZeroExtend));
            Element::of(to, low | (high << 32))
        }
        (_, DType::C64) => {
            let halves = [bits, bits >> 32].map(|half| half.resize(Width::Bits32).value);
            Element { dtype: to, values: halves.into() }
        }
        (from, _) => Element::of(to, bitcast(from, to, bits)),
    }
}
