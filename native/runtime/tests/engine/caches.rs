//! Caches of keys and values, whose heads take turns in memory and may each serve a group of queries.

use crate::harness::Case;
use crate::matmuls::{batched, explained, integers};
use fastrand::Rng;
use rexla_compose::{Value, compose};
use rexla_hlo::{BinaryOp, DotAxes, Id, Op};
use rexla_scheduler::set_threads;
use rexla_tensor::DType::*;
use rexla_tensor::{ArrayShape, Scalar};

#[derive(Clone, Copy, Debug)]
struct Sizes {
    sequences: usize,
    positions: usize,
    heads: usize,
    group: usize,
    queries: usize,
    width: usize,
    /// Heads that are stored too, but not read.
    others: usize,
}

/// The cache as keys, and as values.
fn both_ways(
    case: &mut Case,
    sizes: Sizes,
    mut argument: impl FnMut(&mut Case, &[usize]) -> Id,
) -> [Id; 2] {
    let Sizes { sequences, positions, heads, group, queries, width, others } = sizes;
    let cache = argument(case, &[sequences, positions, others + heads, width]);
    [(width, 3), (positions, 1)].map(|(terms, summed)| {
        let rows = argument(case, &[sequences, heads * group, queries, terms]);
        let product = compose(&mut case.builder, "attend", &[rows, cache], |draft, x| {
            let spread = [sequences, positions, heads, group, width];
            let cache = x[1].slice_along(2, others, heads).broadcast(&spread, &[0, 1, 2, 4]);
            let [lhs_batch, rhs_batch] = [[0, 1], [0, 2]].map(|axes| axes[..].into());
            let [lhs_contracting, rhs_contracting] = [3, summed].map(|axis| [axis][..].into());
            let axes = DotAxes { lhs_batch, lhs_contracting, rhs_batch, rhs_contracting };
            let cache = cache.reshape(&[sequences, positions, heads * group, width]);
            draft.add(Op::Dot(Box::new(axes)), &[x[0], cache])
        });
        product.unwrap()
    })
}

#[test]
fn few_queries_read_a_cache_in_its_own_order() {
    set_threads(3).unwrap();
    let mut interleaved = 0;
    for seed in 0..48 {
        let (mut rng, mut case) = (Rng::with_seed(seed), Case::new());
        let dtype = [F32, F32, BF16, F16, F32, F64][seed as usize % 6];
        let mut choice = |sizes: &[usize]| *rng.choice(sizes).unwrap();
        let sizes = Sizes {
            sequences: choice(&[1, 1, 2]),
            positions: choice(&[5, 36, 70, 130]) + choice(&[0, 1, 2, 3]),
            heads: choice(&[1, 2, 3, 3]),
            group: choice(&[1, 2, 3, 4, 5]),
            queries: choice(&[1, 1, 1, 2]),
            width: choice(&[16, 20, 40, 64]),
            others: choice(&[0, 0, 0, 1]),
        };
        let results = both_ways(&mut case, sizes, |case, dims| integers(case, dtype, dims));
        let is_interleaved = |&&own: &&Id| explained(&case, own).contains("interleaved heads");
        interleaved += results.iter().filter(is_interleaved).count();
        case.check(&results, &format!("{dtype}, {sizes:?}"));
    }
    // Not every host widens narrow caches in registers.
    let fewest = if rexla_matmul::widens(BF16) && rexla_matmul::widens(F16) { 24 } else { 16 };
    assert!(interleaved >= fewest, "{interleaved}");
}

const LONG: Sizes =
    Sizes { sequences: 2, positions: 301, heads: 3, group: 3, queries: 1, width: 32, others: 0 };

#[test]
fn a_group_of_heads_is_the_rows_of_one_matmul() {
    let mut case = Case::new();
    let [keys, values] = both_ways(&mut case, LONG, |case, dims| integers(case, F32, dims));
    assert!(explained(&case, keys).contains("6 of f32[3,32] by f32[32,301]; 3 interleaved heads"));
    assert!(explained(&case, values).contains("6 of f32[3,301] by f32[301,32]; 3 interleaved"));
    case.check(&[keys, values], "");
}

#[test]
fn a_cache_that_no_microkernel_reads_is_summed_by_a_loop_nest() {
    for (dtype, width) in [(F64, 32), (F32, 20)] {
        let (mut case, sizes) = (Case::new(), Sizes { group: 1, width, ..LONG });
        let results = both_ways(&mut case, sizes, |case, dims| integers(case, dtype, dims));
        for result in results {
            let text = explained(&case, result);
            assert!(text.contains("nest (") && !text.contains("matmul:"), "{text}");
        }
        case.check(&results, &format!("{dtype}"));
    }
}

#[test]
fn a_part_of_many_positions_takes_several_blocks() {
    let sizes = Sizes { sequences: 17, heads: 2, group: 2, width: 16, ..LONG };
    let mut case = Case::new();
    let [_, values] = both_ways(&mut case, sizes, |case, dims| integers(case, F32, dims));
    assert!(explained(&case, values).contains("interleaved heads; 1 parts"));
    case.check(&[values], "");
}

#[test]
fn threads_share_the_heads_of_a_cache_too_short_to_cut() {
    set_threads(3).unwrap();
    let sizes = Sizes { sequences: 1, positions: 75, heads: 7, group: 4, width: 256, ..LONG };
    let mut case = Case::new();
    let [_, values] = both_ways(&mut case, sizes, |case, dims| integers(case, F32, dims));
    assert!(explained(&case, values).contains("7 interleaved heads; 1 parts"));
    case.check(&[values], "");
}

#[test]
fn an_infinite_last_position_is_added_once() {
    let mut case = Case::new();
    let results = both_ways(&mut case, Sizes { group: 1, ..LONG }, |case, dims| {
        let is_last = |at: usize| dims[1] == LONG.positions && at / 96 % dims[1] == dims[1] - 1;
        let value = |at| Scalar::Float(if is_last(at) { f64::INFINITY } else { 1.0 });
        case.argument(ArrayShape::new(F32, dims), (0..).map(value))
    });
    case.check(&results, "");
}

#[test]
fn no_bit_of_attending_depends_on_the_threads() {
    let (mut case, sizes) = (Case::new(), Sizes { positions: 1003, ..LONG });
    let results = both_ways(&mut case, sizes, |case, dims| case.fractions(F32, dims));
    case.check_on_threads(&results, &[1, 2, 7]);
}

/// Matrices that repeat in turn, and not each in a row, are not a group.
#[test]
fn only_neighbours_with_the_same_matrix_are_joined() {
    for (axes, rows) in [([0, 2, 3], 4), ([1, 2, 3], 2)] {
        let mut case = Case::new();
        let arguments = [[4, 2, 40], [2, 40, 50]].map(|dims| integers(&mut case, F32, &dims));
        let result = compose(&mut case.builder, "repeated", &arguments, |_, x| {
            batched(x[0], x[1].broadcast(&[2, 2, 40, 50], &axes).reshape(&[4, 40, 50]))
        });
        let result = result.unwrap();
        assert!(explained(&case, result).contains(&format!("of f32[{rows},40]")));
        case.check(&[result], &format!("{axes:?}"));
    }
}

/// Only writes that all repeat alike leave the cache small.
#[test]
fn a_cache_of_repeated_heads_is_kept_once() {
    for (later_heads, is_small) in [(2, true), (3, false), (6, false)] {
        let mut case = Case::new();
        let arguments =
            [[4, 2, 16], [1, later_heads, 16]].map(|dims| integers(&mut case, F32, &dims));
        let result = compose(&mut case.builder, "steps", &arguments, |draft, x| {
            fn written<'a>(cache: Value<'a>, keys: Value<'a>, at: Value<'a>) -> Value<'a> {
                let [length, heads] = [0, 1].map(|axis| keys.size(axis));
                let spread = keys.broadcast(&[length, heads, 6 / heads, 16], &[0, 1, 3]);
                cache.with_slice_at(0, at, spread.reshape(&[length, 6, 16]))
            }
            let cache = written(draft.zeros(F32, &[900, 6, 16]), x[0], draft.index(1));
            let end = draft.count(9, &[cache, x[1]], |at, state| {
                vec![written(state[0], state[1], at * 2), state[1] + 1]
            });
            end[0].reduce(BinaryOp::Add, &[2])
        });
        let result = result.unwrap();
        let text = explained(&case, result);
        assert_eq!(!text.contains("= f32[900,6,16]"), is_small, "{text}");
        case.check(&[result], &format!("{later_heads}"));
    }
}
