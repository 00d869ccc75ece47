//! Chooses how a matmul runs, from its shape, its layouts and the host's caches.

use crate::blocking::{Blocking, CACHED, caches};
use crate::encoding::{Encoding, pairs_bf16, widens};
use crate::microkernel::{MOST_ROWS, MOST_STREAMED_ROWS, Microkernel};
use crate::operand::{COLUMN_GRANULE, Matrices, Operand, stretch};
use crate::pairwise;
use rexla_tensor::{DType, Layout};
use std::fmt;

/// Up to this many rows, packing the right operand costs more than it gains. It is half as many if that
/// has rows which fall in the same sets of the cache.
const MOST_ROWS_IN_PLACE: usize = 64;
const MOST_ROWS_OF_DOTS: usize = 32;
/// About what summing a vector's lanes costs, in multiply-adds.
const SUM_OF_LANES: usize = 8;
/// Left rows are computed or copied this many at a time.
pub const GROUP: usize = 48;
/// A transposed left operand with rows further apart than this is packed.
const NEAR_BYTES: usize = 512;

/// What a tile reads of each stream. More would leave the other streams waiting.
const STREAMED_BYTES: usize = 128;

/// The inner axis is cut into parts that each read about this much, or more.
const PART_BYTES: usize = 192 << 10;
const MOST_PARTS: usize = 16;
/// One row has up to so many even if they read a third of that.
const FEW_PARTS: usize = 8;
/// A result this small has no columns to share, and takes as many as can be joined.
const SMALL_RESULT_BYTES: usize = 2048;
/// Each part's terms are at least this many times its result's shorter side.
const TERMS_PER_LINE: usize = 32;
const MOST_PARTIAL_BYTES: usize = 4 << 20;
/// With fewer lines, a symmetric result has no whole tile to leave out.
const SMALLEST_SYMMETRIC: usize = 96;
const LARGEST_SYMMETRIC_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each block of the right operand is copied into panels.
    Packed,
    /// It is read where it is.
    InPlace,
    /// With a few rows, memory sets the pace. It is quickest when several long stretches are read side
    /// by side, so each pass takes one row of the right operand from each of `depth` stretches.
    Streamed,
    /// By dot products along the inner axis.
    Dots,
}

impl Method {
    /// Whether it reads the right operand in blocks that stay in cache, and not as streams.
    pub fn has_blocks(self) -> bool {
        matches!(self, Self::Packed | Self::InPlace)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Strategy {
    pub method: Method,
    /// The tile.
    pub height: usize,
    pub vectors: usize,
    /// A block of the right operand, in elements.
    pub depth: usize,
    pub width: usize,
    /// Whether a tile's rows of the left operand are copied into a panel too.
    pub packs_left: bool,
    /// The inner axis is cut into so many parts, whose results are added in pairs.
    pub parts: usize,
    /// Only the upper triangle is computed, as for xᵀx.
    pub is_symmetric: bool,
    /// Whether what comes next is prefetched: the next block, or more of each stream.
    pub prefetches: bool,
}

/// Whether weights of this type are best given to a matmul of so many rows as they are, for it to
/// widen in registers. More rows would repeat that too often.
pub fn reads_narrow(dtype: DType, weights: &Matrices, rows: usize) -> bool {
    let ([_, lines, inner], most) = (weights.axes(), MOST_ROWS_OF_DOTS);
    let has_rows = stretch(lines) == lines.count() && inner.dims.len() == 1;
    let has_columns = stretch(inner) == inner.count() && inner.count() >= SUM_OF_LANES * rows;
    widens(dtype) && rows <= most && lines.count() >= most && (has_rows || has_columns)
}

/// Whether two bf16 operands are best multiplied as they are, two terms at a time.
pub fn reads_bf16_pairs(left: &Matrices, right: &Matrices) -> bool {
    let [m, k, n] = [&left.lines, &left.inner, &right.lines].map(Layout::count);
    // What fills up an odd term's pair could be infinite, and make NaN with the zero that it meets.
    k.is_multiple_of(2) && m.min(n) > MOST_ROWS_OF_DOTS && pairs_bf16()
}

/// What a strategy is chosen for.
pub struct Problem<'a> {
    pub batch: usize,
    pub sizes: [usize; 3],
    pub left: &'a Operand,
    pub right: &'a Operand,
    pub is_symmetric: bool,
    pub encoding: Encoding,
    pub kernel: &'a Microkernel,
}

impl Problem<'_> {
    pub fn strategy(&self) -> Strategy {
        let ([m, _, n], method) = (self.sizes, self.method());
        let panel = 4 * self.kernel.lanes();
        let left_stride =
            self.left.matrices.inner.strides.last().map_or(1, |stride| stride.unsigned_abs());
        let packs_left = self.encoding == Encoding::Plain
            && method.has_blocks()
            && left_stride > 1
            && m > 2
            && self.sizes[1].saturating_mul(left_stride * self.kernel.cell()) > caches()[0] / 2
            && (n > 2 * panel || left_stride * self.kernel.cell() > NEAR_BYTES);
        let (height, vectors) = self.tile(method, packs_left);
        let blocking = self.blocking(vectors);
        let (depth, width) = match method {
            Method::Packed => {
                blocking.packed(height, packs_left, stretch(&self.right.matrices.lines) > 1)
            }
            Method::InPlace => blocking.in_place(),
            Method::Streamed => blocking.streamed(),
            Method::Dots => blocking.dots(),
        };
        let result_bytes =
            [self.batch, m, n].into_iter().fold(self.element(), usize::saturating_mul);
        let is_symmetric = self.is_symmetric
            && method == Method::Packed
            && n >= SMALLEST_SYMMETRIC
            && self.sizes[1] >= SMALLEST_SYMMETRIC
            && result_bytes <= LARGEST_SYMMETRIC_BYTES;
        let parts = self.parts(result_bytes);
        let swept = if method == Method::Dots && m > n { self.left } else { self.right };
        let prefetches = method.has_blocks() && m > MOST_ROWS || comes_from_memory(swept);
        Strategy {
            method,
            height,
            vectors,
            depth,
            width,
            packs_left,
            parts,
            is_symmetric,
            prefetches,
        }
    }

    /// The bytes of an element of the result.
    fn element(&self) -> usize {
        self.kernel.cell() * self.encoding.cells()
    }

    fn method(&self) -> Method {
        let ([m, k, n], lanes) = (self.sizes, self.kernel.lanes());
        let (left, right) = (&self.left.matrices, &self.right.matrices);
        let is_even = |axis: &Layout| axis.dims.len() == 1;
        if self.encoding != Encoding::Plain {
            return Method::Packed;
        }
        let has_few_rows = m <= MOST_ROWS_OF_DOTS && k >= (SUM_OF_LANES * m).max(2 * lanes);
        let has_few_columns = n < lanes && n * (k.div_ceil(lanes) + SUM_OF_LANES) < k;
        let rows_share_sets =
            (right.inner.strides[0].unsigned_abs() * self.element()).is_multiple_of(1024);
        let has_rows = stretch(&right.lines) == n && is_even(&right.inner);
        // In cache, several rows are slower as streams.
        let is_far = if m == 1 { may_come_from_memory } else { comes_from_memory };
        let has_streams = m <= MOST_STREAMED_ROWS
            && is_far(self.right)
            && n * self.element() >= m * NEAR_BYTES
            && is_even(&left.inner)
            && !self.left.is_computed();
        let with_rows = if has_streams { Method::Streamed } else { Method::InPlace };
        if self.kernel.right_cell() < self.kernel.cell() {
            if has_rows { with_rows } else { Method::Dots }
        } else if has_few_rows && stretch(&right.inner) == k
            || has_few_columns && stretch(&left.inner) == k
        {
            Method::Dots
        } else if !has_rows || m > MOST_ROWS_IN_PLACE >> usize::from(rows_share_sets) {
            Method::Packed
        } else {
            with_rows
        }
    }

    /// The shape that takes the fewest cycles for one term of the whole result.
    fn tile(&self, method: Method, packs_left: bool) -> (usize, usize) {
        let [m, _, n] = self.sizes;
        if method == Method::Streamed {
            // Several rows have a cell each to load for every term, so their tiles are never narrow.
            let most = STREAMED_BYTES / self.kernel.lanes() / self.kernel.right_cell();
            let most = if m > 1 { most.max(4) } else { most };
            let fits = |&vectors: &usize| vectors <= most && self.kernel.tallest(vectors) >= m;
            return (m, [8, 4, 2].into_iter().find(fits).unwrap_or(1));
        }
        let all = (n * self.encoding.cells()).div_ceil(self.kernel.lanes());
        // Two multiply-adds start in a cycle, and each takes four. Loads cost a little too, and those of a
        // panel more where tiles are small.
        let of_a_vector = if self.kernel.tallest(4) > 3 { 0.4 } else { 0.8 };
        let cycles = |rows: usize, vectors: usize| match vectors {
            0 => 0.0,
            _ => {
                ((rows * vectors).max(rows + vectors).max(8) as f64
                    + 0.3 * rows as f64
                    + of_a_vector * vectors as f64)
                    / 2.0
            }
        };
        let widths =
            [1, 2, 3, 4, 8].into_iter().filter(|&vectors| vectors < 8 || method != Method::Packed);
        let shapes = widths.filter_map(|vectors| {
            let tallest = self.kernel.tallest(vectors);
            let height = if packs_left {
                [MOST_ROWS, MOST_ROWS / 2].into_iter().find(|&rows| rows <= tallest)?
            } else {
                tallest
            };
            let tiles = m.div_ceil(height);
            let rows = m.div_ceil(tiles);
            let row = (all / vectors) as f64 * cycles(rows, vectors) + cycles(rows, all % vectors);
            Some((row * m as f64 / rows as f64 + 0.01 * tiles as f64, height, vectors))
        });
        let (_, height, vectors) =
            shapes.min_by(|a, b| a.0.total_cmp(&b.0)).expect("some tile fits");
        (height, vectors)
    }

    fn blocking(&self, vectors: usize) -> Blocking {
        // Terms are encoded in groups of up to four.
        let term_bytes =
            [self.kernel.cell(), self.element()].map(|cell| self.encoding.depth(4) * cell / 4);
        Blocking {
            sizes: self.sizes,
            term_bytes,
            element: self.element(),
            panel: (vectors * self.kernel.lanes() / self.encoding.cells())
                .next_multiple_of(COLUMN_GRANULE),
            are_computed: [self.left, self.right].map(Operand::is_computed),
        }
    }

    /// A small result of many terms has too few blocks to share out, and is cheap to add up again.
    fn parts(&self, result_bytes: usize) -> usize {
        let [m, k, n] = self.sizes;
        let read = k.saturating_mul(m + n).saturating_mul(self.right.dtype.width());
        let has_columns_to_share = stretch(&self.right.matrices.inner) == k && n >= 2 * GROUP
            || stretch(&self.left.matrices.inner) == k && m >= 4 * GROUP
            || m >= MOST_ROWS_OF_DOTS && n >= 4 * GROUP;
        let most =
            if result_bytes <= SMALL_RESULT_BYTES { pairwise::MOST_PARTS } else { MOST_PARTS };
        let limits = [
            (read / PART_BYTES).max(if m == 1 {
                (read / (PART_BYTES / 3)).min(FEW_PARTS)
            } else {
                1
            }),
            k / (TERMS_PER_LINE * m.min(n)),
            MOST_PARTIAL_BYTES / result_bytes,
            if has_columns_to_share && !self.is_symmetric { 1 } else { most / self.batch },
        ];
        1 << limits.into_iter().min().unwrap_or(1).max(1).ilog2()
    }
}

/// Of one matrix, or none if it is computed.
fn stored_bytes(operand: &Operand) -> usize {
    let [_, lines, inner] = operand.matrices.axes().map(Layout::count);
    if operand.is_computed() { 0 } else { lines.saturating_mul(inner * operand.dtype.width()) }
}

/// A few such matrices fill the second level of cache.
pub fn may_come_from_memory(operand: &Operand) -> bool {
    stored_bytes(operand) > caches()[1] / 4
}

/// Narrow weights are a model's, which has many more.
fn comes_from_memory(operand: &Operand) -> bool {
    stored_bytes(operand) > CACHED * caches()[1]
        || operand.dtype.width() < size_of::<f32>() && may_come_from_memory(operand)
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { height, vectors, depth, width, .. } = self;
        f.write_str(match self.method {
            Method::Packed => "packed",
            Method::InPlace => "in place",
            Method::Streamed => "streamed",
            Method::Dots => "dot products",
        })?;
        if self.method != Method::Dots {
            write!(f, "; tiles of {height} rows by {vectors} vectors")?;
        }
        write!(f, "; blocks of {depth} by {width}")?;
        let notes = [
            (self.packs_left, "left packed".into()),
            (self.parts > 1, format!("{} parts", self.parts)),
            (self.is_symmetric, "symmetric".into()),
        ];
        notes.iter().filter(|(holds, _)| *holds).try_for_each(|(_, note)| write!(f, "; {note}"))
    }
}
