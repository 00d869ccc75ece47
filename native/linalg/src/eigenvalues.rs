//! Eigenvalues of a real symmetric matrix. Reflections make it tridiagonal (Golub and Van Loan, "Matrix
//! Computations", 8.3), and then turn the vectors of that into its own.

use crate::elements::Elements;
use crate::field::{
    MOST_LANES, Real, copy_transposed, dot, load, splats, store, subtract_multiple,
};
use crate::householder::{Reflections, normalise};
use crate::tridiagonal;
use fearless_simd::{Simd, SimdBase, SimdFloat};
use rexla_kernels::with_simd;
use rexla_scheduler::checkpoint;
use rexla_tensor::OutOfMemory;

/// So many rows share each load of the vectors.
const ROWS: usize = 4;

/// From the lower triangle. `vectors` may be empty. Says whether the steps came to an end.
pub fn factor<T: Real>(
    a: &[T],
    rising: bool,
    values: &mut [T],
    vectors: &mut [T],
) -> Result<bool, OutOfMemory> {
    let (n, stride) = (values.len(), values.len().next_multiple_of(MOST_LANES));
    let mut whole = Elements::zeros(n.next_multiple_of(ROWS) * stride)?;
    copy_transposed(a, &mut whole, [n, n], [n, stride]);
    for (number, (row, given)) in whole.chunks_mut(stride).zip(a.chunks(n)).enumerate() {
        rexla_scheduler::tick();
        row[..number].copy_from_slice(&given[..number]);
    }
    let scale = normalise(&mut whole);
    let mut reflections = Reflections::identity(n)?;
    let [mut diagonal, mut beside] =
        with_simd!(simd => reduce(simd, &mut whole, [n, stride], &mut reflections));
    let Some(basis) = tridiagonal::solve(&mut diagonal, &mut beside, !vectors.is_empty(), true)?
    else {
        return Ok(false);
    };

    let mut order: Vec<usize> = (0..n).collect();
    let key = |&number: &usize| {
        if rising { [diagonal[number], 0.0] } else { [-diagonal[number].abs(), -diagonal[number]] }
    };
    order.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("they are numbers"));
    values
        .iter_mut()
        .zip(&order)
        .for_each(|(value, &number)| *value = T::rounded(diagonal[number]) * scale);
    if !vectors.is_empty() {
        let mut columns = basis.in_order(&order)?;
        reflections.apply(&mut columns, false)?;
        copy_transposed(&columns, vectors, [n, n], [n, n]);
    }
    Ok(true)
}

/// Fills in the reflections, and gives the diagonal and what is beside it. A reflection changes the
/// matrix by -(v wᵀ + w vᵀ), which waits for the next step's pass over it.
#[inline(always)]
fn reduce<S: Simd, T: Real>(
    simd: S,
    a: &mut [T],
    [n, stride]: [usize; 2],
    reflections: &mut Reflections<T>,
) -> [Vec<f64>; 2] {
    let (mut diagonal, mut beside) = (vec![0.0; n], vec![0.0; n]);
    let mut all = vec![T::zero(); 4 * stride];
    let mut parts = all.chunks_mut(stride);
    let [mut v, mut w, mut next_v, mut next_w] = [(); 4].map(|()| parts.next().expect("four"));
    for k in 0..n {
        next_v.copy_from_slice(&a[k * stride..][..stride]);
        subtract_multiple(next_v, v[k], w);
        subtract_multiple(next_v, w[k], v);
        diagonal[k] = next_v[k].wide();
        if k + 1 == n {
            break;
        }
        let (head, scale) = reflections.clear(k + 1, next_v);
        beside[k] = head.wide();

        next_w.fill(T::zero());
        for top in ((k + 1) / ROWS * ROWS..n).step_by(ROWS) {
            pass_over(simd, &mut a[top * stride..], top, [v, w, next_v], next_w);
        }
        next_w[..=k].fill(T::zero());
        next_w.iter_mut().for_each(|x| *x *= scale);
        let half = scale * dot(next_w, next_v) * T::rounded(0.5);
        subtract_multiple(next_w, half, next_v);
        (v, w, next_v, next_w) = (next_v, next_w, v, w);
        if n - k > 64 {
            checkpoint();
        }
    }
    [diagonal, beside]
}

/// Updates a few rows, and adds their share of the matrix times `next_v` to `product`. Only the squares
/// on the diagonal and what is right of them are kept, and the latter stands for its mirror image too.
#[inline(always)]
fn pass_over<S: Simd, T: Real>(
    simd: S,
    rows: &mut [T],
    top: usize,
    [v, w, next_v]: [&[T]; 3],
    product: &mut [T],
) {
    let (stride, lanes) = (product.len(), T::Vector::<S>::LEN);
    let here = |all: &[T]| -> [T; ROWS] { *all[top..].first_chunk().expect("they are padded") };
    let (v_here, w_here) = (splats(simd, here(v).map(|x| -x)), splats(simd, here(w).map(|x| -x)));
    let (side, zeros) = (lanes.max(ROWS), splats(simd, [T::zero(); ROWS]));
    let (square, mut sums) = (top / side * side, zeros);
    for (columns, weights) in
        [(square..square + side, zeros), (square + side..stride, splats(simd, here(next_v)))]
    {
        for at in columns.step_by(lanes) {
            let (v, w, next_v) = (load(simd, v, at), load(simd, w, at), load(simd, next_v, at));
            let mut mirrored = load(simd, product, at);
            for row in 0..ROWS {
                let x = load(simd, rows, row * stride + at);
                let x = v_here[row].mul_add(w, w_here[row].mul_add(v, x));
                store(x, rows, row * stride + at);
                sums[row] = x.mul_add(next_v, sums[row]);
                mirrored = x.mul_add(weights[row], mirrored);
            }
            store(mirrored, product, at);
        }
    }
    for row in 0..ROWS {
        product[top + row] += sums[row].reduce_sum();
    }
}
