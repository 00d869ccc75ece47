//! What can be done to lanes. A lane is only bits: each operation says how it reads them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Bits32,
    Bits64,
}

impl Width {
    pub fn bytes(self) -> usize {
        if self == Width::Bits32 { 4 } else { 8 }
    }

    pub fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    pub fn all_ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The bits of a float's fraction field.
    pub fn fraction_bits(self) -> u8 {
        if self == Width::Bits32 { 23 } else { 52 }
    }

    pub fn exponent_bias(self) -> u64 {
        if self == Width::Bits32 { 127 } else { 1023 }
    }

    /// The bits of the float of this width that is nearest to `number`.
    pub fn float(self, number: f64) -> u64 {
        if self == Width::Bits32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }

    /// Adding this float rounds a small one to an integer, which is left in the sum's low bits.
    pub fn rounder(self) -> f64 {
        (3u64 << (self.fraction_bits() - 1)) as f64
    }
}

/// Floats are f32 or f64, by width, and round to nearest even. Integers wrap. A comparison gives
/// a mask: all ones where it holds, and zero elsewhere.
///
/// Outside the range that an operation states, its result is some bits, which may differ between
/// targets. Nothing traps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatSqrt,
    /// `a * b + c`, rounded once.
    FloatMultiplyAdd,
    /// `if a < b { a } else { b }`
    FloatLesser,
    /// `if a > b { a } else { b }`
    FloatGreater,
    /// NaN wins, and -0 is below +0.
    FloatMin,
    FloatMax,
    /// `a * 2^b`, rounded once. `b` is an integer, half of which is a normal number's exponent,
    /// and `a` times that half power is exact.
    Scale,
    Floor,
    Ceil,
    RoundToZero,
    RoundToEven,
    FloatEqual,
    FloatLess,
    FloatLessEqual,
    /// Whether either is NaN.
    FloatUnordered,

    Add,
    Subtract,
    Multiply,
    /// Of 64-bit lanes: the whole product of their low halves, unsigned.
    MultiplyHalves,
    /// Of 32-bit lanes: the high half of the product.
    MultiplyHighSigned,
    MultiplyHighUnsigned,
    MinSigned,
    MaxSigned,
    MinUnsigned,
    MaxUnsigned,
    Equal,
    LessSigned,

    And,
    /// `a & !b`
    AndNot,
    Or,
    Xor,
    /// Counts, constant or not, are below the width.
    ShiftLeft(u8),
    ShiftRightUnsigned(u8),
    ShiftRightSigned(u8),
    ShiftLeftBy,
    ShiftRightUnsignedBy,
    ShiftRightSignedBy,
    /// The number of bits that are set.
    CountOnes,
    /// `if mask { a } else { b }`, of `[mask, a, b]`.
    Select,

    SignExtend,
    ZeroExtend,
    Truncate,
    F32ToF64,
    F64ToF32,
    S32ToF32,
    S32ToF64,
    /// These two round to zero, and take what fits.
    F32ToS32,
    F64ToS32,
    /// An f16 is the low half of a 32-bit lane, whose high half is zero.
    F16ToF32,
    F32ToF16,
}

impl Operation {
    pub fn arity(self) -> usize {
        use Operation::*;
        match self {
            FloatMultiplyAdd | Select => 3,
            FloatSqrt | Floor | Ceil | RoundToZero | RoundToEven => 1,
            ShiftLeft(_) | ShiftRightUnsigned(_) | ShiftRightSigned(_) | CountOnes => 1,
            SignExtend | ZeroExtend | Truncate | F32ToF64 | F64ToF32 => 1,
            S32ToF32 | S32ToF64 | F32ToS32 | F64ToS32 | F16ToF32 | F32ToF16 => 1,
            _ => 2,
        }
    }

    pub fn is_comparison(self) -> bool {
        use Operation::*;
        matches!(
            self,
            FloatEqual | FloatLess | FloatLessEqual | FloatUnordered | Equal | LessSigned
        )
    }

    /// The result's width, if the operation takes operands of this one.
    pub fn result_width(self, operands: Width) -> Option<Width> {
        use Operation::*;
        use Width::*;
        let (from, to) = match self {
            SignExtend | ZeroExtend | F32ToF64 | S32ToF64 => (Bits32, Bits64),
            Truncate | F64ToF32 | F64ToS32 => (Bits64, Bits32),
            S32ToF32 | F32ToS32 | F16ToF32 | F32ToF16 => (Bits32, Bits32),
            MultiplyHighSigned | MultiplyHighUnsigned => (Bits32, Bits32),
            MultiplyHalves => (Bits64, Bits64),
            ShiftLeft(count) | ShiftRightUnsigned(count) | ShiftRightSigned(count)
                if u32::from(count) >= operands.bits() =>
            {
                return None;
            }
            _ => (operands, operands),
        };
        (from == operands).then_some(to)
    }
}
