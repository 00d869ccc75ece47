//! One thread's loops around the microkernel: over blocks, passes, groups of rows, and tiles.

use crate::block::{Block, Segments, ranges};
use crate::encoding::Encoding;
use crate::microkernel::{Accumulators, Panels, Rows, UNROLLED, Upcoming};
use crate::operand::{Pass, Reader};
use crate::packing;
use crate::plan::Plan;
use crate::scratch;
use crate::shared_panels::SharedPanels;
use crate::strategy::{GROUP, Method};
use crate::subnormals::LeastExponent;
use rexla_kernels::simd::CACHE_LINE;
use rexla_scheduler::checkpoint;
use rexla_tensor::DType;
use std::ops::Range;

/// Narrow rows are handed on in stretches of about this many bytes.
const STRETCH_BYTES: usize = 4096;
/// A block of so many terms times rows is worth a look at the signal to stop.
const WORTH_CHECKING: usize = 4096;

/// A part of one matmul of the batch.
#[derive(Clone, Debug)]
pub struct Task {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub inner: Range<usize>,
    pub columns: Range<usize>,
}

/// Takes finished rows of a task, with the number of the first.
pub type Finished<'a> = &'a mut dyn FnMut(usize, &[u8]);

pub struct Memory<'a> {
    /// The same in every call, since panels are kept there.
    pub scratch: &'a mut [u8],
    pub sums: &'a mut [u8],
    /// The task's rows of the left operand, if the caller has made them.
    pub left: Option<&'a [u8]>,
}

pub struct Multiplier<'a> {
    plan: &'a Plan,
    left: Reader<'a>,
    right: Reader<'a>,
    shared: Option<&'a SharedPanels>,
    /// The block that this thread is likely to read after its task, for prefetching.
    pub next: Option<(Range<usize>, Pass)>,
    /// Which block is in the panels: its matrix's origin, its columns and its pass.
    packed: Option<(isize, Range<usize>, Pass)>,
    /// Of those panels, if they hold bf16.
    least_exponent: Option<LeastExponent>,
}

/// The parts of a thread's scratch memory.
struct Scratch<'a> {
    computed_right: &'a mut [u8],
    panels: &'a mut [u8],
    computed_left: &'a mut [u8],
    copied_left: &'a mut [u8],
}

impl Plan {
    fn scratch_sizes(&self) -> [usize; 4] {
        let ([m, k, n], strategy) = (self.sizes, &self.strategy);
        let (depth, width) = (strategy.depth.min(k), strategy.width.min(n));
        let (cells, rows) =
            (self.encoding.depth(depth), m.next_multiple_of(strategy.height).min(GROUP));
        let panels = match strategy.method {
            Method::Dots if self.right.matrices.inner.strides[..] == [1] => 0,
            _ => cells * width.next_multiple_of(self.panel()) * self.element(),
        };
        let copies_left = self.encoding != Encoding::Plain
            || strategy.packs_left
            || strategy.method == Method::Dots;
        let copied_left = if copies_left { rows * cells * self.kernel.cell() } else { 0 };
        [
            self.right.scratch_bytes(width, depth),
            panels,
            self.left.scratch_bytes(rows, depth),
            copied_left,
        ]
    }

    pub fn scratch_bytes(&self) -> usize {
        scratch::bytes(self.scratch_sizes())
    }

    /// Whether a task is finished in one pass over one block.
    fn is_one_block(&self, terms: usize, columns: usize) -> bool {
        terms <= self.strategy.depth && columns <= self.strategy.width
    }

    /// What the accumulators of a task take, if its rows are handed on.
    pub fn accumulator_bytes(&self, rows: usize, columns: usize) -> usize {
        let live = if self.is_one_block(self.sizes[1], columns) { rows.min(GROUP) } else { rows };
        (live * columns * self.element()).next_multiple_of(CACHE_LINE)
    }
}

impl<'a> Multiplier<'a> {
    #[inline]
    pub fn new(
        plan: &'a Plan,
        [left, right]: [Reader<'a>; 2],
        shared: Option<&'a SharedPanels>,
    ) -> Self {
        Self { plan, left, right, shared, next: None, packed: None, least_exponent: None }
    }

    /// Of the first matrix. No block comes before a thread's first, to prefetch it.
    pub fn fetch_first(&self, columns: Range<usize>, pass: &Pass) {
        if self.packed.is_none() {
            let origin = self.plan.right.matrices.batch.offset_of(0) as isize;
            self.right.upcoming(origin, columns, pass).fetch_all();
        }
    }

    /// Without `finished`, the task's whole result is left in the sums.
    pub fn multiply(&mut self, task: &Task, memory: Memory, mut finished: Option<Finished>) {
        let Memory { scratch, sums, left: lent } = memory;
        let (plan, strategy) = (self.plan, &self.plan.strategy);
        let [computed_right, panels, computed_left, copied_left] =
            scratch::split(scratch, plan.scratch_sizes());
        let scratch = Scratch { computed_right, panels, computed_left, copied_left };
        let [left_origin, origin] = [&plan.left, &plan.right]
            .map(|operand| operand.matrices.batch.offset_of(task.matrix) as isize);

        let is_one_block = plan.is_one_block(task.inner.len(), task.columns.len());
        let passes = if is_one_block { 1 } else { task.inner.len().div_ceil(strategy.depth) };
        let pass = |number: usize| match strategy.method {
            Method::Streamed => {
                Pass { range: task.inner.start + number..task.inner.end, step: passes }
            }
            _ => {
                let start = task.inner.start + number * strategy.depth;
                Pass { range: start..task.inner.end.min(start + strategy.depth), step: 1 }
            }
        };
        let mut blocks = ranges(task.columns.clone(), strategy.width)
            .flat_map(|columns| (0..passes).map(move |number| (columns.clone(), number)))
            .peekable();
        let mut sums = Sums {
            data: sums,
            row_bytes: task.columns.len() * plan.element(),
            first_row: task.rows.start,
            handed_on: task.rows.start,
            are_reused: is_one_block && finished.is_some(),
        };

        while let Some((columns, number)) = blocks.next() {
            if strategy.is_symmetric && task.rows.start >= columns.end {
                continue;
            }
            let (terms, is_last) = (pass(number), blocks.peek().is_none());
            let next = match blocks.peek() {
                _ if !strategy.prefetches || !strategy.method.has_blocks() => None,
                _ if self.shared.is_some() => None,
                Some((next, number)) => Some((next.clone(), pass(*number))),
                None => self.next.clone(),
            };
            let mut upcoming = next.map_or(Upcoming::NONE, |(next, pass)| {
                let tiles = task.rows.len().div_ceil(strategy.height)
                    * columns.len().div_ceil(plan.panel());
                let calls = tiles * (plan.encoding.depth(terms.range.len()) / UNROLLED);
                self.right.upcoming(origin, next, &pass).over(calls)
            });
            let mut right =
                self.read_right(origin, &columns, &terms, scratch.computed_right, scratch.panels);
            if let (Method::Streamed, Right::Panels(panels)) = (strategy.method, &mut right)
                && strategy.prefetches
            {
                // After the last pass, this thread is likely to take the next part.
                let (term, column) = match blocks.peek() {
                    Some((next, number)) => (pass(*number).range.start, next.start),
                    None => (task.inner.end, task.columns.start),
                };
                let terms = term as isize - terms.range.start as isize;
                let cells = terms * plan.right.matrices.inner.strides[0] + column as isize
                    - columns.start as isize;
                panels.lead = if term < plan.sizes[1] {
                    cells * plan.right.dtype.width() as isize
                } else {
                    0
                };
            }
            for rows in ranges(task.rows.clone(), GROUP) {
                if rows.len() * terms.range.len() >= WORTH_CHECKING {
                    checkpoint();
                }
                if strategy.is_symmetric && rows.start >= columns.end {
                    break;
                }
                let left = match lent {
                    Some(data) => terms.of_rows(
                        data,
                        &plan.left,
                        rows.start - task.rows.start..rows.end - task.rows.start,
                    ),
                    None => {
                        self.left.read(left_origin, rows.clone(), &terms, scratch.computed_left)
                    }
                };
                let group = Group {
                    plan,
                    first_byte: (columns.start - task.columns.start) * plan.element(),
                    columns: columns.clone(),
                    rows,
                    are_started: number > 0,
                    least_exponent: self.least_exponent,
                };
                let finished = finished
                    .as_mut()
                    .filter(|_| is_last)
                    .map(|finished| &mut **finished as Finished);
                group.multiply(
                    &left,
                    &right,
                    scratch.copied_left,
                    &mut sums,
                    &mut upcoming,
                    finished,
                );
            }
        }
    }

    #[inline]
    fn read_right<'b>(
        &mut self,
        origin: isize,
        columns: &Range<usize>,
        pass: &Pass,
        computed: &'b mut [u8],
        panels: &'b mut [u8],
    ) -> Right<'b>
    where
        'a: 'b,
    {
        let (plan, vectors) = (self.plan, self.plan.strategy.vectors);
        if let Some(shared) = self.shared {
            return Right::Panels(shared.block(plan, columns, pass));
        }
        let terms =
            if pass.step == 1 { pass.range.len() } else { pass.range.len().div_ceil(pass.step) };
        let key = Some((origin, columns.clone(), pass.clone()));
        if self.packed != key {
            let block = self.right.read(origin, columns.clone(), pass, computed);
            let width = vectors * plan.kernel.lanes();
            match plan.strategy.method {
                Method::Dots if has_contiguous_lines(&block) => return Right::Lines(block),
                Method::Dots => plan.encoding.copy_lines(plan.right.dtype, &block, panels),
                Method::InPlace | Method::Streamed
                    if let Some(panels) = Panels::in_place(&plan.kernel, &block, vectors) =>
                {
                    return Right::Panels(panels);
                }
                _ if plan.encoding == Encoding::Plain => packing::pack(&block, width, panels),
                _ if plan.right.dtype == DType::BF16 => {
                    let panel = plan.encoding.depth(terms) * width * plan.element();
                    let panels = &mut panels[..columns.len().div_ceil(width) * panel];
                    // Leftovers in the padding could be subnormal.
                    panels[columns.len() / width * panel..].fill(0);
                    plan.encoding.pack(DType::BF16, &block, width, panels);
                    self.least_exponent = Some(LeastExponent::of(panels));
                }
                _ => plan.encoding.pack(plan.right.dtype, &block, width, panels),
            }
            self.packed = key;
        }
        if plan.strategy.method == Method::Dots {
            return Right::Lines(Block::dense(panels, plan.element(), columns.len(), terms));
        }
        let sizes = [plan.encoding.depth(terms), columns.len() * plan.encoding.cells(), vectors];
        Right::Panels(Panels::packed(&plan.kernel, panels, sizes))
    }
}

fn has_contiguous_lines(block: &Block) -> bool {
    block.inner().stride() == 1 && block.inner().only().is_some()
}

/// A block of the right operand, as its microkernel takes it.
enum Right<'a> {
    Panels(Panels<'a>),
    Lines(Block<'a>),
}

/// The accumulators of a task.
struct Sums<'a> {
    data: &'a mut [u8],
    row_bytes: usize,
    /// The row that `data` starts with.
    first_row: usize,
    /// The first row that has not been.
    handed_on: usize,
    /// Whether rows that have been handed on make room for the next.
    are_reused: bool,
}

impl Sums<'_> {
    #[inline]
    fn starting_at(&mut self, row: usize) -> &mut [u8] {
        &mut self.data[(row - self.first_row) * self.row_bytes..]
    }

    #[inline]
    fn hand_on(&mut self, end: usize, finished: Finished) {
        let (first, row_bytes) = (self.handed_on, self.row_bytes);
        finished(first, &self.starting_at(first)[..(end - first) * row_bytes]);
        self.handed_on = end;
        if self.are_reused {
            self.first_row = end;
        }
    }
}

/// Some rows of the left operand, in one pass over one block of the right.
struct Group<'a> {
    plan: &'a Plan,
    rows: Range<usize>,
    columns: Range<usize>,
    /// Of those columns, in a row of the accumulators.
    first_byte: usize,
    are_started: bool,
    least_exponent: Option<LeastExponent>,
}

impl Group<'_> {
    #[inline]
    fn multiply(
        &self,
        left: &Block,
        right: &Right,
        copied: &mut [u8],
        sums: &mut Sums,
        upcoming: &mut Upcoming,
        mut finished: Option<Finished>,
    ) {
        let (plan, count) = (self.plan, self.rows.len());
        let (cell, depth, tallest) =
            (plan.kernel.cell(), plan.encoding.depth(left.inner().count()), plan.strategy.height);
        let encoded;
        let left = match (plan.encoding, right) {
            (Encoding::Plain, _) if plan.strategy.packs_left => {
                packing::pack(left, tallest, copied);
                let lines = Segments::in_panels(count, tallest, depth);
                encoded =
                    Block::new(copied, cell, 0, lines, Segments::even(0, depth, tallest as isize));
                &encoded
            }
            (Encoding::Plain, Right::Panels(_)) => left,
            (Encoding::Plain, Right::Lines(_)) if has_contiguous_lines(left) => left,
            (Encoding::Complex, _) if left.inner().stride() == 1 => {
                encoded = left.parts();
                &encoded
            }
            _ => {
                plan.encoding.copy_lines(plan.left.dtype, left, copied);
                encoded = Block::dense(copied, cell, count, depth);
                &encoded
            }
        };

        let (stride, mut rows, mut top) =
            (sums.row_bytes >> cell.ilog2(), Rows::of(left), self.rows.start);
        rows.may_underflow = self.least_exponent.is_some_and(|least| {
            least.may_underflow_with(LeastExponent::of(&left.data()[..count * depth * cell]))
        });
        while top < self.rows.end {
            let left_over = self.rows.end - top;
            let data = &mut sums.starting_at(top)[self.first_byte..];
            let out = Accumulators { data, stride, are_started: self.are_started };
            let height = match right {
                Right::Lines(right) => {
                    plan.kernel.multiply_by_dots(left, right, out, plan.strategy.prefetches);
                    count
                }
                Right::Panels(panels) => {
                    // Equal heights: two tiles of 4 rows beat one of 6 and one of 2.
                    let is_uneven =
                        left_over > tallest && left_over < 3 * tallest && !plan.strategy.packs_left;
                    let height = if is_uneven {
                        left_over.div_ceil(left_over.div_ceil(tallest))
                    } else {
                        left_over.min(tallest)
                    };
                    let below_diagonal = if plan.strategy.is_symmetric {
                        top.saturating_sub(self.columns.start)
                    } else {
                        0
                    };
                    panels.multiply(
                        &mut rows,
                        height,
                        below_diagonal * plan.encoding.cells(),
                        out,
                        upcoming,
                    );
                    height
                }
            };
            for row in (top..top + height).filter(|_| plan.encoding.needs_correcting()) {
                let terms = &left.data()[(row - self.rows.start) * depth * cell..][..depth * cell];
                let sums =
                    &mut sums.starting_at(row)[self.first_byte..][..self.columns.len() * cell];
                plan.encoding.correct(plan.left.dtype, terms, sums);
            }
            top += height;
            if let Some(finished) = &mut finished
                && (top == self.rows.end
                    || (top - sums.handed_on) * sums.row_bytes >= STRETCH_BYTES)
            {
                sums.hand_on(top, *finished);
            }
        }
    }
}
