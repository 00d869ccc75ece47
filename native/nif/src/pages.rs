//! The pages under results.
//!
//! The BEAM keeps only a few of the segments that held large binaries, and maps the others afresh. Linux
//! fills many pages in one call in half the time that it takes to fault each of them in.
#![allow(unsafe_code)]

use rexla_scheduler::lock;
use rexla_tensor::huge_pages::{self, HUGE_PAGE};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

/// Larger memory has mostly huge pages, and would leave the caches before it is written.
const FILLED: Range<usize> = 192 << 10..8 << 20;

/// Until when results that are [`FILLED`] do without huge pages.
static WARY_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

/// A huge page can stall its processor for milliseconds, timers and all, while the system compacts memory or a virtual
/// machine's host provides it. So after a stall, the results that gain least do without for a while.
pub fn prefer_huge(memory: &mut [MaybeUninit<u8>]) {
    let is_wary = || lock(&WARY_UNTIL).is_some_and(|end| Instant::now() < end);
    if !((HUGE_PAGE..FILLED.end).contains(&memory.len()) && is_wary()) {
        huge_pages::prefer(memory);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn fault_in(_memory: &mut [MaybeUninit<u8>]) {}

/// Does so on all threads, if `memory` has not been touched yet.
#[cfg(target_os = "linux")]
pub fn fault_in(memory: &mut [MaybeUninit<u8>]) {
    use rexla_scheduler::parallel;
    use rustix::time::{ClockId, clock_gettime};
    use std::time::Duration;

    /// A whole number of pages on any system.
    const PIECE: usize = 64 << 10;
    const WORK_PER_BYTE: usize = 8;
    /// Some twenty times what clearing a huge page takes.
    const STALL: Duration = Duration::from_millis(2);
    const WARINESS: Duration = Duration::from_secs(1);

    if !FILLED.contains(&memory.len()) {
        return;
    }
    // Being preempted is no stall.
    let own_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let skipped = memory.as_ptr().addr().wrapping_neg() % PIECE;
    let (memory, mut is_resident) = (&mut memory[skipped..], 0);
    // SAFETY: it asks about one page, and so writes one byte.
    unsafe { libc::mincore(memory.as_mut_ptr().cast(), 1, &mut is_resident) };
    if is_resident & 1 == 0 {
        parallel::for_each(memory.len() * WORK_PER_BYTE, memory.chunks_mut(2 * PIECE), |part| {
            let before = own_time();
            // SAFETY: this advice changes no contents. A kernel that lacks it faults as usual.
            unsafe {
                libc::madvise(part.as_mut_ptr().cast(), part.len(), libc::MADV_POPULATE_WRITE)
            };
            if own_time() - before > STALL {
                *lock(&WARY_UNTIL) = Some(Instant::now() + WARINESS);
            }
        });
    }
}
