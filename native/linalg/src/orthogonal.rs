//! The factorisations of a real matrix that start from its reflections.

use crate::field::{copy_transposed, is_finite};
use crate::householder::{Real, Reflections};
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_hlo::Factorization;
use rexla_tensor::OutOfMemory;

type Results<'a, 'b> = &'a mut [&'b mut [u8]];

/// Whether [`factor`] takes it. An SVD gains from a QR first if one side is much the longer.
pub fn takes(kind: Factorization, [m, n]: [usize; 2]) -> bool {
    match kind {
        Factorization::Qr { .. }
        | Factorization::Reflections
        | Factorization::ReflectedIdentity => true,
        Factorization::Svd { .. } | Factorization::SingularValues => {
            2 * m.max(n) >= 3 * m.min(n) && m.max(n) >= 16
        }
        _ => false,
    }
}

pub fn factor<T: Real>(
    kind: Factorization,
    a: &[T],
    sizes @ [m, n]: [usize; 2],
    results: Results,
) -> Result<(), OutOfMemory> {
    if !is_finite(a) {
        results.iter_mut().for_each(|result| cast_slice_mut(result).fill(T::nan()));
        return Ok(());
    }
    match (kind, results) {
        (Factorization::Qr { .. }, [q, r]) => qr(a, sizes, cast_slice_mut(q), cast_slice_mut(r))?,
        (Factorization::Reflections, [packed, scales]) => {
            let mut r = vec![T::zero(); m.min(n) * n];
            let reflections = Reflections::of(a, sizes, false, &mut r)?;
            reflections.pack_below(&r, cast_slice_mut(packed));
            scales.copy_from_slice(cast_slice(&reflections.scales));
        }
        (Factorization::ReflectedIdentity, [q]) => {
            copy_transposed(
                &Reflections::from_packed(a, sizes).q_columns(n)?,
                cast_slice_mut(q),
                [n, m],
                [m, n],
            );
        }
        (_, results) => svd(kind, a, sizes, results)?,
    }
    Ok(())
}

fn qr<T: Real>(a: &[T], [m, n]: [usize; 2], q: &mut [T], r: &mut [T]) -> Result<(), OutOfMemory> {
    r.fill(T::zero());
    let reflections = Reflections::of(a, [m, n], false, r)?;
    let mut columns = reflections.q_columns(q.len() / m)?;

    // Nx's reflections leave a positive diagonal. A last row has no reflection of its own, and takes
    // the sign that keeps the determinant.
    let mut is_odd = false;
    for (k, scale) in reflections.scales.iter().enumerate() {
        if if k + 1 == m { is_odd } else { !scale.is_zero() && r[k * n + k] < T::zero() } {
            is_odd = !is_odd;
            for line in [&mut columns[k * m..][..m], &mut r[k * n..][..n]] {
                line.iter_mut().for_each(|x| *x = T::zero() - *x);
            }
        }
    }
    copy_transposed(&columns, q, [q.len() / m, m], [m, q.len() / m]);
    Ok(())
}

/// If A or Aᵀ is Q R, and R is U Σ Vᵀ, then the long vectors are Q U and the short ones V.
fn svd<T: Real>(
    kind: Factorization,
    a: &[T],
    [m, n]: [usize; 2],
    results: Results,
) -> Result<(), OutOfMemory> {
    let (long, short, is_wide) = (m.max(n), m.min(n), m < n);
    let [mut r, mut u, mut v_transposed] = [(); 3].map(|()| vec![T::zero(); short * short]);
    let reflections = Reflections::of(a, [long, short], is_wide, &mut r)?;
    let [left, values, right] = results else {
        rexla_solvers::factor(kind, T::DTYPE, cast_slice(&r), [short; 2], results);
        return Ok(());
    };
    let mut factors = [cast_slice_mut(&mut u), &mut **values, cast_slice_mut(&mut v_transposed)];
    rexla_solvers::factor(kind, T::DTYPE, cast_slice(&r), [short; 2], &mut factors);

    let (left, right): (&mut [T], &mut [T]) = (cast_slice_mut(left), cast_slice_mut(right));
    let count = if is_wide { right.len() } else { left.len() } / long;
    let mut columns = vec![T::zero(); count * long];
    columns.iter_mut().step_by(long + 1).for_each(|x| *x = T::one());
    copy_transposed(&u, &mut columns, [short; 2], [short, long]);
    reflections.apply(&mut columns, false)?;
    if is_wide {
        right.copy_from_slice(&columns);
        copy_transposed(&v_transposed, left, [short; 2], [short; 2]);
    } else {
        copy_transposed(&columns, left, [count, long], [long, count]);
        right.copy_from_slice(&v_transposed);
    }
    Ok(())
}
