//! Ops that are decomposed into simpler ones, and the notation that they are written in.
//!
//! A [`Draft`] is a builder that keeps its first error, so that [`Value`]s combine like numbers:
//! `(x * x + 1).sqrt()`. Front ends use the ops here for what the graph has no instruction for,
//! and exports for what StableHLO has none for.

mod bits;
mod condensed;
mod control;
mod draft;
mod eigenvectors;
mod einsum;
mod elementary;
mod elementwise;
mod fourier;
mod householder;
mod iterations;
mod matrices;
mod minifloat;
mod movement;
mod random_bits;
mod reductions;
mod scans;
mod schur;
mod special;
mod unpooling;

pub use draft::{Draft, Value, compose};
pub use elementwise::Operand;
pub use fourier::Transform;
pub use householder::Reflection;
pub use matrices::{Transposition, Triangle};
pub use minifloat::{Minifloat, Specials};
pub use random_bits::Generator;
pub use reductions::{Sliding, combiner};
