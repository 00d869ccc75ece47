//! Chooses how a matmul runs, from its shape, its layouts and the host's caches.

use crate::encoding::Encoding;
use crate::microkernel::{MOST_ROWS, Microkernel};
use crate::operand::{INNER_GRANULE, Operand, stretch};
use gemm_common::cache::CACHE_INFO;
use rexla_tensor::Layout;
use std::fmt;

/// Up to this many rows, packing the right operand costs more than it gains.
const MOST_ROWS_IN_PLACE: usize = 64;
const MOST_ROWS_OF_BRIEF: usize = 160;
const LONG_STRETCH_BYTES: usize = 2048;
const MOST_ROWS_OF_DOTS: usize = 32;
/// About what summing a vector's lanes costs, in multiply-adds.
const SUM_OF_LANES: usize = 8;
/// Rows of the right operand that are read side by side, at the least.
const STREAMS: usize = 8;
/// Left rows are computed or copied this many at a time. Each height of a tile divides it.
pub const GROUP: usize = 48;
/// A transposed left operand with rows further apart than this is packed.
const NEAR_BYTES: usize = 512;

/// The inner axis is cut into parts that each read about this much, or more.
const PART_BYTES: usize = 512 << 10;
const MOST_PARTS: usize = 16;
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
    /// So few rows that memory sets the pace. It is quickest when several long stretches are read side
    /// by side, so each pass takes one row of the right operand from each of `depth` stretches.
    Streamed,
    /// By dot products along the inner axis.
    Dots,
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
    /// The inner axis is cut into so many parts, whose results are added in order.
    pub parts: usize,
    /// Only the upper triangle is computed, as for xᵀx.
    pub is_symmetric: bool,
    /// Whether the next block is prefetched during this one.
    pub prefetches: bool,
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

/// The bytes of one core's first two levels of cache.
pub fn caches() -> [usize; 2] {
    let [first, second, _] = CACHE_INFO.map(|level| level.cache_bytes);
    [first.clamp(32 << 10, 128 << 10), second.clamp(256 << 10, 2 << 20)]
}

impl Problem<'_> {
    pub fn strategy(&self) -> Strategy {
        let ([m, _, n], method) = (self.sizes, self.method());
        let panel = 4 * self.kernel.lanes();
        let left_stride =
            self.left.matrices.inner.strides.last().map_or(1, |stride| stride.unsigned_abs());
        let packs_left = self.encoding == Encoding::Plain
            && matches!(method, Method::Packed | Method::InPlace)
            && left_stride > 1
            && m > 2
            && self.sizes[1].saturating_mul(left_stride * self.kernel.cell()) > caches()[0] / 2
            && (n > 2 * panel || left_stride * self.kernel.cell() > NEAR_BYTES);
        let (height, vectors) = self.tile(method, packs_left);
        let (depth, width) = self.block(method, height, vectors, packs_left);
        let result_bytes =
            [self.batch, m, n].into_iter().fold(self.element(), usize::saturating_mul);
        let is_symmetric = self.is_symmetric
            && method == Method::Packed
            && n >= SMALLEST_SYMMETRIC
            && self.sizes[1] >= SMALLEST_SYMMETRIC
            && result_bytes <= LARGEST_SYMMETRIC_BYTES;
        let parts = self.parts(result_bytes);
        let prefetches = matches!(method, Method::Packed | Method::InPlace) && m > MOST_ROWS;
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
        let has_rows = stretch(&right.lines) == n && is_even(&right.inner);
        if has_few_rows && stretch(&right.inner) == k
            || has_few_columns && stretch(&left.inner) == k
        {
            Method::Dots
        } else if !has_rows || m > MOST_ROWS_IN_PLACE {
            Method::Packed
        } else if m <= 4
            && k.saturating_mul(n * self.element()) > caches()[1]
            && n * self.element() >= NEAR_BYTES
            && is_even(&left.inner)
            && !self.left.is_computed()
            && !self.right.is_computed()
        {
            Method::Streamed
        } else {
            Method::InPlace
        }
    }

    /// The shape that takes the fewest cycles for one term of the whole result.
    fn tile(&self, method: Method, packs_left: bool) -> (usize, usize) {
        let [m, _, n] = self.sizes;
        let all = (n * self.encoding.cells()).div_ceil(self.kernel.lanes());
        // Two multiply-adds start in a cycle, and each takes four. Loads cost a little too.
        let cycles = |rows: usize, vectors: usize| match vectors {
            0 => 0.0,
            _ => {
                ((rows * vectors).max(rows + vectors).max(8) as f64
                    + 0.3 * rows as f64
                    + 0.4 * vectors as f64)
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

    /// The depth and the width.
    fn block(
        &self,
        method: Method,
        height: usize,
        vectors: usize,
        packs_left: bool,
    ) -> (usize, usize) {
        let ([m, k, n], [first_level, second_level]) = (self.sizes, caches());
        let (element, panel) =
            (self.element(), (vectors * self.kernel.lanes()).max(2) / self.encoding.cells());
        // Of so many terms, in a left row and in a right column.
        let left_bytes = |terms| self.encoding.depth(terms) * self.kernel.cell();
        let right_bytes = |terms| self.encoding.depth(terms) * element;
        let evenly = |most: usize| match k.div_ceil(most.max(INNER_GRANULE)) {
            1 => k,
            passes => k.div_ceil(passes).next_multiple_of(INNER_GRANULE),
        };
        let columns = |most: usize| {
            let most = (most / panel).max(1) * panel;
            n.div_ceil(n.div_ceil(most)).next_multiple_of(panel)
        };
        match method {
            Method::Streamed => (
                STREAMS.max(4 * m),
                columns(first_level / 3 / element * if m > 2 { 2 } else { 1 } / m.min(2)),
            ),
            Method::Dots => {
                let depth = evenly(first_level / element / m.min(n).min(4) * 2 / 3);
                (
                    depth,
                    columns(
                        if self.right.is_computed() {
                            first_level / right_bytes(depth)
                        } else {
                            512
                        }
                        .max(STREAMS),
                    ),
                )
            }
            // Whole rows are one stretch of memory. The accumulators stay in the second level.
            Method::InPlace => {
                let width =
                    columns((second_level / 8 / element / m).min(if self.right.is_computed() {
                        1024
                    } else {
                        usize::MAX
                    }));
                let room = if self.right.is_computed() && m <= MOST_ROWS {
                    first_level / 2
                } else {
                    second_level / 8
                };
                (evenly((room / element / width).clamp(4 * m.min(16), 512)), width)
            }
            // A tile's left rows take half of the first level, and a block half of the second.
            Method::Packed => {
                let deepest = 64 * (first_level / 2 / height) / left_bytes(64);
                let widest = 64 * (second_level / 2 / (2 * panel)) / right_bytes(64);
                let most = deepest.min(widest) / if packs_left { 3 } else { 1 };
                let room = 64 * (second_level / 2);
                // Under few rows, packing is much of the work, and memory is quickest in long stretches.
                let is_brief = m <= MOST_ROWS_OF_BRIEF && stretch(&self.right.matrices.lines) > 1;
                let shallow = room / right_bytes(64) / n.min(LONG_STRETCH_BYTES / element);
                let depth = evenly(if is_brief {
                    most.min(shallow)
                } else if k <= most + most / 2 {
                    k
                } else {
                    most
                });
                (depth, columns((room / 64 / right_bytes(depth)).min(first_level / 4 / element)))
            }
        }
    }

    /// A small result of many terms has too few blocks to share out, and is cheap to add up again.
    fn parts(&self, result_bytes: usize) -> usize {
        let [m, k, n] = self.sizes;
        let read = k.saturating_mul(m + n).saturating_mul(self.right.dtype.width());
        let has_columns_to_share = stretch(&self.right.matrices.inner) == k && n >= 2 * GROUP
            || stretch(&self.left.matrices.inner) == k && m >= 4 * GROUP;
        let limits = [
            read / PART_BYTES,
            k / (TERMS_PER_LINE * m.min(n)),
            MOST_PARTIAL_BYTES / result_bytes,
            if has_columns_to_share { 1 } else { MOST_PARTS / self.batch },
        ];
        1 << limits.into_iter().min().unwrap_or(1).max(1).ilog2()
    }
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
