//! Batches of factorisations and triangular solves. Threads share the matrices of a batch, and the
//! matmuls inside a large one. Neither changes a bit.

use crate::field::{Field, Real};
use crate::library::{LONGEST_CALL, call_aside, call_here};
use crate::triangular::{Rows, Triangle};
use crate::{cholesky, lu, orthogonal};
use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex64;
use rexla_hlo::Factorization;
use rexla_kernels::movement::copy_array;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::lock;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{ArrayShape, DType, Destination, OutOfMemory, memory};
use smallvec::SmallVec;
use std::sync::Mutex;

/// Copies and scratch take up to this many times the size of a matrix and its results, in double
/// precision.
const SCRATCH_FACTOR: usize = 6;
/// What a matrix costs beside its arithmetic: in a call into faer, and otherwise.
const WORK_PER_CALL: Work = 100_000;
const WORK_PER_MATRIX: Work = 3000;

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

    /// If each element takes `steps` multiply-adds.
    fn work(&self, steps: usize, per_matrix: Work) -> Work {
        let each = [self.rows, self.columns, self.dtype.width()]
            .into_iter()
            .fold(steps, Work::saturating_mul);
        each.saturating_add(per_matrix).saturating_mul(self.count)
    }

    /// Runs `each` on a matrix of the input and of every output, with a state for each thread.
    fn for_each<State>(
        &self,
        work: Work,
        input: &[u8],
        outputs: &mut [&mut [u8]],
        start: impl Fn() -> Result<State, OutOfMemory> + Sync,
        each: impl Fn(&mut State, &[u8], &mut [&mut [u8]]) -> Result<(), OutOfMemory> + Sync,
    ) -> Result<(), OutOfMemory> {
        let (together, bytes) =
            (parallel::items_per_task(work / self.count), input.len() / self.count);
        let sizes: SmallVec<[usize; 3]> =
            outputs.iter().map(|out| out.len() / self.count).collect();
        let mut parts: Vec<_> = outputs
            .iter_mut()
            .zip(&sizes)
            .map(|(out, size)| out.chunks_mut(together * size))
            .collect();
        let mut next_results =
            || parts.iter_mut().flat_map(Iterator::next).collect::<SmallVec<[_; 3]>>();
        let tasks: Vec<_> =
            input.chunks(together * bytes).map(|matrices| (matrices, next_results())).collect();
        let outcome = Mutex::new(Ok(()));
        parallel::for_each_with(
            work,
            tasks.into_iter(),
            start,
            |state, (matrices, mut results)| {
                for matrix in matrices.chunks_exact(bytes) {
                    let own = results
                        .iter_mut()
                        .zip(&sizes)
                        .flat_map(|(rest, &size)| rest.split_off_mut(..size));
                    if let error @ Err(_) =
                        each(state, matrix, &mut own.collect::<SmallVec<[_; 3]>>())
                    {
                        return *lock(&outcome) = error;
                    }
                }
            },
        )?;
        std::mem::replace(&mut *lock(&outcome), Ok(()))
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
        let (short, long) =
            (self.batch.rows.min(self.batch.columns), self.batch.rows.max(self.batch.columns));
        match self.kind {
            Factorization::Lu => self.batch.work(4 * short, WORK_PER_MATRIX),
            Factorization::Cholesky => self.batch.work(4 * short, WORK_PER_CALL),
            Factorization::Qr { .. }
            | Factorization::Reflections
            | Factorization::ReflectedIdentity => self.batch.work(4 * long, WORK_PER_CALL),
            _ => self.batch.work(100 * long, WORK_PER_CALL),
        }
    }

    pub fn run(&self, input: &[u8], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        let (kind, Batch { dtype, count, rows, columns }) = (self.kind, self.batch);
        let sizes = [rows, columns];
        match (kind, dtype) {
            (Factorization::Lu, DType::F32) => return self.lu::<f32>(input, outputs),
            (Factorization::Lu, DType::F64) => return self.lu::<f64>(input, outputs),
            (Factorization::Lu, _) => return self.lu::<Complex64>(input, outputs),
            _ => {}
        }
        // A library aborts when memory runs out, so each thread sees first that there is enough.
        let (is_real, is_cholesky) = (dtype == dtype.real(), kind == Factorization::Cholesky);
        let bytes = (input.len() + outputs.iter().map(|out| out.len()).sum::<usize>()) / count;
        let bytes = bytes.saturating_mul(SCRATCH_FACTOR * 8usize.div_ceil(dtype.width()));
        let is_long = self.work() / count > LONGEST_CALL;
        let may_call_here = !is_long && (is_cholesky || !is_real);
        let start = || memory::reserve_for_library(if may_call_here { bytes } else { 0 });
        let by_library = move |matrix: &[u8], results: &mut [&mut [u8]]| {
            match is_cholesky {
                true => rexla_solvers::cholesky(dtype, matrix, rows, results[0]),
                false => rexla_solvers::factor_complex(kind, matrix, sizes, results),
            }
            Ok(())
        };
        self.batch.for_each(self.work(), input, outputs, start, |_room, matrix, results| {
            let is_done = match dtype {
                DType::F32 => self.factor_real::<f32>(matrix, results)?,
                DType::F64 => self.factor_real::<f64>(matrix, results)?,
                _ => false,
            };
            match (is_done, is_long) {
                (true, _) => Ok(()),
                (false, false) => call_here(self.work() / count, || by_library(matrix, results)),
                (false, true) => call_aside(matrix, results, bytes, by_library),
            }
        })
    }

    /// Gives false for a Cholesky factor that needs more care.
    fn factor_real<T: Real>(
        &self,
        a: &[u8],
        results: &mut [&mut [u8]],
    ) -> Result<bool, OutOfMemory> {
        let (a, Batch { rows, columns, .. }) = (cast_slice::<_, T>(a), self.batch);
        match self.kind {
            Factorization::Cholesky => cholesky::factor(a, rows, cast_slice_mut(results[0])),
            kind => orthogonal::factor(kind, a, [rows, columns], results).map(|()| true),
        }
    }

    pub fn matrices(&self) -> usize {
        self.batch.count
    }

    fn lu<T: Field>(&self, input: &[u8], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        let sizes = [self.batch.rows, self.batch.columns];
        let start = || Workspace::take(lu::scratch_length(sizes) * size_of::<T>());
        self.batch.for_each(self.work(), input, outputs, start, |scratch, matrix, results| {
            let [packed, pivots, sources] = results else { unreachable!("LU has three results") };
            copy_array(matrix, &mut Destination::from(&mut **packed));
            let rows = [cast_slice_mut(pivots), cast_slice_mut(sources)];
            lu::factor::<T>(cast_slice_mut(packed), sizes, rows, cast_slice_mut(scratch))
        })
    }
}

#[derive(Debug)]
pub struct TriangularSolve {
    triangle: Triangle,
    /// The right-hand sides.
    batch: Batch,
}

impl TriangularSolve {
    pub fn new(lower: bool, unit_diagonal: bool, right_sides: &ArrayShape) -> Self {
        Self { triangle: Triangle { lower, unit_diagonal }, batch: Batch::new(right_sides) }
    }

    pub fn work(&self) -> Work {
        self.batch.work(2 * self.batch.rows, WORK_PER_MATRIX)
    }

    pub fn matrices(&self) -> usize {
        self.batch.count
    }

    pub fn run(&self, a: &[u8], b: &[u8], out: &mut [u8]) -> Result<(), OutOfMemory> {
        copy_array(b, &mut Destination::from(&mut *out));
        match self.batch.dtype {
            DType::F32 => self.solve::<f32>(a, out),
            DType::F64 => self.solve::<f64>(a, out),
            _ => self.solve::<Complex64>(a, out),
        }
    }

    fn solve<T: Field>(&self, a: &[u8], sides: &mut [u8]) -> Result<(), OutOfMemory> {
        let [square, rows] =
            [self.batch.rows, self.batch.columns].map(|length| Rows { length, stride: length });
        self.batch.for_each(
            self.work(),
            a,
            &mut [sides],
            || Ok(()),
            |(), a, sides| {
                self.triangle.solve::<T>(cast_slice(a), square, cast_slice_mut(sides[0]), rows)
            },
        )
    }
}
