//! Memory that a kernel uses while it runs. Each thread keeps its own, so it stays in that
//! thread's cache.

use rexla_tensor::{Buffer, OutOfMemory};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Larger buffers go back to the system.
const LARGEST_KEPT: usize = 4 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}

/// Cache-aligned bytes with whatever an earlier kernel left in them.
pub struct Workspace {
    buffer: Option<Buffer>,
    bytes: usize,
}

impl Workspace {
    #[inline]
    pub fn take(bytes: usize) -> Result<Self, OutOfMemory> {
        let buffer = match SPARE.with_borrow_mut(Vec::pop) {
            Some(buffer) if buffer.len() >= bytes => buffer,
            _ => Buffer::zeroed(bytes)?,
        };
        Ok(Self { buffer: Some(buffer), bytes })
    }
}

impl Deref for Workspace {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[..self.bytes])
    }
}

impl DerefMut for Workspace {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[..self.bytes])
    }
}

impl Drop for Workspace {
    #[inline]
    fn drop(&mut self) {
        if let Some(kept) = self.buffer.take().filter(|buffer| buffer.len() <= LARGEST_KEPT) {
            SPARE.with_borrow_mut(|spare| spare.push(kept));
        }
    }
}
