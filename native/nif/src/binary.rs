//! Results that are written straight into BEAM binaries.
#![allow(unsafe_code)]

use rexla_runtime::ResultBuffer;
use rexla_tensor::memory::{self, Reservation};
use rexla_tensor::{Buffer, OutOfMemory, prefer_huge_pages};
use rustler::{Binary, Env, OwnedBinary};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut, Range};

/// From this size on, vector loads that straddle cache lines cost more than the padding.
const WORTH_ALIGNING: usize = 1024;

/// About a tenth of a millisecond.
const COMPARED_BRIEFLY: usize = 1 << 20;

pub struct ResultBinary {
    binary: OwnedBinary,
    data: Range<usize>,
    /// Ends when the binary becomes the caller's.
    _reservation: Reservation,
}

impl ResultBuffer for ResultBinary {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory> {
        let alignment = if bytes < WORTH_ALIGNING { 1 } else { Buffer::ALIGNMENT };
        let _reservation = memory::reserve(bytes)?;
        let mut binary = try_allocate(bytes + alignment - 1).ok_or(OutOfMemory::refused(bytes))?;
        prefer_huge_pages(&mut binary);
        let start = binary.as_ptr().addr().wrapping_neg() % alignment;
        Ok(Self { binary, data: start..start + bytes, _reservation })
    }
}

/// `OwnedBinary::new` aborts the VM when memory runs out.
fn try_allocate(bytes: usize) -> Option<OwnedBinary> {
    let mut binary = MaybeUninit::uninit();
    // SAFETY: on success `enif_alloc_binary` initialises `binary`, which nothing else owns.
    unsafe {
        let succeeded = rustler::sys::enif_alloc_binary(bytes, binary.as_mut_ptr()) != 0;
        succeeded.then(|| OwnedBinary::from_raw(binary.assume_init()))
    }
}

impl ResultBinary {
    pub fn release(mut self, env: Env) -> Binary {
        // The padding is reachable from Elixir, and must not show what the memory held before.
        self.binary[..self.data.start].fill(0);
        self.binary[self.data.end..].fill(0);
        let whole = self.binary.release(env);
        whole.make_subbinary(self.data.start, self.data.len()).expect("the data is inside")
    }
}

pub fn copy_to_binary<'a>(env: Env<'a>, bytes: &[u8]) -> Result<Binary<'a>, OutOfMemory> {
    let mut binary = try_allocate(bytes.len()).ok_or(OutOfMemory::refused(bytes.len()))?;
    binary.copy_from_slice(bytes);
    Ok(binary.release(env))
}

impl Deref for ResultBinary {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.binary[self.data.clone()]
    }
}

impl DerefMut for ResultBinary {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.binary[self.data.clone()]
    }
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
    (a.len() <= COMPARED_BRIEFLY).then(|| {
        rustler::schedule::consume_timeslice(env, (1 + a.len() * 10 / COMPARED_BRIEFLY) as i32);
        *a == *b
    })
}

#[rustler::nif(schedule = "DirtyCpu")]
fn same_bytes_at_length(a: Binary, b: Binary) -> bool {
    *a == *b
}
