//! Chooses a method for a batch of products, and shares its blocks among threads.
#![allow(unsafe_code)]

use crate::left::{Left, ranges, within};
use crate::matrices::{Matrices, Operand};
use crate::method::{Method, Rows};
use crate::microkernel::{Panels, ROWS, Totals};
use crate::{blocked, dots, microkernel, plain, streamed};
use bytemuck::cast_slice_mut;
use ndarray::ArrayView2;
use rexla_kernels::match_type;
use rexla_kernels::movement::Strided;
use rexla_kernels::number::Number;
use rexla_kernels::parallel::{self, Work};
use rexla_kernels::simd::Lane;
use rexla_kernels::workspace::{self, Workspace};
use rexla_loops::{Bound, LoopKernel};
use rexla_tensor::{DType, Destination, Layout, OutOfMemory};
use std::ops::Range;

/// Up to this many rows, reading the right operand is most of the work, so it is not packed.
const FEW_ROWS: usize = 8;
/// The most rows in a block: enough that packing the right operand again costs little.
const BLOCK_ROWS: usize = 1024;

/// A product of few rows is cut along its inner axis into parts of about this much of the right
/// operand, so that each thread reads whole rows.
const PART_BYTES: usize = 512 << 10;
const MOST_PARTS: usize = 16;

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
    /// One call of the microkernel does it all, as in each turn of a small recurrent cell.
    is_direct: bool,
    epilogue: LoopKernel,
}

impl Product {
    /// `lhs` has the left operand's elements in order, under any axes. `epilogue` is fed the
    /// product; if it has rows, they are the product's.
    pub fn new(dtype: DType, lhs: &Layout, rhs: &Layout, epilogue: LoopKernel) -> Self {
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
        let [m, k, n] = sizes;
        let is_direct = batch == 1
            && m <= ROWS
            && k.saturating_mul(n) <= streamed::CACHED_BYTES / dtype.width()
            && (n * dtype.width()).is_multiple_of(microkernel::vector_width::<u8>())
            && matches!(&lhs, Operand::Matrices(lhs) if lhs.matrix.strides[1] == 1)
            && rhs.matrix.strides[1] == 1;
        Self { dtype, batch, sizes, lhs, rhs, is_swapped, is_direct, epilogue }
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
        outputs: &mut [Destination],
    ) -> Result<(), OutOfMemory> {
        let data = if self.is_swapped { [rhs, lhs] } else { [lhs, rhs] };
        let epilogue = self.epilogue.bind(inputs, outputs);
        match_type!(self.dtype,
            T in floats => match &self.lhs {
                Operand::Matrices(lhs) if self.is_direct => self.run_directly::<T>(lhs.get(data[0], 0), data[1], &epilogue),
                _ => self.run_with(self.float_method::<T>(), data, &epilogue),
            },
            T in integers => self.run_with(plain::method::<T>(), data, &epilogue),
            T in complex => self.run_with(plain::method::<T>(), data, &epilogue),
            _ => unreachable!("products are computed in native types"))?;
        drop(epilogue);
        // SAFETY: the blocks cover the result, and each has been fed.
        unsafe { self.epilogue.finish(outputs) };
        Ok(())
    }

    fn run_directly<T: Lane>(
        &self,
        lhs: ArrayView2<T>,
        rhs: &[u8],
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let [m, _, n] = self.sizes;
        let panels = Panels::in_place(self.rhs.get(rhs, 0), 0);
        workspace::with(m * n * size_of::<T>(), |totals| {
            let data = cast_slice_mut(totals);
            microkernel::multiply(lhs, &panels, Totals { data, stride: n, accumulate: false });
            // SAFETY: there is no other worker.
            epilogue.with_worker(|worker| unsafe { Rows::<T>::whole(data, n).feed(worker) })
        })?
    }

    fn float_method<T: Lane>(&self) -> Method<T> {
        let [m, k, _] = self.sizes;
        match *self.rhs.matrix.strides {
            [1, _] if m <= FEW_ROWS && k >= 32 => dots::method(),
            [_, 1] if m <= FEW_ROWS => streamed::method(self.sizes),
            _ => blocked::packing(k),
        }
    }

    fn run_with<T: Number>(
        &self,
        method: Method<T>,
        data: [&[u8]; 2],
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let ([m, k, n], work) = (self.sizes, self.work());
        let (Operand::Gathered(layout) | Operand::Matrices(Matrices { matrix: layout, .. })) =
            &self.lhs;
        let factors =
            Factors { product: self, data, source: Strided::new(data[0], layout, size_of::<T>()) };
        if let parts @ 2.. = self.parts() {
            return factors.multiply_in_parts(&method, parts, epilogue);
        }
        let [rows, columns] = self.block_size::<T>(method.columns, parallel::threads_for(work));
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let bytes = (method.workspace)([rows, k, columns], method.depth) * size_of::<T>();
        let start = || Ok((epilogue.worker()?, Workspace::take(bytes)?));

        parallel::for_each_with(
            work,
            0..self.batch * down * across,
            start,
            |(worker, workspace), task| {
                let (batch, top, left) =
                    (task / across / down, task / across % down * rows, task % across * columns);
                let (rows, columns) = (top..m.min(top + rows), left..n.min(left + columns));
                let (width, (lhs, rhs)) =
                    (columns.len(), factors.block(batch, rows, 0..k, columns));
                (method.multiply)(
                    lhs,
                    rhs,
                    method.depth,
                    cast_slice_mut(workspace),
                    &mut |row, values, stride| {
                        let first = (batch * m + top + row) * n + left;
                        let rows =
                            Rows { values, columns: width, stride, first, result_columns: n };
                        // SAFETY: blocks do not overlap, and each belongs to one task.
                        unsafe { rows.feed(worker) };
                    },
                );
            },
        )
    }

    /// Into how many parts the inner axis is cut. It depends on the shapes alone.
    fn parts(&self) -> usize {
        let [m, k, n] = self.sizes;
        let is_streamed = m <= FEW_ROWS && self.rhs.matrix.strides[1] == 1;
        if !is_streamed || self.batch > 1 || matches!(self.lhs, Operand::Gathered(_)) {
            return 1;
        }
        let parts =
            (k * n * self.dtype.width() / PART_BYTES).min(k / (32 * m)).clamp(1, MOST_PARTS);
        1 << parts.ilog2()
    }

    /// Blocks of about equal size, whose number suits the threads.
    fn block_size<T>(&self, most_columns: usize, threads: usize) -> [usize; 2] {
        let ([m, _, n], batch) = (self.sizes, self.batch);
        let panel = microkernel::panel_width::<T>();
        if threads == 1 && n <= most_columns && m <= BLOCK_ROWS {
            return [m, n];
        }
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

/// A product with its operands.
struct Factors<'a> {
    product: &'a Product,
    data: [&'a [u8]; 2],
    source: Strided<'a>,
}

impl Factors<'_> {
    /// A gathered left operand has all of the inner axis.
    fn block<T: Number>(
        &self,
        batch: usize,
        rows: Range<usize>,
        inner: Range<usize>,
        columns: Range<usize>,
    ) -> (Left<'_, '_, T>, ArrayView2<'_, T>) {
        let Product { sizes: [m, k, _], ref lhs, ref rhs, .. } = *self.product;
        let lhs = match lhs {
            Operand::Matrices(lhs) => {
                Left::Matrix(within(lhs.get(self.data[0], batch), rows, inner.clone()))
            }
            Operand::Gathered(_) => Left::Gathered {
                source: &self.source,
                first: (batch * m + rows.start) * k,
                dim: (rows.len(), k),
            },
        };
        (lhs, within(rhs.get(self.data[1], batch), inner, columns))
    }

    fn multiply_in_parts<T: Number>(
        &self,
        method: &Method<T>,
        parts: usize,
        epilogue: &Bound,
    ) -> Result<(), OutOfMemory> {
        let ([m, k, n], mut sums) = (
            self.product.sizes,
            Workspace::take(
                parts * self.product.sizes[0] * self.product.sizes[2] * size_of::<T>(),
            )?,
        );
        let (sums, columns): (&mut [T], _) = (cast_slice_mut(&mut sums), method.columns.min(n));
        let start =
            || Workspace::take((method.workspace)([m, k, columns], method.depth) * size_of::<T>());
        parallel::for_each_with(
            self.product.work(),
            sums.chunks_mut(m * n).enumerate(),
            start,
            |workspace, (part, sums)| {
                for columns in ranges(n, columns) {
                    let (lhs, rhs) = self.block(
                        0,
                        0..m,
                        part * k / parts..(part + 1) * k / parts,
                        columns.clone(),
                    );
                    (method.multiply)(
                        lhs,
                        rhs,
                        method.depth,
                        cast_slice_mut(workspace),
                        &mut |top, values, stride| {
                            for (sums, values) in
                                sums.chunks_mut(n).skip(top).zip(values.chunks(stride))
                            {
                                sums[columns.clone()].copy_from_slice(&values[..columns.len()]);
                            }
                        },
                    );
                }
            },
        )?;
        let (total, others) = sums.split_at_mut(m * n);
        for other in others.chunks(m * n) {
            total.iter_mut().zip(other).for_each(|(total, &value)| *total = total.plus(value));
        }
        // SAFETY: there is no other worker.
        epilogue.with_worker(|worker| unsafe { Rows::whole(total, n).feed(worker) })
    }
}
