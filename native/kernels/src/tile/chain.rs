//! Runs of float arithmetic, interpreted on an accumulator that stays in vector registers.
//!
//! A loop for each op would load and store every intermediate. Here one dispatch serves a block
//! of eight vectors, and only values that are needed again reach memory. Each operation still
//! rounds on its own, so the bits are those of separate kernels.
#![allow(unsafe_code)]

use super::Value;
use crate::simd::Lane;
use crate::with_simd;
use fearless_simd::{Select, Simd, SimdFloat};
use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_tensor::DType;
use std::slice;

const BLOCK_VECTORS: usize = 8;
/// The size of a block on the widest instruction set.
pub const BLOCK_BYTES: usize = BLOCK_VECTORS * 64;

/// What a link does to the accumulator with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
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

/// Where a value's tile is. A mask of zero makes every block read the same one.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub data: *mut u8,
    pub mask: usize,
}

/// # Safety
/// The slot of each value that a link loads, combines or stores must be aligned and valid for
/// that access: for `length` elements, or with a mask of zero for as many as fit [`BLOCK_BYTES`].
pub unsafe fn run<T: Lane>(links: &[Link], slots: &[Slot], length: usize) {
    // SAFETY: passed on from the caller.
    let done =
        with_simd!(simd => unsafe { vectors::<_, T::Vector<_>>(simd, links, slots, length) });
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
    while done + BLOCK_VECTORS * V::LEN <= length {
        // SAFETY: the block ends within `length`.
        unsafe { block::<S, V, BLOCK_VECTORS>(simd, links, slots, done) };
        done += BLOCK_VECTORS * V::LEN;
    }
    while done + V::LEN <= length {
        // SAFETY: the vector ends within `length`.
        unsafe { block::<S, V, 1>(simd, links, slots, done) };
        done += V::LEN;
    }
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
        let Slot { data, mask } = slots[link.value.0];
        let data = data.cast::<V::Element>().wrapping_add(start & mask);
        macro_rules! update {
            (|$a:pat_param| $body:expr) => {
                for vector in &mut held {
                    let $a = *vector;
                    *vector = $body;
                }
            };
            (|$a:pat_param, $b:ident| $body:expr) => {
                for (index, vector) in held.iter_mut().enumerate() {
                    // SAFETY: the caller vouches for `N` vectors at `data`.
                    let lanes = unsafe { slice::from_raw_parts(data.add(index * V::LEN), V::LEN) };
                    let ($a, $b) = (*vector, V::from_slice(simd, lanes));
                    *vector = $body;
                }
            };
        }
        match link.operation {
            Operation::Load => update!(|_, b| b),
            Operation::Store => {
                for (index, vector) in held.iter().enumerate() {
                    // SAFETY: the caller vouches for `N` writable vectors at `data`.
                    let lanes =
                        unsafe { slice::from_raw_parts_mut(data.add(index * V::LEN), V::LEN) };
                    vector.store_slice(lanes);
                }
            }
            Operation::Add => update!(|a, b| a + b),
            Operation::Subtract => update!(|a, b| a - b),
            Operation::SubtractFrom => update!(|a, b| b - a),
            Operation::Multiply => update!(|a, b| a * b),
            Operation::Divide => update!(|a, b| a / b),
            Operation::DivideInto => update!(|a, b| b / a),
            Operation::Max => update!(|a, b| pick(a, b, a.simd_gt(b), a.to_bits() & b.to_bits())),
            Operation::Min => update!(|a, b| pick(a, b, a.simd_lt(b), a.to_bits() | b.to_bits())),
            Operation::Negate => update!(|a| -a),
            Operation::Abs => update!(|a| a.abs()),
            Operation::Sqrt => update!(|a| a.sqrt()),
        }
    }
}

/// `Ordered::greater_of` and `Ordered::lesser_of` on vectors.
#[inline(always)]
fn pick<S: Simd, V: SimdFloat<S>>(a: V, b: V, a_wins: V::Mask, on_tie: V::Bits) -> V {
    a.simd_eq(b).select(V::from_bits(on_tie), (a_wins | a.is_nan()).select(a, b))
}

unsafe fn element<T: Lane>(links: &[Link], slots: &[Slot], index: usize) {
    let mut held = T::zero();
    for link in links {
        let Slot { data, mask } = slots[link.value.0];
        let data = data.cast::<T>().wrapping_add(index & mask);
        // SAFETY: the caller vouches for the element, and only links that use it call this.
        let value = || unsafe { data.read() };
        held = match link.operation {
            Operation::Load => value(),
            Operation::Store => {
                // SAFETY: the caller vouches that the element is writable.
                unsafe { data.write(held) };
                held
            }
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
