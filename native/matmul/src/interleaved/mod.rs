//! A few rows by matrices that take turns in memory, as the *heads* of a cache of keys or values do.
//!
//! One head after another would go over the cache several times, in short stretches. So a task takes a
//! part of one sequence's *positions* for all heads, in the order that they are stored in. Positions are
//! the columns of keys, and the terms of values.

mod blocks;
mod microkernel;

use crate::blocked_sums::BlockedSums;
use crate::blocking::{CACHED, caches};
use crate::operand::{Operand, Source, stretch};
use crate::pairwise::{Joined, add_parts};
use crate::plan::Plan;
use bytemuck::{cast_slice, cast_slice_mut};
use microkernel::{LANES, Part, TOGETHER};
use rexla_kernels::workspace::Workspace;
use rexla_loops::Bound;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{DType, OutOfMemory};
use std::fmt;
use std::ops::{Range, RangeInclusive};

/// More rows reuse a packed copy well.
const MOST_ROWS: usize = 8;
/// A longer head is stream enough by itself.
const HEAD_SIZES: RangeInclusive<usize> = 16..=512;
const PART_BYTES: usize = 16 << 10;
/// For each row, if they are terms: a part then has a result of its own to write and add.
const FEWEST_POSITIONS: usize = 20;
/// Of all sequences together, unless parts would then be too long to stop in time.
const MOST_PARTS: usize = 32;
const LONGEST_PART_BYTES: usize = 4 << 20;
/// A cache comes from memory each time.
const WORK_PER_BYTE: Work = 2;

/// Whether heads of this type and size are multiplied where they are, by rows of f32.
pub fn reads_interleaved(dtype: DType, size: usize) -> bool {
    matches!(dtype, DType::F32 | DType::BF16 | DType::F16)
        && HEAD_SIZES.contains(&size)
        && size.is_multiple_of(LANES)
}

/// Sizes count elements.
#[derive(Clone, Copy, Debug)]
pub struct Interleaving {
    heads: usize,
    /// Of a head at one position.
    size: usize,
    positions: usize,
    are_terms: bool,
    /// From one position to the next.
    stride: usize,
    /// Of each sequence.
    parts: usize,
    /// Whether it would come from memory even if nothing else ran.
    pub is_large: bool,
    pub work: Work,
}

impl Interleaving {
    pub fn of(left: &Operand, right: &Operand) -> Option<Self> {
        let [batch, lines, inner] = right.matrices.axes();
        let are_terms = !right.matrices.is_read_along_inner();
        let (head, far) = if are_terms { (lines, inner) } else { (inner, lines) };
        let (size, positions, &heads) = (head.count(), far.count(), batch.dims.last()?);
        let &[stride] = &*far.strides else { return None };
        let takes_turns = heads > 1
            && stretch(head) == size
            && batch.strides.last() == Some(&(size as isize))
            && stride >= (heads * size) as isize;
        let has_rows = left.dtype == DType::F32
            && stretch(&left.matrices.inner) == inner.count()
            && left.matrices.lines.count() <= MOST_ROWS;
        let is_in_memory = !left.is_computed() && !right.is_computed();
        (takes_turns && has_rows && is_in_memory && reads_interleaved(right.dtype, size))
            .then_some(())?;

        let bytes = positions * heads * size * right.dtype.width();
        let most = (MOST_PARTS * heads / batch.count()).max(bytes / LONGEST_PART_BYTES);
        let fewest = FEWEST_POSITIONS * if are_terms { left.matrices.lines.count() } else { 1 };
        let parts = (bytes / PART_BYTES).min(positions / fewest).min(most);
        let (stride, parts) = (stride as usize, 1 << parts.max(1).ilog2());
        let is_large = bytes.saturating_mul(batch.count() / heads) > CACHED * caches()[1];
        let each = (right.dtype.width() * WORK_PER_BYTE).max(4 + left.matrices.lines.count());
        let work = [batch.count(), positions, size].into_iter().fold(each, Work::saturating_mul);
        Some(Self { heads, size, positions, are_terms, stride, parts, is_large, work })
    }

    fn part(&self, part: usize) -> Range<usize> {
        let edge = |part: usize| (part * self.positions / self.parts).next_multiple_of(TOGETHER);
        edge(part)..edge(part + 1).min(self.positions)
    }

    /// Of a part's sums.
    fn columns(&self, plan: &Plan) -> usize {
        let n = plan.sizes[2];
        if self.are_terms { n } else { n.div_ceil(self.parts).next_multiple_of(TOGETHER) }
    }

    /// The same without parts, if the heads are enough for so many threads and the bits allow it.
    pub fn by_whole_heads(&self, plan: &Plan, threads: usize) -> Option<Self> {
        let has_too_few_parts = threads >= 2 * self.parts * (plan.batch / self.heads);
        let has_enough_heads = 2 * plan.batch >= threads;
        (self.parts == 1 || !self.are_terms && has_too_few_parts && has_enough_heads)
            .then_some(Self { parts: 1, ..*self })
    }

    /// Without parts, each task has whole rows of the result, and runs the epilogue on them.
    #[allow(unsafe_code)]
    pub fn feed(
        &self,
        plan: &Plan,
        work: Work,
        inputs: &[&[u8]],
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        assert_eq!(self.parts, 1);
        let ([m, _, n], sequences) = (plan.sizes, plan.batch / self.heads);
        let heads = self.heads.div_ceil(parallel::threads_for(work).div_ceil(sequences));
        let (shares, stride) = (self.heads.div_ceil(heads), self.columns(plan) * size_of::<f32>());
        let row_bytes = n * size_of::<f32>();
        parallel::for_each_number(
            work,
            sequences * shares,
            || Ok((epilogue.worker()?, Workspace::take(heads * m * stride)?)),
            |(epilogue, sums), number| {
                let head = number % shares * heads;
                let (first, rows) =
                    (number / shares * self.heads + head, heads.min(self.heads - head) * m);
                let all = cast_slice_mut(&mut sums[..rows * stride]);
                self.multiply_part(plan, inputs, first, 0..self.positions, all);
                for row in (1..rows).filter(|_| stride > row_bytes) {
                    sums.copy_within(row * stride..row * stride + row_bytes, row * row_bytes);
                }
                // SAFETY: each task has heads of its own.
                unsafe { epilogue.feed(first * m * row_bytes, &sums[..rows * row_bytes]) }
            },
        )
    }

    pub fn multiply(&self, plan: &Plan, inputs: &[&[u8]]) -> Result<BlockedSums, OutOfMemory> {
        let ([m, _, n], sequences) = (plan.sizes, plan.batch / self.heads);
        let (rows, columns) = (plan.batch * m, self.columns(plan));
        // Parts of the terms are added to the first. Parts of the columns are joined ahead of it.
        let joined = if self.are_terms { 0 } else { rows * n };
        let bytes = (joined + self.parts * rows * columns) * size_of::<f32>();
        let mut all = Workspace::take(bytes)?;
        let (result, parts) = cast_slice_mut::<_, f32>(&mut all[..bytes]).split_at_mut(joined);

        // Threads that the positions leave idle share the heads.
        let shares = parallel::threads_for(self.work) / (self.parts * sequences);
        let heads = self.heads.div_ceil(shares.max(1));
        let mut tasks = Vec::new();
        for (number, sums) in parts.chunks_mut(self.heads * m * columns).enumerate() {
            let firsts = (number % sequences * self.heads..).step_by(heads);
            let own = firsts.zip(sums.chunks_mut(heads * m * columns));
            tasks.extend(own.map(|(first, sums)| (first, number / sequences, sums)));
        }
        tasks.sort_by_key(|&(first, ..)| first);
        parallel::for_each(self.work, tasks.into_iter(), |(first, part, sums)| {
            self.multiply_part(plan, inputs, first, self.part(part), sums)
        });

        if self.are_terms {
            add_parts(plan, cast_slice_mut(parts), Joined::default());
            return Ok(BlockedSums { memory: all, layers: 1, width: n });
        }
        parallel::for_each(
            size_of_val(result),
            result.chunks_mut(n).enumerate(),
            |(row, whole)| {
                for (part, sums) in parts.chunks(rows * columns).enumerate() {
                    let own = &mut whole[self.part(part)];
                    own.copy_from_slice(&sums[row * columns..][..own.len()]);
                }
            },
        );
        Ok(BlockedSums { memory: all, layers: 1, width: n })
    }

    /// Of the heads from matrix `first` on.
    fn multiply_part(
        &self,
        plan: &Plan,
        inputs: &[&[u8]],
        first: usize,
        positions: Range<usize>,
        sums: &mut [f32],
    ) {
        let [left, right] = [&plan.left, &plan.right].map(|operand| match operand.source {
            Source::Input(position) => inputs[position],
            Source::Computed(_) => unreachable!("both operands are in memory"),
        });
        let ([m, k, _], [batch, lines, _]) = (plan.sizes, plan.left.matrices.axes());
        if self.has_blocks(plan) {
            let sums = cast_slice_mut(sums);
            return self.multiply_in_blocks(plan, [left, right], first, positions, sums);
        }
        let terms = if self.are_terms { positions.clone() } else { 0..k };
        let heads = sums.len() / (m * self.columns(plan));
        let rows = (first..first + heads).flat_map(|matrix| (0..m).map(move |row| (matrix, row)));
        let rows = rows.map(|(matrix, row)| {
            let start = batch.offset_of(matrix).wrapping_add(lines.offset_of(row));
            &cast_slice::<_, f32>(left)[start..][terms.clone()]
        });
        let rows: smallvec::SmallVec<[&[f32]; 32]> = rows.collect();
        let start = plan.right.matrices.batch.offset_of(first) + positions.start * self.stride;
        let (dtype, positions) = (plan.right.dtype, positions.len());
        Part {
            interleaving: &Self { heads, ..*self },
            rows: &rows,
            positions,
            sums,
            prefetches: plan.strategy.prefetches,
        }
        .multiply(dtype, &right[start * dtype.width()..]);
    }
}

impl fmt::Display for Interleaving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} interleaved heads; {} parts", self.heads, self.parts)
    }
}
