//! How much of a run is done at once, on the calling scheduler and on a worker.

use rexla_kernels::simd::instruction_set;
use rexla_runtime::{Executable, TimeSlice};
use rexla_scheduler::parallel::Work;
use rexla_scheduler::{Kind, TIME_SLICE};
use std::time::Duration;

/// A fifth of a millisecond or so, which leaves room for much slower processors.
#[inline]
pub fn short_work() -> Work {
    // Without a fused multiply-add, `sin` and its kind take 20 to 30 times as long.
    let lacks_fma = cfg!(target_arch = "x86_64") && instruction_set().name() == "baseline";
    if lacks_fma { 300_000 } else { 6_000_000 }
}

pub fn brief() -> TimeSlice {
    TimeSlice { time: Some(Duration::from_micros(600)), longest_step: short_work() / 2 }
}

/// About a time slice.
fn long_step() -> Work {
    25 * short_work()
}

/// Of a run's first time slice. A brief run may take half a slice, since one of a millisecond can seem twice as long.
pub fn first_kind(executable: &Executable, step: Work) -> Kind {
    let expected = match executable.work() {
        Some(work) => Some(TIME_SLICE.mul_f64(work.min(long_step()) as f64 / long_step() as f64)),
        None => executable.usual_time().and_then(|usual| usual.get()),
    };
    match (expected, kind(step)) {
        (Some(time), Kind::Steps) if time <= TIME_SLICE / 2 => Kind::Brief(time),
        (_, kind) => kind,
    }
}

/// Of the time slice that begins with a step of this much work.
pub fn kind(step: Work) -> Kind {
    if step > long_step() { Kind::LongStep } else { Kind::Steps }
}

pub fn on_worker(kind: Kind) -> TimeSlice {
    let longest_step = if kind.ends_its_slice() { long_step() } else { Work::MAX };
    TimeSlice { time: Some(kind.time_slice()), longest_step }
}
