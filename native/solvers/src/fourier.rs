//! Fourier transforms of c64 or c128 rows of any length.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use num_traits::Float;
use rexla_tensor::DType;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use std::sync::Arc;

pub struct FourierPlan(Precision);

enum Precision {
    Single(Arc<dyn Fft<f32>>),
    Double(Arc<dyn Fft<f64>>),
}

impl FourierPlan {
    pub fn new(dtype: DType, length: usize, inverse: bool) -> Self {
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        Self(match dtype {
            DType::C64 => Precision::Single(FftPlanner::new().plan_fft(length, direction)),
            _ => Precision::Double(FftPlanner::new().plan_fft(length, direction)),
        })
    }

    pub fn scratch_bytes(&self) -> usize {
        match &self.0 {
            Precision::Single(plan) => plan.get_immutable_scratch_len() * size_of::<Complex<f32>>(),
            Precision::Double(plan) => plan.get_immutable_scratch_len() * size_of::<Complex<f64>>(),
        }
    }

    pub fn run(&self, rows: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        match &self.0 {
            Precision::Single(plan) => run(&**plan, rows, out, scratch),
            Precision::Double(plan) => run(&**plan, rows, out, scratch),
        }
    }
}

fn run<T: FftNum + Float + Pod>(
    plan: &dyn Fft<T>,
    rows: &[u8],
    out: &mut [u8],
    scratch: &mut [u8],
) {
    plan.process_immutable_with_scratch(
        cast_slice(rows),
        cast_slice_mut(out),
        cast_slice_mut(scratch),
    );
    if plan.fft_direction() == FftDirection::Inverse {
        let length = T::from_usize(plan.len()).expect("floats hold every size");
        cast_slice_mut::<_, T>(out).iter_mut().for_each(|part| *part = *part / length);
    }
}
