//! Where the pool's threads sleep until there is a worker to be.
//!
//! rayon's own queue will not do. A thread that takes from it wakes two more, which yield 64 times before they
//! sleep again. A worker on the same processor would [give way](crate::courtesy) to each of those yields.

use crate::sync::{Mutex, MutexGuard, thread, unpoisoned};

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
        let mut state = self.lock();
        state.errands.push(errand);
        let sleeper = state.sleepers.pop();
        drop(state);
        sleeper.iter().for_each(thread::Thread::unpark);
    }

    /// Runs errands until it is closed and has none left.
    pub fn serve(&self) {
        let own = thread::current();
        loop {
            let mut state = self.lock();
            // Something else may have unparked it.
            state.sleepers.retain(|other| other.id() != own.id());
            if let Some(errand) = state.errands.pop() {
                drop(state);
                errand();
            } else if state.is_closed {
                return;
            } else {
                state.sleepers.push(own.clone());
                drop(state);
                thread::park();
            }
        }
    }

    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.sleepers.drain(..).for_each(|sleeper| sleeper.unpark());
    }
}
