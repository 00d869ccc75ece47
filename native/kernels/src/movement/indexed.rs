//! Gathers and scatters windows of a dense array, at positions read from another array.

use super::WORK_PER_BYTE;
use crate::parallel::{self, Work};
use crate::{combine::Combine, match_type};
use rexla_tensor::{ArrayShape, DType, Layout};
use smallvec::SmallVec;

/// What it costs to read an index vector and jump to where it points.
const WORK_PER_WINDOW: Work = 200;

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
        (bytes / self.run_bytes).saturating_mul(WORK_PER_WINDOW + self.run_bytes * WORK_PER_BYTE)
    }

    /// Fills `out` with one window for each index vector, moved into range if it is not.
    pub fn gather(&self, array: &[u8], indices: Indices, out: &mut [u8]) {
        let bytes = self.window_bytes();
        let (work, per_task) = (self.work(out.len()), parallel::items_per_task(self.work(bytes)));
        parallel::for_each(work, out.chunks_mut(per_task * bytes).enumerate(), |(task, out)| {
            for (window, out) in (task * per_task..).zip(out.chunks_exact_mut(bytes)) {
                let (start, _) = self.locate(indices, window);
                for (run, out) in out.chunks_exact_mut(self.run_bytes).enumerate() {
                    out.copy_from_slice(&array[self.run_range(start, run)]);
                }
            }
        });
    }

    /// Writes or combines each window of `updates` into `array`, in order. Windows that are out
    /// of range are dropped.
    pub fn scatter(
        &self,
        array: &mut [u8],
        indices: Indices,
        updates: &[u8],
        with: Option<Combine>,
    ) {
        let apply = with.map_or(<[u8]>::copy_from_slice as fn(&mut _, &_), |c| c.accumulate);
        for (window, update) in updates.chunks_exact(self.window_bytes()).enumerate() {
            if let (start, true) = self.locate(indices, window) {
                for (run, update) in update.chunks_exact(self.run_bytes).enumerate() {
                    apply(&mut array[self.run_range(start, run)], update);
                }
            }
        }
    }

    fn window_bytes(&self) -> usize {
        self.runs.count() * self.run_bytes
    }

    /// Where a window starts once clamped, and whether it was in range.
    #[inline]
    fn locate(&self, indices: Indices, window: usize) -> (usize, bool) {
        let (mut start, mut in_range) = (0, true);
        for (position, &(last, stride)) in (window * self.axes.len()..).zip(&self.axes) {
            let index = read_index(indices.dtype, indices.data, position);
            in_range &= (0..=last).contains(&index);
            start += index.clamp(0, last) as usize * stride;
        }
        (start, in_range)
    }

    #[inline]
    fn run_range(&self, start: usize, run: usize) -> std::ops::Range<usize> {
        let first = (start + self.runs.offset_of(run)) * self.width;
        first..first + self.run_bytes
    }
}
