//! What has one right answer, against the reference on random bits: conversions between every pair
//! of types, integer ops, and the arithmetic of narrow floats.

mod harness;

use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_tensor::{Class, DType, Scalar};

const COUNT: usize = 3000;

/// Few bits are set, or few are clear, so that ties and their neighbours are common.
fn elements(dtype: DType, seed: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut bytes = vec![0; COUNT * dtype.width()];
    for part in bytes.chunks_mut(dtype.real().width()) {
        let top = rng.u32(..64);
        let near =
            |rng: &mut fastrand::Rng| 1u64 << top >> rng.choice([0, 3, 4, 8, 11, 24, 53]).unwrap();
        let sparse =
            (1 << top | near(&mut rng) | near(&mut rng)).wrapping_add_signed(rng.i64(-1..2));
        let integer = if rng.u8(..3) == 0 { rng.u64(..) >> top } else { sparse };
        let integer = if rng.bool() { i128::from(integer) } else { -i128::from(integer) };
        match dtype.class() {
            Class::Float | Class::Complex if rng.u8(..4) == 0 => rng.fill(part),
            Class::Float | Class::Complex => {
                let scale = if rng.bool() { 0 } else { rng.i32(-200..70) };
                Scalar::Float(integer as f64 * 2f64.powi(scale)).write(dtype.real(), part)
            }
            Class::Pred => part[0] = rng.u8(..2),
            _ => Scalar::Int(integer).write(dtype, part),
        }
    }
    bytes
}

fn check(op: Op, dtype: DType, operands: &[&[u8]]) {
    let (to, results) = harness::run(&op, dtype, operands);
    for (index, got) in results.chunks(to.width()).enumerate() {
        let element =
            |bytes: &[u8]| bytes[index * dtype.width() % bytes.len()..][..dtype.width()].to_vec();
        let [x, y] =
            [0, operands.len() - 1].map(|side| Scalar::read(dtype, &element(operands[side])));
        let expected = match op {
            Op::Unary(op) => rexla_reference::unary(op, dtype, x),
            Op::Binary(op) => rexla_reference::binary(op, dtype, x, y),
            Op::Bitcast(_) => Scalar::read(to, &element(operands[0])),
            _ => x,
        };
        // As text, all NaNs are one, and the zeros are two.
        let (got, expected) = (Scalar::read(to, got).to_string(), expected.convert(to).to_string());
        assert_eq!(got, expected, "{op:?} of {dtype} {x} and {y}");
    }
}

#[test]
fn every_conversion_rounds_once() {
    for &from in DType::ALL {
        let x = elements(from, 1);
        for &to in DType::ALL {
            check(Op::Convert(to), from, &[&x]);
            if to.bits() == from.bits() && to != DType::Pred {
                check(Op::Bitcast(to), from, &[&x]);
            }
        }
    }
}

#[test]
fn integer_ops_match_the_reference_with_any_operands_and_with_constants() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.integer_range().is_some()) {
        let (x, y) = (elements(dtype, 2), elements(dtype, 3));
        for &op in UnaryOp::ALL.iter().filter(|op| op.result_type(dtype).is_some()) {
            check(Op::Unary(op), dtype, &[&x]);
        }
        for &op in BinaryOp::ALL.iter().filter(|op| op.result_type(dtype).is_some()) {
            check(Op::Binary(op), dtype, &[&x, &y]);
            let small = (-3..12).chain([31, 32, 63, 64]).map(|number| {
                let mut bytes = vec![0; dtype.width()];
                Scalar::Int(number).write(dtype, &mut bytes);
                bytes
            });
            let count = if matches!(op, BinaryOp::Divide | BinaryOp::Remainder) { 200 } else { 4 };
            for constant in y.chunks(dtype.width()).take(count).map(<[u8]>::to_vec).chain(small) {
                check(Op::Binary(op), dtype, &[&x[..x.len() / 10], &constant]);
            }
        }
    }
}

#[test]
fn float_arithmetic_is_correctly_rounded() {
    use {BinaryOp::*, UnaryOp::*};
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.class() == Class::Float) {
        let (x, y) = (elements(dtype, 4), elements(dtype, 5));
        for op in [Abs, Negate, Sign, Floor, Ceil, Round, RoundEven, Sqrt, IsNan, IsInfinity] {
            check(Op::Unary(op), dtype, &[&x]);
        }
        for op in [Add, Subtract, Multiply, Divide, Remainder, Max, Min, Less, NotEqual] {
            check(Op::Binary(op), dtype, &[&x, &y]);
            for constant in [0.0, -0.0, 1.5, f64::NAN] {
                let mut bytes = vec![0; dtype.width()];
                Scalar::Float(constant).write(dtype, &mut bytes);
                check(Op::Binary(op), dtype, &[&x, &bytes]);
                check(Op::Binary(op), dtype, &[&bytes, &x]);
            }
        }
    }
}
