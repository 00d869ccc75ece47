//! Where an operand's elements come from, and the reader that gives blocks of them.

use crate::block::{Block, Segments};
use crate::microkernel::Upcoming;
use rexla_loops::{LoopKernel, Worker};
use rexla_scheduler::checkpoint;
use rexla_scheduler::parallel::Work;
use rexla_tensor::{DType, Layout};
use std::ops::Range;

/// Passes and parts start at multiples of this along the inner axis.
pub const INNER_GRANULE: usize = 32;
/// Tasks and blocks start at multiples of this many columns.
pub const COLUMN_GRANULE: usize = 4;

/// So many elements are computed between checkpoints. It is a multiple of any granule.
const PIECE: usize = 512 * INNER_GRANULE;

/// Where a batch of matrices is in an array. Each of the three axes may be several of a layout's.
#[derive(Clone, Debug)]
pub struct Matrices {
    pub(crate) batch: Layout,
    pub(crate) lines: Layout,
    pub(crate) inner: Layout,
    /// Blocks start at multiples of so many lines.
    line_granule: usize,
}

impl Matrices {
    /// `layout` has the elements of `[batch, m, k]` in order. Gives nothing if its axes cannot be
    /// cut there.
    pub fn left(layout: &Layout, sizes: [usize; 3]) -> Option<Self> {
        layout.split(sizes).map(|[batch, lines, inner]| Self {
            batch,
            lines,
            inner,
            line_granule: 1,
        })
    }

    /// The same for `[batch, k, n]`.
    pub fn right(layout: &Layout, sizes: [usize; 3]) -> Option<Self> {
        layout.split(sizes).map(|[batch, inner, lines]| Self {
            batch,
            lines,
            inner,
            line_granule: COLUMN_GRANULE,
        })
    }

    /// A loop nest would compute them in such stretches, one by one.
    pub fn longest_stretch(&self) -> usize {
        stretch(&self.lines).max(stretch(&self.inner))
    }

    /// Every stretch that is read starts and ends at a multiple of this.
    pub fn granule(&self) -> usize {
        let (along, across, cuts) = match self.is_read_along_inner() {
            true => (&self.inner, &self.lines, INNER_GRANULE),
            false => (&self.lines, &self.inner, self.line_granule),
        };
        let others = [&self.batch, across].into_iter().filter(|axis| axis.count() > 1);
        let strides =
            others.flat_map(|axis| &axis.strides).chain(along.strides.iter().rev().skip(1));
        let all =
            strides.fold(self.batch.offset | stretch(along), |all, &stride| all | stride as usize);
        1 << (all | cuts).trailing_zeros()
    }

    pub(crate) fn axes(&self) -> [&Layout; 3] {
        [&self.batch, &self.lines, &self.inner]
    }

    pub(crate) fn is_read_along_inner(&self) -> bool {
        stretch(&self.inner) >= stretch(&self.lines)
    }
}

/// How many of an axis's elements follow one another in memory.
pub fn stretch(axis: &Layout) -> usize {
    let last = axis.dims.len() - 1;
    if axis.strides[last] == 1 { axis.dims[last] } else { 1 }
}

#[derive(Debug)]
pub enum Source {
    /// By its position among the inputs.
    Input(usize),
    /// An array that is never written as a whole, such as weights times their scales.
    Computed(Box<LoopKernel>),
}

#[derive(Debug)]
pub struct Operand {
    pub dtype: DType,
    pub source: Source,
    pub matrices: Matrices,
}

impl Operand {
    pub(crate) fn is_computed(&self) -> bool {
        matches!(self.source, Source::Computed(_))
    }

    /// Of computing all of it once.
    pub(crate) fn work(&self) -> Work {
        if let Source::Computed(nest) = &self.source { nest.work() } else { 0 }
    }

    /// What a reader needs for a block of this size.
    pub(crate) fn scratch_bytes(&self, lines: usize, depth: usize) -> usize {
        if self.is_computed() { lines * depth * self.dtype.width() } else { 0 }
    }
}

/// The terms that one pass adds up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pass {
    pub range: Range<usize>,
    /// Above 1 only for operands in memory whose inner axis has one stride.
    pub step: usize,
}

impl Pass {
    /// Its terms in some of the dense rows that stand for an operand.
    pub fn of_rows<'a>(&self, data: &'a [u8], operand: &Operand, rows: Range<usize>) -> Block<'a> {
        let length = operand.matrices.inner.count();
        let lines = Segments::even((rows.start * length) as isize, rows.len(), length as isize);
        Block::new(data, operand.dtype.width(), 0, lines, self.runs(&operand.matrices.inner))
    }

    #[inline]
    fn runs(&self, inner: &Layout) -> Segments {
        if self.step == 1 {
            return Segments::of(inner, self.range.clone());
        }
        let (stride, count) = (inner.strides[0], self.range.len().div_ceil(self.step));
        Segments::even(self.range.start as isize * stride, count, stride * self.step as isize)
    }
}

/// One thread's way to an operand.
pub struct Reader<'a> {
    pub operand: &'a Operand,
    pub supply: Supply<'a>,
}

pub enum Supply<'a> {
    Memory(&'a [u8]),
    Nest(Worker<'a>),
}

impl<'a> Reader<'a> {
    /// `origin` is that of a matrix. What is computed goes to `scratch`.
    #[inline]
    pub fn read<'b>(
        &mut self,
        origin: isize,
        lines: Range<usize>,
        pass: &Pass,
        scratch: &'b mut [u8],
    ) -> Block<'b>
    where
        'a: 'b,
    {
        let (matrices, width) = (&self.operand.matrices, self.operand.dtype.width());
        let (lines, inner) = (Segments::of(&matrices.lines, lines), pass.runs(&matrices.inner));
        let worker = match &mut self.supply {
            Supply::Memory(data) => return Block::new(data, width, origin, lines, inner),
            Supply::Nest(worker) => worker,
        };
        let (count, depth) = (lines.count(), inner.count());
        if matrices.is_read_along_inner() {
            compute(worker, width, origin, [&lines, &inner], scratch);
            return Block::dense(scratch, width, count, depth);
        }
        compute(worker, width, origin, [&inner, &lines], scratch);
        Block::new(
            scratch,
            width,
            0,
            Segments::even(0, count, 1),
            Segments::even(0, depth, count as isize),
        )
    }

    /// What these lines will be computed from, if each input goes line by line as well.
    pub fn upcoming_inputs(&self, lines: Range<usize>) -> impl Iterator<Item = Upcoming> {
        let inputs = match &self.supply {
            Supply::Nest(nest) => Some(nest.inputs_of(lines, self.operand.matrices.lines.count())),
            Supply::Memory(_) => None,
        };
        inputs.into_iter().flatten().map(|(start, bytes)| Upcoming::new(start, bytes, 0, 1))
    }

    /// The memory of a block that will be read next, if it is in evenly spaced stretches.
    pub fn upcoming(&self, origin: isize, lines: Range<usize>, pass: &Pass) -> Upcoming {
        let (matrices, width) = (&self.operand.matrices, self.operand.dtype.width());
        let Supply::Memory(data) = self.supply else { return Upcoming::NONE };
        let (lines, inner) = (Segments::of(&matrices.lines, lines), pass.runs(&matrices.inner));
        let (Some(first_line), Some(first_term)) = (lines.only(), inner.only()) else {
            return Upcoming::NONE;
        };
        let (across, along) = if inner.stride() == 1 { (lines, inner) } else { (inner, lines) };
        if along.stride() != 1 {
            return Upcoming::NONE;
        }
        let first =
            data.as_ptr().wrapping_offset((origin + first_line + first_term) * width as isize);
        Upcoming::new(
            first,
            along.count() * width,
            across.stride() * width as isize,
            across.count(),
        )
    }
}

/// Fills `out` with the contiguous segments `along` one axis, for each place `across` the other.
fn compute(
    worker: &mut Worker,
    width: usize,
    origin: isize,
    [across, along]: [&Segments; 2],
    out: &mut [u8],
) {
    assert!(along.stride() == 1, "a computed operand has stretches");
    let (mut start, mut end, mut written, mut checked) = (0, 0, 0, 0);
    let mut flush = |start: isize, end: isize| {
        let (mut first, bytes) = (start as usize * width, (end - start) as usize * width);
        for piece in out[written..][..bytes].chunks_mut(PIECE * width) {
            worker.compute(first, piece);
            (first, written) = (first + piece.len(), written + piece.len());
            if written >= checked + PIECE * width {
                checked = written;
                checkpoint();
            }
        }
    };
    if let (Some(first), Some(within)) = (across.only(), along.only())
        && across.stride() == along.count() as isize
    {
        let start = origin + first + within;
        return flush(start, start + (across.count() * along.count()) as isize);
    }
    for place in across.offsets() {
        for run in along.list() {
            let first = origin + place + run.offset;
            if first != end {
                flush(start, end);
                start = first;
            }
            end = first + run.length as isize;
        }
    }
    flush(start, end);
}
