//! The left operand of one block, handed out in parts whose rows are contiguous.

use bytemuck::{Pod, cast_slice_mut};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use rexla_kernels::movement::{Strided, transpose};
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Left<'a, 'data, T> {
    Matrix(ArrayView2<'a, T>),
    /// Rows that two strides cannot describe, such as the patches of an image. They are the
    /// elements of `source` from `first` on.
    Gathered {
        source: &'a Strided<'data>,
        first: usize,
        dim: (usize, usize),
    },
}

impl<T: Pod> Left<'_, '_, T> {
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Left::Matrix(matrix) => matrix.dim(),
            Left::Gathered { dim, .. } => *dim,
        }
    }

    /// The part where it is if its rows are contiguous, or else a copy of it in `space`.
    pub fn part<'a>(
        &'a self,
        rows: Range<usize>,
        columns: Range<usize>,
        space: &'a mut [T],
    ) -> ArrayView2<'a, T> {
        let dim = (rows.len(), columns.len());
        let space = &mut space[..dim.0 * dim.1];
        match self {
            Left::Matrix(matrix) => {
                let part = within(matrix.view(), rows, columns);
                if dim.1 == 1 || part.strides()[1] == 1 {
                    return part;
                }
                transpose(part, ArrayViewMut2::from_shape(dim, space).expect("room for a copy"));
            }
            &Left::Gathered { source, first, dim: (_, inner) } => {
                let stretch = if dim.1 == inner { space.len() } else { dim.1 };
                for (row, out) in rows.zip(space.chunks_exact_mut(stretch)) {
                    source.read(first + row * inner + columns.start, cast_slice_mut(out));
                }
            }
        }
        ArrayView2::from_shape(dim, space).expect("room for a copy")
    }
}

/// Consecutive ranges of at most `size` that cover `0..length`.
pub fn ranges(length: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(size).map(move |start| start..length.min(start + size))
}

/// A block of a matrix. Slicing takes several times as long as splitting.
pub fn within<T>(
    matrix: ArrayView2<T>,
    rows: Range<usize>,
    columns: Range<usize>,
) -> ArrayView2<T> {
    let rows = matrix.split_at(Axis(0), rows.end).0.split_at(Axis(0), rows.start).1;
    rows.split_at(Axis(1), columns.end).0.split_at(Axis(1), columns.start).1
}
