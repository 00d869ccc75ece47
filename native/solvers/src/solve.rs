//! Triangular systems, in f64 or c128.

use crate::Element;
use bytemuck::{cast_slice, cast_slice_mut};
use faer::{MatMut, MatRef};
use num_complex::Complex64;
use rexla_tensor::DType;

/// Replaces `sides`, which are `rows × columns`, by the solutions.
pub fn solve_triangular(
    dtype: DType,
    [lower, unit_diagonal]: [bool; 2],
    a: &[u8],
    sides: &mut [u8],
    [rows, columns]: [usize; 2],
) {
    let solve = if dtype == DType::F64 { solve::<f64> } else { solve::<Complex64> };
    solve([lower, unit_diagonal], a, sides, [rows, columns])
}

fn solve<T: Element>(form: [bool; 2], a: &[u8], sides: &mut [u8], [rows, columns]: [usize; 2]) {
    let a = MatRef::<T>::from_row_major_slice(cast_slice(a), rows, rows);
    let sides = MatMut::<T>::from_row_major_slice_mut(cast_slice_mut(sides), rows, columns);
    match form {
        [true, false] => a.solve_lower_triangular_in_place(sides),
        [true, true] => a.solve_unit_lower_triangular_in_place(sides),
        [false, false] => a.solve_upper_triangular_in_place(sides),
        [false, true] => a.solve_unit_upper_triangular_in_place(sides),
    }
}
