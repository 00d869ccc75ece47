//! What the scheduler itself costs on this host.

use crate::parallel::{self, Work};
use crate::worker::LINGERING;
use crossbeam_utils::CachePadded;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const TRIES: usize = 31;
/// Far longer than a maker takes to run out of tasks.
const LAST_TASK: Duration = Duration::from_micros(20);
const MANY_TASKS: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// From an offer until a sleeping worker has its first task.
    pub wake: Duration,
    /// What that takes of the time of the thread that wakes it.
    pub call: Duration,
    /// From an offer until an idle worker has its first task.
    pub join: Duration,
    /// From the end of a helper's last task until the offer's maker goes on.
    pub leave: Duration,
    /// Taking one task, while another thread does the same.
    pub steal: Duration,
}

impl Costs {
    /// Needs two threads, and no other work. Gives nothing if no helper comes.
    pub fn measure() -> Option<Self> {
        let cold = || {
            std::thread::sleep(10 * LINGERING);
            first_tasks()
        };
        let (call, wake) = (median(|| Some(cold()?.0))?, median(|| Some(cold()?.1))?);
        let steal = median(|| {
            let start = Instant::now();
            parallel::for_each_number(Work::MAX, MANY_TASKS, || Ok::<_, ()>(()), |(), _| ()).ok();
            Some(start.elapsed() * 2 / MANY_TASKS as u32)
        })?;
        let (join, leave) = (median(|| Some(first_tasks()?.1))?, median(last_task)?);
        Some(Self { wake, call, join, leave, steal })
    }
}

fn median(mut measure: impl FnMut() -> Option<Duration>) -> Option<Duration> {
    let mut times = (0..TRIES).map(|_| measure()).collect::<Option<Vec<_>>>()?;
    Some(*times.select_nth_unstable(TRIES / 2).1)
}

/// How long after an offer its maker starts, and how long after it a helper does.
fn first_tasks() -> Option<(Duration, Duration)> {
    meet(|| ())
}

fn last_task() -> Option<Duration> {
    let (start, end) = (Instant::now(), CachePadded::new(AtomicU64::new(0)));
    meet(|| {
        let since = Instant::now();
        while since.elapsed() < LAST_TASK {}
        end.store(start.elapsed().as_nanos() as u64, Relaxed);
    })?;
    Some(start.elapsed() - Duration::from_nanos(end.load(Relaxed)))
}

/// Offers two tasks that wait for each other, and gives their starts. The helper's `then` goes on.
fn meet(then: impl Fn() + Sync) -> Option<(Duration, Duration)> {
    let (start, maker) = (Instant::now(), std::thread::current().id());
    let (own, helper) = (OnceLock::new(), OnceLock::new());
    parallel::for_each(Work::MAX, 0..2, |_| {
        let is_maker = std::thread::current().id() == maker;
        _ = if is_maker { &own } else { &helper }.set(start.elapsed());
        while (helper.get().is_none() || own.get().is_none()) && start.elapsed().as_millis() < 100 {
            std::hint::spin_loop();
        }
        if !is_maker {
            then();
        }
    });
    own.into_inner().zip(helper.into_inner())
}
