//! Has Linux move a model's weights to huge pages, from which they stream faster.
//!
//! Most are too small to have begun on one, and their memory is the caller's. Moving them is a copy, so it
//! waits until an executable has spent about as long on the same arguments, and then for a gap between runs.

use rexla_hlo::{Computation, Op};
use rexla_scheduler::{Job, Kind, TIME_SLICE, is_alone, lock};
use rexla_tensor::ArrayShape;
use rexla_tensor::huge_pages::{self, HUGE_PAGE};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Less is found in cache.
const LEAST_WEIGHTS: usize = 16 << 20;
/// The rest of a huge page may be memory that nothing had touched.
const LEAST_FILLED: usize = HUGE_PAGE / 4 * 3;

/// Whether these parameters and the computation's constants are more than any cache holds.
pub fn are_in(computation: &Computation, parameters: &[ArrayShape]) -> bool {
    let given = parameters.iter().map(ArrayShape::packed_bytes);
    given.fold(constant_bytes(computation), usize::saturating_add) >= LEAST_WEIGHTS
}

fn constant_bytes(computation: &Computation) -> usize {
    let bytes = computation.instructions().map(|(_, own)| match &own.op {
        Op::Constant(literal) => literal.bytes().len(),
        Op::Fusion(_) => 0,
        _ => own.regions.iter().map(|own| constant_bytes(own)).fold(0, usize::saturating_add),
    });
    bytes.fold(0, usize::saturating_add)
}

#[derive(Debug, Default)]
pub struct Weights(Mutex<Watch>);

#[derive(Debug, Default)]
struct Watch {
    /// Each array's addresses at the last look, and at how many in a row it has had those.
    seen: Vec<(Range<usize>, usize)>,
    /// Until the next look.
    patience: Duration,
    /// The addresses of the huge pages that are yet to be made.
    due: Vec<usize>,
}

impl Weights {
    /// Notes that a run spent this long on these arrays.
    pub fn note<'a>(&self, arrays: impl Iterator<Item = &'a [u8]> + Clone, time: Duration) {
        lock(&self.0).note(arrays, time)
    }

    /// Makes one page that is due, and more for as long as there is no other work.
    pub fn move_in_a_gap(self: Arc<Self>) {
        if lock(&self.0).due.is_empty() {
            return;
        }
        let mut is_allowed = None;
        Job::default().start(Kind::Steps, move || {
            if !*is_allowed.get_or_insert_with(huge_pages::are_turned_on) {
                lock(&self.0).due.clear();
            }
            let (page, since) = (lock(&self.0).due.pop()?, Instant::now());
            huge_pages::collapse(page);
            // A system that takes so long to find one has few left.
            if since.elapsed() > 10 * TIME_SLICE {
                lock(&self.0).due.clear();
            }
            is_alone().then_some(Kind::Steps)
        })
    }
}

impl Watch {
    fn note<'a>(&mut self, arrays: impl Iterator<Item = &'a [u8]> + Clone, time: Duration) {
        self.patience = self.patience.saturating_sub(time);
        if !self.patience.is_zero() {
            return;
        }
        self.patience = Duration::from_nanos(arrays.clone().map(|own| own.len() as u64).sum());
        self.seen.resize(arrays.clone().count(), (0..0, 0));
        for ((before, looks), own) in self.seen.iter_mut().zip(arrays) {
            let now = own.as_ptr().addr()..own.as_ptr().addr() + own.len();
            *looks = if *before == now { *looks + 1 } else { 1 };
            *before = now;
        }
        let settled = self.seen.iter().filter(|(_, looks)| *looks == 2);
        let pages = well_filled(settled.map(|(addresses, _)| addresses.clone()).collect());
        // What is left of earlier arguments is dropped, so that this cannot grow.
        if !pages.is_empty() {
            self.due = pages;
        }
    }
}

/// The huge pages that these arrays mostly fill. Tied weights count once.
fn well_filled(mut arrays: Vec<Range<usize>>) -> Vec<usize> {
    arrays.sort_by_key(|own| own.start);
    let (mut filled, mut next) = (BTreeMap::new(), 0);
    for array in arrays {
        next = array.start.max(next);
        while next < array.end {
            let page = next - next % HUGE_PAGE;
            let end = array.end.min(page + HUGE_PAGE);
            *filled.entry(page).or_insert(0) += end - next;
            next = end;
        }
    }
    filled.into_iter().filter(|&(_, bytes)| bytes >= LEAST_FILLED).map(|(page, _)| page).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_fill_a_page_together_and_tied_weights_count_once() {
        let quarters = |own: Range<usize>| own.start * HUGE_PAGE / 4..own.end * HUGE_PAGE / 4;
        let arrays = [7..14, 5..7, 16..18, 16..18, 20..21].map(quarters);
        assert_eq!(well_filled(arrays.to_vec()), [HUGE_PAGE, 2 * HUGE_PAGE]);
    }

    #[test]
    fn only_arguments_that_have_stayed_for_long_are_moved_and_only_once() {
        let memory = vec![0; 12 * HUGE_PAGE];
        let aligned = &memory[memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE..];
        let arrays = Vec::from_iter(aligned.chunks(HUGE_PAGE));
        let (mut watch, mut inputs) = (Watch::default(), arrays[1..].iter());
        let mut run = |time| {
            watch.note([arrays[0], inputs.next().unwrap()].into_iter(), time);
            std::mem::take(&mut watch.due)
        };
        let [short, long] = [1, 1000].map(Duration::from_millis);
        assert!(run(long).is_empty() && run(short).is_empty());
        assert_eq!(run(long), [aligned.as_ptr().addr()]);
        assert!(run(long).is_empty());
    }
}
