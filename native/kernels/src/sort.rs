//! Sorts rows. Each element becomes one integer, its key above its position, so that any
//! integer sort is stable and the same code serves values, positions and the first few.

use crate::number::{Ordered, match_width};
use crate::parallel::{self, Work};
use crate::workspace::Workspace;
use crate::{match_type, with_simd};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_traits::{AsPrimitive, Bounded, PrimInt};
use rexla_hlo::Sort;
use rexla_tensor::{ArrayShape, DType, OutOfMemory};

const STRETCH: usize = 64;
/// A longer row is cut at its medians, so that its sort can be cancelled.
const LONGEST_PIECE: usize = 1 << 20;

/// The sort of the last axis of an array that is not empty.
#[derive(Debug)]
pub struct RowSort {
    sort: Sort,
    dtype: DType,
    rows: usize,
    length: usize,
}

/// An integer with room for a key in its upper half and a position in its lower.
trait Entry: Pod + PrimInt + Send + From<u64> + AsPrimitive<usize> {
    const HALF: usize = 4 * size_of::<Self>();

    fn position(self) -> usize {
        (self << Self::HALF >> Self::HALF).as_()
    }
}

impl Entry for u64 {}
impl Entry for u128 {}

impl RowSort {
    pub fn new(sort: Sort, operand: &ArrayShape) -> Self {
        let length = operand.dims[sort.axis];
        Self { sort, dtype: operand.dtype, rows: operand.count() / length, length }
    }

    pub fn work(&self) -> Work {
        self.rows.saturating_mul(self.row_work())
    }

    fn row_work(&self) -> Work {
        let each = if self.keeps_few() { 10 } else { 100 + 30 * self.sort.keep.ilog2() as usize };
        self.length.saturating_mul(each)
    }

    fn keeps_few(&self) -> bool {
        self.sort.keep.saturating_mul(32).saturating_add(2 * STRETCH) <= self.length
    }

    pub fn run(&self, input: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        match self.dtype.width() <= 4 && u32::try_from(self.length).is_ok() {
            true => self.run_with::<u64>(input, out),
            false => self.run_with::<u128>(input, out),
        }
    }

    fn run_with<E: Entry>(&self, input: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        let (row_bytes, out_bytes) = (input.len() / self.rows, out.len() / self.rows);
        let together = parallel::items_per_task(self.row_work()).min(self.rows);
        let tasks = input.chunks(row_bytes * together).zip(out.chunks_mut(out_bytes * together));
        let start = || Workspace::take(self.length * size_of::<E>());
        parallel::for_each_with(self.work(), tasks, start, |entries, (input, out)| {
            let entries: &mut [E] = cast_slice_mut(entries);
            for (row, out) in input.chunks_exact(row_bytes).zip(out.chunks_exact_mut(out_bytes)) {
                let count = match_type!(self.dtype,
                    T in reals => self.candidates::<T, E>(cast_slice(row), entries),
                    _ => unreachable!("only native, real types are sorted"));
                self.order(&mut entries[..count]);
                self.decode(row, entries, out);
            }
        })
    }

    /// Writes the entries that may be kept, and gives their number. Where few are, a stretch with
    /// nothing better than the worst kept so far is skipped.
    fn candidates<T: Ordered<Key: Into<i128>>, E: Entry>(
        &self,
        row: &[T],
        entries: &mut [E],
    ) -> usize {
        let Sort { keep, descending, .. } = self.sort;
        if !self.keeps_few() {
            encode(row, 0, descending, entries);
            return row.len();
        }
        let (mut count, mut bar) = (0, None);
        for (number, stretch) in row.chunks(STRETCH).enumerate() {
            if bar.is_none_or(|bar| with_simd!(_ => has_better(stretch, bar, descending))) {
                encode(stretch, number * STRETCH, descending, &mut entries[count..]);
                count += stretch.len();
            }
            if count >= 2 * keep + STRETCH {
                let worst = entries[..count].select_nth_unstable(keep - 1).1.position();
                (count, bar) = (keep, Some(key(row[worst])));
            }
        }
        count
    }

    /// Puts the entries that are kept at the front, in order.
    fn order<E: Entry>(&self, entries: &mut [E]) {
        let keep = self.sort.keep;
        if keep < entries.len() {
            entries.select_nth_unstable(keep);
        }
        // A lone row is shared out by cutting it at its medians.
        let threads = if self.rows == 1 { parallel::threads_for(self.work()).min(keep) } else { 1 };
        let pieces = threads.max(keep.div_ceil(LONGEST_PIECE)).next_power_of_two();
        if pieces == 1 {
            return entries[..keep].sort_unstable();
        }
        let mut size = keep.next_multiple_of(pieces);
        for _ in 0..pieces.ilog2() {
            let pieces = entries[..keep].chunks_mut(size);
            size /= 2;
            parallel::for_each(self.work(), pieces, |piece| {
                piece.select_nth_unstable(size.min(piece.len() - 1));
            });
        }
        parallel::for_each(self.work(), entries[..keep].chunks_mut(size), <[E]>::sort_unstable);
    }

    fn decode<E: Entry>(&self, row: &[u8], entries: &[E], out: &mut [u8]) {
        let positions = entries.iter().map(|entry| entry.position());
        if self.sort.positions {
            return cast_slice_mut(out)
                .iter_mut()
                .zip(positions)
                .for_each(|(out, at)| *out = at as i64);
        }
        match_width!(self.dtype.width(), T => {
            let row: &[T] = cast_slice(row);
            cast_slice_mut(out).iter_mut().zip(positions).for_each(|(out, at)| *out = row[at])
        })
    }
}

/// Adding zero turns -0 into +0, so that the two tie.
#[inline(always)]
fn key<T: Ordered>(value: T) -> T::Key {
    value.plus(T::zero()).key(T::Key::max_value())
}

#[inline(always)]
fn has_better<T: Ordered>(values: &[T], bar: T::Key, descending: bool) -> bool {
    let (mut least, mut greatest) = (bar, bar);
    for &value in values {
        (least, greatest) = (least.min(key(value)), greatest.max(key(value)));
    }
    bar != if descending { greatest } else { least }
}

fn encode<T: Ordered<Key: Into<i128>>, E: Entry>(
    values: &[T],
    first: usize,
    descending: bool,
    entries: &mut [E],
) {
    let (least, greatest) = (T::Key::min_value().into(), T::Key::max_value().into());
    for ((position, &value), entry) in (first as u64..).zip(values).zip(entries) {
        let key: i128 = key(value).into();
        let rank = if descending { greatest - key } else { key - least } as u64;
        *entry = <E as From<u64>>::from(rank) << E::HALF | position.into();
    }
}
