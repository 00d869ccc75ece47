//! Copies a column-major matrix into a row-major one, a square of vectors at a time.
#![allow(unsafe_code)]

use super::WORK_PER_BYTE;
use crate::number::match_width;
use crate::simd::{CACHE_LINE, prefetch};
use crate::streaming::{self, Streams};
use crate::with_simd;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, u8x16, u16x8, u32x4, u32x8, u64x2};
use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, ArrayViewMutD, Axis, IxDyn};
use rexla_scheduler::parallel;
use rexla_tensor::{Destination, Layout};
use std::mem::MaybeUninit;

/// Shorter axes do not fill a square.
const SHORTEST_SIDE: usize = 8;
/// A block of this many rows and bytes in each is transposed on the stack.
const ROWS: usize = 64;
const ROW_BYTES: usize = 512;

/// A view that is contiguous along an axis other than its last.
#[derive(Debug)]
pub struct Transposition {
    layout: Layout,
    axis: usize,
    width: usize,
}

impl Transposition {
    pub fn new(layout: &Layout, width: usize) -> Option<Self> {
        let layout = layout.collapsed();
        let (Layout { dims, strides, .. }, last) = (&layout, layout.dims.len() - 1);
        let axis = strides[..last].iter().rposition(|&stride| stride == 1)?;
        let is_long = strides[last] > 1 && dims[axis].min(dims[last]) >= SHORTEST_SIDE;
        is_long.then_some(Self { layout, axis, width })
    }

    /// Copies the view of `data` into `out`, in row-major order.
    pub fn copy(&self, data: &[u8], out: &mut Destination) {
        // SAFETY: it is only given copies of bytes.
        match_width!(self.width, T => self.copy_as::<T>(cast_slice(data), unsafe { out.memory() }));
        // SAFETY: the view of it that was filled is checked to have all of its bytes.
        unsafe { out.assume_written() }
    }

    fn copy_as<T: Pod + Sync>(&self, data: &[T], out: &mut [MaybeUninit<u8>]) {
        let (bytes, last) = (out.len(), self.layout.dims.len() - 1);
        assert_eq!(bytes, self.layout.count() * self.width);
        let others = (0..last).filter(|&other| other != self.axis);
        let order: Vec<_> = others.chain([self.axis, last]).collect();
        let mut byte_dims = self.layout.dims.clone();
        byte_dims[last] *= self.width;
        let from = self.layout.view(data).permuted_axes(&*order);
        let to = ArrayViewMutD::from_shape(IxDyn(&byte_dims), out).expect("the sizes agree");
        let mut to = to.permuted_axes(&*order);

        let work = 2 * bytes * WORK_PER_BYTE;
        let size = parallel::items_per_task(work / from.len_of(Axis(0)));
        let size = if last == 1 { size.next_multiple_of(ROWS) } else { size };
        // A few long rows are cut as well, so that threads get even shares.
        let column_work = work / from.len_of(Axis(0)) * size / from.len_of(Axis(last));
        let columns = parallel::items_per_task(column_work).next_multiple_of(ROW_BYTES);
        let bands =
            from.axis_chunks_iter(Axis(0), size).zip(to.axis_chunks_iter_mut(Axis(0), size));
        let mut tasks = Vec::new();
        for (mut from, mut to) in bands {
            while from.len_of(Axis(last)) > columns + columns / 2 {
                let (read, written);
                (read, from) = from.split_at(Axis(last), columns);
                (written, to) = to.split_at(Axis(last), columns * self.width);
                tasks.push((read, written));
            }
            tasks.push((from, to));
        }
        let is_streamed = streaming::is_worthwhile(bytes);
        parallel::for_each(work, tasks.into_iter(), |(from, to)| {
            planes(from, to, &mut [0; ROWS * ROW_BYTES / 16], is_streamed)
        });
    }
}

/// Goes by way of `block`, whose rows are then written in long stretches.
fn planes<T: Pod>(
    from: ArrayViewD<T>,
    mut to: ArrayViewMutD<MaybeUninit<u8>>,
    block: &mut [u128],
    is_streamed: bool,
) {
    if from.ndim() > 2 {
        let pairs = from.outer_iter().zip(to.outer_iter_mut());
        return pairs.for_each(|(from, to)| planes(from, to, block, is_streamed));
    }
    let from: ArrayView2<T> = from.into_dimensionality().expect("a plane");
    let mut to: ArrayViewMut2<_> = to.into_dimensionality().expect("a plane");
    let (block, columns): (&mut [T], _) = (cast_slice_mut(block), ROW_BYTES / size_of::<T>());
    for (from, to) in
        from.axis_chunks_iter(Axis(0), ROWS).zip(to.axis_chunks_iter_mut(Axis(0), ROWS))
    {
        let rows = to.into_outer_iter_mut().map(|row| row.into_slice().expect("contiguous rows"));
        let (mut rows, mut streams) = (Vec::from_iter(rows), Streams::default());
        for from in from.axis_chunks_iter(Axis(1), columns) {
            rexla_scheduler::tick();
            transpose(from, ArrayViewMut2::from_shape(from.dim(), block).expect("there is room"));
            for (row, values) in rows.iter_mut().zip(block.chunks(from.ncols())) {
                let out = row.split_off_mut(..size_of_val(values)).expect("rows of one length");
                if is_streamed {
                    streams.write(cast_slice(values), out);
                } else {
                    out.write_copy_of_slice(cast_slice(values));
                }
            }
        }
    }
}

/// Copies `from` into `to`. It is fast when the columns of `from` and the rows of `to` are
/// contiguous, and right in any case.
pub fn transpose<T: Pod>(from: ArrayView2<T>, mut to: ArrayViewMut2<T>) {
    let is_fast = (from.strides()[0], to.strides()[1]) == (1, 1);
    if !(is_fast && with_simd!(simd => squares(simd, &from, &mut to))) {
        to.assign(&from);
    }
}

/// Copies it all in squares, of which the last overlap. Says whether any fit.
#[inline(always)]
fn squares<S: Simd, T: Pod>(simd: S, from: &ArrayView2<T>, to: &mut ArrayViewMut2<T>) -> bool {
    let side = from.nrows().min(from.ncols());
    match size_of::<T>() {
        1 if side >= 16 => squares_of::<S, u8x16<S>, T>(simd, from, to),
        2 if side >= 8 => squares_of::<S, u16x8<S>, T>(simd, from, to),
        // Sixteen rows that are a power of two apart do not fit one set of the cache.
        4 if side >= 8 && S::u32s::LEN >= 8 => squares_of::<S, u32x8<S>, T>(simd, from, to),
        4 if side >= 4 => squares_of::<S, u32x4<S>, T>(simd, from, to),
        8 if side >= S::u64s::LEN => squares_of::<S, S::u64s, T>(simd, from, to),
        8 if side >= 2 => squares_of::<S, u64x2<S>, T>(simd, from, to),
        _ => return false,
    }
    true
}

#[inline(always)]
fn squares_of<S: Simd, V: SimdBase<S, Element: Pod>, T: Pod>(
    simd: S,
    from: &ArrayView2<T>,
    to: &mut ArrayViewMut2<T>,
) {
    let side = V::LEN;
    let starts = |size: usize| (0..size.div_ceil(side)).map(move |at| (at * side).min(size - side));
    for left in starts(from.ncols()) {
        let mut columns: [&[V::Element]; 16] = [&[]; 16];
        for (index, column) in columns[..side].iter_mut().enumerate() {
            *column = cast_slice(from.column(left + index).to_slice().expect("contiguous columns"));
            // Short columns that are far apart are beyond the processor's own prefetching.
            if size_of_val(*column) <= 8 * CACHE_LINE {
                let ahead = column.as_ptr().wrapping_offset(2 * side as isize * from.strides()[1]);
                (0..size_of_val(*column))
                    .step_by(CACHE_LINE)
                    .for_each(|offset| prefetch(ahead.wrapping_byte_add(offset)));
            }
        }
        for top in starts(from.nrows()) {
            let mut vectors = [V::splat(simd, bytemuck::Zeroable::zeroed()); 16];
            for index in 0..side {
                vectors[index] = V::from_slice(simd, &columns[index][top..top + side]);
            }
            // Each round of interleaving moves one bit of the column number into the row number.
            for _ in 0..side.ilog2() {
                let before = vectors;
                for index in 0..side / 2 {
                    (vectors[2 * index], vectors[2 * index + 1]) =
                        before[index].interleave(before[index + side / 2]);
                }
            }
            for (index, vector) in vectors[..side].iter().enumerate() {
                let row = to.row_mut(top + index).into_slice().expect("contiguous rows");
                vector.store_slice(cast_slice_mut(&mut row[left..left + side]));
            }
        }
    }
}
