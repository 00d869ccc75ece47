//! How each type's elements become the cells that a microkernel multiplies.

use crate::block::Block;
use crate::microkernel::{self, Cells, Microkernel, QUADS_DIFFER_IN_SIGN};
use crate::packing;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rexla_kernels::with_simd;
use rexla_tensor::DType::{self, *};
use std::array::from_fn;
use std::ops::Neg;

/// So many lines are interleaved at once, which the compiler turns into shuffles.
const CHUNK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// An element is a cell.
    Plain,
    /// The 1m method (Van Zee, 2020). The left operand and the result are real matrices of twice the
    /// columns, and each a + bi of the right one becomes `[[a, b], [-b, a]]`.
    Complex,
    /// Two terms are a cell: of bf16, or of integers that are widened to s16.
    Pairs,
    /// The instruction dictates the right operand's signedness. If it has the other, its top bit is
    /// flipped, which adds this to each element. That many times each left row's sum is taken off.
    Quads { shift: i32 },
}

/// Whether a matmul can take operands of these two types as they are, and give s32.
pub fn multiplies_narrow_integers(types: [DType; 2]) -> bool {
    types.iter().all(|dtype| matches!(dtype, S8 | U8 | S16)) && Encoding::choose(types).is_some()
}

/// Whether a microkernel widens a right operand of this type to f32 as it loads it.
pub fn widens(dtype: DType) -> bool {
    microkernel::microkernel(Cells::Widened(dtype)).is_some()
}

/// Whether a microkernel multiplies two bf16 terms at a time.
pub fn pairs_bf16() -> bool {
    microkernel::microkernel(Cells::Bf16Pairs).is_some()
}

impl Encoding {
    pub fn choose([left, right]: [DType; 2]) -> Option<(Self, Microkernel)> {
        let with =
            |encoding, cells| microkernel::microkernel(cells).map(|kernel| (encoding, kernel));
        let pairs = || with(Self::Pairs, Cells::Pairs);
        match (left, right) {
            (S8 | U8, S8 | U8) => {
                let left_is_signed = left == S8;
                let wants_signed = left_is_signed != QUADS_DIFFER_IN_SIGN;
                let shift = 128 * (i32::from(right == S8) - i32::from(wants_signed));
                with(Self::Quads { shift }, Cells::Quads { left_is_signed }).or_else(pairs)
            }
            (S8 | U8 | S16, S8 | U8 | S16) => pairs(),
            (BF16, BF16) => with(Self::Pairs, Cells::Bf16Pairs),
            (F32, F32) => with(Self::Plain, Cells::F32),
            (F32, narrow) => with(Self::Plain, Cells::Widened(narrow)),
            (F64, F64) => with(Self::Plain, Cells::F64),
            (C64, C64) => with(Self::Complex, Cells::F32),
            (C128, C128) => with(Self::Complex, Cells::F64),
            (S32, S32) | (U32, U32) => with(Self::Plain, Cells::S32),
            (S64, S64) | (U64, U64) => with(Self::Plain, Cells::S64),
            _ => None,
        }
    }

    /// The cells that so many terms take.
    #[inline]
    pub fn depth(self, terms: usize) -> usize {
        match self {
            Self::Plain => terms,
            Self::Complex => 2 * terms,
            Self::Pairs => terms.div_ceil(2),
            Self::Quads { .. } => terms.div_ceil(4),
        }
    }

    /// The cells of one element of the result.
    #[inline]
    pub fn cells(self) -> usize {
        if self == Self::Complex { 2 } else { 1 }
    }

    /// Copies a block's lines one after another, each filled up to whole cells with zeros.
    pub fn copy_lines(self, dtype: DType, block: &Block, out: &mut [u8]) {
        let terms = block.inner().count();
        match (self, dtype) {
            // One panel of the transpose is those lines, and is made with vectors.
            (Self::Pairs, S16 | BF16) | (Self::Quads { .. }, _)
                if block.lines().stride() == 1 && (terms * block.width()).is_multiple_of(4) =>
            {
                packing::pack(&block.transposed(), terms, out)
            }
            (Self::Pairs, S8) => lines::<i8, i16, 2>(block, i16::from, out),
            (Self::Pairs, U8) => lines::<u8, i16, 2>(block, i16::from, out),
            (Self::Pairs, _) => lines::<i16, i16, 2>(block, |x| x, out),
            (Self::Quads { .. }, _) => lines::<u8, u8, 4>(block, |x| x, out),
            _ => match dtype.width() {
                4 => lines::<u32, u32, 1>(block, |x| x, out),
                8 => lines::<u64, u64, 1>(block, |x| x, out),
                _ => lines::<[u64; 2], [u64; 2], 1>(block, |x| x, out),
            },
        }
    }

    /// Makes panels of `width` cells from a right block that is not plain.
    pub fn pack(self, dtype: DType, block: &Block, width: usize, out: &mut [u8]) {
        match (self, dtype) {
            (Self::Pairs, S16 | BF16) | (Self::Quads { shift: 0 }, _)
                if packing::has_columns(block, width) =>
            {
                packing::by_columns(block, width, out)
            }
            (Self::Pairs, S8) => groups::<i8, i16, 2>(block, i16::from, width, out),
            (Self::Pairs, U8) => groups::<u8, i16, 2>(block, i16::from, width, out),
            (Self::Pairs, _) => groups::<i16, i16, 2>(block, |x| x, width, out),
            (Self::Quads { shift }, _) => {
                groups::<u8, u8, 4>(block, |x| x ^ shift as u8, width, out)
            }
            (_, C64) => complex::<f32>(block, width / 2, cast_slice_mut(out)),
            _ => complex::<f64>(block, width / 2, cast_slice_mut(out)),
        }
    }

    /// Undoes the shift of the right operand in `sums`, for one `row` of the left.
    #[inline]
    pub fn correct(self, left: DType, row: &[u8], sums: &mut [u8]) {
        let Self::Quads { shift } = self else { return };
        with_simd!(_ => {
            let total: i32 = match left {
                S8 => row.iter().map(|&x| i32::from(x as i8)).sum(),
                _ => row.iter().map(|&x| i32::from(x)).sum(),
            };
            let excess = total.wrapping_mul(shift);
            cast_slice_mut::<_, i32>(sums).iter_mut().for_each(|sum| *sum = sum.wrapping_sub(excess));
        })
    }

    pub fn needs_correcting(self) -> bool {
        matches!(self, Self::Quads { shift } if shift != 0)
    }
}

fn lines<S: Pod, D: Pod, const GROUP: usize>(
    block: &Block,
    convert: impl Fn(S) -> D,
    out: &mut [u8],
) {
    let (data, inner): (&[S], _) = (cast_slice(block.data()), block.inner());
    let rows = cast_slice_mut::<_, D>(out).chunks_exact_mut(inner.count().next_multiple_of(GROUP));
    with_simd!(_ => for (line, row) in block.lines().offsets().zip(rows) {
        for (before, segment) in inner.placed() {
            let (first, to) = (block.origin() + line + segment.offset, &mut row[before..][..segment.length]);
            if inner.stride() == 1 {
                to.iter_mut().zip(&data[first as usize..]).for_each(|(to, &x)| *to = convert(x));
            } else {
                let from = (0..).map(|at| data[(first + at * inner.stride()) as usize]);
                to.iter_mut().zip(from).for_each(|(to, x)| *to = convert(x));
            }
        }
        row[inner.count()..].iter_mut().for_each(|to| *to = D::zeroed());
    })
}

/// Visits each part of a block's lines that is in one segment and one panel, with its panel, its first
/// column there, its first offset and its length.
#[inline(always)]
pub fn for_each_part(
    block: &Block,
    width: usize,
    mut visit: impl FnMut(usize, usize, isize, usize),
) {
    let (lines, mut panel, mut column) = (block.lines(), 0, 0);
    for segment in lines.list() {
        let (mut first, mut left) = (block.origin() + segment.offset, segment.length);
        while left > 0 {
            let length = left.min(width - column);
            visit(panel, column, first, length);
            (first, left) = (first + length as isize * lines.stride(), left - length);
            (panel, column) =
                if column + length == width { (panel + 1, 0) } else { (panel, column + length) };
        }
    }
}

/// The left operand is zero past its last term, so a group may be filled up with anything.
fn groups<S: Pod, D: Pod, const GROUP: usize>(
    block: &Block,
    convert: impl Fn(S) -> D,
    width: usize,
    out: &mut [u8],
) {
    let (data, stride): (&[S], _) = (cast_slice(block.data()), block.lines().stride());
    let (inner, out): (_, &mut [[D; GROUP]]) = (block.inner(), cast_slice_mut(out));
    let (depth, mut terms, mut done) = (inner.count().div_ceil(GROUP), inner.offsets(), 0);
    if let (Some(first_term), 1) = (inner.only(), inner.stride()) {
        done = inner.count() / GROUP;
        for (number, line) in block.lines().offsets().enumerate() {
            let from = &data[(block.origin() + line + first_term) as usize..][..done * GROUP];
            let to =
                out[number / width * depth * width + number % width..].iter_mut().step_by(width);
            to.zip(from.as_chunks::<GROUP>().0)
                .for_each(|(to, group)| *to = from_fn(|at| convert(group[at])));
        }
        terms.by_ref().take(done * GROUP).for_each(drop);
    }
    with_simd!(_ => for row in done..depth {
        let first_term = terms.next().expect("a group has a term");
        let group: [isize; GROUP] = from_fn(|at| if at == 0 { first_term } else { terms.next().unwrap_or(first_term) });
        for_each_part(block, width, #[inline(always)] |panel, column, first, length| {
            let to = &mut out[(panel * depth + row) * width + column..][..length];
            if stride == 1 {
                let rows: [&[S]; GROUP] = from_fn(|at| &data[(first + group[at]) as usize..][..length]);
                let (chunks, rest) = to.as_chunks_mut::<CHUNK>();
                for (number, to) in chunks.iter_mut().enumerate() {
                    let from: [[S; CHUNK]; GROUP] = from_fn(|at| rows[at].as_chunks().0[number]);
                    *to = from_fn(|line| from_fn(|at| convert(from[at][line])));
                }
                for (line, to) in (length - rest.len()..).zip(rest) {
                    *to = from_fn(|at| convert(rows[at][line]));
                }
            } else {
                for (line, to) in (0..).zip(to) {
                    *to = from_fn(|at| convert(data[(first + group[at] + line * stride) as usize]));
                }
            }
        });
    })
}

fn complex<T: Pod + Neg<Output = T>>(block: &Block, width: usize, out: &mut [[T; 2]]) {
    let (data, stride): (&[[T; 2]], _) = (cast_slice(block.data()), block.lines().stride());
    let (depth, columns) = (2 * block.inner().count(), block.lines().count());
    if !columns.is_multiple_of(width) {
        out[columns / width * depth * width..][..depth * width].fill([T::zeroed(); 2]);
    }
    with_simd!(_ => for (term, offset) in block.inner().offsets().enumerate() {
        for_each_part(block, width, #[inline(always)] |panel, column, first, length| {
            let (upper, lower) = out[(panel * depth + 2 * term) * width + column..].split_at_mut(width);
            let to = upper[..length].iter_mut().zip(lower);
            let write = |((upper, lower), &[a, b]): ((&mut [T; 2], &mut [T; 2]), &[T; 2])| {
                (*upper, *lower) = ([a, b], [-b, a]);
            };
            match stride {
                1 => to.zip(&data[(first + offset) as usize..]).for_each(write),
                _ => to.zip((0..).map(|line| &data[(first + offset + line * stride) as usize])).for_each(write),
            }
        });
    })
}
