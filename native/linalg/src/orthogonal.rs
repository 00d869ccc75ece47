//! The factorisations of a real matrix that are made of reflections, in the forms that ops have.

use crate::elements::Elements;
use crate::field::{Real, by_stretches, copy_transposed, is_finite};
use crate::householder::Reflections;
use crate::{eigenvalues, singular_values};
use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use rexla_hlo::Factorization;
use rexla_kernels::movement::fill_array;
use rexla_tensor::OutOfMemory;

type Results<'a, 'b> = &'a mut [&'b mut [u8]];

pub fn factor<T: Real>(
    kind: Factorization,
    a: &[T],
    sizes: [usize; 2],
    results: Results,
) -> Result<(), OutOfMemory> {
    if !is_finite(a) || !attempt(kind, a, sizes, results)? {
        results.iter_mut().for_each(|result| fill_array(result, bytes_of(&T::nan())));
    }
    Ok(())
}

fn attempt<T: Real>(
    kind: Factorization,
    a: &[T],
    sizes @ [m, n]: [usize; 2],
    results: Results,
) -> Result<bool, OutOfMemory> {
    match (kind, results) {
        (Factorization::Eigh { rising }, [values, vectors]) => {
            return eigenvalues::factor(a, rising, cast_slice_mut(values), cast_slice_mut(vectors));
        }
        (Factorization::Eigenvalues { rising }, [values]) => {
            return eigenvalues::factor(a, rising, cast_slice_mut(values), &mut []);
        }
        (Factorization::Svd { .. }, [u, values, v_transposed]) => {
            return singular_values::factor(
                a,
                sizes,
                cast_slice_mut(values),
                [cast_slice_mut(u), cast_slice_mut(v_transposed)],
            );
        }
        (Factorization::SingularValues, [values]) => {
            return singular_values::factor(a, sizes, cast_slice_mut(values), [&mut [], &mut []]);
        }
        (Factorization::Qr { .. }, [q, r]) => qr(a, sizes, cast_slice_mut(q), cast_slice_mut(r))?,
        (Factorization::Reflections, [packed, scales]) => {
            let mut r = Elements::zeros(m.min(n) * n)?;
            let reflections = Reflections::of(a, sizes, false, &mut r)?;
            reflections.pack_below(&r, cast_slice_mut(packed));
            scales.copy_from_slice(cast_slice(&reflections.scales));
        }
        (Factorization::ReflectedIdentity, [q]) => {
            copy_transposed(
                &Reflections::from_packed(a, sizes)?.q_columns(n)?,
                cast_slice_mut(q),
                [n, m],
                [m, n],
            );
        }
        _ => unreachable!("{kind:?} takes no reflections"),
    }
    Ok(true)
}

fn qr<T: Real>(a: &[T], [m, n]: [usize; 2], q: &mut [T], r: &mut [T]) -> Result<(), OutOfMemory> {
    by_stretches(r, |own| own.fill(T::zero()));
    let reflections = Reflections::of(a, [m, n], false, r)?;
    let mut columns = reflections.q_columns(q.len() / m)?;

    // Nx's reflections leave a positive diagonal. A last row has no reflection of its own, and takes
    // the sign that keeps the determinant.
    let mut is_odd = false;
    for (k, scale) in reflections.scales.iter().enumerate() {
        if if k + 1 == m { is_odd } else { !scale.is_zero() && r[k * n + k] < T::zero() } {
            is_odd = !is_odd;
            rexla_scheduler::tick();
            for line in [&mut columns[k * m..][..m], &mut r[k * n..][..n]] {
                by_stretches(line, |own| own.iter_mut().for_each(|x| *x = T::zero() - *x));
            }
        }
    }
    copy_transposed(&columns, q, [q.len() / m, m], [m, q.len() / m]);
    Ok(())
}
