//! Has each recorded seat prefetch as its helper would have while it waited.
//!
//! A helper surely waits for as long as the run is serial, so that is all the time that it gets here. It
//! has no cache of its own, and so prefetches just before its tasks.

use crate::lookahead::{self, Regions};
use std::time::{Duration, Instant};

pub struct Prefetcher {
    /// How long the run has been outside offers.
    serial: Duration,
    since: Option<Instant>,
    /// Of each seat's last offer: what comes after it, its seats, and the `serial` time then.
    left: Vec<Option<(Regions, usize, Duration)>>,
}

impl Prefetcher {
    pub fn new(threads: usize) -> Self {
        Self { serial: Duration::ZERO, since: Some(Instant::now()), left: vec![None; threads] }
    }

    pub fn end_serial(&mut self) {
        self.serial += self.since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    pub fn begin_serial(&mut self) {
        self.since = Some(Instant::now());
    }

    /// Before a helper's seat of a kernel that has so many.
    pub fn prefetch(&mut self, seat: usize, seats: usize) {
        let now = (lookahead::expected(), seats, self.serial);
        let Some(Some((regions, seats, then))) =
            self.left.get_mut(seat).map(|own| own.replace(now))
        else {
            return;
        };
        let end = Instant::now() + (self.serial - then);
        lookahead::begin(&regions, seat, seats);
        while Instant::now() < end && lookahead::fetch_some() {}
    }
}
