//! The loop of every routine: one function, applied to runs of lanes of a fixed length, which
//! vectorise with no check for overlap.

use super::frame::{BLOCK, Lanes};
use bytemuck::Pod;

const SHORT: usize = 8;

/// The last run may overlap the one before. It is computed first and written last, so the result may
/// take the place of an operand.
///
/// # Safety
/// The result and the operands have this many lanes, and any bits are an `A`.
#[inline(always)]
pub unsafe fn map<A: Pod, R: Pod>(
    result: *mut R,
    operands: [Lanes<A>; 3],
    lanes: usize,
    function: impl Fn(A, A, A) -> R + Copy,
) {
    // SAFETY: each run is within the lanes.
    unsafe {
        if lanes < SHORT {
            for lane in (0..SHORT - 1).filter(|&lane| lane < lanes) {
                write(result.add(lane), compute::<1, A, R>(operands, lane, function));
            }
            return;
        }
        let (last, mut lane) = (compute::<SHORT, A, R>(operands, lanes - SHORT, function), 0);
        while lane + BLOCK <= lanes {
            write(result.add(lane), compute::<BLOCK, A, R>(operands, lane, function));
            lane += BLOCK;
        }
        for _ in 0..BLOCK / SHORT - 1 {
            if lane + SHORT < lanes {
                write(result.add(lane), compute::<SHORT, A, R>(operands, lane, function));
                lane += SHORT;
            }
        }
        write(result.add(lanes - SHORT), last);
    }
}

/// # Safety
/// The operands have `N` lanes from `first` on.
#[inline(always)]
pub unsafe fn compute<const N: usize, A: Pod, R: Pod>(
    [a, b, c]: [Lanes<A>; 3],
    first: usize,
    function: impl Fn(A, A, A) -> R,
) -> [R; N] {
    // SAFETY: passed on from the caller.
    let read = |x: Lanes<A>| unsafe { x.at(first).cast::<[A; N]>().read_unaligned() };
    let (a, b, c, mut run) = (read(a), read(b), read(c), [R::zeroed(); N]);
    for i in 0..N {
        run[i] = function(a[i], b[i], c[i]);
    }
    run
}

/// # Safety
/// There is room for the run.
#[inline(always)]
pub unsafe fn write<const N: usize, R>(to: *mut R, run: [R; N]) {
    // SAFETY: passed on from the caller.
    unsafe { to.cast::<[R; N]>().write_unaligned(run) }
}
