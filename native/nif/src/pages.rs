//! The pages under results, on Linux.
//!
//! The BEAM keeps only a few of the segments that held large binaries, and maps the others afresh. Linux
//! fills many pages in one call in half the time that it takes to fault each of them in.
//!
//! A call about pages waits for the lock on the process's mappings, which a thread that frees a large array holds for
//! milliseconds. So none is made for the small results of a BEAM scheduler, unless their memory is fresh.
#![allow(unsafe_code)]

use rexla_scheduler::{lock, parallel};
use rexla_tensor::huge_pages::{self, HUGE_PAGE};
use rustix::time::{ClockId, clock_gettime};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Larger memory has mostly huge pages, and would leave the caches before it is written.
const FILLED: Range<usize> = 192 << 10..8 << 20;
/// A whole number of pages on any system.
const PIECE: usize = 64 << 10;
const WORK_PER_BYTE: usize = 8;
/// Some twenty times what clearing a huge page takes.
const STALL: Duration = Duration::from_millis(2);
const WARINESS: Duration = Duration::from_secs(1);

/// Until when results that are [`FILLED`] do without huge pages.
static WARY_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

/// For memory that is about to be written, on all threads.
#[inline]
pub fn prepare(memory: &mut [MaybeUninit<u8>]) {
    match memory.len() {
        bytes if bytes < FILLED.start => {}
        ..HUGE_PAGE => fault_in(memory, |fault| fault()),
        bytes if bytes < FILLED.end => fault_in_warily(memory),
        _ => huge_pages::prefer(memory),
    }
}

/// A huge page can stall its processor for milliseconds, timers and all, while the system compacts memory or a virtual
/// machine's host provides it. So after a stall, the results that gain least do without for a while.
fn fault_in_warily(memory: &mut [MaybeUninit<u8>]) {
    if lock(&WARY_UNTIL).is_none_or(|end| Instant::now() >= end) {
        huge_pages::prefer(memory);
    }
    // Being preempted is no stall.
    let own_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    fault_in(memory, |fault| {
        let before = own_time();
        fault();
        if own_time() - before > STALL {
            *lock(&WARY_UNTIL) = Some(Instant::now() + WARINESS);
        }
    })
}

/// Does so if `memory` has not been touched yet. Whatever may fault is done through `watch`.
fn fault_in(memory: &mut [MaybeUninit<u8>], watch: impl Fn(&mut dyn FnMut()) + Sync) {
    let skipped = memory.as_ptr().addr().wrapping_neg() % PIECE;
    let (memory, before) = (&mut memory[skipped..], faults());
    watch(&mut || _ = std::hint::black_box(memory[0].write(0)));
    if faults() == before {
        return;
    }
    parallel::for_each(memory.len() * WORK_PER_BYTE, memory.chunks_mut(2 * PIECE), |part| {
        let (start, bytes) = (part.as_mut_ptr().cast(), part.len());
        // SAFETY: this advice changes no contents. A kernel that lacks it faults as usual.
        watch(&mut || _ = unsafe { libc::madvise(start, bytes, libc::MADV_POPULATE_WRITE) })
    });
}

/// How many this thread has had.
fn faults() -> libc::c_long {
    // SAFETY: zeros are a valid `rusage`, and the call writes only to that.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_minflt
    }
}
