//! Gathers and scatters windows of a dense array, at positions read from another array.

mod scatter;

use super::WORK_PER_BYTE;
use crate::number::match_width;
use crate::simd::{CACHE_LINE, prefetch};
use crate::streaming::Writer;
use crate::{match_type, with_simd};
use bytemuck::{cast_slice, cast_slice_mut};
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{ArrayShape, DType, Layout};
use smallvec::SmallVec;

/// What it costs to read an index vector and jump to where it points.
const WORK_PER_WINDOW: Work = 60;
/// Indices are turned into offsets this many at a time.
const BATCH: usize = 256;
/// The offset of a window that is out of range.
const NOWHERE: usize = usize::MAX;
/// How many windows ahead to prefetch, and how much of each.
const AHEAD: usize = 16;
const PREFETCHED_BYTES: usize = 1024;

/// Element `position` of an array of integers, saturated.
#[inline]
pub fn read_index(dtype: DType, data: &[u8], position: usize) -> i64 {
    match_type!(dtype.native(),
        T in integers => {
            let index: T = bytemuck::pod_read_unaligned(&data[position * size_of::<T>()..][..size_of::<T>()]);
            i128::from(index).min(i64::MAX.into()) as i64
        },
        _ => unreachable!("indices are integers"))
}

/// Index vectors, one after another.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    pub dtype: DType,
    pub data: &'a [u8],
}

/// Equal windows into one array.
#[derive(Clone, Debug)]
pub struct Windows {
    /// For each component of an index vector: the last start that fits, and the axis's stride.
    axes: SmallVec<[(i64, usize); 4]>,
    /// Where each contiguous run of a window begins, relative to the window.
    runs: Layout,
    run_bytes: usize,
    width: usize,
}

impl Windows {
    /// Windows of `sizes`, none zero, whose index vectors give starts on `indexed_axes`.
    pub fn new(array: &ArrayShape, sizes: &[usize], indexed_axes: &[usize]) -> Self {
        let dense = Layout::dense(&array.dims);
        let limits =
            |&axis: &usize| ((array.dims[axis] - sizes[axis]) as i64, dense.strides[axis] as usize);
        let mut runs = dense.window(&[], sizes).collapsed();
        let mut run = 1;
        if runs.strides.last() == Some(&1) {
            (run, _) = (runs.dims.pop().unwrap_or(1), runs.strides.pop());
        }
        let width = array.dtype.width();
        Self {
            axes: indexed_axes.iter().map(limits).collect(),
            runs,
            run_bytes: run * width,
            width,
        }
    }

    /// What it costs to move `bytes` of windows.
    pub fn work(&self, bytes: usize) -> Work {
        (bytes / self.run_bytes)
            .saturating_mul(WORK_PER_WINDOW + self.run_bytes * 2 * WORK_PER_BYTE)
    }

    /// Fills `out` with one window for each index vector, moved into range if it is not.
    pub fn gather(&self, array: &[u8], indices: Indices, out: &mut [u8]) {
        let (bytes, whole) = (self.window_bytes(), out.len());
        let (work, per_task) = (self.work(whole), parallel::items_per_task(self.work(bytes)));
        parallel::for_each(work, out.chunks_mut(per_task * bytes).enumerate(), |(task, out)| {
            let (count, mut out, mut starts) =
                (out.len() / bytes, Writer::new(out, whole), [0; BATCH]);
            for first in (0..count).step_by(BATCH) {
                let starts = &mut starts[..BATCH.min(count - first)];
                self.locate::<true>(indices, task * per_task + first, starts);
                self.gather_at(array, starts, &mut out);
            }
        });
    }

    fn gather_at(&self, array: &[u8], starts: &[usize], out: &mut Writer) {
        if self.window_bytes() == self.width {
            return match_width!(self.width, T => {
                let (array, out): (&[T], &mut [T]) = (cast_slice(array), cast_slice_mut(out.take(starts.len() * self.width)));
                out.iter_mut().zip(starts).for_each(|(out, &start)| *out = array[start])
            });
        }
        let runs = self.runs.count();
        for (window, &start) in starts.iter().enumerate() {
            self.prefetch(array, starts.get(window + AHEAD));
            (0..runs).for_each(|run| out.write(&array[self.run_range(start, run)]));
        }
    }

    fn window_bytes(&self) -> usize {
        self.runs.count() * self.run_bytes
    }

    #[inline]
    fn prefetch(&self, array: &[u8], start: Option<&usize>) {
        let Some(first) = start.map(|start| array.as_ptr().wrapping_add(start * self.width)) else {
            return;
        };
        for offset in (0..self.run_bytes.min(PREFETCHED_BYTES)).step_by(CACHE_LINE) {
            prefetch(first.wrapping_add(offset));
        }
    }

    /// Fills `starts` with where the windows from `first` on begin, in elements. One that is out
    /// of range is either clamped or [`NOWHERE`].
    fn locate<const CLAMP: bool>(&self, indices: Indices, first: usize, starts: &mut [usize]) {
        // One index of 4 bytes is the commonest case by far, and vectorises best.
        if let (&[(last, stride)], DType::S32 | DType::U32) = (&*self.axes, indices.dtype)
            && let (Ok(last), Ok(stride)) = (i32::try_from(last), u32::try_from(stride))
        {
            let (given, is_signed) =
                (&cast_slice::<_, i32>(indices.data)[first..], indices.dtype == DType::S32);
            return with_simd!(_ => for (start, &index) in starts.iter_mut().zip(given) {
                let clamped = (if is_signed { index.max(0) } else { index } as u32).min(last as u32);
                let moved = (u64::from(clamped) * u64::from(stride)) as usize;
                *start = if CLAMP || clamped == index as u32 { moved } else { NOWHERE };
            });
        }
        starts.fill(0);
        let (length, mut all) = (self.axes.len(), [0; BATCH]);
        let own = &mut all[..starts.len()];
        for (position, &(last, stride)) in self.axes.iter().enumerate() {
            match_type!(indices.dtype.native(),
                T in integers => {
                    let given = cast_slice::<_, T>(indices.data)[first * length + position..].iter();
                    let widen = |(out, &index): (&mut i64, &T)| *out = i128::from(index).min(i64::MAX.into()) as i64;
                    if length == 1 { own.iter_mut().zip(given).for_each(widen) } else { own.iter_mut().zip(given.step_by(length)).for_each(widen) }
                },
                _ => unreachable!("indices are integers"));
            with_simd!(_ => for (start, &index) in starts.iter_mut().zip(&*own) {
                let clamped = index.max(0).min(last);
                let moved = start.wrapping_add(clamped as usize * stride);
                *start = if CLAMP || (clamped == index) & (*start != NOWHERE) { moved } else { NOWHERE };
            })
        }
    }

    #[inline]
    fn run_range(&self, start: usize, run: usize) -> std::ops::Range<usize> {
        let first = (start + if run == 0 { 0 } else { self.runs.offset_of(run) }) * self.width;
        first..first + self.run_bytes
    }
}
