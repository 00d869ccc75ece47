//! Chooses a method for a batch of products, and shares its blocks among threads.

use crate::left::Left;
use crate::{blocked, dots, microkernel, plain};
use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayView2, s};
use rexla_kernels::match_type;
use rexla_kernels::movement::Strided;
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

type Multiply<T> = fn(Left<T>, ArrayView2<T>, usize, &mut [T], Emit<T>);

/// `[batch.., m, k] × [batch.., k, n]`, with its epilogue. No size is zero.
#[derive(Debug)]
pub struct Product {
    dtype: DType,
    batch: usize,
    sizes: [usize; 3],
    lhs: Operand,
    rhs: Matrices,
    /// A column is computed as the row that is its transpose, which fills the vectors.
    is_swapped: bool,
    epilogue: Program,
}

impl Product {
    /// `lhs` has the left operand's elements in order, under any axes. `epilogue` is fed the
    /// product; if it has rows, they are the product's.
    pub fn new(dtype: DType, lhs: &Layout, rhs: &Layout, epilogue: Program) -> Self {
        let [ref batch_dims @ .., k, n] = *rhs.dims else { panic!("expected matrices") };
        let batch = batch_dims.iter().product();
        let m = lhs.count() / batch / k;
        let (left, right) = (lhs.reshape(&[batch_dims, &[m, k]].concat()), Matrices::new(rhs));
        let is_swapped = n == 1 && left.is_some();
        let (sizes, lhs, rhs) = match left.as_ref().map(Matrices::new) {
            Some(left) if is_swapped => {
                ([1, k, m], Operand::Matrices(right.transposed()), left.transposed())
            }
            Some(left) => ([m, k, n], Operand::Matrices(left), right),
            None => ([m, k, n], Operand::Gathered(lhs.collapsed()), right),
        };
        Self { dtype, batch, sizes, lhs, rhs, is_swapped, epilogue }
    }

    pub fn work(&self) -> Work {
        let ([m, k, n], width) = (self.sizes, self.dtype.width());
        let (batch, is_tuned) = (self.batch, matches!(self.dtype, DType::F32 | DType::F64));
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

    fn float_method<T: Lane>(&self) -> Method<T> {
        let [m, k, _] = self.sizes;
        match *self.rhs.matrix.strides {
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
        let ([m, k, n], work) = (self.sizes, self.work());
        let [rows, columns] = self.block_size::<T>(method.columns, parallel::threads_for(work));
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let tasks = 0..self.batch * down * across;
        let bytes = (method.workspace)([rows, k, columns], method.depth) * size_of::<T>();
        let (Operand::Gathered(layout) | Operand::Matrices(Matrices { matrix: layout, .. })) =
            &self.lhs;
        let source = Strided::new(data[0], layout, size_of::<T>());
        let start = || Ok((epilogue.machine()?, Workspace::take(bytes)?));

        parallel::for_each_with(work, tasks, start, |(machine, workspace), task| {
            let (batch, top, left) =
                (task / across / down, task / across % down * rows, task % across * columns);
            let width = columns.min(n - left);
            let (bottom, rhs) = (m.min(top + rows), self.rhs.get::<T>(data[1], batch));
            let lhs = match &self.lhs {
                Operand::Matrices(lhs) => {
                    Left::Matrix(lhs.get(data[0], batch).slice_move(s![top..bottom, ..]))
                }
                Operand::Gathered(_) => Left::Gathered {
                    source: &source,
                    first: (batch * m + top) * k,
                    dim: (bottom - top, k),
                },
            };
            let rhs = rhs.slice(s![.., left..left + width]);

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
        let ([m, _, n], batch) = (self.sizes, self.batch);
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

#[derive(Debug)]
enum Operand {
    Matrices(Matrices),
    Gathered(Layout),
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

    fn transposed(self) -> Self {
        Self { matrix: self.matrix.select_axes([1, 0]), ..self }
    }

    fn get<'a, T: Number>(&self, data: &'a [u8], index: usize) -> ArrayView2<'a, T> {
        let layout = Layout { offset: self.batch.offset_of(index), ..self.matrix.clone() };
        layout.view(cast_slice(data)).into_dimensionality().expect("a matrix has two axes")
    }
}
