//! Results that are written straight into BEAM binaries.
#![allow(unsafe_code)]

use crate::charge::charged;
use rexla_runtime::ResultBuffer;
use rexla_scheduler::{as_a_job, checkpoint, parallel};
use rexla_tensor::memory::{self, Reservation};
use rexla_tensor::{Buffer, Destination, OutOfMemory};
use rustler::{Binary, Env, OwnedBinary};
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::ptr::NonNull;

/// From this size on, vector loads that straddle cache lines cost more than the padding.
const WORTH_ALIGNING: usize = 1024;

/// About a tenth of a millisecond.
const COMPARED_BRIEFLY: usize = 1 << 20;

/// A binary that starts uninitialised, which `OwnedBinary` would lend as a slice all the same.
pub struct Allocation {
    binary: OwnedBinary,
    memory: NonNull<[MaybeUninit<u8>]>,
}

// SAFETY: the pointer is into the binary, which this owns alone.
unsafe impl Send for Allocation {}

impl Allocation {
    /// `OwnedBinary::new` aborts the VM when memory runs out.
    pub fn new(bytes: usize) -> Option<Self> {
        let mut raw = MaybeUninit::uninit();
        // SAFETY: on success `enif_alloc_binary` initialises `raw`, which nothing else owns.
        unsafe {
            (rustler::sys::enif_alloc_binary(bytes, raw.as_mut_ptr()) != 0).then_some(())?;
            let raw = raw.assume_init();
            let start = NonNull::new(raw.data.cast()).unwrap_or(NonNull::dangling());
            let memory = NonNull::slice_from_raw_parts(start, bytes);
            Some(Self { binary: OwnedBinary::from_raw(raw), memory })
        }
    }

    fn memory(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the binary lives as long as `self`, which is borrowed exclusively.
        unsafe { self.memory.as_mut() }
    }
}

pub struct ResultBinary {
    allocation: Allocation,
    data: Range<usize>,
    is_written: bool,
    /// Ends when the binary becomes the caller's.
    _reservation: Reservation,
}

impl ResultBuffer for ResultBinary {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory> {
        let alignment = if bytes < WORTH_ALIGNING { 1 } else { Buffer::ALIGNMENT };
        let _reservation = memory::reserve(bytes)?;
        let allocation =
            Allocation::new(bytes + alignment - 1).ok_or(OutOfMemory::refused(bytes))?;
        let start = allocation.memory.addr().get().wrapping_neg() % alignment;
        Ok(Self { allocation, data: start..start + bytes, is_written: false, _reservation })
    }

    fn destination(&mut self) -> Destination<'_> {
        let data = &mut self.allocation.memory()[self.data.clone()];
        #[cfg(target_os = "linux")]
        if !self.is_written {
            crate::pages::prepare(data);
        }
        // SAFETY: only a destination sets the flag.
        unsafe { Destination::new(data, &mut self.is_written) }
    }
}

impl ResultBinary {
    pub fn release(mut self, env: Env) -> Binary {
        // Elixir can reach the padding too, and none of it may show what the memory held before.
        self.destination().bytes();
        let memory = self.allocation.memory();
        memory[..self.data.start].fill(MaybeUninit::new(0));
        memory[self.data.end..].fill(MaybeUninit::new(0));
        let whole = self.allocation.binary.release(env);
        whole.make_subbinary(self.data.start, self.data.len()).expect("the data is inside")
    }
}

impl Deref for ResultBinary {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        assert!(self.is_written, "a result is written before it is read");
        // SAFETY: the binary lives as long as `self`, and its data has been written.
        unsafe { self.allocation.memory.as_ref()[self.data.clone()].assume_init_ref() }
    }
}

pub fn copy_to_binary<'a>(env: Env<'a>, bytes: &[u8]) -> Result<Binary<'a>, OutOfMemory> {
    let mut allocation = Allocation::new(bytes.len()).ok_or(OutOfMemory::refused(bytes.len()))?;
    let parts = allocation.memory().chunks_mut(parallel::TASK).zip(bytes.chunks(parallel::TASK));
    parallel::for_each(bytes.len(), parts, |(to, from)| _ = to.write_copy_of_slice(from));
    Ok(allocation.binary.release(env))
}

/// Whether kernels can read `data` where it is, for elements of `bits`.
#[rustler::nif]
fn is_aligned(data: Binary, bits: usize) -> bool {
    data.as_ptr().addr().is_multiple_of((bits / 8).clamp(1, 8))
}

/// Gives nothing where it would have to read many bytes.
#[rustler::nif]
fn same_bytes_briefly(env: Env, a: Binary, b: Binary) -> Option<bool> {
    if a.len() != b.len() || a.as_ptr() == b.as_ptr() {
        return Some(a.len() == b.len());
    }
    (a.len() <= COMPARED_BRIEFLY).then(|| charged(env, || *a == *b))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn same_bytes_at_length(a: Binary, b: Binary) -> bool {
    let parts = a.chunks(COMPARED_BRIEFLY).inspect(|_| checkpoint());
    as_a_job(|| parts.eq(b.chunks(COMPARED_BRIEFLY)))
}
