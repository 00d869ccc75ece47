//! LU with partial pivoting, blocked as LAPACK's `getrf`. A panel of columns is eliminated in a
//! transposed copy, and a matmul then updates all that is to its right.

use crate::field::{
    Field, copy_transposed, divide, rows_of, strided, subtract_matmul, subtract_multiple,
};
use crate::triangular::{Rows, Triangle};
use rexla_kernels::with_simd;
use rexla_scheduler::checkpoint;
use rexla_tensor::OutOfMemory;

/// The columns of a panel. A large matrix has wider ones, so that it is passed over less often.
fn panel_width(rows: usize) -> usize {
    if rows > 768 { 64 } else { 32 }
}

pub fn scratch_length([m, n]: [usize; 2]) -> usize {
    m * panel_width(m).min(n)
}

/// Replaces `a` by both factors. Gives the row that each step swapped in, and the source of each row.
pub fn factor<T: Field>(
    a: &mut [T],
    [m, n]: [usize; 2],
    [pivots, sources]: [&mut [i64]; 2],
    scratch: &mut [T],
) -> Result<(), OutOfMemory> {
    (0..).zip(&mut *sources).for_each(|(row, source)| *source = row);
    for start in (0..m.min(n)).step_by(panel_width(m)) {
        let (height, width) = (m - start, panel_width(m).min(m.min(n) - start));
        let (end, corner, panel) =
            (start + width, start * n + start, &mut scratch[..height * width]);
        copy_transposed(&a[corner..], panel, [height, width], [n, height]);
        eliminate(panel, height, &mut pivots[start..end]);
        for (row, pivot) in (start..end).zip(&mut pivots[start..end]) {
            *pivot += start as i64;
            sources.swap(row, *pivot as usize);
            if width < n
                && let Ok([own, other]) =
                    a.get_disjoint_mut([row, *pivot as usize].map(|row| row * n..row * n + n))
            {
                own.swap_with_slice(other);
            }
        }
        copy_transposed(panel, &mut a[corner..], [width, height], [height, n]);
        if end < n {
            checkpoint();
            let mut square = vec![T::zero(); width * width];
            copy_transposed(panel, &mut square, [width, width], [height, width]);
            let (upper, lower) = a.split_at_mut(end * n);
            let (right, rows) = (&mut upper[corner + width..], Rows { length: n - end, stride: n });
            Triangle { lower: true, unit_diagonal: true }.solve(
                &square,
                Rows { length: width, stride: width },
                right,
                rows,
            )?;
            if end < m {
                let factors = [strided(&panel[width..], [1, height]), strided(right, [n, 1])];
                subtract_matmul(factors, width, rows_of(&mut lower[end..], [m - end, n - end], n))?;
            }
        }
    }
    Ok(())
}

/// Of columns that are each `height` long. A zero pivot is stepped over.
fn eliminate<T: Field>(columns: &mut [T], height: usize, pivots: &mut [i64]) {
    with_simd!(_ => for (k, pivot) in pivots.iter_mut().enumerate() {
        let best = k + first_greatest(&columns[k * height..][k..height]);
        *pivot = best as i64;
        if best != k {
            (0..columns.len()).step_by(height).for_each(|top| columns.swap(top + k, top + best));
        }
        let (column, mut later) = columns[k * height..].split_at_mut(height);
        let (head, below) = (column[k], &mut column[k + 1..]);
        if !head.is_zero() {
            divide(below, head);
        }
        while let Some(other) = later.split_off_mut(..height) {
            let factor = other[k];
            subtract_multiple(&mut other[k + 1..], factor, below);
        }
    })
}

/// By |re| + |im|, as in LAPACK. A NaN beats every number.
#[inline(always)]
fn first_greatest<T: Field>(column: &[T]) -> usize {
    let size = |x: &T| x.l1_norm().into().to_bits();
    let greatest = column.iter().map(size).fold(0, u64::max);
    column.iter().position(|x| size(x) == greatest).unwrap_or(0)
}
