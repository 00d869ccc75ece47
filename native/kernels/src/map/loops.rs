//! Turns a function of single elements into a kernel.

use crate::with_simd;
use bytemuck::{Pod, cast_slice, cast_slice_mut};

/// A kernel compiled for each instruction set, or only once when marked `scalar`.
macro_rules! unary {
    (|$x:ident: $type:ty| $body:expr) => {
        $crate::map::Kernel::cheap(|[x, ..], out| {
            $crate::with_simd!(_ => $crate::map::loops::each(x, out, #[inline(always)] |$x: $type| $body))
        })
    };
    (scalar |$x:ident: $type:ty| $body:expr) => {
        $crate::map::Kernel::cheap(|[x, ..], out| $crate::map::loops::each(x, out, |$x: $type| $body))
            .costing($crate::map::SCALAR_MATH)
    };
}
pub(super) use unary;

/// As [`unary`], for two operands of one type.
macro_rules! binary {
    (|$a:ident: $type:ty, $b:ident| $body:expr) => {
        $crate::map::Kernel::cheap(|[a, b, _], out| {
            $crate::with_simd!(_ => {
                $crate::map::loops::each_pair(a, b, out, #[inline(always)] |$a: $type, $b| $body)
            })
        })
    };
    (scalar |$a:ident: $type:ty, $b:ident| $body:expr) => {
        $crate::map::Kernel::cheap(|[a, b, _], out| {
            $crate::map::loops::each_pair(a, b, out, |$a: $type, $b| $body)
        })
        .costing($crate::map::SCALAR_MATH)
    };
}
pub(super) use binary;

#[inline(always)]
pub fn each<T: Pod, U: Pod>(x: &[u8], out: &mut [u8], f: impl Fn(T) -> U) {
    for (out, &x) in cast_slice_mut(out).iter_mut().zip(cast_slice(x)) {
        *out = f(x);
    }
}

#[inline(always)]
pub fn each_pair<T: Pod, U: Pod>(a: &[u8], b: &[u8], out: &mut [u8], f: impl Fn(T, T) -> U) {
    for ((out, &a), &b) in cast_slice_mut(out).iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
        *out = f(a, b);
    }
}

/// Vectorises `fast`, then redoes with `slow` the elements that it does not cover.
#[inline(always)]
pub fn each_pair_with_exceptions<T: Pod>(
    [a, b]: [&[u8]; 2],
    out: &mut [u8],
    is_covered: impl Fn(T, T) -> bool,
    fast: impl Fn(T, T) -> T,
    slow: fn(T, T) -> T,
) {
    let (a, b, out): (&[T], &[T], &mut [T]) = (cast_slice(a), cast_slice(b), cast_slice_mut(out));
    let mut all_covered = true;
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = fast(a, b);
        all_covered &= is_covered(a, b);
    }
    if !all_covered {
        for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
            if !is_covered(a, b) {
                *out = slow(a, b);
            }
        }
    }
}

pub fn select<T: Pod>([pred, yes, no]: &[&[u8]; 3], out: &mut [u8]) {
    let (yes, no, out): (&[T], &[T], &mut [T]) =
        (cast_slice(yes), cast_slice(no), cast_slice_mut(out));
    with_simd!(_ => for (((out, &pred), &yes), &no) in out.iter_mut().zip(*pred).zip(yes).zip(no) {
        *out = std::hint::select_unpredictable(pred != 0, yes, no);
    })
}
