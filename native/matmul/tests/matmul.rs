//! Every strategy and microkernel against sums of products in plain loops. Values are small
//! integers, so any order of summing gives the same bits.

use fastrand::Rng;
use ndarray::{Array2, ArrayView2};
use rexla_hlo::{Builder, DotAxes, Op};
use rexla_loops::{LoopKernel, Nest};
use rexla_matmul::{
    Matmul, Matrices, Operand, Source, Strided, multiplies_narrow_integers, multiply_into,
};
use rexla_scheduler::set_threads;
use rexla_tensor::DType::{self, *};
use rexla_tensor::{ArrayShape, Buffer, Class, Destination, Layout, Literal, Scalar, Shape};
use rexla_vector::Target;
use std::collections::BTreeSet;

/// `[batch, lines, inner]`, somewhere in an array.
struct Side {
    stored: Literal,
    layout: Layout,
    /// Real and imaginary parts.
    values: Vec<[i64; 2]>,
}

impl Side {
    fn new(rng: &mut Rng, dtype: DType, layout: Layout) -> Self {
        let count = (0..layout.count()).map(|at| layout.offset_of(at) + 1).max().unwrap();
        let (least, greatest) = match dtype.integer_range() {
            Some((least, greatest)) => (least.max(-1 << 15) as i64, greatest.min(1 << 15) as i64),
            None => (-4, 4),
        };
        let is_complex = dtype.class() == Class::Complex;
        let draw =
            |_| [rng.i64(least..=greatest), if is_complex { rng.i64(least..=greatest) } else { 0 }];
        let all: Vec<[i64; 2]> = (0..count).map(draw).collect();
        let stored = literal(dtype, &all);
        let values = (0..layout.count()).map(|at| all[layout.offset_of(at)]).collect();
        Self { stored, layout, values }
    }
}

fn literal(dtype: DType, values: &[[i64; 2]]) -> Literal {
    let scalar = |&[re, im]: &[i64; 2]| match Scalar::Int(re.into()) {
        real if dtype.class() == Class::Complex => {
            let mut number = real.to_complex();
            number.im = im as f64;
            Scalar::Complex(number)
        }
        real => real,
    };
    Literal::from_scalars(ArrayShape::new(dtype, &[values.len()]), values.iter().map(scalar))
        .unwrap()
}

/// Dense, transposed, with gaps, reversed, or with several strides in an axis.
fn random_layout(rng: &mut Rng, [batch, lines, inner]: [usize; 3]) -> Layout {
    let factor = |size: usize| (2..size).find(|&factor| size.is_multiple_of(factor)).unwrap_or(1);
    let (a, b) = (factor(lines), factor(inner));
    let dims = [batch, a, lines / a, b, inner / b];
    let order = match rng.u8(..8) {
        0..3 => [0, 1, 2, 3, 4],
        3..6 => [0, 3, 4, 1, 2],
        6 => [1, 0, 3, 2, 4],
        _ => [3, 1, 4, 0, 2],
    };
    let mut stored = order.map(|axis| dims[axis]);
    stored[4] += if rng.u8(..6) == 0 { 3 } else { 0 };
    let layout = Layout::dense(&stored)
        .select_axes((0..5).map(|axis| order.iter().position(|&own| own == axis).unwrap()));
    let layout = layout.window(&[], &dims);
    if rng.u8(..10) == 0 { layout.reverse(&[rng.usize(..5)]) } else { layout }
}

/// Gives the matmul's description. `result` is the operands' type, unless they are narrower.
fn check(sides: [&Side; 2], sizes: [usize; 4], result: DType) -> String {
    let ([batch, m, k, n], is_same) = (sizes, std::ptr::eq(sides[0], sides[1]));
    let mut body = Builder::new("body");
    let mut parameters =
        || [0, 1].map(|at| body.parameter(at, sides[at].stored.shape().clone().into()).unwrap());
    let parameters = parameters();
    let kernel = |body: &Builder, root, granule: Option<usize>| {
        let nest = Nest::new(&body.clone().build(root).unwrap());
        let nest = granule.into_iter().fold(nest, Nest::into_operand);
        LoopKernel::new(&nest, Target::of_host())
    };
    let is_narrow = multiplies_narrow_integers(sides.map(|side| side.stored.shape().dtype));
    let [left, right] = [(0, m), (1, n)].map(|(at, lines)| {
        let (stored, matrices) = (
            sides[at].stored.shape().dtype,
            Matrices::left(&sides[at].layout, [batch, lines, k]).unwrap(),
        );
        if stored == result || is_narrow {
            return Operand {
                dtype: stored,
                source: Source::Input(if is_same { 0 } else { at }),
                matrices,
            };
        }
        let widened = body.add(Op::Convert(result), &[parameters[at]]).unwrap();
        let source = Source::Computed(Box::new(kernel(&body, widened, Some(matrices.granule()))));
        Operand { dtype: result, source, matrices }
    });
    let factors = [[batch, m, k], [batch, k, n]].map(|dims| {
        let shape = Shape::array(result, &dims).as_array().unwrap().clone();
        body.add(Op::Iota { shape, axis: 0 }, &[]).unwrap()
    });
    let [lhs_batch, lhs_contracting, rhs_batch, rhs_contracting] =
        [0, 2, 0, 1].map(|axis| [axis][..].into());
    let dot = Op::Dot(Box::new(DotAxes { lhs_batch, lhs_contracting, rhs_batch, rhs_contracting }));
    let dot = body.add(dot, &factors).unwrap();
    let matmul = Matmul::new(left, right, kernel(&body, dot, None), false);

    let mut out = Buffer::zeroed(batch * m * n * result.width()).unwrap();
    matmul
        .run(&sides.map(|side| side.stored.bytes()), &mut [Destination::from(&mut out[..])], None)
        .unwrap();
    let element = |at: usize| {
        let (row, column) = (
            &sides[0].values[at / n * k..][..k],
            &sides[1].values[(at / n / m * n + at % n) * k..],
        );
        row.iter()
            .zip(column)
            .fold([0, 0], |[re, im], ([a, b], [c, d])| [re + a * c - b * d, im + a * d + b * c])
    };
    let expected = literal(result, &Vec::from_iter((0..batch * m * n).map(element)));
    let wrong =
        out.iter().zip(expected.bytes()).position(|(a, b)| a != b).map(|at| at / result.width());
    assert_eq!(wrong, None, "{matmul}\n{:?}\n{:?}", sides[0].layout, sides[1].layout);
    matmul.to_string()
}

/// Each size is as likely to be a few as a few hundred. The work stays within `most`.
fn random_sizes(rng: &mut Rng, most: usize) -> [usize; 4] {
    loop {
        let mut size = |bits: f64| (rng.f64() * bits).exp2() as usize;
        let sizes =
            [size(8.0).saturating_sub(100).max(1) % 7 + 1, size(10.0), size(13.0), size(12.0)];
        let sizes = if sizes[0] == 2 { [1, sizes[1], sizes[2], sizes[3]] } else { sizes };
        if sizes.iter().product::<usize>() + 20 * sizes[0] * sizes[2] * (sizes[1] + sizes[3])
            <= most
        {
            return sizes;
        }
    }
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    let given = std::env::var("REXLA_SEEDS").ok();
    let range = given.as_ref().and_then(|given| given.split_once(".."));
    range.map_or(0..count, |(first, end)| first.parse().unwrap()..end.parse().unwrap())
}

#[test]
fn random_shapes_layouts_and_types() {
    set_threads(3).unwrap();
    let plain = [F32, F32, F32, F64, C64, C128, S32, U64].map(|dtype| ([dtype; 2], dtype));
    let narrow =
        [[S8, S8], [S8, U8], [U8, S8], [U8, U8], [S16, S8], [U8, S16]].map(|types| (types, S32));
    let widened = [[F32, BF16], [F16, F32], [BF16, S8]].map(|types| (types, F32));
    for seed in seeds(1200) {
        let mut rng = Rng::with_seed(seed);
        let (types, result) = *rng
            .choice([&plain[..], &narrow, &widened].concat().iter().collect::<Vec<_>>())
            .unwrap();
        let sizes @ [batch, m, k, n] = random_sizes(&mut rng, 6_000_000);
        let [left, right] = [(types[0], m), (types[1], n)].map(|(dtype, lines)| {
            let layout = random_layout(&mut rng, [batch, lines, k]);
            let is_readable =
                Matrices::left(&layout, [batch, lines, k]).unwrap().longest_stretch() >= 32;
            let is_kept = is_readable || multiplies_narrow_integers(types) && types.contains(&S16);
            Side::new(
                &mut rng,
                if is_kept || multiplies_narrow_integers(types) { dtype } else { result },
                layout,
            )
        });
        check([&left, &right], sizes, result);
    }
}

#[test]
fn large_shapes_reach_every_strategy() {
    set_threads(3).unwrap();
    let (mut rng, mut seen) = (Rng::with_seed(1), BTreeSet::new());
    let shapes = [
        [1, 700, 1403],
        [3, 1500, 300],
        [20, 900, 1100],
        [130, 1700, 200],
        [1700, 40, 70],
        [30, 9000, 31],
        [900, 300, 3],
    ];
    for ([m, k, n], dtype) in
        shapes.into_iter().flat_map(|sizes| [F32, F64].map(|dtype| (sizes, dtype)))
    {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            let [left, right] =
                [(m, transposed[0]), (n, transposed[1])].map(|(lines, is_transposed)| {
                    let layout = if is_transposed {
                        Layout::dense(&[k, lines]).select_axes([1, 0])
                    } else {
                        Layout::dense(&[lines, k])
                    };
                    Side::new(&mut rng, dtype, layout)
                });
            let description = check([&left, &right], [1, m, k, n], dtype);
            let words = ["packed;", "in place", "streamed", "dot products", "left packed", "parts"];
            seen.extend(words.into_iter().filter(|word| description.contains(word)));
        }
    }
    assert_eq!(seen.len(), 6, "{seen:?}");
}

#[test]
fn large_shapes_of_a_few_rows_are_streamed() {
    set_threads(3).unwrap();
    let (mut rng, [m, k, n]) = (Rng::with_seed(3), [3, 1501, 1403]);
    let left = Side::new(&mut rng, F64, Layout::dense(&[m, k]));
    let right = Side::new(&mut rng, F64, Layout::dense(&[k, n]).select_axes([1, 0]));
    assert!(check([&left, &right], [1, m, k, n], F64).contains("streamed"));
}

#[test]
fn a_matrix_times_its_transpose_is_mirrored() {
    set_threads(3).unwrap();
    let mut rng = Rng::with_seed(2);
    for (lines, k, dtype) in [(100, 7000, F32), (413, 100, F64), (130, 200, C64), (250, 130, S32)] {
        for layout in [Layout::dense(&[lines, k]), Layout::dense(&[k, lines]).select_axes([1, 0])] {
            let side = Side::new(&mut rng, dtype, layout);
            assert!(check([&side, &side], [1, lines, k, lines], dtype).contains("symmetric"));
        }
    }
}

#[test]
fn an_update_of_slices_reaches_each_element_once_however_threads_share_it() {
    // Tall and wide ones, in one pass and in several, are cut into bands of rows and blocks of columns.
    for [m, k, n] in [[700, 32, 4300], [520, 1100, 650], [1100, 8, 300], [40, 3000, 40]] {
        let [left, right] =
            [m * k, k * n].map(|count| Vec::from_iter((0..count as u32).map(|at| at % 251)));
        let views = [(&left, (m, k)), (&right, (k, n))]
            .map(|(data, dims)| ArrayView2::from_shape(dims, data).unwrap());
        let expected = views[0].dot(&views[1]) + 1;
        for threads in [1, 2, 4] {
            set_threads(threads).unwrap();
            let operands =
                [(&left, k), (&right, n)].map(|(data, row)| Strided { data, strides: [row, 1] });
            let mut out = Array2::ones((m, n));
            multiply_into(U32, operands, k, out.view_mut(), |before, sum| before + sum).unwrap();
            assert!(out == expected, "{m} by {k} by {n}, on {threads} threads");
        }
    }
}
