//! Small programs against results worked out in plain Rust, and as text.

use bytemuck::{cast_slice, cast_slice_mut};
use rexla_vector::Operation::*;
use rexla_vector::Width::{Bits32, Bits64};
use rexla_vector::{Access, Bounds, Buffer, Builder, Cell, Index, Program, Routine, Target};
use std::ops::Range;

const LANES: [usize; 6] = [1, 2, 8, 32, 45, 300];

fn run(program: &Program, inputs: &[&[u32]], count: usize, range: Range<usize>) -> Vec<u32> {
    let inputs: Vec<&[u8]> = inputs.iter().map(|input| cast_slice(input)).collect();
    let on = |target| {
        let (routine, mut output) = (Routine::new(program, target), vec![0; count]);
        let mut frame = vec![0xa5; routine.frame_bytes()];
        routine.run(
            &inputs,
            &mut [cast_slice_mut(&mut output)],
            std::slice::from_ref(&range),
            &mut frame,
        );
        output
    };
    let output = on(Target::Interpreter);
    for target in Target::ALL.into_iter().filter(|target| target.is_on_host()) {
        assert!(on(target) == output, "{target:?} differs on\n{program}");
    }
    output
}

fn row(buffer: usize, offset: usize, lanes: usize, stride: isize) -> Access {
    Access { lanes, stride, ..Access::at(Buffer(buffer), offset as isize) }
}

fn numbers(count: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..count).map(|_| rng.u32(..)).collect()
}

/// Adds up three times each row in a given range.
fn column_sums(lanes: usize) -> Program {
    let mut b = Builder::new(1, 1);
    let [zero, three] = [0, 3].map(|bits| b.constant(Bits32, bits));
    let sums = b.variable(zero, lanes);
    let i = b.begin_loop(Bounds::Given { number: 0, limit: 5 }, 1);
    let mut access = row(0, 0, lanes, 4);
    access.counters.push((i, 4 * lanes as isize));
    let (x, so_far) = (b.load(Cell::Bits32, &access), b.read(sums));
    b.apply(Xor, &[x, three]);
    let tripled = b.apply(Multiply, &[x, three]);
    let sum = b.apply(Add, &[so_far, tripled]);
    b.assign(sums, sum, lanes);
    b.end_loop();
    let sums = b.read(sums);
    b.store(Cell::Bits32, &row(1, 0, lanes, 4), sums, false);
    b.finish()
}

#[test]
fn a_program_prints_without_its_unused_values() {
    let expected = "\
var0: b32x8 <- 0
for i0 in range0 within 0..5 {
  v0: b32x8 = load b32 in0[32*i0 + 4*lane]
  v1: b32x8 = var0
  v2: b32x8 = multiply v0, 3
  v3: b32x8 = add v1, v2
  var0 <- v3
}
v4: b32x8 = var0
store b32x8 out0[4*lane], v4
";
    assert_eq!(column_sums(8).to_string(), expected);
}

#[test]
fn a_variable_accumulates_over_a_given_range() {
    for (lanes, range) in LANES.into_iter().flat_map(|n| [(n, 0..5), (n, 2..3), (n, 4..4)]) {
        let x = numbers(5 * lanes);
        let sum = |lane| range.clone().map(|i| x[i * lanes + lane]).fold(0, u32::wrapping_add);
        let expected: Vec<_> = (0..lanes).map(|lane| sum(lane).wrapping_mul(3)).collect();
        assert_eq!(run(&column_sums(lanes), &[&x], lanes, range), expected);
    }
}

#[test]
fn every_cell_moves_at_every_stride() {
    let x = numbers(4000);
    for cell in [Cell::U8, Cell::S8, Cell::U16, Cell::S16, Cell::Bits32, Cell::Bits64] {
        let strides =
            [(1, 1), (-1, 2), (2, -1), (3, 0), (0, 1), (0, -1), (1, 3), (4, 1), (5, 1), (-3, 1)];
        for (lanes, (from, to)) in LANES.into_iter().flat_map(|n| strides.map(|pair| (n, pair))) {
            let size = cell.bytes();
            let at = |step: isize, lane: usize| {
                1 + size * step.unsigned_abs() * if step < 0 { lanes - 1 - lane } else { lane }
            };
            let mut b = Builder::new(1, 1);
            let value = b.load(cell, &row(0, at(from, 0), lanes, from * size as isize));
            b.store(cell, &row(1, at(to, 0), lanes, to * size as isize), value, false);

            let mut expected = vec![0; 4000];
            for lane in 0..lanes {
                let bytes = &cast_slice::<_, u8>(&x)[at(from, lane)..][..size];
                cast_slice_mut(&mut expected)[at(to, lane)..][..size].copy_from_slice(bytes);
            }
            assert_eq!(run(&b.finish(), &[&x], 4000, 0..0), expected, "{cell:?} {from} {to}");
        }
    }
}

#[test]
fn indices_are_clamped_and_patches_replace_their_lanes() {
    extern "C" fn difference(a: u64, b: u64, _: u64, _: u64) -> u64 {
        a.wrapping_sub(b)
    }
    let table = numbers(64);
    for (lanes, count) in LANES.into_iter().flat_map(|lanes| [(lanes, 1), (lanes, 2)]) {
        let mut b = Builder::new(1, 1);
        let (lane, wide) = (b.lane_numbers(Bits32, lanes), b.lane_numbers(Bits64, lanes));
        let mut access = row(0, 0, lanes, 0);
        access.indices.extend(vec![Index { value: lane, last: 20, stride: 4 }; count]);
        let (x, forty) = (b.load(Cell::Bits32, &access), b.constant(Bits32, 40));
        let mask = b.apply(LessSigned, &[forty, lane]);
        let x = b.patch(("difference", difference), &[x, wide], mask, x);
        b.store(Cell::Bits32, &row(1, 0, lanes, 4), x, false);

        let expected = (0..lanes)
            .map(|i| table[count * i.min(20)].wrapping_sub(if i > 40 { i as u32 } else { 0 }));
        assert_eq!(run(&b.finish(), &[&table], lanes, 0..0), expected.collect::<Vec<_>>());
    }
}

#[test]
fn halves_fold_a_vector_in_place() {
    let (x, mut b) = (numbers(256), Builder::new(1, 1));
    let mut sum = b.load(Cell::Bits32, &row(0, 0, 256, 4));
    for lanes in (0..8).rev().map(|power| 1 << power) {
        let upper = b.upper_half(sum, lanes);
        let lower = if lanes == 1 { b.splat(sum, 1) } else { sum };
        sum = b.apply(Add, &[lower, upper]);
    }
    b.store(Cell::Bits32, &row(1, 0, 1, 0), sum, false);
    assert_eq!(run(&b.finish(), &[&x], 1, 0..0), [x.iter().copied().fold(0, u32::wrapping_add)]);
}

/// Sums the even and the odd Fibonacci numbers below 100, each after its variable has changed.
#[test]
fn a_read_keeps_its_lanes_through_assignments_branches_and_breaks() {
    let mut b = Builder::new(0, 1);
    let [zero, one, limit] = [0, 1, 100].map(|bits| b.constant(Bits32, bits));
    let [first, second, even, odd] = [zero, one, zero, zero].map(|x| b.variable(x, 1));
    b.begin_loop(Bounds::Fixed(0..1000), 1);
    let [x, y] = [first, second].map(|variable| b.read(variable));
    let goes_on = b.apply(LessSigned, &[x, limit]);
    b.break_unless(goes_on);
    let next = b.apply(Add, &[x, y]);
    b.assign(second, next, 1);
    b.assign(first, y, 1);
    let parity = b.apply(And, &[x, one]);
    let is_even = b.apply(Equal, &[parity, zero]);
    b.branch(is_even, |b, is_even| {
        let total = if is_even { even } else { odd };
        let so_far = b.read(total);
        let sum = b.apply(Add, &[so_far, x]);
        b.assign(total, sum, 1);
    });
    b.end_loop();
    for (offset, total) in [(0, even), (4, odd)] {
        let total = b.read(total);
        b.store(Cell::Bits32, &row(0, offset, 1, 0), total, false);
    }
    assert_eq!(run(&b.finish(), &[], 2, 0..0), [44, 188]);
}

#[test]
fn f16_conversions_agree_with_half() {
    let convert = |operation, x: &[u32]| {
        let mut b = Builder::new(1, 1);
        let value = b.load(Cell::Bits32, &row(0, 0, x.len(), 4));
        let value = b.apply(operation, &[value]);
        b.store(Cell::Bits32, &row(1, 0, x.len(), 4), value, false);
        run(&b.finish(), &[x], x.len(), 0..0)
    };
    for x in (0..=0xffff).collect::<Vec<u32>>().chunks(1000) {
        let expected = x.iter().map(|&x| half::f16::from_bits(x as u16).to_f32().to_bits());
        assert!(expected.eq(convert(F16ToF32, x)));
    }
    let ties = (0..=u32::MAX).step_by(4096).flat_map(|x| [x.wrapping_sub(1), x, x + 1]);
    for x in ties.collect::<Vec<_>>().chunks(1000) {
        let expected = x.iter().map(|&x| half::f16::from_f32(f32::from_bits(x)).to_bits() as u32);
        assert!(expected.eq(convert(F32ToF16, x)));
    }
}
