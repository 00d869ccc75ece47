//! Moves elements between layouts. Only their width matters, not their type.

mod block;
mod indexed;
mod strided;
mod transpose;

pub use block::Block;
pub use indexed::{Indices, Windows, read_index};
pub use strided::{Run, Strided};
pub use transpose::transpose;

use crate::number::match_width;
use crate::parallel::{self, Work};
use crate::streaming::{self, Writer};
use crate::with_simd;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ndarray::{ArrayViewD, ArrayViewMutD, Axis, Ix2};
use rexla_tensor::Layout;

/// What it costs to move a byte that is not in the nearest cache.
pub const WORK_PER_BYTE: Work = 1;

/// Fills `out` with copies of `element`.
pub fn fill(out: &mut [u8], element: &[u8]) {
    match_width!(element.len(), T => {
        let (out, element): (&mut [T], T) = (cast_slice_mut(out), bytemuck::pod_read_unaligned(element));
        with_simd!(_ => out.fill(element))
    })
}

/// [`fill`], on as many threads as pay off.
pub fn fill_array(out: &mut [u8], element: &[u8]) {
    let size = parallel::items_per_task(element.len() * WORK_PER_BYTE) * element.len();
    parallel::for_each(out.len() * WORK_PER_BYTE, out.chunks_mut(size), |out| {
        // `memset` writes whole cache lines without reading them first.
        if element.iter().all(|&byte| byte == element[0]) {
            out.fill(element[0])
        } else {
            fill(out, element)
        }
    });
}

/// Whether a layout is contiguous along an axis other than its last, and both are long.
pub fn is_transposition(layout: &Layout) -> bool {
    transposed_axis(&layout.collapsed()).is_some()
}

fn transposed_axis(collapsed: &Layout) -> Option<usize> {
    let Layout { dims, strides, .. } = collapsed;
    let last = dims.len() - 1;
    let axis = strides[..last].iter().rposition(|&stride| stride == 1)?;
    (strides[last] > 1 && dims[axis].min(dims[last]) >= 8).then_some(axis)
}

/// Copies the elements of `data` that `layout` picks into `out`, in row-major order.
pub fn read(data: &[u8], layout: &Layout, width: usize, out: &mut [u8]) {
    let layout = layout.collapsed();
    match transposed_axis(&layout) {
        Some(axis) => {
            match_width!(width, T => read_transposed::<T>(data, &layout, axis, out))
        }
        None if layout.strides[..] == [1] => {
            copy_bytes(&data[layout.offset * width..][..out.len()], out)
        }
        _ => {
            let source = Strided::new(data, &layout, width);
            let elements = parallel::items_per_task(width * WORK_PER_BYTE);
            let work = out.len() * WORK_PER_BYTE;
            let tasks = out.chunks_mut(elements * width).enumerate();
            parallel::for_each(work, tasks, |(task, out)| source.read(task * elements, out));
        }
    }
}

/// `copy_from_slice`, on as many threads as pay off.
#[inline]
pub fn copy_bytes(from: &[u8], to: &mut [u8]) {
    let (bytes, size) = (to.len(), parallel::items_per_task(WORK_PER_BYTE));
    if bytes <= size {
        return to.copy_from_slice(from);
    }
    let tasks = from.chunks(size).zip(to.chunks_mut(size));
    parallel::for_each(bytes * WORK_PER_BYTE, tasks, |(from, to)| {
        Writer::new(to, bytes).write(from)
    });
}

/// Reads a layout that is contiguous along `axis` rather than along its last.
fn read_transposed<T: Pod + Send + Sync>(
    data: &[u8],
    layout: &Layout,
    axis: usize,
    out: &mut [u8],
) {
    let (work, last) = (2 * out.len() * WORK_PER_BYTE, layout.dims.len() - 1);
    let whole = out.len();
    let order: Vec<_> = (0..last).filter(|&other| other != axis).chain([axis, last]).collect();
    let from = layout.view(cast_slice::<_, T>(data)).permuted_axes(&*order);
    let mut to = Layout::dense(&layout.dims).view_mut(cast_slice_mut(out)).permuted_axes(&*order);

    let size = parallel::items_per_task(work / from.len_of(Axis(0)));
    let size = if last == 1 { size.next_multiple_of(64) } else { size };
    let tasks = from.axis_chunks_iter(Axis(0), size).zip(to.axis_chunks_iter_mut(Axis(0), size));
    parallel::for_each(work, tasks, |(from, to)| transpose_planes(from, to, whole));
}

fn transpose_planes<T: Pod>(from: ArrayViewD<T>, mut to: ArrayViewMutD<T>, whole_bytes: usize) {
    if from.ndim() > 2 {
        from.outer_iter()
            .zip(to.outer_iter_mut())
            .for_each(|(from, to)| transpose_planes(from, to, whole_bytes));
    } else if let (Ok(from), Ok(to)) = (from.into_dimensionality::<Ix2>(), to.into_dimensionality())
    {
        match streaming::is_worthwhile(whole_bytes) {
            true => transpose::transpose_streaming(from, to),
            false => transpose(from, to),
        }
    }
}
