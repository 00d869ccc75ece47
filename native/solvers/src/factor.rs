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
use num_traits::{Float, Zero};
use rexla_hlo::Factorization;
use rexla_tensor::DType;

/// Larger blocks are divided. faer iterates on up to 128 rows, which is no faster and has four
/// times the error.
const LARGEST_ITERATED: usize = 16;

type Results<'a, 'b> = &'a mut [&'b mut [u8]];

/// Takes f64 and c128, and f32 for all but LU.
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
    let written = match kind {
        Factorization::Lu => lu(matrix().as_ref(), results),
        _ => attempt::<T>(kind, input, [rows, columns], results).or_else(|| {
            let may_be_singular = kind == Factorization::Cholesky && is_finite::<f64>(input);
            let lower = may_be_singular.then(|| semidefinite(matrix().as_ref()))?;
            lower.map(|lower| store(lower.as_ref(), results[0]))
        }),
    };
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
        Factorization::Qr { complete } => qr(a.as_ref(), complete, results).and(Some(1)),
        Factorization::Eigh { rising } => eigh(a.as_ref(), rising, results).and(Some(0)),
        Factorization::Svd { full } => svd(a.as_ref(), full, results).and(Some(1)),
        _ => unreachable!("LU takes any input, in double precision"),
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

fn lu<T: Element<Part = f64>>(a: MatRef<T>, results: Results) -> Option<()> {
    let ((m, n), lu) = (a.shape(), a.partial_piv_lu());
    let mut packed = Mat::from_fn(m, n, |i, j| if i > j { lu.L()[(i, j)] } else { lu.U()[(i, j)] });
    let mut sources = lu.P().arrays().0.to_vec();
    if !packed.is_all_finite() {
        (packed, sources) = eliminate(a);
    }
    store(packed.as_ref(), results[0]);
    cast_slice_mut(results[2]).iter_mut().zip(&sources).for_each(|(out, &row)| *out = row as i64);

    // Replays the swaps, to find where each step's pivot row stood at the time.
    let mut rows: Vec<usize> = (0..m).collect();
    let mut places = rows.clone();
    for (step, out) in cast_slice_mut::<_, i64>(results[1]).iter_mut().enumerate() {
        let place = places[sources[step]];
        places[rows[step]] = place;
        rows.swap(step, place);
        *out = place as i64;
    }
    Some(())
}

/// Plain elimination that steps over a zero pivot, by which faer would divide.
fn eliminate<T: Element<Part = f64>>(a: MatRef<T>) -> (Mat<T>, Vec<usize>) {
    let ((m, n), mut packed) = (a.shape(), a.cloned());
    let mut sources: Vec<usize> = (0..m).collect();
    for k in 0..m.min(n) {
        let size = |&row: &usize| ComplexFloat::abs(packed[(row, k)]);
        let best = (k..m).rev().max_by(|i, j| size(i).total_cmp(&size(j))).unwrap_or(k);
        faer::perm::swap_rows_idx(packed.as_mut(), k, best);
        sources.swap(k, best);
        let pivot = packed[(k, k)];
        for i in (k + 1..m).filter(|_| !pivot.is_zero()) {
            packed[(i, k)] /= pivot;
        }
        for (j, i) in (k + 1..n).flat_map(|j| (k + 1..m).map(move |i| (j, i))) {
            packed[(i, j)] = packed[(i, j)] - packed[(i, k)] * packed[(k, j)];
        }
    }
    (packed, sources)
}

fn qr<T: Element>(a: MatRef<T>, complete: bool, results: Results) -> Option<()> {
    let (qr, (m, n)) = (a.qr(), a.shape());
    let mut q = if complete { qr.compute_Q() } else { qr.compute_thin_Q() };
    let r: &mut [T] = cast_slice_mut(results[1]);
    r.fill(T::zero());
    store(qr.thin_R(), cast_slice_mut(&mut r[..m.min(n) * n]));

    // Nx's real reflections leave a positive diagonal. A last row has no reflection of its own,
    // and takes the sign that keeps the determinant.
    let taus = qr.Q_coeff();
    let mut is_odd = false;
    for k in (0..m.min(n)).filter(|_| T::IS_REAL) {
        let is_reflected = ComplexFloat::is_finite(taus[(k % taus.nrows(), k)]);
        if if k + 1 == m { is_odd } else { is_reflected && r[k * n + k].re() < T::Part::zero() } {
            is_odd = !is_odd;
            let negate = |x: &mut T| *x = T::zero() - *x;
            q.col_mut(k).iter_mut().for_each(negate);
            r[k * n..][..n].iter_mut().for_each(negate);
        }
    }
    store(q.as_ref(), results[0]);
    Some(())
}

fn eigh<T: Element>(a: MatRef<T>, rising: bool, results: Results) -> Option<()> {
    let n = a.nrows();
    let (mut values, mut vectors) = (Diag::<T>::zeros(n), Mat::zeros(n, n));
    let settings =
        SelfAdjointEvdParams { recursion_threshold: LARGEST_ITERATED, ..Auto::<T>::auto() }.into();
    let mut scratch = MemBuffer::new(self_adjoint_evd_scratch::<T>(
        n,
        ComputeEigenvectors::Yes,
        Par::Seq,
        settings,
    ));
    self_adjoint_evd(
        a,
        values.as_mut(),
        Some(vectors.as_mut()),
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
    store_columns(vectors.as_ref(), order.into_iter(), results[1]);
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
