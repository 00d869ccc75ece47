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
            ShiftLeft(_) | ShiftRightUnsigned(_) | ShiftRightSigned(_) => 1,
            SignExtend | ZeroExtend | Truncate | F32ToF64 | F64ToF32 => 1,
            S32ToF32 | S32ToF64 | F32ToS32 | F64ToS32 | F16ToF32 | F32ToF16 => 1,
            _ => 2,
        }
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
