//! QR of real matrices by Householder's reflections, H = I - τ v vᵀ, with LAPACK's signs.
//!
//! Matrices are held by columns. A block of reflections is applied at once as I - V T Vᵀ, which is
//! three matmuls (Schreiber and Van Loan, 1989). Each block is itself factored by halves, so that a
//! tall matrix is mostly matmuls too (Elmroth and Gustavson, 2000).

use crate::elements::Elements;
use crate::field::{
    Real, STRETCH, binade, by_stretches, copy_transposed, divide, dot, hypot, load, multiply,
    rows_of, splats, store, stretches, strided, subtract_matmul, subtract_multiple, whole_vectors,
};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use num_traits::Float;
use rexla_kernels::with_simd;
use rexla_scheduler::{checkpoint, tick};
use rexla_tensor::OutOfMemory;
use std::ops::Range;

const BLOCK: usize = 32;
/// So many columns, or so few elements, are reflected one by one.
const NARROW: usize = 12;
const SMALL: usize = 20_000;

/// The first `min(m, n)` columns hold each v in full: zeros, a one, and then its tail.
pub struct Reflections<T> {
    columns: Elements<T>,
    rows: usize,
    /// Each τ.
    pub scales: Vec<T>,
}

impl<T: Real> Reflections<T> {
    /// Of the row-major `a`, or of its transpose if it holds the columns. Writes the first
    /// `min(m, n)` rows of R to `r`, which must be zero below the diagonal.
    pub fn of(
        a: &[T],
        [m, n]: [usize; 2],
        has_columns: bool,
        r: &mut [T],
    ) -> Result<Self, OutOfMemory> {
        let mut columns = if has_columns { Elements::copy_of(a) } else { Elements::zeros(m * n) }?;
        if !has_columns {
            copy_transposed(a, &mut columns, [m, n], [n, m]);
        }
        let mut own = Self { columns, rows: m, scales: vec![T::zero(); m.min(n)] };
        own.factor(0..m.min(n), n, r, n)?;
        for (at, column) in own.columns.chunks(m).enumerate().skip(m) {
            tick();
            r[at..].iter_mut().step_by(n).zip(column).for_each(|(r, &x)| *r = x);
        }
        Ok(own)
    }

    /// From a row-major matrix with each τ on its diagonal, and the tails below that.
    pub fn from_packed(a: &[T], [m, n]: [usize; 2]) -> Result<Self, OutOfMemory> {
        let (mut columns, mut scales) = (Elements::zeros(m * n)?, Vec::new());
        copy_transposed(a, &mut columns, [m, n], [n, m]);
        for (k, column) in columns.chunks_mut(m).take(m).enumerate() {
            scales.push(std::mem::replace(&mut column[k], T::one()));
            column[..k].fill(T::zero());
        }
        Ok(Self { columns, rows: m, scales })
    }

    /// So many that change nothing, to be filled in.
    pub fn identity(n: usize) -> Result<Self, OutOfMemory> {
        Ok(Self { columns: Elements::zeros(n * n)?, rows: n, scales: vec![T::zero(); n] })
    }

    /// Makes reflection `k` the one that clears `x` after element `k`, and replaces `x` by its vector.
    /// Gives the new element `k`, and τ.
    #[inline(always)]
    pub fn clear(&mut self, k: usize, x: &mut [T]) -> (T, T) {
        let m = self.rows;
        let (head, scale) = make_reflection(&mut x[k..m]);
        x[..k].fill(T::zero());
        self.columns[k * m..][..m].copy_from_slice(&x[..m]);
        self.scales[k] = scale;
        (head, scale)
    }

    /// Writes the tails below the diagonal of a row-major matrix, whose first rows hold R.
    pub fn pack_below(&self, r: &[T], out: &mut [T]) {
        let (m, n) = (self.rows, self.columns.len() / self.rows);
        copy_transposed(&self.columns, out, [n, m], [m, n]);
        for (k, (out, r)) in out.chunks_mut(n).zip(r.chunks(n)).enumerate() {
            tick();
            out[k..].copy_from_slice(&r[k..]);
        }
    }

    /// Finds the reflections of some `steps`, and applies them to the columns up to `end`.
    fn factor(
        &mut self,
        steps: Range<usize>,
        end: usize,
        r: &mut [T],
        n: usize,
    ) -> Result<(), OutOfMemory> {
        let (m, mut start) = (self.rows, steps.start);
        while start < steps.end {
            let count = steps.end - start;
            if end - start <= NARROW || (end - start) * (m - start) <= SMALL {
                self.factor_one_by_one(start..steps.end, end, r, n);
                break;
            }
            let block =
                start..start + BLOCK.min((end - start).div_ceil(2).next_multiple_of(4)).min(count);
            self.factor(block.clone(), block.end, r, n)?;
            let (done, later) = self.columns[..end * m].split_at_mut(block.end * m);
            apply_block(&done[start * m..], &self.scales[block.clone()], start..m, true, later)?;
            start = block.end;
        }
        Ok(())
    }

    fn factor_one_by_one(&mut self, steps: Range<usize>, end: usize, r: &mut [T], n: usize) {
        let m = self.rows;
        with_simd!(simd => for k in steps {
            let (column, later) = self.columns[k * m..end * m].split_at_mut(m);
            (r[k * n + k], self.scales[k]) = make_reflection(&mut column[k..]);
            for (row, x) in column[..k].iter_mut().enumerate() {
                r[row * n + k] = std::mem::replace(x, T::zero());
            }
            reflect(simd, &column[whole_vectors(k, m)..], self.scales[k], later, m);
        })
    }

    /// Multiplies columns by Q. If they start as the identity's, later reflections skip the first.
    pub fn apply(&self, columns: &mut [T], is_identity: bool) -> Result<(), OutOfMemory> {
        let (m, steps) = (self.rows, self.scales.len());
        let skipped = |start: usize| if is_identity { (start * m).min(columns.len()) } else { 0 };
        if steps <= NARROW / 3 || columns.len() <= SMALL.max(NARROW * m) {
            let firsts: Vec<usize> = (0..steps).map(skipped).collect();
            with_simd!(simd => for k in (0..steps).rev() {
                reflect(simd, &self.columns[k * m..][whole_vectors(k, m)..m], self.scales[k], &mut columns[firsts[k]..], m);
            });
            return Ok(());
        }
        let blocks: Vec<_> = (0..steps)
            .step_by(BLOCK)
            .map(|start| (start..steps.min(start + BLOCK), skipped(start)))
            .collect();
        for (block, first) in blocks.into_iter().rev() {
            let vectors = &self.columns[block.start * m..block.end * m];
            apply_block(
                vectors,
                &self.scales[block.clone()],
                block.start..m,
                false,
                &mut columns[first..],
            )?;
        }
        Ok(())
    }

    /// The first columns of Q, one after another.
    pub fn q_columns(&self, count: usize) -> Result<Elements<T>, OutOfMemory> {
        let mut q = Elements::zeros(count * self.rows)?;
        q.iter_mut().step_by(self.rows + 1).take(count.min(self.rows)).for_each(|x| *x = T::one());
        self.apply(&mut q, true)?;
        Ok(q)
    }
}

/// Replaces `x` by the vector of the reflection that clears its tail. Gives its new head, and τ.
#[inline(always)]
fn make_reflection<T: Real>(x: &mut [T]) -> (T, T) {
    let (head, tail) = (std::mem::replace(&mut x[0], T::one()), norm(&x[1..]));
    if tail.is_zero() {
        return (head, T::zero());
    }
    // Subnormal numbers have too few digits for a reflection, but scaling them up is exact.
    let is_tiny = Float::abs(head).max(tail) < T::min_positive_value() / T::epsilon();
    let unit = if is_tiny { T::epsilon() * T::epsilon() } else { T::one() };
    let (head, tail) = if is_tiny {
        divide_long(&mut x[1..], unit);
        (head / unit, norm(&x[1..]))
    } else {
        (head, tail)
    };
    let reflected = -T::rounded(hypot(head.wide(), tail.wide())).copysign(head);
    divide_long(&mut x[1..], head - reflected);
    (reflected * unit, (reflected - head) / reflected)
}

#[inline(always)]
fn divide_long<T: Real>(x: &mut [T], divisor: T) {
    by_stretches(
        x,
        #[inline(always)]
        |own| divide(own, divisor),
    )
}

/// Divides by a power of two near the greatest magnitude, and gives it. Squares then neither overflow
/// nor vanish.
pub fn normalise<T: Real>(x: &mut [T]) -> T {
    let greatest = stretches(x.len(), STRETCH).fold(0, |most, own| {
        with_simd!(_ => x[own].iter().fold(most, |most, x| x.wide().abs().to_bits().max(most)))
    });
    let scale = T::rounded(binade(f64::from_bits(greatest))).max(T::min_positive_value());
    with_simd!(_ => divide_long(x, scale));
    scale
}

/// Reflects the end of each of the `columns`, which are `m` long.
#[inline(always)]
fn reflect<S: Simd, T: Real>(simd: S, vector: &[T], scale: T, mut columns: &mut [T], m: usize) {
    while !columns.is_empty() && !scale.is_zero() {
        let count = if columns.len() >= 4 * m { 4 } else { 1 };
        let own = columns.split_off_mut(..count * m).expect("whole columns");
        match (count, m > STRETCH) {
            (4, false) => reflect_together::<S, T, 4, false>(simd, vector, scale, own),
            (_, false) => reflect_together::<S, T, 1, false>(simd, vector, scale, own),
            (4, true) => reflect_together::<S, T, 4, true>(simd, vector, scale, own),
            (_, true) => reflect_together::<S, T, 1, true>(simd, vector, scale, own),
        }
        if columns.len() > SMALL {
            tick();
        }
    }
}

/// Loops over stretches would slow a small QR by a twentieth.
#[inline(always)]
fn reflect_together<S: Simd, T: Real, const N: usize, const IS_TALL: bool>(
    simd: S,
    vector: &[T],
    scale: T,
    columns: &mut [T],
) {
    let (m, length, lanes) = (columns.len() / N, vector.len(), T::Vector::<S>::LEN);
    let whole = length - length % (2 * lanes);
    let longest = if IS_TALL { STRETCH } else { whole };
    let mut ends = columns.chunks_exact_mut(m).map(|column| &mut column[m - length..][..length]);
    let mut columns = [(); N].map(|()| ends.next().expect("there are so many"));
    let [mut even, mut odd] = [splats(simd, [T::zero(); N]); 2];
    for stretch in stretches(whole, longest) {
        for at in stretch.step_by(2 * lanes) {
            let (first, second) = (load(simd, vector, at), load(simd, vector, at + lanes));
            for number in 0..N {
                even[number] = load(simd, columns[number], at).mul_add(first, even[number]);
                odd[number] = load(simd, columns[number], at + lanes).mul_add(second, odd[number]);
            }
        }
    }
    let mut factors = [T::zero(); N];
    for (number, column) in columns.iter_mut().enumerate() {
        let rest = dot(&vector[whole..], &column[whole..]);
        let factor = scale * ((even[number] + odd[number]).reduce_sum() + rest);
        subtract_multiple(&mut column[whole..], factor, &vector[whole..]);
        factors[number] = -factor;
    }
    let factors = splats(simd, factors);
    for stretch in stretches(whole, longest) {
        for at in stretch.step_by(lanes) {
            let own = load(simd, vector, at);
            for (column, factor) in columns.iter_mut().zip(factors) {
                store(own.mul_add(factor, load(simd, column, at)), column, at);
            }
        }
    }
}

/// Applies the product of some reflections, or its transpose, to these `rows` of the `columns`.
fn apply_block<T: Real>(
    vectors: &[T],
    scales: &[T],
    rows: Range<usize>,
    is_transposed: bool,
    columns: &mut [T],
) -> Result<(), OutOfMemory> {
    let (m, size, count) = (rows.end, scales.len(), columns.len() / rows.end);
    if count == 0 {
        return Ok(());
    }
    checkpoint();
    let (vectors, columns) = (&vectors[rows.start..], &mut columns[rows.start..]);
    let (v, v_transposed) = (strided(vectors, [1, m]), strided(vectors, [m, 1]));
    let mut products = vec![T::zero(); size * size];
    multiply([v_transposed, v], rows.len(), rows_of(&mut products, [size, size], size))?;
    let mut t = vec![T::zero(); size * size];
    for (j, &scale) in scales.iter().enumerate() {
        for i in 0..j {
            t[i * size + j] = -scale * dot(&t[i * size..][i..j], &products[j * size..][i..j]);
        }
        t[j * size + j] = scale;
    }

    // By columns, C - V T Vᵀ C is Cᵀ - Cᵀ V Tᵀ Vᵀ.
    let [mut projected, mut weights] = [(); 2].map(|()| vec![T::zero(); count * size]);
    multiply(
        [strided(columns, [m, 1]), v],
        rows.len(),
        rows_of(&mut projected, [count, size], size),
    )?;
    let t = strided(&t, if is_transposed { [size, 1] } else { [1, size] });
    multiply(
        [strided(&projected, [size, 1]), t],
        size,
        rows_of(&mut weights, [count, size], size),
    )?;
    subtract_matmul(
        [strided(&weights, [size, 1]), v_transposed],
        size,
        rows_of(columns, [count, rows.len()], m),
    )
}

/// Squares that overflow or vanish are taken again, scaled.
#[inline(always)]
fn norm<T: Real>(x: &[T]) -> T {
    let (first, rest) = x.split_at(x.len().min(STRETCH));
    let mut squares = dot(first, first);
    for own in stretches(rest.len(), STRETCH) {
        squares += dot(&rest[own.clone()], &rest[own]);
    }
    if Float::is_normal(squares * T::epsilon()) {
        return Float::sqrt(squares);
    }
    let elements = || stretches(x.len(), STRETCH).flat_map(|own| &x[own]);
    let greatest = elements().fold(T::zero(), |most, &x| most.max(Float::abs(x)));
    let squares = elements().fold(T::zero(), |sum, &x| sum + (x / greatest) * (x / greatest));
    if greatest.is_zero() { greatest } else { Float::sqrt(squares) * greatest }
}
