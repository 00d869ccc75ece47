//! Groups instructions into fusions, each of which runs as one kernel.
//!
//! Afterwards every elementwise op, reduction, search, scan, iota and dot is inside a fusion.
//! Views are copied into the fusions that read them, where they become strides; the only ones
//! left outside are reshapes of whole buffers, which cost nothing.

mod group;
mod outline;
mod rows;

pub use rows::ReductionShape;

use rexla_hlo::{Computation, Result};

pub fn run(computation: &Computation) -> Result<Computation> {
    outline::outline(computation, &group::Grouping::new(computation))
}
