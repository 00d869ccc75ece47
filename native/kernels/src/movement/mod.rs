//! Moves elements between layouts. Only their width matters, not their type.

mod block;
mod indexed;
mod strided;
mod transpose;

pub use block::Block;
pub use indexed::{Indices, Windows, read_index};
pub use strided::Strided;
pub use transpose::{Transposition, transpose};

use crate::number::match_width;
use crate::simd::CACHE_LINE;
use crate::streaming::{self, Streams};
use crate::with_simd;
use bytemuck::cast_slice_mut;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::Destination;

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

/// `copy_from_slice`, on as many threads as pay off.
#[inline]
#[allow(unsafe_code)]
pub fn copy_array(from: &[u8], to: &mut Destination) {
    assert_eq!(from.len(), to.size());
    // Each byte is read and written.
    let (bytes, work) = (from.len(), 2 * from.len() * WORK_PER_BYTE);
    // SAFETY: it is only given copies of bytes.
    let memory = unsafe { to.memory() };
    if work < parallel::SMALLEST_MOVE {
        memory.write_copy_of_slice(from);
    } else {
        let size = parallel::even_task(work, bytes, CACHE_LINE);
        let tasks = from.chunks(size).zip(memory.chunks_mut(size));
        parallel::for_each(work, tasks, |(from, to)| {
            if streaming::is_worthwhile(bytes) {
                Streams::default().write(from, to);
            } else {
                to.write_copy_of_slice(from);
            }
        });
    }
    // SAFETY: the lengths are equal, so all of it has been copied to.
    unsafe { to.assume_written() }
}
