//! Writes a routine as three loops: over several vectors at a time, over one, and over the rest.

use super::allocate::{Action, Allocation, Register, allocate};
use super::encode::{Part, REST, Vectors};
use super::lanes::{Body, Node};
use super::{TURN_BYTES, Traffic};
use crate::machine_code::Assembled;
use crate::simd::CACHE_LINE;
use crate::tile::Value;
use crate::tile::chain::{PREFETCH_BYTES, Slot};
use crate::tile::program::{Extent, Place};
use iced_x86::code_asm::*;
use std::mem::offset_of;

/// As many as [`TURN_BYTES`] allows with the widest vectors.
const MOST_COPIES: usize = TURN_BYTES / 64;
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
    let vectors = Vectors::of_host();
    let several = interleave(body, memory.tile * body.lane_bytes, vectors);
    let one = allocate(body, 1, vectors.registers());
    let frame = several.spilled.max(one.spilled) * vectors.bytes();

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
    let lanes = vectors.bytes() / body.lane_bytes;
    let mut turns =
        Loop { code, memory, vectors, lanes, part: Part::Whole, is_main: true, addressed: None };
    turns.repeat(&several, lanes * several.copies)?;
    turns.code.set_label(&mut after_several)?;
    turns.is_main = false;
    turns.repeat(&one, lanes)?;
    turns.part = Part::Rest;
    if vectors == Vectors::Avx2 { turns.repeat(&one, 1) } else { turns.masked(&one) }?;
    code.add(rsp, frame as i32)?;
    code.vzeroupper()?;
    code.ret()?;
    Ok(entry)
}

/// A body is mostly one chain of dependent instructions, whose latency only copies can hide.
fn interleave(body: &Body, tile_bytes: usize, vectors: Vectors) -> Allocation<'_> {
    let with = |copies| allocate(body, copies, vectors.registers());
    let is_long = tile_bytes >= 4 * MOST_COPIES * vectors.bytes();
    let widest = (is_long && body.nodes.len() <= MOST_NODES_WIDEST).then(|| with(MOST_COPIES));
    widest.filter(|allocation| allocation.spilled == 0).unwrap_or_else(|| with(MOST_COPIES / 2))
}

fn field(value: Value, offset: usize) -> AsmMemoryOperand {
    SLOTS + (value.0 * size_of::<Slot>() + offset)
}

struct Loop<'a> {
    code: &'a mut CodeAssembler,
    memory: &'a Memory<'a>,
    vectors: Vectors,
    lanes: usize,
    part: Part,
    /// Only this one prefetches and streams.
    is_main: bool,
    /// The value that `DATA` points at.
    addressed: Option<Value>,
}

impl Loop<'_> {
    /// Goes on while that many elements are left.
    fn repeat(&mut self, allocation: &Allocation, elements: usize) -> Assembled {
        let (mut top, mut test) = (self.code.create_label(), self.code.create_label());
        self.code.lea(LAST_INDEX, LENGTH - elements)?;
        self.code.jmp(test)?;
        self.code.set_label(&mut top)?;
        self.turn(allocation)?;
        self.code.add(INDEX, elements as i32)?;
        self.code.set_label(&mut test)?;
        self.code.cmp(INDEX, LAST_INDEX)?;
        self.code.jle(top)
    }

    /// Takes what is left in one turn, which touches no memory past it.
    fn masked(&mut self, allocation: &Allocation) -> Assembled {
        let mut end = self.code.create_label();
        self.code.sub(LENGTH, INDEX)?;
        self.code.jz(end)?;
        self.code.mov(DATA, -1i64)?;
        self.code.bzhi(DATA, DATA, LENGTH)?;
        self.code.kmovq(REST, DATA)?;
        self.turn(allocation)?;
        self.code.set_label(&mut end)
    }

    fn turn(&mut self, allocation: &Allocation) -> Assembled {
        let vectors = self.vectors;
        let on_stack = |place: usize| rsp + place * vectors.bytes();
        self.addressed = None;
        allocation.actions.iter().try_for_each(|action| match *action {
            Action::Perform { node, copy, result, ref operands } => {
                self.perform(node, copy, result, operands)
            }
            Action::Spill { register, place } => {
                vectors.store(self.code, register, on_stack(place), 4, Part::Whole)
            }
            Action::Reload { register, place } => {
                vectors.load(self.code, register, on_stack(place), 4, Part::Whole)
            }
        })
    }

    fn perform(
        &mut self,
        node: &Node,
        copy: usize,
        result: Register,
        operands: &[Register],
    ) -> Assembled {
        let vectors = self.vectors;
        match *node {
            Node::Load(value) => match (self.address(value, copy)?, self.memory.places[value.0]) {
                (at, Place { width, extent: Extent::Element, .. }) => {
                    vectors.repeat(self.code, result, at, width)
                }
                (at, Place { width, .. }) => vectors.load(self.code, result, at, width, self.part),
            },
            Node::Store(value, _) => {
                match (self.address(value, copy)?, self.memory.places[value.0].width) {
                    (at, 4..) if self.is_main && self.memory.traffic.streamed.contains(&value) => {
                        vectors.stream(self.code, operands[0], at)
                    }
                    (at, width) => vectors.store(self.code, operands[0], at, width, self.part),
                }
            }
            Node::Constant(index) => vectors.repeat(self.code, result, CONSTANTS + 8 * index, 8),
            Node::Compute { code, immediate, .. } => {
                vectors.compute(self.code, code, result, operands, immediate)
            }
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
