//! The tasks of one kernel, dealt out to *seats* in ranges.
//!
//! A thread takes its seat's tasks from the front, and then steals from the back of the others'. So
//! it mostly has the data that it had in the previous kernel, and touches no other thread's counter. A seat
//! that nobody has is served from the front, which is the order that kernels prefetch and taper for.

use crate::sync::{AtomicBool, AtomicU64, Relaxed, SeqCst};
use crossbeam_utils::CachePadded;
use std::ops::Range;

/// The first is always taken, by the thread that deals.
pub struct Seats(Box<[CachePadded<Seat>]>);

struct Seat {
    /// The first bundle that is left in the low half, and their end in the high half.
    left: AtomicU64,
    is_taken: AtomicBool,
}

/// How some tasks were dealt.
#[derive(Clone, Copy)]
pub struct Deal {
    pub tasks: usize,
    pub seats: usize,
}

impl Deal {
    /// The tasks of a bundle. It is one, unless they are more than a half can count.
    #[inline]
    fn bundle(self) -> usize {
        self.tasks.div_ceil(u32::MAX as usize).max(1)
    }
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

    pub fn seat(&self) -> usize {
        self.seat
    }
}

/// What a seat is dealt. Shares differ by one at most, and so do runs of as many shares.
#[inline]
pub fn share_of(seat: usize, seats: usize, tasks: usize) -> Range<usize> {
    let edge = |seat: usize| tasks / seats * seat + (tasks % seats * seat).div_ceil(seats);
    edge(seat)..edge(seat + 1)
}

impl Seats {
    pub fn new(count: usize) -> Self {
        let seat =
            |number| Seat { left: AtomicU64::new(0), is_taken: AtomicBool::new(number == 0) };
        Self((0..count).map(seat).map(CachePadded::new).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn deal(&self, deal: Deal) {
        let bundles = deal.tasks.div_ceil(deal.bundle());
        for (number, seat) in self.0[..deal.seats].iter().enumerate() {
            let share = share_of(number, deal.seats, bundles);
            seat.left.store((share.end as u64) << 32 | share.start as u64, Relaxed);
        }
    }

    /// Takes one of the first so many, and the `usual` one if it can.
    pub fn sit(&self, seats: usize, usual: usize) -> Option<usize> {
        let takes = |&seat: &usize| !self.0[seat].is_taken.swap(true, SeqCst);
        // Looking first would fetch its line twice.
        Some(usual).filter(|own| *own < seats && takes(own)).or_else(|| {
            let others = (usual..usual + seats).map(|seat| seat % seats);
            others.filter(|&seat| !self.0[seat].is_taken.load(Relaxed)).find(takes)
        })
    }

    /// Of a seat that [`sit`](Self::sit) gave.
    pub fn leave(&self, seat: usize) {
        self.0[seat].is_taken.store(false, SeqCst);
    }

    /// Among the first so many.
    #[inline]
    pub fn helpers(&self, seats: usize) -> usize {
        self.0[1..seats].iter().filter(|seat| seat.is_taken.load(SeqCst)).count()
    }

    /// Tasks that no other call gives, or nothing once all have been given.
    #[inline]
    pub fn take(&self, deal: Deal, cursor: &mut Cursor) -> Option<Range<usize>> {
        while cursor.passed < deal.seats {
            let seat = &self.0[(cursor.seat + cursor.passed) % deal.seats];
            let in_front = cursor.passed == 0 || !seat.is_taken.load(Relaxed);
            let shorten = |packed: u64| {
                let is_left = (packed as u32) < (packed >> 32) as u32;
                is_left.then(|| if in_front { packed + 1 } else { packed - (1 << 32) })
            };
            if let Ok(packed) = seat.left.fetch_update(Relaxed, Relaxed, shorten) {
                let number = if in_front { packed as u32 } else { (packed >> 32) as u32 - 1 };
                let first = number as usize * deal.bundle();
                return Some(first..deal.tasks.min(first + deal.bundle()));
            }
            cursor.passed += 1;
        }
        None
    }
}
