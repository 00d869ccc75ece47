//! A `while` loop over small arrays, as one program with no dispatch and no allocation.
//!
//! Its nests are written one after another inside the loop. Scalars stay in registers, and other
//! intermediates in scratch memory. Each call runs a bounded number of iterations and says whether
//! there may be more, so the run can pause in between.

mod inliner;
mod kernel;

pub use kernel::{WholeLoop, changing_leaves};
