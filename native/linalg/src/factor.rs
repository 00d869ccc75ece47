//! Batches of factorisations and triangular solves. Each matrix runs on one thread, so its bits do
//! not depend on the thread count.

use rexla_hlo::Factorization;
use rexla_kernels::parallel::{self, Work};
use rexla_tensor::{ArrayShape, DType, OutOfMemory, memory};

/// faer's copies and scratch take up to this many times the size of a matrix and its results,
/// in double precision.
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
        let start = || {
            memory::reserve_for_library(
                bytes.saturating_mul(SCRATCH_FACTOR * 8usize.div_ceil(dtype.width())),
            )
        };

        let mut parts: Vec<_> =
            outputs.iter_mut().map(|out| out.chunks_exact_mut(out.len() / count)).collect();
        let mut next_results = || parts.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>();
        let tasks: Vec<_> =
            input.chunks_exact(input.len() / count).map(|x| (x, next_results())).collect();
        parallel::for_each_with(
            self.work(),
            tasks.into_iter(),
            start,
            |_room, (input, mut results)| {
                rexla_solvers::factor(self.kind, dtype, input, [rows, columns], &mut results)
            },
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
        let Batch { dtype, count, rows, columns } = self.batch;
        let tasks = a.chunks_exact(a.len() / count).zip(out.chunks_exact_mut(b.len() / count));
        parallel::for_each(self.work(), tasks, |(a, sides)| {
            rexla_solvers::solve_triangular(
                dtype,
                [self.lower, self.unit_diagonal],
                a,
                sides,
                [rows, columns],
            )
        });
    }
}
