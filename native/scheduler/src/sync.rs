//! Threads, locks, atomics and the clock. In this crate's unit tests they are shuttle's, which
//! tries their interleavings.

#[cfg(test)]
pub use model::*;
#[cfg(not(test))]
pub use real::*;

pub use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

/// A job keeps its core for this long while others wait. Changing costs a few percent of it, in
/// caches to fill again.
pub const TIME_SLICE: Duration = Duration::from_millis(5);

/// Ample for a module that nests as deep as the limit allows. Only what is used takes memory.
pub const STACK_BYTES: usize = 16 << 20;

#[cfg(not(test))]
mod real {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
    pub use std::sync::{Mutex, MutexGuard};
    pub use std::time::Instant;
    pub use std::{thread, thread_local};

    use crate::inbox::Inbox;
    use std::sync::Arc;

    pub struct Pool(Arc<Inbox>);

    impl Pool {
        /// rayon's threads end once the inbox is closed.
        pub fn new(threads: usize) -> Result<Self, rayon::ThreadPoolBuildError> {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
            let builder = builder.thread_name(|index| format!("rexla-{index}"));
            let (pool, inbox) = (builder.stack_size(super::STACK_BYTES).build()?, Arc::default());
            let own = Self(Arc::clone(&inbox));
            pool.spawn_broadcast(move |_| inbox.serve(None));
            Ok(own)
        }

        pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
            self.0.post(Box::new(work))
        }
    }

    impl Drop for Pool {
        fn drop(&mut self) {
            self.0.close()
        }
    }

    /// Runs `work` on a thread that is not the pool's. That then waits a while for more, since making and ending
    /// one locks the process's mappings, and holds up any BEAM scheduler that maps a binary.
    pub fn stand_in(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        const PATIENCE: std::time::Duration = std::time::Duration::from_millis(250);
        global!(SPARE: Inbox = Inbox::default());
        let Err(work) = SPARE.post_to_sleeper(Box::new(work)) else { return Ok(()) };
        let serve = || {
            work();
            SPARE.serve(Some(PATIENCE))
        };
        spawn("rexla-stand-in", super::STACK_BYTES, serve).map(drop)
    }

    pub fn spawn<T: Send + 'static>(
        name: &str,
        stack_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> std::io::Result<thread::JoinHandle<T>> {
        thread::Builder::new().name(name.into()).stack_size(stack_bytes).spawn(work)
    }

    macro_rules! global {
        ($name:ident: $type:ty = $value:expr) => {
            pub(crate) static $name: std::sync::LazyLock<$type> =
                std::sync::LazyLock::new(|| $value);
        };
    }
    pub(crate) use global;
}

/// No lock here is held while work that may panic runs.
pub fn unpoisoned<T>(result: std::sync::LockResult<T>) -> T {
    result.unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
mod model {
    use shuttle::rand::{Rng, thread_rng};
    use std::cell::Cell;
    use std::ops::{Add, Sub};
    use std::time::Duration;

    pub use shuttle::hint::spin_loop;
    pub use shuttle::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
    pub use shuttle::sync::{Mutex, MutexGuard};
    pub use shuttle::{thread, thread_local};

    /// Between two readings, no time passes or a whole time slice does.
    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    pub struct Instant(Duration);

    impl Instant {
        pub fn now() -> Self {
            std::thread_local!(static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) });
            NOW.set(NOW.get() + super::TIME_SLICE * thread_rng().gen_range(0..2));
            Self(NOW.get())
        }

        pub fn elapsed(self) -> Duration {
            Self::now() - self
        }
    }

    impl Add<Duration> for Instant {
        type Output = Self;

        fn add(self, time: Duration) -> Self {
            Self(self.0 + time)
        }
    }

    impl Sub for Instant {
        type Output = Duration;

        fn sub(self, earlier: Self) -> Duration {
            self.0.saturating_sub(earlier.0)
        }
    }

    pub struct Pool;

    impl Pool {
        pub fn new(_threads: usize) -> Result<Self, rayon::ThreadPoolBuildError> {
            Ok(Self)
        }

        pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
            thread::spawn(work);
        }
    }

    pub fn stand_in(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        thread::spawn(work);
        Ok(())
    }

    pub fn spawn<T: Send + 'static>(
        _name: &str,
        _stack_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> std::io::Result<thread::JoinHandle<T>> {
        Ok(thread::spawn(work))
    }

    macro_rules! global {
        ($name:ident: $type:ty = $value:expr) => {
            shuttle::lazy_static! { pub(crate) static ref $name: $type = $value; }
        };
    }
    pub(crate) use global;
}
