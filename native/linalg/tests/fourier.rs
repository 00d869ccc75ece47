//! Transforms equal their definition, for few rows and many, and lengths with every kind of factor.

use fastrand::Rng;
use num_complex::Complex64;
use rexla_linalg::Fourier;
use rexla_scheduler::set_threads;
use rexla_tensor::{ArrayShape, DType, Literal, Scalar};
use std::f64::consts::TAU;

fn transform(
    rows: &[Vec<Complex64>],
    types: [DType; 2],
    length: usize,
    inverse: bool,
) -> Vec<Complex64> {
    let scalar = |&x: &Complex64| {
        if types[0] == types[0].real() { Scalar::Float(x.re) } else { Scalar::Complex(x) }
    };
    let shape = ArrayShape::new(types[0], &[rows.len(), rows[0].len()]);
    let input = Literal::from_scalars(shape, rows.iter().flatten().map(scalar)).unwrap();
    let result = ArrayShape::new(types[1], &[rows.len(), length]);
    let [one, three] = [1, 3].map(|threads| {
        set_threads(threads).unwrap();
        let fourier = Fourier::new(input.shape(), &result, inverse);
        Literal::new(result.clone(), |out| fourier.run(input.bytes(), out).unwrap()).unwrap()
    });
    assert!(one == three, "threads changed the bits");
    one.scalars().map(Scalar::to_complex).collect()
}

fn by_definition(row: &[Complex64]) -> Vec<Complex64> {
    let n = row.len();
    let roots = Vec::from_iter((0..n).map(|k| Complex64::cis(-TAU * k as f64 / n as f64)));
    (0..n).map(|k| (0..n).map(|j| row[j] * roots[j * k % n]).sum()).collect()
}

#[track_caller]
fn assert_near(got: &[Complex64], expected: &[Vec<Complex64>], dtype: DType) {
    let greatest = expected.iter().flatten().map(|x| x.norm()).fold(0.0, f64::max);
    let tolerance = 30.0 * 0.5f64.powi(dtype.real().precision() as i32) * greatest;
    let is_near = got.iter().zip(expected.concat()).all(|(a, b)| (a - b).norm() <= tolerance);
    assert!(is_near, "{} rows of {} in {dtype}", expected.len(), expected[0].len());
}

#[test]
fn forward_and_back_complex_and_real() {
    let mut rng = Rng::with_seed(1);
    let lengths = (1..=36).chain([53, 75, 128, 157, 163, 169, 314, 406, 512, 540, 578]);
    for (n, count) in lengths.flat_map(|n| [(n, 3), (n, 8), (n, 37)]) {
        for is_real in [false, true] {
            let mut part = || f64::from(rng.f32() - 0.5);
            let mut number = |_| Complex64::new(part(), if is_real { 0.0 } else { part() });
            let rows = Vec::from_iter((0..count).map(|_| Vec::from_iter((0..n).map(&mut number))));
            let kept = if is_real { n / 2 + 1 } else { n };
            let spectra =
                Vec::from_iter(rows.iter().map(|row| by_definition(row)[..kept].to_vec()));
            for complex in [DType::C64, DType::C128] {
                let own = if is_real { complex.real() } else { complex };
                assert_near(&transform(&rows, [own, complex], kept, false), &spectra, complex);
                assert_near(&transform(&spectra, [complex, own], n, true), &rows, complex);
            }
        }
    }
}

#[test]
fn a_nan_stays_in_its_row() {
    let mut rows = vec![vec![Complex64::ONE; 26]; 20];
    rows[17][3].re = f64::NAN;
    let spectra = transform(&rows, [DType::F32, DType::C64], 14, false);
    for (number, spectrum) in spectra.chunks(14).enumerate() {
        assert_eq!(spectrum.iter().any(|x| x.is_nan()), number == 17);
    }
}
