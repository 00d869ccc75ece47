//! Scalar code with a loop, as machine code. Each instruction becomes a few of the processor's.
//!
//! Every result goes to its register in memory, so the code can leave before any instruction and
//! let the interpreter take that one.
#![allow(unsafe_code)]

use super::Registers;
use super::machine::{Application, FUEL, Instruction, overlap};
use super::row::{Array, Pins, Row};
use iced_x86::code_asm::*;
use rexla_hlo::BinaryOp::{self, *};
use rexla_kernels::machine_code::{self, Assembled, LOW_HALVES, MachineCode};
use rexla_kernels::simd::CACHE_LINE;
use rexla_tensor::DType::{self, F32, F64, S32, S64, U32};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Longer code would take milliseconds to assemble.
const MOST_INSTRUCTIONS: usize = 4000;
/// Up to this size a move goes piece by piece, since a wide load stalls on recent narrow stores.
const LARGEST_PIECEWISE: usize = 64;
/// Of the 16 float registers.
const MOST_HOMES: usize = 6;

const BASE: AsmRegister64 = rbx;
const PINS: AsmRegister64 = r12;
const FUEL_LEFT: AsmRegister64 = r13;

pub enum Exit {
    /// The instruction at the position is the interpreter's.
    Interpret,
    Breath,
}

/// Has an entry for each instruction, and then the function that jumps to one.
#[derive(Debug)]
pub struct Compiled {
    code: MachineCode,
    is_entry: Vec<bool>,
}

/// Gives twice the position at which it left, and one more for a breath.
type Function = unsafe extern "C" fn(base: *mut u64, pins: *const usize, entry: *const u8) -> u32;

impl Compiled {
    /// The boxes inside `instructions` must outlive the result's use.
    pub fn new(instructions: &[Instruction]) -> Option<Self> {
        let (mut is_entry, mut has_loop) = (vec![false; instructions.len() + 1], false);
        is_entry[0] = true;
        for (position, instruction) in instructions.iter().enumerate() {
            match *instruction {
                Instruction::Stop(_) => is_entry[position + 1] = true,
                Instruction::Row(_) => is_entry[position] = true,
                Instruction::Jump(target)
                | Instruction::JumpIf { target, .. }
                | Instruction::JumpUnless { target, .. } => {
                    is_entry[target as usize] = true;
                    has_loop |= target as usize <= position;
                }
                _ => {}
            }
        }
        is_entry.pop();
        if !has_loop || instructions.len() > MOST_INSTRUCTIONS || !machine_code::is_available() {
            return None;
        }
        let code = MachineCode::new(|code| {
            let labels = instructions.iter().map(|_| code.create_label()).collect();
            let (exit, held) = (code.create_label(), Default::default());
            Writer { code, labels, exit, held, homes: carried_floats(instructions), turn: 0 }
                .write(instructions, &is_entry)
        })?;
        Some(Self { code, is_entry })
    }

    /// # Safety
    /// As for the interpreter, on the instructions that this was made from.
    #[inline]
    pub unsafe fn run(&self, position: &mut usize, registers: &mut Registers, pins: &Pins) -> Exit {
        assert!(self.is_entry[*position]);
        // SAFETY: `Writer::write` made a function of this type, which does what the interpreter would.
        let left = unsafe {
            let function =
                std::mem::transmute::<*const u8, Function>(self.code.entry(self.is_entry.len()));
            function(registers.0.as_mut_ptr(), pins.0.as_ptr(), self.code.entry(*position))
        };
        *position = left as usize / 2;
        if left % 2 == 1 { Exit::Breath } else { Exit::Interpret }
    }
}

/// Floats that are written after they are read, as a loop's state is.
fn carried_floats(instructions: &[Instruction]) -> Vec<Range<usize>> {
    let (mut written_later, mut carried) = (Vec::new(), Vec::new());
    for instruction in instructions.iter().rev() {
        let [written, a, b, _] = instruction.accesses();
        written_later.push(written);
        if let Some((_, F32 | F64, _)) = instruction.as_binary() {
            for read in [a, b] {
                if carried.len() < MOST_HOMES
                    && !carried.contains(&read)
                    && written_later.iter().any(|later| overlap(later, &read))
                {
                    carried.push(read);
                }
            }
        }
    }
    carried
}

struct Writer<'a> {
    code: &'a mut CodeAssembler,
    labels: Vec<CodeLabel>,
    exit: CodeLabel,
    /// The bytes of which each of the processor's float registers has a copy.
    held: [Range<usize>; 16],
    /// The first few hold these between any two instructions, and so from turn to turn.
    homes: Vec<Range<usize>>,
    /// The float register to use next.
    turn: usize,
}

impl Writer<'_> {
    fn write(
        mut self,
        instructions: &[Instruction],
        is_entry: &[bool],
    ) -> Assembled<Vec<CodeLabel>> {
        let mut detours = Vec::new();
        for (position, instruction) in instructions.iter().enumerate() {
            self.code.set_label(&mut self.labels[position])?;
            if is_entry[position] {
                self.held = Default::default();
                self.held[..self.homes.len()].clone_from_slice(&self.homes);
            }
            self.instruction(instruction, position, &mut detours)?;
            self.fill_homes()?;
        }
        for (mut label, left) in detours {
            self.code.set_label(&mut label)?;
            self.leave(left)?;
        }

        // Three pushes also align the stack for calls.
        let saved = [BASE, PINS, FUEL_LEFT];
        self.code.set_label(&mut self.exit)?;
        saved.iter().rev().try_for_each(|&register| self.code.pop(register))?;
        self.code.ret()?;
        let mut function = self.code.create_label();
        self.code.set_label(&mut function)?;
        saved.iter().try_for_each(|&register| self.code.push(register))?;
        self.code.mov(BASE, rdi)?;
        self.code.mov(PINS, rsi)?;
        self.code.mov(FUEL_LEFT, FUEL as i64)?;
        self.held = Default::default();
        self.fill_homes()?;
        self.code.jmp(rdx)?;
        self.labels.push(function);
        Ok(self.labels)
    }

    fn leave(&mut self, left: usize) -> Assembled {
        self.code.mov(eax, left as u32)?;
        self.code.jmp(self.exit)
    }

    /// `detours` are ways out that are written at the end.
    fn instruction(
        &mut self,
        instruction: &Instruction,
        position: usize,
        detours: &mut Vec<(CodeLabel, usize)>,
    ) -> Assembled {
        let [written, read, ..] = instruction.accesses();
        let mut detour = |code: &mut CodeAssembler, left: usize| {
            detours.push((code.create_label(), left));
            detours[detours.len() - 1].0
        };
        match *instruction {
            Instruction::Stop(_) => self.leave(2 * position),
            Instruction::Jump(target)
            | Instruction::JumpIf { target, .. }
            | Instruction::JumpUnless { target, .. } => {
                let target = target as usize;
                if target <= position {
                    // A conditional jump that is not taken must not breathe at its target.
                    assert!(read.is_empty(), "only plain jumps go back");
                    let breath = detour(self.code, 2 * target + 1);
                    self.code.sub(FUEL_LEFT, (position + 1 - target) as i32)?;
                    self.code.js(breath)?;
                }
                if read.is_empty() {
                    return self.code.jmp(self.labels[target]);
                }
                self.code.cmp(byte_ptr(BASE + read.start), 0)?;
                match instruction {
                    Instruction::JumpIf { .. } => self.code.jne(self.labels[target]),
                    _ => self.code.je(self.labels[target]),
                }
            }
            Instruction::Apply(ref application) => {
                let failed = detour(self.code, 2 * position);
                self.code.mov(
                    rdi,
                    std::ptr::from_ref::<Application>(application).expose_provenance() as u64,
                )?;
                self.code.mov(rsi, BASE)?;
                self.call(apply as *const ())?;
                self.code.test(al, al)?;
                self.code.jz(failed)
            }
            Instruction::Row(ref row) => {
                let unpinned = detour(self.code, 2 * position);
                self.forget(&written);
                self.row(row, unpinned)
            }
            _ => match instruction.as_binary() {
                Some((op, dtype @ (F32 | F64), [_, a, b])) => {
                    self.float(op, dtype, written, [a, b])
                }
                Some((op, dtype, [_, a, b])) => self.integer(op, dtype, written, [a, b]),
                None => self.move_registers(written, read),
            },
        }
    }

    fn float(
        &mut self,
        op: BinaryOp,
        dtype: DType,
        out: Range<usize>,
        operands: [u32; 2],
    ) -> Assembled {
        let [a, b] = operands.map(|at| at as usize..at as usize + dtype.width());
        let a = self.load_float(a, None)?;
        let b = self.load_float(b, Some(a))?;
        self.forget(&out);
        let number = self.vacant_register(None);
        let [result, a, b] = [number, a, b].map(|number| LOW_HALVES[number]);
        match (op, dtype) {
            (Add, F32) => self.code.vaddss(result, a, b),
            (Subtract, F32) => self.code.vsubss(result, a, b),
            (Multiply, F32) => self.code.vmulss(result, a, b),
            (Divide, F32) => self.code.vdivss(result, a, b),
            (Add, _) => self.code.vaddsd(result, a, b),
            (Subtract, _) => self.code.vsubsd(result, a, b),
            (Multiply, _) => self.code.vmulsd(result, a, b),
            (Divide, _) => self.code.vdivsd(result, a, b),
            (Less | Greater, F32) => {
                if op == Less { self.code.vucomiss(b, a) } else { self.code.vucomiss(a, b) }?;
                return self.code.seta(BASE + out.start);
            }
            _ => unreachable!("{op:?} of {dtype} has no instruction"),
        }?;
        self.store_float(out, number)
    }

    fn integer(
        &mut self,
        op: BinaryOp,
        dtype: DType,
        out: Range<usize>,
        [a, b]: [u32; 2],
    ) -> Assembled {
        self.forget(&out);
        self.load_integer(rax, eax, a as usize, dtype)?;
        self.load_integer(rcx, ecx, b as usize, dtype)?;
        match op {
            Add => self.code.add(rax, rcx),
            Subtract => self.code.sub(rax, rcx),
            Multiply => self.code.imul_2(rax, rcx),
            And => self.code.and(rax, rcx),
            Or => self.code.or(rax, rcx),
            Xor => self.code.xor(rax, rcx),
            _ => self.code.cmp(rax, rcx),
        }?;
        let at = BASE + out.start;
        match (op, out.len()) {
            (Equal, _) => self.code.sete(at),
            (Less, _) => self.code.setl(at),
            (LessEqual, _) => self.code.setle(at),
            (Add | Subtract | Multiply | And | Or | Xor, 1) => self.code.mov(at, al),
            (Add | Subtract | Multiply | And | Or | Xor, 4) => self.code.mov(at, eax),
            (Add | Subtract | Multiply | And | Or | Xor, 8) => self.code.mov(at, rax),
            _ => unreachable!("{op:?} of {dtype} has no instruction"),
        }
    }

    /// Widens it to 64 bits.
    fn load_integer(
        &mut self,
        whole: AsmRegister64,
        low: AsmRegister32,
        offset: usize,
        dtype: DType,
    ) -> Assembled {
        match (dtype, dtype.width()) {
            (S32, _) => self.code.movsxd(whole, dword_ptr(BASE + offset)),
            (U32, _) => self.code.mov(low, BASE + offset),
            (_, 8) => self.code.mov(whole, BASE + offset),
            _ => self.code.movzx(low, byte_ptr(BASE + offset)),
        }
    }

    fn row(&mut self, row: &Row, unpinned: CodeLabel) -> Assembled {
        let (array, register) = if row.is_written { (rdi, rsi) } else { (rsi, rdi) };
        match row.array {
            Array::Registers(start) => self.code.lea(array, BASE + start)?,
            Array::Pinned(pin) => {
                self.code.mov(array, PINS + 8 * pin)?;
                self.code.test(array, array)?;
                self.code.jz(unpinned)?;
            }
        }
        self.load_integer(rax, eax, row.index.0, row.index.1)?;
        if matches!(row.index.1, S32 | S64) {
            self.code.xor(ecx, ecx)?;
            self.code.test(rax, rax)?;
            self.code.cmovs(rax, rcx)?;
        }
        self.code.mov(rcx, row.last as u64)?;
        self.code.cmp(rax, rcx)?;
        self.code.cmova(rax, rcx)?;
        self.code.mov(rcx, row.stride as u64)?;
        self.code.imul_2(rax, rcx)?;
        self.code.add(array, rax)?;
        self.code.lea(register, BASE + row.register.start)?;
        let bytes = row.register.len();
        // A scan goes on to the next row, which can arrive while this turn computes.
        if matches!(row.array, Array::Pinned(_)) && bytes >= CACHE_LINE {
            let mut lines = (bytes..2 * bytes).step_by(CACHE_LINE);
            lines.try_for_each(|offset| self.code.prefetcht0(array + offset))?;
        }
        self.copy(bytes)
    }

    /// A value that is in a float register is likely to be needed there again.
    fn move_registers(&mut self, to: Range<usize>, from: Range<usize>) -> Assembled {
        let is_held = |width: usize| self.held.contains(&(from.start..from.start + width));
        let width =
            [4, 8].into_iter().find(|&width| is_held(width) && to.len().is_multiple_of(width));
        let Some(width) = width.filter(|_| to.len() <= LARGEST_PIECEWISE) else {
            self.forget(&to);
            self.code.lea(rdi, BASE + to.start)?;
            self.code.lea(rsi, BASE + from.start)?;
            return self.copy(to.len());
        };
        for (to, from) in to.step_by(width).zip(from.step_by(width)) {
            let number = self.load_float(from..from + width, None)?;
            self.forget(&(to..to + width));
            let copy = self.vacant_register(None);
            self.code.vmovaps(LOW_HALVES[copy], LOW_HALVES[number])?;
            self.store_float(to..to + width, copy)?;
        }
        Ok(())
    }

    /// From `rsi` to `rdi`.
    fn copy(&mut self, bytes: usize) -> Assembled {
        if bytes > LARGEST_PIECEWISE {
            self.code.mov(edx, bytes as u32)?;
            return self.call(copy as *const ());
        }
        let piece = [8, 4, 1].into_iter().find(|&piece| bytes.is_multiple_of(piece));
        for offset in (0..bytes).step_by(piece.unwrap_or(1)) {
            let (to, from) = (rdi + offset, rsi + offset);
            match piece {
                Some(8) => self.code.mov(rax, from).and_then(|()| self.code.mov(to, rax)),
                Some(4) => self.code.mov(eax, from).and_then(|()| self.code.mov(to, eax)),
                _ => self.code.mov(al, from).and_then(|()| self.code.mov(to, al)),
            }?;
        }
        Ok(())
    }

    fn call(&mut self, function: *const ()) -> Assembled {
        self.held = Default::default();
        self.code.mov(rax, function.expose_provenance() as u64)?;
        self.code.call(rax)
    }

    fn load_float(&mut self, bytes: Range<usize>, in_use: Option<usize>) -> Assembled<usize> {
        if let Some(number) = self.held.iter().position(|held| *held == bytes) {
            return Ok(number);
        }
        let number = self.vacant_register(in_use);
        self.fill(number, bytes).map(|()| number)
    }

    fn fill_homes(&mut self) -> Assembled {
        for (number, home) in self.homes.clone().into_iter().enumerate() {
            match self.held.iter().position(|held| *held == home) {
                Some(holder) if holder == number => {}
                Some(holder) => {
                    self.code.vmovaps(LOW_HALVES[number], LOW_HALVES[holder])?;
                    self.held[number] = home;
                }
                None => self.fill(number, home)?,
            }
        }
        Ok(())
    }

    fn fill(&mut self, number: usize, bytes: Range<usize>) -> Assembled {
        let (at, width) = (BASE + bytes.start, bytes.len());
        self.held[number] = bytes;
        if width == 4 {
            self.code.vmovss(LOW_HALVES[number], at)
        } else {
            self.code.vmovsd(LOW_HALVES[number], at)
        }
    }

    fn store_float(&mut self, bytes: Range<usize>, number: usize) -> Assembled {
        let (at, width) = (BASE + bytes.start, bytes.len());
        self.held[number] = bytes;
        if width == 4 {
            self.code.vmovss(at, LOW_HALVES[number])
        } else {
            self.code.vmovsd(at, LOW_HALVES[number])
        }
    }

    fn vacant_register(&mut self, in_use: Option<usize>) -> usize {
        self.turn = (self.turn + 1) % self.held.len();
        if Some(self.turn) == in_use || self.turn < self.homes.len() {
            return self.vacant_register(in_use);
        }
        self.held[self.turn] = 0..0;
        self.turn
    }

    fn forget(&mut self, written: &Range<usize>) {
        self.held.iter_mut().filter(|held| overlap(held, written)).for_each(|held| *held = 0..0);
    }
}

/// A panic cannot pass through machine code. The interpreter meets it again, from where it can.
unsafe extern "C" fn apply(application: &Application, base: *mut u8) -> bool {
    // SAFETY: the code passes on what the interpreter would.
    catch_unwind(AssertUnwindSafe(|| unsafe { application.run(base) })).is_ok()
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the code passes on what the interpreter would.
    unsafe { from.copy_to(to, bytes) }
}
