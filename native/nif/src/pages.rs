//! The BEAM keeps only a few of the segments that held large binaries, and maps the others afresh. Linux
//! fills many pages in one call in half the time that it takes to fault each of them in.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

#[cfg(not(target_os = "linux"))]
pub fn fault_in(_memory: &mut [MaybeUninit<u8>]) {}

/// Does so on all threads, if `memory` has not been touched yet.
#[cfg(target_os = "linux")]
pub fn fault_in(memory: &mut [MaybeUninit<u8>]) {
    use rexla_scheduler::parallel;

    /// Larger memory has mostly huge pages, and would leave the caches before it is written.
    const SIZES: std::ops::Range<usize> = 192 << 10..8 << 20;
    /// A whole number of pages on any system.
    const PIECE: usize = 64 << 10;
    const WORK_PER_BYTE: usize = 8;

    if !SIZES.contains(&memory.len()) {
        return;
    }
    let skipped = memory.as_ptr().addr().wrapping_neg() % PIECE;
    let (memory, mut is_resident) = (&mut memory[skipped..], 0);
    // SAFETY: it asks about one page, and so writes one byte.
    unsafe { libc::mincore(memory.as_mut_ptr().cast(), 1, &mut is_resident) };
    if is_resident & 1 == 0 {
        parallel::for_each(memory.len() * WORK_PER_BYTE, memory.chunks_mut(2 * PIECE), |part| {
            // SAFETY: this advice changes no contents. A kernel that lacks it faults as usual.
            unsafe {
                libc::madvise(part.as_mut_ptr().cast(), part.len(), libc::MADV_POPULATE_WRITE)
            };
        });
    }
}
