//! Has threads that wait fetch what the next kernels will read.
//!
//! A core reads memory only so fast, and decoding a token is hundreds of short kernels that are bound by
//! that. Between them each thread would leave its way to memory idle. So an offer names what comes next,
//! and whoever took part in it prefetches their seat's share of that until there is work again. The
//! thread that got ahead then steals from the others.

use crate::seats::share_of;
use crate::sync;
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
    /// If not, one thread will read it all, and finds it sooner in a helper's cache than in memory.
    is_shared: bool,
}

impl Region {
    /// A seat's share. The first helper goes on with the maker's, which is busy, if it is not shared.
    fn parts(self, seat: usize, seats: usize) -> [Range<usize>; 2] {
        let own = share_of(seat, seats, self.bytes);
        let first = 0..if self.is_shared || seat != 1 { 0 } else { own.start };
        [own, first].map(|part| self.address + part.start..self.address + part.end)
    }
}

pub(crate) type Regions = [Region; MOST_REGIONS];
const NOTHING: Regions = [Region { address: 0, bytes: 0, is_shared: true }; MOST_REGIONS];

thread_local! {
    static EXPECTED: Cell<Regions> = const { Cell::new(NOTHING) };
    /// The addresses that are left to fetch, last first.
    static LEFT: RefCell<Vec<Range<usize>>> = const { RefCell::new(Vec::new()) };
}

/// While it lives, this thread's offers name what will be read after them.
pub struct Expectation(());

impl Expectation {
    /// Of some arrays in order, each with whether threads will share it.
    pub fn new<'a>(arrays: impl Iterator<Item = (&'a [u8], bool)>) -> Self {
        let mut regions = NOTHING;
        for (region, (data, is_shared)) in regions.iter_mut().zip(arrays) {
            *region = Region { address: data.as_ptr().addr(), bytes: data.len(), is_shared };
        }
        EXPECTED.set(regions);
        Self(())
    }
}

impl Drop for Expectation {
    fn drop(&mut self) {
        EXPECTED.set(NOTHING);
    }
}

pub(crate) fn expected() -> Regions {
    EXPECTED.get()
}

pub(crate) fn begin(regions: &Regions, seat: usize, seats: usize) {
    LEFT.with_borrow_mut(|left| {
        left.clear();
        let (regions, mut room) = (regions.iter().filter(|own| own.bytes > 0), MOST_BYTES);
        for part in regions.flat_map(|region| region.parts(seat, seats)) {
            let bytes = part.len().min(room);
            left.extend((bytes > 0).then_some(part.start..part.start + bytes));
            room -= bytes;
        }
        left.reverse();
    })
}

/// One look of a busy wait, which fetches a little if there is anything left.
pub(crate) fn spin(looks: &mut usize) {
    if !fetch_some() {
        sync::spin(looks)
    }
}

/// Says whether there was anything left.
pub(crate) fn fetch_some() -> bool {
    let next = LEFT.with_borrow_mut(|left| {
        let Range { start, end } = left.pop()?;
        let cut = end.min(start + LINES_AT_ONCE * CACHE_LINE);
        left.extend((cut < end).then_some(cut..end));
        Some(start..cut)
    });
    let Some(addresses) = next else { return false };
    for line in addresses.step_by(CACHE_LINE) {
        prefetch_far(std::ptr::without_provenance::<u8>(line));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetched_by(seat: usize, sizes: [usize; MOST_REGIONS]) -> Vec<Range<usize>> {
        let region = |at: usize| Region { address: at << 30, bytes: sizes[at], is_shared: at > 0 };
        begin(&std::array::from_fn(region), seat, 4);
        LEFT.take().into_iter().rev().collect()
    }

    #[test]
    fn a_seat_fetches_its_shares_and_the_first_helper_what_is_not_shared() {
        const SECOND: usize = 1 << 30;
        assert_eq!(fetched_by(2, [400, 800, 0]), [200..300, SECOND + 400..SECOND + 600]);
        assert_eq!(fetched_by(1, [400, 800, 0]), [100..200, 0..100, SECOND + 200..SECOND + 400]);
        let rest = SECOND..SECOND + MOST_BYTES - 100;
        assert_eq!(fetched_by(0, [400, 8 * MOST_BYTES, 4000]), [0..100, rest]);
    }
}
