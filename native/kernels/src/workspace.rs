//! Memory that a kernel uses while it runs. Each thread keeps its own, so it stays in that
//! thread's cache.

use crate::loan::{Lender, Loan};
use crate::pool::Pool;
use rexla_scheduler::lock;
use rexla_tensor::{Buffer, OutOfMemory, memory};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, Weak};

/// Larger buffers go to the [`Pool`].
pub const LARGEST_KEPT: usize = 4 << 20;
const NEGLIGIBLE_PART: usize = 1024;

#[derive(Default)]
pub struct Spares {
    buffers: Vec<Buffer>,
    /// Whether no kernel has come since the last [`release_idle`].
    is_idle: bool,
}

static OF_EACH_THREAD: Mutex<Vec<Weak<Mutex<Spares>>>> = Mutex::new(Vec::new());

thread_local! {
    static SPARES: Arc<Mutex<Spares>> = {
        let spares = Arc::default();
        lock(&OF_EACH_THREAD).push(Arc::downgrade(&spares));
        spares
    };
}

fn all_spares() -> Vec<Arc<Mutex<Spares>>> {
    let mut all = lock(&OF_EACH_THREAD);
    all.retain(|spares| spares.strong_count() > 0);
    all.iter().filter_map(Weak::upgrade).collect()
}

/// What all threads keep for their next kernels.
pub fn spare_bytes() -> usize {
    let bytes = |spares: &Spares| spares.buffers.iter().map(|buffer| buffer.len()).sum::<usize>();
    all_spares().iter().map(|spares| bytes(&lock(spares))).sum()
}

/// Frees the spares of each thread that has run no kernel since the last call.
pub fn release_idle() {
    for spares in all_spares() {
        let mut spares = lock(&spares);
        if std::mem::replace(&mut spares.is_idle, true) {
            spares.buffers.clear();
        }
    }
}

pub type Workspace = Loan<Spares>;

/// All of a kernel's threads would queue for the one counter. So what a thread keeps anyway is left out,
/// while there is ample `room` under the limit.
#[inline]
fn is_counted(bytes: usize, room: usize) -> bool {
    bytes > LARGEST_KEPT.min(room / NEGLIGIBLE_PART)
}

impl Lender for Spares {
    #[inline]
    fn counts(bytes: usize) -> bool {
        is_counted(bytes, memory::limit().saturating_sub(memory::reserved()))
    }

    #[inline]
    fn lend(bytes: usize) -> Option<Buffer> {
        if bytes > LARGEST_KEPT {
            return Pool::lend(bytes);
        }
        SPARES.with(|spares| {
            let buffers = &mut lock(spares).buffers;
            let fitting = buffers.iter().enumerate().filter(|(_, own)| own.len() >= bytes);
            // If none fits, one gives way to the new one, so there are never more than were in use.
            match fitting.min_by_key(|(_, own)| own.len()) {
                Some((position, _)) => Some(buffers.swap_remove(position)),
                None => buffers.pop().and(None),
            }
        })
    }

    #[inline]
    fn take_back(buffer: Buffer) {
        if buffer.len() > LARGEST_KEPT {
            return Pool::take_back(buffer);
        }
        SPARES.with(|spares| {
            let mut spares = lock(spares);
            spares.buffers.push(buffer);
            spares.is_idle = false;
        });
    }
}

/// Lends cache-aligned bytes, from the stack if they are few: a small kernel in a loop would
/// otherwise spend a tenth of its time on reaching the thread's spares.
#[inline(always)]
#[allow(unsafe_code)]
pub fn with<T>(bytes: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T, OutOfMemory> {
    #[repr(align(64))]
    struct Stack([MaybeUninit<u8>; 1024]);
    let (mut stack, mut taken) = (Stack([MaybeUninit::uninit(); _]), None);
    Ok(work(match stack.0.get_mut(..bytes) {
        Some(space) => {
            space.fill(MaybeUninit::new(0));
            // SAFETY: it has just been filled.
            unsafe { space.assume_init_mut() }
        }
        None => taken.insert(Workspace::take(bytes)?),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_large_or_near_the_limit_is_counted() {
        let far = NEGLIGIBLE_PART * LARGEST_KEPT;
        assert!(!is_counted(LARGEST_KEPT, far) && is_counted(LARGEST_KEPT + 1, usize::MAX));
        assert!(is_counted(LARGEST_KEPT, far - 1) && is_counted(1, 0));
    }
}
