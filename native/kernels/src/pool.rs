//! Keeps the buffers of dead intermediates and large workspaces for the next ones. Fresh pages cost
//! several times more to fault in than to fill.
//!
//! Each thread puts buffers on one of several shelves, and looks there first, so runs on different
//! threads seldom want the same lock.

use crate::loan::{Lender, Loan};
use crate::workspace;
use rexla_scheduler::lock;
use rexla_tensor::{Buffer, memory};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Past either limit, the buffers that have waited longest go back to the system.
const MOST_BYTES: usize = 256 << 20;
const MOST_BUFFERS_ON_A_SHELF: usize = 256;
/// Nor does it keep more than this part of the memory limit.
const SHARE_OF_LIMIT: usize = 8;
const SHELF_COUNT: usize = 32;

static SHELVES: [Shelf; SHELF_COUNT] = [const { Shelf::new() }; SHELF_COUNT];
static BYTES: AtomicUsize = AtomicUsize::new(0);

#[repr(align(128))]
struct Shelf {
    /// The most recently used last, each with whether it was here at the last
    /// [`release_idle_scratch`].
    idle: Mutex<VecDeque<(Buffer, bool)>>,
    /// So that an empty shelf need not be locked.
    count: AtomicUsize,
}

impl Shelf {
    const fn new() -> Self {
        Self { idle: Mutex::new(VecDeque::new()), count: AtomicUsize::new(0) }
    }

    /// The caller frees it, once the lock is released.
    fn take(&self, find: impl Fn(&VecDeque<(Buffer, bool)>) -> Option<usize>) -> Option<Buffer> {
        let mut idle = (self.count.load(Relaxed) > 0).then(|| lock(&self.idle))?;
        let (buffer, _) = find(&idle).and_then(|position| idle.remove(position))?;
        self.count.store(idle.len(), Relaxed);
        BYTES.fetch_sub(buffer.len(), Relaxed);
        Some(buffer)
    }

    fn take_oldest(&self) -> Option<Buffer> {
        self.take(|_| Some(0))
    }
}

/// This thread's first.
fn shelves() -> impl DoubleEndedIterator<Item = &'static Shelf> {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN: usize = THREADS.fetch_add(1, Relaxed) % SHELF_COUNT);
    let (before, from_own) = SHELVES.split_at(OWN.with(|own| *own));
    from_own.iter().chain(before)
}

/// What is kept for later runs and kernels.
pub fn scratch_bytes() -> usize {
    BYTES.load(Relaxed) + workspace::spare_bytes()
}

/// Frees the scratch memory that nothing has used since the last call.
pub fn release_idle_scratch() {
    workspace::release_idle();
    for shelf in &SHELVES {
        while shelf.take(|idle| idle.front()?.1.then_some(0)).is_some() {}
        lock(&shelf.idle).iter_mut().for_each(|(_, is_stale)| *is_stale = true);
    }
}

/// Makes room for an allocation that the system has refused.
pub fn clear() {
    while SHELVES.iter().find_map(Shelf::take_oldest).is_some() {}
}

pub struct Pool;

pub type Pooled = Loan<Pool>;

impl Lender for Pool {
    /// The most recently used buffer that fits without much waste is the likeliest to be cached.
    fn lend(bytes: usize) -> Option<Buffer> {
        latest_of(bytes..=bytes.saturating_add(bytes / 4))
    }

    fn take_back(buffer: Buffer) {
        let most = MOST_BYTES.min(memory::limit() / SHARE_OF_LIMIT);
        let Some(own) = shelves().next().filter(|_| buffer.len() <= most) else { return };
        BYTES.fetch_add(buffer.len(), Relaxed);
        let mut idle = lock(&own.idle);
        idle.push_back((buffer, false));
        let count = idle.len();
        own.count.store(count, Relaxed);
        drop(idle);
        if count > MOST_BUFFERS_ON_A_SHELF {
            own.take_oldest();
        }
        while BYTES.load(Relaxed) > most && shelves().rev().find_map(Shelf::take_oldest).is_some() {
        }
    }
}

pub struct BriefPool;

/// Memory that all the threads of one kernel share while it runs.
pub type SharedScratch = Loan<BriefPool>;

impl Lender for BriefPool {
    /// It is soon given back, so it may waste more to be in the cache.
    fn lend(bytes: usize) -> Option<Buffer> {
        latest_of(
            bytes..=bytes.saturating_add(bytes.saturating_mul(7).min(workspace::LARGEST_KEPT)),
        )
    }

    fn take_back(buffer: Buffer) {
        Pool::take_back(buffer)
    }
}

fn latest_of(sizes: RangeInclusive<usize>) -> Option<Buffer> {
    let fits = |(buffer, _): &(Buffer, bool)| sizes.contains(&buffer.len());
    shelves().find_map(|shelf| shelf.take(|idle| idle.iter().rposition(fits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_serves_the_next_of_about_its_size_until_it_has_been_idle() {
        std::thread::spawn(|| Pooled::take(1000).unwrap().fill(7)).join().unwrap();
        assert_eq!(*Pooled::take(500).unwrap(), [0; 500]);
        assert_eq!(*Pooled::take(900).unwrap(), [7; 900]);
        // What is soon given back takes the latest, though another fits better.
        assert_eq!(*SharedScratch::take(400).unwrap(), [7; 400]);
        release_idle_scratch();
        assert_eq!(*Pooled::take(900).unwrap(), [7; 900]);
        release_idle_scratch();
        assert_eq!(scratch_bytes(), 1000);
        release_idle_scratch();
        assert_eq!(scratch_bytes(), 0);
    }
}
