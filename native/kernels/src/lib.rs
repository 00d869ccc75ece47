//! Loops over memory. They take bytes, layouts and names from the op table, and know nothing
//! of graphs.
//!
//! Only the innermost loop over a slice is generic, and it is reached by function pointer.
//! Kernels exist for [native](rexla_tensor::DType::native) types; narrower ones are only moved
//! and converted. No result depends on the thread count or on where in a tile an element falls.

pub mod cancellation;
pub mod combine;
pub mod loan;
pub mod machine_code;
pub mod map;
pub mod math;
pub mod movement;
pub mod number;
pub mod parallel;
pub mod peaks;
pub mod simd;
pub mod sort;
mod streaming;
mod sums;
pub mod tile;
pub mod workspace;

pub use rexla_simd::with_simd;
