//! Factors one complex matrix with faer, and brings the result into Nx's orders and signs.

use crate::check::is_svd_of;
use crate::layout::{load, store, store_columns};
use crate::{Element, is_finite};
use bytemuck::{cast_slice, cast_slice_mut};
use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd_scratch};
use faer::{Auto, Mat, MatMut, MatRef, Par};
use num_complex::Complex64;
use num_traits::Float;
use rexla_hlo::Factorization;

/// Larger blocks are divided. faer iterates on up to 128 rows, which is no faster and has four
/// times the error.
const LARGEST_ITERATED: usize = 16;

type Results<'a, 'b> = &'a mut [&'b mut [u8]];

/// Takes QR, eigenvalues and singular values. Real matrices have kernels of their own.
pub fn factor_complex(kind: Factorization, input: &[u8], sizes: [usize; 2], results: Results) {
    // Iterations need not end on other input.
    if !is_finite::<f64>(input) || attempt::<Complex64>(kind, input, sizes, results).is_none() {
        results.iter_mut().for_each(|result| cast_slice_mut(result).fill(f64::NAN));
    }
}

fn attempt<T: Element>(
    kind: Factorization,
    input: &[u8],
    [rows, columns]: [usize; 2],
    results: Results,
) -> Option<()> {
    // Far from 1, squares overflow or vanish, and faer's results are wrong without a sign of it.
    let parts: &[T::Part] = cast_slice(input);
    let scale = power_of_two_near(parts);
    let scaled: Vec<T::Part> = parts.iter().map(|&part| part / scale).collect();
    let a = load::<T>(cast_slice(&scaled), rows, columns);
    let carries_scale = match kind {
        Factorization::Qr { complete } => qr(a.as_ref(), complete, results).and(Some(1)),
        Factorization::Eigh { rising } | Factorization::Eigenvalues { rising } => {
            eigh(a.as_ref(), rising, results).and(Some(0))
        }
        Factorization::Svd { full } => svd(a.as_ref(), full, results).and(Some(1)),
        Factorization::SingularValues => singular_values(a.as_ref(), results[0]).and(Some(0)),
        _ => unreachable!("{kind:?} has a kernel of its own"),
    }?;
    cast_slice_mut(results[carries_scale]).iter_mut().for_each(|x: &mut T::Part| *x *= scale);
    Some(())
}

/// Of the greatest magnitude.
fn power_of_two_near<T: Float>(numbers: &[T]) -> T {
    let greatest = numbers.iter().fold(T::min_positive_value(), |most, x| most.max(x.abs()));
    (greatest.log2().floor() - T::one()).exp2()
}

fn qr<T: Element>(a: MatRef<T>, complete: bool, results: Results) -> Option<()> {
    let (qr, (m, n)) = (a.qr(), a.shape());
    let r: &mut [T] = cast_slice_mut(results[1]);
    r.fill(T::zero());
    store(qr.thin_R(), cast_slice_mut(&mut r[..m.min(n) * n]));
    store(if complete { qr.compute_Q() } else { qr.compute_thin_Q() }.as_ref(), results[0]);
    Some(())
}

fn eigh<T: Element>(a: MatRef<T>, rising: bool, results: Results) -> Option<()> {
    let (n, has_vectors) = (a.nrows(), results.len() > 1);
    let (mut values, mut vectors) = (Diag::<T>::zeros(n), has_vectors.then(|| Mat::zeros(n, n)));
    let settings =
        SelfAdjointEvdParams { recursion_threshold: LARGEST_ITERATED, ..Auto::<T>::auto() }.into();
    let mut scratch = MemBuffer::new(self_adjoint_evd_scratch::<T>(
        n,
        if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No },
        Par::Seq,
        settings,
    ));
    self_adjoint_evd(
        a,
        values.as_mut(),
        vectors.as_mut().map(Mat::as_mut),
        Par::Seq,
        MemStack::new(&mut scratch),
        settings,
    )
    .ok()?;
    let value = |index: usize| values[index].re();
    let mut order: Vec<usize> = (0..n).collect();
    if !rising {
        order.reverse();
        order.sort_by(|&i, &j| {
            Float::abs(value(j))
                .partial_cmp(&Float::abs(value(i)))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
    }
    cast_slice_mut(results[0]).iter_mut().zip(&order).for_each(|(out, &index)| *out = value(index));
    if let Some(vectors) = vectors {
        store_columns(vectors.as_ref(), order.into_iter(), results[1]);
    }
    Some(())
}

fn singular_values<T: Element>(a: MatRef<T>, out: &mut [u8]) -> Option<()> {
    let ((m, n), none) = (a.shape(), ComputeSvdVectors::No);
    let (mut values, settings) = (Diag::<T>::zeros(m.min(n)), Default::default());
    let mut scratch = MemBuffer::new(svd_scratch::<T>(m, n, none, none, Par::Seq, settings));
    faer::linalg::svd::svd(
        a,
        values.as_mut(),
        None,
        None,
        Par::Seq,
        MemStack::new(&mut scratch),
        settings,
    )
    .ok()?;
    let values = values.column_vector().iter();
    cast_slice_mut(out).iter_mut().zip(values).for_each(|(out, value)| *out = value.re());
    Some(())
}

fn svd<T: Element>(a: MatRef<T>, full: bool, results: Results) -> Option<()> {
    let ((m, n), wanted) =
        (a.shape(), if full { ComputeSvdVectors::Full } else { ComputeSvdVectors::Thin });
    let [mut u, mut v] =
        [m, n].map(|rows| Mat::<T>::zeros(rows, if full { rows } else { m.min(n) }));
    let mut values = Diag::<T>::zeros(m.min(n));
    // Divide and conquer can go wrong where many values are all but zero.
    [LARGEST_ITERATED, usize::MAX].into_iter().find(|&recursion_threshold| {
        let settings = SvdParams { recursion_threshold, ..Auto::<T>::auto() }.into();
        let mut scratch =
            MemBuffer::new(svd_scratch::<T>(m, n, wanted, wanted, Par::Seq, settings));
        let (left, right, stack) =
            (Some(u.as_mut()), Some(v.as_mut()), MemStack::new(&mut scratch));
        faer::linalg::svd::svd(a, values.as_mut(), left, right, Par::Seq, stack, settings).is_ok()
            && u.is_all_finite()
            && v.is_all_finite()
            && (recursion_threshold >= m.min(n)
                || is_svd_of(a, [u.as_ref(), v.as_ref()], |k| values[k]))
    })?;
    store(u.as_ref(), results[0]);
    let values = values.column_vector().iter();
    cast_slice_mut(results[1]).iter_mut().zip(values).for_each(|(out, value)| *out = value.re());
    MatMut::from_column_major_slice_mut(cast_slice_mut::<_, T>(results[2]), v.nrows(), v.ncols())
        .copy_from(v.conjugate());
    Some(())
}
