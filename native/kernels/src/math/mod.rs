//! Elementary functions written without branches or tables, so that a loop over them
//! vectorises. The vector body and the tail run this same code, and give the same bits.
//!
//! Each function states its error bound in units in the last place (ULP), which
//! `tests/accuracy.rs` checks. Polynomials are minimax fits, lowest power first.

mod error_function;
mod exponential;
mod formula;
mod logarithm;
mod real;
mod trigonometric;

pub use error_function::{erf, erf_inv, erf_inv_f32};
pub use exponential::{exp, expm1, sigmoid, tanh};
pub use formula::Formula;
pub use logarithm::{log, log1p};
pub use real::Real;
pub use trigonometric::{cos, is_small_angle, sin};
