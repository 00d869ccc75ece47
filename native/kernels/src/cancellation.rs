//! Lets another thread stop a long kernel. The kernel unwinds from its next [`check`], so nothing
//! ever reads what it left half written.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static WATCHED: RefCell<Option<Signal>> = const { RefCell::new(None) };
}

#[derive(Clone, Default)]
pub struct Signal(Arc<AtomicBool>);

struct Cancelled;

impl Signal {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Gives nothing if `work` was cancelled.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let outer = WATCHED.replace(Some(self.clone()));
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        WATCHED.set(outer);
        match outcome {
            Ok(value) => Some(value),
            Err(payload) if payload.is::<Cancelled>() => None,
            Err(payload) => panic::resume_unwind(payload),
        }
    }

    /// The signal that this thread watches, for its helpers to watch too.
    pub(crate) fn current() -> Option<Self> {
        WATCHED.with_borrow(Clone::clone)
    }
}

/// Unwinds if the signal that this thread watches has been given.
pub fn check() {
    let is_given = |signal: &Signal| signal.0.load(Ordering::Relaxed);
    if WATCHED.with_borrow(|watched| watched.as_ref().is_some_and(is_given)) {
        panic::resume_unwind(Box::new(Cancelled));
    }
}
