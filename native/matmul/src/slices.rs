//! A matmul of plain slices, for the updates of blocked factorisations.

use crate::multiplier::{Memory, Multiplier};
use crate::operand::{Matrices, Operand, Reader, Source, Supply};
use crate::partial;
use crate::plan::Plan;
use crate::tasks::Grid;
use bytemuck::{Pod, cast_slice};
use ndarray::{ArrayViewMut2, Axis};
use rexla_kernels::with_simd;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel;
use rexla_tensor::{DType, Layout, OutOfMemory};

/// A matrix from the start of `data` on. Its sizes are the matmul's.
#[derive(Clone, Copy)]
pub struct Strided<'a, T> {
    pub data: &'a [T],
    /// Down and across.
    pub strides: [usize; 2],
}

/// Replaces each element of `out` by `combine` of it and of `left × right` there. `T` is `dtype`'s
/// number, and the rows of `out` are contiguous.
pub fn multiply_into<T: Pod + Send + Sync>(
    dtype: DType,
    [left, right]: [Strided<T>; 2],
    inner: usize,
    mut out: ArrayViewMut2<T>,
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<(), OutOfMemory> {
    let (m, n) = out.dim();
    if m == 0 || n == 0 {
        return Ok(());
    }
    let operand = |position, lines: usize, [between, along]: [usize; 2]| {
        let layout = Layout {
            offset: 0,
            dims: [lines, inner][..].into(),
            strides: [between as isize, along as isize][..].into(),
        };
        let matrices = Matrices::left(&layout, [1, lines, inner]).expect("it has those axes");
        Operand { dtype, source: Source::Input(position), matrices }
    };
    let plan =
        Plan::new(operand(0, m, left.strides), operand(1, n, [right.strides[1], right.strides[0]]));
    let multiplier = || {
        let readers = [(&plan.left, left.data), (&plan.right, right.data)];
        Ok(Multiplier::new(
            &plan,
            readers.map(|(operand, data)| Reader {
                operand,
                supply: Supply::Memory(cast_slice(data)),
            }),
            None,
        ))
    };
    let update = |out: &mut ArrayViewMut2<T>, top: usize, sums: &[u8]| {
        let rows = cast_slice::<_, T>(sums).chunks(out.ncols());
        with_simd!(_ => for (row, sums) in (top..).zip(rows) {
            let row = out.row_mut(row).into_slice().expect("contiguous rows");
            row.iter_mut().zip(sums).for_each(|(out, &sum)| *out = combine(*out, sum));
        })
    };
    if plan.strategy.parts > 1 {
        let sums = partial::multiply(&plan, plan.work(), multiplier)?;
        let mut rows = Workspace::take(plan.result_bytes())?;
        sums.add_up(&plan, 0, &mut rows);
        update(&mut out, 0, &rows);
        return Ok(());
    }

    let (grid, mut tasks) =
        (Grid::new(&plan, parallel::threads_for(plan.work()), false), Vec::new());
    // Each block of columns is dealt out from the top down, but the blocks may take turns.
    let mut blocks = Vec::from_iter(out.axis_chunks_iter_mut(Axis(1), grid.columns).map(Some));
    for number in 0..grid.count() {
        grid.for_each_part(&plan, number, |task| {
            let block = &mut blocks[task.columns.start / grid.columns];
            let rest = block.take().filter(|rest| rest.nrows() == m - task.rows.start);
            let (own, below) =
                rest.expect("its rows are in order").split_at(Axis(0), task.rows.len());
            tasks.push((task, own));
            *block = Some(below);
        })
    }
    let scratch_bytes = plan.scratch_bytes();
    let start = || {
        Ok((
            multiplier()?,
            Workspace::take(scratch_bytes + plan.accumulator_bytes(grid.rows, grid.columns))?,
        ))
    };
    parallel::for_each_with(
        plan.work(),
        tasks.into_iter(),
        start,
        |(multiplier, memory), (task, mut block)| {
            let (scratch, sums) = memory.split_at_mut(scratch_bytes);
            let mut finished =
                |top: usize, sums: &[u8]| update(&mut block, top - task.rows.start, sums);
            multiplier.multiply(&task, Memory { scratch, sums, left: None }, Some(&mut finished));
        },
    )
}
