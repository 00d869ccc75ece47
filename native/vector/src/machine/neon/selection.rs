//! Chooses NEON instructions.

use super::encoding::{Encoder, Opcode};
use crate::Operation::{self, *};
use crate::Width::{self, Bits32, Bits64};
use crate::machine::code;
use crate::machine::instruction::{Class, Placed, Register};
use crate::machine::isa::{Isa, Output, Pattern, Usage};

type Code = code::Code<Opcode>;

#[derive(Clone, Copy)]
pub struct Neon;

/// Those that a callee must keep come last. v29 to v31 are the encoder's, as are x14 to x17. x0 holds
/// the frame, and x18 is the platform's.
const VECTORS: [u8; 29] = [
    0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 8, 9, 10, 11, 12,
    13, 14, 15,
];
const GENERALS: [u8; 23] =
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];

/// The size field says that elements have so many bytes.
fn sized(name: &'static str, bits: u32, size: usize) -> Opcode {
    Opcode { name, bits: bits | size.ilog2() << 22 }
}

/// Doubles the size of the elements in the low half.
fn lengthen(size: usize, is_signed: bool) -> Opcode {
    let (name, bits) = if is_signed { ("sshll", 0x0f00_a400) } else { ("ushll", 0x2f00_a400) };
    Opcode { name, bits: bits | (8 * size as u32) << 16 }
}

/// To elements of `size` bytes.
fn shorten(size: usize) -> Opcode {
    sized("xtn", 0x0e21_2800, size)
}

/// The one instruction that does it, if there is one. Comparisons for less take their operands reversed.
fn opcode(operation: Operation, width: Width) -> Option<Opcode> {
    let plain = |name, bits| Opcode { name, bits };
    let float = |name, bits: u32| plain(name, bits | (width as u32) << 22);
    let integer = |name, bits| sized(name, bits, width.bytes());
    let right = |name, bits: u32, count: u8| {
        plain(name, bits | (2 * width.bits() - u32::from(count)) << 16)
    };
    Some(match operation {
        FloatAdd => float("fadd", 0x4e20_d400),
        FloatSubtract => float("fsub", 0x4ea0_d400),
        FloatMultiply => float("fmul", 0x6e20_dc00),
        FloatDivide => float("fdiv", 0x6e20_fc00),
        FloatSqrt => float("fsqrt", 0x6ea1_f800),
        FloatMultiplyAdd => float("fmla", 0x4e20_cc00),
        FloatMin => float("fmin", 0x4ea0_f400),
        FloatMax => float("fmax", 0x4e20_f400),
        Floor => float("frintm", 0x4e21_9800),
        Ceil => float("frintp", 0x4ea1_8800),
        RoundToZero => float("frintz", 0x4ea1_9800),
        RoundToEven => float("frintn", 0x4e21_8800),
        FloatEqual => float("fcmeq", 0x4e20_e400),
        FloatLess => float("fcmgt", 0x6ea0_e400),
        FloatLessEqual => float("fcmge", 0x6e20_e400),

        Add => integer("add", 0x4e20_8400),
        Subtract => integer("sub", 0x6e20_8400),
        Equal => integer("cmeq", 0x6e20_8c00),
        LessSigned => integer("cmgt", 0x4e20_3400),
        And => plain("and", 0x4e20_1c00),
        AndNot => plain("bic", 0x4e60_1c00),
        Or => plain("orr", 0x4ea0_1c00),
        Xor => plain("eor", 0x6e20_1c00),
        Select => plain("bsl", 0x6e60_1c00),
        ShiftLeft(count) => plain("shl", 0x4f00_5400 | (width.bits() + u32::from(count)) << 16),
        ShiftRightUnsigned(0) | ShiftRightSigned(0) => opcode(ShiftLeft(0), width)?,
        ShiftRightUnsigned(count) => right("ushr", 0x6f00_0400, count),
        ShiftRightSigned(count) => right("sshr", 0x4f00_0400, count),
        ShiftLeftBy | ShiftRightUnsignedBy => integer("ushl", 0x6e20_4400),
        ShiftRightSignedBy => integer("sshl", 0x4e20_4400),

        SignExtend | ZeroExtend => lengthen(4, operation == SignExtend),
        Truncate => shorten(4),
        F32ToF64 => plain("fcvtl", 0x0e61_7800),
        F64ToF32 => plain("fcvtn", 0x0e61_6800),
        F16ToF32 => plain("fcvtl", 0x0e21_7800),
        F32ToF16 => plain("fcvtn", 0x0e21_6800),
        S32ToF32 => float("scvtf", 0x4e21_d800),
        F32ToS32 => float("fcvtzs", 0x4ea1_b800),

        // The rest are for 32-bit lanes alone.
        _ if width == Bits64 => return None,
        Multiply => integer("mul", 0x4e20_9c00),
        MinSigned => integer("smin", 0x4e20_6c00),
        MaxSigned => integer("smax", 0x4e20_6400),
        MinUnsigned => integer("umin", 0x6e20_6c00),
        MaxUnsigned => integer("umax", 0x6e20_6400),
        _ => return None,
    })
}

/// The whole products of the 32-bit lanes in one half.
fn multiply_long(is_signed: bool, is_upper: bool) -> Opcode {
    let name =
        [["umull", "umull2"], ["smull", "smull2"]][usize::from(is_signed)][usize::from(is_upper)];
    sized(name, 0x0e20_c000 | u32::from(!is_signed) << 29 | u32::from(is_upper) << 30, 4)
}

impl Isa for Neon {
    type Opcode = Opcode;

    fn register_bytes(self) -> usize {
        16
    }

    fn registers(self, class: Class) -> &'static [u8] {
        if class == Class::Vector { &VECTORS } else { &GENERALS }
    }

    fn has_masks(self) -> bool {
        false
    }

    fn has_indexed_addresses(self) -> bool {
        false
    }

    fn operation(
        self,
        code: &mut Code,
        operation: Operation,
        width: Width,
        _: usize,
        operands: &[Register],
    ) -> Option<Register> {
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let (known, own) = (
            |operation, width| opcode(operation, width).expect("NEON has it"),
            opcode(operation, width),
        );
        let mut vector = |opcode, operands: &[Register]| code.vector(opcode, 16, operands);
        Some(match operation {
            FloatMultiplyAdd => code.tied(own?, 16, &[operands[2], a, b]),
            Select => code.tied(own?, 16, operands),
            FloatLess | FloatLessEqual | LessSigned => vector(own?, &[b, a]),
            ShiftRightUnsignedBy | ShiftRightSignedBy => {
                let leftwards = vector(sized("neg", 0x6e20_b800, width.bytes()), &[b]);
                vector(own?, &[a, leftwards])
            }
            FloatUnordered => {
                let are_numbers = [a, b].map(|x| vector(known(FloatEqual, width), &[x, x]));
                let both =
                    if a == b { are_numbers[0] } else { vector(known(And, width), &are_numbers) };
                vector(Opcode { name: "mvn", bits: 0x6e20_5800 }, &[both])
            }
            MultiplyHalves => {
                let halves = [a, b].map(|x| vector(shorten(4), &[x]));
                vector(multiply_long(false, false), &halves)
            }
            MultiplyHighSigned | MultiplyHighUnsigned => {
                let products = [false, true].map(|half| {
                    vector(multiply_long(operation == MultiplyHighSigned, half), &[a, b])
                });
                vector(sized("uzp2", 0x4e00_5800, 4), &products)
            }
            CountOnes => {
                let bytes = vector(Opcode { name: "cnt", bits: 0x4e20_5800 }, &[a]);
                let sizes = [1, 2, 4].into_iter().filter(|&size| size < width.bytes());
                sizes.fold(bytes, |counts, size| {
                    vector(sized("uaddlp", 0x6e20_2800, size), &[counts])
                })
            }
            S32ToF64 => {
                let wide = vector(known(SignExtend, Bits32), &[a]);
                vector(known(S32ToF32, Bits64), &[wide])
            }
            F64ToS32 => {
                let wide = vector(known(F32ToS32, Bits64), &[a]);
                vector(shorten(4), &[wide])
            }
            _ => vector(own?, operands),
        })
    }

    fn splat(self, code: &mut Code, width: Width, _: usize, x: Register) -> Register {
        code.vector(
            Opcode { name: "dup", bits: 0x4e00_0400 | (width.bytes() as u32) << 16 },
            16,
            &[x],
        )
    }

    fn upper(self, code: &mut Code, bytes: usize, x: Register) -> Register {
        code.vector(Opcode { name: "ext", bits: 0x6e00_0000 | (bytes as u32) << 11 }, 16, &[x, x])
    }

    fn join(self, code: &mut Code, bytes: usize, halves: [Register; 2]) -> Register {
        code.vector(sized("zip1", 0x4e00_3800, bytes), 16, &halves)
    }

    fn widen(
        self,
        code: &mut Code,
        size: usize,
        is_signed: bool,
        _: usize,
        x: Register,
    ) -> Register {
        (size..=2).fold(x, |x, size| code.vector(lengthen(size, is_signed), 16, &[x]))
    }

    fn narrow(self, code: &mut Code, size: usize, _: usize, x: Register) -> Register {
        (size..=2).rev().fold(x, |x, size| code.vector(shorten(size), 16, &[x]))
    }

    /// A table lookup for each source. `tbx` keeps the bytes whose index is out of range.
    fn permute(self, code: &mut Code, sources: &[Register], pattern: &Pattern) -> Register {
        let used =
            (0..sources.len()).filter(|&source| pattern.iter().any(|&(own, _)| own == source));
        let merged = used.fold(None, |so_far, source| {
            let index = |byte: usize| match pattern.get(byte / 4) {
                Some(&(own, lane)) if own == source => (4 * lane + byte % 4) as u8,
                _ => u8::MAX,
            };
            let order = code.pattern(&std::array::from_fn::<_, 16, _>(index));
            Some(match so_far {
                None => code.vector(
                    Opcode { name: "tbl", bits: 0x4e00_0000 },
                    16,
                    &[sources[source], order],
                ),
                Some(so_far) => code.tied(
                    Opcode { name: "tbx", bits: 0x4e00_1000 },
                    16,
                    &[so_far, sources[source], order],
                ),
            })
        });
        merged.expect("a pattern has lanes")
    }

    fn enter(self, output: &mut Output, usage: &Usage) {
        Encoder { output }.enter(usage);
    }

    fn encode(self, output: &mut Output, usage: &Usage, instruction: &Placed<Opcode>) {
        Encoder { output }.encode(usage, instruction);
    }

    fn leave(self, output: &mut Output, usage: &Usage) {
        Encoder { output }.leave(usage);
    }

    /// `b` and `bl` have 26 bits for a distance in words, and the conditional jumps 19.
    fn aim(self, code: &mut [u8], distance: isize) -> bool {
        let field = code.last_chunk_mut().expect("a jump is a word");
        let (jump, words) = (u32::from_le_bytes(*field), distance / 4 + 1);
        let (bits, shift) = if jump & 0x7c00_0000 == 0x1400_0000 { (26, 0) } else { (19, 5) };
        *field = (jump | (words as u32 & ((1 << bits) - 1)) << shift).to_le_bytes();
        words.unsigned_abs() < 1 << (bits - 1)
    }
}
