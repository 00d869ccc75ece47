//! Memory that tasks write by their numbers, so that nobody has to cut it up for them first.
#![allow(unsafe_code)]

use rexla_scheduler::parallel::{self, Work};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

#[derive(Clone, Copy)]
pub struct Parcels<'a>(NonNull<[u8]>, PhantomData<&'a mut [u8]>);

// SAFETY: it gives access only through `take`, whose callers see that no two threads have the same bytes.
unsafe impl Sync for Parcels<'_> {}

impl<'a> Parcels<'a> {
    pub fn new(memory: &'a mut [u8]) -> Self {
        Self(memory.into(), PhantomData)
    }

    /// # Safety
    ///
    /// No other call, on this or a copy, may be given any of these bytes.
    pub unsafe fn take(self, bytes: Range<usize>) -> &'a mut [u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.0.len());
        // SAFETY: they are inside memory that is borrowed for as long, and nothing else refers to them.
        unsafe {
            NonNull::slice_from_raw_parts(self.0.cast().add(bytes.start), bytes.len()).as_mut()
        }
    }
}

/// Like [`parallel::for_each_with`] on the numbered chunks of `memory`, which has whole ones.
pub fn for_each_chunk<State, Error: Send>(
    work: Work,
    (memory, bytes): (&mut [u8], usize),
    start: impl Fn() -> Result<State, Error> + Sync,
    run: impl Fn(&mut State, usize, &mut [u8]) + Sync,
) -> Result<(), Error> {
    let (count, memory) = (memory.len() / bytes, Parcels::new(memory));
    parallel::for_each_number(work, count, start, |state, number| {
        // SAFETY: each task runs once, and has a chunk of its own.
        run(state, number, unsafe { memory.take(number * bytes..(number + 1) * bytes) })
    })
}
