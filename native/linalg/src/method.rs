//! What the ways to multiply a block have in common, and how their rows reach the epilogue.

use crate::left::Left;
use bytemuck::cast_slice;
use ndarray::ArrayView2;
use rexla_kernels::number::Number;
use rexla_loops::Worker;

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

/// Finished rows of a block, and their place in the result.
pub struct Rows<'a, T> {
    pub values: &'a mut [T],
    /// Of each row, with the distance from one to the next among the values.
    pub columns: usize,
    pub stride: usize,
    /// The number of the first element in the result, and the length of the result's rows.
    pub first: usize,
    pub result_columns: usize,
}

impl<T: Number> Rows<'_, T> {
    /// Runs the epilogue on them.
    ///
    /// # Safety
    /// No other worker may be fed any of the same elements of the result.
    #[allow(unsafe_code)]
    pub unsafe fn feed(self, epilogue: &mut Worker) {
        let Rows { values, columns, stride, first, result_columns } = self;
        let rows = values.len() / stride;
        // Whole rows without their padding are one stretch of the result.
        let are_whole = columns == result_columns;
        if are_whole && stride != columns {
            for row in 1..rows {
                match columns {
                    ..8 => (0..columns)
                        .for_each(|at| values[row * columns + at] = values[row * stride + at]),
                    _ => values.copy_within(row * stride..row * stride + columns, row * columns),
                }
            }
        }
        let (stretches, length) = if are_whole { (1, rows * columns) } else { (rows, columns) };
        for row in 0..stretches {
            let start = (first + row * result_columns) * size_of::<T>();
            // SAFETY: passed on from the caller.
            unsafe { epilogue.feed(start, cast_slice(&values[row * stride..][..length])) };
        }
    }
}

impl<'a, T> Rows<'a, T> {
    /// All of a result.
    pub fn whole(values: &'a mut [T], columns: usize) -> Self {
        Self { values, columns, stride: columns, first: 0, result_columns: columns }
    }
}
