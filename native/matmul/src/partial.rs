//! Matmuls whose result is put together in memory before the epilogue sees it: from parts of the
//! inner axis, or from one triangle.

use crate::block::ranges;
use crate::blocked_sums::BlockedSums;
use crate::blocking::STREAMS;
use crate::multiplier::{Memory, Multiplier, Task};
use crate::operand::INNER_GRANULE;
use crate::pairwise::{Joined, add_parts};
use crate::plan::Plan;
use crate::strategy::{GROUP, Method};
use bytemuck::{Pod, cast_slice_mut};
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::OutOfMemory;

/// The rows of a task: enough that packing for each costs little.
const ROWS: usize = 16 * GROUP;
const SYMMETRIC_ROWS: usize = 4 * GROUP;
/// The side of the squares in which a triangle is mirrored.
const SQUARE: usize = 16;

pub fn multiply<'a>(
    plan: &Plan,
    work: Work,
    multiplier: impl Fn() -> Result<Multiplier<'a>, OutOfMemory> + Sync,
) -> Result<BlockedSums, OutOfMemory> {
    let ([m, k, n], parts, is_symmetric) =
        (plan.sizes, plan.strategy.parts, plan.strategy.is_symmetric);
    let granule = if plan.strategy.method == Method::Streamed { STREAMS } else { INNER_GRANULE };
    let (row_bytes, granules) = (n * plan.element(), k.div_ceil(granule));
    let (parts, result_bytes) = (parts.min(granules), plan.result_bytes());
    // As even as they can be, so that threads with as many parts end together.
    let edge = |part: usize| k.min(part * granules / parts * granule);
    let mut all = Workspace::take(parts * result_bytes)?;

    let (mut tasks, mut rest) = (Vec::new(), &mut all[..]);
    let shares = parallel::threads_for(work).div_ceil(parts * plan.batch);
    let height = if is_symmetric && parts == 1 { SYMMETRIC_ROWS.min(m.div_ceil(3)) } else { ROWS };
    // Each share of the rows reads the right operand again, and each of the columns the left one.
    let is_wide = m == 1 || m <= n.min(height) && plan.batch == 1 && !is_symmetric;
    let width = if is_wide { n.div_ceil(shares).next_multiple_of(plan.granule()) } else { n };
    let down = if is_wide { shares / n.div_ceil(width) } else { shares };
    let height = height.min(m.div_ceil(down).next_multiple_of(plan.strategy.height));
    for (inner, matrix) in (0..parts)
        .map(|part| edge(part)..edge(part + 1))
        .flat_map(|inner| (0..plan.batch).map(move |matrix| (inner.clone(), matrix)))
    {
        for columns in ranges(0..n, width) {
            for rows in ranges(0..m, height) {
                let bytes = rows.len() * columns.len() * plan.element();
                let sums = rest.split_off_mut(..bytes).expect("room for each part");
                tasks.push((
                    Task { matrix, rows, inner: inner.clone(), columns: columns.clone() },
                    sums,
                ));
            }
        }
    }
    let joined = Joined::default();
    let are_whole = tasks.len() == parts && !is_symmetric;
    let start = || Ok((multiplier()?, Workspace::take(plan.scratch_bytes())?, joined.joiner()));
    parallel::for_each_with(
        work,
        tasks.into_iter().enumerate(),
        start,
        |(multiplier, scratch, joiner), (number, (task, sums))| {
            multiplier.multiply(&task, Memory { scratch, sums, left: None }, None);
            if are_whole {
                joiner.take(plan, number, sums);
            }
        },
    )?;

    let results = &mut all[..parts * result_bytes];
    if is_symmetric {
        // What was left out holds leftovers, and adding those could be slow.
        let matrices = Vec::from_iter(results.chunks_mut(m * row_bytes));
        parallel::for_each(parts * result_bytes, matrices.into_iter(), |matrix| {
            match plan.element() {
                4 => mirror::<u32>(cast_slice_mut(matrix), n),
                8 => mirror::<u64>(cast_slice_mut(matrix), n),
                _ => mirror::<[u64; 2]>(cast_slice_mut(matrix), n),
            }
        });
    }
    add_parts(plan, results, joined);
    Ok(BlockedSums { memory: all, layers: 1, width })
}

/// Copies the upper triangle to the lower.
fn mirror<T: Pod>(matrix: &mut [T], side: usize) {
    for rows in ranges(0..side, SQUARE) {
        rexla_scheduler::tick();
        for columns in ranges(0..rows.end, SQUARE) {
            for row in rows.clone() {
                for column in columns.start..columns.end.min(row) {
                    matrix[row * side + column] = matrix[column * side + row];
                }
            }
        }
    }
}
