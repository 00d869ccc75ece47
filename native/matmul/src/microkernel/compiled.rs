//! Defines registers, and compiles the microkernels for each.

use super::dots::Dots;
use super::register::Register;
use super::tiles::Tiles;

/// The microkernels, with a register's instructions enabled.
///
/// # Safety
/// As for [`Tiles::run`] and [`Dots::run`].
pub trait Compiled: Register {
    unsafe fn tiles<const HEIGHT: usize, const VECTORS: usize>(call: &mut Tiles);
    unsafe fn dots<const FEW: usize, const MANY: usize>(call: &Dots);
}

/// Defines a register. `$partial` is a module with `load_first` and `store_first` for its bytes.
/// `widening` defines more of them, each with what widens an array of its right cells.
macro_rules! register {
    (
        $(#[doc = $doc:literal])*
        $name:ident: $count:literal of $vector:ty = [$cell:ty; $lanes:literal],
        $(features: $features:literal,)? partial: $partial:ident, add: $add:expr, sum: $sum_of_lanes:expr,
        multiply_add: |$sum:ident, $left:ident, $right:ident| $multiply_add:expr,
        $(widening: { $($narrow_name:ident: $narrow:ty => $widen:expr,)* },)?
    ) => {
        register! {
            @each [$(#[doc = $doc])* $count, $vector, $cell, $lanes, $($features)?, $partial, $add, $sum_of_lanes,
                |$sum, $left, $right| $multiply_add]
            $name: $cell => std::mem::transmute, $($($narrow_name: $narrow => $widen,)*)?
        }
    };
    (@each $shared:tt $($name:ident: $narrow:ty => $widen:expr,)*) => {
        $(register! { @one $shared $name: $narrow => $widen })*
    };
    (
        @one [$(#[doc = $doc:literal])* $count:literal, $vector:ty, $cell:ty, $lanes:literal, $($features:literal)?,
            $partial:ident, $add:expr, $sum_of_lanes:expr, |$sum:ident, $left:ident, $right:ident| $multiply_add:expr]
        $name:ident: $narrow:ty => $widen:expr
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($vector);

        #[allow(unsafe_op_in_unsafe_fn, reason = "each function only passes its own promise on")]
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute)]
        impl $crate::microkernel::register::Register for $name {
            type Cell = $cell;
            type Right = $narrow;
            const COUNT: usize = $count;

            #[inline(always)]
            unsafe fn splat(cell: $cell) -> Self {
                std::mem::transmute([cell; $lanes])
            }

            #[inline(always)]
            unsafe fn multiply_add(self, Self($left): Self, Self($right): Self) -> Self {
                let Self($sum) = self;
                Self($multiply_add)
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                Self($add(self.0, other.0))
            }

            #[inline(always)]
            unsafe fn sum(self) -> $cell {
                $sum_of_lanes(self.0)
            }

            #[inline(always)]
            unsafe fn load_right(from: *const $narrow) -> Self {
                Self($widen(from.cast::<[$narrow; $lanes]>().read_unaligned()))
            }

            #[inline(always)]
            unsafe fn load_first(from: *const $cell, lanes: usize) -> Self {
                std::mem::transmute($partial::load_first(from.cast(), lanes * size_of::<$cell>() / 4))
            }

            #[inline(always)]
            unsafe fn store_first(self, to: *mut $cell, lanes: usize) {
                $partial::store_first(std::mem::transmute(self), to.cast(), lanes * size_of::<$cell>() / 4)
            }
        }

        #[allow(unsafe_op_in_unsafe_fn, reason = "each function only passes its own promise on")]
        impl $crate::microkernel::compiled::Compiled for $name {
            $(#[target_feature(enable = $features)])?
            unsafe fn tiles<const HEIGHT: usize, const VECTORS: usize>(
                call: &mut $crate::microkernel::tiles::Tiles,
            ) {
                call.run::<Self, HEIGHT, VECTORS>()
            }

            $(#[target_feature(enable = $features)])?
            unsafe fn dots<const FEW: usize, const MANY: usize>(call: &$crate::microkernel::dots::Dots) {
                call.run::<Self, FEW, MANY>()
            }
        }
    };
}

pub(super) use register;
