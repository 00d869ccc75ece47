//! Which processor a thread is on.
//!
//! Linux often wakes a caller on the processor of the worker that replied to it, and leaves the two
//! there for milliseconds while another is idle. So a thread that joins a busy one moves off that
//! one's processor. Likewise a thread that is handed a core is often woken beside another worker, since the
//! one that gave it up is not asleep yet. So it moves to that one's processor. No thread is ever pinned.

pub use system::{Processor, processors};

/// The cores that this process may use, or its cgroup's CPU quota if that is less.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[cfg(all(target_os = "linux", not(test)))]
mod system {
    use crossbeam_utils::CachePadded;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    /// How many threads can run at the same moment. A CPU quota does not lessen it.
    pub fn processors() -> usize {
        static COUNT: LazyLock<usize> = LazyLock::new(|| {
            sched_getaffinity(None).map_or(usize::MAX, |allowed| allowed.count() as usize)
        });
        *COUNT
    }

    #[derive(Clone, Copy, PartialEq)]
    pub struct Processor(usize);

    impl Processor {
        pub fn current() -> Self {
            Self(sched_getcpu())
        }

        /// Moves this thread elsewhere if it is here.
        pub fn avoid(self) {
            if self == Self::current() {
                move_within(|processors| processors.unset(self.0))
            }
        }

        /// Has a worker `give_way` here, and says whether another did the same meanwhile.
        pub fn is_shared_during(self, give_way: impl FnOnce()) -> bool {
            static TIMES: [CachePadded<AtomicUsize>; CpuSet::MAX_CPU] =
                [const { CachePadded::new(AtomicUsize::new(0)) }; _];
            let times = &TIMES[self.0 % TIMES.len()];
            let own = times.fetch_add(1, Relaxed) + 1;
            give_way();
            times.load(Relaxed) != own
        }

        /// Moves this thread here, if it is allowed to be.
        pub fn enter(self) {
            if self != Self::current() {
                move_within(|processors| {
                    if processors.is_set(self.0) {
                        *processors = CpuSet::new();
                        processors.set(self.0)
                    }
                })
            }
        }
    }

    /// Moves this thread to one of the processors that `narrow` leaves it. It stays if the system refuses.
    fn move_within(narrow: impl FnOnce(&mut CpuSet)) {
        let Ok(allowed) = sched_getaffinity(None) else { return };
        let mut fewer = allowed;
        narrow(&mut fewer);
        if sched_setaffinity(None, &fewer).is_ok() {
            _ = sched_setaffinity(None, &allowed);
        }
    }
}

#[cfg(not(all(target_os = "linux", not(test))))]
mod system {
    /// Shuttle's threads have a processor each.
    pub fn processors() -> usize {
        static COUNT: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(super::available_threads);
        if cfg!(test) { usize::MAX } else { *COUNT }
    }

    #[derive(Clone, Copy)]
    pub struct Processor;

    impl Processor {
        pub fn current() -> Self {
            Self
        }

        pub fn avoid(self) {}

        pub fn is_shared_during(self, give_way: impl FnOnce()) -> bool {
            give_way();
            false
        }

        pub fn enter(self) {}
    }
}
