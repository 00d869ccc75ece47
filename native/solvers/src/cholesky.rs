//! The Cholesky factor of one matrix.

use crate::layout::{load, store};
use crate::{Element, is_finite};
use bytemuck::{cast_slice, cast_slice_mut};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, MatMut, MatRef, Par};
use num_complex::{Complex64, ComplexFloat};
use rexla_tensor::DType;

/// Of c128, or of a real matrix that may only be semidefinite, with `n` rows.
pub fn cholesky(dtype: DType, input: &[u8], n: usize, out: &mut [u8]) {
    match dtype {
        DType::F32 => single(cast_slice(input), n, cast_slice_mut(out)),
        DType::F64 => double::<f64>(input, n, out),
        _ => double::<Complex64>(input, n, out),
    }
}

/// What f32 cannot factor, for want of range or of digits, f64 may.
fn single(a: &[f32], n: usize, lower: &mut [f32]) {
    let (wide, mut factor) = (Vec::from_iter(a.iter().map(|&x| f64::from(x))), vec![0.0; a.len()]);
    double::<f64>(cast_slice(&wide), n, cast_slice_mut::<f64, _>(&mut factor));
    lower.iter_mut().zip(factor).for_each(|(out, x)| *out = x as f32);
}

fn double<T: Element<Part = f64>>(input: &[u8], n: usize, out: &mut [u8]) {
    let written = is_finite::<f64>(input).then_some(cast_slice::<_, T>(input)).and_then(|a| {
        definite(a, n, cast_slice_mut(out)).or_else(|| {
            semidefinite(load(a, n, n).as_ref()).map(|lower| store(lower.as_ref(), out))
        })
    });
    if written.is_none() {
        cast_slice_mut(out).fill(f64::NAN);
    }
}

/// In place, since copies by columns would take longer than the arithmetic.
fn definite<T: Element>(a: &[T], n: usize, lower: &mut [T]) -> Option<()> {
    lower.copy_from_slice(a);
    let (matrix, defaults) = (MatMut::from_row_major_slice_mut(lower, n, n), Default::default);
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(n, Par::Seq, defaults()));
    cholesky_in_place(
        matrix,
        Default::default(),
        Par::Seq,
        MemStack::new(&mut scratch),
        defaults(),
    )
    .ok()?;
    lower.chunks_mut(n).enumerate().for_each(|(index, row)| row[index + 1..].fill(T::zero()));
    Some(())
}

/// Plain elimination that leaves a column of zeros where faer gives up. Covariance matrices are
/// often singular, and Nx factors them.
fn semidefinite<T: Element<Part = f64>>(a: MatRef<T>) -> Option<Mat<T>> {
    let (n, noise) = (a.nrows(), 1e-12 * a.norm_max());
    let mut lower = Mat::<T>::zeros(n, n);
    for j in 0..n {
        let known = |i, k| lower[(i, k)] * ComplexFloat::conj(lower[(j, k)]);
        let rest: Vec<T> = (j..n).map(|i| (0..j).fold(a[(i, j)], |x, k| x - known(i, k))).collect();
        if rest.iter().any(|&x| ComplexFloat::abs(x) > noise) {
            let pivot = Some(rest[0].re()).filter(|&pivot| pivot > 0.0)?.sqrt();
            (j..n).zip(rest).for_each(|(i, x)| lower[(i, j)] = x / <T as From<f64>>::from(pivot));
        }
    }
    Some(lower)
}
