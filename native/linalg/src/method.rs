//! What the ways to multiply a block have in common, and how their rows reach the epilogue.

use crate::left::Left;
use bytemuck::cast_slice;
use ndarray::ArrayView2;
use rexla_kernels::number::Number;
use rexla_kernels::tile::Machine;

/// Takes finished rows of a block: the number of the first, their values, and the distance
/// from one row to the next among those.
pub type Emit<'a, T> = &'a mut dyn FnMut(usize, &mut [T], usize);

/// One way to multiply.
pub struct Method<T> {
    /// How many products one pass over a block adds up.
    pub depth: usize,
    /// The most columns in a block.
    pub columns: usize,
    /// The elements of workspace that a block of `[rows, inner, columns]` needs at `depth`.
    pub workspace: fn([usize; 3], usize) -> usize,
    pub multiply: Multiply<T>,
}

type Multiply<T> = fn(Left<T>, ArrayView2<T>, usize, &mut [T], Emit<T>);

/// Runs the epilogue on rows of `width` values that are `stride` apart, for rows of the result
/// that are `n` apart from element `first` on.
#[allow(unsafe_code)]
pub fn feed<T: Number>(
    machine: &mut Machine,
    first: usize,
    values: &mut [T],
    [width, stride, n]: [usize; 3],
) {
    let rows = values.len() / stride;
    // Whole rows without their padding are one stretch of the result.
    if width == n && stride != n {
        match width {
            ..8 => (0..rows * width)
                .zip((0..rows).flat_map(|row| row * stride..row * stride + width))
                .for_each(|(to, from)| values[to] = values[from]),
            _ => (1..rows).for_each(|row| {
                values.copy_within(row * stride..row * stride + width, row * width)
            }),
        }
    }
    let (stretches, length) = if width == n { (1, rows * n) } else { (rows, width) };
    for index in 0..stretches {
        // SAFETY: blocks do not overlap, and each belongs to one task.
        unsafe {
            machine.run(first + index * n, length, cast_slice(&values[index * stride..][..length]))
        };
    }
}
