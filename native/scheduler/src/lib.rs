//! The one scheduler. It has a number of *cores*, and a thread computes only while it holds one.
//!
//! - A [`Job`] is a run, a compilation or the like. Jobs share the cores in time slices.
//! - A kernel *offers* its tasks ([`parallel`]). Workers that find no job help with those.
//! - Whatever is long passes a [`checkpoint`] often. There it stops if it was cancelled, waits if
//!   it is another job's time slice, and lets the BEAM's threads by.
//!
//! Workers are the threads of one rayon pool. A job that waits inside a kernel keeps its thread, so
//! another stands in for that one meanwhile, as in Go's runtime or Java's fork-join pool.

mod aside;
mod attendant;
mod board;
mod cores;
mod courtesy;
mod inbox;
#[cfg(test)]
mod interleavings;
mod interrupts;
mod job;
pub mod lookahead;
mod offer;
pub mod parallel;
mod placement;
mod queue;
mod seats;
pub mod simulation;
mod sleeper;
mod sync;
mod tally;
mod taper;
mod time_slice;
mod work;
mod worker;

pub use aside::{aside, aside_allocating, giving_way};
pub use attendant::Attendant;
pub use cores::{is_alone, most_at_once, set_threads, threads};
pub use courtesy::give_way_as_a_caller;
pub use job::Job;
pub use placement::available_threads;
pub use placement::processors;
pub use queue::Kind;
pub use sync::TIME_SLICE;
pub use time_slice::{as_a_job, checkpoint, drop_all, drop_each, pause, renew, tick};

use std::sync::{Mutex, MutexGuard, PoisonError};

sync::global!(CORES: cores::Cores = cores::Cores::new(worker::work));

/// A panic is reported to its own caller, and must not fail every later one.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
