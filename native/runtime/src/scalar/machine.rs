//! The instructions of scalar code, and the loop that runs them.
#![allow(unsafe_code)]

use super::Registers;
use super::compiled::{Compiled, Exit};
use super::row::{Pins, Row};
use rexla_hlo::BinaryOp;
use rexla_kernels::map::MapFn;
use rexla_tensor::DType;
use std::ops::Range;
use std::slice;

/// About a fifth of a millisecond of instructions.
pub(super) const FUEL: isize = 10_000;

/// A result, then two operands.
type Three = [u32; 3];

/// The commonest ops have an instruction each, which does what their kernels do.
macro_rules! instructions {
    ($($name:ident $op:ident $($dtype:ident)|+, |$a:ident: $type:ty, $b:ident| $body:expr;)*) => {
        #[derive(Clone, Debug)]
        pub enum Instruction {
            $($name(Three),)*
            Move1([u32; 2]),
            Move4([u32; 2]),
            Move8([u32; 2]),
            /// A result, an operand and a count of bytes.
            Move(Three),
            Apply(Box<Application>),
            Row(Box<Row>),
            Jump(u32),
            JumpIf { pred: u32, target: u32 },
            JumpUnless { pred: u32, target: u32 },
            Stop(Stop),
        }

        impl Instruction {
            pub fn binary(op: BinaryOp, dtype: DType, registers: Three) -> Option<Self> {
                match (op, dtype) {
                    $((BinaryOp::$op, $(DType::$dtype)|+) => Some(Self::$name(registers)),)*
                    _ => None,
                }
            }

            /// Of several types that share an instruction, this gives the first.
            pub(super) fn as_binary(&self) -> Option<(BinaryOp, DType, Three)> {
                match *self {
                    $(Self::$name(registers) => Some((BinaryOp::$op, [$(DType::$dtype),+][0], registers)),)*
                    _ => None,
                }
            }

            /// The bytes that it writes, and then those that it reads.
            pub(super) fn accesses(&self) -> [Range<usize>; 4] {
                let at = |offset: u32, bytes: usize| offset as usize..offset as usize + bytes;
                let moving = |to, from, bytes| [at(to, bytes), at(from, bytes), 0..0, 0..0];
                match *self {
                    $(Self::$name([out, a, b]) => {
                        let bytes = result_bytes(|$a: $type, $b| $body);
                        [at(out, bytes), at(a, size_of::<$type>()), at(b, size_of::<$type>()), 0..0]
                    })*
                    Self::Move1([to, from]) => moving(to, from, 1),
                    Self::Move4([to, from]) => moving(to, from, 4),
                    Self::Move8([to, from]) => moving(to, from, 8),
                    Self::Move([to, from, bytes]) => moving(to, from, bytes as usize),
                    Self::Apply(ref application) => application.places.clone(),
                    Self::Row(ref row) => row.accesses(),
                    Self::JumpIf { pred, .. } | Self::JumpUnless { pred, .. } => [0..0, at(pred, 1), 0..0, 0..0],
                    Self::Jump(_) | Self::Stop(_) => [0..0, 0..0, 0..0, 0..0],
                }
            }

            /// Where a binary op puts its result.
            pub(super) fn result_mut(&mut self) -> Option<&mut u32> {
                match self {
                    $(Self::$name([out, ..]))|* => Some(out),
                    _ => None,
                }
            }
        }

        impl Code {
            /// # Safety
            /// As for [`Code::run`], which has checked the registers and the position.
            unsafe fn interpret(&self, position: &mut usize, registers: &mut Registers, pins: &Pins) -> Stop {
                let (base, code) = (registers.0.as_mut_ptr().cast::<u8>(), self.instructions.as_ptr());
                let (mut next, mut fuel) = (code.wrapping_add(*position), FUEL);
                // SAFETY: `Code::new` saw that every access is inside the registers, that a kernel's
                // result is apart from its operands, that every jump lands on an instruction, and
                // that the last one stops.
                unsafe {
                    let at = |offset: u32| base.add(offset as usize);
                    let stop = loop {
                        let instruction = &*next;
                        next = next.add(1);
                        macro_rules! jump {
                            ($target:expr) => {{
                                let target = code.add($target as usize);
                                fuel -= next.offset_from(target).max(0);
                                next = target;
                                if fuel < 0 {
                                    break Stop::Breath;
                                }
                            }};
                        }
                        match *instruction {
                            $(Instruction::$name([out, a, b]) => {
                                let $a = at(a).cast::<$type>().read_unaligned();
                                let $b = at(b).cast::<$type>().read_unaligned();
                                write(at(out), $body)
                            })*
                            Instruction::Move1([to, from]) => at(from).copy_to(at(to), 1),
                            Instruction::Move4([to, from]) => at(from).copy_to(at(to), 4),
                            Instruction::Move8([to, from]) => at(from).copy_to(at(to), 8),
                            Instruction::Move([to, from, bytes]) => at(from).copy_to(at(to), bytes as usize),
                            Instruction::Apply(ref application) => application.run(base),
                            Instruction::Row(ref row) => {
                                if let Err(unpinned) = row.run(base, pins) {
                                    next = next.sub(1);
                                    break Stop::Pin(unpinned);
                                }
                            }
                            Instruction::Jump(target) => jump!(target),
                            Instruction::JumpIf { pred, target } if *at(pred) != 0 => jump!(target),
                            Instruction::JumpUnless { pred, target } if *at(pred) == 0 => jump!(target),
                            Instruction::JumpIf { .. } | Instruction::JumpUnless { .. } => {}
                            Instruction::Stop(stop) => break stop,
                        }
                    };
                    *position = next.offset_from_unsigned(code);
                    stop
                }
            }
        }
    };
}

instructions! {
    AddF32      Add       F32,       |a: f32, b| a + b;
    SubtractF32 Subtract  F32,       |a: f32, b| a - b;
    MultiplyF32 Multiply  F32,       |a: f32, b| a * b;
    DivideF32   Divide    F32,       |a: f32, b| a / b;
    LessF32     Less      F32,       |a: f32, b| u8::from(a < b);
    GreaterF32  Greater   F32,       |a: f32, b| u8::from(a > b);
    AddF64      Add       F64,       |a: f64, b| a + b;
    SubtractF64 Subtract  F64,       |a: f64, b| a - b;
    MultiplyF64 Multiply  F64,       |a: f64, b| a * b;
    DivideF64   Divide    F64,       |a: f64, b| a / b;
    Add32       Add       S32 | U32, |a: u32, b| a.wrapping_add(b);
    Subtract32  Subtract  S32 | U32, |a: u32, b| a.wrapping_sub(b);
    Multiply32  Multiply  S32 | U32, |a: u32, b| a.wrapping_mul(b);
    And32       And       S32 | U32, |a: u32, b| a & b;
    Or32        Or        S32 | U32, |a: u32, b| a | b;
    Xor32       Xor       S32 | U32, |a: u32, b| a ^ b;
    Equal32     Equal     S32 | U32, |a: u32, b| u8::from(a == b);
    LessU32     Less      U32,       |a: u32, b| u8::from(a < b);
    LessS32     Less      S32,       |a: i32, b| u8::from(a < b);
    AtMostS32   LessEqual S32,       |a: i32, b| u8::from(a <= b);
    Add64       Add       S64 | U64, |a: u64, b| a.wrapping_add(b);
    Subtract64  Subtract  S64 | U64, |a: u64, b| a.wrapping_sub(b);
    Multiply64  Multiply  S64 | U64, |a: u64, b| a.wrapping_mul(b);
    LessS64     Less      S64,       |a: i64, b| u8::from(a < b);
    And8        And       Pred | U8, |a: u8, b| a & b;
    Or8         Or        Pred | U8, |a: u8, b| a | b;
}

fn result_bytes<T, Result>(_: fn(T, T) -> Result) -> usize {
    size_of::<Result>()
}

/// # Safety
/// `to` must have room for the value.
#[inline(always)]
unsafe fn write<T>(to: *mut u8, value: T) {
    // SAFETY: passed on from the caller.
    unsafe { to.cast::<T>().write_unaligned(value) }
}

/// Why the code has stopped. Numbers are those of steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The step has a part that scalar code cannot do.
    For(u32),
    /// The step is over. Only code that is timed says so.
    After(u32),
    /// This pin is needed first.
    Pin(u32),
    /// A loop has run for a while.
    Breath,
    End,
}

/// Any other elementwise op, by its kernel.
#[derive(Clone, Debug)]
pub struct Application {
    pub kernel: MapFn,
    /// The result's bytes, then those of the operands.
    pub places: [Range<usize>; 4],
}

impl Application {
    /// # Safety
    /// The places must be valid from `base`, and the result's apart from the others.
    pub(super) unsafe fn run(&self, base: *mut u8) {
        let [out, operands @ ..] = &self.places;
        // SAFETY: passed on from the caller.
        unsafe {
            let operands =
                operands.each_ref().map(|at| slice::from_raw_parts(base.add(at.start), at.len()));
            (self.kernel)(&operands, slice::from_raw_parts_mut(base.add(out.start), out.len()));
        }
    }
}

impl Instruction {
    pub fn moving(to: usize, from: usize, bytes: usize) -> Self {
        let [to, from] = [to, from].map(|offset| offset as u32);
        match bytes {
            1 => Self::Move1([to, from]),
            4 => Self::Move4([to, from]),
            8 => Self::Move8([to, from]),
            _ => Self::Move([to, from, bytes as u32]),
        }
    }

    pub(super) fn target_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::Jump(target) | Self::JumpIf { target, .. } | Self::JumpUnless { target, .. } => {
                Some(target)
            }
            _ => None,
        }
    }
}

pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

#[derive(Debug, Default)]
pub struct Code {
    instructions: Vec<Instruction>,
    register_bytes: usize,
    compiled: Option<Compiled>,
}

impl Code {
    /// Panics if the instructions are not safe to run.
    pub(super) fn new(mut instructions: Vec<Instruction>) -> Self {
        instructions.push(Instruction::Stop(Stop::End));
        let (count, mut register_bytes) = (instructions.len(), 0);
        for instruction in &mut instructions {
            assert!(instruction.target_mut().is_none_or(|target| (*target as usize) < count));
            let accesses = instruction.accesses();
            assert!(accesses.iter().all(|access| access.start <= access.end));
            register_bytes =
                accesses.iter().fold(register_bytes, |most, access| most.max(access.end));
            let is_kernel = matches!(instruction, Instruction::Apply(_));
            assert!(!is_kernel || !accesses[1..].iter().any(|read| overlap(read, &accesses[0])));
        }
        assert!(i32::try_from(register_bytes).is_ok(), "too many registers");
        Self { compiled: Compiled::new(&instructions), instructions, register_bytes }
    }

    /// Runs from `position` to the next stop, and leaves `position` where to go on.
    ///
    /// # Safety
    /// There must be a pin for each that a row names, and each that is set must be valid for that
    /// row's array.
    #[inline]
    pub unsafe fn run(&self, position: &mut usize, registers: &mut Registers, pins: &Pins) -> Stop {
        assert!(registers.bytes() >= self.register_bytes && *position < self.instructions.len());
        // SAFETY: checked above, or passed on from the caller.
        unsafe {
            match self.compiled.as_ref().map(|code| code.run(position, registers, pins)) {
                Some(Exit::Breath) => Stop::Breath,
                _ => self.interpret(position, registers, pins),
            }
        }
    }
}
