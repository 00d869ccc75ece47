//! Plays a trace on any number of workers, as a simulation of discrete events.

use super::costs::Costs;
use super::record::{Offered, Phase, Trace, Waking};
use crate::cores::{WOKEN_AT_ONCE, delegate};
use crate::seats::{Cursor, Deal, Seats};
use crate::work::worth_waking;
use crate::worker::LINGERING;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

enum Frame<'a> {
    Phases(std::slice::Iter<'a, Phase>),
    /// Takes an offer's tasks.
    Seated {
        offer: usize,
        cursor: Cursor,
        /// How many offers there had been when it sat down.
        posted: usize,
    },
    /// Waits for the helpers of its own offer.
    Withdrawing(usize),
}

struct Offer<'a> {
    offered: &'a Offered,
    deal: Deal,
    seats: Seats,
    maker: usize,
    depth: usize,
    is_closed: bool,
}

impl Offer<'_> {
    fn helpers(&self) -> usize {
        self.seats.helpers(self.deal.seats)
    }

    fn is_filler(&self) -> bool {
        self.offered.meanwhile.is_some()
    }
}

#[derive(Default)]
struct Worker<'a> {
    frames: Vec<Frame<'a>>,
    /// Since when it has had nothing to do, unless it has an event to come.
    idle: Option<Duration>,
}

impl Worker<'_> {
    fn is_asleep(&self, now: Duration) -> bool {
        self.frames.is_empty() && self.idle.is_some_and(|since| now - since >= LINGERING)
    }
}

struct Replay<'a> {
    costs: Costs,
    workers: Vec<Worker<'a>>,
    offers: Vec<Offer<'a>>,
    open: Vec<usize>,
    events: BinaryHeap<Reverse<(Duration, usize)>>,
    now: Duration,
}

impl Trace {
    /// How long it would take on so many workers, of which all but one start asleep.
    pub fn replay(&self, threads: usize, costs: Costs) -> Duration {
        let asleep = || Worker { frames: Vec::new(), idle: Some(Duration::ZERO) };
        let first = Worker { frames: vec![Frame::Phases(self.0.iter())], idle: None };
        let workers = [first].into_iter().chain((1..threads).map(|_| asleep())).collect();
        let (offers, open, start) = (Vec::new(), Vec::new(), 2 * LINGERING);
        let events = BinaryHeap::from([Reverse((start, 0))]);
        let mut replay = Replay { costs, workers, offers, open, events, now: start };
        while let Some(Reverse((now, worker))) = replay.events.pop() {
            if replay.workers[0].frames.is_empty() {
                break;
            }
            replay.now = now;
            match replay.step(worker) {
                Some(time) => replay.events.push(Reverse((now + time, worker))),
                None => replay.workers[worker].idle = Some(now),
            }
        }
        replay.now - start
    }
}

impl<'a> Replay<'a> {
    /// Does a worker's next thing, and gives its time. Nothing if it must wait.
    fn step(&mut self, worker: usize) -> Option<Duration> {
        let frames = &mut self.workers[worker].frames;
        match frames.last_mut() {
            Some(Frame::Phases(phases)) => match phases.next() {
                Some(&Phase::Serial(time)) => return Some(time),
                // Its caller wakes the run's own worker first.
                Some(&Phase::Waking(Waking { helpers, is_relayed })) => {
                    let awake = self.workers[1..].iter().filter(|own| !own.is_asleep(self.now));
                    let delay = if is_relayed { self.costs.wake } else { self.costs.call };
                    self.wake((helpers as usize).saturating_sub(awake.count()), delay);
                }
                Some(Phase::Offer(offered)) => return Some(self.post(worker, offered)),
                None => _ = frames.pop(),
            },
            Some(&mut Frame::Seated { offer, ref mut cursor, posted }) => {
                let (own, seat) = (&self.offers[offer], cursor.seat());
                let gives_way = seat > 0 && own.is_filler() && self.offers.len() > posted;
                let task = (!gives_way).then(|| own.seats.take(own.deal, cursor)).flatten();
                if let Some(task) = task {
                    frames.push(Frame::Phases(own.offered.tasks[task.start].0.iter()));
                    let waking = if seat == 0 { self.recruit(offer) } else { Duration::ZERO };
                    return Some(self.costs.steal + waking);
                }
                frames.pop();
                frames.extend((seat == 0).then_some(Frame::Withdrawing(offer)));
                self.leave(offer, seat, !gives_way);
                // It has not read the other offer yet.
                return Some(if gives_way { self.costs.join } else { Duration::ZERO });
            }
            Some(&mut Frame::Withdrawing(offer)) if self.offers[offer].helpers() == 0 => {
                _ = frames.pop()
            }
            _ => return self.join(worker),
        }
        Some(Duration::ZERO)
    }

    fn post(&mut self, maker: usize, offered: &'a Offered) -> Duration {
        let (deal, seats) =
            (Deal { tasks: offered.tasks.len(), seats: offered.seats }, Seats::new(offered.seats));
        seats.deal(deal);
        let (offer, frames) = (self.offers.len(), &mut self.workers[maker].frames);
        let depth = frames.iter().rev().find_map(|frame| match *frame {
            Frame::Seated { offer, .. } => Some(self.offers[offer].depth + 1),
            _ => None,
        });
        let depth = depth.unwrap_or(0);
        frames.push(Frame::Seated { offer, cursor: Cursor::at(0), posted: offer });
        frames.extend(offered.meanwhile.iter().map(|first| Frame::Phases(first.0.iter())));
        self.offers.push(Offer { offered, deal, seats, maker, depth, is_closed: false });
        self.open.push(offer);
        // Those that find no seat still linger anew.
        self.lingerers().into_iter().for_each(|worker| self.rouse(worker, self.costs.join));
        offered.start + self.recruit(offer)
    }

    fn lingerers(&self) -> Vec<usize> {
        let lingers = |own: &Worker| own.idle.is_some() && !own.is_asleep(self.now);
        (0..self.workers.len()).filter(|&worker| lingers(&self.workers[worker])).collect()
    }

    fn rouse(&mut self, worker: usize, delay: Duration) {
        if self.workers[worker].idle.take().is_some() {
            self.events.push(Reverse((self.now + delay, worker)));
        }
    }

    /// Gives the time that waking takes of the thread that does it.
    fn recruit(&mut self, offer: usize) -> Duration {
        let own = &self.offers[offer];
        if own.is_closed {
            return Duration::ZERO;
        }
        let free = || (0..self.workers.len()).filter(|&at| self.workers[at].frames.is_empty());
        let coming = free().filter(|&worker| self.workers[worker].idle.is_none()).count();
        let paid = worth_waking(own.offered.work).min(own.deal.seats);
        let wanted = paid.saturating_sub(1 + own.helpers() + coming);
        self.wake(wanted.min(WOKEN_AT_ONCE), Duration::ZERO)
    }

    /// Has so many workers woken, by one that begins after a `delay`. Gives the time that takes of it.
    fn wake(&mut self, wanted: usize, delay: Duration) -> Duration {
        let asleep = (0..self.workers.len()).filter(|&at| self.workers[at].is_asleep(self.now));
        let woken: Vec<usize> = asleep.take(wanted.min(WOKEN_AT_ONCE)).collect();
        woken.iter().for_each(|&worker| self.workers[worker].idle = None);
        for ((before, &worker), more) in (0..).zip(&woken).zip(delegate(wanted, woken.len())) {
            let awake = delay + self.costs.call * before + self.costs.wake;
            let ready = self.now + awake + self.wake(more, awake);
            self.events.push(Reverse((ready, worker)));
        }
        self.costs.call * woken.len() as u32
    }

    fn join(&mut self, worker: usize) -> Option<Duration> {
        let outer = match self.workers[worker].frames.last() {
            Some(&Frame::Withdrawing(own)) => Some(self.offers[own].depth),
            _ => None,
        };
        let has_room = |&&offer: &&usize| {
            let own = &self.offers[offer];
            1 + own.helpers() < own.deal.seats && Some(own.depth) > outer
        };
        let offer =
            *self.open.iter().filter(has_room).min_by_key(|&&own| self.offers[own].is_filler())?;
        let own = &self.offers[offer];
        let (cursor, start) =
            (Cursor::at(own.seats.sit(own.deal.seats, worker)?), own.offered.start);
        self.workers[worker].frames.push(Frame::Seated {
            offer,
            cursor,
            posted: self.offers.len(),
        });
        Some(start + self.recruit(offer))
    }

    fn leave(&mut self, offer: usize, seat: usize, closes: bool) {
        let own = &mut self.offers[offer];
        if closes {
            self.open.retain(|&open| open != offer);
            own.is_closed = true;
        }
        if seat > 0 {
            own.seats.leave(seat);
        }
        let maker = own.maker;
        if own.helpers() == 0 {
            self.rouse(maker, self.costs.leave);
        }
    }
}
