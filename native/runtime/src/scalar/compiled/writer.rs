//! Writes each instruction, and the function around them.

use super::floats;
use crate::scalar::machine::{Application, FUEL, Instruction};
use crate::scalar::row::{Array, Row};
use iced_x86::code_asm::*;
use rexla_hlo::BinaryOp::{self, *};
use rexla_kernels::machine_code::{Assembled, LOW_HALVES};
use rexla_kernels::simd::CACHE_LINE;
use rexla_tensor::DType::{self, F32, F64, S32, S64, U32};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Up to this size a move goes piece by piece, since a wide load stalls on recent narrow stores.
const LARGEST_PIECEWISE: usize = 64;

pub const BASE: AsmRegister64 = rbx;
const PINS: AsmRegister64 = r12;
const FUEL_LEFT: AsmRegister64 = r13;

pub struct Writer<'a> {
    pub code: &'a mut CodeAssembler,
    labels: Vec<CodeLabel>,
    exit: CodeLabel,
    /// The bytes of which each of the processor's float registers has a copy.
    pub held: [Range<usize>; 16],
    /// The first few hold these between any two instructions, and so from turn to turn.
    pub homes: Vec<Range<usize>>,
    /// The float register to use next.
    pub turn: usize,
}

impl<'a> Writer<'a> {
    pub fn new(code: &'a mut CodeAssembler, instructions: &[Instruction]) -> Self {
        let labels = instructions.iter().map(|_| code.create_label()).collect();
        let (exit, held) = (code.create_label(), Default::default());
        Self { code, labels, exit, held, homes: floats::carried(instructions), turn: 0 }
    }

    pub fn write(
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
