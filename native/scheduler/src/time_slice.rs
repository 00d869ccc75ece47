//! What a thread knows of its time slice at a core, and the checkpoints at which that can end.

use crate::CORES;
use crate::courtesy;
use crate::interrupts::Gate;
use crate::queue::Signal;
use crate::sync::{Instant, Relaxed, TIME_SLICE, thread_local};
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::panic;
use std::time::Duration;

/// A reading of the clock is a tenth of a small graph operation.
const TICKS: u32 = 128;
const DROPPED_TOGETHER: usize = 1024;

thread_local! {
    static SLICE: RefCell<Option<Slice>> = const { RefCell::new(None) };
    static HAS_CORE: Cell<bool> = const { Cell::new(false) };
    static SPARE_COPY: Cell<Option<Signal>> = const { Cell::new(None) };
    static TICKED: Cell<u32> = const { Cell::new(0) };
}

/// The job that a thread works for, and when it has had its `share`.
struct Slice {
    signal: KeptSignal,
    share: Duration,
    began: Instant,
    end: Instant,
}

/// A copy of a signal that its thread keeps for the next kernel. Every helper would otherwise count its
/// references at each, in the line that all of them watch.
pub struct KeptSignal(Option<Signal>);

impl KeptSignal {
    fn of(signal: &Signal) -> Self {
        let spare = SPARE_COPY.with(Cell::take).filter(|own| Signal::ptr_eq(own, signal));
        Self(spare.or_else(|| Some(signal.clone())))
    }
}

impl Deref for KeptSignal {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl Drop for KeptSignal {
    fn drop(&mut self) {
        SPARE_COPY.with(|spare| spare.set(self.0.take()));
    }
}

/// What a cancelled job unwinds with, so that nothing reads what it left half written.
struct Cancelled;

pub fn has_core() -> bool {
    HAS_CORE.with(Cell::get)
}

pub fn set_has_core(has_core: bool) {
    HAS_CORE.with(|own| own.set(has_core));
}

pub fn current_job() -> Option<KeptSignal> {
    SLICE.with(|time_slice| time_slice.borrow().as_ref().map(|own| KeptSignal::of(&own.signal)))
}

/// Works for a job, or for none, and catches what unwinds from that.
pub fn working_for<T>(
    job: Option<&Signal>,
    share: Duration,
    work: impl FnOnce() -> T,
) -> std::thread::Result<T> {
    let own = job.map(|signal| {
        let began = Instant::now();
        Slice { signal: KeptSignal::of(signal), share, began, end: began + share }
    });
    let outer = SLICE.with(|time_slice| time_slice.replace(own));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work));
    SLICE.with(|time_slice| time_slice.replace(outer));
    outcome
}

/// Starts this thread's time slice anew.
pub fn extend(now: Instant) {
    SLICE.with(|time_slice| {
        time_slice.borrow_mut().iter_mut().for_each(|own| own.end = now + own.share)
    });
}

/// For a job that would end its time slice: gives it another on the spot, if nothing else wants its core.
pub fn renew() -> bool {
    let is_unwanted = has_core() && !CORES.are_wanted();
    if is_unwanted {
        extend(Instant::now());
    }
    is_unwanted
}

/// Unwinds if this thread's job has been cancelled, and waits here if it is another's time slice. Outside
/// a job it does nothing. No lock may be held that another job could need.
pub fn checkpoint() {
    if !pause() {
        panic::resume_unwind(Box::new(Cancelled));
    }
}

/// A [`checkpoint`] for what cannot unwind. Gives false if the job has been cancelled.
pub fn pause() -> bool {
    pause_with(|signal| CORES.wait_for_core(signal, has_core()))
}

/// The same, with a `gate` closed for as long as it waits.
pub fn pause_behind(gate: &Gate) -> bool {
    pause_with(|signal| gate.closed_during(|| CORES.wait_for_core(signal, has_core())))
}

#[inline]
fn pause_with(wait_for_core: impl FnOnce(&Signal) -> bool) -> bool {
    SLICE.with(|time_slice| {
        let Some(Slice { signal, began, end, .. }) = &mut *time_slice.borrow_mut() else {
            return true;
        };
        if !signal.load(Relaxed) {
            let now = Instant::now();
            courtesy::give_way_in_a_job(now, *began);
            if now >= *end && (CORES.is_awaited() || !has_core()) {
                set_has_core(wait_for_core(signal));
                *end = Instant::now() + TIME_SLICE;
            }
        }
        let goes_on = !signal.load(Relaxed);
        // Freeing a large graph takes a while, and no live work should wait for that.
        if !goes_on {
            release_core();
        }
        goes_on
    })
}

/// Does work on this thread, which must be free to wait. If that is not soon over, it takes turns at a core like any job.
pub fn as_a_job<T>(work: impl FnOnce() -> T) -> T {
    courtesy::begin(Instant::now());
    let outcome = working_for(Some(&Signal::default()), courtesy::INTERVAL, work);
    release_core();
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// A [`checkpoint`] at every hundredth call or so, for loops whose iterations take under 10 µs.
#[inline]
pub fn tick() {
    if TICKED.with(|ticked| ticked.replace(ticked.get().wrapping_add(1))).is_multiple_of(TICKS) {
        checkpoint();
    }
}

/// Drops many small things, with a [`pause`] now and then.
pub fn drop_all<T>(mut all: Vec<T>) {
    const MOST_UNMAPPED: usize = 4 << 20;
    while all.len() > DROPPED_TOGETHER {
        all.truncate(all.len() - DROPPED_TOGETHER);
        // Unmapping takes a tenth of a millisecond for each megabyte.
        if (all.capacity() - all.len()) * size_of::<T>() > MOST_UNMAPPED {
            all.shrink_to_fit();
        }
        pause();
    }
}

/// The same for a table, whose own memory is freed at the end.
pub fn drop_each(all: impl IntoIterator) {
    let mut all = all.into_iter();
    while all.by_ref().take(DROPPED_TOGETHER).count() == DROPPED_TOGETHER {
        pause();
    }
}

fn release_core() {
    if HAS_CORE.with(|own| own.replace(false)) {
        CORES.release();
    }
}

/// Leaves this thread's core to others while it blocks.
pub fn without_core(block: impl FnOnce()) {
    let job = current_job().filter(|_| has_core());
    if job.is_some() {
        release_core();
    }
    block();
    if let Some(signal) = job {
        set_has_core(CORES.wait_for_core(&signal, false));
    }
}
