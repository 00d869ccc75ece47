//! Counts the cores, and hands them out.
//!
//! No core is free while the queue holds more than the idle workers will take. All that changes a
//! count is under one lock, which a kernel takes only to wake a worker.

use crate::CORES;
use crate::interrupts::uninterrupted;
use crate::placement::{Processor, available_threads, processors};
use crate::queue::{Kind, Queue, Signal, TimeSlices, Waiting, What};
use crate::seats::share_of;
use crate::sleeper::Sleeper;
use crate::sync::unpoisoned;
use crate::sync::{self, AtomicBool, AtomicUsize, Mutex, MutexGuard, Pool, Relaxed, SeqCst};
use crate::tally::Tally;
use crossbeam_utils::CachePadded;
use rayon::ThreadPoolBuildError;
use std::sync::Arc;

/// Each thread that is woken wakes so many more, so that all are awake after a few wake-ups' time.
pub const WOKEN_AT_ONCE: usize = 3;

/// How many of the `wanted` workers are left for each of those that are `woken` first to recruit.
pub fn delegate(wanted: usize, woken: usize) -> impl Iterator<Item = usize> {
    (0..woken).map(move |own| share_of(own, woken, wanted - woken).len())
}

pub struct Cores {
    /// What a new worker does.
    work: fn(Home),
    state: Mutex<State>,
    count: AtomicUsize,
    /// By workers, idle ones too.
    held: AtomicUsize,
    /// Whether the queue has anything.
    is_awaited: AtomicBool,
    /// Workers that look for something to do.
    idle: Tally,
    /// Callers that compute on their own thread. Helpers make room for them, and jobs do not.
    guests: CachePadded<AtomicUsize>,
    /// Guests that wait for their job's tasks, and helpers that are at a filler.
    at_hand: Tally,
}

struct State {
    queue: Queue,
    /// Nothing if the system refused the threads.
    pool: Option<Arc<Threads>>,
    most_held: usize,
}

struct Threads {
    pool: Pool,
    /// How many of them run no worker.
    asleep: AtomicUsize,
}

impl Threads {
    fn new(count: usize) -> Result<Arc<Self>, ThreadPoolBuildError> {
        Ok(Arc::new(Self { pool: Pool::new(count)?, asleep: AtomicUsize::new(count) }))
    }

    fn reserve(&self) -> bool {
        self.asleep.fetch_update(SeqCst, SeqCst, |asleep| asleep.checked_sub(1)).is_ok()
    }

    /// One must have been reserved.
    fn wake(self: &Arc<Self>, work: impl FnOnce(Home) + Send + 'static) {
        let home = Home(Some(Arc::clone(self)));
        self.pool.spawn(move || work(home));
    }
}

/// The thread of a worker, which it gives back with its core.
pub struct Home(Option<Arc<Threads>>);

impl Drop for Home {
    fn drop(&mut self) {
        if let Some(threads) = &self.0 {
            threads.asleep.fetch_add(1, SeqCst);
        }
    }
}

/// Sets how many threads may compute at once. Work that is under way goes on.
pub fn set_threads(threads: usize) -> Result<(), ThreadPoolBuildError> {
    let pool = Threads::new(threads)?;
    let mut state = CORES.lock();
    (state.pool, state.most_held) = (Some(pool), 0);
    CORES.count.store(threads, Relaxed);
    CORES.hand_out(&mut state);
    Ok(())
}

#[inline]
pub fn threads() -> usize {
    CORES.count.load(Relaxed)
}

/// For a job: whether no other thread computes, or waits to.
pub fn is_alone() -> bool {
    CORES.spare() + CORES.idle() as isize + 1 >= threads() as isize && !CORES.is_awaited()
}

/// The most workers that have held a core at once, since the number was set.
pub fn most_at_once() -> usize {
    CORES.lock().most_held
}

impl Cores {
    pub fn new(work: fn(Home)) -> Self {
        let count = available_threads();
        let state = State { queue: Queue::default(), pool: Threads::new(count).ok(), most_held: 0 };
        Self {
            work,
            state: Mutex::new(state),
            count: AtomicUsize::new(count),
            held: AtomicUsize::new(0),
            is_awaited: AtomicBool::new(false),
            idle: Tally::new(),
            guests: CachePadded::new(AtomicUsize::new(0)),
            at_hand: Tally::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }

    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.is_awaited.load(SeqCst)
    }

    /// Whether a job waits for a core, or too many threads compute.
    #[inline]
    pub fn are_wanted(&self) -> bool {
        self.is_awaited() || self.spare() < 0
    }

    #[inline]
    pub fn are_any_held(&self) -> bool {
        self.held.load(Relaxed) > 0
    }

    #[inline]
    pub fn idle(&self) -> usize {
        self.idle.total()
    }

    /// Cores that neither a worker nor a guest has. Negative if there are too many of those.
    #[inline]
    pub fn spare(&self) -> isize {
        let taken = self.held.load(Relaxed) + self.guests.load(Relaxed);
        self.count.load(Relaxed) as isize - taken as isize
    }

    pub fn set_idle(&self, is_idle: bool) {
        // A worker counts itself out before it reads `is_awaited`, and `hand_out` does the opposite.
        // So one of them sees the other.
        self.idle.count(is_idle)
    }

    pub fn set_guest(&self, is_guest: bool) {
        match is_guest {
            true => self.guests.fetch_add(1, Relaxed),
            false => self.guests.fetch_sub(1, Relaxed),
        };
    }

    pub fn set_at_hand(&self, is_at_hand: bool) {
        self.at_hand.count(is_at_hand)
    }

    pub fn set_attendant(&self, is_attendant: bool) {
        self.set_guest(is_attendant);
        self.set_at_hand(is_attendant);
    }

    /// Threads that might take up an offer without being woken.
    #[inline]
    pub fn awake(&self) -> usize {
        self.idle() + self.at_hand.total()
    }

    fn take_core(&self, state: &mut State) {
        state.most_held = state.most_held.max(self.held.fetch_add(1, Relaxed) + 1);
    }

    /// Gives the free cores to what waits, after any change to either.
    fn hand_out(&self, state: &mut State) {
        self.hand_over(state, None)
    }

    /// The same for a thread that is about to sleep. The first to get a core gets its processor too.
    fn hand_over(&self, state: &mut State, mut vacated: Option<Processor>) {
        self.is_awaited.store(state.queue.len() > 0, SeqCst);
        while self.held.load(Relaxed) < threads() {
            let idle = self.idle();
            let waiting = match state.queue.pop_thread(idle) {
                None if state.queue.len() <= idle => break,
                None if self.start_worker(state, vacated.take()) => continue,
                // Without a new thread, only those that have one can go on.
                None => state.queue.pop_thread(usize::MAX),
                some => some,
            };
            let Some(Waiting { what: What::Thread(sleeper), .. }) = waiting else { break };
            self.take_core(state);
            sleeper.give_core(vacated.take());
        }
        self.is_awaited.store(state.queue.len() > 0, SeqCst);
    }

    fn start_worker(&self, state: &mut State, vacated: Option<Processor>) -> bool {
        self.set_idle(true);
        let work = self.work;
        let work = move |home| {
            vacated.into_iter().for_each(Processor::enter);
            work(home)
        };
        match state.pool.as_ref().filter(|threads| threads.reserve()) {
            Some(threads) => threads.wake(work),
            None if sync::stand_in(move || work(Home(None))).is_ok() => {}
            None => {
                self.set_idle(false);
                return false;
            }
        }
        self.take_core(state);
        true
    }

    /// Spare cores that a processor is free for. One helper more would only slow the others.
    #[inline]
    pub fn spare_for_helpers(&self) -> usize {
        (self.spare().max(0) as usize).saturating_sub(threads().saturating_sub(processors()))
    }

    /// Has up to so many workers woken to help, if there are cores for them.
    pub fn recruit(&self, wanted: usize) {
        self.recruit_through(WOKEN_AT_ONCE, wanted)
    }

    /// This thread wakes only the `first` so many, and leaves the others to those.
    pub fn recruit_through(&self, first: usize, wanted: usize) {
        // On a busy node there is seldom one, and the lock is in demand.
        if wanted == 0 || self.spare_for_helpers() == 0 {
            return;
        }
        let mut state = self.lock();
        let Some(threads) = state.pool.clone() else { return };
        let wanted = wanted.min(self.spare_for_helpers());
        let woken = (0..wanted.min(first)).take_while(|_| threads.reserve()).count();
        for _ in 0..woken {
            self.take_core(&mut state);
            self.set_idle(true);
        }
        drop(state);
        let work = self.work;
        for more in delegate(wanted, woken) {
            threads.wake(move |home| {
                CORES.recruit(more);
                work(home)
            });
        }
    }

    pub fn submit(&self, job: Waiting) {
        let mut state = self.lock();
        state.queue.push(job, true, threads());
        self.hand_out(&mut state);
    }

    /// Ends a job's time slice. It queues again if there is more, unless it has been cancelled.
    pub fn end_slice(&self, kind: Kind, more: Option<Waiting>, has_core: bool) {
        let mut state = self.lock();
        state.queue.vacate(kind);
        let cancelled = match more {
            Some(more) if !more.signal.load(SeqCst) => {
                state.queue.push(more, false, threads());
                None
            }
            other => other,
        };
        // A worker that still has its core looks at the queue next.
        let count_it = |is_in: bool| {
            if has_core {
                self.set_idle(is_in)
            }
        };
        count_it(true);
        self.hand_out(&mut state);
        count_it(false);
        drop((state, cancelled));
    }

    /// For a worker that holds a core and has nothing to do with it.
    pub fn next(&self, is_tired: bool, home: &mut Home) -> Next {
        let mut state = self.lock();
        let is_surplus = self.held.load(Relaxed) > threads();
        let next = match if is_surplus { None } else { state.queue.pop() } {
            Some(Waiting { signal, what: What::Job(kind, time_slices) }) => {
                Next::Job(signal, kind, time_slices)
            }
            Some(Waiting { what: What::Thread(sleeper), .. }) => {
                sleeper.give_core(Some(Processor::current()));
                Next::Leave
            }
            None if is_tired || self.spare() < 0 => {
                self.held.fetch_sub(1, Relaxed);
                Next::Leave
            }
            None => Next::Stay,
        };
        if let Next::Leave = next {
            *home = Home(None);
        }
        self.hand_out(&mut state);
        next
    }

    pub fn release(&self) {
        let mut state = self.lock();
        self.held.fetch_sub(1, Relaxed);
        self.hand_out(&mut state);
    }

    /// Queues this thread for a core. One that it has goes to those before it. Gives false, and no
    /// core, if the job is cancelled first.
    pub fn wait_for_core(&self, signal: &Signal, has_one: bool) -> bool {
        let sleeper = Arc::new(Sleeper::current());
        let what = What::Thread(Arc::clone(&sleeper));
        let mut state = self.lock();
        self.held.fetch_sub(usize::from(has_one), Relaxed);
        if !signal.load(SeqCst) {
            state.queue.push(Waiting { signal: Arc::clone(signal), what }, !has_one, threads());
        }
        self.hand_over(&mut state, Some(Processor::current()));
        drop(state);
        uninterrupted(|| sleeper.sleep(|| signal.load(SeqCst)));
        sleeper.has_core() || {
            // The signal is set under the lock, so by now the entry has a core or has been removed.
            let _state = self.lock();
            sleeper.has_core()
        }
    }

    /// Gives the time slices that had not begun, for the caller to drop.
    pub fn cancel(&self, signal: &Signal) -> Vec<Waiting> {
        let mut state = self.lock();
        signal.store(true, SeqCst);
        let removed = state.queue.remove_cancelled();
        for waiting in &removed {
            if let What::Thread(sleeper) = &waiting.what {
                sleeper.wake();
            }
        }
        self.hand_out(&mut state);
        removed
    }
}

pub enum Next {
    Job(Signal, Kind, TimeSlices),
    /// Nothing waits, so it may help or linger.
    Stay,
    /// It has its core no longer.
    Leave,
}
