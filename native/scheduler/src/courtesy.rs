//! Lets the BEAM's schedulers finish their busy waits.
//!
//! An idle scheduler spins before it sleeps, yields the processor a hundred times meanwhile, and
//! looks at no timer until it is done. Beside a thread that never yields, each of those costs it a
//! time slice of the system's, and `Process.sleep(1)` takes up to 100 ms. So a worker yields
//! too, again and again for as long as some other thread takes the offer.

use crate::cores::threads;
use crate::placement::{Processor, processors};
use crate::sync::{Instant, thread, thread_local};
use crate::time_slice::has_core;
use std::cell::Cell;
use std::time::Duration;

/// About the longest that this delays a timer.
const INTERVAL: Duration = Duration::from_micros(1000);
/// The same for a scheduler that is busy. The system alone would take the processor back only at its next tick.
const LONGEST_INTERVAL: Duration = Duration::from_micros(2000);
/// A yield that ran another thread takes longer than this.
const SWITCH: Duration = Duration::from_nanos(1500);
/// The system may turn down several yields before it lets the other thread run. Recent Linux does.
const MOST_REFUSED: usize = 12;
/// A whole busy wait takes less. A thread that wants more has work to do.
const LONGEST: Duration = Duration::from_millis(1);
const BRIEFLY: Duration = Duration::from_micros(10);

thread_local! {
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[inline]
pub fn give_way(now: Instant) {
    if is_due(now, now) {
        let yielding = || yield_until_alone(now, LONGEST);
        let (end, _) = match has_core() && threads() <= processors() {
            true => Processor::current().avoid_if_shared(yielding),
            false => yielding(),
        };
        // A busy thread gets about half of the processor this way.
        DUE.with(|due| due.set(Some(end + (end - now).clamp(INTERVAL, LONGEST_INTERVAL))));
    }
}

/// For a moment at which it is cheap: while a caller attends its job, its own scheduler does not
/// spin. A run that ends within the interval then never waits for that one. Any other that spins is
/// left until it is due, or every short run would sit out a whole busy wait.
pub fn give_way_early(now: Instant) {
    if is_due(now, now + INTERVAL * 7 / 8)
        && let (end, true) = yield_until_alone(now, BRIEFLY)
    {
        begin(end);
    }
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

/// Gives the time at which it ended, and whether it is alone.
#[cold]
fn yield_until_alone(start: Instant, longest: Duration) -> (Instant, bool) {
    let (mut last, mut refused) = (start, 0);
    while refused < MOST_REFUSED && last - start < longest {
        thread::yield_now();
        let now = Instant::now();
        refused = if now - last < SWITCH { refused + 1 } else { 0 };
        last = now;
    }
    (last, refused == MOST_REFUSED)
}
