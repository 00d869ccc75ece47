//! Where threads sleep until there is a worker to be.
//!
//! rayon's own queue will not do. A thread that takes from it wakes two more, which yield 64 times before they
//! sleep again. A worker on the same processor would [give way](crate::courtesy) to each of those yields.

use crate::sync::{Instant, Mutex, MutexGuard, thread, unpoisoned};
use std::time::Duration;

type Errand = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Inbox(Mutex<State>);

#[derive(Default)]
struct State {
    errands: Vec<Errand>,
    /// The last has the warmest cache.
    sleepers: Vec<thread::Thread>,
    is_closed: bool,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.0.lock())
    }

    /// Wakes one thread for it. If none sleeps, the next to finish takes it.
    pub fn post(&self, errand: Errand) {
        Self::deliver(self.lock(), errand)
    }

    /// The same, but it is given back if none sleeps.
    pub fn post_to_sleeper(&self, errand: Errand) -> Result<(), Errand> {
        let state = self.lock();
        if state.sleepers.is_empty() {
            return Err(errand);
        }
        Self::deliver(state, errand);
        Ok(())
    }

    fn deliver(mut state: MutexGuard<State>, errand: Errand) {
        state.errands.push(errand);
        let sleeper = state.sleepers.pop();
        drop(state);
        sleeper.iter().for_each(thread::Thread::unpark);
    }

    /// Runs errands until there are none left, and it is closed or this thread's `patience` is over.
    pub fn serve(&self, patience: Option<Duration>) {
        let (own, mut since) = (thread::current(), None);
        loop {
            let mut state = self.lock();
            // Something else may have unparked it.
            state.sleepers.retain(|other| other.id() != own.id());
            if let Some(errand) = state.errands.pop() {
                drop(state);
                errand();
                since = None;
                continue;
            }
            let left = patience
                .map(|all| all.saturating_sub(since.get_or_insert_with(Instant::now).elapsed()));
            if state.is_closed || left == Some(Duration::ZERO) {
                return;
            }
            state.sleepers.push(own.clone());
            drop(state);
            left.map_or_else(thread::park, thread::park_timeout);
        }
    }

    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.sleepers.drain(..).for_each(|sleeper| sleeper.unpark());
    }
}
