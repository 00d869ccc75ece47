//! faer, rustfft and realfft behind functions on bytes, each for one matrix or run of rows, on one thread.
//!
//! They take minutes to instantiate, so they have a crate that seldom needs building again. They
//! abort when memory runs out: callers see first that there is enough.

mod check;
mod cholesky;
mod factor;
mod fourier;
mod layout;

pub use cholesky::cholesky;
pub use factor::factor_complex;
pub use fourier::{FourierPlan, Transform};

use bytemuck::{Pod, cast_slice};
use faer::traits::{ComplexField, RealField};
use num_complex::{Complex64, ComplexFloat};
use num_traits::Float;

trait Element:
    Pod + ComplexField<Real = Self::Part> + ComplexFloat<Real = Self::Part> + From<Self::Part>
{
    type Part: Pod + RealField + Float;
}

impl Element for f64 {
    type Part = f64;
}

impl Element for Complex64 {
    type Part = f64;
}

fn is_finite<T: Float + Pod>(data: &[u8]) -> bool {
    cast_slice::<_, T>(data).iter().fold(true, |all, &x| all & Float::is_finite(x))
}
