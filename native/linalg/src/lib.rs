//! Matrix products, factorisations and Fourier transforms.
//!
//! A product is cut into blocks of its result, one task each. Every finished stretch of a block
//! goes through a loop nest, the epilogue, while it is still in cache. The order of each sum
//! depends on the shape alone, so the cuts may follow the thread count without changing a bit.

mod blocked;
mod dots;
mod factor;
mod fourier;
mod left;
mod matrices;
mod method;
mod microkernel;
mod plain;
mod product;
mod streamed;

pub use factor::{Factor, TriangularSolve};
pub use fourier::Fourier;
pub use product::Product;
