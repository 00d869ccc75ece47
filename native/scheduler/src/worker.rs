//! What a thread does with a core: a job's time slice if one waits, or else a kernel's tasks.

use crate::CORES;
use crate::aside::giving_way;
use crate::board::{BOARD, Visit};
use crate::cores::{Home, Next};
use crate::courtesy;
use crate::lookahead::spin;
use crate::queue::{Kind, Signal, TimeSlices, Waiting, What};
use crate::sync::{Instant, TIME_SLICE};
use crate::time_slice;
use std::time::Duration;

/// How long an idle worker waits for more before it sleeps. Waking takes tens of microseconds, which
/// is most of a small kernel.
pub const LINGERING: Duration = Duration::from_micros(200);
/// The same for one that is crowded, and does not yield meanwhile.
const LINGERING_IN_A_CROWD: Duration = Duration::from_micros(20);

/// It starts with a core, and counted as idle.
pub fn work(mut home: Home) {
    time_slice::set_has_core(true);
    courtesy::begin(Instant::now());
    while time_slice::has_core() {
        let news = linger();
        CORES.set_idle(false);
        match &news {
            News::Offer(visit, posted) => visit.help(*posted),
            other => match CORES.next(matches!(other, News::Nothing), &mut home) {
                Next::Job(signal, kind, time_slices) => take_slice(signal, kind, time_slices),
                Next::Stay => {}
                Next::Leave => time_slice::set_has_core(false),
            },
        }
        // Before its seat is vacant, or the next kernel might be cut for fewer threads.
        if time_slice::has_core() {
            CORES.set_idle(true);
        }
        if matches!(&news, News::Offer(visit, _) if visit.offer().notice().job == 0) {
            drop(news);
            courtesy::after_helping_a_guest();
        }
    }
}

fn take_slice(signal: Signal, kind: Kind, mut time_slices: TimeSlices) {
    // Short steps end their time slice themselves, unless they are far longer than they seemed.
    let share = kind.time_slice() + TIME_SLICE * u32::from(kind.ends_its_slice());
    // Growing a large table, or the allocator's tidying up, takes milliseconds between any two checkpoints.
    let work = || if kind == Kind::Graph { giving_way(&mut time_slices) } else { time_slices() };
    let next = time_slice::working_for(Some(&signal), share, work).unwrap_or_default();
    let more = next.map(|kind| Waiting { signal, what: What::Job(kind, time_slices) });
    CORES.end_slice(kind, more, time_slice::has_core());
}

enum News {
    /// With the number of offers that had been posted.
    Offer(Visit<'static>, usize),
    CoresAreWanted,
    Nothing,
}

fn has_patience(since: Instant) -> bool {
    since.elapsed() < if courtesy::is_crowded(since) { LINGERING_IN_A_CROWD } else { LINGERING }
}

fn linger() -> News {
    let (mut since, mut looks, mut seen) = (None, 0, None);
    while !CORES.are_wanted() {
        let posted = BOARD.posted();
        if seen.replace(posted) != Some(posted) {
            match BOARD.visit(|_| true) {
                Some(visit) => return News::Offer(visit, posted),
                None => since = None,
            }
        } else if has_patience(*since.get_or_insert_with(Instant::now)) {
            spin(&mut looks);
        } else {
            return News::Nothing;
        }
    }
    News::CoresAreWanted
}
