//! Float products of few rows by contiguous columns, as plain dot products. Packing would cost
//! more than the arithmetic.

use crate::left::{Left, ranges};
use crate::method::{Emit, Method};
use fearless_simd::{Simd, SimdFloat};
use ndarray::ArrayView2;
use rexla_kernels::simd::Lane;
use rexla_kernels::with_simd;

/// Columns that share each load of a row. They are far apart, since memory is quickest when
/// several long stretches are read side by side.
const TOGETHER: usize = 8;

pub fn method<T: Lane>() -> Method<T> {
    let workspace = |[rows, inner, columns]: [usize; 3], _| rows * (inner + columns);
    Method { depth: 4096, columns: 512, workspace, multiply }
}

fn multiply<T: Lane>(
    lhs: Left<T>,
    rhs: ArrayView2<T>,
    depth: usize,
    workspace: &mut [T],
    emit: Emit<T>,
) {
    let ((rows, inner), columns) = (lhs.dim(), rhs.ncols());
    let (totals, copied) = workspace.split_at_mut(rows * columns);
    let lhs = lhs.part(0..rows, 0..inner, copied);
    totals.fill(T::zero());
    let apart = columns.div_ceil(TOGETHER);
    with_simd!(simd => for first in 0..apart {
        for part in ranges(inner, depth) {
            // Past the edge, the last column is computed again and ignored.
            let mut group = [&[][..]; TOGETHER];
            for (index, member) in group.iter_mut().enumerate() {
                let column = rhs.column((first + index * apart).min(columns - 1));
                *member = &column.to_slice().expect("contiguous columns")[part.clone()];
            }
            for (index, totals) in totals.chunks_exact_mut(columns).enumerate() {
                let row = &lhs.row(index).to_slice().expect("contiguous rows")[part.clone()];
                let sums = dots::<_, T::Vector<_>>(simd, row, group);
                totals[first..].iter_mut().step_by(apart).zip(sums).for_each(|(total, sum)| *total += sum);
            }
        }
    });
    emit(0, totals, columns);
}

#[inline(always)]
fn dots<S: Simd, V: SimdFloat<S>>(
    simd: S,
    row: &[V::Element],
    columns: [&[V::Element]; TOGETHER],
) -> [V::Element; TOGETHER] {
    let mut sums = [V::splat(simd, Default::default()); TOGETHER];
    let whole = row.len() / V::LEN * V::LEN;
    assert!(columns.iter().all(|column| column.len() == row.len()));
    for start in (0..row.len() / V::LEN).map(|vector| vector * V::LEN) {
        let factors = V::from_slice(simd, &row[start..start + V::LEN]);
        for (sum, column) in sums.iter_mut().zip(columns) {
            *sum = factors.mul_add(V::from_slice(simd, &column[start..start + V::LEN]), *sum);
        }
    }
    let mut totals = [V::Element::default(); TOGETHER];
    for index in 0..TOGETHER {
        totals[index] = sums[index].reduce_sum();
        for k in whole..row.len() {
            totals[index] += row[k] * columns[index][k];
        }
    }
    totals
}
