//! Plays a trace on any number of workers, as a simulation of discrete events.

use super::costs::Costs;
use super::record::{Offered, Phase, Trace};
use crate::cores::{WOKEN_AT_ONCE, delegate};
use crate::ranges::{Cursor, Ranges};
use crate::work::{TASK, WORTH_SHARING};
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
        is_maker: bool,
    },
    /// Waits for the helpers of its own offer.
    Withdrawing(usize),
}

struct Offer<'a> {
    offered: &'a Offered,
    ranges: Ranges,
    maker: usize,
    depth: usize,
    seated: usize,
    /// Helpers that have not left.
    busy: usize,
    is_closed: bool,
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
                Some(&Phase::Waking(helpers)) => {
                    _ = self.wake(helpers.saturating_sub(self.lingerers().len()), self.costs.call)
                }
                Some(Phase::Offer(offered)) => return Some(self.post(worker, offered)),
                None => _ = frames.pop(),
            },
            Some(&mut Frame::Seated { offer, ref mut cursor, is_maker }) => {
                let Offer { offered, ranges, .. } = &self.offers[offer];
                if let Some(task) =
                    ranges.take(cursor).and_then(|task| offered.tasks.get(task.start))
                {
                    frames.push(Frame::Phases(task.0.iter()));
                    let waking = if is_maker { self.recruit(offer) } else { Duration::ZERO };
                    return Some(self.costs.steal + waking);
                }
                frames.pop();
                frames.extend(is_maker.then_some(Frame::Withdrawing(offer)));
                self.leave(offer, is_maker);
            }
            Some(&mut Frame::Withdrawing(offer)) if self.offers[offer].busy == 0 => {
                _ = frames.pop()
            }
            _ => return self.join(worker),
        }
        Some(Duration::ZERO)
    }

    fn post(&mut self, maker: usize, offered: &'a Offered) -> Duration {
        let ranges = Ranges::new(offered.tasks.len(), offered.seats);
        let (offer, frames) = (self.offers.len(), &mut self.workers[maker].frames);
        let depth = frames.iter().rev().find_map(|frame| match *frame {
            Frame::Seated { offer, .. } => Some(self.offers[offer].depth + 1),
            _ => None,
        });
        let depth = depth.unwrap_or(0);
        frames.push(Frame::Seated { offer, cursor: Cursor::at(0), is_maker: true });
        self.offers.push(Offer {
            offered,
            ranges,
            maker,
            depth,
            seated: 1,
            busy: 0,
            is_closed: false,
        });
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
        let Offer { offered, seated, is_closed, .. } = self.offers[offer];
        if offered.work < WORTH_SHARING || is_closed {
            return Duration::ZERO;
        }
        let free = || (0..self.workers.len()).filter(|&at| self.workers[at].frames.is_empty());
        let coming = free().filter(|&worker| self.workers[worker].idle.is_none()).count();
        let wanted = offered.seats.min(offered.work / TASK).saturating_sub(seated + coming);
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
        let offer = *self.open.iter().find(|&&offer| {
            let own = &self.offers[offer];
            own.seated < own.offered.seats && Some(own.depth) > outer
        })?;
        let own = &mut self.offers[offer];
        let (cursor, start) = (Cursor::at(own.seated), own.offered.start);
        (own.seated, own.busy) = (own.seated + 1, own.busy + 1);
        self.workers[worker].frames.push(Frame::Seated { offer, cursor, is_maker: false });
        Some(start + self.recruit(offer))
    }

    fn leave(&mut self, offer: usize, is_maker: bool) {
        self.open.retain(|&open| open != offer);
        let own = &mut self.offers[offer];
        (own.is_closed, own.busy) = (true, own.busy - usize::from(!is_maker));
        if let Offer { busy: 0, maker, .. } = *own {
            self.rouse(maker, self.costs.join);
        }
    }
}
