//! Precompiled loops over memory, and the scratch memory that every kernel uses. They
//! take bytes, layouts and names from the op table, and know nothing of graphs.
//!
//! Only the innermost loop over a slice is generic. No result depends on the thread count.

pub mod combine;
pub mod loan;
pub mod movement;
pub mod number;
pub mod peaks;
pub mod pool;
pub mod sort;
mod streaming;
pub mod workspace;

pub use rexla_simd as simd;
pub use rexla_simd::with_simd;
