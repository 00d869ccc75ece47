//! Graphs that one pass or schedule is there for, in random sizes on both sides of its thresholds.

use crate::harness::Case;
use fastrand::Rng;
use rexla_compose::{Draft, Sliding, Value, compose};
use rexla_hlo::{BinaryOp, Id, Op, Padding, ScatterAxes, Sort, UnaryOp, Window};
use rexla_tensor::{ArrayShape, DType, Dims, Scalar, Shape};
use std::sync::Arc;

const TYPES: [DType; 5] = [DType::F32, DType::F64, DType::S32, DType::U8, DType::S16];

/// Checks what `write` makes of arguments of small integers, whose shapes `draw` gives.
fn check(
    seeds: u64,
    draw: impl Fn(&mut Rng, DType) -> Vec<ArrayShape>,
    write: impl for<'a> Fn(&mut Rng, &[Value<'a>]) -> Value<'a>,
) {
    for seed in 0..seeds {
        let (mut case, mut rng) = (Case::new(), Rng::with_seed(seed));
        let shapes = draw(&mut rng, TYPES[seed as usize % TYPES.len()]);
        let argument =
            |shape| case.argument(shape, std::iter::repeat_with(|| Scalar::Int(rng.i128(-3..=9))));
        let arguments: Vec<Id> = shapes.into_iter().map(argument).collect();
        let result = compose(&mut case.builder, "case", &arguments, |_, x| write(&mut rng, x));
        case.check(&[result.unwrap()], &format!("seed {seed}"));
    }
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

#[test]
fn windows_of_any_size_and_padding() {
    let draw = |rng: &mut Rng, dtype| {
        let dims = pick(rng, &[[1, 700], [400, 3], [30, 40], [9, 120]]);
        vec![ArrayShape::new(dtype, &dims.map(|size| rng.usize(size / 2..=size).max(1)))]
    };
    check(300, draw, |rng, x| {
        let dims = x[0].dims();
        let dilations: Dims = dims.iter().map(|_| pick(rng, &[1, 1, 1, 2])).collect();
        let size = |(all, dilation): (&usize, &usize)| {
            let most = pick(rng, &[3, 10, 150]).min(all / dilation).max(1);
            rng.usize(most.div_ceil(2)..=most)
        };
        let sizes: Dims = dims.iter().zip(&dilations).map(size).collect();
        let strides = sizes.iter().map(|&size| pick(rng, &[1, 1, 2, size])).collect();
        let edges = |&size: &usize| (rng.isize(0..size as isize), rng.isize(0..size as isize), 0);
        let padding = sizes.iter().map(edges).map(Padding::from).collect();
        let sliding = Sliding { window: Window { sizes, strides, dilations }, padding };
        x[0].windows(&sliding, x[0].like(1))
            .reduce(pick(rng, &[BinaryOp::Add, BinaryOp::Max]), &[0, 1])
    });
}

#[test]
fn slices_of_what_is_costly() {
    let draw =
        |_: &mut Rng, dtype| [[24, 12], [12, 36]].map(|dims| ArrayShape::new(dtype, &dims)).into();
    check(600, draw, |rng, x| {
        let mut y = x[0].dot(x[1]);
        for _ in 0..rng.usize(..4) {
            let (axis, last) = (rng.usize(..y.rank()), y.rank() - 1);
            y = match rng.usize(..7) {
                0 => y.swap_axes(axis, last),
                1 => y.reshape(pick(rng, &[&[4, 6, 36][..], &[24, 4, 9], &[72, 12], &[864]])),
                2 => y - y.reduce_keeping(BinaryOp::Max, axis),
                3 => y.apply(Op::Scan { combiner: BinaryOp::Max, axis }),
                4 => y.apply(Op::Sort(Sort {
                    axis,
                    descending: true,
                    keep: y.size(axis),
                    positions: false,
                })),
                _ => y + y,
            };
        }
        let range = |&size: &usize| match rng.usize(..4) {
            0 => (size - 1, size, 1),
            1 => (0, rng.usize(1..=size), 1),
            2 => (rng.usize(..size), size, pick(rng, &[1, 2, 6, 12])),
            _ => (0, size, 1),
        };
        let (starts, limits, strides) = y.dims().iter().map(range).collect();
        y.apply(Op::Slice { starts, limits, strides })
    });
}

#[test]
fn transposes_among_other_ops() {
    let draw = |rng: &mut Rng, dtype| {
        vec![ArrayShape::new(dtype, &[rng.usize(100..300), rng.usize(1..4), rng.usize(40..200)])]
    };
    check(15, draw, |rng, x| x[0].transpose(pick(rng, &[[2, 1, 0], [1, 2, 0], [2, 0, 1]])) + 1);
}

#[test]
fn all_pairs_of_short_rows() {
    let draw = |rng: &mut Rng, dtype| {
        let width = rng.usize(2..=9);
        vec![ArrayShape::new(dtype, &[rng.usize(20..70), width])]
    };
    check(40, draw, |_, x| {
        let dims = [x[0].size(0), x[0].size(0), x[0].size(1)];
        (x[0].broadcast(&dims, &[0, 2]) * x[0].broadcast(&dims, &[1, 2]))
            .reduce(BinaryOp::Add, &[2])
    });
}

#[test]
fn scatters_whose_updates_meet_keep_their_order() {
    let draw = |rng: &mut Rng, dtype| {
        let (count, window) = (rng.usize(1..400), rng.usize(1..4));
        let types =
            [(dtype, [8, 3]), (DType::S32, [count, rng.usize(1..=2)]), (dtype, [count, window])];
        types.map(|(dtype, dims)| ArrayShape::new(dtype, &dims)).into()
    };
    check(200, draw, |rng, x| {
        let axes = Box::new(ScatterAxes {
            index_vector_dim: 1,
            update_window_dims: [1][..].into(),
            inserted_window_dims: [0][..].into(),
            scatter_dims_to_operand_dims: (0..x[1].size(1)).collect(),
        });
        let combiner = pick(rng, &[None, None, Some(BinaryOp::Add), Some(BinaryOp::Min)]);
        let indices = x[1].less(0).select(x[1] + 2, x[1] - 1);
        x[0].draft.add(Op::Scatter { axes, combiner }, &[x[0], indices, x[2] * x[2] + 1])
    });
}

#[test]
fn sorts_by_several_keys_and_by_anything_else() {
    let draw = |rng: &mut Rng, dtype| {
        let dims = [pick(rng, &[1, 1, 5]), rng.usize(1..90)];
        [dtype, DType::F32, DType::S64].map(|dtype| ArrayShape::new(dtype, &dims)).into()
    };
    check(100, draw, |rng, x| {
        let scalars = x.iter().flat_map(|x| [(); 2].map(|()| Shape::array(x.dtype(), &[])));
        let comparator = Draft::computation("before", scalars, |_, v| {
            let mut keys: Vec<&[Value]> = v.chunks(2).collect();
            if rng.bool() {
                rng.shuffle(&mut keys);
            }
            keys.truncate(rng.usize(1..=3));
            keys.iter().rev().fold(v[0].less(v[0]), |later, pair| {
                let form = rng.usize(..8);
                let [a, b] =
                    [pair[0], pair[1]].map(|x| if form == 0 { x.unary(UnaryOp::Abs) } else { x });
                a.binary(pick(rng, &[BinaryOp::Less, BinaryOp::Greater]), b) | a.equal(b) & later
            })
        });
        x[0].draft.add_with_regions(Op::SortBy(1), x, vec![Arc::new(comparator.unwrap())])
    });
}

#[test]
fn invariants_of_nested_loops() {
    let draw = |rng: &mut Rng, dtype| vec![ArrayShape::new(dtype, &[rng.usize(1..40)]); 2];
    check(20, draw, |rng, x| {
        let iterations = pick(rng, &[9, 10]);
        let end = x[0].draft.count(iterations, x, |_, outer| {
            let inner =
                outer[0].draft.count(iterations, &[outer[0], outer[0], outer[1]], |_, state| {
                    let (of_neither, of_outer) =
                        ((state[2] * state[2]).reduce(BinaryOp::Max, &[0]), state[1] + 3);
                    vec![of_outer - state[0].min(of_neither), state[1], state[2]]
                });
            vec![inner[0], outer[1]]
        });
        end[0]
    });
}
