//! Work that waits for a core, and can be cancelled.

use crate::CORES;
use crate::courtesy;
use crate::lookahead::spin;
use crate::offer::BOARD;
use crate::parallel::threads_for;
use crate::placement::Processor;
use crate::queue::{Kind, Signal, Waiting, What};
use crate::simulation;
use crate::sync::Instant;
use crate::work::{TASK, WORTH_SHARING, Work};
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Job {
    signal: Signal,
    /// Of the largest kernel among its first.
    first_work: Work,
}

impl Job {
    /// Helpers for a kernel of this much work are woken along with it, and not only by that kernel.
    pub fn expecting(first_work: Work) -> Self {
        Self { first_work, ..Self::default() }
    }

    /// Has `time_slice` called on a worker, and again for as long as it gives a kind. A panic ends the job.
    pub fn start(&self, kind: Kind, time_slice: impl FnMut() -> Option<Kind> + Send + 'static) {
        let threads = match self.first_work {
            work @ WORTH_SHARING.. => threads_for(work).min(work / TASK),
            _ => 1,
        };
        simulation::record_waking(threads - 1);
        // Unless one is idle, a worker is woken for the job itself.
        let awake = CORES.awake() + usize::from(CORES.idle() == 0);
        let what = What::Job(kind, Box::new(time_slice));
        CORES.submit(Waiting { signal: self.signal.clone(), what });
        CORES.recruit(threads.saturating_sub(awake));
    }

    /// A time slice that is under way unwinds from its next checkpoint. One that is not is given back
    /// unrun, to be dropped where there is time.
    pub fn cancel(&self) -> impl Send + use<> {
        CORES.cancel(&self.signal)
    }
}

/// A caller that helps with the job that it starts. That saves two wake-ups, and the busy wait with
/// which its BEAM scheduler would hold up a worker. It counts as computing until it is dropped.
pub struct Attendant {
    /// Of one turn.
    time: Duration,
    longest_task: Work,
}

impl Attendant {
    /// Nothing unless there is a core for the caller, and another for its job.
    pub fn new(time: Duration, longest_task: Work) -> Option<Self> {
        let has_room = CORES.spare() + CORES.idle() as isize >= 2 && !CORES.is_awaited();
        has_room.then(|| CORES.set_attendant(true)).map(|()| Self { time, longest_task })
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
    /// help too: the job had tasks, none was too long, and no other work wants the core.
    pub fn attend(self, job: &Job, is_done: impl Fn() -> bool) -> Option<Self> {
        let (end, mut looks, mut seen) = (Instant::now() + self.time, 0, None);
        let goes_on = || {
            let now = Instant::now();
            // The BEAM's other schedulers may share this processor.
            courtesy::give_way(now);
            now < end
        };
        let mut is_useful = false;
        while !is_done() && goes_on() {
            let posted = Some(BOARD.posted());
            if seen == posted {
                spin(&mut looks);
                continue;
            }
            let Some(offer) = BOARD.find(|offer| offer.is_for(&job.signal)) else {
                seen = posted;
                continue;
            };
            is_useful = offer.work_of_a_task() <= self.longest_task;
            if !is_useful {
                break;
            }
            offer.join(None, &goes_on);
        }
        // Some values make a task far slower than it seemed.
        let is_punctual = Instant::now() < end + self.time;
        if is_done() {
            return None;
        } else if is_useful && is_punctual && !CORES.are_wanted() {
            return Some(self);
        }
        self.leave();
        None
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
