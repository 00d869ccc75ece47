//! A caller that helps with the job that it starts.
//!
//! That saves two wake-ups, and the busy wait with which its BEAM scheduler would hold up a worker.

use crate::board::{BOARD, Notice};
use crate::lookahead::spin;
use crate::placement::Processor;
use crate::queue::{Kind, address_of};
use crate::sync::Instant;
use crate::work::{Work, estimated_time};
use crate::{CORES, Job, courtesy, simulation};
use std::cell::Cell;
use std::time::Duration;

/// To a longer job, a scheduler's busy wait is no loss.
const MOST_TURNS: u32 = 256;
/// Tasks that are too long may be kernels, which then offer short ones within this time.
const PREPARING: Duration = Duration::from_micros(20);

/// It counts as computing until it is dropped.
pub struct Attendant {
    /// Of one turn.
    time: Duration,
    longest_task: Work,
    since: Instant,
}

impl Attendant {
    /// Nothing unless there is a core for the caller, and another for its job.
    pub fn new(time: Duration, longest_task: Work) -> Option<Self> {
        let has_room = CORES.spare() + CORES.idle() as isize >= 2 && !CORES.is_awaited();
        has_room.then(|| CORES.set_attendant(true)).map(|()| Self {
            time,
            longest_task,
            since: Instant::now(),
        })
    }

    pub fn start(
        &self,
        (job, kind): (&Job, Kind),
        mut time_slice: impl FnMut() -> Option<Kind> + Send + 'static,
    ) {
        let mut caller = Some(Processor::current());
        job.start(kind, move || {
            if let Some(caller) = caller.take() {
                caller.avoid();
                courtesy::give_way_early(Instant::now());
            }
            time_slice()
        });
    }

    /// Helps for one turn, or until the job `is_done`. It is given back if another turn is likely to
    /// help too: the job had tasks that were short enough, and no other work wants the core.
    pub fn attend(self, job: &Job, is_done: impl Fn() -> bool) -> Option<Self> {
        let end = Instant::now() + self.time;
        let is_useful = self.help_until(end, job, &is_done)
            || simulation::recorded_task().is_some_and(|work| work <= self.longest_task);
        // Some values make a task far slower than it seemed.
        let now = Instant::now();
        let is_punctual = now < end + self.time;
        // A recording has one thread do the work of many.
        let is_young = now - self.since
            < self.time * MOST_TURNS * simulation::recorded_threads().unwrap_or(1) as u32;
        if is_done() {
            return None;
        } else if is_useful && is_punctual && is_young && !CORES.are_wanted() {
            return Some(self);
        }
        self.leave();
        None
    }

    /// Says whether the last tasks that it saw were short enough.
    fn help_until(&self, end: Instant, job: &Job, is_done: impl Fn() -> bool) -> bool {
        let now = || {
            let now = Instant::now();
            // The BEAM's other schedulers may share this processor.
            courtesy::give_way(now);
            now
        };
        // A task that would end well after this turn waits for the next.
        let excess = |work: Work| estimated_time(work).saturating_sub(self.time / 5);
        let (mut looks, mut seen, mut is_useful, mut patience) = (0, None, false, None);
        while !is_done() && now() < patience.filter(|&own| own < end).unwrap_or(end) {
            let (posted, has_long_tasks, is_late) =
                (BOARD.posted(), Cell::new(false), Cell::new(false));
            let suits = |own: Notice| {
                match own.work_of_a_task {
                    _ if own.job != address_of(&job.signal) => {}
                    work if work > self.longest_task => has_long_tasks.set(true),
                    work if !excess(work).is_zero() && now() + excess(work) >= end => {
                        is_late.set(true)
                    }
                    _ => return true,
                }
                false
            };
            if seen == Some(posted) {
                spin(&mut looks);
            } else if let Some(visit) = BOARD.visit(suits) {
                let excess = excess(visit.offer().notice().work_of_a_task);
                visit.take_tasks(None, posted, &|| now() + excess < end);
                (is_useful, patience) = (true, None);
            } else if is_late.get() {
                return true;
            } else {
                seen = Some(posted);
                patience =
                    has_long_tasks.get().then(|| patience.unwrap_or(Instant::now() + PREPARING));
            }
        }
        is_useful && patience.is_none_or(|own| Instant::now() < own)
    }

    /// Woken from here, a worker is put on this processor and not beside the job's own thread.
    pub fn leave(self) {
        drop(self);
        CORES.recruit(1);
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        CORES.set_attendant(false);
    }
}
