//! Reading bits as a type of another width.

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
}
