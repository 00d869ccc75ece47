//! The property: a random graph gives the reference's bits once optimised.

use crate::generator::Generator;
use crate::harness::{compare, run, same_bits, try_run};
use rexla_hlo::{BinaryOp, Check, Computation, Op, UnaryOp};
use rexla_runtime::{Executable, RunError};
use std::collections::BTreeSet;
use std::sync::Arc;

/// `REXLA_SEEDS=5000..100000` searches further, or repeats a failure.
pub fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("REXLA_SEEDS").unwrap_or("0..3000".into());
    let (start, end) = range.split_once("..").expect("REXLA_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

pub fn generate(seed: u64) -> (Generator, Vec<rexla_hlo::Id>) {
    let mut generator = Generator::new(seed);
    let results = generator.grow(2 + seed as usize % 24);
    (generator, results)
}

#[test]
fn optimised_graphs_match_the_reference() {
    for seed in seeds() {
        let (generator, results) = generate(seed);
        let check = || generator.case.check(&results, &format!("seed {seed}"));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}

#[test]
fn checks_either_fail_or_change_nothing() {
    let (mut passed, mut failed) = (0, BTreeSet::new());
    for seed in seeds().step_by(3) {
        let (generator, results) = generate(seed);
        let (graph, arguments) = generator.case.finish(&results);
        let checked = rexla_passes::with_checks(&graph, &[Check::Nan, Check::Bounds]).unwrap();
        match try_run(&Arc::new(Executable::compile(&checked).unwrap()), &arguments) {
            Err(RunError::Check(failure)) => drop(failed.insert(failure.assertion.op)),
            _ => {
                compare(&checked, &graph, &arguments, &format!("seed {seed}"), same_bits);
                passed += 1;
            }
        }
    }
    assert!(passed > failed.len() && failed.contains("gather") && failed.contains("log"));
}

fn ops(graph: &Computation, found: &mut BTreeSet<&str>) {
    for (_, instruction) in graph.instructions() {
        found.insert(instruction.op.name());
        instruction.regions.iter().for_each(|region| ops(region, found));
    }
}

#[test]
fn random_graphs_reach_every_op() {
    let mut found = BTreeSet::new();
    for (generator, results) in (0..3000).map(generate) {
        ops(&generator.case.finish(&results).0, &mut found);
    }
    assert_eq!(missing_ops(&found), [""; 0]);
}

/// Random graphs that hold every op, stored by an earlier build with the results that they gave.
#[test]
fn stored_graphs_of_version_1_give_what_they_gave() {
    let graph = Computation::from_bytes(include_bytes!("graphs_v1.bin")).unwrap();
    let count = graph.result_shape().leaves().len();
    let (results, _) = run(&Arc::new(Executable::compile(&graph).unwrap()), &[]);
    let (now, then) = results[..count].split_at(count / 2);
    for (now, then) in now.iter().zip(then) {
        assert!(
            now.scalars().zip(then.scalars()).all(|(a, b)| same_bits(a, b)),
            "{now:?} is not {then:?}"
        );
    }
}

fn missing_ops(found: &BTreeSet<&str>) -> Vec<&'static str> {
    let others = "parameter constant iota select convert bitcast reshape transpose broadcast slice \
                  reverse windows concatenate pad dynamic_slice dynamic_update_slice gather scatter \
                  reduce argmax argmin scan dot fold scan_with map sort_by scatter_with convolution sort \
                  argsort fft ifft rfft irfft cholesky lu qr eigh svd reflections reflected_identity \
                  triangular_solve rng_uniform rng_normal \
                  after_all infeed outfeed tuple get_tuple_element call while conditional";
    let unary = UnaryOp::ALL.iter().map(|op| op.name());
    let wanted = unary.chain(BinaryOp::ALL.iter().map(|op| op.name())).chain(others.split(' '));
    wanted.filter(|name| !found.contains(name)).collect()
}

fn kernels(graph: &Computation, found: &mut BTreeSet<String>) {
    for (_, instruction) in graph.instructions() {
        if let Op::Fusion(fusion) = instruction.op {
            let members = instruction.regions[0].instructions();
            found.extend(
                members.map(|(_, member)| format!("{} {}", fusion.name(), member.op.name())),
            );
        } else {
            found.insert(instruction.op.name().into());
            instruction.regions.iter().for_each(|region| kernels(region, found));
        }
    }
}

#[test]
fn random_graphs_reach_every_kind_of_kernel() {
    let mut found = BTreeSet::new();
    for seed in 0..3000 {
        let (generator, results) = generate(seed);
        kernels(
            Executable::compile(&generator.case.finish(&results).0).unwrap().computation(),
            &mut found,
        );
    }
    let wanted = "loop iota, loop tuple, loop transpose, loop reduce, loop scan, loop scan_with, loop fold, \
                  loop argmax, loop windows, loop concatenate, loop pad, loop dynamic_slice, loop gather, \
                  loop dynamic_update_slice, loop scatter, matmul dot, matmul reduce, matmul tuple, \
                  pad, sort, argsort, while, conditional";
    let missing: Vec<_> = wanted.split(", ").filter(|kind| !found.contains(*kind)).collect();
    assert_eq!(missing, [""; 0]);
}
