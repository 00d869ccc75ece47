//! Hands freed memory back to the system.
//!
//! A large heap or binary has a segment of its own. Each scheduler keeps ten dead segments for reuse, and all
//! other threads ten together. The BEAM unmaps one a second, or all of them when an allocation is refused.

use crate::binary::Allocation;

/// No 64-bit address space has so much. More would be refused before the system is asked.
const IMPOSSIBLE_BYTES: usize = usize::MAX >> 4;

/// Other systems' allocators may log it.
fn provoke_refusal() {
    if cfg!(target_os = "linux") {
        Allocation::new(IMPOSSIBLE_BYTES);
    }
}

/// Unmaps this scheduler's, and the shared ones.
#[rustler::nif]
fn unmap_segments() {
    provoke_refusal();
}

/// The shared ones are the largest, since large heaps are collected on dirty schedulers.
#[rustler::nif(schedule = "DirtyIo")]
fn unmap_shared_segments() {
    provoke_refusal();
}

#[rustler::nif(schedule = "DirtyIo")]
fn trim_heap() {
    rexla_tensor::trim_heap();
}
