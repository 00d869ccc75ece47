//! What a thread does with a core: a job's time slice if one waits, or else a kernel's tasks.

use crate::CORES;
use crate::cores::{Home, Next};
use crate::courtesy;
use crate::lookahead::spin;
use crate::offer::BOARD;
use crate::queue::{Kind, Signal, TimeSlices, Waiting, What};
use crate::sync::{Instant, TIME_SLICE};
use crate::time_slice;
use std::time::Duration;

/// How long an idle worker waits for more before it sleeps. Waking takes tens of microseconds, which
/// is most of a small kernel.
pub const LINGERING: Duration = Duration::from_micros(200);

/// It starts with a core, and counted as idle.
pub fn work(mut home: Home) {
    CORES.set_idle(false);
    time_slice::set_has_core(true);
    courtesy::begin(Instant::now());
    let mut is_tired = false;
    while time_slice::has_core() {
        let posted = BOARD.posted();
        if is_tired || CORES.are_wanted() {
            match CORES.next(std::mem::take(&mut is_tired), &mut home) {
                Next::Job(signal, kind, time_slices) => take_slice(signal, kind, time_slices),
                Next::Stay => {}
                Next::Leave => time_slice::set_has_core(false),
            }
        } else if let Some(offer) = BOARD.find(|_| true) {
            offer.help();
        } else {
            is_tired = !linger(posted);
        }
    }
}

fn take_slice(signal: Signal, kind: Kind, mut time_slices: TimeSlices) {
    // Short steps end their time slice themselves, unless they are far longer than they seemed.
    let share = if kind.ends_its_slice() { 2 * TIME_SLICE } else { TIME_SLICE };
    let next = time_slice::working_for(Some(&signal), share, &mut time_slices).unwrap_or_default();
    let more = next.map(|kind| Waiting { signal, what: What::Job(kind, time_slices) });
    CORES.end_slice(kind, more, time_slice::has_core());
}

/// Says whether there is anything new since so many offers were `posted`.
fn linger(posted: usize) -> bool {
    let is_news = || BOARD.posted() != posted || CORES.are_wanted();
    let (since, mut looks) = (Instant::now(), 0);
    CORES.set_idle(true);
    while !is_news() && since.elapsed() < LINGERING {
        spin(&mut looks);
    }
    CORES.set_idle(false);
    is_news()
}
