//! Keeps the buffers of dead intermediates for the next ones. Fresh pages cost several times
//! more to fault in than to fill.

use rexla_kernels::loan::{Lender, Loan};
use rexla_kernels::parallel::lock;
use rexla_kernels::workspace;
use rexla_tensor::{Buffer, memory};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

/// Past either limit, the buffers that have waited longest go back to the system.
const MOST_BYTES: usize = 256 << 20;
const MOST_BUFFERS: usize = 256;
/// Nor does it keep more than this part of the memory limit.
const SHARE_OF_LIMIT: usize = 8;

pub struct Pool {
    /// The most recently used last.
    idle: VecDeque<Buffer>,
    bytes: usize,
    /// How many of them have not been used since the last [`release_idle_scratch`].
    stale: usize,
}

impl Pool {
    fn remove(&mut self, position: usize) -> Option<Buffer> {
        let buffer = self.idle.remove(position)?;
        self.bytes -= buffer.len();
        self.stale -= usize::from(position < self.stale);
        Some(buffer)
    }
}

/// Takes out the oldest buffers while `is_due`, to be freed once the lock is released.
fn evict(pool: &mut Pool, is_due: impl Fn(&Pool) -> bool) -> Vec<Buffer> {
    std::iter::from_fn(|| is_due(pool).then(|| pool.remove(0)).flatten()).collect()
}

/// What is kept for later runs and kernels.
pub fn scratch_bytes() -> usize {
    let pooled = pool().bytes;
    pooled + workspace::spare_bytes()
}

/// Frees the scratch memory that nothing has used since the last call.
pub fn release_idle_scratch() {
    workspace::release_idle();
    let mut pool = pool();
    let freed = evict(&mut pool, |pool| pool.stale > 0);
    pool.stale = pool.idle.len();
    drop((pool, freed));
}

/// Makes room for an allocation that the system has refused.
pub fn clear() {
    let _freed = evict(&mut pool(), |_| true);
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { idle: VecDeque::new(), bytes: 0, stale: 0 });
    lock(&POOL)
}

pub type Pooled = Loan<Pool>;

impl Lender for Pool {
    /// The most recently used buffer that fits without much waste is the likeliest to be cached.
    fn lend(bytes: usize) -> Option<Buffer> {
        let mut pool = pool();
        let fitting = bytes..=bytes.saturating_add(bytes / 4);
        let position = pool.idle.iter().rposition(|buffer| fitting.contains(&buffer.len()))?;
        pool.remove(position)
    }

    fn take_back(buffer: Buffer) {
        let most = MOST_BYTES.min(memory::limit() / SHARE_OF_LIMIT);
        if buffer.len() > most {
            return;
        }
        let mut pool = pool();
        pool.bytes += buffer.len();
        pool.idle.push_back(buffer);
        let freed = evict(&mut pool, |pool| pool.bytes > most || pool.idle.len() > MOST_BUFFERS);
        drop((pool, freed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_serves_the_next_of_about_its_size_until_it_has_been_idle() {
        Pooled::take(1000).unwrap().fill(7);
        assert_eq!(*Pooled::take(500).unwrap(), [0; 500]);
        assert_eq!(*Pooled::take(900).unwrap(), [7; 900]);
        release_idle_scratch();
        assert_eq!(*Pooled::take(900).unwrap(), [7; 900]);
        release_idle_scratch();
        assert_eq!(scratch_bytes(), 1000);
        release_idle_scratch();
        assert_eq!(scratch_bytes(), 0);
    }
}
