//! Tells the BEAM how long a call has kept its scheduler. It would otherwise count as next to nothing.

use rustler::Env;
use std::time::{Duration, Instant};

/// A process that wakes waits for a time slice of each that is ready. So this is about as long as one of plain Elixir.
const PROCESS_SLICE: Duration = Duration::from_micros(100);

/// It goes by the clock, since the same work is slower on other processors.
pub fn charge(env: Env, since: Instant) {
    let percent = 100 * since.elapsed().as_nanos() / PROCESS_SLICE.as_nanos();
    rustler::schedule::consume_timeslice(env, percent.clamp(1, 100) as i32);
    rexla_scheduler::give_way_as_a_caller();
}

pub fn charged<T>(env: Env, work: impl FnOnce() -> T) -> T {
    let since = Instant::now();
    let outcome = work();
    charge(env, since);
    outcome
}
