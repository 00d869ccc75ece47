//! Keeps the buffers of dead intermediates for the next ones. Fresh pages cost several times
//! more to fault in than to fill.

use rexla_tensor::{Buffer, OutOfMemory};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Past either limit, the buffers that have waited longest go back to the system.
const MOST_BYTES: usize = 256 << 20;
const MOST_BUFFERS: usize = 256;

struct Pool {
    /// The most recently used last.
    idle: VecDeque<Buffer>,
    bytes: usize,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { idle: VecDeque::new(), bytes: 0 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Bytes with whatever an earlier value left in them, returned to the pool when dropped.
pub struct Pooled {
    buffer: Option<Buffer>,
    bytes: usize,
}

impl Pooled {
    pub fn take(bytes: usize) -> Result<Self, OutOfMemory> {
        let buffer = match take_idle(bytes) {
            Some(buffer) => buffer,
            None => Buffer::zeroed(bytes)?,
        };
        Ok(Self { buffer: Some(buffer), bytes })
    }
}

/// The most recently used buffer that fits without much waste: it is the likeliest to be cached.
fn take_idle(bytes: usize) -> Option<Buffer> {
    let mut pool = pool();
    let fitting = bytes..=bytes.saturating_add(bytes / 4);
    let position = pool.idle.iter().rposition(|buffer| fitting.contains(&buffer.len()))?;
    let buffer = pool.idle.remove(position)?;
    pool.bytes -= buffer.len();
    Some(buffer)
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let Some(buffer) = self.buffer.take().filter(|buffer| buffer.len() <= MOST_BYTES) else {
            return;
        };
        // Declared first, so that they are freed after the lock is released.
        let mut evicted = Vec::new();
        let mut pool = pool();
        pool.bytes += buffer.len();
        pool.idle.push_back(buffer);
        while (pool.bytes > MOST_BYTES || pool.idle.len() > MOST_BUFFERS)
            && let Some(oldest) = pool.idle.pop_front()
        {
            pool.bytes -= oldest.len();
            evicted.push(oldest);
        }
    }
}

impl Deref for Pooled {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[..self.bytes])
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer[..self.bytes])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_serves_the_next_of_about_its_size() {
        Pooled::take(1000).unwrap().fill(7);
        assert_eq!(*Pooled::take(500).unwrap(), [0; 500]);
        assert_eq!(*Pooled::take(900).unwrap(), [7; 900]);
    }
}
