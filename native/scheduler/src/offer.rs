//! A kernel's tasks, on offer to helpers.
//!
//! The thread that makes an offer starts on it at once. It never waits for a helper to come, only
//! for one that has taken a task. So an offer that nobody accepts costs next to nothing.
//!
//! The maker of a *filler* first does something else. Helpers take a filler's tasks only while there is
//! no other offer, which is between that work's kernels and while its last tasks end.

use crate::CORES;
use crate::board::{BOARD, Desk, Notice, Visit};
use crate::cores::WOKEN_AT_ONCE;
use crate::courtesy;
use crate::lookahead::{self, Expectation, Regions, spin, spin_without_yielding};
use crate::placement::Processor;
use crate::queue::{Signal, address_of};
use crate::seats::{Cursor, Deal};
use crate::sync::{Instant, Mutex, TIME_SLICE, thread, thread_local, unpoisoned};
use crate::time_slice;
use crate::work::{TASK, WORTH_SHARING, Work, estimated_time, worth_waking};
use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

/// How long the last tasks of helpers are awaited by spinning, and then between naps.
const PATIENCE: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(200);
/// For about so long they are most likely running, and their end would often find this thread inside a yield.
const FEW_TASKS: Duration = estimated_time(3 * TASK);

thread_local! {
    /// How many offers this thread is inside.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// What each thread does: it prepares, and then runs the tasks that it is given.
pub type Part<'a> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) + Sync);

/// What the maker of a filler does first.
pub type Meanwhile<'a> = Option<&'a mut dyn FnMut()>;

pub struct Offer<'a> {
    part: Part<'a>,
    pub deal: Deal,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    job: Option<&'a Signal>,
    maker: Processor,
    depth: usize,
    work: Work,
    is_filler: bool,
    upcoming: Regions,
}

/// Runs `part` here and on helpers, until each task has been run once.
pub fn share(work: Work, deal: Deal, part: Part, meanwhile: Meanwhile) {
    let (depth, job) = (DEPTH.with(Cell::get), time_slice::current_job());
    let offer = Offer {
        part,
        deal,
        panic: Mutex::new(None),
        job: job.as_deref(),
        maker: Processor::current(),
        depth,
        work,
        is_filler: meanwhile.is_some(),
        upcoming: lookahead::expected(),
    };
    let is_guest = depth == 0 && !time_slice::has_core();
    if is_guest {
        CORES.set_guest(true);
    }
    let outcome = BOARD.post(&offer, |desk| {
        let own = || offer.take_part(desk, 0, meanwhile, &|| true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(own));
        DEPTH.with(|own| own.set(depth));
        offer.withdraw(desk);
        outcome
    });
    if is_guest {
        CORES.set_guest(false);
    }
    if let Some(payload) = outcome.err().or(unpoisoned(offer.panic.into_inner())) {
        panic::resume_unwind(payload);
    }
    // It may have been cancelled while it waited, and have no core now.
    if !time_slice::has_core() {
        time_slice::checkpoint();
    }
}

impl Visit<'_> {
    /// As a worker with a core, which leaves when a job or a guest needs that.
    pub fn help(&self, posted: usize) {
        let Offer { maker, job, .. } = *self.offer();
        maker.avoid();
        self.take_tasks(job, posted, &|| {
            let now = Instant::now();
            // A guest would hold its BEAM scheduler until this thread had the processor again.
            if job.is_some() {
                courtesy::give_way(now);
            }
            // It had better leave between two tasks than wait inside one.
            time_slice::extend(now);
            !CORES.are_wanted()
        })
    }

    /// For as long as it `goes_on`, and at a filler only until more offers than so many have been
    /// `posted`. Without a `job` it passes no checkpoint.
    pub fn take_tasks(&self, job: Option<&Signal>, posted: usize, goes_on: &dyn Fn() -> bool) {
        let (offer, depth) = (self.offer(), DEPTH.with(Cell::get));
        let goes_on = || !(offer.is_filler && BOARD.posted() != posted) && goes_on();
        let work = || offer.take_part(self.desk(), self.seat(), None, &goes_on);
        if offer.is_filler {
            CORES.set_at_hand(true);
        }
        if let Err(payload) = time_slice::working_for(job, TIME_SLICE, work) {
            self.desk().close();
            *unpoisoned(offer.panic.lock()) = Some(payload);
        }
        if offer.is_filler {
            CORES.set_at_hand(false);
        }
        DEPTH.with(|own| own.set(depth));
    }
}

impl Offer<'_> {
    pub fn notice(&self) -> Notice {
        Notice {
            job: self.job.map_or(0, address_of),
            depth: self.depth,
            work_of_a_task: self.work / self.deal.tasks,
            is_filler: self.is_filler,
        }
    }

    fn take_part(&self, desk: &Desk, seat: usize, first: Meanwhile, goes_on: &dyn Fn() -> bool) {
        DEPTH.with(|own| own.set(self.depth + 1));
        let (mut cursor, mut taken): (_, Range<usize>) = (Cursor::at(seat), 0..0);
        self.recruit(desk);
        let _expected = Expectation::at_seat(&self.upcoming, seat);
        first.into_iter().for_each(|first| first());
        (self.part)(&mut std::iter::from_fn(|| {
            if taken.is_empty() {
                if desk.is_closed() || !goes_on() {
                    return None;
                }
                if self.work >= WORTH_SHARING {
                    time_slice::checkpoint();
                }
                let Some(next) = desk.take(self.deal, &mut cursor) else {
                    desk.close();
                    return None;
                };
                taken = next;
                if seat == 0 {
                    self.recruit(desk);
                }
            }
            taken.next()
        }));
    }

    /// Wakes workers for the seats that the idle ones will not fill, if the work pays for that.
    #[inline]
    fn recruit(&self, desk: &Desk) {
        let paid = worth_waking(self.work).min(self.deal.seats);
        if paid > 1 && CORES.spare_for_helpers() > 0 && !desk.is_closed() {
            let wanted = paid.saturating_sub(1 + desk.helpers() + CORES.idle());
            // Those that join do the same.
            CORES.recruit(wanted.min(WOKEN_AT_ONCE));
        }
    }

    /// Waits for the helpers' last tasks, and helps with any offers that those make.
    fn withdraw(&self, desk: &Desk) {
        desk.close();
        let (mut since, mut looks, mut seen) = (None, 0, None);
        while desk.helpers() > 0 {
            let posted = BOARD.posted();
            if let Some(job) = self.job.filter(|_| time_slice::has_core() && seen != Some(posted)) {
                let is_inner = |own: Notice| own.job == address_of(job) && own.depth > self.depth;
                match BOARD.visit(|own| is_inner(own) && !CORES.is_awaited()) {
                    Some(inner) => {
                        inner.take_tasks(Some(job), posted, &|| !CORES.is_awaited());
                        since = None;
                    }
                    None => seen = Some(posted),
                }
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited < FEW_TASKS {
                spin_without_yielding();
            } else if waited < PATIENCE {
                spin(&mut looks);
            } else if time_slice::has_core() && !CORES.is_awaited() {
                thread::sleep(NAP);
            } else {
                return time_slice::without_core(|| desk.wait());
            }
        }
    }
}
