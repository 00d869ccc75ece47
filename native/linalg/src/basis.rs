//! The vectors of one part of a matrix that is being divided and conquered.

use crate::elements::Elements;
use crate::field::{Real, dot, rows_of, strided};
use crate::rotations::Vectors;
use rexla_kernels::with_simd;
use rexla_matmul::multiply_into;
use rexla_scheduler::parallel;
use rexla_tensor::OutOfMemory;

const WORK_PER_COEFFICIENT: usize = 200;

pub struct Basis<T> {
    /// Each one's first element, and each one's last. A merge needs no others, so values have the
    /// same bits with vectors as without.
    pub ends: [Vec<f64>; 2],
    /// One after another, if anybody wants them.
    vectors: Option<Elements<T>>,
}

impl<T: Real> Basis<T> {
    /// Of the first `count` elements of so many vectors.
    pub fn of(given: &Vectors, count: usize, is_wanted: bool) -> Result<Self, OutOfMemory> {
        let rows = || given.elements.chunks(given.count.max(1)).take(count);
        let mut vectors = is_wanted.then(|| Elements::zeros(count * count)).transpose()?;
        for (to, row) in vectors.iter_mut().flat_map(|all| all.chunks_mut(count)).zip(rows()) {
            to.iter_mut().zip(row).for_each(|(to, &x)| *to = T::rounded(x));
        }
        Ok(Self { ends: [0, count - 1].map(|at| rows().map(|row| row[at]).collect()), vectors })
    }

    /// The parts lie along a diagonal. Each new vector is a sum of theirs, and `coefficients` writes
    /// how much it has of each.
    pub fn merge(
        parts: &[Self],
        coefficients: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Self, OutOfMemory> {
        let n: usize = parts.iter().map(Self::count).sum();
        let (first, last) = (&parts[0].ends[0], &parts[parts.len() - 1].ends[1]);
        let kept = if parts[0].vectors.is_some() { n } else { 1 };
        let (mut weights, mut ends) = (Elements::<T>::zeros(n * kept)?, vec![[0.0; 2]; n]);
        let together = parallel::items_per_task(n * WORK_PER_COEFFICIENT);
        let tasks = weights.chunks_mut(together * kept).zip(ends.chunks_mut(together)).enumerate();
        parallel::for_each(n * n * WORK_PER_COEFFICIENT, tasks, |(task, (weights, ends))| {
            let mut row = vec![0.0; n];
            for ((weights, ends), number) in
                weights.chunks_mut(kept).zip(ends).zip(task * together..)
            {
                row.fill(0.0);
                coefficients(number, &mut row);
                with_simd!(_ => {
                    *ends = [dot(first, &row), dot(last, &row[n - last.len()..])];
                    weights.iter_mut().zip(&row).for_each(|(to, &x)| *to = flushed(T::rounded(x)));
                });
            }
        });

        let (mut vectors, mut start) =
            ((kept == n).then(|| Elements::zeros(n * n)).transpose()?, 0);
        for part in parts {
            let size = part.count();
            if let (Some(old), Some(new)) = (&part.vectors, &mut vectors) {
                let factors = [strided(&weights[start..], [n, 1]), strided(old, [size, 1])];
                let out = rows_of(&mut new[start..], [n, size], n);
                multiply_into(T::DTYPE, factors, size, out, |_, sum| flushed(sum))?;
            }
            start += size;
        }
        Ok(Self { ends: [0, 1].map(|end| ends.iter().map(|ends| ends[end]).collect()), vectors })
    }

    fn count(&self) -> usize {
        self.ends[0].len()
    }

    /// The vectors one after another, if they are wanted.
    pub fn in_order(&self, order: &[usize]) -> Result<Elements<T>, OutOfMemory> {
        let (n, vectors) = (order.len(), self.vectors.as_deref().unwrap_or_default());
        let mut ordered = Elements::zeros(vectors.len())?;
        for (to, &number) in ordered.chunks_mut(n).zip(order) {
            to.copy_from_slice(&vectors[number * n..][..n]);
        }
        Ok(ordered)
    }
}

/// Vectors often fade away along their length, and subnormal products are slow.
#[inline(always)]
fn flushed<T: Real>(x: T) -> T {
    if x.max(-x) < T::epsilon() * T::epsilon() { T::zero() } else { x }
}
