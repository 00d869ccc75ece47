//! Estimates of time, and the sizes at which threads begin to pay.

/// An estimate of time, in cheap vectorised operations on one f32: about 30 to a nanosecond.
pub type Work = usize;

/// Below this, waking a helper costs more than it gains.
pub const WORTH_SHARING: Work = 1_000_000;
/// Less stays on one thread, whose cache has its data.
pub const SMALLEST_OFFER: Work = 125_000;
/// The same for work that does little but move data, which another thread would have to fetch.
pub const SMALLEST_MOVE: Work = 2 * SMALLEST_OFFER;
/// Each helper that is awake already is worth offering this much.
pub const WORTH_OFFERING: Work = SMALLEST_OFFER / 4;
/// Taking a task costs nothing beside this, and no thread waits long for the last one.
pub const TASK: Work = 400_000;

/// How many threads, its own among them, a kernel pays for if they have to be woken.
#[inline]
pub fn worth_waking(work: Work) -> usize {
    if work < WORTH_SHARING { 1 } else { work / TASK }
}

#[inline]
pub const fn estimated_time(work: Work) -> std::time::Duration {
    std::time::Duration::from_nanos(work as u64 / 30)
}
