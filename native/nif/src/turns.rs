//! How much of a run each kind of scheduler takes on at once.

use rexla_kernels::parallel::Work;
use rexla_kernels::simd::instruction_set;
use rexla_runtime::Turn;
use std::time::Duration;

/// A fifth of a millisecond or so, which leaves room for much slower processors.
#[inline]
pub fn short_work() -> Work {
    // Without a fused multiply-add, `sin` and its kind take 20 to 30 times as long.
    let lacks_fma = cfg!(target_arch = "x86_64") && instruction_set().name() == "baseline";
    if lacks_fma { 300_000 } else { 6_000_000 }
}

pub fn brief() -> Turn {
    Turn { time: Some(Duration::from_micros(600)), longest_step: short_work() / 2 }
}

pub fn dirty() -> Turn {
    Turn { time: Some(Duration::from_millis(10)), longest_step: 100 * short_work() }
}
