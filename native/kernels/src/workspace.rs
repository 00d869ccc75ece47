//! Memory that a kernel uses while it runs. Each thread keeps its own, so it stays in that
//! thread's cache.

use rexla_tensor::{Buffer, OutOfMemory};
use std::cell::RefCell;
use std::mem::MaybeUninit;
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

/// Lends cache-aligned bytes, from the stack if they are few: a small kernel in a loop would
/// otherwise spend a tenth of its time on reaching the thread's spares.
#[inline(always)]
#[allow(unsafe_code)]
pub fn with<T>(bytes: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T, OutOfMemory> {
    #[repr(align(64))]
    struct Stack([MaybeUninit<u8>; 1024]);
    let (mut stack, mut taken) = (Stack([MaybeUninit::uninit(); _]), None);
    Ok(work(match stack.0.get_mut(..bytes) {
        Some(space) => {
            space.fill(MaybeUninit::new(0));
            // SAFETY: it has just been filled.
            unsafe { space.assume_init_mut() }
        }
        None => taken.insert(Workspace::take(bytes)?),
    }))
}
