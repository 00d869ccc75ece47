//! A count that all helpers change at the same moment, at every kernel. It is kept in several lines, so that
//! only a few of them queue for each.

use crate::placement::processors;
use crate::sync::{AtomicUsize, Relaxed, SeqCst, thread_local};
use crossbeam_utils::CachePadded;

const PROCESSORS_PER_LINE: usize = 8;
/// Reading it reads them all.
const MOST_LINES: usize = if cfg!(test) { 2 } else { 16 };

crate::sync::global!(THREADS: AtomicUsize = AtomicUsize::new(0));
thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Relaxed));

/// Each line wraps, since one thread may count another in that then counts itself out.
pub struct Tally(Box<[CachePadded<AtomicUsize>]>);

impl Tally {
    pub fn new() -> Self {
        let lines = processors().div_ceil(PROCESSORS_PER_LINE).clamp(1, MOST_LINES);
        Self((0..lines).map(|_| CachePadded::default()).collect())
    }

    /// Counts one in, or out.
    pub fn count(&self, is_in: bool) {
        let line = match &*self.0 {
            [only] => only,
            lines => &lines[NUMBER.with(|own| *own) % lines.len()],
        };
        _ = if is_in { line.fetch_add(1, SeqCst) } else { line.fetch_sub(1, SeqCst) };
    }

    /// It has every change that came before the call. It may have a later one without one before that.
    #[inline]
    pub fn total(&self) -> usize {
        let sum = self.0.iter().map(|line| line.load(SeqCst)).fold(0, usize::wrapping_add);
        sum.cast_signed().max(0).cast_unsigned()
    }
}
