//! The whole right operand in panels, which all threads pack together.
//!
//! Threads with few rows each would otherwise spend much of their time packing the same blocks. Once
//! nothing is repeated, tasks can also be short, and so end together. Weights can be packed in the gaps
//! of the kernel before.
#![allow(unsafe_code)]

use crate::encoding::Encoding;
use crate::microkernel::Panels;
use crate::operand::{INNER_GRANULE, Pass};
use crate::packing;
use crate::parcels::Parcels;
use crate::plan::Plan;
use crate::sources::Supplier;
use crate::strategy::Method;
use rexla_kernels::pool::SharedScratch;
use rexla_kernels::workspace::{LARGEST_KEPT, Workspace};
use rexla_scheduler::parallel::{self, Meanwhile, Work};
use rexla_tensor::OutOfMemory;
use std::ops::Range;

/// Of the threads that would pack the same block. Fewer do that sooner than they fetch it from each other.
const FEWEST_PACKERS: usize = 4;
/// Fewer rows do not repay a trip of the panels through the shared cache.
const FEWEST_ROWS: usize = 96;
/// Beside so many rows of its own, a thread's packing costs little.
const AMPLE_ROWS: usize = 256;
/// Less takes no longer to pack than to wait for.
const FEWEST_BYTES: usize = 48 << 10;
/// Weights come from memory.
pub const WORK_PER_BYTE: Work = 4;
const TASKS_PER_THREAD: usize = 2;
/// In gaps, a longer task would keep its thread from the other kernel.
const TASK_BYTES: usize = 8 << 10;

/// Each of a matmul's panels has all the terms. Winograd's have a layout of their own.
pub struct SharedPanels(pub(crate) SharedScratch);

impl SharedPanels {
    pub(crate) fn suit(plan: &Plan, threads: usize) -> bool {
        let [m, _, n] = plan.sizes;
        let packers = threads.div_ceil(n.div_ceil(plan.strategy.width));
        packers >= FEWEST_PACKERS
            && (FEWEST_ROWS..AMPLE_ROWS * packers).contains(&m)
            && (FEWEST_BYTES..=LARGEST_KEPT).contains(&Self::bytes(plan))
            && plan.batch == 1
            && plan.strategy.method == Method::Packed
            && plan.encoding == Encoding::Plain
            && plan.panel() == plan.granule()
    }

    fn bytes(plan: &Plan) -> usize {
        let [_, k, n] = plan.sizes;
        [n.next_multiple_of(plan.panel()), plan.element()]
            .into_iter()
            .fold(k, usize::saturating_mul)
    }

    pub(crate) fn pack(
        plan: &Plan,
        right: &Supplier,
        meanwhile: Meanwhile,
    ) -> Result<Self, OutOfMemory> {
        let ([_, k, n], panel, bytes) = (plan.sizes, plan.panel(), Self::bytes(plan));
        let (work, across) = (bytes * WORK_PER_BYTE + plan.right.work(), n.div_ceil(panel));
        let tasks = (TASKS_PER_THREAD * parallel::threads_for(work)).max(bytes / TASK_BYTES);
        let down = tasks.div_ceil(across);
        let depth = k.div_ceil(down).next_multiple_of(INNER_GRANULE);
        let (mut all, count) = (SharedScratch::take(bytes)?, across * k.div_ceil(depth));
        let parcels = Parcels::new(&mut all);
        // A thread's tasks are side by side in the rows of the operand.
        let block = |number: usize| {
            let (first, left) = (number / across * depth, number % across * panel);
            (left..n.min(left + panel), Pass { range: first..k.min(first + depth), step: 1 })
        };
        let origin = plan.right.matrices.batch.offset_of(0) as isize;
        let room = || Workspace::take(plan.right.scratch_bytes(panel, depth));
        parallel::for_each_filling(
            meanwhile,
            work,
            count,
            || Ok((right.reader()?, room()?, None)),
            |(reader, computed, fetched), number| {
                // Its rows are too short for the processor to foresee, and so are the next task's.
                let is_fetched = fetched.replace(number + 1) == Some(number);
                for (columns, pass) in
                    (number + usize::from(is_fetched)..count.min(number + 2)).map(block)
                {
                    reader.upcoming(origin, columns, &pass).fetch_all();
                }
                let (columns, pass) = block(number);
                let byte = |term: usize| (columns.start * k + term * panel) * plan.element();
                // SAFETY: each task runs once, and has its own terms of one panel.
                let out = unsafe { parcels.take(byte(pass.range.start)..byte(pass.range.end)) };
                packing::pack(&reader.read(origin, columns, &pass, computed), panel, out)
            },
        )?;
        Ok(Self(all))
    }

    /// `columns` start with a panel.
    #[inline]
    pub(crate) fn block<'a>(
        &'a self,
        plan: &'a Plan,
        columns: &Range<usize>,
        pass: &Pass,
    ) -> Panels<'a> {
        let k = plan.sizes[1];
        let data = &self.0[columns.start * k * plan.element()..];
        Panels::packed(&plan.kernel, data, [k, columns.len(), plan.strategy.vectors])
            .terms(pass.range.clone())
    }
}
