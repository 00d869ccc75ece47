//! Who gets the next core.
//!
//! What is new goes first. What has had a slice waits until the others have had two, at most.
//!
//! On a busy node many are overdue, or new. So brief runs pass that whole line, the briefest first, and wait for
//! one time slice however many long jobs there are. Once they have filled half a slice between them, the first in line
//! has its turn before any more pass. So they cannot starve it.

use crate::sleeper::Sleeper;
use crate::sync::{AtomicBool, SeqCst, TIME_SLICE};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// Beside one for each core, so many jobs of a kind may be under way.
const SPARE_PLACES: usize = 8;
/// What starting a run and replying to its caller add to the time that is expected of it.
const OVERHEAD: Duration = Duration::from_micros(50);

/// A job that stops halfway keeps a thread and its memory, so only so many of those begin at once.
/// Each kind has its own places, and never waits for another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A whole run that is expected to take so long, which is a part of a time slice.
    Brief(Duration),
    /// Short steps of a run. It ends its time slice by itself.
    Steps,
    /// A run whose next step takes more than a time slice.
    LongStep,
    /// Compiling, parsing, printing or drawing.
    Graph,
}

impl Kind {
    /// A brief run may lose its processor to a busy BEAM for a whole slice, and should not then wait for all others.
    pub fn time_slice(self) -> Duration {
        if matches!(self, Kind::Brief(_)) { 2 * TIME_SLICE } else { TIME_SLICE }
    }

    pub fn ends_its_slice(self) -> bool {
        matches!(self, Kind::Brief(_) | Kind::Steps)
    }

    fn index(self) -> usize {
        match self {
            Kind::Brief(_) => 0,
            Kind::Steps => 1,
            Kind::LongStep => 2,
            Kind::Graph => 3,
        }
    }
}

/// Set when a job is cancelled. It also tells jobs apart.
pub type Signal = Arc<AtomicBool>;

#[inline]
pub fn address_of(signal: &Signal) -> usize {
    Arc::as_ptr(signal).addr()
}

/// Takes one time slice, and gives the kind of the next if there is more to do.
pub type TimeSlices = Box<dyn FnMut() -> Option<Kind> + Send>;

pub struct Waiting {
    pub signal: Signal,
    pub what: What,
}

impl Waiting {
    /// Only a brief run's is known.
    fn expected_time(&self) -> Option<Duration> {
        if let What::Job(Kind::Brief(time), _) = self.what { Some(time) } else { None }
    }
}

pub enum What {
    Job(Kind, TimeSlices),
    /// A thread in the middle of a job.
    Thread(Arc<Sleeper>),
}

/// The time slice at which a job is due, and its number of arrival.
type Turn = (i64, u64);

#[derive(Default)]
pub struct Queue {
    ready: BTreeMap<Turn, Waiting>,
    /// The brief runs among those that have not passed the line, by their expected time.
    briefs: BTreeSet<(Duration, Turn)>,
    /// The time of those that have, since the first in line had its turn.
    passed: Duration,
    time_slices: i64,
    arrivals: u64,
    /// For each kind: how many have a place, and those that wait for one.
    places: [(usize, VecDeque<Waiting>); 4],
}

impl Queue {
    /// How many wait for nothing but a core.
    pub fn len(&self) -> usize {
        self.ready.len()
    }

    pub fn push(&mut self, waiting: Waiting, is_new: bool, cores: usize) {
        if let What::Job(kind, _) = waiting.what {
            let (taken, line) = &mut self.places[kind.index()];
            if !kind.ends_its_slice() && *taken >= cores + SPARE_PLACES {
                return line.push_back(waiting);
            }
            *taken += 1;
        }
        self.make_ready(waiting, is_new);
    }

    fn make_ready(&mut self, waiting: Waiting, is_new: bool) {
        let (now, others) = (self.time_slices, self.ready.len() as i64);
        let due = if is_new { now } else { now + 2 * others };
        self.arrivals += 1;
        let turn = (due, self.arrivals);
        self.briefs.extend(waiting.expected_time().map(|time| (time, turn)));
        self.ready.insert(turn, waiting);
        self.let_briefest_pass();
    }

    /// A job's time slice has ended, and the next of its kind gets its place.
    pub fn vacate(&mut self, kind: Kind) {
        let (taken, line) = &mut self.places[kind.index()];
        match line.pop_front() {
            Some(next) => self.make_ready(next, false),
            None => *taken -= 1,
        }
    }

    pub fn pop(&mut self) -> Option<Waiting> {
        self.take(*self.ready.keys().next()?)
    }

    /// The first thread in line, if no more than `ahead` jobs are before it.
    pub fn pop_thread(&mut self, ahead: usize) -> Option<Waiting> {
        let mut front = self.ready.iter().take(ahead.saturating_add(1));
        let (&turn, _) = front.find(|(_, waiting)| matches!(waiting.what, What::Thread(_)))?;
        self.take(turn)
    }

    fn take(&mut self, turn: Turn) -> Option<Waiting> {
        let taken = self.ready.remove(&turn)?;
        self.time_slices += 1;
        let has_passed =
            taken.expected_time().is_some_and(|time| !self.briefs.remove(&(time, turn)));
        if !has_passed {
            self.passed = Duration::ZERO;
            self.let_briefest_pass();
        }
        Some(taken)
    }

    fn let_briefest_pass(&mut self) {
        while self.passed < TIME_SLICE / 2
            && let Some((time, turn)) = self.briefs.pop_first()
        {
            self.passed += time + OVERHEAD;
            self.arrivals += 1;
            let brief = self.ready.remove(&turn).expect("each of the briefs is ready");
            self.ready.insert((i64::MIN, self.arrivals), brief);
        }
    }

    /// Takes out all that belongs to cancelled jobs.
    pub fn remove_cancelled(&mut self) -> Vec<Waiting> {
        let is_cancelled = |waiting: &Waiting| waiting.signal.load(SeqCst);
        let mut removed = Vec::new();
        for (_, line) in &mut self.places {
            while let Some(position) = line.iter().position(is_cancelled) {
                removed.extend(line.remove(position));
            }
        }
        let ready: Vec<_> = self.ready.extract_if(.., |_, waiting| is_cancelled(waiting)).collect();
        for (turn, waiting) in ready {
            if let Some(time) = waiting.expected_time() {
                self.briefs.remove(&(time, turn));
            }
            if let What::Job(kind, _) = waiting.what {
                self.vacate(kind);
            }
            removed.push(waiting);
        }
        removed
    }
}
