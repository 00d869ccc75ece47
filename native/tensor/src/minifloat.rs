//! Floats narrower than f32, described by their fields.
//!
//! `half` covers neither 8-bit kind, and its conversions from f64 can round twice.

use crate::DType;

#[derive(Clone, Copy, Debug)]
pub struct Format {
    exponent_bits: u32,
    mantissa_bits: u32,
    /// Without infinities the top exponent holds numbers, and overflow saturates as in Nx.
    has_infinity: bool,
}

impl Format {
    pub const F8E5M2: Self = Self { exponent_bits: 5, mantissa_bits: 2, has_infinity: true };
    pub const F8E4M3FN: Self = Self { exponent_bits: 4, mantissa_bits: 3, has_infinity: false };
    pub const F16: Self = Self { exponent_bits: 5, mantissa_bits: 10, has_infinity: true };
    pub const BF16: Self = Self { exponent_bits: 8, mantissa_bits: 7, has_infinity: true };

    pub fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::F8E5M2 => Some(Self::F8E5M2),
            DType::F8E4M3FN => Some(Self::F8E4M3FN),
            DType::F16 => Some(Self::F16),
            DType::BF16 => Some(Self::BF16),
            _ => None,
        }
    }

    /// The nearest value's bits, ties to even.
    #[inline]
    pub fn encode(self, value: f64) -> u16 {
        if value.is_nan() {
            return if self.has_infinity {
                self.largest() | 1 << (self.mantissa_bits - 1)
            } else {
                self.sign_bit() - 1
            };
        }
        let exponent =
            ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.min_exponent(), 200);
        let steps = (value.abs() * power_of_two(self.mantissa_bits as i32 - exponent))
            .round_ties_even() as u32;
        // The leading one, and a mantissa that rounds up, carry into the exponent field.
        let field = ((exponent - self.min_exponent()) as u32) << self.mantissa_bits;
        let magnitude = field.saturating_add(steps).min(self.largest().into()) as u16;
        if value.is_sign_negative() { magnitude | self.sign_bit() } else { magnitude }
    }

    #[inline]
    pub fn decode(self, bits: u16) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let value = if magnitude > self.largest() {
            f64::NAN
        } else if magnitude == self.largest() && self.has_infinity {
            f64::INFINITY
        } else {
            let above_least = (magnitude >> self.mantissa_bits).saturating_sub(1);
            let steps = magnitude - (above_least << self.mantissa_bits);
            let exponent = i32::from(above_least) + self.min_exponent();
            f64::from(steps) * power_of_two(exponent - self.mantissa_bits as i32)
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    fn sign_bit(self) -> u16 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The bits of the greatest value that is not NaN.
    fn largest(self) -> u16 {
        self.sign_bit() - if self.has_infinity { 1 << self.mantissa_bits } else { 2 }
    }
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;
    use half::{bf16, f16};

    #[test]
    fn sixteen_bit_formats_agree_with_half() {
        for bits in (0..=u32::MAX).step_by(4096).flat_map(|bits| [bits, bits + 1]) {
            let value = f32::from_bits(bits);
            if !value.is_nan() {
                assert_eq!(Format::F16.encode(value.into()), f16::from_f32(value).to_bits());
                assert_eq!(Format::BF16.encode(value.into()), bf16::from_f32(value).to_bits());
            }
        }
    }

    #[test]
    fn every_value_survives_a_round_trip() {
        for format in [Format::F8E5M2, Format::F8E4M3FN, Format::F16, Format::BF16] {
            for bits in 0..=(format.sign_bit() - 1) * 2 + 1 {
                let value = format.decode(bits);
                assert!(value.is_nan() || format.encode(value) == bits, "{format:?} {bits:#x}");
            }
            assert!(format.decode(format.encode(f64::NAN)).is_nan());
        }
    }

    #[test]
    fn eight_bit_formats_overflow_as_nx_documents() {
        assert_eq!(Format::F8E5M2.decode(0x7b), 57344.0);
        assert_eq!(Format::F8E5M2.encode(61440.0), 0x7c);
        assert_eq!(Format::F8E4M3FN.decode(0x7e), 448.0);
        assert_eq!(Format::F8E4M3FN.encode(f64::NEG_INFINITY), 0xfe);
    }

    #[test]
    fn f64_rounds_once() {
        let just_above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(Format::F16.encode(just_above_a_tie), 0x3c01);
    }
}
