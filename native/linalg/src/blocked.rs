//! Float products through the microkernel, in passes over the inner axis.

use crate::left::{Left, ranges};
use crate::method::{Emit, Method};
use crate::microkernel::{self, Panels, ROWS, ROWS_AHEAD, Totals};
use fearless_simd::{Simd, SimdBase};
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};
use rexla_kernels::movement::transpose;
use rexla_kernels::simd::{Lane, prefetch};
use rexla_kernels::{cancellation, with_simd};

/// The packed right operand stays in half of the second-level cache, and six left rows in the
/// first. Both sizes count vectors, since processors with wider ones have larger caches.
const PACKED_VECTORS: usize = 8 << 10;
const DEPTH_VECTORS: usize = 64;
/// Up to this depth, one pass is worth a narrower block.
const SINGLE_PASS_BYTES: usize = 3 << 10;
const MOST_COLUMNS: usize = 512;
/// Left rows that are not contiguous are copied this many at a time.
const GROUP: usize = 8 * ROWS;

/// A narrow result is handed on in stretches of about this many elements.
const STRETCH: usize = 1024;

/// Copies each block of the right operand into panels first.
pub fn packing<T: Lane>(inner: usize) -> Method<T> {
    let (vector, panel) = (microkernel::vector_width::<T>(), microkernel::panel_width::<T>());
    let passes = if inner * size_of::<T>() <= SINGLE_PASS_BYTES {
        1
    } else {
        inner.div_ceil(DEPTH_VECTORS * vector)
    };
    let depth = inner.div_ceil(passes);
    let columns = (PACKED_VECTORS * vector / depth / panel * panel).min(MOST_COLUMNS);
    Method { depth, columns, workspace: workspace::<T>, multiply: multiply::<T> }
}

/// The sizes of the packed right operand, the totals, and the copied left rows.
fn parts<T>([rows, inner, columns]: [usize; 3], depth: usize) -> [usize; 3] {
    let columns = columns.next_multiple_of(microkernel::panel_width::<T>());
    let live_rows = if inner > depth { rows } else { rows.min(GROUP) };
    [depth * columns, live_rows * columns, GROUP.min(rows) * depth]
}

fn workspace<T>(sizes: [usize; 3], depth: usize) -> usize {
    parts::<T>(sizes, depth).iter().sum()
}

fn multiply<T: Lane>(
    lhs: Left<T>,
    rhs: ArrayView2<T>,
    depth: usize,
    workspace: &mut [T],
    emit: Emit<T>,
) {
    let ((rows, inner), columns) = (lhs.dim(), rhs.ncols());
    let [packed_size, totals_size, _] = parts::<T>([rows, inner, columns], depth);
    let (packed, workspace) = workspace.split_at_mut(packed_size);
    let (totals, copied) = workspace.split_at_mut(totals_size);
    let vector = microkernel::vector_width::<T>();
    let stride = columns.next_multiple_of(vector);

    for (pass, rhs) in ranges(inner, depth).zip(rhs.axis_chunks_iter(Axis(0), depth)) {
        let panels = pack(rhs, packed);
        for group in ranges(rows, GROUP) {
            cancellation::check();
            let first = if inner > depth { group.start * stride } else { 0 };
            let (top, totals) = (group.start, &mut totals[first..]);
            let group = lhs.part(group, pass.clone(), copied);
            // Equal heights: two tiles of 4 rows beat one of 6 and one of 2.
            let height = group.nrows().div_ceil(group.nrows().div_ceil(ROWS));
            // Rows that have been handed on, and where the next go among the totals.
            let (mut emitted, mut done) = (0, 0);
            for lhs in group.axis_chunks_iter(Axis(0), height) {
                let base = if inner > depth { 0 } else { emitted };
                let data = &mut totals[(done - base) * stride..];
                microkernel::multiply(
                    lhs,
                    &panels,
                    Totals { data, stride, accumulate: pass.start > 0 },
                );
                done += lhs.nrows();
                if pass.end == inner
                    && ((done - emitted) * columns >= STRETCH || done == group.nrows())
                {
                    emit(
                        top + emitted,
                        &mut totals[(emitted - base) * stride..(done - base) * stride],
                        stride,
                    );
                    emitted = done;
                }
            }
        }
    }
}

fn pack<'a, T: Lane>(rhs: ArrayView2<T>, packed: &'a mut [T]) -> Panels<'a, T> {
    let ((depth, columns), panel) = (rhs.dim(), microkernel::panel_width::<T>());
    let vector = microkernel::vector_width::<T>();
    let copied = if rhs.strides()[1] == 1 { columns / vector * vector } else { 0 };
    if copied > 0 {
        with_simd!(simd => pack_vectors::<_, T::Vector<_>>(simd, rhs, panel, packed));
    }

    for left in (copied / panel * panel..columns).step_by(panel) {
        let (start, end) = (copied.max(left), columns.min(left + panel));
        let out = ArrayViewMut2::from_shape((depth, panel), &mut packed[left * depth..]);
        let mut out = out.expect("room for a panel");
        transpose(rhs.slice(s![.., start..end]), out.slice_mut(s![.., start - left..end - left]));
        // Leftovers in the padding could be subnormal, and slow.
        out.slice_mut(s![.., end - left..(end - left).next_multiple_of(vector)]).fill(T::zero());
    }
    Panels::packed(packed, depth, columns)
}

/// Packs the whole vectors of contiguous rows.
#[inline(always)]
fn pack_vectors<S: Simd, V: SimdBase<S>>(
    simd: S,
    rhs: ArrayView2<V::Element>,
    panel: usize,
    packed: &mut [V::Element],
) {
    let ahead = rhs.strides()[0] * ROWS_AHEAD as isize / 2;
    for k in 0..rhs.nrows() {
        let row = rhs.row(k).to_slice().expect("contiguous rows");
        let (mut at, mut filled) = (k * panel, 0);
        for lanes in row.chunks_exact(V::LEN) {
            prefetch(lanes.as_ptr().wrapping_offset(ahead));
            V::from_slice(simd, lanes).store_slice(&mut packed[at + filled..][..V::LEN]);
            filled += V::LEN;
            if filled == panel {
                (at, filled) = (at + rhs.nrows() * panel, 0);
            }
        }
    }
}
