//! Batches of factorisations, triangular solves and Fourier transforms, shared among threads.

mod basis;
mod bidiagonal;
mod butterflies;
mod cholesky;
mod eigenvalues;
mod elements;
mod factor;
mod field;
mod fourier;
mod householder;
mod library;
mod lu;
mod orthogonal;
mod rotations;
mod secular;
mod singular_values;
mod stockham;
mod substitution;
mod triangular;
mod tridiagonal;

pub use factor::{Factor, TriangularSolve};
pub use fourier::Fourier;
