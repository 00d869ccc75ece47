//! What each operation does to one lane. The interpreter's loops and the folding of constants are
//! both made from these functions, which have no branch that would keep a loop from vectorising.
#![allow(unsafe_code)]

use crate::{Operation, Width};
use bytemuck::{Pod, cast, pod_read_unaligned};

/// Makes something of an operation's function, which has a type of its own and so is inlined.
pub(crate) trait Visitor: Sized {
    type Output;

    fn visit<A: Pod, R: Pod>(
        self,
        function: impl Fn(A, A, A) -> R + Copy + Send + Sync + 'static,
    ) -> Self::Output;
}

/// Operands that an operation lacks are ignored.
macro_rules! visit {
    ($visitor:ident, |$a:ident: $type:ty| $body:expr) => {
        visit!($visitor, |$a: $type, _b, _c| $body)
    };
    ($visitor:ident, |$a:ident: $type:ty, $b:ident| $body:expr) => {
        visit!($visitor, |$a: $type, $b, _c| $body)
    };
    ($visitor:ident, |$a:ident: $type:ty, $b:ident, $c:ident| $body:expr) => {
        $visitor.visit(
            #[inline(always)]
            move |$a: $type, $b: $type, $c: $type| $body,
        )
    };
}

/// The operations that both widths have.
macro_rules! either_width {
    ($v:ident, $operation:ident, $float:ident, $signed:ident, $bits:ident) => {{
        let mask = |holds: bool| -$signed::from(holds);
        match $operation {
            FloatAdd => visit!($v, |a: $float, b| a + b),
            FloatSubtract => visit!($v, |a: $float, b| a - b),
            FloatMultiply => visit!($v, |a: $float, b| a * b),
            FloatDivide => visit!($v, |a: $float, b| a / b),
            FloatSqrt => visit!($v, |a: $float| a.sqrt()),
            FloatMultiplyAdd => visit!($v, |a: $float, b, c| a.mul_add(b, c)),
            FloatLesser => visit!($v, |a: $float, b| if a < b { a } else { b }),
            FloatGreater => visit!($v, |a: $float, b| if a > b { a } else { b }),
            // The two orders differ only for zeros and NaNs, whose bits then combine.
            FloatMin => visit!($v, |a: $float, b| {
                (if a < b { a } else { b }).to_bits() | (if b < a { b } else { a }).to_bits()
            }),
            FloatMax => visit!($v, |a: $float, b| {
                (if a > b { a } else { b }).to_bits() & (if b > a { b } else { a }).to_bits()
                    | mask(a.is_nan() | b.is_nan()) as $bits
            }),
            Scale => visit!($v, |a: $float, b| {
                const FRACTION: u32 = $float::MANTISSA_DIGITS - 1;
                const BIASED: u64 = (3 << (FRACTION - 1)) + 2 * ($float::MAX_EXP as u64 - 1);
                let fields = (b + BIASED as $float).to_bits();
                let power = |field: $bits| $float::from_bits(field << FRACTION);
                a * power(fields >> 1) * power(fields - (fields >> 1))
            }),
            Floor => visit!($v, |a: $float| a.floor()),
            Ceil => visit!($v, |a: $float| a.ceil()),
            RoundToZero => visit!($v, |a: $float| a.trunc()),
            RoundToEven => visit!($v, |a: $float| a.round_ties_even()),
            FloatEqual => visit!($v, |a: $float, b| mask(a == b)),
            FloatLess => visit!($v, |a: $float, b| mask(a < b)),
            FloatLessEqual => visit!($v, |a: $float, b| mask(a <= b)),
            FloatUnordered => visit!($v, |a: $float, b| mask(a.is_nan() | b.is_nan())),

            Add => visit!($v, |a: $bits, b| a.wrapping_add(b)),
            Subtract => visit!($v, |a: $bits, b| a.wrapping_sub(b)),
            Multiply => visit!($v, |a: $bits, b| a.wrapping_mul(b)),
            MinSigned => visit!($v, |a: $signed, b| a.min(b)),
            MaxSigned => visit!($v, |a: $signed, b| a.max(b)),
            MinUnsigned => visit!($v, |a: $bits, b| a.min(b)),
            MaxUnsigned => visit!($v, |a: $bits, b| a.max(b)),
            Equal => visit!($v, |a: $bits, b| mask(a == b)),
            LessSigned => visit!($v, |a: $signed, b| mask(a < b)),

            And => visit!($v, |a: $bits, b| a & b),
            AndNot => visit!($v, |a: $bits, b| a & !b),
            Or => visit!($v, |a: $bits, b| a | b),
            Xor => visit!($v, |a: $bits, b| a ^ b),
            ShiftLeft(n) => visit!($v, |a: $bits| a.wrapping_shl(n.into())),
            ShiftRightUnsigned(n) => visit!($v, |a: $bits| a.wrapping_shr(n.into())),
            ShiftRightSigned(n) => visit!($v, |a: $signed| a.wrapping_shr(n.into())),
            ShiftLeftBy => visit!($v, |a: $bits, n| a.wrapping_shl(n as u32)),
            ShiftRightUnsignedBy => visit!($v, |a: $bits, n| a.wrapping_shr(n as u32)),
            ShiftRightSignedBy => visit!($v, |a: $signed, n| a.wrapping_shr(n as u32)),
            CountOnes => visit!($v, |a: $bits| $bits::from(a.count_ones())),
            Select => visit!($v, |mask: $bits, a, b| mask & a | !mask & b),
            _ => unreachable!("{:?} takes one width", $operation),
        }
    }};
}

/// `width` is that of the operands.
pub(crate) fn visit<V: Visitor>(operation: Operation, width: Width, v: V) -> V::Output {
    use Operation::*;
    match operation {
        MultiplyHalves => visit!(v, |a: u64, b| u64::from(a as u32) * u64::from(b as u32)),
        MultiplyHighSigned => visit!(v, |a: i32, b| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        MultiplyHighUnsigned => visit!(v, |a: u32, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        SignExtend => visit!(v, |a: i32| i64::from(a)),
        ZeroExtend => visit!(v, |a: u32| u64::from(a)),
        Truncate => visit!(v, |a: u64| a as u32),
        F32ToF64 => visit!(v, |a: f32| f64::from(a)),
        F64ToF32 => visit!(v, |a: f64| a as f32),
        S32ToF32 => visit!(v, |a: i32| a as f32),
        S32ToF64 => visit!(v, |a: i32| f64::from(a)),
        F32ToS32 => visit!(v, |a: f32| f32_to_s32(a)),
        F64ToS32 => visit!(v, |a: f64| f64_to_s32(a)),
        F16ToF32 => visit!(v, |a: u32| f16_to_f32(a)),
        F32ToF16 => visit!(v, |a: u32| f32_to_f16(a)),
        _ if width == Width::Bits32 => either_width!(v, operation, f32, i32, u32),
        _ => either_width!(v, operation, f64, i64, u64),
    }
}

/// One lane's result. All bits are zero-extended.
pub(crate) fn evaluate(operation: Operation, width: Width, operands: [u64; 3]) -> u64 {
    struct Evaluate([u64; 3]);

    impl Visitor for Evaluate {
        type Output = u64;

        fn visit<A: Pod, R: Pod>(self, function: impl Fn(A, A, A) -> R) -> u64 {
            let [a, b, c] = self.0.map(|bits| match size_of::<A>() {
                4 => cast(bits as u32),
                _ => pod_read_unaligned(&bits.to_ne_bytes()),
            });
            let result = function(a, b, c);
            if size_of::<R>() == 4 { cast::<R, u32>(result).into() } else { cast(result) }
        }
    }

    visit(operation, width, Evaluate(operands))
}

/// `as` saturates, and does so one lane at a time.
#[inline(always)]
fn f32_to_s32(x: f32) -> i32 {
    let x = if x.abs() < 2147483648.0 { x } else { -2147483648.0 };
    // SAFETY: it is a number within the range of i32.
    unsafe { x.to_int_unchecked() }
}

#[inline(always)]
fn f64_to_s32(x: f64) -> i32 {
    let x = if x.abs() < 2147483648.0 { x } else { -2147483648.0 };
    // SAFETY: it is a number whose integer part is within the range of i32.
    unsafe { x.to_int_unchecked() }
}

/// The difference between the two formats' exponent biases, in an f32's exponent field.
const REBIAS: u32 = (127 - 15) << 23;
/// The least normal f16, as an f32.
const LEAST_NORMAL: u32 = REBIAS + (1 << 23);

#[inline(always)]
fn f16_to_f32(half: u32) -> u32 {
    let (sign, magnitude) = (half & 0x8000, half & 0x7fff);
    let normal = (magnitude << 13) + if magnitude < 0x7c00 { REBIAS } else { 2 * REBIAS };
    let quiet = if magnitude > 0x7c00 { 1 << 22 } else { 0 };
    let subnormal = (magnitude as i32 as f32 * (1.0 / 16777216.0)).to_bits();
    sign << 16 | if magnitude < 0x400 { subnormal } else { normal | quiet }
}

#[inline(always)]
fn f32_to_f16(bits: u32) -> u32 {
    let magnitude = bits & 0x7fff_ffff;
    // The last place of ½ is that of a subnormal f16, so the sum rounds to it.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let rounded = (magnitude + 0xfff + (magnitude >> 13 & 1)).wrapping_sub(REBIAS) >> 13;
    let number = if magnitude < LEAST_NORMAL { subnormal } else { rounded.min(0x7c00) };
    let nan = 0x7e00 | magnitude >> 13 & 0x3ff;
    bits >> 16 & 0x8000 | if magnitude > 0x7f80_0000 { nan } else { number }
}
