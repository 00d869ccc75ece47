//! The tasks of one kernel, dealt out to *seats* in ranges.
//!
//! A thread takes its seat's tasks from the front, and then steals from the back of the others'. So
//! it mostly has the data that it had in the previous kernel, and touches no other thread's counter. A seat
//! that nobody has come to is served from the front, which is the order that kernels prefetch and taper for.

use crate::sync::{AtomicBool, AtomicU64, Relaxed};
use crossbeam_utils::CachePadded;
use std::ops::Range;

pub struct Ranges {
    seats: Box<[CachePadded<Seat>]>,
    tasks: usize,
    /// The tasks of a bundle. It is one, unless they are more than a half can count.
    bundle: usize,
}

struct Seat {
    /// The first bundle that is left in the low half, and their end in the high half.
    left: AtomicU64,
    has_owner: AtomicBool,
}

/// Where one thread looks for its next task.
pub struct Cursor {
    seat: usize,
    /// How many seats it has found empty, which they then stay.
    passed: usize,
}

impl Cursor {
    pub fn at(seat: usize) -> Self {
        Self { seat, passed: 0 }
    }
}

/// What a seat is dealt. Shares differ by one at most, and so do runs of as many shares.
#[inline]
pub fn share_of(seat: usize, seats: usize, tasks: usize) -> Range<usize> {
    let edge = |seat: usize| tasks / seats * seat + (tasks % seats * seat).div_ceil(seats);
    edge(seat)..edge(seat + 1)
}

impl Ranges {
    pub fn new(tasks: usize, seats: usize) -> Self {
        let bundle = tasks.div_ceil(u32::MAX as usize).max(1);
        let packed = |seat| {
            let share = share_of(seat, seats, tasks.div_ceil(bundle));
            let left = AtomicU64::new((share.end as u64) << 32 | share.start as u64);
            CachePadded::new(Seat { left, has_owner: AtomicBool::new(false) })
        };
        Self { seats: (0..seats).map(packed).collect(), tasks, bundle }
    }

    /// Tasks that no other call gives, or nothing once all have been given.
    #[inline]
    pub fn take(&self, cursor: &mut Cursor) -> Option<Range<usize>> {
        while cursor.passed < self.seats.len() {
            let seat = &self.seats[(cursor.seat + cursor.passed) % self.seats.len()];
            if cursor.passed == 0 {
                seat.has_owner.store(true, Relaxed);
            }
            let in_front = cursor.passed == 0 || !seat.has_owner.load(Relaxed);
            let shorten = |packed: u64| {
                let is_left = (packed as u32) < (packed >> 32) as u32;
                is_left.then(|| if in_front { packed + 1 } else { packed - (1 << 32) })
            };
            if let Ok(packed) = seat.left.fetch_update(Relaxed, Relaxed, shorten) {
                let number = if in_front { packed as u32 } else { (packed >> 32) as u32 - 1 };
                let first = number as usize * self.bundle;
                return Some(first..self.tasks.min(first + self.bundle));
            }
            cursor.passed += 1;
        }
        None
    }
}
