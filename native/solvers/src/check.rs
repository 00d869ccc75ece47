//! Checks factors on one vector, which takes a few passes over them (Freivalds's method).

use crate::Element;
use faer::MatRef;
use num_complex::ComplexFloat;
use num_traits::{Float, NumCast};

/// Right factors are off by a few roundings, times the root of their size.
const ROUNDINGS: usize = 64;

/// Whether `a v = u diag(values)`, and the vectors are orthonormal, up to rounding.
pub fn is_svd_of<T: Element>(
    a: MatRef<T>,
    vectors: [MatRef<T>; 2],
    value: impl Fn(usize) -> T,
) -> bool {
    let number = |x: usize| <T::Part as NumCast>::from(x).expect("a float takes any size");
    let (rank, size) = (a.nrows().min(a.ncols()), a.nrows().max(a.ncols()));
    let [u, v] = vectors.map(|all| all.subcols(0, rank));
    let tolerance = <T::Part as Float>::epsilon() * number(ROUNDINGS) * Float::sqrt(number(size));

    let probe: Vec<T> = (1..=rank).map(|k| Float::sin(number(k * k)).into()).collect();
    let scaled: Vec<T> = probe.iter().enumerate().map(|(k, &x)| x * value(k)).collect();
    let is_orthonormal = |own: MatRef<T>| {
        let image = times(own, &probe);
        let back = own.col_iter().map(|column| {
            column
                .iter()
                .zip(&image)
                .fold(T::zero(), |sum, (&x, &y)| sum + ComplexFloat::conj(x) * y)
        });
        is_near(&Vec::from_iter(back), &probe, tolerance)
    };
    is_near(&times(a, &times(v, &probe)), &times(u, &scaled), tolerance * value(0).re())
        && is_orthonormal(u)
        && is_orthonormal(v)
}

fn times<T: Element>(matrix: MatRef<T>, vector: &[T]) -> Vec<T> {
    let mut result = vec![T::zero(); matrix.nrows()];
    for (column, &factor) in matrix.col_iter().zip(vector) {
        result.iter_mut().zip(column.iter()).for_each(|(sum, &x)| *sum += x * factor);
    }
    result
}

fn is_near<T: Element>(a: &[T], b: &[T], tolerance: T::Part) -> bool {
    a.iter().zip(b).all(|(&a, &b)| ComplexFloat::abs(a - b) <= tolerance)
}
