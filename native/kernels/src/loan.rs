//! Borrowed memory that counts towards the memory limit, and goes back when it is dropped.

use rexla_tensor::memory::{self, Reservation};
use rexla_tensor::{Buffer, OutOfMemory};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// Keeps buffers between uses.
pub trait Lender {
    /// An idle buffer of at least that size.
    fn lend(bytes: usize) -> Option<Buffer>;
    fn take_back(buffer: Buffer);

    /// Whether a loan of this size counts towards the memory limit.
    fn counts(_bytes: usize) -> bool {
        true
    }
}

/// Cache-aligned bytes with whatever an earlier borrower left in them.
pub struct Loan<L: Lender> {
    buffer: Option<Buffer>,
    bytes: usize,
    _reservation: Reservation,
    lender: PhantomData<L>,
}

impl<L: Lender> Loan<L> {
    #[inline]
    pub fn take(bytes: usize) -> Result<Self, OutOfMemory> {
        let _reservation = memory::reserve(if L::counts(bytes) { bytes } else { 0 })?;
        let buffer = L::lend(bytes).map_or_else(|| Buffer::zeroed(bytes), Ok)?;
        Ok(Self { buffer: Some(buffer), bytes, _reservation, lender: PhantomData })
    }
}

impl<L: Lender> Deref for Loan<L> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[..self.bytes])
    }
}

impl<L: Lender> DerefMut for Loan<L> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[..self.bytes])
    }
}

impl<L: Lender> Drop for Loan<L> {
    #[inline]
    fn drop(&mut self) {
        self.buffer.take().into_iter().for_each(L::take_back);
    }
}
