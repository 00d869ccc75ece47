//! Writes a scheduled nest in the vector IR.
//!
//! Each store opens the loops that it needs, outermost first. As soon as the axes that a reduction
//! keeps are all open, it runs, in loops of its own. Everything else is written where it is first
//! needed, and the IR's builder hoists it as far as it can go.

mod checkpoints;
mod emitter;
mod loops;
mod reducers;
mod reductions;
mod scatters;
mod stores;
mod values;

pub use checkpoints::CHECKPOINT;
pub use emitter::{Base, Held, Stretch};
pub use stores::{inline, program};
