//! A scatter of many updates into few elements. Each part of the updates goes into an array of its
//! own, and those are combined in order. The parts follow from the sizes alone.
#![allow(unsafe_code)]

use super::bound::Compiled;
use crate::nest::{Nest, Writing};
use rexla_hlo::BinaryOp;
use rexla_kernels::combine::{Combine, combine};
use rexla_kernels::movement;
use rexla_kernels::workspace::Workspace;
use rexla_scheduler::parallel::{self, Work};
use rexla_tensor::{Class, Destination, OutOfMemory, Scalar};

#[derive(Debug)]
pub struct ScatterParts {
    count: usize,
    identity: Vec<u8>,
    combine: Combine,
}

impl ScatterParts {
    pub fn new(nest: &Nest) -> Option<Self> {
        let (count, store) = (nest.scatter_parts?, &nest.stores[0]);
        let Writing::Scatter(Some(combiner)) = store.writing else { return None };
        let dtype = nest.arrays[store.array].dtype;
        // Adding +0 would change an element of -0 that has no update.
        let value = match (combiner, dtype.class()) {
            (BinaryOp::Add, Class::Float) => Scalar::Float(-0.0),
            _ => combiner.identity(dtype)?,
        };
        let mut identity = vec![0; dtype.width()];
        value.write(dtype, &mut identity);
        Some(Self { count, identity, combine: combine(combiner, dtype) })
    }

    pub fn run(
        &self,
        compiled: &Compiled,
        work: Work,
        inputs: &[&[u8]],
        array: &mut [u8],
    ) -> Result<(), OutOfMemory> {
        let (bytes, updates) = (array.len(), compiled.sizes.iter().product::<usize>());
        let mut others = Workspace::take((self.count - 1) * bytes)?;
        let parts: Vec<&mut [u8]> =
            [&mut *array].into_iter().chain(others.chunks_mut(bytes)).collect();
        parallel::try_for_each(work, parts.into_iter().enumerate(), |(number, own)| {
            if number > 0 {
                movement::fill(own, &self.identity);
            }
            let edge = |number: usize| updates * number / self.count;
            let group = (&compiled.sizes[..], edge(number)..edge(number + 1));
            // SAFETY: `bind` checks the buffers, and no other worker has this output.
            compiled
                .bind(inputs, &mut [Destination::from(own)])
                .with_worker(|worker| unsafe { worker.run(&[group]) })
        })?;

        let size = parallel::items_per_task(self.count).next_multiple_of(self.identity.len());
        parallel::for_each(self.count * bytes, array.chunks_mut(size).enumerate(), |(at, own)| {
            for other in others.chunks(bytes) {
                (self.combine.run)(own, &other[at * size..][..own.len()]);
            }
        });
        Ok(())
    }
}
