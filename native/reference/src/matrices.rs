//! Transforms, solves and factorisations from the textbook. The last two take one real, square
//! matrix that is far from singular, and leave the signs of vectors open.

use crate::array::Array;
use ndarray::{Array1, Array2, Axis, Ix2, s};
use num_complex::Complex64;
use rexla_hlo::Factorization;
use rexla_tensor::Scalar;
use std::f64::consts::TAU;

type Matrix = Array2<f64>;

pub fn fourier(x: &Array, inverse: bool, index: &[usize]) -> Scalar {
    let (&k, leading) = index.split_last().expect("a row");
    let n = x.shape()[leading.len()];
    let (turn, scale) = if inverse { (TAU, n as f64) } else { (-TAU, 1.0) };
    let term = |j: usize| {
        x[&*[leading, &[j]].concat()].to_complex()
            * Complex64::cis(turn * (j * k % n) as f64 / n as f64)
    };
    Scalar::Complex((0..n).map(term).sum::<Complex64>() / scale)
}

/// The other half of a real row's spectrum is the first one's mirror image.
pub fn real_fourier(x: &Array, inverse: bool, length: usize, index: &[usize]) -> Scalar {
    let (&k, leading) = index.split_last().expect("a row");
    let term = |j: usize| x[&*[leading, &[j]].concat()].to_complex();
    let whole = (0..length).map(|j| {
        Scalar::Complex(if inverse && 2 * j > length { term(length - j).conj() } else { term(j) })
    });
    let result = fourier(&Array1::from_iter(whole).into_dyn(), inverse, &[k]);
    if inverse { Scalar::Float(result.to_complex().re) } else { result }
}

pub fn triangular_solve(a: &Array, b: &Array, lower: bool, unit_diagonal: bool) -> Array {
    let (a, mut x) = (matrix(a), matrix(b));
    let n = a.nrows();
    let order: Vec<usize> = (0..n).map(|i| if lower { i } else { n - 1 - i }).collect();
    for (done, &i) in order.iter().enumerate() {
        let rest =
            order[..done].iter().fold(x.row(i).to_owned(), |r, &j| r - a[[i, j]] * &x.row(j));
        x.row_mut(i).assign(&(rest / if unit_diagonal { 1.0 } else { a[[i, i]] }));
    }
    floats(x)
}

pub fn factor(kind: Factorization, a: &Array) -> Vec<Array> {
    let a = matrix(a);
    match kind {
        Factorization::Cholesky => vec![floats(cholesky(&a))],
        Factorization::Lu => lu(a),
        Factorization::Qr { .. } => {
            let lower = floats(cholesky(&a.t().dot(&a)));
            let q = triangular_solve(&lower, &floats(a.t().to_owned()), true, false);
            vec![q.reversed_axes(), lower.reversed_axes()]
        }
        Factorization::Eigh { rising } => {
            let (values, vectors) = eigh(a, |value| if rising { value } else { -value.abs() });
            vec![floats(values), floats(vectors)]
        }
        Factorization::Svd { .. } => {
            let (squares, v) = eigh(a.t().dot(&a), |value| -value);
            let values = squares.sqrt();
            vec![floats(a.dot(&v) / &values), floats(values), floats(v.reversed_axes())]
        }
        Factorization::Eigenvalues { rising } => {
            factor(Factorization::Eigh { rising }, &floats(a))[..1].to_vec()
        }
        Factorization::SingularValues => {
            factor(Factorization::Svd { full: false }, &floats(a))[1..2].to_vec()
        }
        Factorization::Reflections => reflections(a),
        Factorization::ReflectedIdentity => {
            let steps = (0..a.nrows()).map(|k| reflection(&a, k, a[[k, k]]));
            vec![floats(steps.fold(Matrix::eye(a.nrows()), |q, step| q.dot(&step)))]
        }
    }
}

/// By the vector whose tail is below the diagonal in column `k`.
fn reflection(packed: &Matrix, k: usize, scale: f64) -> Matrix {
    let v = |i: usize| if i > k { packed[[i, k]] } else { f64::from(i == k) };
    Matrix::from_shape_fn(packed.dim(), |(i, j)| f64::from(i == j) - scale * v(i) * v(j))
}

fn reflections(mut a: Matrix) -> Vec<Array> {
    let (mut packed, mut scales) = (a.clone(), Array1::zeros(a.nrows()));
    for k in 0..a.nrows() {
        let (head, tail) = (a[[k, k]], a.slice(s![k + 1.., k]).to_owned());
        let diagonal = -head.hypot(tail.dot(&tail).sqrt()).copysign(head);
        scales[k] = if tail.dot(&tail) == 0.0 { 0.0 } else { (diagonal - head) / diagonal };
        packed.slice_mut(s![k + 1.., k]).assign(&(tail / (head - diagonal)));
        a = reflection(&packed, k, scales[k]).dot(&a);
        packed.slice_mut(s![k, k..]).assign(&a.slice(s![k, k..]));
    }
    vec![floats(packed), floats(scales)]
}

fn cholesky(a: &Matrix) -> Matrix {
    let mut lower = Matrix::zeros(a.dim());
    for ((i, j), &x) in a.indexed_iter().filter(|((i, j), _)| j <= i) {
        let rest = x - lower.slice(s![i, ..j]).dot(&lower.slice(s![j, ..j]));
        lower[[i, j]] = if i == j { rest.sqrt() } else { rest / lower[[j, j]] };
    }
    lower
}

fn lu(mut a: Matrix) -> Vec<Array> {
    let n = a.nrows();
    let (mut pivots, mut sources) = (Vec::new(), Vec::from_iter(0..n));
    for k in 0..n {
        let best = (k..n).max_by(|&i, &j| a[[i, k]].abs().total_cmp(&a[[j, k]].abs())).unwrap_or(k);
        (0..n).for_each(|j| a.swap([k, j], [best, j]));
        sources.swap(k, best);
        pivots.push(best);
        for i in k + 1..n {
            a[[i, k]] /= a[[k, k]];
            (k + 1..n).for_each(|j| a[[i, j]] -= a[[i, k]] * a[[k, j]]);
        }
    }
    let integers =
        |rows: Vec<usize>| Array1::from(rows).mapv(|i| Scalar::Int(i as i128)).into_dyn();
    vec![floats(a), integers(pivots), integers(sources)]
}

/// By Jacobi's rotations, in rising order of `key`.
fn eigh(mut a: Matrix, key: impl Fn(f64) -> f64) -> (Array1<f64>, Matrix) {
    let n = a.nrows();
    let mut vectors = Matrix::eye(n);
    let pairs = (0..n).flat_map(|q| (0..q).map(move |p| (p, q)));
    for (p, q) in std::iter::repeat_n(pairs, 12).flatten() {
        let angle = (2.0 * a[[p, q]] / (a[[q, q]] - a[[p, p]])).atan() / 2.0;
        let (sin, cos) = if angle.is_nan() { (0.0, 1.0) } else { angle.sin_cos() };
        let mut turn = Matrix::eye(n);
        [turn[[p, p]], turn[[q, q]], turn[[p, q]], turn[[q, p]]] = [cos, cos, sin, -sin];
        (a, vectors) = (turn.t().dot(&a).dot(&turn), vectors.dot(&turn));
    }
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| key(a[[i, i]]).total_cmp(&key(a[[j, j]])));
    (a.diag().select(Axis(0), &order), vectors.select(Axis(1), &order))
}

fn matrix(x: &Array) -> Matrix {
    x.mapv(Scalar::to_f64).into_dimensionality::<Ix2>().expect("one matrix")
}

fn floats<D: ndarray::Dimension>(x: ndarray::Array<f64, D>) -> Array {
    x.mapv(Scalar::Float).into_dyn()
}
