//! Factors one matrix with faer, and brings the result into Nx's orders and signs.

use bytemuck::{cast_slice, cast_slice_mut};
use faer::traits::ComplexField;
use faer::{ColMut, Mat, MatMut, MatRef, Side};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use num_complex::ComplexFloat;
use rexla_hlo::Factorization;
use rexla_kernels::movement::transpose;
use rexla_kernels::number::Number;

pub trait Element:
    Number + ComplexField<Real = f64> + ComplexFloat<Real = f64> + From<f64>
{
}
impl<T: Number + ComplexField<Real = f64> + ComplexFloat<Real = f64> + From<f64>> Element for T {}

/// Columns that are transposed together.
const BAND: usize = 16;

type Results<'a, 'b> = &'a mut [&'b mut [u8]];

pub fn factor<T: Element>(
    kind: Factorization,
    input: &[u8],
    [rows, columns]: [usize; 2],
    results: Results,
) {
    let is_finite = cast_slice::<_, f64>(input).iter().fold(true, |all, x| all & x.is_finite());
    let a = load::<T>(cast_slice(input), rows, columns);
    let written = match kind {
        Factorization::Lu => lu(a.as_ref(), results),
        // Iterations need not end on such input.
        _ if !is_finite => None,
        Factorization::Cholesky => cholesky(a.as_ref(), results),
        Factorization::Qr { complete } => qr(a.as_ref(), complete, results),
        Factorization::Eigh { rising } => eigh(a.as_ref(), rising, results),
        Factorization::Svd { full } => svd(a.as_ref(), full, results),
    };
    if written.is_none() {
        results.iter_mut().for_each(|result| cast_slice_mut(result).fill(f64::NAN));
    }
}

/// faer keeps matrices by columns, and its own copies across the grain are slow.
fn load<T: Element>(data: &[T], rows: usize, columns: usize) -> Mat<T> {
    let mut matrix = Mat::zeros(rows, columns);
    let all = ArrayView2::from_shape((rows, columns), data).expect("a whole matrix");
    let mut band = vec![T::zero(); BAND.min(columns) * rows];
    for (number, from) in all.axis_chunks_iter(Axis(1), BAND).enumerate() {
        transpose(
            from.t(),
            ArrayViewMut2::from_shape(from.t().dim(), &mut band).expect("room for a band"),
        );
        for (index, column) in band.chunks(rows).take(from.ncols()).enumerate() {
            matrix.col_as_slice_mut(number * BAND + index).copy_from_slice(column);
        }
    }
    matrix
}

fn store<T: Element>(matrix: MatRef<T>, out: &mut [u8]) {
    store_columns(matrix, 0..matrix.ncols(), out);
}

/// Stores all the columns, in the given order.
fn store_columns<T: Element>(
    matrix: MatRef<T>,
    mut order: impl Iterator<Item = usize>,
    out: &mut [u8],
) {
    let (rows, columns) = matrix.shape();
    let mut all = ArrayViewMut2::from_shape((rows, columns), cast_slice_mut::<_, T>(out))
        .expect("a whole matrix");
    let mut band = vec![T::zero(); BAND.min(columns) * rows];
    for to in all.axis_chunks_iter_mut(Axis(1), BAND) {
        for (column, index) in band.chunks_mut(rows).take(to.ncols()).zip(&mut order) {
            ColMut::from_slice_mut(column).copy_from(matrix.col(index));
        }
        transpose(
            ArrayView2::from_shape((to.ncols(), rows), &band).expect("room for a band").t(),
            to,
        );
    }
}

fn cholesky<T: Element>(a: MatRef<T>, results: Results) -> Option<()> {
    match a.llt(Side::Lower) {
        Ok(llt) => store(llt.L(), results[0]),
        Err(_) => store(semidefinite(a)?.as_ref(), results[0]),
    }
    Some(())
}

/// Plain elimination that leaves a column of zeros where faer gives up. Covariance matrices are
/// often singular, and Nx factors them.
fn semidefinite<T: Element>(a: MatRef<T>) -> Option<Mat<T>> {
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

fn lu<T: Element>(a: MatRef<T>, results: Results) -> Option<()> {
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
fn eliminate<T: Element>(a: MatRef<T>) -> (Mat<T>, Vec<usize>) {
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
        let is_reflected = taus[(k % taus.nrows(), k)].is_finite();
        if if k + 1 == m { is_odd } else { is_reflected && r[k * n + k].re() < 0.0 } {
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
    let (n, eigen) = (a.nrows(), a.self_adjoint_eigen(Side::Lower).ok()?);
    let value = |index: usize| eigen.S()[index].re();
    let mut order: Vec<usize> = (0..n).collect();
    if !rising {
        order.reverse();
        order.sort_by(|&i, &j| value(j).abs().total_cmp(&value(i).abs()));
    }
    cast_slice_mut(results[0]).iter_mut().zip(&order).for_each(|(out, &index)| *out = value(index));
    store_columns(eigen.U(), order.into_iter(), results[1]);
    Some(())
}

fn svd<T: Element>(a: MatRef<T>, full: bool, results: Results) -> Option<()> {
    let svd = if full { a.svd() } else { a.thin_svd() }.ok()?;
    store(svd.U(), results[0]);
    let values = svd.S().column_vector().iter();
    cast_slice_mut(results[1]).iter_mut().zip(values).for_each(|(out, value)| *out = value.re());
    let v = svd.V();
    MatMut::from_column_major_slice_mut(cast_slice_mut::<_, T>(results[2]), v.nrows(), v.ncols())
        .copy_from(v.conjugate());
    Some(())
}
