//! Ops that are spelled out in simpler ones, and the notation that they are written in.
//!
//! A [`Draft`] is a builder that keeps its first error, so that [`Value`]s combine like numbers:
//! `(x * x + 1).sqrt()`. Front ends use the ops here for what the graph has no instruction for,
//! and exports for what StableHLO has none for.

mod bits;
mod control;
mod draft;
mod elementary;
mod elementwise;
mod fourier;
mod householder;
mod iterations;
mod matrices;
mod movement;
mod reductions;
mod scans;
mod special;

pub use draft::{Draft, Value, compose};
pub use elementwise::Operand;
pub use fourier::Transform;
pub use householder::Reflection;
pub use matrices::{Transposition, Triangle};
pub use reductions::{Sliding, combiner};
