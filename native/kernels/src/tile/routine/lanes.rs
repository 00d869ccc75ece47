//! Spells elementwise ops in instructions on one vector of 4- or 8-byte lanes.

use super::encode::Vectors;
use super::{Routine, traced};
use crate::tile::Value;
use crate::tile::builder::{Builder, Source};
use iced_x86::Code::{self, *};
use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_tensor::DType::{self, F32, F64, Pred, S32, S64, U8, U32, U64};
use smallvec::SmallVec;

/// An op, with the types of its last operand and of its result.
#[derive(Clone, Debug)]
pub struct Typed {
    pub op: Op,
    pub from: DType,
    pub to: DType,
}

impl Typed {
    /// The width of its widest type, if it can be part of a routine.
    pub fn width(&self) -> Option<usize> {
        let width = self.from.width().max(self.to.width());
        let mut trial = Body { lane_bytes: width.max(4), ..Body::default() };
        let operand = trial.add(Node::Load(Value(0)));
        trial.spell(self, &[operand; 3]).map(|_| width)
    }
}

/// The position of a node in its body.
pub type Lanes = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Load(Value),
    Store(Value, Lanes),
    /// An index into the body's constants.
    Constant(usize),
    Compute {
        code: Code,
        operands: SmallVec<[Lanes; 3]>,
        immediate: Option<u32>,
    },
}

impl Node {
    pub fn operands(&self) -> &[Lanes] {
        match self {
            Node::Load(_) | Node::Constant(_) => &[],
            Node::Store(_, lanes) => std::slice::from_ref(lanes),
            Node::Compute { operands, .. } => operands,
        }
    }
}

#[derive(Default)]
pub struct Body {
    pub lane_bytes: usize,
    pub nodes: Vec<Node>,
    /// Each is repeated across a vector.
    pub constants: Vec<u64>,
}

/// The predicates of `vcmpps`.
const EQUAL: u32 = 0;
pub const LESS: u32 = 1;
const AT_MOST: u32 = 2;
const UNORDERED: u32 = 3;
const UNEQUAL: u32 = 4;
const AT_LEAST: u32 = 13;
const GREATER: u32 = 14;

pub const AND: Code = VEX_Vpand_ymm_ymm_ymmm256;
const AND_NOT: Code = VEX_Vpandn_ymm_ymm_ymmm256;
pub const OR: Code = VEX_Vpor_ymm_ymm_ymmm256;
pub const XOR: Code = VEX_Vpxor_ymm_ymm_ymmm256;
/// It overwrites an operand, so `encode` picks among its forms.
pub const MULTIPLY_ADD: Code = VEX_Vfmadd213ps_ymm_ymm_ymmm256;
/// Of `[no, yes, mask]`, where each lane of the mask is all ones or all zeros.
pub const SELECT: Code = VEX_Vblendvps_ymm_ymm_ymmm256_ymm;
const SHIFT_RIGHT: Code = VEX_Vpsrld_ymm_ymm_imm8;
const TO_FLOAT: Code = VEX_Vcvtdq2ps_ymm_ymmm256;

impl Body {
    pub fn new(routine: &Routine, builder: &Builder) -> Self {
        let mut body = Self { lane_bytes: routine.lane_bytes, ..Self::default() };
        let mut known: Vec<Option<Lanes>> = vec![None; builder.definitions.len()];
        for &member in &routine.members {
            let definition = &builder[member];
            let operands = definition.operands.iter().map(|&operand| {
                *known[operand.0].get_or_insert_with(|| match &builder[operand].source {
                    Source::Splat(scalar) => body.constant(little_endian(scalar.bytes())),
                    _ => body.add(Node::Load(operand)),
                })
            });
            let operands: SmallVec<[Lanes; 3]> = operands.collect();
            let spelled = definition.typed.as_ref().and_then(|typed| body.spell(typed, &operands));
            known[member.0] = spelled;
            if routine.writes.contains(&member) {
                body.store(member, definition.width, spelled.expect("a member can be spelled"));
            }
        }
        body
    }

    fn spell(&mut self, &Typed { ref op, from, to }: &Typed, operands: &[Lanes]) -> Option<Lanes> {
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        let fits = |dtype: DType| match dtype {
            Pred | U8 | S32 | U32 | F32 => self.lane_bytes == 4,
            S64 | U64 | F64 => self.lane_bytes == 8,
            _ => false,
        };
        match (op, from) {
            _ if !fits(from) || !fits(to) => None,
            (&Op::Unary(op), F32 | F64) => self.float_unary(op, a),
            (&Op::Unary(op), _) => self.integer_unary(op, from, a),
            (&Op::Binary(op), _) if let Some(predicate) = predicate(op) => {
                let mask = self.compare(predicate, from, a, b);
                Some(self.truth(mask))
            }
            (&Op::Binary(op), F32 | F64) => self.float_binary(op, a, b),
            (&Op::Binary(op), _) => Some(self.apply(integer_binary(op, from)?, &[a, b])),
            (Op::Select, _) if self.lane_bytes == 4 => {
                let mask = self.mask(a);
                Some(self.select(mask, b, operands[2]))
            }
            (Op::Convert(_), _) => self.convert(a, from, to),
            _ => None,
        }
    }

    fn float_unary(&mut self, op: UnaryOp, x: Lanes) -> Option<Lanes> {
        let sign = 1 << (8 * self.lane_bytes - 1);
        let root = self.either(VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256);
        let round = self.either(VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8);
        Some(match op {
            UnaryOp::Negate => self.with_constant(XOR, x, sign),
            UnaryOp::Abs => self.with_constant(AND, x, sign - 1),
            UnaryOp::Sqrt => self.apply(root, &[x]),
            UnaryOp::Rsqrt => {
                let one = self.constant(self.either(1f32.to_bits().into(), 1f64.to_bits()));
                let root = self.apply(root, &[x]);
                self.float_binary(BinaryOp::Divide, one, root)?
            }
            UnaryOp::RoundEven => self.apply_with(round, &[x], 8),
            UnaryOp::Floor => self.apply_with(round, &[x], 9),
            UnaryOp::Ceil => self.apply_with(round, &[x], 10),
            _ if self.lane_bytes == 4 => traced::elementary(self, op, x)?,
            _ => return None,
        })
    }

    fn float_binary(&mut self, op: BinaryOp, a: Lanes, b: Lanes) -> Option<Lanes> {
        let (narrow, wide) = match op {
            BinaryOp::Add => (VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256),
            BinaryOp::Subtract => (VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256),
            BinaryOp::Multiply => (VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256),
            BinaryOp::Divide => (VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256),
            BinaryOp::Max => (VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256),
            BinaryOp::Min => (VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256),
            _ => return None,
        };
        let result = self.apply(self.either(narrow, wide), &[a, b]);
        if !matches!(op, BinaryOp::Max | BinaryOp::Min) {
            return Some(result);
        }
        // The instructions give `b` for a NaN and for a tie, where zeros may differ in sign.
        let settled = if op == BinaryOp::Max {
            let differ = self.compare_floats(UNEQUAL, a, b);
            let kept = self.apply(OR, &[differ, a]);
            self.apply(AND, &[result, kept])
        } else {
            let tie = self.compare_floats(EQUAL, a, b);
            let added = self.apply(AND, &[tie, a]);
            self.apply(OR, &[result, added])
        };
        let is_nan = self.compare_floats(UNORDERED, a, a);
        Some(self.select(is_nan, a, settled))
    }

    fn integer_unary(&mut self, op: UnaryOp, dtype: DType, x: Lanes) -> Option<Lanes> {
        Some(match (op, dtype) {
            (UnaryOp::Not, Pred) => {
                let zero = self.constant(0);
                let mask = self.compare(EQUAL, dtype, x, zero);
                self.truth(mask)
            }
            (UnaryOp::Not, _) => self.with_constant(XOR, x, u64::MAX >> (64 - 8 * dtype.width())),
            (UnaryOp::Abs, S32) => self.apply(VEX_Vpabsd_ymm_ymmm256, &[x]),
            (UnaryOp::Negate, _) => {
                let zero = self.constant(0);
                self.apply(integer_binary(BinaryOp::Subtract, dtype)?, &[zero, x])
            }
            _ => return None,
        })
    }

    fn convert(&mut self, x: Lanes, from: DType, to: DType) -> Option<Lanes> {
        Some(match (from, to) {
            (Pred | U8 | S32 | U32, S32 | U32) | (S64 | U64, S64 | U64) => x,
            (Pred | U8 | S32, F32) => self.apply(TO_FLOAT, &[x]),
            (U32, F32) => {
                // Both halves are exact, so only their sum rounds.
                let halves =
                    [self.apply_with(SHIFT_RIGHT, &[x], 16), self.with_constant(AND, x, 0xffff)];
                let [high, low] = halves.map(|half| self.apply(TO_FLOAT, &[half]));
                let scale = self.constant(65536f32.to_bits().into());
                let high = self.float_binary(BinaryOp::Multiply, high, scale)?;
                self.float_binary(BinaryOp::Add, high, low)?
            }
            (F32, S32) => {
                // The instruction gives the least integer for whatever does not fit.
                let truncated = self.apply(VEX_Vcvttps2dq_ymm_ymmm256, &[x]);
                let limit = self.constant(2147483648f32.to_bits().into());
                let is_above = self.compare_floats(AT_LEAST, x, limit);
                let saturated = self.apply(XOR, &[truncated, is_above]);
                let is_nan = self.compare_floats(UNORDERED, x, x);
                self.apply(AND_NOT, &[is_nan, saturated])
            }
            (_, Pred) if self.mask_behind(x).is_some() => x,
            (_, Pred) => {
                let zero = self.constant(0);
                let mask = self.compare(UNEQUAL, from, x, zero);
                self.truth(mask)
            }
            _ => return None,
        })
    }

    /// Gives lanes of all ones or all zeros.
    fn compare(&mut self, predicate: u32, dtype: DType, a: Lanes, b: Lanes) -> Lanes {
        match (predicate, dtype) {
            (_, F32) => self.compare_floats(predicate, a, b),
            (EQUAL, _) => self.apply(VEX_Vpcmpeqd_ymm_ymm_ymmm256, &[a, b]),
            (LESS, _) => self.compare(GREATER, dtype, b, a),
            (GREATER, U32) => {
                let [a, b] = [a, b].map(|x| self.with_constant(XOR, x, 1 << 31));
                self.compare(GREATER, S32, a, b)
            }
            (GREATER, _) => self.apply(VEX_Vpcmpgtd_ymm_ymm_ymmm256, &[a, b]),
            _ => {
                let opposite = match predicate {
                    UNEQUAL => EQUAL,
                    AT_MOST => GREATER,
                    _ => LESS,
                };
                let mask = self.compare(opposite, dtype, a, b);
                self.with_constant(XOR, mask, u32::MAX.into())
            }
        }
    }

    fn compare_floats(&mut self, predicate: u32, a: Lanes, b: Lanes) -> Lanes {
        let code = self.either(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8);
        self.apply_with(code, &[a, b], predicate)
    }

    /// A mask as ones and zeros.
    fn truth(&mut self, mask: Lanes) -> Lanes {
        self.apply_with(SHIFT_RIGHT, &[mask], 31)
    }

    fn mask_behind(&self, truth: Lanes) -> Option<Lanes> {
        match &self.nodes[truth] {
            Node::Compute { code: SHIFT_RIGHT, operands, immediate: Some(31) } => Some(operands[0]),
            _ => None,
        }
    }

    fn mask(&mut self, truth: Lanes) -> Lanes {
        self.mask_behind(truth).unwrap_or_else(|| {
            let zero = self.constant(0);
            self.compare(GREATER, Pred, truth, zero)
        })
    }

    fn select(&mut self, mask: Lanes, yes: Lanes, no: Lanes) -> Lanes {
        self.apply(SELECT, &[no, yes, mask])
    }

    fn store(&mut self, value: Value, width: usize, mut lanes: Lanes) {
        if width == 1 && Vectors::of_host() == Vectors::Avx2 {
            // Packing works in each half of a vector, and the permutation joins the halves.
            lanes = self.apply(VEX_Vpackusdw_ymm_ymm_ymmm256, &[lanes, lanes]);
            lanes = self.apply(VEX_Vpackuswb_ymm_ymm_ymmm256, &[lanes, lanes]);
            let halves = self.pair(4 << 32);
            lanes = self.apply(VEX_Vpermd_ymm_ymm_ymmm256, &[halves, lanes]);
        }
        self.add(Node::Store(value, lanes));
    }

    fn either<T>(&self, narrow: T, wide: T) -> T {
        if self.lane_bytes == 4 { narrow } else { wide }
    }

    pub fn constant(&mut self, lane: u64) -> Lanes {
        self.pair(self.either(lane << 32 | lane, lane))
    }

    fn pair(&mut self, bits: u64) -> Lanes {
        self.constants.push(bits);
        self.add(Node::Constant(self.constants.len() - 1))
    }

    fn with_constant(&mut self, code: Code, x: Lanes, lane: u64) -> Lanes {
        let constant = self.constant(lane);
        self.apply(code, &[x, constant])
    }

    fn apply(&mut self, code: Code, operands: &[Lanes]) -> Lanes {
        self.compute(code, operands, None)
    }

    fn apply_with(&mut self, code: Code, operands: &[Lanes], immediate: u32) -> Lanes {
        self.compute(code, operands, Some(immediate))
    }

    pub fn compute(&mut self, code: Code, operands: &[Lanes], immediate: Option<u32>) -> Lanes {
        self.add(Node::Compute { code, operands: operands.into(), immediate })
    }

    fn add(&mut self, node: Node) -> Lanes {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

fn predicate(op: BinaryOp) -> Option<u32> {
    Some(match op {
        BinaryOp::Equal => EQUAL,
        BinaryOp::NotEqual => UNEQUAL,
        BinaryOp::Less => LESS,
        BinaryOp::LessEqual => AT_MOST,
        BinaryOp::Greater => GREATER,
        BinaryOp::GreaterEqual => AT_LEAST,
        _ => return None,
    })
}

/// The shifts treat a count that is too large as StableHLO does.
fn integer_binary(op: BinaryOp, dtype: DType) -> Option<Code> {
    Some(match (op, dtype) {
        (BinaryOp::And, _) => AND,
        (BinaryOp::Or, _) => OR,
        (BinaryOp::Xor, _) => XOR,
        (BinaryOp::Add, S32 | U32) => VEX_Vpaddd_ymm_ymm_ymmm256,
        (BinaryOp::Add, S64 | U64) => VEX_Vpaddq_ymm_ymm_ymmm256,
        (BinaryOp::Subtract, S32 | U32) => VEX_Vpsubd_ymm_ymm_ymmm256,
        (BinaryOp::Subtract, S64 | U64) => VEX_Vpsubq_ymm_ymm_ymmm256,
        (BinaryOp::Multiply, S32 | U32) => VEX_Vpmulld_ymm_ymm_ymmm256,
        (BinaryOp::Max, S32) => VEX_Vpmaxsd_ymm_ymm_ymmm256,
        (BinaryOp::Max, U8 | U32) => VEX_Vpmaxud_ymm_ymm_ymmm256,
        (BinaryOp::Min, S32) => VEX_Vpminsd_ymm_ymm_ymmm256,
        (BinaryOp::Min, U8 | U32) => VEX_Vpminud_ymm_ymm_ymmm256,
        (BinaryOp::LeftShift, S32 | U32) => VEX_Vpsllvd_ymm_ymm_ymmm256,
        (BinaryOp::LeftShift, S64 | U64) => VEX_Vpsllvq_ymm_ymm_ymmm256,
        (BinaryOp::RightShiftLogical, S32 | U32) => VEX_Vpsrlvd_ymm_ymm_ymmm256,
        (BinaryOp::RightShiftLogical, S64 | U64) => VEX_Vpsrlvq_ymm_ymm_ymmm256,
        (BinaryOp::RightShiftArithmetic, S32 | U32) => VEX_Vpsravd_ymm_ymm_ymmm256,
        _ => return None,
    })
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
