//! Fourier transforms of any type, over any number of trailing axes.

use crate::{Value, expect};
use rexla_hlo::Op;
use rexla_tensor::{Class, DType};

/// With fewer points in a transform and in all, double precision costs little.
const SMALLEST_IN_SINGLE: [usize; 2] = [128, 8192];

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    Forward,
    Inverse,
    /// Gives the first half of the last axis, of which the rest is a mirror image.
    FromReal,
    ToReal,
}

impl Value<'_> {
    /// `lengths` are the sizes of the last axes, as they are on the side that is not halved.
    pub fn fourier(self, transform: Transform, lengths: &[usize]) -> Self {
        let (draft, dtype, rank) = (self.draft, self.dtype(), self.rank());
        let class = if transform == Transform::FromReal { Class::Float } else { Class::Complex };
        expect!(draft, dtype.class() == class, "is not defined for {dtype}");
        let Some((&length, leading)) = lengths.split_last() else {
            return draft.fail("expected a length");
        };
        let half = if length == 0 { 0 } else { length / 2 + 1 };
        let sizes =
            [leading, &[if transform == Transform::ToReal { half } else { length }]].concat();
        expect!(draft, self.dims().ends_with(&sizes), "expected last sizes of {sizes:?}");

        let (last, inverse) =
            (rank - 1, matches!(transform, Transform::Inverse | Transform::ToReal));
        let along = |x: Self, axis| {
            x.swap_axes(axis, last).apply(Op::Fft { inverse }).swap_axes(axis, last)
        };
        let across = |x: Self| (rank - lengths.len()..last).fold(x, along);
        let is_single = matches!(dtype, DType::F32 | DType::C64)
            && (lengths.iter().product::<usize>() >= SMALLEST_IN_SINGLE[0]
                || self.dims().iter().product::<usize>() >= SMALLEST_IN_SINGLE[1]);
        let complex = if is_single { DType::C64 } else { DType::C128 };
        let real_fft = |x: Self, dtype, size| match length {
            0 => draft.zeros(dtype, &x.dims_with(last, size)),
            _ => x.apply(Op::RealFft { inverse, length }),
        };
        match transform {
            Transform::Forward | Transform::Inverse => {
                across(along(self.convert(complex), last)).convert(dtype)
            }
            Transform::FromReal => {
                let result = if dtype == DType::F64 { DType::C128 } else { DType::C64 };
                across(real_fft(self.convert(complex.real()), complex, half)).convert(result)
            }
            Transform::ToReal => real_fft(across(self.convert(complex)), complex.real(), length)
                .convert(dtype.real()),
        }
    }
}
