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

pub type Pass = fn(&Computation) -> Result<Computation>;

/// In order. Each relies on those before it.
pub const PASSES: [(&str, Pass); 8] = [
    ("canonicalize", canonical::run),
    ("simplify", simplify::run),
    ("uses", uses::run),
    ("pack", packed::run),
    ("repeats", repeats::run),
    ("hoist", hoist::run),
    ("slices", slices::run),
    ("fuse", fuse::run),
];

/// Runs every pass. With debug assertions on, verifies the graph after each.
pub fn optimize(computation: &Computation) -> Result<Computation> {
    let run = |(name, pass): (&str, Pass), before: &Computation| {
        let after = pass(before)?;
        if cfg!(debug_assertions) {
            assert_eq!(rexla_hlo::verify(&after), Ok(()), "{name} broke the graph");
            let same_signature = after.result_shape() == before.result_shape()
                && after.parameter_shapes().eq(before.parameter_shapes());
            assert!(same_signature, "{name} changed the signature");
        }
        Ok(after)
    };
    let [first, rest @ ..] = PASSES;
    rest.into_iter().try_fold(run(first, computation)?, |graph, pass| run(pass, &graph))
}

/// A line for each op that stays out of a fusion that reads it, with the reason.
pub fn refusals(computation: &Computation) -> Result<Vec<String>> {
    let [(_, first), middle @ .., _fuse] = PASSES;
    let unfused =
        middle.into_iter().try_fold(first(computation)?, |graph, (_, pass)| pass(&graph))?;
    Ok(fuse::refusals(&unfused))
}
