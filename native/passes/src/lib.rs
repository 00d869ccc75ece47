//! Rewrites a graph as written into the graph that runs.
//!
//! No pass may change a bit of an elementwise result. Each builds a new computation, and building
//! drops dead code.

mod canonical;
mod checks;
mod expand;
mod fuse;
mod hoist;
mod packed;
mod repeats;
mod rewrite;
mod simplify;
mod slices;
mod uses;

pub use canonical::winograd_images;
pub use checks::with_checks;
pub use fuse::Operand as MatmulOperand;

use rexla_hlo::{Computation, Result};
use std::borrow::Cow;

/// It may give nothing if it would change nothing.
pub type Pass = fn(&Computation) -> Result<Option<Computation>>;

/// In order. Each relies on those before it.
pub const PASSES: [(&str, Pass); 8] = [
    ("canonicalize", |graph| canonical::run(graph).map(Some)),
    ("simplify", |graph| simplify::run(graph).map(Some)),
    ("uses", uses::run),
    ("pack", packed::run),
    ("repeats", repeats::run),
    ("hoist", hoist::run),
    ("slices", slices::run),
    ("fuse", |graph| fuse::run(graph).map(Some)),
];

/// Runs every pass.
pub fn optimize(computation: &Computation) -> Result<Computation> {
    apply(&PASSES, computation)
}

/// With debug assertions on, verifies the graph after each pass.
pub fn apply(passes: &[(&str, Pass)], computation: &Computation) -> Result<Computation> {
    let mut graph = Cow::Borrowed(computation);
    for (name, pass) in passes {
        let Some(after) = pass(&graph)? else { continue };
        if cfg!(debug_assertions) {
            assert_eq!(rexla_hlo::verify(&after), Ok(()), "{name} broke the graph");
            let same_signature = after.result_shape() == graph.result_shape()
                && after.parameter_shapes().eq(graph.parameter_shapes());
            assert!(same_signature, "{name} changed the signature");
        }
        graph = Cow::Owned(after);
    }
    Ok(graph.into_owned())
}

/// A line for each op that stays out of a fusion that reads it, with the reason.
pub fn refusals(computation: &Computation) -> Result<Vec<String>> {
    let [earlier @ .., _fuse] = PASSES;
    Ok(fuse::refusals(&apply(&earlier, computation)?))
}
