//! Random programs, which must give the interpreter's bits on each encoder that this host can run.
//! What the x86 encoders write is also decoded, so it is checked on any host.

use fastrand::Rng;
use rexla_vector::Operation::{self, *};
use rexla_vector::Width::{self, Bits32, Bits64};
use rexla_vector::{
    Access, Bounds, Buffer, Builder, Cell, Counter, Index, Program, Routine, Target, Value,
    Variable,
};

const BYTES: usize = 1 << 16;
const CELLS: [Cell; 6] = [Cell::U8, Cell::S8, Cell::U16, Cell::S16, Cell::Bits32, Cell::Bits64];
const FLOAT_RESULTS: [Operation; 18] = [
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatSqrt,
    FloatMultiplyAdd,
    FloatLesser,
    FloatGreater,
    FloatMin,
    FloatMax,
    Scale,
    Floor,
    Ceil,
    RoundToZero,
    RoundToEven,
    F32ToF64,
    F64ToF32,
    F16ToF32,
];
const COMPARISONS: [Operation; 6] =
    [FloatEqual, FloatLess, FloatLessEqual, FloatUnordered, Equal, LessSigned];
const OTHERS: [Operation; 27] = [
    CountOnes,
    Add,
    Subtract,
    Multiply,
    MultiplyHalves,
    MultiplyHighSigned,
    MultiplyHighUnsigned,
    MinSigned,
    MaxSigned,
    MinUnsigned,
    MaxUnsigned,
    And,
    AndNot,
    Or,
    Xor,
    ShiftLeftBy,
    ShiftRightUnsignedBy,
    ShiftRightSignedBy,
    Select,
    SignExtend,
    ZeroExtend,
    Truncate,
    S32ToF32,
    S32ToF64,
    F32ToS32,
    F64ToS32,
    F32ToF16,
];

extern "C" fn mix(a: u64, b: u64, c: u64, d: u64) -> u64 {
    a.rotate_left(7) ^ b.wrapping_mul(3) ^ c ^ d
}

struct Generator {
    rng: Rng,
    builder: Builder,
    lanes: usize,
    values: Vec<Value>,
    variables: Vec<(Variable, Width)>,
    counters: Vec<Counter>,
}

impl Generator {
    fn width(&mut self) -> Width {
        if self.rng.bool() { Bits32 } else { Bits64 }
    }

    fn float(&mut self, width: Width, number: f64) -> Value {
        self.builder.constant(width, width.float(number))
    }

    /// Old values are picked too, so that more are alive than there are registers.
    fn value(&mut self, width: Width) -> Value {
        let fitting =
            self.values.iter().copied().filter(|&value| self.builder.width(value) == width);
        match self.rng.choice(Vec::from_iter(fitting)) {
            Some(value) if self.rng.u8(..8) > 0 => value,
            _ => {
                let number = self
                    .rng
                    .choice([0.0, -0.0, 1.0, -2.5, 1e-40, f64::INFINITY, f64::NAN])
                    .unwrap();
                self.float(width, number)
            }
        }
    }

    fn mask(&mut self, width: Width) -> Value {
        let (comparison, operands) =
            (self.rng.choice(COMPARISONS).unwrap(), [self.value(width), self.value(width)]);
        self.builder.apply(comparison, &operands)
    }

    fn with(&mut self, operation: Operation, x: Value, bits: u64) -> Value {
        let constant = self.builder.constant(self.builder.width(x), bits);
        self.builder.apply(operation, &[x, constant])
    }

    fn clamped(&mut self, x: Value, [least, greatest]: [f64; 2]) -> Value {
        let width = self.builder.width(x);
        let x = self.with(FloatGreater, x, width.float(least));
        self.with(FloatLesser, x, width.float(greatest))
    }

    /// Targets may differ in a NaN's payload.
    fn without_nan(&mut self, x: Value) -> Value {
        let (is_nan, other) =
            (self.builder.apply(FloatUnordered, &[x, x]), self.float(self.builder.width(x), 7.0));
        self.builder.apply(Select, &[is_nan, other, x])
    }

    /// Its operands are kept within the range that it states.
    fn operation(&mut self) -> Value {
        let width = self.width();
        let count = self.rng.u32(..width.bits()) as u8;
        let shifts = [ShiftLeft(count), ShiftRightUnsigned(count), ShiftRightSigned(count)];
        let all = [&FLOAT_RESULTS[..], &COMPARISONS, &OTHERS, &shifts].concat();
        let operation = self.rng.choice(all).unwrap();
        let width = if operation.result_width(width).is_some() {
            width
        } else if width == Bits32 {
            Bits64
        } else {
            Bits32
        };
        let mut operands: Vec<Value> = (0..operation.arity()).map(|_| self.value(width)).collect();
        match operation {
            Select => operands[0] = self.mask(width),
            And | AndNot if self.rng.bool() => operands[self.rng.usize(..2)] = self.mask(width),
            ShiftLeftBy | ShiftRightUnsignedBy | ShiftRightSignedBy => {
                operands[1] = self.with(And, operands[1], u64::from(width.bits()) - 1);
            }
            F32ToS32 | F64ToS32 => operands[0] = self.clamped(operands[0], [-2e9, 2e9]),
            F16ToF32 => operands[0] = self.with(And, operands[0], 0xffff),
            F32ToF16 => operands[0] = self.without_nan(operands[0]),
            Scale => {
                let most = 1.5 * width.exponent_bias() as f64;
                let exponent = self.clamped(operands[1], [-most, most]);
                operands = vec![
                    self.clamped(operands[0], [0.7, 1.4]),
                    self.builder.apply(Floor, &[exponent]),
                ];
            }
            _ => {}
        }
        let result = self.builder.apply(operation, &operands);
        if FLOAT_RESULTS.contains(&operation) { self.without_nan(result) } else { result }
    }

    fn access(&mut self, buffer: usize, cell: Cell) -> Access {
        let size = cell.bytes() as isize;
        let stride = self.rng.choice([1, 1, 1, 1, -1, 0, 2, 3, 4, -2, 7, 33]).unwrap() * size
            + isize::from(self.rng.u8(..30) == 0);
        let offset = 20_000 + self.rng.isize(0..40) * if self.rng.bool() { 64 } else { 1 };
        let mut access = Access { lanes: self.lanes, stride, ..Access::at(Buffer(buffer), offset) };
        for &counter in &self.counters {
            access.counters.push((counter, self.rng.choice([0, 1, size, -size, 12, 256]).unwrap()));
        }
        while self.rng.u8(..5) == 0 {
            let value = self.value(Bits32);
            let value = self.with(And, value, 63);
            access.indices.push(Index {
                value,
                last: 40,
                stride: self.rng.choice([size, -3, 16]).unwrap(),
            });
        }
        access
    }

    fn store(&mut self) {
        let (cell, buffer) = (self.rng.choice(CELLS).unwrap(), self.rng.usize(2..4));
        let access = self.access(buffer, cell);
        // Often with all those that fill its gaps.
        let mut columns: Vec<isize> =
            (0..access.stride.clamp(1, 32)).step_by(cell.bytes()).collect();
        self.rng.shuffle(&mut columns);
        for &column in &columns[..if self.rng.u8(..4) == 0 { columns.len() } else { 1 }] {
            let value = self.value(cell.width());
            self.builder.store(
                cell,
                &Access { offset: access.offset + column, ..access.clone() },
                value,
                self.rng.bool(),
            );
        }
    }

    fn define(&mut self) -> Value {
        let width = self.width();
        match self.rng.u8(..20) {
            0..4 => {
                let (cell, buffer) = (self.rng.choice(CELLS).unwrap(), self.rng.usize(..3));
                let access = self.access(buffer, cell);
                self.builder.load(cell, &access)
            }
            4 => self.builder.lane_numbers(width, self.lanes),
            5 if !self.counters.is_empty() => {
                self.builder.count(width, *self.rng.choice(&self.counters).unwrap())
            }
            6 if !self.variables.is_empty() => {
                self.builder.read(self.rng.choice(&self.variables).unwrap().0)
            }
            7 => {
                let mut x = self.value(width);
                if self.builder.lanes(x) > 1 {
                    x = self
                        .builder
                        .upper_half(x, 1 << self.rng.u32(..self.builder.lanes(x).ilog2()));
                }
                self.builder.splat(x, if self.rng.bool() { 1 } else { self.lanes })
            }
            8 => {
                let (mask, otherwise) = (self.mask(width), self.value(width));
                let operands: Vec<Value> = (0..self.rng.usize(1..=4))
                    .map(|at| self.value([Bits32, Bits64][at % 2]))
                    .collect();
                self.builder.patch(("mix", mix), &operands, mask, otherwise)
            }
            _ => self.operation(),
        }
    }

    fn block(&mut self, depth: usize, is_loop: bool) {
        let (values, variables) = (self.values.len(), self.variables.len());
        for _ in 0..self.rng.usize(1..80 >> depth) {
            match self.rng.u8(..40) {
                0..4 => self.store(),
                4..7 => {
                    let width = self.width();
                    let initial = self.value(width);
                    self.variables.push((self.builder.variable(initial, self.lanes), width));
                }
                7..10 if !self.variables.is_empty() => {
                    let (variable, width) = *self.rng.choice(&self.variables).unwrap();
                    let value = self.value(width);
                    self.builder.assign(
                        variable,
                        value,
                        self.lanes.min(self.rng.usize(1..=2 * self.lanes)),
                    );
                }
                10 | 11 if depth < 3 => {
                    let bounds = match self.rng.bool() {
                        true => Bounds::Fixed(1..self.rng.usize(2..6)),
                        false => Bounds::Given { number: self.rng.usize(..3), limit: 5 },
                    };
                    self.counters.push(self.builder.begin_loop(bounds, self.rng.usize(1..3)));
                    self.block(depth + 1, true);
                    self.builder.end_loop();
                    self.counters.pop();
                }
                12 if depth < 3 => {
                    let condition = self.mask(Bits32);
                    Builder::branch_within(
                        self,
                        |it| &mut it.builder,
                        condition,
                        |it, _| it.block(depth + 1, false),
                    );
                }
                13 if is_loop => {
                    let condition = self.mask(Bits32);
                    self.builder.break_unless(condition);
                }
                14 => {
                    let access = self.access(0, Cell::U8);
                    self.builder.prefetch(&access);
                }
                _ => {
                    let value = self.define();
                    self.values.push(value);
                }
            }
        }
        (0..8 >> depth).for_each(|_| self.store());
        self.values.truncate(values);
        self.variables.truncate(variables);
    }
}

fn program(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let lanes = if rng.bool() { 1 << rng.u32(..7) } else { rng.usize(1..50) };
    let (values, variables, counters) = Default::default();
    let mut generator =
        Generator { rng, builder: Builder::new(2, 2), lanes, values, variables, counters };
    generator.block(0, false);
    generator.builder.finish()
}

fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("REXLA_SEEDS").unwrap_or("0..2000".into());
    let (first, end) = given.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn machine_code_gives_the_interpreters_bits() {
    let (mut rng, mut random) = (Rng::with_seed(1), vec![0; BYTES]);
    rng.fill(&mut random);
    let floats: Vec<u8> =
        (0..BYTES / 4).flat_map(|_| (f32::from(rng.i8(..)) / 4.0).to_le_bytes()).collect();
    for seed in seeds() {
        let program = program(seed);
        let run = |target| {
            let (routine, mut outputs) =
                (Routine::new(&program, target), [random.clone(), random.clone()]);
            assert_eq!(routine.is_interpreted(), target == Target::Interpreter);
            let [first, second] = &mut outputs;
            let mut frame = vec![0xa5; routine.frame_bytes()];
            routine.run(&[&random, &floats], &mut [first, second], &[0..3, 2..2, 1..5], &mut frame);
            outputs
        };
        let expected = run(Target::Interpreter);
        for target in Target::ALL[1..].iter().filter(|target| target.is_on_host()) {
            let code = || program.machine_code(*target).unwrap();
            let difference =
                || run(*target).concat().iter().zip(expected.concat()).position(|(a, b)| *a != b);
            assert!(
                run(*target) == expected,
                "seed {seed} on {target:?} at byte {:?}\n{program}\n{}",
                difference(),
                code()
            );
        }
    }
}

#[test]
fn x86_code_decodes_to_what_its_listing_says() {
    for (seed, target) in
        seeds().step_by(20).flat_map(|seed| [(seed, Target::Avx2), (seed, Target::Avx512)])
    {
        for line in program(seed).machine_code(target).unwrap().lines() {
            let Some((text, hex)) = line.trim().split_once(" # ") else { continue };
            let bytes: Vec<u8> = (0..hex.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
                .collect();
            let decoded =
                Vec::from_iter(iced_x86::Decoder::new(64, &bytes, iced_x86::DecoderOptions::NONE));
            assert!(!decoded.iter().any(iced_x86::Instruction::is_invalid), "{line}");
            if !text.starts_with('v') {
                continue;
            }
            // The listing leaves out the order of a multiply-add, and some sizes.
            let name = text.split(['.', '(']).next().unwrap();
            let is_named = |instruction: &&iced_x86::Instruction| {
                let mnemonic = format!("{:?}", instruction.mnemonic()).to_lowercase();
                ["132", "213", "231"]
                    .iter()
                    .fold(mnemonic, |name, order| name.replace(order, ""))
                    .starts_with(name)
            };
            let own =
                decoded.iter().find(is_named).unwrap_or_else(|| panic!("{line} is {decoded:?}"));
            let registers = (0..own.op_count()).map(|at| own.op_register(at));
            for register in registers.filter(|register| register.is_vector_register()) {
                let is_listed =
                    text.split([' ', ',']).any(|word| word == format!("v{}", register.number()));
                assert!(
                    is_listed || [14, 15].contains(&register.number()),
                    "{line} has {register:?}"
                );
            }
        }
    }
}
