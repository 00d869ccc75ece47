//! Substitution for many right-hand sides. Threads share them in narrow strips, each of which stays in
//! cache while it is solved, with a few of its rows at a time in registers.

use crate::field::{Real, load, splats, store};
use bytemuck::cast_slice_mut;
use fearless_simd::{Simd, SimdBase, SimdFloat};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel;
use rexla_tensor::OutOfMemory;

const ROWS: usize = 4;
const VECTORS: usize = 2;
const STRIP_BYTES: usize = 128;

/// Solves with a lower triangle. An upper one is that with both axes reversed, and the rows of `sides`.
pub fn solve<T: Real>(
    lower: ArrayView2<T>,
    unit_diagonal: bool,
    mut sides: ArrayViewMut2<T>,
) -> Result<(), OutOfMemory> {
    let (n, width) = (lower.nrows(), STRIP_BYTES / size_of::<T>());
    // Each few rows are packed column by column, as far as their diagonal.
    let blocks = n.div_ceil(ROWS);
    let mut memory = Workspace::take(blocks * (blocks + 1) / 2 * ROWS * size_of::<[T; ROWS]>())?;
    let (packed, _) = cast_slice_mut::<u8, T>(&mut memory).as_chunks_mut::<ROWS>();
    for row in 0..blocks * ROWS {
        let start = row / ROWS * (row / ROWS + 1) / 2 * ROWS;
        let (before, diagonal) = packed[start..=start + row].split_at_mut(row);
        diagonal[0][row % ROWS] =
            if row < n && !unit_diagonal { lower[[row, row]] } else { T::one() };
        let given = lower.row(row.min(n - 1));
        for (column, to) in before.iter_mut().enumerate() {
            to[row % ROWS] = if row < n { -given[column] } else { T::zero() };
        }
    }

    let (work, packed) = (n * n * sides.ncols() * size_of::<T>() / 4, &*packed);
    let start = || Workspace::take(blocks * ROWS * STRIP_BYTES);
    let strips = sides.axis_chunks_iter_mut(Axis(1), width);
    parallel::for_each_with(work, strips, start, |memory, mut sides| {
        let (strip, used) = (cast_slice_mut::<u8, T>(memory), sides.ncols());
        strip.fill(T::zero());
        for (to, row) in strip.chunks_mut(width).zip(sides.rows()) {
            to[..used].copy_from_slice(row.to_slice().expect("contiguous rows"));
        }
        with_simd!(simd => solve_strip(simd, packed, strip, used));
        for (from, row) in strip.chunks(width).zip(sides.rows_mut()) {
            row.into_slice().expect("contiguous rows").copy_from_slice(&from[..used]);
        }
    })
}

#[inline(always)]
fn solve_strip<S: Simd, T: Real>(simd: S, packed: &[[T; ROWS]], strip: &mut [T], used: usize) {
    let (width, lanes) = (STRIP_BYTES / size_of::<T>(), T::Vector::<S>::LEN);
    for left in (0..used).step_by(VECTORS * lanes) {
        let mut packed = packed;
        for top in (0..strip.len() / width).step_by(ROWS) {
            let block = packed.split_off(..top + ROWS).expect("it has every row");
            let place = |row: usize, vector: usize| (top + row) * width + left + vector * lanes;
            let mut sums = [splats(simd, [T::zero(); ROWS]); VECTORS];
            for (&factors, solved) in block[..top].iter().zip(strip.chunks_exact(width)) {
                let factors = splats(simd, factors);
                for (vector, sums) in sums.iter_mut().enumerate() {
                    let x = load(simd, solved, left + vector * lanes);
                    for row in 0..ROWS {
                        sums[row] = factors[row].mul_add(x, sums[row]);
                    }
                }
            }
            for row in 0..ROWS {
                let factors = splats(simd, block[top + row]);
                for (vector, sums) in sums.iter_mut().enumerate() {
                    let x = (load(simd, strip, place(row, vector)) + sums[row]) / factors[row];
                    store(x, strip, place(row, vector));
                    for later in row + 1..ROWS {
                        sums[later] = factors[later].mul_add(x, sums[later]);
                    }
                }
            }
        }
    }
}
