//! The arrays that ops take and give.

use ndarray::{ArrayD, IxDyn};
use rexla_tensor::Scalar;

pub type Array = ArrayD<Scalar>;

pub fn at(rank: usize, position: impl Fn(usize) -> usize) -> IxDyn {
    IxDyn(&(0..rank).map(position).collect::<Vec<_>>())
}
