//! What the passes make of small graphs. The values are checked in the runtime's tests.

use rexla_hlo::{BinaryOp, BinaryOp::*, Builder, Computation, Id, Op, UnaryOp};
use rexla_tensor::{ArrayShape, DType, Scalar, Shape};

struct Graph(Builder, usize);

impl Graph {
    fn input(&mut self, dims: &[usize]) -> Id {
        self.1 += 1;
        self.0.parameter(self.1 - 1, Shape::array(DType::F32, dims)).unwrap()
    }

    fn op(&mut self, op: Op, operands: &[Id]) -> Id {
        self.0.add(op, operands).unwrap()
    }

    /// An operand of lower rank lands on `axes`.
    fn binary(&mut self, op: BinaryOp, operands: [Id; 2], axes: &[usize]) -> Id {
        self.0.add_broadcasting(Op::Binary(op), &operands, axes).unwrap()
    }

    fn with(&mut self, op: BinaryOp, x: Id, constant: f64) -> Id {
        let constant = self.0.scalar(DType::F32, Scalar::Float(constant)).unwrap();
        self.binary(op, [x, constant], &[])
    }

    fn reduce(&mut self, combiner: BinaryOp, x: Id, axis: usize) -> Id {
        self.op(Op::Reduce { combiner, axes: [axis][..].into() }, &[x])
    }

    fn dot(&mut self, operands: &[Id]) -> Id {
        rexla_compose::compose(&mut self.0, "dot", operands, |_, x| x[0].dot(x[1])).unwrap()
    }

    fn softmax(&mut self, x: Id) -> Id {
        let greatest = self.reduce(Max, x, 1);
        let shifted = self.binary(Subtract, [x, greatest], &[0]);
        let powers = self.op(Op::Unary(UnaryOp::Exp), &[shifted]);
        let total = self.reduce(Add, powers, 1);
        self.binary(Divide, [powers, total], &[0])
    }
}

fn optimized(build: impl FnOnce(&mut Graph) -> Id) -> Computation {
    let mut graph = Graph(Builder::new("main"), 0);
    let root = build(&mut graph);
    rexla_passes::optimize(&graph.0.build(root).unwrap()).unwrap()
}

/// The names of the ops that do something, with each fusion's in brackets.
fn outline(graph: &Computation) -> String {
    let names = graph.instructions().filter_map(|(_, instruction)| match instruction.op {
        Op::Parameter { .. } | Op::Constant(_) | Op::Broadcast { .. } => None,
        Op::Tuple | Op::GetTupleElement(_) => None,
        Op::Fusion(fusion) => {
            Some(format!("{}[{}]", fusion.name(), outline(&instruction.regions[0])))
        }
        ref op => Some(op.name().into()),
    });
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn constants_fold_twins_are_shared_and_dead_code_goes() {
    let graph = optimized(|g| {
        let x = g.input(&[4]);
        g.op(Op::Unary(UnaryOp::Exp), &[x]);
        let two = g.0.scalar(DType::F32, Scalar::Int(2)).unwrap();
        let six = g.with(Multiply, two, 3.0);
        let twins = [(); 2].map(|()| g.binary(Multiply, [x, six], &[]));
        g.binary(Add, twins, &[])
    });
    let expected = "\
fused.0 {
  parameter.0 = f32[4] parameter(0)
  constant.1 = f32[] constant(6.0)
  broadcast.2 = f32[4] broadcast(constant.1), axes={}
  multiply.3 = f32[4] multiply(parameter.0, broadcast.2)
  ROOT add.4 = f32[4] add(multiply.3, multiply.3)
}

ENTRY main {
  parameter.0 = f32[4] parameter(0)
  ROOT fusion.1 = f32[4] fusion(parameter.0), kind=loop, calls={fused.0}
}
";
    assert_eq!(graph.to_string(), expected);
}

#[test]
fn folding_stops_at_large_results() {
    let iota = |count| {
        let shape = ArrayShape::new(DType::F32, &[count]);
        outline(&optimized(|g| g.op(Op::Iota { shape, axis: 0 }, &[])))
    };
    assert_eq!(iota(1024), "");
    assert_eq!(iota(1025), "loop[iota convert]");
}

#[test]
fn only_rewrites_that_keep_every_bit_are_made() {
    for (op, constant, expected) in [
        (Multiply, 1.0, ""),
        (Add, -0.0, ""),
        (Subtract, 0.0, ""),
        (Add, 0.0, "loop[add]"),
        (Multiply, 0.0, "loop[multiply]"),
        (Divide, 3.0, "loop[divide]"),
        (Power, 3.0, "loop[multiply multiply]"),
        (Power, 0.5, "loop[power]"),
    ] {
        let graph = optimized(|g| {
            let x = g.input(&[4]);
            g.with(op, x, constant)
        });
        assert_eq!(outline(&graph), expected, "{op:?} {constant}");
    }
}

#[test]
fn a_softmax_is_one_row_fusion_unless_its_rows_are_too_long() {
    let softmax = |row| {
        outline(&optimized(|g| {
            let x = g.input(&[8, row]);
            g.softmax(x)
        }))
    };
    assert_eq!(softmax(1000), "row[reduce subtract exp reduce divide]");
    assert_eq!(softmax(100_000), "column[reduce] column[subtract exp reduce] loop[divide]");
}

#[test]
fn a_product_takes_in_its_transposes_and_its_epilogue() {
    let graph = optimized(|g| {
        let (x, weights, bias) = (g.input(&[700, 8]), g.input(&[900, 700]), g.input(&[900]));
        let transposed = [x, weights].map(|x| g.op(Op::Transpose([1, 0][..].into()), &[x]));
        let product = g.dot(&transposed);
        let biased = g.binary(Add, [product, bias], &[1]);
        g.with(Max, biased, 0.0)
    });
    assert_eq!(outline(&graph), "loop[transpose transpose dot add max]");
}

#[test]
fn a_small_product_takes_in_a_softmax_too() {
    let graph = optimized(|g| {
        let operands = [g.input(&[128, 32]), g.input(&[32, 128])];
        let scores = g.dot(&operands);
        g.softmax(scores)
    });
    assert_eq!(outline(&graph), "row[dot reduce subtract exp reduce divide]");
}

#[test]
fn a_value_needed_later_is_a_second_result() {
    let graph = optimized(|g| {
        let x = g.input(&[50, 60]);
        let first = g.with(Add, x, 1.0);
        let second = g.with(Multiply, first, 2.0);
        g.op(Op::Tuple, &[first, second])
    });
    assert_eq!(outline(&graph), "loop[add multiply]");
}

#[test]
fn a_value_read_in_another_order_is_computed_first() {
    let graph = optimized(|g| {
        let x = g.input(&[50, 50]);
        let shifted = g.with(Add, x, 1.0);
        let transposed = g.op(Op::Transpose([1, 0][..].into()), &[shifted]);
        g.binary(Multiply, [shifted, transposed], &[])
    });
    assert_eq!(outline(&graph), "loop[add] loop[transpose multiply]");
}

#[test]
fn a_short_counted_loop_is_unrolled_and_fused() {
    let squared = |turns: i128| {
        outline(&optimized(|g| {
            let initial = [g.0.scalar(DType::S32, Scalar::Int(0)).unwrap(), g.input(&[50])];
            let initial = g.op(Op::Tuple, &initial);
            let region = |is_body: bool| {
                let mut r = Graph(Builder::new("region"), 0);
                let state = r.0.parameter(0, g.0[initial].shape.clone()).unwrap();
                let [turn, x] = [0, 1].map(|index| r.op(Op::GetTupleElement(index), &[state]));
                let [one, limit] =
                    [1, turns].map(|n| r.0.scalar(DType::S32, Scalar::Int(n)).unwrap());
                let next = [r.binary(Add, [turn, one], &[]), r.binary(Multiply, [x, x], &[])];
                let root = if is_body {
                    r.op(Op::Tuple, &next)
                } else {
                    r.binary(Less, [turn, limit], &[])
                };
                r.0.build(root).unwrap().into()
            };
            let regions = vec![region(false), region(true)];
            g.0.add_with_regions(Op::While, &[initial], regions).unwrap()
        }))
    };
    assert_eq!(squared(0), "");
    assert_eq!(squared(3), "loop[multiply multiply multiply]");
    assert_eq!(squared(9), "while");
}

#[test]
fn a_product_computes_only_the_rows_that_are_used() {
    let sliced = |is_shared: bool| {
        outline(&optimized(|g| {
            let operands = [g.input(&[20, 30]), g.input(&[30, 40])];
            let product = g.dot(&operands);
            let [starts, limits, strides] = [[19, 0], [20, 40], [1, 1]].map(|x| x[..].into());
            let last = g.op(Op::Slice { starts, limits, strides }, &[product]);
            if is_shared { g.op(Op::Tuple, &[last, product]) } else { last }
        }))
    };
    assert_eq!(sliced(false), "loop[reshape slice reshape dot] reshape");
    assert_eq!(sliced(true), "loop[dot] loop[slice]");
}
