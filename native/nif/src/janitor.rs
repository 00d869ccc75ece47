//! A thread that frees memory. Resources die in the garbage collector, where freeing a large graph
//! or a run's buffers would hold up a scheduler.

use rexla_runtime::{release_idle_scratch, scratch_bytes};
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

/// Scratch memory goes back once it has been idle from one round to the next.
const ROUND: Duration = Duration::from_secs(2);
/// When it is this far behind, others free their own garbage.
const BACKLOG: usize = 1024;
/// Over time, a scheduler spends at most this part on small garbage.
const SHARE_OF_SCHEDULER: u32 = 5;
/// And about this long at once, in which it frees what a full cache drops.
const LONGEST_BURST: Duration = Duration::from_micros(1500);

type Garbage = Box<dyn Send>;

static BIN: LazyLock<SyncSender<Garbage>> = LazyLock::new(|| {
    let (bin, garbage) = mpsc::sync_channel(BACKLOG);
    // Without the thread, every send fails and the sender frees.
    _ = std::thread::Builder::new().name("rexla-janitor".into()).spawn(move || work(garbage));
    bin
});

pub fn start() {
    LazyLock::force(&BIN);
}

pub fn discard(garbage: impl Send + 'static) {
    _ = BIN.try_send(Box::new(garbage));
}

/// For what is freed in microseconds, which is less than this thread's waking up takes from a busy scheduler. But
/// one collection may find thousands.
pub fn discard_small(garbage: impl Send + 'static) {
    thread_local!(static RESTED: Cell<Instant> = Cell::new(Instant::now()));
    let now = Instant::now();
    let rested = RESTED.get().max(now);
    if rested - now > (SHARE_OF_SCHEDULER - 1) * LONGEST_BURST {
        return discard(garbage);
    }
    drop(garbage);
    RESTED.set(rested + SHARE_OF_SCHEDULER * now.elapsed());
}

fn work(garbage: Receiver<Garbage>) {
    let mut was_busy = false;
    loop {
        let (end, mut is_busy) = (Instant::now() + ROUND, scratch_bytes() > 0);
        while let Some(time) = end.checked_duration_since(Instant::now()) {
            is_busy |= garbage.recv_timeout(time).is_ok();
        }
        release_idle_scratch();
        if was_busy && !is_busy {
            rexla_tensor::trim_heap();
        }
        was_busy = is_busy;
    }
}
