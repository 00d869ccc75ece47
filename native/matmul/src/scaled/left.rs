//! The two kinds of left row, step by step: int8, and f32.

use super::format::{Format, STEP, Terms};
use super::instructions::Multiply;
use super::microkernel::{LANES, Stepper};
use bytemuck::Pod;
use fearless_simd::{Simd, u32x8};

pub trait Left: Pod + Send + Sync {
    type Element: Pod + Sync;
    const IS_INTEGER: bool;

    fn new<S: Simd>(simd: S, format: Format, values: &[Self::Element; STEP], scale: f32) -> Self;

    /// For the microkernels that take nothing else.
    #[inline(always)]
    fn integers(steps: &[Self]) -> Option<&[Terms]> {
        Self::IS_INTEGER.then(
            #[inline(always)]
            || bytemuck::cast_slice(steps),
        )
    }

    fn add<'a, S: Simd, M: Multiply<S>, const WORDS: usize>(
        stepper: Stepper<S, M>,
        words: [u32x8<S>; WORDS],
        scales: &[f32; LANES],
        rows: &[Self],
        sums: impl Iterator<Item = &'a mut [f32; LANES]>,
    );
}

impl Left for Terms {
    type Element = i8;
    const IS_INTEGER: bool = true;

    #[inline(always)]
    fn new<S: Simd>(simd: S, format: Format, values: &[i8; STEP], scale: f32) -> Self {
        format.terms(simd, values, scale)
    }

    #[inline(always)]
    fn add<'a, S: Simd, M: Multiply<S>, const WORDS: usize>(
        stepper: Stepper<S, M>,
        words: [u32x8<S>; WORDS],
        scales: &[f32; LANES],
        rows: &[Self],
        sums: impl Iterator<Item = &'a mut [f32; LANES]>,
    ) {
        stepper.add(words, scales, rows, sums)
    }
}

impl Left for [f32; STEP] {
    type Element = f32;
    const IS_INTEGER: bool = false;

    #[inline(always)]
    fn new<S: Simd>(_simd: S, _format: Format, values: &Self, scale: f32) -> Self {
        values.map(|value| value * scale)
    }

    #[inline(always)]
    fn add<'a, S: Simd, M: Multiply<S>, const WORDS: usize>(
        stepper: Stepper<S, M>,
        words: [u32x8<S>; WORDS],
        scales: &[f32; LANES],
        rows: &[Self],
        sums: impl Iterator<Item = &'a mut [f32; LANES]>,
    ) {
        stepper.add_floats(words, scales, rows, sums)
    }
}
