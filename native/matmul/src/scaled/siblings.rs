//! Runs matmuls of the same left rows as one kernel, as a layer's queries, keys and values are.
//!
//! The rows are then arranged once, and threads wait for each other once.
#![allow(unsafe_code)]

use super::format::{STEP, Terms};
use super::{ScaledMatmul, bands, dots};
use crate::operand::Reader;
use crate::sources::Supplier;
use rexla_loops::{Bound, Worker};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{Destination, OutOfMemory};
use smallvec::SmallVec;
use std::ptr;

/// Something for each sibling.
pub type Each<T> = SmallVec<[T; 3]>;

/// One of them, with its inputs and outputs.
type Call<'a, 'b> = (&'a ScaledMatmul, &'a [&'a [u8]], &'a mut [Destination<'b>]);

/// One of them, bound to its buffers.
pub struct Sibling<'a> {
    pub matmul: &'a ScaledMatmul,
    pub inputs: &'a [&'a [u8]],
    scales: Supplier<'a>,
    epilogue: Bound<'a>,
}

/// What one thread needs of each: a reader of its scales, and its epilogue.
pub fn workers<'a>(all: &'a [Sibling]) -> Result<Each<(Reader<'a>, Worker<'a>)>, OutOfMemory> {
    let mut workers = Each::new();
    for own in all {
        workers.push((own.scales.reader()?, own.epilogue.worker()?));
    }
    Ok(workers)
}

pub fn work(all: &[Sibling]) -> Work {
    all.iter().map(|own| own.matmul.work()).fold(0, Work::saturating_add)
}

/// Of tasks that are numbered through so many of each sibling: whose one is, and its number there.
#[inline]
pub fn find(counts: impl Iterator<Item = usize>, mut number: usize) -> (usize, usize) {
    for (at, count) in counts.enumerate() {
        match number.checked_sub(count) {
            Some(later) => number = later,
            None => return (at, number),
        }
    }
    unreachable!("each task is some sibling's")
}

/// The sizes of scratch memory that serve them all.
pub fn largest<const N: usize>(sizes: impl Iterator<Item = [usize; N]>) -> [usize; N] {
    sizes.fold([0; N], |all, own| std::array::from_fn(|at| all[at].max(own[at])))
}

impl ScaledMatmul {
    /// Among the inputs: the left rows, and their scales.
    pub fn left_positions(&self) -> [usize; 2] {
        [self.positions[0], self.positions[1]]
    }

    /// Whether both would arrange the same left rows in the same way.
    pub fn arranges_like(&self, other: &Self) -> bool {
        (self.sizes[..2] == other.sizes[..2])
            && (self.format, self.cut, self.is_wide) == (other.format, other.cut, other.is_wide)
    }

    /// All must have the first one's left rows, and [arrange them alike](Self::arranges_like).
    pub fn run_together(all: &mut [Call]) -> Result<(), OutOfMemory> {
        let (first, given) = (all[0].0, all[0].1);
        let mut siblings = Each::new();
        for &mut (matmul, inputs, ref mut outputs) in &mut *all {
            let mut lefts = matmul.left_positions().into_iter().zip(first.left_positions());
            assert!(
                matmul.arranges_like(first) && lefts.all(|(a, b)| ptr::eq(inputs[a], given[b]))
            );
            let (scales, epilogue) =
                (Supplier::new(&matmul.scales, inputs), matmul.epilogue.bind(inputs, outputs));
            siblings.push(Sibling { matmul, inputs, scales, epilogue });
        }
        match (first.cut, first.format.has_float_rows) {
            (Some(cut), _) => dots::run(cut, &siblings),
            (None, true) => bands::run::<[f32; STEP]>(&siblings),
            (None, false) => bands::run::<Terms>(&siblings),
        }?;
        drop(siblings);
        for (matmul, _, outputs) in all {
            // SAFETY: all of each result has been fed.
            unsafe { matmul.epilogue.finish(outputs) };
        }
        Ok(())
    }
}
