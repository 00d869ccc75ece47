//! A library has no checkpoints, so a long call into one is made aside, on copies of its arrays. A shorter one
//! only gives way.

use rexla_kernels::movement::copy_array;
use rexla_scheduler::parallel::Work;
use rexla_scheduler::{aside, giving_way};
use rexla_tensor::memory::{self, Reservation};
use rexla_tensor::{Buffer, Destination, OutOfMemory};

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
    let counted = |bytes| Ok::<_, OutOfMemory>((memory::reserve(bytes)?, Buffer::zeroed(bytes)?));
    let (room, mut copy) = (memory::reserve_for_library(scratch_bytes)?, counted(input.len())?);
    copy_array(input, &mut Destination::from(&mut copy.1[..]));
    let mut own: Vec<(Reservation, Buffer)> =
        results.iter().map(|result| counted(result.len())).collect::<Result<_, _>>()?;
    let own = aside(move || {
        let outcome = call(&copy.1, &mut Vec::from_iter(own.iter_mut().map(|own| &mut own.1[..])));
        drop((room, copy));
        outcome.map(|()| own)
    })?;
    for ((_, from), to) in own.iter().zip(results) {
        copy_array(from, &mut Destination::from(&mut **to));
    }
    Ok(())
}
