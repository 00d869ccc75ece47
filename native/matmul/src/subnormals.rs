//! x86's dot product of bf16 flushes subnormal numbers to zero, which Rexla does nowhere else. So blocks
//! that might hold or make one go to a slower microkernel, which otherwise gives the same bits.

use bytemuck::cast_slice;
use rexla_kernels::with_simd;

const BIAS: u16 = 127;
const FRACTION_BITS: u16 = 7;

/// At most the exponent field of each of some bf16 numbers that is not zero.
#[derive(Clone, Copy, Debug)]
pub struct LeastExponent(u16);

impl LeastExponent {
    pub fn of(numbers: &[u8]) -> Self {
        // Zero wraps round to the greatest.
        let below = cast_slice(numbers).iter().map(|bits: &u16| (bits & 0x7FFF).wrapping_sub(1));
        Self(with_simd!(_ => below.fold(u16::MAX, u16::min)) >> FRACTION_BITS)
    }

    /// If every product's last place is a normal number, so is every sum of them that is not zero.
    pub fn may_underflow_with(self, other: Self) -> bool {
        self.0.min(other.0) == 0 || self.0 + other.0 <= BIAS + 2 * FRACTION_BITS
    }
}
