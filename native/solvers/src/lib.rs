//! faer and rustfft behind functions on bytes, each for one matrix or run of rows, on one thread.
//!
//! They take minutes to instantiate, so they have a crate that seldom needs building again. Both
//! abort when memory runs out: callers see first that there is enough.

mod check;
mod factor;
mod fourier;
mod layout;

pub use factor::factor;
pub use fourier::{FourierPlan, Transform};

use bytemuck::Pod;
use faer::traits::{ComplexField, RealField};
use num_complex::{Complex64, ComplexFloat};
use num_traits::Float;

trait Element:
    Pod + ComplexField<Real = Self::Part> + ComplexFloat<Real = Self::Part> + From<Self::Part>
{
    type Part: Pod + RealField + Float;
}

impl Element for f32 {
    type Part = f32;
}

impl Element for f64 {
    type Part = f64;
}

impl Element for Complex64 {
    type Part = f64;
}
