//! Has each recorded seat prefetch as its helper would have while it waited.
//!
//! A helper surely waits for as long as the run is serial, so that is all the time that it gets here. It
//! has no cache of its own, and so prefetches just before its tasks.

use crate::lookahead::{self, Share};
use std::time::{Duration, Instant};

pub struct Prefetcher {
    /// How long the run has been outside offers.
    serial: Duration,
    since: Option<Instant>,
    /// Of each helper, with the `serial` time at its last offer.
    shares: Vec<(Share, Duration)>,
}

impl Prefetcher {
    pub fn new(threads: usize) -> Self {
        let shares = vec![Default::default(); threads];
        Self { serial: Duration::ZERO, since: Some(Instant::now()), shares }
    }

    pub fn end_serial(&mut self) {
        self.serial += self.since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    pub fn begin_serial(&mut self) {
        self.since = Some(Instant::now());
    }

    /// This thread plays a seat's helper, until it [leaves](Self::leave).
    pub fn sit(&mut self, seat: usize) {
        let Some((share, then)) = self.shares.get_mut(seat) else { return };
        lookahead::swap_share(share);
        let end = Instant::now() + (self.serial - std::mem::replace(then, self.serial));
        while Instant::now() < end && lookahead::fetch_some() {}
    }

    pub fn leave(&mut self, seat: usize) {
        self.shares.get_mut(seat).into_iter().for_each(|(share, _)| lookahead::swap_share(share));
    }
}
