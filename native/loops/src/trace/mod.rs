//! Follows a fusion from its results back to its inputs, and finds the index map of every read.
//!
//! The fusion pass offers a [`Trace`] one instruction after another, last first, and keeps those
//! that it takes. Lowering offers it the same ones again, from the fusion's body. So what was
//! accepted can always be built.

mod demands;
mod movement;
mod position;
mod reducing;
mod refusal;
mod space;
mod tracer;
mod visit;

pub use demands::{Demand, ReductionLoops, Source};
pub use movement::is_fusible;
pub use refusal::Refusal;
pub use space::Space;
pub use tracer::Trace;
pub use visit::Role;
