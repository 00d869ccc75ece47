//! Rules of the ops that libraries compute.

use super::{Rule, require};
use crate::Factorization;
use rexla_tensor::{ArrayShape, DType};

pub fn fft(x: &ArrayShape) -> Rule<ArrayShape> {
    require!(matches!(x.dtype, DType::C64 | DType::C128) && x.rank() > 0, "expected complex rows");
    Ok(x.clone())
}

pub fn real_fft(x: &ArrayShape, inverse: bool, length: usize) -> Rule<ArrayShape> {
    let complex = if x.dtype.real() == DType::F32 { DType::C64 } else { DType::C128 };
    let mut sides = [(complex.real(), length), (complex, length / 2 + 1)];
    sides.rotate_left(usize::from(inverse));
    let [(from, given), (dtype, size)] = sides;
    require!(
        length > 0 && x.dtype == from && x.dims.last() == Some(&given),
        "expected {from} rows of {given}"
    );
    Ok(ArrayShape::new(dtype, &[&x.dims[..x.rank() - 1], &[size]].concat()))
}

/// The batch sizes, the rows and the columns.
fn matrices(x: &ArrayShape) -> Rule<(&[usize], usize, usize)> {
    match (x.dtype, &*x.dims) {
        (DType::F32 | DType::F64 | DType::C128, [batch @ .., m, n]) if x.count() > 0 => {
            Ok((batch, *m, *n))
        }
        _ => Err("expected matrices of f32, f64 or c128 that are not empty".into()),
    }
}

pub fn factor(x: &ArrayShape, kind: Factorization) -> Rule<Vec<ArrayShape>> {
    let (batch, m, n) = matrices(x)?;
    let each = |dtype, dims: &[usize]| ArrayShape::new(dtype, &[batch, dims].concat());
    let (dtype, real, k) = (x.dtype, x.dtype.real(), m.min(n));
    Ok(match kind {
        Factorization::Qr { complete } => {
            let k = if complete { m } else { k };
            vec![each(dtype, &[m, k]), each(dtype, &[k, n])]
        }
        Factorization::Svd { full } => {
            let (left, right) = if full { (m, n) } else { (k, k) };
            vec![each(dtype, &[m, left]), each(real, &[k]), each(dtype, &[right, n])]
        }
        Factorization::Lu => vec![x.clone(), each(DType::S64, &[k]), each(DType::S64, &[m])],
        Factorization::SingularValues => vec![each(real, &[k])],
        Factorization::Reflections | Factorization::ReflectedIdentity if dtype != real => {
            return Err("expected real matrices".into());
        }
        Factorization::Reflections => vec![x.clone(), each(dtype, &[k])],
        Factorization::ReflectedIdentity => vec![x.clone()],
        _ if m != n => return Err("expected square matrices".into()),
        Factorization::Cholesky => vec![x.clone()],
        Factorization::Eigh { .. } => vec![each(real, &[n]), x.clone()],
        Factorization::Eigenvalues { .. } => vec![each(real, &[n])],
    })
}

pub fn triangular_solve(a: &ArrayShape, b: &ArrayShape) -> Rule<ArrayShape> {
    let ((batch, m, n), (b_batch, rows, _)) = (matrices(a)?, matrices(b)?);
    require!(a.dtype == b.dtype, "expected operands of one type");
    require!(
        m == n && (batch, m) == (b_batch, rows),
        "expected square matrices with the rows of b"
    );
    Ok(b.clone())
}
