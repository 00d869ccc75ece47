//! Cuts items into tasks that grow shorter toward the end of each thread's share.
//!
//! Long tasks cost less to start, but threads wait for the last one. Here the last of a share is halved again
//! and again. Those are also what others steal first.

use crate::seats::share_of;
use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Taper {
    items: usize,
    threads: usize,
    /// The tasks of a share, before its last is halved.
    whole: usize,
    halvings: usize,
    granule: usize,
}

impl Taper {
    /// A task has about so many items, unless a whole share has fewer. There must be some.
    pub fn new(items: usize, threads: usize, lengths: RangeInclusive<usize>) -> Self {
        let threads = threads.clamp(1, items);
        let [shortest, longest] = [*lengths.start(), *lengths.end()].map(|length| length.max(1));
        let whole = (items / threads).div_ceil(longest);
        let halves = if threads == 1 { 1 } else { items / threads / whole / shortest };
        Self { items, threads, whole, halvings: halves.max(1).ilog2() as usize, granule: 1 }
    }

    /// The halves are then multiples of a `granule`, as far as they are that long.
    pub fn in_multiples_of(self, granule: usize) -> Self {
        Self { granule, ..self }
    }

    pub fn count(&self) -> usize {
        self.threads * self.each()
    }

    /// The tasks of a share.
    pub fn each(&self) -> usize {
        self.whole + self.halvings
    }

    /// No task has more items.
    pub fn longest(&self) -> usize {
        self.items.div_ceil(self.threads).div_ceil(self.whole)
    }

    #[inline]
    pub fn task(&self, number: usize) -> Range<usize> {
        let (share, within) =
            (share_of(number / self.each(), self.threads, self.items), number % self.each());
        let whole = |task| share_of(task, self.whole, share.len());
        let own = whole(within.min(self.whole - 1));
        let start = |half: usize| match own.len() >> half {
            rest if half == 0 || rest < self.granule => own.end - rest,
            rest => own.end - rest / self.granule * self.granule,
        };
        let own = match (within + 1).checked_sub(self.whole) {
            Some(half) if half < self.halvings => start(half)..start(half + 1),
            Some(half) => start(half)..own.end,
            None => own,
        };
        share.start + own.start..share.start + own.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks(taper: Taper) -> impl Iterator<Item = Range<usize>> {
        (0..taper.count()).map(move |number| taper.task(number))
    }

    #[test]
    fn each_share_ends_in_halves_unless_it_is_the_only_one() {
        let lengths = |threads| tasks(Taper::new(32, threads, 2..=8)).map(|own| own.len());
        assert!(lengths(2).eq([8, 4, 2, 2, 8, 4, 2, 2]) && lengths(1).eq([8; 4]));
    }

    #[test]
    fn only_the_first_of_a_shares_halves_is_ragged() {
        let taper = Taper::new(2 * 98, 2, 3..=100).in_multiples_of(6);
        assert!(tasks(taper).take(6).map(|own| own.len()).eq([50, 24, 12, 6, 3, 3]));
    }

    #[test]
    fn every_item_is_in_one_task_and_no_task_is_empty() {
        for (items, threads) in (1..200).flat_map(|items| [1, 2, 3, 7, 64].map(|own| (items, own)))
        {
            let lengths = [0..=0, 1..=1, 1..=6, 3..=3, 2..=1000].into_iter();
            for (lengths, granule) in lengths.flat_map(|own| [1, 6, 8].map(|at| (own.clone(), at)))
            {
                let taper = Taper::new(items, threads, lengths).in_multiples_of(granule);
                assert!(tasks(taper).flatten().eq(0..items), "{taper:?}");
                assert!(tasks(taper).all(|own| (1..=taper.longest()).contains(&own.len())));
            }
        }
    }
}
