//! A microkernel is a table of functions, one for each shape of tile that fits the registers.

use super::compiled::Compiled;
use super::dots::Dots;
use super::tiles::{MOST_ROWS, Tiles};
use rexla_tensor::DType;

/// What a register's lanes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cells {
    F32,
    /// f32, to which the right operand is widened from this type as it is loaded.
    Widened(DType),
    F64,
    /// These two wrap, so they serve unsigned integers too.
    S32,
    S64,
    /// Two s16, summed into an s32.
    Pairs,
    /// Two bf16, summed into an f32.
    Bf16Pairs,
    /// Four bytes, summed into an s32.
    Quads {
        left_is_signed: bool,
    },
}

pub(super) type TileFunction = unsafe fn(&mut Tiles);
/// By rows and vectors.
type TileTable = fn(usize, usize) -> Option<TileFunction>;
pub(super) type DotFunction = unsafe fn(&Dots);

/// It exists only if the processor has its instructions.
#[derive(Clone, Copy, Debug)]
pub struct Microkernel {
    cell: usize,
    right_cell: usize,
    lanes: usize,
    registers: usize,
    pub(super) tiles: TileTable,
    /// The same, unless those flush subnormal numbers to zero.
    pub(super) tiles_keeping_subnormals: TileTable,
    /// By the number of the few. Gives how many of the many it takes.
    pub(super) dots: fn(usize) -> Option<(DotFunction, usize)>,
}

impl Microkernel {
    pub(super) fn of<R: Compiled>() -> Self {
        Self { dots: dot_function::<R>, ..Self::of_tiles::<R>() }
    }

    pub(super) fn of_tiles<R: Compiled>() -> Self {
        let (cell, tiles) = (size_of::<R::Cell>(), tile_function::<R>);
        Self {
            cell,
            right_cell: size_of::<R::Right>(),
            lanes: R::LANES,
            registers: R::COUNT,
            tiles,
            tiles_keeping_subnormals: tiles,
            dots: |_| None,
        }
    }

    /// `Flushing` is quicker than `R`, and differs only where it meets subnormal numbers.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn of_flushing<Flushing: Compiled, R: Compiled>() -> Self {
        Self { tiles: tile_function::<Flushing>, ..Self::of_tiles::<R>() }
    }

    /// In bytes.
    #[inline]
    pub fn cell(&self) -> usize {
        self.cell
    }

    #[inline]
    pub fn right_cell(&self) -> usize {
        self.right_cell
    }

    #[inline]
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// The most rows that a tile of so many vectors can have.
    pub fn tallest(&self, vectors: usize) -> usize {
        (1..=MOST_ROWS).rfind(|&rows| fits(self.registers, rows, vectors)).unwrap_or(0)
    }
}

/// The accumulators, all of one operand's values for a term, and one of the other's.
const fn fits(registers: usize, rows: usize, vectors: usize) -> bool {
    rows * vectors + if rows < vectors { rows } else { vectors } < registers
}

fn tile_function<R: Compiled>(rows: usize, vectors: usize) -> Option<TileFunction> {
    macro_rules! by_shape {
        ($($vectors:literal: $($rows:literal)*;)*) => {
            match (rows, vectors) {
                $($(($rows, $vectors) if const { fits(R::COUNT, $rows, $vectors) } => {
                    Some(R::tiles::<$rows, $vectors>)
                })*)*
                _ => None,
            }
        };
    }
    by_shape! {
        1: 1 2 3 4 5 6 7 8;
        2: 1 2 3 4 5 6 7 8;
        3: 1 2 3 4 5 6 7 8;
        4: 1 2 3 4 5 6;
        8: 1 2 3;
    }
}

fn dot_function<R: Compiled>(few: usize) -> Option<(DotFunction, usize)> {
    let has_many_registers = R::COUNT > 16;
    match few {
        1 => Some((R::dots::<1, 8>, 8)),
        2 if has_many_registers => Some((R::dots::<2, 8>, 8)),
        3 if has_many_registers => Some((R::dots::<3, 6>, 6)),
        4 if has_many_registers => Some((R::dots::<4, 6>, 6)),
        2 => Some((R::dots::<2, 4>, 4)),
        3 => Some((R::dots::<3, 4>, 4)),
        _ => None,
    }
}
