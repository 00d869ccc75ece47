//! Copies between rows and faer's columns. Its own copies across the grain are slow.

use crate::Element;
use bytemuck::cast_slice_mut;
use faer::{Mat, MatRef};

/// Columns that are copied together, so that whole cache lines are used.
const BAND: usize = 16;

pub fn load<T: Element>(data: &[T], rows: usize, columns: usize) -> Mat<T> {
    let mut matrix = Mat::zeros(rows, columns);
    let mut band = vec![T::zero(); BAND * rows];
    for first in (0..columns).step_by(BAND) {
        let width = BAND.min(columns - first);
        for (band, row) in band.chunks_mut(BAND).zip(data.chunks(columns)) {
            copy(&row[first..][..width], band);
        }
        for index in 0..width {
            let column = matrix.col_as_slice_mut(first + index).iter_mut();
            column.zip(band.as_chunks::<BAND>().0).for_each(|(out, row)| *out = row[index]);
        }
    }
    matrix
}

pub fn store<T: Element>(matrix: MatRef<T>, out: &mut [u8]) {
    store_columns(matrix, 0..matrix.ncols(), out);
}

/// Stores all the columns, in the given order.
pub fn store_columns<T: Element>(
    matrix: MatRef<T>,
    mut order: impl Iterator<Item = usize>,
    out: &mut [u8],
) {
    let ((rows, columns), out) = (matrix.shape(), cast_slice_mut::<_, T>(out));
    let mut band = vec![[T::zero(); BAND]; rows];
    for first in (0..columns).step_by(BAND) {
        let width = BAND.min(columns - first);
        for (index, column) in (0..width).zip(&mut order) {
            band.iter_mut()
                .zip(matrix.col(column).iter())
                .for_each(|(row, &value)| row[index] = value);
        }
        for (row, band) in out.chunks_mut(columns).zip(&band) {
            copy(&band[..width], &mut row[first..]);
        }
    }
}

/// A whole band's length is a constant, which saves a call.
fn copy<T: Element>(from: &[T], to: &mut [T]) {
    match from.first_chunk::<BAND>() {
        Some(whole) => to[..BAND].copy_from_slice(whole),
        None => to[..from.len()].copy_from_slice(from),
    }
}
