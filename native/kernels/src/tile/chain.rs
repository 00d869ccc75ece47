//! Runs of float arithmetic, interpreted on an accumulator that stays in vector registers.
//!
//! A loop for each op would load and store every intermediate. Here one dispatch serves a block
//! of many vectors, and only values that are needed again reach memory. Each operation still
//! rounds on its own, so the bits are those of separate kernels.
#![allow(unsafe_code)]

use super::Value;
use crate::simd::{CACHE_LINE, Lane, has_many_registers, prefetch};
use crate::{streaming, with_simd};
use fearless_simd::{Select, Simd, SimdFloat};
use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_tensor::DType;
use std::slice;

const BLOCK_VECTORS: usize = 16;
/// The size of a block on the widest instruction set.
pub const BLOCK_BYTES: usize = BLOCK_VECTORS * 64;
/// Far enough ahead to cover the latency of main memory.
pub const PREFETCH_BYTES: usize = 4096;

/// What a link does to the accumulator with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    /// A store to a large output that the program does not read again.
    Stream,
    /// Asks for a later block of a contiguous input or output.
    Prefetch,
    Add,
    Subtract,
    SubtractFrom,
    Multiply,
    Divide,
    DivideInto,
    Max,
    Min,
    Negate,
    Abs,
    Sqrt,
}

impl Operation {
    pub fn new(op: &Op, dtype: DType) -> Option<Self> {
        let operation = match op {
            Op::Binary(BinaryOp::Add) => Self::Add,
            Op::Binary(BinaryOp::Subtract) => Self::Subtract,
            Op::Binary(BinaryOp::Multiply) => Self::Multiply,
            Op::Binary(BinaryOp::Divide) => Self::Divide,
            Op::Binary(BinaryOp::Max) => Self::Max,
            Op::Binary(BinaryOp::Min) => Self::Min,
            Op::Unary(UnaryOp::Negate) => Self::Negate,
            Op::Unary(UnaryOp::Abs) => Self::Abs,
            Op::Unary(UnaryOp::Sqrt) => Self::Sqrt,
            _ => return None,
        };
        matches!(dtype, DType::F32 | DType::F64).then_some(operation)
    }

    /// The same op with the accumulator as its second operand.
    pub fn reversed(self) -> Self {
        match self {
            Self::Subtract => Self::SubtractFrom,
            Self::Divide => Self::DivideInto,
            commutative => commutative,
        }
    }
}

/// Unary operations ignore their value.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub operation: Operation,
    pub value: Value,
}

/// Where a value's tile is.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub data: *mut u8,
    pub holds: Holds,
}

/// The numbers serve as a mask on an index, and in choosing a link's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(isize)]
pub enum Holds {
    Tile = -2,
    /// Each block overwrites the one before, in as many elements as fit [`BLOCK_BYTES`].
    Block = 0,
    /// The one element that the whole tile repeats, as often as a turn of a routine reads it. It
    /// is never stored to.
    Element = 1,
}

impl Slot {
    #[inline(always)]
    fn at<T>(self, index: usize) -> *mut T {
        self.data.wrapping_add((index * size_of::<T>()) & self.holds as usize).cast()
    }
}

/// # Safety
/// Each link's value must have a slot. If the link loads, combines or stores it, that must be
/// aligned and valid for the access, for what it holds of a tile of `length` elements.
/// What is streamed needs a [`streaming::fence`].
pub unsafe fn run<T: Lane>(links: &[Link], slots: &[Slot], length: usize) {
    let done = with_simd!(simd => {
        // SAFETY: passed on from the caller.
        unsafe { vectors::<_, T::Vector<_>>(simd, links, slots, length) }
    });
    for index in done..length {
        // SAFETY: passed on from the caller, and `index` is below `length`.
        unsafe { element::<T>(links, slots, index) };
    }
}

/// Covers all whole vectors, and gives the number of elements in them.
#[inline(always)]
unsafe fn vectors<S: Simd, V: SimdFloat<S>>(
    simd: S,
    links: &[Link],
    slots: &[Slot],
    length: usize,
) -> usize {
    let mut done = 0;
    macro_rules! blocks_of {
        ($vectors:expr) => {
            while done + $vectors * V::LEN <= length {
                // SAFETY: the block ends within `length`.
                unsafe { block::<S, V, $vectors>(simd, links, slots, done) };
                done += $vectors * V::LEN;
            }
        };
    }
    if has_many_registers::<S>() {
        blocks_of!(BLOCK_VECTORS);
    } else {
        blocks_of!(12);
    }
    blocks_of!(8);
    blocks_of!(4);
    blocks_of!(1);
    done
}

#[inline(always)]
unsafe fn block<S: Simd, V: SimdFloat<S>, const N: usize>(
    simd: S,
    links: &[Link],
    slots: &[Slot],
    start: usize,
) {
    let mut held = [V::splat(simd, Default::default()); N];
    for link in links {
        // SAFETY: the caller vouches for the slot.
        let slot = unsafe { *slots.get_unchecked(link.value.0) };
        let data = slot.at::<V::Element>(start);
        macro_rules! update {
            (|$a:pat_param| $body:expr) => {
                for vector in &mut held {
                    let $a = *vector;
                    *vector = $body;
                }
            };
        }
        // One flat match is one jump, which matters when a link is a handful of cycles.
        macro_rules! dispatch {
            ($($binary:ident |$a:pat_param, $b:ident| $body:expr,)* _ => $others:expr) => {
                match 2 * link.operation as usize + (slot.holds as usize & 1) {
                    $(
                        Code::<{ Operation::$binary as usize }>::ON_ELEMENT => {
                            // SAFETY: the caller vouches for the element at `data`.
                            let $b = V::splat(simd, unsafe { data.read() });
                            update!(|$a| $body)
                        }
                        Code::<{ Operation::$binary as usize }>::ON_VECTORS => {
                            // SAFETY: the caller vouches for `N` vectors at `data`.
                            let values = unsafe { slice::from_raw_parts(data, N * V::LEN) };
                            for (vector, lanes) in held.iter_mut().zip(values.chunks_exact(V::LEN)) {
                                let ($a, $b) = (*vector, V::from_slice(simd, lanes));
                                *vector = $body;
                            }
                        }
                    )*
                    Code::<{ Operation::Stream as usize }>::ON_VECTORS
                        if (data.addr() | (N * size_of::<V>())).is_multiple_of(CACHE_LINE) =>
                    {
                        for (index, &vector) in held.iter().enumerate() {
                            // SAFETY: the caller vouches for `N` writable vectors at `data`, and fences.
                            unsafe { streaming::store(data.cast::<V>().add(index), vector) };
                        }
                    }
                    Code::<{ Operation::Store as usize }>::ON_VECTORS | Code::<{ Operation::Stream as usize }>::ON_VECTORS => {
                        for (index, vector) in held.iter().enumerate() {
                            // SAFETY: the caller vouches for `N` writable vectors at `data`.
                            let lanes = unsafe { slice::from_raw_parts_mut(data.add(index * V::LEN), V::LEN) };
                            vector.store_slice(lanes);
                        }
                    }
                    _ => $others,
                }
            };
        }
        dispatch!(
            Load |_, b| b,
            Add |a, b| a + b,
            Subtract |a, b| a - b,
            SubtractFrom |a, b| b - a,
            Multiply |a, b| a * b,
            Divide |a, b| a / b,
            DivideInto |a, b| b / a,
            Max |a, b| pick(a, b, a.simd_gt(b), a.to_bits() & b.to_bits()),
            Min |a, b| pick(a, b, a.simd_lt(b), a.to_bits() | b.to_bits()),
            _ => match link.operation {
                Operation::Negate => update!(|a| -a),
                Operation::Abs => update!(|a| a.abs()),
                Operation::Sqrt => update!(|a| a.sqrt()),
                _ => {
                    let ahead = data.cast::<u8>().wrapping_add(PREFETCH_BYTES);
                    for line in 0..N * size_of::<V>() / CACHE_LINE {
                        prefetch(ahead.wrapping_add(line * CACHE_LINE));
                    }
                }
            }
        );
    }
}

struct Code<const OPERATION: usize>;

impl<const OPERATION: usize> Code<OPERATION> {
    const ON_VECTORS: usize = 2 * OPERATION;
    const ON_ELEMENT: usize = 2 * OPERATION + 1;
}

/// `Ordered::greater_of` and `Ordered::lesser_of` on vectors.
#[inline(always)]
fn pick<S: Simd, V: SimdFloat<S>>(a: V, b: V, a_wins: V::Mask, on_tie: V::Bits) -> V {
    a.simd_eq(b).select(V::from_bits(on_tie), (a_wins | a.is_nan()).select(a, b))
}

unsafe fn element<T: Lane>(links: &[Link], slots: &[Slot], index: usize) {
    let mut held = T::zero();
    for link in links {
        let data = slots[link.value.0].at::<T>(index);
        // SAFETY: the caller vouches for the element, and only links that use it call this.
        let value = || unsafe { data.read() };
        held = match link.operation {
            Operation::Load => value(),
            Operation::Store | Operation::Stream => {
                // SAFETY: the caller vouches that the element is writable.
                unsafe { data.write(held) };
                held
            }
            Operation::Prefetch => held,
            Operation::Add => held + value(),
            Operation::Subtract => held - value(),
            Operation::SubtractFrom => value() - held,
            Operation::Multiply => held * value(),
            Operation::Divide => held / value(),
            Operation::DivideInto => value() / held,
            Operation::Max => held.greater_of(value()),
            Operation::Min => held.lesser_of(value()),
            Operation::Negate => -held,
            Operation::Abs => held.abs(),
            Operation::Sqrt => held.sqrt(),
        };
    }
}
