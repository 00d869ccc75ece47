//! Ops on the bits of numbers.

use crate::{Value, expect};
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::{Class, DType};

/// Here a predicate is one bit.
fn width(dtype: DType) -> usize {
    if dtype == DType::Pred { 1 } else { dtype.bits() }
}

fn unsigned(dtype: DType) -> DType {
    DType::of(Class::Unsigned, width(dtype)).unwrap_or(dtype)
}

impl Value<'_> {
    /// A narrower type adds a last axis, lowest bits first, and a wider one takes it away.
    pub fn bitcast(self, to: DType) -> Self {
        let (draft, from) = (self.draft, self.dtype());
        if width(from) == width(to) {
            return if from == to { self } else { self.apply(Op::Bitcast(to)) };
        }
        if (from, to) == (DType::C128, DType::C64) {
            let axis = self.rank();
            let parts = self
                .real()
                .with_axis(axis)
                .join(self.imag().with_axis(axis), axis)
                .bitcast(DType::F32);
            let [re, im] =
                [0, 1].map(|part| parts.slice_along(axis + 1, part, 1).without_axis(axis + 1));
            return re.complex(im);
        } else if (from, to) == (DType::C64, DType::C128) {
            let (axis, parts) = (self.axis_from_end(1), self.bitcast(DType::F64));
            expect!(draft, self.dims().last() == Some(&2), "expected a last axis of 2");
            let [re, im] = [0, 1].map(|part| parts.slice_along(axis, part, 1).without_axis(axis));
            return re.complex(im);
        }
        let is_real = [from, to].iter().all(|dtype| dtype.class() != Class::Complex);
        expect!(draft, is_real, "expected a type of the same width, got {to}");
        let (narrow, wide) = if width(from) < width(to) { (from, to) } else { (to, from) };
        let (parts, bits) = (width(wide) / width(narrow), self.bitcast(unsigned(from)));
        let shifts = (draft.positions(&[parts], 0) * width(narrow)).convert(unsigned(wide));

        if from == wide {
            let axis = self.rank();
            let repeated = bits.with_axis(axis);
            let shifted = repeated.binary_on(BinaryOp::RightShiftLogical, shifts, &[axis]);
            (shifted & ((1u64 << width(to)) - 1)).convert(unsigned(to)).bitcast(to)
        } else {
            expect!(draft, self.dims().last() == Some(&parts), "expected a last axis of {parts}");
            let axis = self.rank() - 1;
            let shifted =
                bits.convert(unsigned(to)).binary_on(BinaryOp::LeftShift, shifts, &[axis]);
            shifted.reduce(BinaryOp::Or, &[axis]).bitcast(to)
        }
    }

    /// What [`Op::Pack`] gives.
    pub fn packed(self) -> Self {
        let bytes = self.reshape(&[self.array().packed_bytes(), 8 / self.dtype().bits()]);
        bytes.apply(Op::Reverse([1][..].into())).bitcast(DType::U8)
    }

    /// The float that follows this one on the way to `target`.
    pub fn next_after(self, target: Self) -> Self {
        let dtype = self.dtype();
        expect!(self.draft, dtype.class() == Class::Float, "is not defined for {dtype}");
        let (bits, sign) = (self.bitcast(unsigned(dtype)), 1u64 << (dtype.bits() - 1));
        let stepped = self.less(target).equal(self.greater(0)).select(bits + 1, bits - 1);
        let least = target.bitcast(unsigned(dtype)) & sign | 1;
        let next = self.equal(0).select(least, stepped).bitcast(dtype);
        next.unless(self.equal(target), target).unless(self.is_nan() | target.is_nan(), f64::NAN)
    }

    /// Rounds to a float of the given fields that has no subnormal numbers.
    pub fn reduce_precision(self, exponent_bits: usize, mantissa_bits: usize) -> Self {
        let dtype = self.dtype();
        let is_valid = dtype.class() == Class::Float && exponent_bits > 0;
        expect!(self.draft, is_valid, "expected floats, and at least one bit of exponent");
        let own_mantissa = dtype.precision() as usize - 1;
        let own_exponent = dtype.bits() - 1 - own_mantissa;
        let mut bits = self.bitcast(unsigned(dtype));
        if let Some(dropped @ 1..) = own_mantissa.checked_sub(mantissa_bits) {
            let to_even = (bits >> dropped & 1) + ((1u64 << (dropped - 1)) - 1);
            bits = (bits + to_even) & u64::MAX << dropped;
        }
        if exponent_bits < own_exponent {
            let [own_bias, bias] =
                [own_exponent, exponent_bits].map(|bits| (1u64 << (bits - 1)) - 1);
            let (all_ones, sign) = (2 * own_bias + 1, bits & 1u64 << (dtype.bits() - 1));
            let exponent = bits >> own_mantissa & all_ones;
            bits = bits.unless(exponent.greater(own_bias + bias), sign | all_ones << own_mantissa);
            bits = bits.unless(exponent.less_equal(own_bias - bias), sign);
        }
        // Without a mantissa there is no NaN.
        bits.bitcast(dtype)
            .unless(self.is_nan(), if mantissa_bits == 0 { self.like(f64::INFINITY) } else { self })
    }

    /// The upper half of a product of twice the width.
    pub fn multiply_high(self, other: Self) -> Self {
        let dtype = self.dtype();
        expect!(self.draft, dtype.is_integer(), "is not defined for {dtype}");
        let [a, b] = [self, other].map(|x| x.convert(DType::U64));
        if dtype.bits() < 64 {
            return ((a * b) >> dtype.bits()).convert(dtype);
        }
        let [[a_low, a_high], [b_low, b_high]] = [a, b].map(|x| [x & 0xffff_ffffu64, x >> 32]);
        let middle = a_high * b_low + ((a_low * b_low) >> 32);
        let carry = (a_low * b_high + (middle & 0xffff_ffffu64)) >> 32;
        let high = a_high * b_high + (middle >> 32) + carry;
        (high - self.less(0).select(b, 0) - other.less(0).select(a, 0)).convert(dtype)
    }
}
