//! Factors multiply back to their matrix, at sizes on either side of each block and threshold.

use bytemuck::cast_slice_mut;
use fastrand::Rng;
use ndarray::{Array1, Array2, s};
use rexla_hlo::{Builder, Factorization, Op};
use rexla_linalg::{Factor, TriangularSolve};
use rexla_scheduler::set_threads;
use rexla_tensor::{ArrayShape, Buffer, DType, Literal, Scalar};

type Matrix = Array2<f64>;

const SIZES: [[usize; 2]; 14] = [
    [1, 1],
    [3, 3],
    [9, 5],
    [33, 33],
    [64, 65],
    [131, 131],
    [700, 9],
    [9, 700],
    [300, 70],
    [70, 300],
    [1500, 40],
    [200, 200],
    [33_001, 6],
    [6, 33_001],
];

/// Its elements are exact in f32.
fn random([m, n]: [usize; 2]) -> Matrix {
    let mut rng = Rng::with_seed((m * n) as u64);
    Matrix::from_shape_simple_fn((m, n), || f64::from(rng.f32() - 0.5))
}

fn stored(a: &Matrix, dtype: DType) -> Literal {
    Literal::from_scalars(ArrayShape::new(dtype, a.shape()), a.iter().map(|&x| Scalar::Float(x)))
        .unwrap()
}

/// A vector comes as one row.
fn read(shape: &ArrayShape, bytes: &[u8]) -> Matrix {
    let literal = Literal::new(shape.clone(), |out| out.copy_from_slice(bytes)).unwrap();
    let (values, columns) =
        (Array1::from_iter(literal.scalars().map(Scalar::to_f64)), shape.dims[shape.rank() - 1]);
    values.into_shape_with_order((shape.count() / columns, columns)).unwrap()
}

fn factors<const N: usize>(kind: Factorization, a: &Matrix, dtype: DType) -> [Matrix; N] {
    let (input, mut builder) = (stored(a, dtype), Builder::new("shapes"));
    let parameter = builder.parameter(0, input.shape().clone().into()).unwrap();
    let shape = builder.infer(&Op::Factor(kind), &[parameter], &[]).unwrap();
    let [one, three] = [1, 3].map(|threads| {
        set_threads(threads).unwrap();
        let mut outputs: Vec<_> =
            shape.leaves().iter().map(|leaf| Buffer::zeroed(leaf.bytes()).unwrap()).collect();
        Factor::new(kind, input.shape())
            .run(input.bytes(), &mut Vec::from_iter(outputs.iter_mut().map(|out| &mut out[..])))
            .unwrap();
        Vec::from_iter(shape.leaves().iter().zip(outputs).map(|(leaf, out)| read(leaf, &out)))
    });
    assert!(one == three, "threads changed the bits of {kind:?}");
    one.try_into().unwrap()
}

#[track_caller]
fn assert_near(got: &Matrix, expected: &Matrix, dtype: DType) {
    let greatest =
        |x: &Matrix| x.iter().fold(0.0, |most, x| if x.abs() <= most { most } else { x.abs() });
    let tolerance = 200.0 * 0.5f64.powi(dtype.precision() as i32) * greatest(expected);
    let error = greatest(&(got - expected));
    assert!(error <= tolerance, "{dtype}{:?} is off by {error:e}", got.shape());
}

/// Errors follow the greatest value, which can be far above every element.
#[track_caller]
fn assert_rebuilt(got: Matrix, a: &Matrix, values: &Matrix, dtype: DType) {
    let offset = values.fold(1.0, |most, value| f64::max(most, value.abs() / 10.0));
    assert_near(&(got + offset), &(a + offset), dtype);
}

fn triangle(a: &Matrix, lower: bool, unit_diagonal: bool) -> Matrix {
    let element = |(i, j)| {
        if i == j && unit_diagonal {
            1.0
        } else if i == j || lower == (i > j) {
            a[[i, j]]
        } else {
            0.0
        }
    };
    Matrix::from_shape_fn(a.dim(), element)
}

fn cases() -> impl Iterator<Item = (Matrix, DType)> {
    SIZES.into_iter().flat_map(|sizes| [DType::F32, DType::F64].map(|dtype| (random(sizes), dtype)))
}

#[test]
fn lu() {
    for (a, dtype) in cases().chain([(random([800, 140]), DType::F64)]) {
        let ([packed, _, sources], steps) =
            (factors(Factorization::Lu, &a, dtype), a.nrows().min(a.ncols()));
        let lower = triangle(&packed.slice(s![.., ..steps]).to_owned(), true, true);
        let upper = triangle(&packed.slice(s![..steps, ..]).to_owned(), false, false);
        assert!(lower.iter().all(|x| x.abs() <= 1.0));
        let rows = Vec::from_iter(sources.iter().map(|&row| row as usize));
        assert_near(&(lower.dot(&upper) + 1.0), &(a.select(ndarray::Axis(0), &rows) + 1.0), dtype);
    }
}

#[test]
fn qr_and_its_two_halves() {
    for (a, dtype) in cases() {
        for complete in [false, a.nrows() < 400] {
            let [q, r] = factors(Factorization::Qr { complete }, &a, dtype);
            assert_eq!(r, triangle(&r, false, false));
            assert_near(&q.dot(&r), &a, dtype);
            assert_near(&q.t().dot(&q), &Matrix::eye(q.ncols()), dtype);
        }
        let ([packed, scales], steps) =
            (factors(Factorization::Reflections, &a, dtype), a.nrows().min(a.ncols()));
        let mut vectors = packed.slice(s![.., ..steps]).to_owned();
        vectors.diag_mut().assign(&scales.row(0));
        let [q] = factors(Factorization::ReflectedIdentity, &vectors, dtype);
        assert_near(
            &q.dot(&triangle(&packed.slice(s![..steps, ..]).to_owned(), false, false)),
            &a,
            dtype,
        );
    }
}

#[test]
fn a_column_close_to_another_keeps_what_sets_it_apart() {
    let mut a = random([6000, 10]);
    let close = (&a.column(0) + &a.column(1) / 256.0).mapv(|x| f64::from(x as f32));
    a.column_mut(1).assign(&close);
    let [q, r] = factors(Factorization::Qr { complete: false }, &a, DType::F32);
    assert_near(&q.dot(&r), &a, DType::F32);
}

#[test]
fn singular_values_with_and_without_vectors() {
    for (a, dtype) in cases().chain(awkward_cases()) {
        let steps = a.nrows().min(a.ncols());
        for full in [false, a.nrows().max(a.ncols()) < 400] {
            let [u, values, v_transposed] = factors(Factorization::Svd { full }, &a, dtype);
            let rebuilt =
                (&u.slice(s![.., ..steps]) * &values).dot(&v_transposed.slice(s![..steps, ..]));
            assert_rebuilt(rebuilt, &a, &values, dtype);
            assert_near(&u.t().dot(&u), &Matrix::eye(u.ncols()), dtype);
            assert_near(
                &v_transposed.dot(&v_transposed.t()),
                &Matrix::eye(v_transposed.nrows()),
                dtype,
            );
            assert_near(&factors::<1>(Factorization::SingularValues, &a, dtype)[0], &values, dtype);
        }
    }
}

/// Of low rank, graded, with repeated and clustered values, and with zeros on the diagonal.
fn awkward(n: usize) -> [Matrix; 12] {
    let (x, thin) = (random([n, n]), random([n, 2]));
    let by_place = |element: &dyn Fn(usize, usize) -> f64| {
        Matrix::from_shape_fn((n, n), |(i, j)| element(i, j))
    };
    [
        thin.dot(&thin.t()),
        by_place(&|i, j| x[[i, j]] * 0.1f64.powi((i + j) as i32)),
        by_place(&|i, j| x[[i, j]] * 0.1f64.powi((2 * n - 2 - i - j) as i32)),
        by_place(&|_, _| 1.0),
        by_place(&|_, _| 0.0),
        by_place(&|i, j| f64::from(i == j + 1)),
        by_place(&|i, j| f64::from(j == i + 1 || i == j && i % 3 > 0)),
        by_place(&|i, j| if i == j { (i % 5) as f64 - 2.0 } else { 0.0 }),
        by_place(&|i, j| f64::from(i == j) + 1e-9 * x[[i, j]]),
        by_place(&|i, j| 2.0 * f64::from(i == j) - f64::from(i.abs_diff(j) == 1)),
        // Wilkinson's matrix, whose values come in close pairs, and copies of it glued together.
        by_place(&|i, j| {
            if i == j { i.abs_diff(n / 2) as f64 } else { f64::from(i.abs_diff(j) == 1) }
        }),
        by_place(&|i, j| match i.abs_diff(j) {
            0 => (i % 11).abs_diff(5) as f64,
            1 if i.max(j) % 11 == 0 => 1e-8,
            distance => f64::from(distance == 1),
        }),
    ]
}

fn awkward_cases() -> impl Iterator<Item = (Matrix, DType)> {
    let matrices = [2, 3, 10, 20, 21, 42, 70, 150].into_iter().flat_map(awkward);
    matrices.flat_map(|a| [(a.mapv(|x| f64::from(x as f32)), DType::F32), (a, DType::F64)])
}

#[test]
fn eigenvalues_with_and_without_vectors() {
    for (given, dtype) in cases().filter(|(a, _)| a.is_square()).chain(awkward_cases()) {
        let a = Matrix::from_shape_fn(given.dim(), |(i, j)| given[[i.max(j), i.min(j)]]);
        let [values, vectors] = factors(Factorization::Eigh { rising: true }, &given, dtype);
        assert!(values.iter().is_sorted());
        assert_rebuilt((&vectors * &values).dot(&vectors.t()), &a, &values, dtype);
        assert_near(&vectors.t().dot(&vectors), &Matrix::eye(vectors.ncols()), dtype);
        assert_eq!(factors(Factorization::Eigenvalues { rising: true }, &given, dtype), [values]);
    }
}

#[test]
fn triangular_systems() {
    for [n, columns] in SIZES.into_iter().filter(|[n, _]| *n <= 300).chain([
        [100, 1],
        [100, 2],
        [8, 8],
        [192, 17],
        [193, 8],
    ]) {
        let (a, sides) = (random([n, n]) / n as f64 + Matrix::eye(n) * 2.0, random([n, columns]));
        for [lower, unit_diagonal] in [[false, false], [false, true], [true, false], [true, true]] {
            let ([matrix, b], mut x) =
                ([&a, &sides].map(|x| stored(x, DType::F64)), Matrix::zeros(sides.dim()));
            let out = cast_slice_mut(x.as_slice_mut().unwrap());
            TriangularSolve::new(lower, unit_diagonal, b.shape())
                .run(matrix.bytes(), b.bytes(), out)
                .unwrap();
            assert_near(&triangle(&a, lower, unit_diagonal).dot(&x), &sides, DType::F64);
        }
    }
}

#[test]
fn cholesky_in_one_block_and_in_several() {
    for (n, dtype) in [1, 3, 17, 64, 65, 100, 300, 520]
        .into_iter()
        .flat_map(|n| [(n, DType::F32), (n, DType::F64)])
    {
        let x = random([n, 20]);
        let a = x.dot(&x.t()) + Matrix::eye(n);
        let [lower] = factors(Factorization::Cholesky, &triangle(&a, true, false), dtype);
        assert_eq!(lower, triangle(&lower, true, false));
        assert_near(&lower.dot(&lower.t()), &a, dtype);

        let mut indefinite = a;
        indefinite[[n - 1, n - 1]] = -1.0;
        let (input, mut out) =
            (stored(&indefinite, dtype), Buffer::zeroed(n * n * dtype.width()).unwrap());
        Factor::new(Factorization::Cholesky, input.shape())
            .run(input.bytes(), &mut [&mut out])
            .unwrap();
        assert!(read(input.shape(), &out).iter().all(|x| x.is_nan()));
    }
}
