//! Shares tasks between the calling thread and rayon's.
//!
//! The caller starts at once and never waits for a helper to wake, only for one that has taken
//! a task. So sharing costs little when it fails, and a small run never queues behind a large one.
#![allow(unsafe_code)]

use crate::cancellation::{self, Signal};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use rexla_tensor::OutOfMemory;
use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, RwLock, TryLockError};
use std::time::{Duration, Instant};

/// An estimate of time, in cheap vectorised operations on one f32: about 30 to a nanosecond.
pub type Work = usize;

/// Below this, waking a helper costs more than it gains.
pub const WORTH_SHARING: Work = 1_000_000;
/// One that is awake already is worth offering this much.
const WORTH_OFFERING: Work = 250_000;
pub const TASK: Work = 400_000;
/// How long the caller spins for a helper's last task before it sleeps.
const PATIENCE: Duration = Duration::from_millis(2);

/// How long a helper waits for the next kernel before it may sleep. Waking takes tens of
/// microseconds, which is most of a small kernel.
const LINGERING: Duration = Duration::from_micros(200);

/// How many looks at a queue or a lock come between two offers of the core to other threads.
const SPINS: usize = 32;

static AWAKE: AtomicUsize = AtomicUsize::new(0);
static HELPERS: LazyLock<RwLock<Option<ThreadPool>>> =
    LazyLock::new(|| RwLock::new(helpers_for(available_threads()).unwrap_or_default()));

/// A panic is reported to its own caller, and must not fail every later one.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cores that this process may use, or its cgroup's CPU quota if that is less.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn helpers_for(threads: usize) -> Result<Option<ThreadPool>, ThreadPoolBuildError> {
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("rexla-{index}"));
    (threads > 1).then(|| builder.num_threads(threads - 1).build()).transpose()
}

/// Sets how many threads work on one kernel, the caller included.
pub fn set_threads(threads: usize) -> Result<(), ThreadPoolBuildError> {
    *HELPERS.write().unwrap_or_else(PoisonError::into_inner) = helpers_for(threads)?;
    Ok(())
}

/// How many threads would share this much work.
#[inline]
pub fn threads_for(work: Work) -> usize {
    if work < WORTH_SHARING {
        return if work >= WORTH_OFFERING && AWAKE.load(Relaxed) > 0 { 2 } else { 1 };
    }
    let helpers = HELPERS.read().unwrap_or_else(PoisonError::into_inner);
    helpers.as_ref().map_or(1, |pool| (pool.current_num_threads() + 1).min(work / TASK))
}

/// How many items of the given cost make one task.
#[inline]
pub fn items_per_task(work_per_item: Work) -> usize {
    (TASK / work_per_item.max(1)).max(1)
}

/// Runs every task, which together amount to `work`. Each thread that joins in gets a state of
/// its own from `start`.
pub fn for_each_with<Tasks, State>(
    work: Work,
    tasks: Tasks,
    start: impl Fn() -> Result<State, OutOfMemory> + Sync,
    run: impl Fn(&mut State, Tasks::Item) + Sync,
) -> Result<(), OutOfMemory>
where
    Tasks: DoubleEndedIterator + ExactSizeIterator + Send,
{
    let mut state = start()?;
    let threads = threads_for(work).min(tasks.len());
    let run = |state: &mut State, task| {
        if work >= WORTH_SHARING {
            cancellation::check();
        }
        run(state, task)
    };
    if threads <= 1 {
        tasks.for_each(|task| run(&mut state, task));
        return Ok(());
    }

    // Working from opposite ends keeps each thread on the data it had in the previous kernel.
    let tasks = Mutex::new(tasks);
    let drain = |state: &mut State, next: fn(&mut Tasks) -> Option<Tasks::Item>| {
        while let Some(task) = tasks.lock().ok().and_then(|mut tasks| next(&mut tasks)) {
            run(state, task);
        }
    };
    let help = || start().into_iter().for_each(|mut state| drain(&mut state, Tasks::next_back));
    share(threads - 1, &help, &mut || drain(&mut state, Tasks::next));
    Ok(())
}

/// Runs every task, which together amount to `work`.
pub fn for_each<Tasks>(work: Work, tasks: Tasks, run: impl Fn(Tasks::Item) + Sync)
where
    Tasks: DoubleEndedIterator + ExactSizeIterator + Send,
{
    for_each_with(work, tasks, || Ok(()), |(), task| run(task)).expect("no state is allocated");
}

/// Helpers hold the read lock while they work, and find nothing once the caller has left.
struct Invitation {
    help: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    signal: Option<Signal>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Invitation {
    fn accept(&self) {
        let watching = |help: &dyn Fn()| match &self.signal {
            Some(signal) => _ = signal.watch(help),
            None => help(),
        };
        if let Ok(help) = self.help.try_read()
            && let Some(help) = *help
            && let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| watching(help)))
        {
            *lock(&self.panic) = Some(payload);
        }
    }

    fn withdraw(&self) {
        let (since, mut spins) = (Instant::now(), 0);
        while since.elapsed() < PATIENCE {
            match self.help.try_write() {
                Ok(mut help) => return *help = None,
                Err(TryLockError::WouldBlock) => spin(&mut spins),
                Err(TryLockError::Poisoned(_)) => break,
            }
        }
        *self.help.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

fn spin(spins: &mut usize) {
    *spins += 1;
    if spins.is_multiple_of(SPINS) { std::thread::yield_now() } else { std::hint::spin_loop() }
}

fn linger() {
    thread_local!(static IS_LINGERING: Cell<bool> = const { Cell::new(false) });
    // The jobs that come meanwhile run inside this one.
    if IS_LINGERING.replace(true) {
        return;
    }
    AWAKE.fetch_add(1, Relaxed);
    let (mut since, mut spins) = (Instant::now(), 0);
    while since.elapsed() < LINGERING {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => since = Instant::now(),
            _ => spin(&mut spins),
        }
    }
    AWAKE.fetch_sub(1, Relaxed);
    IS_LINGERING.set(false);
}

fn share(helpers: usize, help: &(dyn Fn() + Sync), own_part: &mut dyn FnMut()) {
    // SAFETY: helpers use the reference only under the read lock, and `withdraw` removes it under
    // the write lock before this function returns or unwinds.
    let help: &'static (dyn Fn() + Sync) = unsafe { std::mem::transmute(help) };
    let (help, signal) = (RwLock::new(Some(help)), Signal::current());
    let invitation = Arc::new(Invitation { help, signal, panic: Mutex::default() });
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        if let Some(pool) = &*HELPERS.read().unwrap_or_else(PoisonError::into_inner) {
            for _ in 0..helpers {
                let invitation = Arc::clone(&invitation);
                pool.spawn(move || {
                    invitation.accept();
                    linger();
                });
            }
        }
        own_part();
    }));
    invitation.withdraw();
    let helper_panic = lock(&invitation.panic).take();
    if let Some(payload) = outcome.err().or(helper_panic) {
        panic::resume_unwind(payload);
    }
    // A helper may have left its task unfinished.
    cancellation::check();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once() {
        set_threads(4).unwrap();
        let mut counts = vec![0; 10_000];
        for_each(Work::MAX, counts.iter_mut(), |count| *count += 1);
        assert_eq!(counts, vec![1; 10_000]);
    }

    #[test]
    fn cancelling_leaves_the_remaining_tasks() {
        set_threads(4).unwrap();
        let (signal, mut done) = (Signal::default(), vec![false; 10_000]);
        let run = |done: &mut bool| {
            signal.cancel();
            *done = true;
        };
        assert_eq!(signal.watch(|| for_each(Work::MAX, done.iter_mut(), run)), None);
        assert!((1..=4).contains(&done.iter().filter(|&&done| done).count()));
    }

    #[test]
    fn a_panic_in_a_helper_reaches_the_caller() {
        set_threads(4).unwrap();
        let both_started = std::sync::Barrier::new(2);
        let run = |task| {
            both_started.wait();
            assert!(task == 0, "from the helper");
        };
        let payload = panic::catch_unwind(|| for_each(Work::MAX, 0..2, run)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"from the helper"));
    }
}
