//! Fourier transforms of rows of any length: complex ones, and real ones to or from half a spectrum.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use num_traits::Float;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rexla_tensor::DType;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub struct Transform {
    /// f32 or f64.
    pub precision: DType,
    /// Of the side that is not halved.
    pub length: usize,
    pub inverse: bool,
    pub is_real: bool,
}

pub struct FourierPlan(Precision);

enum Precision {
    Single(Plan<f32>),
    Double(Plan<f64>),
}

enum Plan<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl FourierPlan {
    pub fn new(transform: Transform) -> Self {
        Self(match transform.precision {
            DType::F32 => Precision::Single(Plan::new(transform)),
            _ => Precision::Double(Plan::new(transform)),
        })
    }

    pub fn scratch_bytes(&self) -> usize {
        match &self.0 {
            Precision::Single(plan) => plan.scratch_bytes(),
            Precision::Double(plan) => plan.scratch_bytes(),
        }
    }

    pub fn run(&self, rows: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        match &self.0 {
            Precision::Single(plan) => plan.run(rows, out, cast_slice_mut(scratch)),
            Precision::Double(plan) => plan.run(rows, out, cast_slice_mut(scratch)),
        }
    }
}

impl<T: FftNum + Float + Pod> Plan<T> {
    fn new(Transform { length, inverse, is_real, .. }: Transform) -> Self {
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        match (is_real, inverse) {
            (false, _) => Self::Complex(FftPlanner::new().plan_fft(length, direction)),
            (true, false) => Self::FromReal(RealFftPlanner::new().plan_fft_forward(length)),
            (true, true) => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(length)),
        }
    }

    /// A real transform overwrites its row, so that is copied first.
    fn scratch_bytes(&self) -> usize {
        size_of::<Complex<T>>()
            * match self {
                Self::Complex(plan) => plan.get_immutable_scratch_len(),
                Self::FromReal(plan) => plan.complex_len() + plan.get_scratch_len(),
                Self::ToReal(plan) => plan.complex_len() + plan.get_scratch_len(),
            }
    }

    fn run(&self, rows: &[u8], out: &mut [u8], scratch: &mut [Complex<T>]) {
        match self {
            Self::Complex(plan) => {
                plan.process_immutable_with_scratch(cast_slice(rows), cast_slice_mut(out), scratch);
                if plan.fft_direction() == FftDirection::Inverse {
                    normalise::<T>(cast_slice_mut(out), plan.len());
                }
            }
            Self::FromReal(plan) => {
                let (copy, scratch) = scratch.split_at_mut(plan.complex_len());
                let (copy, out) = (&mut cast_slice_mut(copy)[..plan.len()], cast_slice_mut(out));
                for (row, out) in
                    cast_slice(rows).chunks(plan.len()).zip(out.chunks_mut(plan.complex_len()))
                {
                    copy.copy_from_slice(row);
                    plan.process_with_scratch(copy, out, scratch).expect("the sizes agree");
                }
            }
            Self::ToReal(plan) => {
                let ((copy, scratch), length) =
                    (scratch.split_at_mut(plan.complex_len()), plan.len());
                for (row, out) in
                    cast_slice(rows).chunks(copy.len()).zip(cast_slice_mut(out).chunks_mut(length))
                {
                    copy.copy_from_slice(row);
                    // A real signal has no such parts, and they add nothing to one.
                    copy[0].im = T::zero();
                    if length.is_multiple_of(2) {
                        copy[length / 2].im = T::zero();
                    }
                    plan.process_with_scratch(copy, out, scratch).expect("the sizes agree");
                    normalise(out, length);
                }
            }
        }
    }
}

fn normalise<T: FftNum>(parts: &mut [T], length: usize) {
    let length = T::from_usize(length).expect("floats hold every size");
    parts.iter_mut().for_each(|part| *part = *part / length);
}
