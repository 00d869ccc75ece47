//! Every elementwise op and conversion, on every type that it takes.

use crate::harness::{Case, run, same_bits};
use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_runtime::Executable;
use rexla_tensor::{ArrayShape, Class, DType, Literal, Scalar};
use std::sync::Arc;

fn samples(dtype: DType) -> Vec<Scalar> {
    let ordinary = [0.3, -0.7, 1.25, -2.5, 3.5, 7.0, 0.06];
    match (dtype.integer_range(), dtype.class()) {
        (Some((least, greatest)), _) => {
            let values =
                [0, 1, -1, 2, -2, 3, 7, 8, 31, 32, 63, 64, 100, -77, least, least + 1, greatest];
            values.map(Scalar::Int).into()
        }
        (_, Class::Complex) => {
            let number = |i: usize| {
                rexla_reference::binary(
                    BinaryOp::Complex,
                    DType::F64,
                    ordinary[i].into(),
                    ordinary[(i + 3) % 7].into(),
                )
            };
            (0..7).map(number).collect()
        }
        _ => {
            let edges = [0.0, 1.0, 0.5, 2.0, 320.0, 1e-40, 1e10, 1e30, f64::INFINITY, f64::NAN];
            edges.iter().flat_map(|&x| [x, -x]).chain(ordinary).map(Scalar::Float).collect()
        }
    }
}

/// Within a few units of the last place; zeros, infinities and NaNs must match exactly.
fn close(dtype: DType) -> impl Fn(Scalar, Scalar) -> bool {
    let tolerance = match dtype {
        DType::F64 => 1e-15,
        DType::C128 => 1e-13,
        DType::F32 | DType::C64 => 4e-7,
        _ => 0.0,
    };
    move |got, expected| {
        let (error, size) =
            ((got.to_complex() - expected.to_complex()).norm(), expected.to_complex().norm());
        same_bits(got, expected) || error < tolerance * size && size.is_finite()
    }
}

/// A case with every pair of samples.
fn pairs(dtype: DType) -> (Case, [rexla_hlo::Id; 2]) {
    let (mut case, samples) = (Case::new(), samples(dtype));
    let (n, shape) = (samples.len(), ArrayShape::new(dtype, &[samples.len().pow(2)]));
    let a = case.argument(shape.clone(), (0..).map(|i| samples[i % n]));
    let b = case.argument(shape, (0..).map(|i| samples[i / n % n]));
    (case, [a, b])
}

/// Each op with its number of operands.
fn ops(dtype: DType) -> Vec<(Op, usize)> {
    let unary = UnaryOp::ALL.iter().filter(|op| op.result_type(dtype).is_some());
    let binary = BinaryOp::ALL.iter().filter(|op| op.result_type(dtype).is_some());
    let conversions = DType::ALL.iter().map(|&to| (Op::Convert(to), 1));
    unary
        .map(|&op| (Op::Unary(op), 1))
        .chain(binary.map(|&op| (Op::Binary(op), 2)))
        .chain(conversions)
        .collect()
}

#[test]
fn every_op_matches_the_reference_on_every_type() {
    for &dtype in DType::ALL {
        for (op, arity) in ops(dtype) {
            let (mut case, operands) = pairs(dtype);
            let result = case.add(op.clone(), &operands[..arity]);
            case.check_with(&[result], &format!("{op:?} of {dtype}"), close(dtype));
        }
    }
}

/// One element alone takes a kernel's scalar tail; as a constant, it is folded.
#[test]
fn an_element_has_the_same_bits_in_a_vector_alone_and_folded() {
    for dtype in [DType::F32, DType::F64, DType::BF16] {
        // Constant exponents become multiplies, the one rewrite that may change bits.
        for (op, arity) in
            ops(dtype).into_iter().filter(|(op, _)| *op != Op::Binary(BinaryOp::Power))
        {
            let (mut case, operands) = pairs(dtype);
            let together = case.add(op.clone(), &operands[..arity]);
            let mut results = vec![together];
            let picked = (0..case.arguments[0].shape().count()).step_by(28);
            for index in picked.clone() {
                let slice = Op::Slice {
                    starts: [index][..].into(),
                    limits: [index + 1][..].into(),
                    strides: [1][..].into(),
                };
                let alone = operands.map(|operand| case.add(slice.clone(), &[operand]));
                let folded = [0, 1].map(|side| {
                    let value = case.arguments[side].scalars().nth(index).unwrap();
                    case.add(Op::Constant(Literal::scalar(dtype, value).unwrap()), &[])
                });
                results.extend(
                    [alone, folded].map(|operands| case.add(op.clone(), &operands[..arity])),
                );
            }

            let (graph, arguments) = case.finish(&results);
            let (results, _) = run(&Arc::new(Executable::compile(&graph).unwrap()), &arguments);
            for (index, singles) in picked.zip(results[1..].chunks(2)) {
                let expected = results[0].scalars().nth(index).unwrap();
                let agree =
                    singles.iter().flat_map(Literal::scalars).all(|got| same_bits(got, expected));
                assert!(agree, "{op:?} of {dtype} at {index}: {singles:?} against {expected}");
            }
        }
    }
}

/// Every power is needed again at the end, so machine code must keep some on its stack.
#[test]
fn more_live_values_than_registers() {
    for dtype in [DType::F32, DType::F64, DType::U32] {
        let mut case = Case::new();
        let x = case.argument(ArrayShape::new(dtype, &[1003]), samples(dtype).into_iter().cycle());
        let mut powers = vec![x];
        for last in 0..60 {
            powers.push(case.add(Op::Binary(BinaryOp::Multiply), &[powers[last], x]));
        }
        let subtract = |total, power| case.add(Op::Binary(BinaryOp::Subtract), &[power, total]);
        let total = powers.into_iter().rev().reduce(subtract).unwrap();
        case.check(&[total], &dtype.to_string());
    }
}

/// These are multiplies by a reciprocal, with one correction.
#[test]
fn whole_numbers_divided_by_a_constant_are_rounded_correctly() {
    let mut rng = fastrand::Rng::with_seed(1);
    let nearly_two = 2.0 - 0.5f64.powi(23);
    let usual = [255.0, -3.0, 127.5, 0.1, 65535.0, nearly_two, 1.1e-18, -9e17, 1e-30, 1e30];
    let drawn: Vec<f64> = (0..30).map(|_| 1.0 + rng.f64()).collect();
    for dtype in [DType::F32, DType::F64] {
        let mut case = Case::new();
        let ends = (-300..300).chain([i32::MIN, i32::MAX]);
        let whole = ends.chain(std::iter::repeat_with(|| rng.i32(..) >> rng.u32(..16)));
        let x = case
            .argument(ArrayShape::new(DType::S32, &[4000]), whole.map(|x| Scalar::Int(x.into())));
        let x = case.add(Op::Convert(dtype), &[x]);
        let divide = |&divisor: &f64| {
            let divisor = Literal::scalar(dtype, Scalar::Float(divisor)).unwrap();
            let divisor = case.add(Op::Constant(divisor), &[]);
            let spread = Op::Broadcast { dims: [4000][..].into(), axes: Default::default() };
            let divisors = case.add(spread, &[divisor]);
            case.add(Op::Binary(BinaryOp::Divide), &[x, divisors])
        };
        let quotients: Vec<_> = usual.iter().chain(&drawn).map(divide).collect();
        case.check(&quotients, &dtype.to_string());
    }
}
