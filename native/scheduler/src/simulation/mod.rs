//! Predicts a run's time on more cores than the host has.
//!
//! Kernels are cut as for that many threads, and their real tasks are run and timed on one. The
//! scheduler's rules are then played out on those times, with the measured costs of waking and
//! stealing. Memory bandwidth and other cores' caches are left out.

mod costs;
mod prefetching;
mod record;
mod replay;

pub use costs::Costs;
pub use record::{Recording, Timings, Trace};
pub(crate) use record::{record_offer, record_waking, recorded_task, recorded_threads};
