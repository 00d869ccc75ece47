//! Which comparators and reducers reach a kernel. The values are checked in the runtime's tests.

use rexla_compose::{Draft, Value};
use rexla_hlo::{Computation, Op, Region, UnaryOp};
use rexla_tensor::{DType, Shape};
use std::sync::Arc;

type Function = for<'a> fn(&[Value<'a>]) -> Value<'a>;

fn function(types: &[DType], write: Function) -> Region {
    let parameters = types.iter().map(|&dtype| Shape::array(dtype, &[]));
    Arc::new(Draft::computation("function", parameters, |_, values| write(values)).unwrap())
}

/// The sorts, searches and control flow that remain of a function of an `f32[3,100]`.
fn kernels(write: impl for<'a> FnOnce(Value<'a>) -> Value<'a>) -> String {
    fn collect(graph: &Computation, names: &mut Vec<&str>) {
        for (_, instruction) in graph.instructions() {
            let name = instruction.op.name();
            let listed = ["sort", "argsort", "argmax", "argmin", "while", "conditional"];
            names.extend(listed.contains(&name).then_some(name));
            instruction.regions.iter().for_each(|region| collect(region, names));
        }
    }
    let graph =
        Draft::computation("main", [Shape::array(DType::F32, &[3, 100])], |_, x| write(x[0]));
    let mut names = Vec::new();
    collect(&rexla_passes::optimize(&graph.unwrap()).unwrap(), &mut names);
    names.join(" ")
}

/// As JAX compares: in total order, once all zeros and all NaNs are made alike.
fn standard_key(x: Value) -> Value {
    x.unless(x.equal(0), 0).unless(x.not_equal(x), f64::NAN).unary(UnaryOp::OrderKey)
}

#[test]
fn comparators_are_recognised_by_what_they_do() {
    let cases: [(Function, &str); 7] = [
        (|x| x[0].less(x[1]), "sort"),
        (|x| x[1].less(x[0]), "sort"),
        (|x| standard_key(x[0]).less(standard_key(x[1])), "sort"),
        (|x| x[0].unary(UnaryOp::OrderKey).greater(x[1].unary(UnaryOp::OrderKey)), "argsort"),
        (|x| x[0].less(x[1]) | x[0].is_nan() & !x[1].is_nan(), "while"),
        (|x| x[0].max(0).less(x[1].max(0)), "while"),
        (|x| x[0].min(5).less(x[1].min(5)), "while"),
    ];
    for (number, (comparator, expected)) in cases.into_iter().enumerate() {
        let regions = vec![function(&[DType::F32; 2], comparator)];
        let found = kernels(|x| x.draft.add_with_regions(Op::SortBy(1), &[x], regions));
        assert_eq!(found, expected, "comparator {number}");
    }
}

fn choose<'a>(x: &[Value<'a>], keeps: Value<'a>) -> Value<'a> {
    keeps.draft.tuple(&[keeps.select(x[0], x[2]), keeps.select(x[1], x[3])])
}

#[test]
fn searches_are_recognised_and_a_nan_that_matters_takes_the_loop() {
    let cases: [(Function, &str); 3] = [
        (
            |x| choose(x, x[0].less(x[2]) | x[0].is_nan() | x[0].equal(x[2]) & x[1].less(x[3])),
            "argmin",
        ),
        (|x| choose(x, x[0].greater_equal(x[2])), "conditional while argmax"),
        (|x| choose(x, x[0].abs().greater(x[2].abs())), "while"),
    ];
    for (number, (step, expected)) in cases.into_iter().enumerate() {
        let step = function(&[DType::F32, DType::S64].repeat(2), step);
        let found = kernels(|x| {
            let operands = [x, x.draft.positions(&x.dims(), 1), x.like(0), x.draft.index(0)];
            x.draft.reduce(&operands, &step, &[1])
        });
        assert_eq!(found, expected, "step {number}");
    }
}

#[test]
fn an_elementwise_map_and_a_short_fold_need_no_loop() {
    let step = function(&[DType::F32; 2], |x| x[0] * 0.5 + x[1]);
    assert_eq!(kernels(|x| x.draft.map(&step, &[x, x])), "");
    assert_eq!(kernels(|x| x.draft.reduce(&[x, x.like(0)], &step, &[0])), "");
    assert_eq!(kernels(|x| x.draft.reduce(&[x, x.like(0)], &step, &[1])), "while");
}
