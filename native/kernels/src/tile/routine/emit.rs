//! Writes a routine as three loops: over several vectors at a time, over one, and over elements.

use super::allocate::{Action, Allocation, Register, allocate};
use super::lanes::{Body, MULTIPLY_ADD, Node};
use super::{TURN_BYTES, Traffic};
use crate::machine_code::{Assembled, LOW_HALVES, VECTORS};
use crate::simd::CACHE_LINE;
use crate::tile::Value;
use crate::tile::chain::{PREFETCH_BYTES, Slot};
use crate::tile::program::{Extent, Place};
use iced_x86::code_asm::*;
use iced_x86::{Code, Instruction};
use std::mem::offset_of;

const VECTOR_BYTES: usize = 32;
const PAGE_BYTES: usize = 4096;
/// More copies of a longer body would not stay in the processor's cache of decoded instructions.
const MOST_NODES_WIDEST: usize = 100;

/// The function's arguments, and its own variables.
const SLOTS: AsmRegister64 = rdi;
const LENGTH: AsmRegister64 = rsi;
const CONSTANTS: AsmRegister64 = rdx;
const INDEX: AsmRegister64 = rcx;
const LAST_INDEX: AsmRegister64 = r8;
const DATA: AsmRegister64 = rax;

pub struct Memory<'a> {
    pub places: &'a [Place],
    pub traffic: &'a Traffic,
    pub tile: usize,
}

pub fn function(code: &mut CodeAssembler, body: &Body, memory: &Memory) -> Assembled<CodeLabel> {
    let (several, one) = (interleave(body, memory.tile * body.lane_bytes), allocate(body, 1));
    let frame = several.spilled.max(one.spilled) * VECTOR_BYTES;

    let (mut entry, mut after_several) = (code.create_label(), code.create_label());
    code.set_label(&mut entry)?;
    code.xor(INDEX, INDEX)?;
    // A page at a time, so that the stack's guard cannot be skipped.
    for done in (0..frame).step_by(PAGE_BYTES) {
        code.sub(rsp, PAGE_BYTES.min(frame - done) as i32)?;
        code.mov(ptr(rsp), INDEX)?;
    }
    for node in &body.nodes {
        if let Node::Store(value, _) = node
            && memory.traffic.streamed.contains(value)
        {
            code.test(qword_ptr(field(*value, offset_of!(Slot, data))), CACHE_LINE as i32 - 1)?;
            code.jnz(after_several)?;
        }
    }
    let lanes = VECTOR_BYTES / body.lane_bytes;
    Loop { code, memory, lanes, is_main: true, addressed: None }.write(&several)?;
    code.set_label(&mut after_several)?;
    Loop { code, memory, lanes, is_main: false, addressed: None }.write(&one)?;
    Loop { code, memory, lanes: 1, is_main: false, addressed: None }.write(&one)?;
    code.add(rsp, frame as i32)?;
    code.vzeroupper()?;
    code.ret()?;
    Ok(entry)
}

/// A body is mostly one chain of dependent instructions, whose latency only copies can hide.
fn interleave(body: &Body, tile_bytes: usize) -> Allocation<'_> {
    let most = TURN_BYTES / VECTOR_BYTES;
    let widest = (tile_bytes >= 4 * TURN_BYTES && body.nodes.len() <= MOST_NODES_WIDEST)
        .then(|| allocate(body, most));
    widest.filter(|allocation| allocation.spilled == 0).unwrap_or_else(|| allocate(body, most / 2))
}

fn field(value: Value, offset: usize) -> AsmMemoryOperand {
    SLOTS + (value.0 * size_of::<Slot>() + offset)
}

struct Loop<'a> {
    code: &'a mut CodeAssembler,
    memory: &'a Memory<'a>,
    /// How many of a vector's lanes are in use.
    lanes: usize,
    /// Only this one prefetches and streams.
    is_main: bool,
    /// The value that `DATA` points at.
    addressed: Option<Value>,
}

impl Loop<'_> {
    fn write(mut self, allocation: &Allocation) -> Assembled {
        let (mut top, mut test) = (self.code.create_label(), self.code.create_label());
        let elements = (self.lanes * allocation.copies) as i32;
        self.code.lea(LAST_INDEX, LENGTH - elements)?;
        self.code.jmp(test)?;
        self.code.set_label(&mut top)?;
        for action in &allocation.actions {
            match *action {
                Action::Perform { node, copy, result, ref operands } => {
                    self.perform(node, copy, result, operands)?
                }
                Action::Spill { register, place } => {
                    self.code.vmovups(rsp + place * VECTOR_BYTES, VECTORS[register])?
                }
                Action::Reload { register, place } => {
                    self.code.vmovups(VECTORS[register], rsp + place * VECTOR_BYTES)?
                }
            }
        }
        self.code.add(INDEX, elements)?;
        self.code.set_label(&mut test)?;
        self.code.cmp(INDEX, LAST_INDEX)?;
        self.code.jle(top)
    }

    fn perform(
        &mut self,
        node: &Node,
        copy: usize,
        result: Register,
        operands: &[Register],
    ) -> Assembled {
        match *node {
            Node::Load(value) => self.load(value, copy, result),
            Node::Store(value, _) => self.store(value, copy, operands[0]),
            Node::Constant(index) => self.code.vbroadcastsd(VECTORS[result], CONSTANTS + 8 * index),
            Node::Compute { code: MULTIPLY_ADD, .. } => self.multiply_add(result, operands),
            Node::Compute { code, immediate, .. } => {
                self.code.add_instruction(instruction(code, result, operands, immediate)?)
            }
        }
    }

    fn multiply_add(&mut self, result: Register, operands: &[Register]) -> Assembled {
        let [out, a, b, c] = [result, operands[0], operands[1], operands[2]].map(|x| VECTORS[x]);
        match out {
            _ if out == c => self.code.vfmadd231ps(c, a, b),
            _ if out == b => self.code.vfmadd213ps(b, a, c),
            _ if out == a => self.code.vfmadd213ps(a, b, c),
            _ => self.code.vmovaps(out, a).and_then(|()| self.code.vfmadd213ps(out, b, c)),
        }
    }

    fn load(&mut self, value: Value, copy: usize, register: Register) -> Assembled {
        let (at, Place { width, extent, .. }) =
            (self.address(value, copy)?, self.memory.places[value.0]);
        let (whole, low) = (VECTORS[register], LOW_HALVES[register]);
        match (width, self.lanes) {
            (4, _) if extent == Extent::Element => self.code.vbroadcastss(whole, at),
            (8, _) if extent == Extent::Element => self.code.vbroadcastsd(whole, at),
            (1, 1) => {
                self.code.movzx(r9d, byte_ptr(at))?;
                self.code.vmovd(low, r9d)
            }
            (4, 1) => self.code.vmovd(low, at),
            (_, 1) => self.code.vmovq(low, at),
            (1, _) => self.code.vpmovzxbd(whole, at),
            _ => self.code.vmovups(whole, at),
        }
    }

    fn store(&mut self, value: Value, copy: usize, register: Register) -> Assembled {
        let (at, whole, low) =
            (self.address(value, copy)?, VECTORS[register], LOW_HALVES[register]);
        match (self.memory.places[value.0].width, self.lanes) {
            (1, 1) => self.code.vpextrb(at, low, 0),
            (4, 1) => self.code.vmovd(at, low),
            (_, 1) | (1, _) => self.code.vmovq(at, low),
            _ if self.is_main && self.memory.traffic.streamed.contains(&value) => {
                self.code.vmovntps(at, whole)
            }
            _ => self.code.vmovups(at, whole),
        }
    }

    fn address(&mut self, value: Value, copy: usize) -> Assembled<AsmMemoryOperand> {
        let Place { width, extent, .. } = self.memory.places[value.0];
        let (data, offset) = (field(value, offset_of!(Slot, data)), copy * self.lanes * width);
        if self.addressed.replace(value) != Some(value) {
            if extent == Extent::TileOrElement {
                self.code.lea(DATA, INDEX * width)?;
                self.code.and(DATA, field(value, offset_of!(Slot, holds)))?;
                self.code.add(DATA, data)?;
            } else {
                self.code.mov(DATA, data)?;
            }
        }
        let at = match extent {
            Extent::Element => ptr(DATA),
            Extent::TileOrElement => DATA + offset,
            _ => DATA + INDEX * width + offset,
        };
        if self.is_main
            && offset.is_multiple_of(CACHE_LINE)
            && self.memory.traffic.prefetched.contains(&value)
        {
            self.code.prefetcht0(at + PREFETCH_BYTES)?;
        }
        Ok(at)
    }
}

fn instruction(
    code: Code,
    result: Register,
    operands: &[Register],
    immediate: Option<u32>,
) -> Assembled<Instruction> {
    let name = |register: Register| iced_x86::Register::from(VECTORS[register]);
    match (operands, immediate) {
        (&[a], None) => Instruction::with2(code, name(result), name(a)),
        (&[a], Some(last)) => Instruction::with3(code, name(result), name(a), last),
        (&[a, b], None) => Instruction::with3(code, name(result), name(a), name(b)),
        (&[a, b], Some(last)) => Instruction::with4(code, name(result), name(a), name(b), last),
        (&[a, b, c], None) => Instruction::with4(code, name(result), name(a), name(b), name(c)),
        _ => unreachable!("no instruction has these operands"),
    }
}
