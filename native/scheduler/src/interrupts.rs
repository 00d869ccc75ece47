//! Has work that passes no checkpoint give way all the same: a call into a library, or a graph's tables as they grow.
//!
//! On Linux a timer sends its thread a signal, whose handler does what a checkpoint would, short of unwinding. Go's
//! runtime preempts in the same way. The signal is a real-time one that nothing else handles, and no other thread gets it.

pub use system::{Gate, interrupted, uninterrupted};

#[cfg(all(target_os = "linux", not(test)))]
#[allow(unsafe_code)]
mod system {
    use crate::courtesy;
    use libc::{c_int, c_void, siginfo_t, sigset_t, timer_t};
    use rustix::thread::futex::{self, Flags, Timespec};
    use std::cell::Cell;
    use std::mem::zeroed;
    use std::ptr::{from_ref, null_mut};
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::time::Duration;

    const MOMENT: Duration = Duration::from_micros(100);
    const OPEN: u32 = 0;
    const CLOSED: u32 = 1;

    thread_local! {
        /// This thread's timer, and whether it has been stopped for a wait.
        static RUNNING: Cell<Option<(timer_t, bool)>> = const { Cell::new(None) };
    }

    /// A call waits while this is closed. It may hold a lock of the allocator, so it goes on for a [`MOMENT`] whenever
    /// its patience ends.
    #[derive(Default)]
    pub struct Gate {
        state: AtomicU32,
        patience: Timespec,
    }

    impl Gate {
        /// With a `patience` of less than a second.
        pub fn new(patience: Duration) -> Self {
            let patience = Timespec { tv_sec: 0, tv_nsec: patience.subsec_nanos() as _ };
            Self { state: AtomicU32::new(OPEN), patience }
        }

        pub fn closed_during<T>(&self, work: impl FnOnce() -> T) -> T {
            self.state.store(CLOSED, SeqCst);
            let outcome = work();
            self.state.store(OPEN, SeqCst);
            _ = futex::wake(&self.state, Flags::PRIVATE, 1);
            outcome
        }

        /// Says whether it is open by now.
        fn wait(&self) -> bool {
            _ = futex::wait(&self.state, Flags::PRIVATE, CLOSED, Some(&self.patience));
            self.state.load(SeqCst) == OPEN
        }
    }

    /// Makes the call on this thread, uninterrupted if the system has no signal or timer to spare.
    pub fn interrupted<T>(gate: &Gate, call: impl FnOnce() -> T) -> T {
        static SIGNAL: LazyLock<Option<c_int>> =
            LazyLock::new(|| (libc::SIGRTMIN()..libc::SIGRTMAX()).rev().find(|&own| handle(own)));
        let timer = Timer { id: Cell::new(null_mut()), gate };
        let _running =
            SIGNAL.filter(|_| RUNNING.get().is_none()).and_then(|signal| timer.start(signal));
        call()
    }

    /// For a thread that waits, or gives way by itself. Its next signal comes only if it then fails to.
    #[inline]
    pub fn uninterrupted<T>(wait: impl FnOnce() -> T) -> T {
        let Some((id, false)) = RUNNING.get() else { return wait() };
        // SAFETY: `Running` takes it from there before it deletes it, and outlives this call.
        let set = |interval| unsafe { set_timer(id, interval) };
        set(Duration::ZERO);
        RUNNING.set(Some((id, true)));
        let outcome = wait();
        set(courtesy::LONGEST_INTERVAL);
        RUNNING.set(Some((id, false)));
        outcome
    }

    /// Says whether this signal was free, and now has the handler.
    fn handle(signal: c_int) -> bool {
        // SAFETY: zeros are a valid action. The handler has the type that `SA_SIGINFO` asks for.
        unsafe {
            let (mut old, mut new): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
            new.sa_sigaction = on_signal as *const () as usize;
            new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, null_mut(), &mut old) == 0
                && old.sa_sigaction == libc::SIG_DFL
                && libc::sigaction(signal, &new, null_mut()) == 0
        }
    }

    /// It makes only system calls, and touches no lock, allocator or thread-local variable.
    unsafe extern "C" fn on_signal(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: the system passes valid information. What a timer sends has the address of its `Timer`, which
        // `Running` borrows until that can no longer arrive.
        let timer = unsafe {
            if (*info).si_code != libc::SI_TIMER {
                return;
            }
            &*(*info).si_value().sival_ptr.cast::<Timer>()
        };
        timer.set(if timer.gate.wait() { courtesy::give_way_in_a_handler() } else { MOMENT });
    }

    /// It signals the thread that started it, once each time that it is set.
    struct Timer<'a> {
        id: Cell<timer_t>,
        gate: &'a Gate,
    }

    struct Running<'a>(&'a Timer<'a>, sigset_t);

    impl Timer<'_> {
        fn start(&self, signal: c_int) -> Option<Running<'_>> {
            // SAFETY: zeros are a valid event and set, and each call writes only to what it is given.
            unsafe {
                let (mut event, mut signals): (libc::sigevent, _) = (zeroed(), zeroed());
                (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
                event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_nonzero().get();
                event.sigev_value.sival_ptr = from_ref(self).cast_mut().cast();
                if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, self.id.as_ptr()) != 0 {
                    return None;
                }
                libc::sigaddset(&mut signals, signal);
                libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, null_mut());
                self.set(courtesy::INTERVAL);
                RUNNING.set(Some((self.id.get(), false)));
                Some(Running(self, signals))
            }
        }

        fn set(&self, interval: Duration) {
            // SAFETY: it is only set while it runs.
            unsafe { set_timer(self.id.get(), interval) }
        }
    }

    /// For less than a second from now. Zero stops it.
    ///
    /// # Safety
    /// The timer must exist.
    unsafe fn set_timer(id: timer_t, interval: Duration) {
        // SAFETY: zeros are a valid time, and the caller vouches for the timer.
        unsafe {
            let mut time: libc::itimerspec = zeroed();
            time.it_value.tv_nsec = interval.subsec_nanos() as _;
            libc::timer_settime(id, 0, &time, null_mut());
        }
    }

    impl Drop for Running<'_> {
        fn drop(&mut self) {
            let Self(timer, signals) = self;
            RUNNING.set(None);
            // SAFETY: the timer is this one's, and zeros are a valid time. Its last signal may be pending, and is
            // taken here, since the thread's next timer would let it in.
            unsafe {
                libc::pthread_sigmask(libc::SIG_BLOCK, signals, null_mut());
                libc::timer_delete(timer.id.get());
                libc::sigtimedwait(signals, null_mut(), &zeroed());
            }
        }
    }
}

#[cfg(not(all(target_os = "linux", not(test))))]
mod system {
    #[derive(Default)]
    pub struct Gate(());

    impl Gate {
        pub fn new(_patience: std::time::Duration) -> Self {
            Self(())
        }

        pub fn closed_during<T>(&self, work: impl FnOnce() -> T) -> T {
            work()
        }
    }

    pub fn interrupted<T>(_gate: &Gate, call: impl FnOnce() -> T) -> T {
        call()
    }

    pub fn uninterrupted<T>(wait: impl FnOnce() -> T) -> T {
        wait()
    }
}
