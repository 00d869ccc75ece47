//! Each folder here is a stage of the compiler. What that stage makes of each `.hlo` file must be
//! the `.expected` beside it. `make expectations` rewrites those.

use rexla_formats::Source;
use rexla_hlo::Computation;
use rexla_passes::PASSES;
use rexla_runtime::{Detail, explain};
use rexla_vector::Target;
use std::fs;
use std::path::Path;

fn check(stage: &str, output: impl Fn(Computation) -> String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests").join(stage);
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let inputs = Vec::from_iter(files.filter(|path| path.extension().unwrap() == "hlo"));
    assert!(!inputs.is_empty(), "{stage} has no tests");
    for path in inputs {
        let text = fs::read(&path).unwrap();
        let graph = Source::read(&text).and_then(|source| source.computation(None));
        let got = output(graph.unwrap_or_else(|error| panic!("{path:?}: {error}")));
        let expectation = path.with_extension("expected");
        if std::env::var_os("REXLA_REWRITE_EXPECTATIONS").is_some() {
            fs::write(&expectation, &got).unwrap();
        }
        assert!(got == fs::read_to_string(&expectation).unwrap(), "{path:?} now gives\n{got}");
    }
}

#[test]
fn passes() {
    for (number, (name, _)) in PASSES.iter().enumerate() {
        check(name, |graph| rexla_passes::apply(&PASSES[..=number], &graph).unwrap().to_string());
    }
}

#[test]
fn refusals() {
    check("refusals", |graph| rexla_passes::refusals(&graph).unwrap().join("\n") + "\n");
}

#[test]
fn nests() {
    check("nest", |graph| explain(&graph, Detail::Nest, Target::Avx2).unwrap());
}

#[test]
fn vector_ir() {
    check("vector_ir", |graph| {
        let text = explain(&graph, Detail::VectorIr, Target::Avx2).unwrap();
        // A matmul's strategy depends on the host.
        text.split_inclusive('\n').filter(|line| !line.starts_with("matmul: ")).collect()
    });
}

#[test]
fn machine_code() {
    check("machine_code", |graph| {
        let listing = |&target| explain(&graph, Detail::MachineCode, target).unwrap();
        Target::ALL[1..].iter().map(|target| format!("{target:?}: {}\n", listing(target))).collect()
    });
}
