//! Counts the memory of all runs against one limit, and that of constants beside it.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Threads would contend over the counter more than such small sizes are worth.
const SMALLEST_COUNTED: usize = 4096;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static RESERVED: AtomicUsize = AtomicUsize::new(0);
pub(crate) static CONSTANTS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub struct OutOfMemory {
    pub bytes: usize,
    /// The limit in the way, unless the system refused.
    pub limit: Option<NonZeroUsize>,
}

impl OutOfMemory {
    pub fn refused(bytes: usize) -> Self {
        Self { bytes, limit: None }
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("out of memory")?;
        self.limit.iter().try_for_each(|limit| write!(f, " (memory_limit is {limit} bytes)"))?;
        write!(f, ": cannot allocate {} bytes", self.bytes)
    }
}

/// Bytes that count towards the limit until it is dropped.
#[derive(Debug)]
pub struct Reservation(usize);

#[inline]
pub fn reserve(bytes: usize) -> Result<Reservation, OutOfMemory> {
    if bytes < SMALLEST_COUNTED {
        return Ok(Reservation(0));
    }
    let limit = limit();
    let with_these = |reserved: usize| reserved.checked_add(bytes).filter(|&sum| sum <= limit);
    match RESERVED.fetch_update(Relaxed, Relaxed, with_these) {
        Ok(_) => Ok(Reservation(bytes)),
        Err(_) => Err(OutOfMemory { bytes, limit: NonZeroUsize::new(limit) }),
    }
}

/// Also sees that this much could be allocated now, for a library that would abort otherwise.
pub fn reserve_for_library(bytes: usize) -> Result<Reservation, OutOfMemory> {
    let (reservation, mut room) = (reserve(bytes)?, Vec::<u8>::new());
    room.try_reserve_exact(bytes).map_err(|_| OutOfMemory::refused(bytes))?;
    // The compiler would otherwise drop an allocation that nothing uses.
    std::hint::black_box(&room);
    Ok(reservation)
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            RESERVED.fetch_sub(self.0, Relaxed);
        }
    }
}

pub fn set_limit(bytes: NonZeroUsize) {
    LIMIT.store(bytes.get(), Relaxed);
}

#[inline]
pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

pub fn reserved() -> usize {
    RESERVED.load(Relaxed)
}

/// The bytes of all live literals.
pub fn constants() -> usize {
    CONSTANTS.load(Relaxed)
}
