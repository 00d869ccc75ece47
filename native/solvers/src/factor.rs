//! Factors one matrix with faer, and brings the result into Nx's orders and signs.

use crate::Element;
use crate::check::is_svd_of;
use crate::layout::{load, store, store_columns};
use bytemuck::{cast_slice, cast_slice_mut};
use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd_scratch};
use faer::{Auto, Mat, MatMut, MatRef, Par};
use num_complex::{Complex64, ComplexFloat};
use num_traits::Float;
use rexla_hlo::Factorization;
use rexla_tensor::DType;

/// Larger blocks are divided. faer iterates on up to 128 rows, which is no faster and has four
/// times the error.
const LARGEST_ITERATED: usize = 16;

type Results<'a, 'b> = &'a mut [&'b mut [u8]];

/// Takes Cholesky, eigenvalues and singular values of f32, f64 and c128, and QR of c128.
pub fn factor(
    kind: Factorization,
    dtype: DType,
    input: &[u8],
    sizes: [usize; 2],
    results: Results,
) {
    match dtype {
        DType::F32 => factor_single(kind, input, sizes, results),
        DType::F64 => factor_double::<f64>(kind, input, sizes, results),
        _ => factor_double::<Complex64>(kind, input, sizes, results),
    }
}

/// What f32 cannot factor, for want of range or of digits, f64 may.
fn factor_single(kind: Factorization, input: &[u8], sizes: [usize; 2], results: Results) {
    if attempt::<f32>(kind, input, sizes, results).is_some()
        && results.iter().all(|result| is_finite::<f32>(result))
    {
        return;
    }
    let widen =
        |data: &[u8]| cast_slice::<_, f32>(data).iter().map(|&x| f64::from(x)).collect::<Vec<_>>();
    let mut wide: Vec<_> = results.iter().map(|result| widen(result)).collect();
    let mut bytes: Vec<&mut [u8]> = wide.iter_mut().map(|result| cast_slice_mut(result)).collect();
    factor_double::<f64>(kind, cast_slice(&widen(input)), sizes, &mut bytes);
    for (result, wide) in results.iter_mut().zip(wide) {
        cast_slice_mut(result).iter_mut().zip(wide).for_each(|(out, x)| *out = x as f32);
    }
}

fn factor_double<T: Element<Part = f64>>(
    kind: Factorization,
    input: &[u8],
    [rows, columns]: [usize; 2],
    results: Results,
) {
    let matrix = || load::<T>(cast_slice(input), rows, columns);
    let written = attempt::<T>(kind, input, [rows, columns], results).or_else(|| {
        let may_be_singular = kind == Factorization::Cholesky && is_finite::<f64>(input);
        let lower = may_be_singular.then(|| semidefinite(matrix().as_ref()))?;
        lower.map(|lower| store(lower.as_ref(), results[0]))
    });
    if written.is_none() {
        results.iter_mut().for_each(|result| cast_slice_mut(result).fill(f64::NAN));
    }
}

fn attempt<T: Element>(
    kind: Factorization,
    input: &[u8],
    [rows, columns]: [usize; 2],
    results: Results,
) -> Option<()> {
    // Iterations need not end on other input.
    is_finite::<T::Part>(input).then_some(())?;
    if kind == Factorization::Cholesky {
        return cholesky::<T>(cast_slice(input), rows, cast_slice_mut(results[0]));
    }
    // Far from 1, squares overflow or vanish, and faer's results are wrong without a sign of it.
    let parts: &[T::Part] = cast_slice(input);
    let scale = power_of_two_near(parts);
    let scaled: Vec<T::Part> = parts.iter().map(|&part| part / scale).collect();
    let a = load::<T>(cast_slice(&scaled), rows, columns);
    let carries_scale = match kind {
        Factorization::Qr { complete } if !T::IS_REAL => {
            qr(a.as_ref(), complete, results).and(Some(1))
        }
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

fn is_finite<T: Float + bytemuck::Pod>(data: &[u8]) -> bool {
    cast_slice::<_, T>(data).iter().fold(true, |all, &x| all & Float::is_finite(x))
}

/// In place, since copies by columns would take longer than the arithmetic.
fn cholesky<T: Element>(a: &[T], n: usize, lower: &mut [T]) -> Option<()> {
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

/// Real matrices have a QR of their own: faer's takes a column for dependent once what is left of it
/// is under 16 ε times the number of rows, which in f32 is far too soon.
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
