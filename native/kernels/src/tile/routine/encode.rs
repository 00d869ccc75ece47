//! A routine's actions as instructions of AVX2 or of AVX-512. `lanes` thinks in AVX2, where a
//! comparison gives a vector; AVX-512 gets there by way of a mask register.

use super::allocate::Register;
use super::lanes::{MULTIPLY_ADD, SELECT};
use crate::machine_code::{Assembled, LOW_HALVES};
use crate::simd::instruction_set;
use iced_x86::Code::{self, *};
use iced_x86::code_asm::*;
use iced_x86::{Instruction, Register as Name};

/// The lanes that the last, partial vector has.
pub const REST: AsmRegisterK = k2;
const COMPARISON: AsmRegisterK = k1;

#[rustfmt::skip]
const NARROW: [AsmRegisterYmm; 16] =
    [ymm0, ymm1, ymm2, ymm3, ymm4, ymm5, ymm6, ymm7, ymm8, ymm9, ymm10, ymm11, ymm12, ymm13, ymm14, ymm15];
#[rustfmt::skip]
const WIDE: [AsmRegisterZmm; 32] = [
    zmm0, zmm1, zmm2, zmm3, zmm4, zmm5, zmm6, zmm7, zmm8, zmm9, zmm10, zmm11, zmm12, zmm13, zmm14, zmm15,
    zmm16, zmm17, zmm18, zmm19, zmm20, zmm21, zmm22, zmm23, zmm24, zmm25, zmm26, zmm27, zmm28, zmm29, zmm30, zmm31,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vectors {
    Avx2,
    Avx512,
}

/// How much of a vector a load or a store moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// One element in AVX2, and the lanes of [`REST`] in AVX-512.
    Rest,
}

/// Evaluates `$body` with the table of registers, whose type differs.
macro_rules! on_either {
    ($vectors:expr, $table:ident => $body:expr) => {
        match $vectors {
            Vectors::Avx2 => {
                let $table = &NARROW;
                $body
            }
            Vectors::Avx512 => {
                let $table = &WIDE;
                $body
            }
        }
    };
}

impl Vectors {
    pub fn of_host() -> Self {
        if instruction_set().name() == "avx512" { Self::Avx512 } else { Self::Avx2 }
    }

    pub fn bytes(self) -> usize {
        if self == Self::Avx512 { 64 } else { 32 }
    }

    pub fn registers(self) -> usize {
        on_either!(self, table => table.len())
    }

    pub fn repeat(
        self,
        code: &mut CodeAssembler,
        to: Register,
        at: AsmMemoryOperand,
        width: usize,
    ) -> Assembled {
        on_either!(self, x => if width == 4 { code.vbroadcastss(x[to], at) } else { code.vbroadcastsd(x[to], at) })
    }

    pub fn load(
        self,
        code: &mut CodeAssembler,
        to: Register,
        at: AsmMemoryOperand,
        width: usize,
        part: Part,
    ) -> Assembled {
        match (self, part, width) {
            (_, Part::Whole, 1) => on_either!(self, x => code.vpmovzxbd(x[to], at)),
            (_, Part::Whole, _) => on_either!(self, x => code.vmovups(x[to], at)),
            (Self::Avx2, _, 1) => {
                code.movzx(r9d, byte_ptr(at))?;
                code.vmovd(LOW_HALVES[to], r9d)
            }
            (Self::Avx2, _, 4) => code.vmovd(LOW_HALVES[to], at),
            (Self::Avx2, ..) => code.vmovq(LOW_HALVES[to], at),
            (_, _, 1) => code.vpmovzxbd(WIDE[to].k2().z(), at),
            (_, _, 4) => code.vmovups(WIDE[to].k2().z(), at),
            _ => code.vmovupd(WIDE[to].k2().z(), at),
        }
    }

    /// For AVX2, bytes have been packed together already.
    pub fn store(
        self,
        code: &mut CodeAssembler,
        from: Register,
        at: AsmMemoryOperand,
        width: usize,
        part: Part,
    ) -> Assembled {
        match (self, part, width) {
            (_, Part::Whole, 4..) => on_either!(self, x => code.vmovups(at, x[from])),
            (Self::Avx2, Part::Rest, 1) => code.vpextrb(at, LOW_HALVES[from], 0),
            (Self::Avx2, Part::Rest, 4) => code.vmovd(at, LOW_HALVES[from]),
            (Self::Avx2, ..) => code.vmovq(at, LOW_HALVES[from]),
            (_, Part::Whole, _) => code.vpmovdb(at, WIDE[from]),
            (_, _, 1) => code.vpmovdb(at.k2(), WIDE[from]),
            (_, _, 4) => code.vmovups(at.k2(), WIDE[from]),
            _ => code.vmovupd(at.k2(), WIDE[from]),
        }
    }

    pub fn stream(
        self,
        code: &mut CodeAssembler,
        from: Register,
        at: AsmMemoryOperand,
    ) -> Assembled {
        on_either!(self, x => code.vmovntps(at, x[from]))
    }

    pub fn compute(
        self,
        code: &mut CodeAssembler,
        operation: Code,
        out: Register,
        operands: &[Register],
        immediate: Option<u32>,
    ) -> Assembled {
        let name = |register: Register| on_either!(self, x => Name::from(x[register]));
        let mut add = |operation, out: Name| {
            code.add_instruction(match (operands, immediate) {
                (&[a], None) => Instruction::with2(operation, out, name(a)),
                (&[a], Some(last)) => Instruction::with3(operation, out, name(a), last),
                (&[a, b], None) => Instruction::with3(operation, out, name(a), name(b)),
                (&[a, b], Some(last)) => Instruction::with4(operation, out, name(a), name(b), last),
                (&[a, b, c], None) => Instruction::with4(operation, out, name(a), name(b), name(c)),
                _ => unreachable!("no instruction has these operands"),
            }?)
        };
        match (self, operation, operands) {
            (_, MULTIPLY_ADD, &[a, b, c]) => on_either!(self, x => match out {
                _ if out == c => code.vfmadd231ps(x[c], x[a], x[b]),
                _ if out == b => code.vfmadd213ps(x[b], x[a], x[c]),
                _ if out == a => code.vfmadd213ps(x[a], x[b], x[c]),
                _ => code.vmovaps(x[out], x[a]).and_then(|()| code.vfmadd213ps(x[out], x[b], x[c])),
            }),
            (Self::Avx2, ..) => add(operation, name(out)),
            (_, SELECT, &[no, yes, mask]) => select(code, [out, mask, yes, no].map(|x| WIDE[x])),
            _ => match comparison(operation) {
                Some((to_mask, to_vector)) => {
                    add(to_mask, COMPARISON.into())?;
                    code.add_instruction(Instruction::with2(
                        to_vector,
                        name(out),
                        Name::from(COMPARISON),
                    )?)
                }
                None => add(widened(operation), name(out)),
            },
        }
    }
}

/// Bit by bit. The immediate is the truth table for that order of the operands.
fn select(code: &mut CodeAssembler, [out, mask, yes, no]: [AsmRegisterZmm; 4]) -> Assembled {
    match out {
        _ if out == yes => code.vpternlogd(yes, mask, no, 0xe2),
        _ if out == no => code.vpternlogd(no, mask, yes, 0xb8),
        _ if out == mask => code.vpternlogd(mask, yes, no, 0xca),
        _ => code.vmovaps(out, mask).and_then(|()| code.vpternlogd(out, yes, no, 0xca)),
    }
}

fn comparison(operation: Code) -> Option<(Code, Code)> {
    let (to_4_bytes, to_8_bytes) = (EVEX_Vpmovm2d_zmm_kr, EVEX_Vpmovm2q_zmm_kr);
    Some(match operation {
        VEX_Vcmpps_ymm_ymm_ymmm256_imm8 => (EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, to_4_bytes),
        VEX_Vcmppd_ymm_ymm_ymmm256_imm8 => (EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae, to_8_bytes),
        VEX_Vpcmpeqd_ymm_ymm_ymmm256 => (EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32, to_4_bytes),
        VEX_Vpcmpgtd_ymm_ymm_ymmm256 => (EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32, to_4_bytes),
        _ => return None,
    })
}

fn widened(operation: Code) -> Code {
    match operation {
        VEX_Vaddpd_ymm_ymm_ymmm256 => EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vaddps_ymm_ymm_ymmm256 => EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vcvtdq2ps_ymm_ymmm256 => EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er,
        VEX_Vcvttps2dq_ymm_ymmm256 => EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae,
        VEX_Vdivpd_ymm_ymm_ymmm256 => EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vdivps_ymm_ymm_ymmm256 => EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vmaxpd_ymm_ymm_ymmm256 => EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vmaxps_ymm_ymm_ymmm256 => EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vminpd_ymm_ymm_ymmm256 => EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vminps_ymm_ymm_ymmm256 => EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vmulpd_ymm_ymm_ymmm256 => EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vmulps_ymm_ymm_ymmm256 => EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vpabsd_ymm_ymmm256 => EVEX_Vpabsd_zmm_k1z_zmmm512b32,
        VEX_Vpaddd_ymm_ymm_ymmm256 => EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpaddq_ymm_ymm_ymmm256 => EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpand_ymm_ymm_ymmm256 => EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpandn_ymm_ymm_ymmm256 => EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaxsd_ymm_ymm_ymmm256 => EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaxud_ymm_ymm_ymmm256 => EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpminsd_ymm_ymm_ymmm256 => EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpminud_ymm_ymm_ymmm256 => EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmulld_ymm_ymm_ymmm256 => EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpor_ymm_ymm_ymmm256 => EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpslld_ymm_ymm_imm8 => EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsllvd_ymm_ymm_ymmm256 => EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsllvq_ymm_ymm_ymmm256 => EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsrad_ymm_ymm_imm8 => EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsravd_ymm_ymm_ymmm256 => EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsrld_ymm_ymm_imm8 => EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsrlvd_ymm_ymm_ymmm256 => EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsrlvq_ymm_ymm_ymmm256 => EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsubd_ymm_ymm_ymmm256 => EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsubq_ymm_ymm_ymmm256 => EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpxor_ymm_ymm_ymmm256 => EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vroundpd_ymm_ymmm256_imm8 => EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        VEX_Vroundps_ymm_ymmm256_imm8 => EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
        VEX_Vsqrtpd_ymm_ymmm256 => EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        VEX_Vsqrtps_ymm_ymmm256 => EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
        VEX_Vsubpd_ymm_ymm_ymmm256 => EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vsubps_ymm_ymm_ymmm256 => EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
        _ => unreachable!("{operation:?} has no wide form"),
    }
}
