//! Times every offer's tasks, and what comes between them.
//!
//! A run only adds marks to memory that is ready for them. Allocating meanwhile would have the system
//! find fresh pages, in time that counted as the run's.

use super::prefetching::Prefetcher;
use crate::lookahead::{self, Expectation};
use crate::offer::{Meanwhile, Part};
use crate::seats::{Deal, share_of};
use crate::work::{WORTH_SHARING, Work};
use crate::{checkpoint, lock};
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// More make the log grow.
const EXPECTED_MARKS: usize = 1 << 17;
const TRIAL_MARKS: usize = 32;

/// Zero unless there is a recording.
static THREADS: AtomicUsize = AtomicUsize::new(0);
/// The work of a task of the last offer.
static LAST_TASK: AtomicUsize = AtomicUsize::new(0);
static PREFETCHER: Mutex<Option<Prefetcher>> = Mutex::new(None);
static LOG: Mutex<Vec<(Instant, Mark)>> = Mutex::new(Vec::new());

/// What begins at some time.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    /// More of the run, or of the task that made the last offer.
    Serial,
    Offer {
        work: Work,
        seats: u32,
    },
    /// What the maker of a filler does first.
    Meanwhile,
    /// The same as `Serial`, while helpers are woken.
    Waking(Waking),
    Task(usize),
    /// What a helper does before the offer, while it waits.
    Prefetching,
    /// A seat's cleaning up, and the next one's preparing.
    Between,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Waking {
    pub helpers: u32,
    /// Whether the run's own worker wakes them, once it is awake. Otherwise its caller does.
    pub is_relayed: bool,
}

/// One run's marks, each with the time until the next.
pub struct Timings(Vec<(Mark, Duration)>);

/// Phases that each wait for the one before.
#[derive(Default)]
pub struct Trace(pub(super) Vec<Phase>);

pub(super) enum Phase {
    Serial(Duration),
    /// Takes no time of the run.
    Waking(Waking),
    Offer(Offered),
}

pub(super) struct Offered {
    pub work: Work,
    pub seats: usize,
    /// What a thread takes to prepare, and to clean up.
    pub start: Duration,
    pub tasks: Vec<Trace>,
    /// If it is a filler.
    pub meanwhile: Option<Trace>,
}

/// While one exists, nothing is shared. Only one thing may run meanwhile.
pub struct Recording {
    /// What a mark itself takes, which is no part of the run.
    marking: Duration,
}

impl Recording {
    /// Gives nothing if there is one already.
    pub fn start(threads: usize) -> Option<Self> {
        THREADS.compare_exchange(0, threads.max(1), Relaxed, Relaxed).ok()?;
        let mut log = vec![(Instant::now(), Mark::Between); EXPECTED_MARKS];
        log.clear();
        *lock(&LOG) = log;
        (0..TRIAL_MARKS).for_each(|_| mark(Mark::Between));
        let marking = lock(&LOG).windows(2).map(|pair| pair[1].0 - pair[0].0).min()?;
        lock(&LOG).clear();
        *lock(&PREFETCHER) = Some(Prefetcher::new(threads));
        LAST_TASK.store(Work::MAX, Relaxed);
        mark(Mark::Serial);
        Some(Self { marking })
    }

    pub fn finish(self) -> Timings {
        mark(Mark::Serial);
        let log = lock(&LOG);
        Timings(
            log.windows(2)
                .map(|pair| (pair[0].1, (pair[1].0 - pair[0].0).saturating_sub(self.marking)))
                .collect(),
        )
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        *lock(&LOG) = Vec::new();
        THREADS.store(0, Relaxed);
    }
}

#[inline]
pub fn recorded_threads() -> Option<usize> {
    Some(THREADS.load(Relaxed)).filter(|&threads| threads > 0)
}

/// The work of a task that an attendant would be helping with, but for the recording.
pub fn recorded_task() -> Option<Work> {
    recorded_threads().filter(|&threads| threads > 1).map(|_| LAST_TASK.load(Relaxed))
}

fn mark(mark: Mark) {
    let mut log = lock(&LOG);
    // An offer may outlast its recording.
    if log.capacity() > 0 {
        log.push((Instant::now(), mark));
    }
}

pub fn record_waking(helpers: usize, is_relayed: bool) {
    if helpers > 0 && recorded_threads().is_some() {
        mark(Mark::Waking(Waking { helpers: helpers as u32, is_relayed }));
    }
}

fn with_prefetcher(change: impl FnOnce(&mut Prefetcher)) {
    lock(&PREFETCHER).as_mut().map(change);
}

/// Each seat prepares for itself, as its thread would.
pub fn record_offer(work: Work, Deal { tasks, seats }: Deal, part: Part, meanwhile: Meanwhile) {
    LAST_TASK.store(work / tasks, Relaxed);
    mark(Mark::Offer { work, seats: seats as u32 });
    with_prefetcher(Prefetcher::end_serial);
    if let Some(meanwhile) = meanwhile {
        mark(Mark::Meanwhile);
        meanwhile();
        mark(Mark::Between);
    }
    // Backwards, since a seat's last task may prefetch for the next seat, and no thread does that for another.
    for seat in [0].into_iter().chain((1..seats).rev()) {
        if seat > 0 {
            mark(Mark::Prefetching);
            with_prefetcher(|own| own.sit(seat));
            mark(Mark::Between);
        }
        let _expected = Expectation::at_seat(&lookahead::expected(), seat);
        let mut share = share_of(seat, seats, tasks);
        part(&mut std::iter::from_fn(|| {
            mark(if share.is_empty() { Mark::Between } else { Mark::Task(share.start) });
            if work >= WORTH_SHARING && !share.is_empty() {
                checkpoint();
            }
            share.next()
        }));
        if seat > 0 {
            with_prefetcher(|own| own.leave(seat));
        }
    }
    with_prefetcher(Prefetcher::begin_serial);
    mark(Mark::Serial);
}

impl Timings {
    pub fn total(&self) -> Duration {
        self.0.iter().map(|&(_, time)| time).sum()
    }

    pub fn offers(&self) -> usize {
        self.marks().filter(|mark| matches!(mark, Mark::Offer { .. })).count()
    }

    /// How many there were, in all offers.
    pub fn tasks(&self) -> usize {
        self.marks().filter(|mark| matches!(mark, Mark::Task(_))).count()
    }

    fn marks(&self) -> impl Iterator<Item = Mark> {
        self.0.iter().map(|&(mark, _)| mark)
    }
}

impl Trace {
    /// Gives each task, and each stretch between offers, its median time in several runs. Otherwise whatever
    /// interrupts the one real core would hold up all the simulated ones. Only the runs with the commonest
    /// tasks count, since fresh memory adds some.
    pub fn median(runs: &[&Timings]) -> Option<Self> {
        let like = |own: &&Timings| {
            Vec::from_iter(runs.iter().filter(|other| other.marks().eq(own.marks())))
        };
        let runs = runs.iter().map(like).max_by_key(Vec::len)?;
        let median = |(at, mark): (usize, Mark)| {
            let mut times: Vec<Duration> = runs.iter().map(|run| run.0[at].1).collect();
            (mark, *times.select_nth_unstable(runs.len() / 2).1)
        };
        Some(Self::read(&mut runs[0].marks().enumerate().map(median).peekable()))
    }

    /// Of the next mark and the offers that follow it. Each mark comes with the time until the next.
    fn read(marks: &mut Peekable<impl Iterator<Item = (Mark, Duration)>>) -> Self {
        let mut phases = Vec::new();
        while let Some((_, time)) = marks.next() {
            phases.push(Phase::Serial(time));
            let (work, seats) = match marks.peek() {
                Some(&(Mark::Offer { work, seats }, _)) => (work, seats),
                Some(&(Mark::Waking(waking), _)) => {
                    phases.push(Phase::Waking(waking));
                    continue;
                }
                _ => break,
            };
            let (mut tasks, mut meanwhile, mut around) = (BTreeMap::new(), None, Duration::ZERO);
            loop {
                match marks.peek() {
                    None | Some((Mark::Serial, _)) => break,
                    Some(&(Mark::Task(number), _)) => _ = tasks.insert(number, Self::read(marks)),
                    Some((Mark::Meanwhile, _)) => meanwhile = Some(Self::read(marks)),
                    Some((Mark::Prefetching, _)) => _ = marks.next(),
                    Some(_) => around += marks.next().map_or(Duration::ZERO, |(_, time)| time),
                }
            }
            phases.push(Phase::Offer(Offered {
                work,
                seats: seats as usize,
                start: around / seats,
                tasks: tasks.into_values().collect(),
                meanwhile,
            }));
        }
        Self(phases)
    }
}
