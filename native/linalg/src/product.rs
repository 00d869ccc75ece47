//! Chooses a method for a batch of products, and shares its blocks among threads.

use crate::{blocked, dots, microkernel, plain};
use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayView2, s};
use rexla_kernels::match_type;
use rexla_kernels::number::Number;
use rexla_kernels::parallel::{self, Work};
use rexla_kernels::simd::Lane;
use rexla_kernels::tile::{Binding, Program};
use rexla_kernels::workspace::Workspace;
use rexla_tensor::{DType, Layout, OutOfMemory};

/// Up to this many rows, reading the right operand is most of the work, so it is not packed.
const FEW_ROWS: usize = 8;
/// The most rows in a block: enough that packing the right operand again costs little.
const BLOCK_ROWS: usize = 1024;

/// Takes finished rows of a block: the number of the first, their values, and the distance
/// from one row to the next among those.
pub(crate) type Emit<'a, T> = &'a mut dyn FnMut(usize, &[T], usize);

/// One way to multiply.
pub(crate) struct Method<T> {
    /// How many products one pass over a block adds up.
    pub depth: usize,
    /// The most columns in a block.
    pub columns: usize,
    /// The elements of workspace that a block of `[rows, inner, columns]` needs at `depth`.
    pub workspace: fn([usize; 3], usize) -> usize,
    pub multiply: Multiply<T>,
}

type Multiply<T> = fn(ArrayView2<T>, ArrayView2<T>, usize, &mut [T], Emit<T>);

/// `[batch.., m, k] × [batch.., k, n]`, with its epilogue. No size is zero.
#[derive(Debug)]
pub struct Product {
    dtype: DType,
    operands: [Matrices; 2],
    /// A column is computed as the row that is its transpose, which fills the vectors.
    is_swapped: bool,
    epilogue: Program,
}

impl Product {
    /// `epilogue` is fed the product. If it has rows, they are the product's.
    pub fn new(dtype: DType, lhs: &Layout, rhs: &Layout, epilogue: Program) -> Self {
        let (lhs, rhs) = (Matrices::new(lhs), Matrices::new(rhs));
        let is_swapped = rhs.columns() == 1;
        let operands = if is_swapped { [rhs.transposed(), lhs.transposed()] } else { [lhs, rhs] };
        Self { dtype, operands, is_swapped, epilogue }
    }

    pub fn work(&self) -> Work {
        let ([m, k, n], width) = (self.sizes(), self.dtype.width());
        let (batch, is_tuned) =
            (self.operands[0].batch.count(), matches!(self.dtype, DType::F32 | DType::F64));
        let per_byte = if is_tuned { m.div_ceil(16) + 1 } else { m };
        let factors = [batch, k, n.next_multiple_of(16), width, per_byte];
        factors.into_iter().fold(1, Work::saturating_mul).saturating_add(self.epilogue.work())
    }

    /// `inputs` and `outputs` are the epilogue's.
    pub fn run(
        &self,
        [lhs, rhs]: [&[u8]; 2],
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
    ) -> Result<(), OutOfMemory> {
        let data = if self.is_swapped { [rhs, lhs] } else { [lhs, rhs] };
        let epilogue = Binding::new(&self.epilogue, inputs, outputs);
        match_type!(self.dtype,
            T in floats => self.run_with(self.float_method::<T>(), data, &epilogue),
            T in integers => self.run_with(plain::method::<T>(), data, &epilogue),
            T in complex => self.run_with(plain::method::<T>(), data, &epilogue),
            _ => unreachable!("products are computed in native types"))
    }

    fn sizes(&self) -> [usize; 3] {
        let [lhs, rhs] = &self.operands;
        [lhs.matrix.dims[0], lhs.columns(), rhs.columns()]
    }

    fn float_method<T: Lane>(&self) -> Method<T> {
        let [m, k, _] = self.sizes();
        match *self.operands[1].matrix.strides {
            [1, _] if m <= FEW_ROWS && k >= 32 => dots::method(),
            [_, 1] if m <= FEW_ROWS => blocked::streaming(m),
            _ => blocked::packing(k),
        }
    }

    #[allow(unsafe_code)]
    fn run_with<T: Number>(
        &self,
        method: Method<T>,
        data: [&[u8]; 2],
        epilogue: &Binding,
    ) -> Result<(), OutOfMemory> {
        let ([m, k, n], work) = (self.sizes(), self.work());
        let [rows, columns] = self.block_size::<T>(method.columns, parallel::threads_for(work));
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let tasks = 0..self.operands[0].batch.count() * down * across;
        let bytes = (method.workspace)([rows, k, columns], method.depth) * size_of::<T>();
        let start = || Ok((epilogue.machine()?, Workspace::take(bytes)?));

        parallel::for_each_with(work, tasks, start, |(machine, workspace), task| {
            let (batch, top, left) =
                (task / across / down, task / across % down * rows, task % across * columns);
            let width = columns.min(n - left);
            let [lhs, rhs] = [0, 1].map(|side| self.operands[side].get::<T>(data[side], batch));
            let (lhs, rhs) =
                (lhs.slice(s![top..m.min(top + rows), ..]), rhs.slice(s![.., left..left + width]));

            (method.multiply)(
                lhs,
                rhs,
                method.depth,
                cast_slice_mut(workspace),
                &mut |row, values, stride| {
                    let first = (batch * m + top + row) * n + left;
                    // Whole rows without padding are one stretch of the result.
                    let (stride, length) = if stride == n && width == n {
                        (values.len(), values.len())
                    } else {
                        (stride, width)
                    };
                    for (index, values) in values.chunks(stride).enumerate() {
                        // SAFETY: blocks do not overlap, and each belongs to one task.
                        unsafe {
                            machine.run(first + index * n, length, cast_slice(&values[..length]))
                        };
                    }
                },
            );
        })
    }

    /// Blocks of about equal size, whose number suits the threads.
    fn block_size<T>(&self, most_columns: usize, threads: usize) -> [usize; 2] {
        let ([m, _, n], batch) = (self.sizes(), self.operands[0].batch.count());
        let panel = microkernel::panel_width::<T>();
        let is_uneven = |blocks: usize| blocks < 8 * threads && !blocks.is_multiple_of(threads);

        let mut columns = n;
        if !self.epilogue.has_rows() {
            let mut across = n.div_ceil(most_columns.max(panel));
            // Tall blocks are cheaper to cut by rows, which keeps the epilogue's stretches long.
            while m < 2 * n && is_uneven(batch * across) && across < n / panel {
                across += 1;
            }
            columns = n.div_ceil(across).next_multiple_of(panel).min(n);
        }
        let mut down = m.div_ceil(BLOCK_ROWS);
        while is_uneven(batch * n.div_ceil(columns) * down) && down < m / (2 * FEW_ROWS) {
            down += 1;
        }
        [m.div_ceil(down), columns]
    }
}

/// A batch of matrices in one buffer.
#[derive(Debug)]
struct Matrices {
    batch: Layout,
    matrix: Layout,
}

impl Matrices {
    fn new(layout: &Layout) -> Self {
        let rank = layout.dims.len();
        let mut matrix = layout.select_axes(rank - 2..rank);
        // An axis of one element is contiguous whatever its stride.
        for (stride, _) in
            matrix.strides.iter_mut().zip(&matrix.dims).filter(|(_, size)| **size == 1)
        {
            *stride = 1;
        }
        Self { batch: layout.select_axes(0..rank - 2), matrix }
    }

    fn columns(&self) -> usize {
        self.matrix.dims[1]
    }

    fn transposed(self) -> Self {
        Self { matrix: self.matrix.select_axes([1, 0]), ..self }
    }

    fn get<'a, T: Number>(&self, data: &'a [u8], index: usize) -> ArrayView2<'a, T> {
        let layout = Layout { offset: self.batch.offset_of(index), ..self.matrix.clone() };
        layout.view(cast_slice(data)).into_dimensionality().expect("a matrix has two axes")
    }
}
