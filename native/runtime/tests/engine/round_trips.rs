//! Printing and then parsing changes nothing, in any format; and what an export spells out for
//! others gives what Rexla's own kernels do.

use crate::harness::{Case, compare, run, same_bits};
use crate::random_graphs::{generate, seeds};
use fastrand::Rng;
use rexla_compose::{Value, compose};
use rexla_formats::{Module, Source, export};
use rexla_hlo::{BinaryOp, Computation, Factorization, Id, Op, UnaryOp};
use rexla_runtime::Executable;
use rexla_tensor::{ArrayShape, Class, DType, Scalar};
use std::sync::Arc;

type Printer = fn(&Module) -> Vec<u8>;

const PRINTERS: [Printer; 3] =
    [|module| module.to_text().into(), Module::to_bytecode, |module| module.to_hlo().into()];

fn parse(bytes: &[u8]) -> Computation {
    let parsed = Source::read(bytes).and_then(|source| source.computation(None));
    parsed.unwrap_or_else(|error| panic!("{error}\n{}", String::from_utf8_lossy(bytes)))
}

/// As another compiler sees it, which does not know Rexla's composites.
fn decomposed(graph: &Computation) -> Computation {
    parse(export(graph).unwrap().to_text().replace("\"rexla.", "\"other.").as_bytes())
}

#[test]
fn print_then_parse_is_the_identity() {
    for seed in seeds().step_by(2) {
        let (generator, results) = generate(seed);
        let (graph, arguments) = generator.case.finish(&results);
        let (module, context) = (export(&graph).unwrap(), format!("seed {seed}"));
        let parsed = PRINTERS.map(|print| {
            let (printed, parsed) = (print(&module), parse(&print(&module)));
            let again = print(&export(&parsed).unwrap());
            let show = |bytes| String::from_utf8_lossy(bytes).into_owned();
            assert!(again == printed, "{context}:\n{}\nbecame\n{}", show(&printed), show(&again));
            parsed
        });
        match seed / 2 % 4 {
            3 => compare(&decomposed(&graph), &graph, &arguments, &context, same_bits),
            format => compare(&parsed[format as usize], &graph, &arguments, &context, same_bits),
        }
    }
}

/// Asserts that the results, spelled out, are within `tolerance` of their size or of `floor`.
fn assert_alike(case: Case, results: &[Id], [tolerance, floor]: [f64; 2], context: &str) {
    let (graph, arguments) = case.finish(results);
    let [native, plain] = [&graph, &decomposed(&graph)]
        .map(|graph| run(&Arc::new(Executable::compile(graph).unwrap()), &arguments).0);
    for (result, (native, plain)) in native.iter().zip(&plain).enumerate() {
        for (index, (a, b)) in native.scalars().zip(plain.scalars()).enumerate() {
            let is_near = (a.to_complex() - b.to_complex()).norm()
                <= tolerance * a.to_complex().norm().max(floor);
            assert!(
                same_bits(a, b) || is_near,
                "{context}: element {index} of result {result} is {b}, not {a}"
            );
        }
    }
}

fn complex(rng: &mut Rng) -> Scalar {
    let mut part = || Scalar::Float(rng.f64() * 4.0 - 2.0);
    rexla_reference::binary(BinaryOp::Complex, DType::F64, part(), part())
}

#[test]
fn decomposed_functions_keep_their_accuracy() {
    let sizes = (-300..300).map(|step| 1.07f64.powi(step)).chain([
        0.0,
        1e-300,
        1.0 - 1e-7,
        1.0 - 1e-15,
        710.0,
        1e200,
        f64::INFINITY,
        f64::NAN,
    ]);
    let reals: Vec<Scalar> = sizes.flat_map(|x| [Scalar::Float(x), Scalar::Float(-x)]).collect();
    for (dtype, tolerance) in [(DType::F32, 3e-7), (DType::F64, 1e-13), (DType::C128, 1e-13)] {
        for &op in UnaryOp::ALL.iter().filter(|op| op.result_type(dtype).is_some()) {
            let (mut case, mut rng) = (Case::new(), Rng::with_seed(1));
            let values = reals
                .iter()
                .map(|&x| if dtype.class() == Class::Complex { complex(&mut rng) } else { x });
            let x = case.argument(ArrayShape::new(dtype, &[reals.len()]), values);
            let result = case.add(Op::Unary(op), &[x]);
            assert_alike(case, &[result], [tolerance, 1e-290], &format!("{op:?} of {dtype}"));
        }
    }
}

#[test]
fn decomposed_factorisations_agree_with_the_kernels() {
    use Factorization::*;
    let kinds = [
        Lu,
        Qr { complete: true },
        Qr { complete: false },
        Eigh { rising: true },
        Eigh { rising: false },
        Svd { full: true },
        Svd { full: false },
        Eigenvalues { rising: false },
        SingularValues,
        Reflections,
        ReflectedIdentity,
    ];
    for (dtype, kind) in
        [DType::F64, DType::C128].into_iter().flat_map(|dtype| kinds.map(|kind| (dtype, kind)))
    {
        for [m, n] in [[1, 1], [4, 4], [7, 7], [5, 3], [2, 6], [17, 3], [3, 18]]
            .into_iter()
            .filter(|[m, n]| m == n || !matches!(kind, Eigh { .. } | Eigenvalues { .. }))
            .filter(|_| dtype == DType::F64 || !matches!(kind, Reflections | ReflectedIdentity))
        {
            let (mut case, mut rng) = (Case::new(), Rng::with_seed(m as u64));
            let a = case.argument(
                ArrayShape::new(dtype, &[2, m, n]),
                std::iter::repeat_with(|| complex(&mut rng)),
            );
            let result = compose(&mut case.builder, "factors", &[a], |draft, a| {
                // Sums over the middle axis of `[batch, rows, middle, columns]`.
                let product = |a, b| {
                    (Value::with_axis(a, 3) * Value::with_axis(b, 1)).reduce(BinaryOp::Add, &[2])
                };
                let [row, column] = a[0].grid();
                let factors = a[0]
                    .unless(row.equal(column), a[0].real().convert(dtype))
                    .apply(Op::Factor(kind))
                    .elements();
                let scaled =
                    |vectors, values: usize| vectors * factors[values].with_axis(1).convert(dtype);
                draft.tuple(&match (kind, &*factors) {
                    (Eigh { .. }, &[values, vectors]) => {
                        vec![values, product(scaled(vectors, 0), vectors.adjoint())]
                    }
                    (Svd { .. }, &[u, values, vt]) => {
                        let rebuilt = product(
                            scaled(u.slice_along(2, 0, m.min(n)), 1),
                            vt.slice_along(1, 0, m.min(n)),
                        );
                        vec![values, rebuilt, product(u.adjoint(), u), product(vt, vt.adjoint())]
                    }
                    _ => factors.clone(),
                })
            });
            assert_alike(
                case,
                &[result.unwrap()],
                [1e-12, 1.0],
                &format!("{kind:?} of {dtype}[{m},{n}]"),
            );
        }
    }
}
