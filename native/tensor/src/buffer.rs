//! Aligned memory whose allocation can fail without aborting the process.
#![allow(unsafe_code)]

use crate::{OutOfMemory, huge_pages};
use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// Zero-initialised bytes that start on a cache line.
#[derive(Debug)]
pub struct Buffer {
    allocation: NonNull<u8>,
    layout: Layout,
    padding: usize,
}

// SAFETY: a buffer owns its allocation alone, as a `Vec<u8>` does.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer only gives out shared slices.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub const ALIGNMENT: usize = 64;

    pub fn zeroed(bytes: usize) -> Result<Self, OutOfMemory> {
        // Aligning by hand keeps `calloc`, which leaves fresh pages untouched.
        let layout = Layout::array::<u8>(bytes.saturating_add(Self::ALIGNMENT))
            .map_err(|_| OutOfMemory::refused(bytes))?;
        // SAFETY: the layout's size is not zero.
        let allocation = unsafe { alloc::alloc_zeroed(layout) };
        let allocation = NonNull::new(allocation).ok_or(OutOfMemory::refused(bytes))?;
        let padding = allocation.addr().get().wrapping_neg() % Self::ALIGNMENT;
        let mut buffer = Self { allocation, layout, padding };
        huge_pages::prefer(&mut buffer[..]);
        Ok(buffer)
    }

    #[inline]
    fn data(&self) -> NonNull<[u8]> {
        // SAFETY: the padding is less than the `ALIGNMENT` spare bytes of the allocation.
        let start = unsafe { self.allocation.add(self.padding) };
        NonNull::slice_from_raw_parts(start, self.layout.size() - Self::ALIGNMENT)
    }
}

/// Has glibc hand freed memory back to the system, which it does not do by itself below memory
/// that is still in use.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, and touches only free memory.
    unsafe {
        libc::malloc_trim(0)
    };
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the data is initialised and lives as long as `self`.
        unsafe { self.data().as_ref() }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { self.data().as_mut() }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation came from `alloc_zeroed` with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_zeroed() {
        for bytes in [0, 1, 63, 64, 100_000] {
            let buffer = Buffer::zeroed(bytes).unwrap();
            assert_eq!(buffer.as_ptr().addr() % Buffer::ALIGNMENT, 0);
            assert_eq!(*buffer, vec![0; bytes]);
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for bytes in [1 << 60, usize::MAX] {
            assert_eq!(Buffer::zeroed(bytes).unwrap_err(), OutOfMemory::refused(bytes));
        }
    }
}
