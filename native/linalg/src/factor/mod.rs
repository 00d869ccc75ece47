//! Batches of factorisations and triangular solves, in f64 or c128. Each matrix runs on one
//! thread, in faer, so its bits do not depend on the thread count.

mod matrix;

use bytemuck::{cast_slice, cast_slice_mut};
use faer::{MatMut, MatRef};
use matrix::Element;
use num_complex::Complex64;
use rexla_hlo::Factorization;
use rexla_kernels::parallel::{self, Work};
use rexla_tensor::{ArrayShape, Buffer, DType, OutOfMemory};

/// faer's copies and scratch take up to this many times the size of a matrix and its results.
const SCRATCH_FACTOR: usize = 6;
/// What a call into faer costs beside its arithmetic.
const WORK_PER_MATRIX: Work = 100_000;

/// A batch of `rows × columns` matrices.
#[derive(Clone, Copy, Debug)]
struct Batch {
    dtype: DType,
    count: usize,
    rows: usize,
    columns: usize,
}

impl Batch {
    fn new(shape: &ArrayShape) -> Self {
        let [.., rows, columns] = *shape.dims else { panic!("expected matrices") };
        Self { dtype: shape.dtype, count: shape.count() / rows / columns, rows, columns }
    }

    fn work(&self, per_product: Work) -> Work {
        let factors = [self.rows, self.columns, self.rows.max(self.columns), self.dtype.width()];
        let each = factors.into_iter().fold(per_product, Work::saturating_mul);
        each.saturating_add(WORK_PER_MATRIX).saturating_mul(self.count)
    }
}

#[derive(Debug)]
pub struct Factor {
    kind: Factorization,
    batch: Batch,
}

impl Factor {
    pub fn new(kind: Factorization, operand: &ArrayShape) -> Self {
        Self { kind, batch: Batch::new(operand) }
    }

    pub fn work(&self) -> Work {
        self.batch.work(
            if matches!(self.kind, Factorization::Eigh { .. } | Factorization::Svd { .. }) {
                100
            } else {
                4
            },
        )
    }

    pub fn run(&self, input: &[u8], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        let Batch { dtype, count, rows, columns } = self.batch;
        let bytes = (input.len() + outputs.iter().map(|out| out.len()).sum::<usize>()) / count;
        // faer aborts when memory runs out, so each thread sees first that there is enough.
        let start = || Buffer::zeroed(bytes.saturating_mul(SCRATCH_FACTOR)).map(drop);

        let mut parts: Vec<_> =
            outputs.iter_mut().map(|out| out.chunks_exact_mut(out.len() / count)).collect();
        let mut next_results = || parts.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>();
        let tasks: Vec<_> =
            input.chunks_exact(input.len() / count).map(|x| (x, next_results())).collect();
        let factor =
            if dtype == DType::F64 { matrix::factor::<f64> } else { matrix::factor::<Complex64> };
        parallel::for_each_with(
            self.work(),
            tasks.into_iter(),
            start,
            |(), (input, mut results)| factor(self.kind, input, [rows, columns], &mut results),
        )
    }
}

#[derive(Debug)]
pub struct TriangularSolve {
    lower: bool,
    unit_diagonal: bool,
    /// The right-hand sides.
    batch: Batch,
}

impl TriangularSolve {
    pub fn new(lower: bool, unit_diagonal: bool, right_sides: &ArrayShape) -> Self {
        Self { lower, unit_diagonal, batch: Batch::new(right_sides) }
    }

    pub fn work(&self) -> Work {
        self.batch.work(2)
    }

    pub fn run(&self, a: &[u8], b: &[u8], out: &mut [u8]) {
        out.copy_from_slice(b);
        match self.batch.dtype {
            DType::F64 => self.solve::<f64>(cast_slice(a), cast_slice_mut(out)),
            _ => self.solve::<Complex64>(cast_slice(a), cast_slice_mut(out)),
        }
    }

    fn solve<T: Element>(&self, a: &[T], sides: &mut [T]) {
        let Batch { rows, columns, .. } = self.batch;
        let tasks = a.chunks_exact(rows * rows).zip(sides.chunks_exact_mut(rows * columns));
        parallel::for_each(self.work(), tasks, |(a, sides)| {
            let a = MatRef::from_row_major_slice(a, rows, rows);
            let sides = MatMut::from_row_major_slice_mut(sides, rows, columns);
            match (self.lower, self.unit_diagonal) {
                (true, false) => a.solve_lower_triangular_in_place(sides),
                (true, true) => a.solve_unit_lower_triangular_in_place(sides),
                (false, false) => a.solve_upper_triangular_in_place(sides),
                (false, true) => a.solve_unit_upper_triangular_in_place(sides),
            }
        });
    }
}
