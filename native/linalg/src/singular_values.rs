//! The SVD of a real matrix. A QR makes it square, and reflections from both sides make that bidiagonal
//! (Golub and Van Loan, "Matrix Computations", 5.4). They then turn the vectors of that into its own.

use crate::bidiagonal;
use crate::elements::Elements;
use crate::field::{
    MOST_LANES, Real, copy_transposed, dot, load, splats, store, subtract_multiple,
};
use crate::householder::{Reflections, normalise};
use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use rexla_kernels::movement::copy_array;
use rexla_kernels::with_simd;
use rexla_scheduler::{checkpoint, tick};
use rexla_tensor::{Destination, OutOfMemory};

/// So many columns share each load of the vectors.
const COLUMNS: usize = 4;

/// `u` and `v_transposed` may be empty. Says whether the steps came to an end.
pub fn factor<T: Real>(
    a: &[T],
    [m, n]: [usize; 2],
    values: &mut [T],
    [u, v_transposed]: [&mut [T]; 2],
) -> Result<bool, OutOfMemory> {
    let (long, short, is_wide) = (m.max(n), m.min(n), m < n);
    let mut r = Elements::zeros(if m == n { 0 } else { short * short })?;
    let reflections =
        (m != n).then(|| Reflections::of(a, [long, short], is_wide, &mut r)).transpose()?;
    // Its rows are taken for columns, so the sides change places.
    let Some([right, mut left]) = of_columns(if m == n { a } else { &r }, values, !u.is_empty())?
    else {
        return Ok(false);
    };
    if u.is_empty() {
        return Ok(true);
    }

    // If A or Aᵀ is Q R, and R is U Σ Vᵀ, then the long vectors are Q U.
    let count = if is_wide { v_transposed.len() } else { u.len() } / long;
    if let Some(reflections) = reflections {
        let mut columns = Elements::zeros(count * long)?;
        columns.iter_mut().step_by(long + 1).for_each(|x| *x = T::one());
        columns
            .chunks_mut(long)
            .zip(left.chunks(short))
            .for_each(|(column, top)| column[..short].copy_from_slice(top));
        reflections.apply(&mut columns, false)?;
        left = columns;
    }
    let [left, right] = if is_wide { [right, left] } else { [left, right] };
    copy_transposed(&left, u, [left.len() / m, m], [m, left.len() / m]);
    copy_array(cast_slice(&right), &mut Destination::from(cast_slice_mut(v_transposed)));
    Ok(true)
}

/// Of a square matrix. Gives its left vectors and its right ones, each one after another.
fn of_columns<T: Real>(
    given: &[T],
    values: &mut [T],
    has_vectors: bool,
) -> Result<Option<[Elements<T>; 2]>, OutOfMemory> {
    let (n, stride) = (values.len(), values.len().next_multiple_of(MOST_LANES));
    let mut columns = Elements::zeros(n.next_multiple_of(COLUMNS) * stride)?;
    for (column, given) in columns.chunks_mut(stride).zip(given.chunks(n)) {
        tick();
        column[..n].copy_from_slice(given);
    }
    let scale = normalise(&mut columns);
    let mut sides = [Reflections::identity(n)?, Reflections::identity(n)?];
    let [mut diagonal, above] =
        with_simd!(simd => reduce(simd, &mut columns, [n, stride], &mut sides));
    let Some([left, right]) = bidiagonal::solve(&mut diagonal, &above[..n - 1], has_vectors, true)?
    else {
        return Ok(None);
    };

    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|&a, &b| diagonal[b].total_cmp(&diagonal[a]));
    values
        .iter_mut()
        .zip(&order)
        .for_each(|(value, &number)| *value = T::rounded(diagonal[number]) * scale);
    let mut vectors = [left.in_order(&order)?, right.in_order(&order)?];
    for (reflections, vectors) in sides.iter().zip(&mut vectors) {
        reflections.apply(vectors, false)?;
    }
    Ok(Some(vectors))
}

/// Fills in the reflections of each side, and gives the diagonal and what is above it. One from the
/// right changes the matrix by -y vᵀ, which waits for the next step's pass over it. That pass also
/// multiplies the matrix by its new top row, from which the next y follows.
#[inline(always)]
fn reduce<S: Simd, T: Real>(
    simd: S,
    a: &mut [T],
    [n, stride]: [usize; 2],
    [left, right]: &mut [Reflections<T>; 2],
) -> [Vec<f64>; 2] {
    let (mut diagonal, mut above) = (vec![0.0; n], vec![0.0; n]);
    let mut all = vec![T::zero(); 4 * stride];
    let mut parts = all.chunks_mut(stride);
    let [u, v, y, product] = [(); 4].map(|()| parts.next().expect("four"));
    for k in 0..n {
        u.copy_from_slice(&a[k * stride..][..stride]);
        subtract_multiple(u, v[k], y);
        let (head, scale) = left.clear(k, u);
        diagonal[k] = head.wide();
        if k + 1 == n {
            break;
        }

        let step = Reflecting { k, u, scale, y, overlap: dot(u, y) };
        product.fill(T::zero());
        for first in ((k + 1) / COLUMNS * COLUMNS..n).step_by(COLUMNS) {
            let v = v[first..].first_chunk_mut().expect("it is padded");
            step.pass_over(simd, &mut a[first * stride..], first, v, product);
        }
        let old_head = v[k + 1];
        let (head, scale) = right.clear(k + 1, v);
        above[k] = head.wide();
        let weight = if scale.is_zero() { scale } else { scale / (old_head - head) };
        for ((y, &x), &product) in y.iter_mut().zip(&a[(k + 1) * stride..]).zip(&*product) {
            *y = scale * x + weight * product;
        }
        y[..=k].fill(T::zero());
        if n - k > 64 {
            checkpoint();
        }
    }
    [diagonal, above]
}

/// The reflection from the left that clears column `k`, after the one from the right that is waiting.
struct Reflecting<'a, T> {
    k: usize,
    u: &'a [T],
    scale: T,
    y: &'a [T],
    /// uᵀy
    overlap: T,
}

impl<T: Real> Reflecting<'_, T> {
    /// Applies both to a few columns, and replaces their part of `v` by that of row `k`. Adds the columns
    /// after `k + 1`, times that row, to `product`.
    #[inline(always)]
    fn pass_over<S: Simd>(
        &self,
        simd: S,
        columns: &mut [T],
        first: usize,
        v: &mut [T; COLUMNS],
        product: &mut [T],
    ) {
        let (k, stride, lanes) = (self.k, product.len(), T::Vector::<S>::LEN);
        let (rows, mut sums) = (k / lanes * lanes..stride, splats(simd, [T::zero(); COLUMNS]));
        for at in rows.clone().step_by(lanes) {
            let u = load(simd, self.u, at);
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, columns, column * stride + at).mul_add(u, *sum);
            }
        }
        let (of_y, [mut of_u, mut weights]) = (v.map(|x| -x), [[T::zero(); COLUMNS]; 2]);
        for column in 0..COLUMNS {
            of_u[column] = self.scale * (v[column] * self.overlap - sums[column].reduce_sum());
            let top = columns[column * stride + k] + of_y[column] * self.y[k] + of_u[column];
            // The products of anything smaller would lose their digits.
            let is_tiny = top.max(-top) < T::min_positive_value() / T::epsilon();
            v[column] = if is_tiny { T::zero() } else { top };
            weights[column] = if first + column > k + 1 { v[column] } else { T::zero() };
        }
        let (of_y, of_u, weights) = (splats(simd, of_y), splats(simd, of_u), splats(simd, weights));
        for at in rows.step_by(lanes) {
            let (u, y) = (load(simd, self.u, at), load(simd, self.y, at));
            let mut sum = load(simd, product, at);
            for column in 0..COLUMNS {
                let x = load(simd, columns, column * stride + at);
                let x = of_u[column].mul_add(u, of_y[column].mul_add(y, x));
                store(x, columns, column * stride + at);
                sum = x.mul_add(weights[column], sum);
            }
            store(sum, product, at);
        }
    }
}
