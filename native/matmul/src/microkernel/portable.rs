//! Registers of 16 bytes in plain Rust, for types and processors that have nothing better.

use super::compiled::register;
use std::array::from_fn;

/// Parts of a register of 16 bytes, in words of 4.
pub mod words {
    #[inline(always)]
    pub unsafe fn load_first(from: *const u32, count: usize) -> [u32; 4] {
        // SAFETY: the caller has that many words.
        let read = |at: usize| unsafe { from.add(at).read_unaligned() };
        std::array::from_fn(|at| if at < count { read(at) } else { 0 })
    }

    #[inline(always)]
    pub unsafe fn store_first(words: [u32; 4], to: *mut u32, count: usize) {
        for (at, word) in words.into_iter().enumerate().filter(|&(at, _)| at < count) {
            // SAFETY: the caller has room for that many words.
            unsafe { to.add(at).write_unaligned(word) }
        }
    }
}

macro_rules! portable {
    ($name:ident = [$cell:ty; $lanes:literal], $plus:path, $times:path) => {
        register! {
            $name: 16 of [$cell; $lanes] = [$cell; $lanes],
            partial: words,
            add: |a: [$cell; $lanes], b: [$cell; $lanes]| from_fn(|at| $plus(a[at], b[at])),
            sum: |lanes: [$cell; $lanes]| lanes.into_iter().fold(Default::default(), $plus),
            multiply_add: |sum, left, right| from_fn(|at| $plus(sum[at], $times(left[at], right[at]))),
        }
    };
}

#[cfg(not(target_arch = "aarch64"))]
portable!(F32 = [f32; 4], std::ops::Add::add, std::ops::Mul::mul);
#[cfg(not(target_arch = "aarch64"))]
portable!(F64 = [f64; 2], std::ops::Add::add, std::ops::Mul::mul);
#[cfg(not(target_arch = "aarch64"))]
portable!(S32 = [i32; 4], i32::wrapping_add, i32::wrapping_mul);
portable!(S64 = [i64; 2], i64::wrapping_add, i64::wrapping_mul);
