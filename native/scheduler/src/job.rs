//! Work that waits for a core, and can be cancelled.

use crate::CORES;
use crate::parallel::threads_for;
use crate::queue::{Kind, Signal, Waiting, What};
use crate::simulation;
use crate::work::{Work, worth_waking};

#[derive(Clone, Default)]
pub struct Job {
    pub(crate) signal: Signal,
    /// Of the largest kernel among its first.
    first_work: Work,
}

impl Job {
    /// Helpers for a kernel of this much work are woken along with it, and not only by that kernel.
    pub fn expecting(first_work: Work) -> Self {
        Self { first_work, ..Self::default() }
    }

    /// Has its threads wake up while the caller makes ready to start it. The first wakes the others.
    pub fn announce(&self) {
        let threads = self.first_threads();
        simulation::record_waking(threads - 1, true);
        if CORES.idle() == 0 {
            // One core is left for the caller, which may attend.
            CORES.recruit_through(
                1,
                threads.min(CORES.spare_for_helpers().saturating_sub(1)).max(1),
            );
        }
    }

    fn first_threads(&self) -> usize {
        threads_for(self.first_work).min(worth_waking(self.first_work))
    }

    /// Has `time_slice` called on a worker, and again for as long as it gives a kind. A panic ends the job.
    pub fn start(&self, kind: Kind, time_slice: impl FnMut() -> Option<Kind> + Send + 'static) {
        let threads = self.first_threads();
        simulation::record_waking(threads - 1, false);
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
