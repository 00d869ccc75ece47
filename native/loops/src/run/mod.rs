//! Runs a nest's program, a box of its outer axes at a time.

mod bound;
mod boxes;
mod kernel;
mod parts;
mod scatter;
mod worker;

pub use bound::Bound;
pub use kernel::LoopKernel;
pub use worker::Worker;
