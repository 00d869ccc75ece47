//! Has threads that wait fetch what the next kernels will read.
//!
//! A core reads memory only so fast, and decoding a token is hundreds of short kernels that are bound by
//! that. Between them each thread would leave its way to memory idle. So an offer names what comes next,
//! and whoever took part in it prefetches their seat's share of that until there is work again. The
//! thread that got ahead then steals from the others.

use crate::courtesy;
use crate::seats::share_of;
use crate::sync::spin_loop;
use rexla_simd::{CACHE_LINE, prefetch_far};
use std::cell::{Cell, RefCell};
use std::ops::Range;

pub const MOST_REGIONS: usize = 3;
/// What is fetched must still be in the second level of cache when it is read.
const MOST_BYTES: usize = 384 << 10;
/// Between two looks for work. The processor drops what is asked for faster than memory can give it.
const LINES_AT_ONCE: usize = 8;

/// It is only prefetched, so it need not stay valid.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    address: usize,
    bytes: usize,
    /// Of the kernel that will read it.
    seats: usize,
}

impl Region {
    /// What one thread will read alone, it finds sooner in a helper's cache than in memory.
    fn part(self, seat: usize) -> Range<usize> {
        let own = match self.seats {
            1 if seat <= 1 => 0..self.bytes,
            seats if seat < seats => share_of(seat, seats, self.bytes),
            _ => 0..0,
        };
        self.address + own.start..self.address + own.end
    }
}

pub(crate) type Regions = [Region; MOST_REGIONS];
const NOTHING: Regions = [Region { address: 0, bytes: 0, seats: 0 }; MOST_REGIONS];

/// One thread's addresses in each region: where they start, and those that are left to fetch.
#[derive(Clone, Default)]
pub(crate) struct Share([(usize, Range<usize>); MOST_REGIONS]);

impl Share {
    /// It goes on from where it had come to in each.
    fn renew(&mut self, regions: &Regions, seat: usize) {
        let mut room = MOST_BYTES;
        *self = Self(regions.map(|region| {
            let part = region.part(seat);
            let end = part.end.min(part.start + room);
            room -= end - part.start;
            let before = self.0.iter().find(|(start, _)| *start == part.start);
            (part.start, before.map_or(part.start, |(_, left)| left.start)..end)
        }))
    }

    fn take(&mut self, most: usize) -> Option<Range<usize>> {
        let left = self.0.iter_mut().map(|(_, left)| left).find(|left| left.start < left.end)?;
        let taken = left.start..left.end.min(left.start + most);
        left.start = taken.end;
        Some(taken)
    }
}

thread_local! {
    static EXPECTED: Cell<Regions> = const { Cell::new(NOTHING) };
    static SHARE: RefCell<Share> = const { RefCell::new(Share([const { (0, 0..0) }; MOST_REGIONS])) };
}

/// While it lives, this thread's offers name what will be read after them.
pub struct Expectation {
    outer: Regions,
}

impl Expectation {
    /// Of some arrays in order, each with how many threads will share it.
    pub fn new<'a>(arrays: impl Iterator<Item = (&'a [u8], usize)>) -> Self {
        let mut regions = NOTHING;
        for (region, (data, seats)) in regions.iter_mut().zip(arrays) {
            *region = Region { address: data.as_ptr().addr(), bytes: data.len(), seats };
        }
        Self { outer: EXPECTED.replace(regions) }
    }

    /// Of a thread that takes a seat at an offer. Those that its tasks make name the same.
    pub(crate) fn at_seat(regions: &Regions, seat: usize) -> Option<Self> {
        (regions[0].bytes > 0).then(|| {
            SHARE.with_borrow_mut(|own| own.renew(regions, seat));
            Self { outer: EXPECTED.replace(*regions) }
        })
    }
}

impl Drop for Expectation {
    fn drop(&mut self) {
        EXPECTED.set(self.outer);
    }
}

pub(crate) fn expected() -> Regions {
    EXPECTED.get()
}

/// For a recording, in which one thread plays many.
pub(crate) fn swap_share(other: &mut Share) {
    SHARE.with_borrow_mut(|own| std::mem::swap(own, other))
}

/// One look of a busy wait, which fetches a little if there is anything left.
pub(crate) fn spin(looks: &mut usize) {
    if !fetch_some() {
        courtesy::spin(looks)
    }
}

pub(crate) fn spin_without_yielding() {
    if !fetch_some() {
        spin_loop()
    }
}

/// Says whether there was anything left.
pub(crate) fn fetch_some() -> bool {
    let next = SHARE.with_borrow_mut(|own| own.take(LINES_AT_ONCE * CACHE_LINE));
    let Some(addresses) = next else { return false };
    for line in addresses.step_by(CACHE_LINE) {
        prefetch_far(std::ptr::without_provenance::<u8>(line));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: usize = 1 << 30;
    const B: usize = 2 << 30;

    fn regions(some: &[(usize, usize, usize)]) -> Regions {
        let region = |&(address, bytes, seats)| Region { address, bytes, seats };
        std::array::from_fn(|at| some.get(at).map_or(NOTHING[0], region))
    }

    fn rest(share: &mut Share) -> Vec<Range<usize>> {
        std::iter::from_fn(|| share.take(A)).collect()
    }

    fn fetched_by(seat: usize, some: &[(usize, usize, usize)]) -> Vec<Range<usize>> {
        let mut share = Share::default();
        share.renew(&regions(some), seat);
        rest(&mut share)
    }

    #[test]
    fn a_seat_fetches_its_shares_and_the_first_helper_what_is_not_shared() {
        let both = [(A, 400, 1), (B, 800, 4)];
        assert_eq!(fetched_by(1, &both), [A..A + 400, B + 200..B + 400]);
        assert_eq!(fetched_by(2, &both), Vec::from_iter(Some(B + 400..B + 600)));
        assert_eq!(fetched_by(4, &both), []);
        let large = [(A, 400, 4), (B, 8 * MOST_BYTES, 4), (2 * B, 4000, 4)];
        assert_eq!(fetched_by(0, &large), [A..A + 100, B..B + MOST_BYTES - 100]);
    }

    #[test]
    fn the_next_offer_does_not_fetch_again_what_the_last_one_did() {
        let mut share = Share::default();
        share.renew(&regions(&[(A, 400, 4), (B, 800, 4)]), 0);
        assert_eq!([share.take(500), share.take(50)], [Some(A..A + 100), Some(B..B + 50)]);
        share.renew(&regions(&[(B, 800, 4), (A, 400, 2)]), 0);
        assert_eq!(rest(&mut share), [B + 50..B + 200, A + 100..A + 200]);
    }
}
