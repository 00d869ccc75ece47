//! The loop compiler: from a fusion to a kernel.
//!
//! A [`Trace`] finds the index map of every read. Those make a [`Nest`]: axes, a scalar body, and
//! where each result goes. One cost model picks its [`Schedule`], `emit` writes that in the vector
//! IR, and a [`LoopKernel`] shares the outer loops among threads.

mod affine;
mod emit;
mod nest;
mod reduction;
mod run;
mod schedule;
mod trace;

pub use emit::{Base, Held, inline};
pub use nest::Nest;
pub use reduction::{Order, ReductionShape, parts_of_a_scatter};
pub use run::{Bound, LoopKernel, Worker};
pub use schedule::Schedule;
pub use trace::{Refusal, Role, Trace, is_fusible};
