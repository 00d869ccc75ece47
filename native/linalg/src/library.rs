//! A library has no checkpoints, so a long call into one is made aside, on copies of its arrays. A shorter one
//! only gives way.

use rexla_kernels::movement::copy_array;
use rexla_kernels::pool::Pooled;
use rexla_scheduler::parallel::Work;
use rexla_scheduler::{aside, giving_way};
use rexla_tensor::{Destination, OutOfMemory, memory};

/// Estimates of library calls are generous, so this is a few milliseconds.
pub const LONGEST_CALL: Work = 500_000_000;
/// Less is over before it would be due to give way.
const WORTH_INTERRUPTING: Work = LONGEST_CALL / 8;

/// For one of no more than the [`LONGEST_CALL`].
#[inline]
pub fn call_here<T>(work: Work, call: impl FnOnce() -> T) -> T {
    if work < WORTH_INTERRUPTING { call() } else { giving_way(call) }
}

/// `scratch_bytes` is what the library may allocate. It aborts if it cannot.
pub fn call_aside(
    input: &[u8],
    results: &mut [&mut [u8]],
    scratch_bytes: usize,
    call: impl FnOnce(&[u8], &mut [&mut [u8]]) -> Result<(), OutOfMemory> + Send + 'static,
) -> Result<(), OutOfMemory> {
    let (room, mut copy) =
        (memory::reserve_for_library(scratch_bytes)?, Pooled::take(input.len())?);
    copy_array(input, &mut Destination::from(&mut copy[..]));
    let mut own: Vec<Pooled> =
        results.iter().map(|result| Pooled::take(result.len())).collect::<Result<_, _>>()?;
    let own = aside(move || {
        let outcome = call(&copy, &mut Vec::from_iter(own.iter_mut().map(|own| &mut own[..])));
        drop((room, copy));
        outcome.map(|()| own)
    })?;
    for (from, to) in own.iter().zip(results) {
        copy_array(from, &mut Destination::from(&mut **to));
    }
    Ok(())
}
