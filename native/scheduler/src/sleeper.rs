//! A thread that sleeps until it is handed a core.

use crate::placement::Processor;
use crate::sync::{AtomicBool, SeqCst, thread};
use std::sync::OnceLock;

pub struct Sleeper {
    thread: thread::Thread,
    has_core: AtomicBool,
    vacated: OnceLock<Processor>,
}

impl Sleeper {
    pub fn current() -> Self {
        let thread = thread::current();
        Self { thread, has_core: AtomicBool::new(false), vacated: OnceLock::new() }
    }

    pub fn has_core(&self) -> bool {
        self.has_core.load(SeqCst)
    }

    /// The core may come with a processor that its last thread has `vacated`.
    pub fn give_core(&self, vacated: Option<Processor>) {
        vacated.into_iter().for_each(|processor| _ = self.vacated.set(processor));
        self.has_core.store(true, SeqCst);
        self.wake();
    }

    pub fn wake(&self) {
        self.thread.unpark();
    }

    /// For its own thread: until it has a core, or is woken and `is_cancelled`.
    pub fn sleep(&self, is_cancelled: impl Fn() -> bool) {
        while !self.has_core() && !is_cancelled() {
            thread::park();
        }
        self.vacated.get().into_iter().for_each(|processor| processor.enter());
    }
}
