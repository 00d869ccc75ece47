//! Lets the BEAM's schedulers finish their busy waits.
//!
//! An idle scheduler spins before it sleeps, yields the processor a hundred times meanwhile, and
//! looks at no timer until it is done. Beside a thread that never yields, each of those costs it a
//! time slice of the system's, and `Process.sleep(1)` takes up to 100 ms. So a worker yields
//! too, again and again for as long as some other thread takes the offer.
//!
//! A scheduler that has work takes it too, and keeps the processor for milliseconds. A thread that has met one is
//! *crowded*. It still gives way when that is due, but not early and not while it waits, or a short run would lose those
//! milliseconds several times over.
//!
//! Beside busy workers, Linux often puts two schedulers on one processor, and changes between them only at its ticks.
//! So one whose work is Rexla's yields too.

use crate::CORES;
use crate::cores::threads;
use crate::interrupts::uninterrupted;
use crate::placement::{Processor, processors};
use crate::sync::{Instant, spin_loop, thread, thread_local};
use std::cell::Cell;
use std::time::Duration;

/// About the longest that this delays a timer.
pub const INTERVAL: Duration = Duration::from_micros(1000);
/// The same for a scheduler that is busy. The system alone would take the processor back only at its next tick.
pub const LONGEST_INTERVAL: Duration = Duration::from_micros(2000);
/// The same for a scheduler that computes for its caller. A timer may wait for another's turn and a worker's.
const CALLERS_INTERVAL: Duration = Duration::from_micros(500);
/// A yield that ran another thread takes longer than this.
const SWITCH: Duration = Duration::from_nanos(1500);
/// The system may turn down several yields before it lets the other thread run. Recent Linux does.
const MOST_REFUSED: usize = 12;
/// A whole busy wait takes less. A thread that wants more has work to do.
const LONGEST: Duration = Duration::from_millis(1);
const BRIEFLY: Duration = Duration::from_micros(10);
/// How long a thread is crowded doubles with each long yield in a row, so a stray one costs little.
const FIRST_SPELL: Duration = Duration::from_millis(8);
const LONGEST_SPELL: Duration = Duration::from_secs(1);
const LOOKS_BETWEEN_YIELDS: usize = 32;

thread_local! {
    /// Since when, and for how long.
    static CROWDED: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[inline]
pub fn give_way(now: Instant) {
    if is_due(now, now) {
        let yields = uninterrupted(|| yield_until_alone(now, LONGEST, yield_once));
        DUE.with(|due| due.set(Some(yields.end + yields.next_interval())));
    }
}

/// The same without thread-local variables, which may allocate. Gives the time until it is due again.
#[cfg(all(target_os = "linux", not(test)))]
pub fn give_way_in_a_handler() -> Duration {
    yield_until_alone(Instant::now(), LONGEST, yield_plainly).next_interval()
}

/// The same at a job's checkpoint, in a time slice that `began` then. Two workers on one processor would yield to each
/// other, and keep a scheduler there waiting for both. So a long job moves away. Moving short ones would slow them by a third.
#[inline]
pub fn give_way_in_a_job(now: Instant, began: Instant) {
    if !is_due(now, now) || now < began + INTERVAL || threads() > processors() {
        return give_way(now);
    }
    let processor = Processor::current();
    if processor.is_shared_during(|| give_way(now)) {
        processor.avoid()
    }
}

/// For a moment at which it is cheap: while a caller attends its job, its own scheduler does not
/// spin. A run that ends within the interval then never waits for that one. Any other that spins is
/// left until it is due, or every short run would sit out a whole busy wait.
pub fn give_way_early(now: Instant) {
    if is_due(now, now + INTERVAL * 7 / 8)
        && !is_crowded(now)
        && let Yields { end, is_alone: true, .. } = yield_until_alone(now, BRIEFLY, yield_once)
    {
        begin(end);
    }
}

/// A guest's helper gives way only now. It then yields while it waits, even in a crowd: helping one busy scheduler is
/// no reason to keep a processor from another.
pub fn after_helping_a_guest() {
    give_way(Instant::now());
    CROWDED.with(|own| own.set(None));
}

/// For a BEAM scheduler, after work that it did for its caller. It lets one other thread have a turn, if any worker
/// is awake.
#[inline]
pub fn give_way_as_a_caller() {
    if CORES.are_any_held() {
        give_one_turn(Instant::now())
    }
}

fn give_one_turn(mut last: Instant) {
    if is_due(last, last) {
        for _ in 0..MOST_REFUSED {
            let before = last;
            last = yield_plainly(before);
            if last - before >= SWITCH {
                break;
            }
        }
        DUE.with(|due| due.set(Some(last + CALLERS_INTERVAL)));
    }
}

/// One look of a busy wait. Every so often it offers the processor to other threads.
pub fn spin(looks: &mut usize) {
    *looks += 1;
    let now = looks.is_multiple_of(LOOKS_BETWEEN_YIELDS).then(Instant::now);
    match now.filter(|&now| !is_crowded(now)) {
        Some(now) => _ = yield_once(now),
        None => spin_loop(),
    }
}

pub fn is_crowded(now: Instant) -> bool {
    CROWDED.with(Cell::get).is_some_and(|(since, spell)| now < since + spell)
}

/// Gives the time at which it ended.
fn yield_plainly(_start: Instant) -> Instant {
    thread::yield_now();
    Instant::now()
}

/// The same, noting whether this thread is crowded.
fn yield_once(start: Instant) -> Instant {
    let end = yield_plainly(start);
    CROWDED.with(|own| {
        let spell = own.get().map_or(FIRST_SPELL, |(_, last)| LONGEST_SPELL.min(2 * last));
        own.set((end - start > LONGEST).then_some((end, spell)))
    });
    end
}

#[inline]
fn is_due(now: Instant, horizon: Instant) -> bool {
    let due = DUE.with(Cell::get);
    if due.is_none() {
        begin(now);
    }
    due.is_some_and(|due| horizon >= due)
}

/// A worker that was idle has been yielding all along.
pub fn begin(now: Instant) {
    DUE.with(|due| due.set(Some(now + INTERVAL)));
}

/// It changes whenever this thread gives way.
#[cfg(test)]
pub fn due() -> Option<Instant> {
    DUE.with(Cell::get)
}

struct Yields {
    end: Instant,
    longest: Duration,
    is_alone: bool,
}

impl Yields {
    /// A busy thread gets about half of the processor this way.
    fn next_interval(&self) -> Duration {
        self.longest.clamp(INTERVAL, LONGEST_INTERVAL)
    }
}

#[cold]
fn yield_until_alone(
    start: Instant,
    patience: Duration,
    yield_once: fn(Instant) -> Instant,
) -> Yields {
    let (mut end, mut longest, mut refused) = (start, Duration::ZERO, 0);
    while refused < MOST_REFUSED && end - start < patience {
        let now = yield_once(end);
        refused = if now - end < SWITCH { refused + 1 } else { 0 };
        (end, longest) = (now, longest.max(now - end));
    }
    Yields { end, longest, is_alone: refused == MOST_REFUSED }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_the_model(test: fn()) {
        let scheduler = shuttle::scheduler::RandomScheduler::new_from_seed(1, 100);
        shuttle::Runner::new(scheduler, shuttle::Config::new()).run(test);
    }

    #[test]
    fn a_caller_gives_way_only_beside_a_worker() {
        in_the_model(|| {
            let has_given_way = || {
                let now = Instant::now();
                DUE.with(|due| due.set(Some(now)));
                give_way_as_a_caller();
                due() >= Some(now + CALLERS_INTERVAL)
            };
            assert!(!has_given_way());
            let signal = crate::queue::Signal::default();
            assert!(CORES.wait_for_core(&signal, false));
            assert!(has_given_way());
            CORES.release();
            assert!(!has_given_way());
        })
    }

    #[test]
    fn a_crowded_thread_yields_only_when_that_is_due() {
        in_the_model(|| {
            // Each yield changes this.
            let (state, mut looks) = (|| CROWDED.with(Cell::get), 0);
            let mut now = Instant::now();
            for doublings in 0..10 {
                // In the model, a yield is short as often as it is long.
                let before = state();
                while state() == before || state().is_none() {
                    CROWDED.with(|own| own.set(before));
                    now = yield_once(Instant::now());
                }
                assert!(state() == Some((now, LONGEST_SPELL.min(FIRST_SPELL * (1 << doublings)))));
            }
            let crowded = state();
            begin(now);
            (0..3 * LOOKS_BETWEEN_YIELDS).for_each(|_| spin(&mut looks));
            give_way_early(now + INTERVAL / 2);
            give_way(now + INTERVAL / 2);
            assert!(state() == crowded);
            give_way(now + INTERVAL);
            assert!(state() != crowded);
        })
    }
}
