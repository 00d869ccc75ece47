//! A kernel's tasks, on offer to helpers.
//!
//! The thread that makes an offer starts on it at once. It never waits for a helper to come, only
//! for one that has taken a task. So an offer that nobody accepts costs next to nothing.
#![allow(unsafe_code)]

use crate::CORES;
use crate::cores::WOKEN_AT_ONCE;
use crate::lookahead::{self, Regions, spin};
use crate::placement::Processor;
use crate::queue::Signal;
use crate::ranges::{Cursor, Ranges};
use crate::sync::{
    self, AtomicBool, AtomicUsize, Instant, Mutex, Relaxed, RwLock, SeqCst, TIME_SLICE,
};
use crate::sync::{thread, thread_local, unpoisoned};
use crate::time_slice;
use crate::work::{WORTH_SHARING, Work};
use crate::{courtesy, work};
use crossbeam_utils::CachePadded;
use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

/// How long the last tasks of helpers are awaited by spinning, and then between naps.
const PATIENCE: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(200);

sync::global!(BOARD: Board = Board::default());

thread_local! {
    /// How many offers this thread is inside.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Where it sat last. The same seat of the next kernel is likely to have the same data.
    static SEAT: Cell<usize> = const { Cell::new(1) };
}

/// The offers that are open.
#[derive(Default)]
pub struct Board {
    offers: RwLock<Vec<Arc<Offer>>>,
    /// Counts offers. Idle threads read only this.
    posted: CachePadded<AtomicUsize>,
}

impl Board {
    #[inline]
    pub fn posted(&self) -> usize {
        self.posted.load(SeqCst)
    }

    /// The oldest offer that needs help and is `wanted`.
    pub fn find(&self, wanted: impl Fn(&Offer) -> bool) -> Option<Arc<Offer>> {
        let offers = unpoisoned(self.offers.read());
        offers.iter().find(|offer| offer.vacancies() > 0 && wanted(offer)).cloned()
    }
}

/// What each thread does: it prepares, and then runs the tasks that it is given.
pub type Part<'a> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) + Sync);

pub struct Offer {
    /// Helpers hold the read lock while they work, and find nothing once it is withdrawn.
    part: RwLock<Option<Part<'static>>>,
    ranges: Ranges,
    is_taken: Box<[AtomicBool]>,
    /// Seats that nobody has. The first is its maker's.
    vacant: AtomicUsize,
    /// No task is left, or one has panicked.
    is_closed: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    job: Option<Signal>,
    maker: Processor,
    depth: usize,
    work: Work,
    tasks: usize,
    upcoming: Regions,
}

/// Runs `part` here and on helpers, until each of the `tasks` has been run once.
pub fn share(work: Work, tasks: usize, seats: usize, part: Part) {
    // SAFETY: helpers use the reference only under the read lock, and `withdraw` removes it under
    // the write lock. Nothing can unwind between here and there.
    let lent: Part<'static> = unsafe { std::mem::transmute(part) };
    let depth = DEPTH.with(Cell::get);
    let offer = Arc::new(Offer {
        part: RwLock::new(Some(lent)),
        ranges: Ranges::new(tasks, seats),
        is_taken: (0..seats).map(|seat| AtomicBool::new(seat == 0)).collect(),
        vacant: AtomicUsize::new(seats - 1),
        is_closed: AtomicBool::new(false),
        panic: Mutex::new(None),
        job: time_slice::current_job(),
        maker: Processor::current(),
        depth,
        work,
        tasks,
        upcoming: lookahead::expected(),
    });
    let is_guest = depth == 0 && !time_slice::has_core();
    if is_guest {
        CORES.set_guest(true);
    }
    unpoisoned(BOARD.offers.write()).push(Arc::clone(&offer));
    BOARD.posted.fetch_add(1, SeqCst);

    let own = || offer.take_part(part, 0, &|| true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(own));
    DEPTH.with(|own| own.set(depth));
    offer.withdraw();
    if is_guest {
        CORES.set_guest(false);
    }
    let from_helper = unpoisoned(offer.panic.lock()).take();
    if let Some(payload) = outcome.err().or(from_helper) {
        panic::resume_unwind(payload);
    }
    // It may have been cancelled while it waited, and have no core now.
    if !time_slice::has_core() {
        time_slice::checkpoint();
    }
}

impl Offer {
    fn vacancies(&self) -> usize {
        if self.is_closed.load(Relaxed) { 0 } else { self.vacant.load(Relaxed) }
    }

    pub fn is_for(&self, job: &Signal) -> bool {
        self.job.as_ref().is_some_and(|own| Arc::ptr_eq(own, job))
    }

    pub fn work_of_a_task(&self) -> Work {
        self.work / self.tasks
    }

    /// As a worker with a core, which leaves when a job or a guest needs that.
    pub fn help(&self) {
        self.maker.avoid();
        self.join(self.job.as_ref(), &|| {
            let now = Instant::now();
            courtesy::give_way(now);
            // It had better leave between two tasks than wait inside one.
            time_slice::extend(now);
            !CORES.are_wanted()
        })
    }

    /// Takes tasks for as long as it `goes_on`. Without a `job` it passes no checkpoint.
    pub fn join(&self, job: Option<&Signal>, goes_on: &dyn Fn() -> bool) {
        let Ok(guard) = self.part.try_read() else { return };
        let (Some(part), Some(seat)) = (*guard, self.sit()) else { return };
        let depth = DEPTH.with(Cell::get);
        if let Err(payload) =
            time_slice::working_for(job, TIME_SLICE, || self.take_part(part, seat, goes_on))
        {
            self.is_closed.store(true, Relaxed);
            *unpoisoned(self.panic.lock()) = Some(payload);
        }
        DEPTH.with(|own| own.set(depth));
        self.is_taken[seat].store(false, Relaxed);
        self.vacant.fetch_add(1, Relaxed);
    }

    fn sit(&self) -> Option<usize> {
        let (last, seats) = (SEAT.with(Cell::get), self.is_taken.len());
        let mut all = (last..last + seats).map(|seat| seat % seats);
        let seat = all.find(|&seat| {
            !self.is_taken[seat].load(Relaxed) && !self.is_taken[seat].swap(true, Relaxed)
        })?;
        self.vacant.fetch_sub(1, Relaxed);
        SEAT.with(|own| own.set(seat));
        Some(seat)
    }

    fn take_part(&self, part: Part, seat: usize, goes_on: &dyn Fn() -> bool) {
        DEPTH.with(|own| own.set(self.depth + 1));
        let (mut cursor, mut taken): (_, Range<usize>) = (Cursor::at(seat), 0..0);
        self.recruit();
        part(&mut std::iter::from_fn(|| {
            if taken.is_empty() {
                if self.is_closed.load(Relaxed) || !goes_on() {
                    return None;
                }
                if self.work >= WORTH_SHARING {
                    time_slice::checkpoint();
                }
                let Some(next) = self.ranges.take(&mut cursor) else {
                    self.is_closed.store(true, Relaxed);
                    return None;
                };
                taken = next;
                if seat == 0 {
                    self.recruit();
                }
            }
            taken.next()
        }));
        lookahead::begin(&self.upcoming, seat, self.is_taken.len());
    }

    /// Wakes workers for the seats that the idle ones will not fill, if the work pays for that.
    #[inline]
    fn recruit(&self) {
        if self.work >= WORTH_SHARING && CORES.spare_for_helpers() > 0 {
            let unpaid = self.is_taken.len().saturating_sub(self.work / work::TASK);
            let wanted = self.vacancies().saturating_sub(CORES.idle() + unpaid);
            // Those that join do the same.
            CORES.recruit(wanted.min(WOKEN_AT_ONCE));
        }
    }

    /// Waits for the helpers' last tasks, and helps with any offers that those make.
    fn withdraw(self: &Arc<Self>) {
        self.is_closed.store(true, Relaxed);
        unpoisoned(BOARD.offers.write()).retain(|offer| !Arc::ptr_eq(offer, self));
        let (mut since, mut looks, mut seen) = (None, 0, None);
        loop {
            if let Ok(mut part) = self.part.try_write() {
                return *part = None;
            }
            let posted = Some(BOARD.posted());
            if let Some(job) =
                self.job.as_ref().filter(|_| time_slice::has_core() && seen != posted)
            {
                match BOARD.find(|inner| inner.is_for(job) && inner.depth > self.depth) {
                    Some(inner) if !CORES.is_awaited() => {
                        inner.join(Some(job), &|| !CORES.is_awaited());
                        since = None;
                    }
                    _ => seen = posted,
                }
            }
            if since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                spin(&mut looks);
            } else if time_slice::has_core() && !CORES.is_awaited() {
                thread::sleep(NAP);
            } else {
                return time_slice::without_core(|| *unpoisoned(self.part.write()) = None);
            }
        }
    }
}
