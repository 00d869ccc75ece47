//! One value of any element type, for constants, text and tests. Kernels never use it.

use crate::{Class, DType, minifloat::Format};
use bytemuck::pod_read_unaligned as read;
use num_complex::Complex64;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Int(i128),
    Float(f64),
    Complex(Complex64),
}

impl Scalar {
    /// Reads the element that starts `bytes`.
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        let bytes = &bytes[..dtype.width()];
        match dtype.class() {
            Class::Float => Scalar::Float(read_float(dtype, bytes)),
            Class::Complex => {
                let (re, im) = bytes.split_at(bytes.len() / 2);
                let part = |bytes| read_float(dtype.real(), bytes);
                Scalar::Complex(Complex64::new(part(re), part(im)))
            }
            _ => Scalar::Int(Scalar::Int(read_unsigned(bytes).into()).to_integer(dtype)),
        }
    }

    /// Converts to `dtype` and fills `out`, which is one element long.
    pub fn write(self, dtype: DType, out: &mut [u8]) {
        match (dtype.class(), self) {
            (Class::Complex, _) => {
                let (value, (re, im)) = (self.to_complex(), out.split_at_mut(out.len() / 2));
                let real_part = if let Scalar::Int(_) = self { self } else { value.re.into() };
                real_part.write(dtype.real(), re);
                Scalar::Float(value.im).write(dtype.real(), im);
            }
            (Class::Float, Scalar::Int(value)) if dtype != DType::F64 => {
                write_unsigned(float_bits(dtype, rounded_to_odd(value)), out)
            }
            (Class::Float, _) => write_unsigned(float_bits(dtype, self.to_f64()), out),
            _ => write_unsigned(self.to_integer(dtype) as u64, out),
        }
    }

    /// The value that `dtype` would hold for this one.
    pub fn convert(self, dtype: DType) -> Self {
        let mut bytes = [0; 16];
        self.write(dtype, &mut bytes[..dtype.width()]);
        Self::read(dtype, &bytes)
    }

    /// The real part.
    pub fn to_f64(self) -> f64 {
        self.to_complex().re
    }

    pub fn to_complex(self) -> Complex64 {
        match self {
            Scalar::Int(value) => Complex64::from(value as f64),
            Scalar::Float(value) => Complex64::from(value),
            Scalar::Complex(value) => value,
        }
    }

    /// Integers wrap, floats saturate, and anything but zero is true.
    fn to_integer(self, dtype: DType) -> i128 {
        let (least, greatest) = dtype.integer_range().expect("an integer type");
        match self {
            _ if dtype == DType::Pred => (self.to_complex() != Complex64::ZERO).into(),
            Scalar::Int(value) => (value.wrapping_sub(least) & (greatest - least)) + least,
            _ => (self.to_f64() as i128).clamp(least, greatest),
        }
    }
}

/// Keeps in its last bit whether any lower one was set, so that rounding it to a narrower float
/// gives what rounding the integer would.
fn rounded_to_odd(value: i128) -> f64 {
    let magnitude = value.unsigned_abs();
    let excess = (128 - magnitude.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
    let dropped = (1 << excess) - 1;
    let odd = (magnitude | ((magnitude & dropped) + dropped)) & !dropped;
    if value < 0 { -(odd as f64) } else { odd as f64 }
}

fn read_float(dtype: DType, bytes: &[u8]) -> f64 {
    match Format::of(dtype) {
        Some(format) => format.decode(read_unsigned(bytes) as u16),
        None if dtype == DType::F32 => read::<f32>(bytes).into(),
        None => read(bytes),
    }
}

fn float_bits(dtype: DType, value: f64) -> u64 {
    match Format::of(dtype) {
        Some(format) => format.encode(value).into(),
        None if dtype == DType::F32 => (value as f32).to_bits().into(),
        None => value.to_bits(),
    }
}

fn read_unsigned(bytes: &[u8]) -> u64 {
    match bytes.len() {
        1 => bytes[0].into(),
        2 => read::<u16>(bytes).into(),
        4 => read::<u32>(bytes).into(),
        _ => read(bytes),
    }
}

fn write_unsigned(value: u64, out: &mut [u8]) {
    match out.len() {
        1 => out[0] = value as u8,
        2 => out.copy_from_slice(&(value as u16).to_ne_bytes()),
        4 => out.copy_from_slice(&(value as u32).to_ne_bytes()),
        _ => out.copy_from_slice(&value.to_ne_bytes()),
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Scalar::Float(value)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Scalar::Int(value) => write!(f, "{value}"),
            Scalar::Float(value) => write!(f, "{value:?}"),
            Scalar::Complex(value) => write!(f, "({:?}, {:?})", value.re, value.im),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_rounds_once() {
        let above_a_tie = Scalar::Int((1 << 60) + (1 << 52) + 1);
        assert_eq!(above_a_tie.convert(DType::BF16), Scalar::Float(2f64.powi(60) + 2f64.powi(53)));
        let above_a_tie = Scalar::Int(-(1 << 60) - (1 << 36) - 1);
        assert_eq!(above_a_tie.convert(DType::F32), Scalar::Float(-2f64.powi(60) - 2f64.powi(37)));
    }

    #[test]
    fn integers_wrap_and_floats_saturate() {
        assert_eq!(Scalar::Int(200).convert(DType::S8), Scalar::Int(-56));
        assert_eq!(Scalar::Int(-1).convert(DType::U64), Scalar::Int(u64::MAX.into()));
        assert_eq!(Scalar::Int(9).convert(DType::S4), Scalar::Int(-7));
        assert_eq!(Scalar::Float(200.0).convert(DType::S4), Scalar::Int(7));
        assert_eq!(Scalar::Float(f64::NAN).convert(DType::S32), Scalar::Int(0));
        assert_eq!(Scalar::Float(f64::NAN).convert(DType::Pred), Scalar::Int(1));
    }
}
