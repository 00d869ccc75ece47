//! For a call into a library, which has no checkpoints.

use crate::interrupts::{Gate, interrupted, uninterrupted};
use crate::sync::{self, Instant, STACK_BYTES, thread};
use crate::{courtesy, lock, time_slice};
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const LOOK_AGAIN: Duration = Duration::from_millis(1);
/// The longest that a waiting call stands still. Each time that it goes on, it may stall on a fresh page.
const PATIENCE: Duration = Duration::from_millis(20);
/// One that allocates all the time often waits with a lock that a short run needs.
const PATIENCE_WHILE_ALLOCATING: Duration = Duration::from_millis(3);

/// For one of a few milliseconds. It keeps its core, but gives way to the BEAM.
pub fn giving_way<T>(call: impl FnOnce() -> T) -> T {
    match time_slice::current_job() {
        Some(_) => interrupted(&Gate::default(), call),
        None => call(),
    }
}

/// Makes the call on a thread of its own, while this one passes checkpoints in its place. The call waits while
/// this one does. If the job is cancelled, it finishes with whatever time no other thread wants.
pub fn aside<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    if time_slice::current_job().is_none() {
        return call();
    }
    // It is still here if the system refuses a thread.
    let call = Arc::new(Mutex::new(Some(call)));
    let make = move || lock(&call).take().expect("it is made once")();
    on_a_thread(STACK_BYTES, PATIENCE, make.clone()).unwrap_or_else(|_| make())
}

/// The same, for a call that makes many small allocations, and may recurse deeply.
pub fn aside_allocating<T: Send + 'static>(
    stack_bytes: usize,
    call: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    on_a_thread(stack_bytes, PATIENCE_WHILE_ALLOCATING, call)
}

fn on_a_thread<T: Send + 'static>(
    stack_bytes: usize,
    patience: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<T> {
    let (shared, waiter) =
        (Arc::new((AtomicBool::new(false), Gate::new(patience))), thread::current());
    let (own, (is_done, gate)) = (Arc::clone(&shared), &*shared);
    let thread = sync::spawn("rexla-aside", stack_bytes, move || {
        let (is_done, gate) = &*own;
        let outcome = interrupted(gate, || panic::catch_unwind(panic::AssertUnwindSafe(call)));
        is_done.store(true, SeqCst);
        waiter.unpark();
        outcome
    })?;
    // It is the call that gives way. Two threads that both did would yield to each other.
    uninterrupted(|| {
        while !is_done.load(SeqCst) {
            courtesy::begin(Instant::now());
            if !time_slice::pause_behind(gate) {
                set_idle_priority(&thread);
                time_slice::checkpoint();
            }
            thread::park_timeout(LOOK_AGAIN);
        }
    });
    Ok(thread.join().flatten().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

#[cfg(all(target_os = "linux", not(test)))]
#[allow(unsafe_code)]
fn set_idle_priority<T>(thread: &thread::JoinHandle<T>) {
    use std::os::unix::thread::JoinHandleExt;
    // SAFETY: zeros are valid parameters, and the handle keeps the thread's id valid.
    unsafe {
        let parameters: libc::sched_param = std::mem::zeroed();
        libc::pthread_setschedparam(thread.as_pthread_t() as _, libc::SCHED_IDLE, &parameters)
    };
}

#[cfg(not(all(target_os = "linux", not(test))))]
fn set_idle_priority<T>(_thread: &thread::JoinHandle<T>) {}
