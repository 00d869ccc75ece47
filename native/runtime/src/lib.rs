//! Compiles a computation into a plan, and runs plans.
//!
//! A plan is one flat list of steps over numbered slots, with jumps for loops and branches. A
//! [`Run`] is a position in that list and the slots' values, so it can pause at any step and go on
//! later, on another thread.

mod buffers;
mod early_packing;
mod error;
mod explain;
mod kernel;
mod order;
mod plan;
mod profile;
mod registers;
mod run;
mod step;
mod storage;
mod usual_time;
mod warming;
mod weights;

pub use buffers::ResultBuffer;
pub use error::{FailedCheck, RunError};
pub use explain::{Detail, explain};
pub use plan::Service;
pub use profile::{Log, ModuleLog, Recording, Span, Total};
pub use rexla_kernels::pool::{release_idle_scratch, scratch_bytes};
pub use run::{Progress, Run, TimeSlice};
pub use storage::Output;
pub use usual_time::UsualTime;

use plan::Plan;
use rexla_hlo::Computation;
use rexla_scheduler::parallel::Work;
use std::sync::{Arc, OnceLock};
use weights::Weights;

/// A computation that is ready to run.
#[derive(Debug)]
pub struct Executable {
    written: Option<Arc<Computation>>,
    optimized: Arc<Computation>,
    plan: Plan,
    /// For profiles, if the plan has loops that are one step.
    timed_plan: OnceLock<Plan>,
    /// If it takes any.
    weights: Option<Arc<Weights>>,
    usual_time: Arc<UsualTime>,
}

impl Executable {
    pub fn compile(computation: &Computation) -> rexla_hlo::Result<Self> {
        rexla_passes::optimize(computation).map(Self::from_optimized)
    }

    /// Panics unless the graph is what [`computation`](Self::computation) once gave.
    pub fn from_optimized(optimized: Computation) -> Self {
        let plan = Plan::new(&optimized, false);
        Self {
            written: None,
            weights: plan.has_weights.then(Arc::default),
            usual_time: Arc::default(),
            plan,
            timed_plan: OnceLock::new(),
            optimized: Arc::new(optimized),
        }
    }

    fn plan(&self, is_timed: bool) -> &Plan {
        match is_timed && self.plan.has_whole_loops {
            // Planning passes checkpoints, so no other run may be waiting for it.
            true => self.timed_plan.get().unwrap_or_else(|| {
                let plan = Plan::new(&self.optimized, true);
                self.timed_plan.get_or_init(|| plan)
            }),
            false => &self.plan,
        }
    }

    /// Keeps what was compiled, for pictures.
    pub fn remembering(self, written: Arc<Computation>) -> Self {
        Self { written: Some(written), ..self }
    }

    pub fn written(&self) -> Option<&Arc<Computation>> {
        self.written.as_ref()
    }

    /// The unique name of each instruction that takes time, in the order of a profile's totals.
    pub fn op_names(&self) -> Vec<String> {
        self.plan(true).op_names(&self.optimized)
    }

    /// The graph that runs.
    pub fn computation(&self) -> &Arc<Computation> {
        &self.optimized
    }

    /// For those who schedule its runs, to stand in for [`work`](Self::work) where there is none.
    pub fn usual_time(&self) -> Option<&Arc<UsualTime>> {
        self.work().is_none().then_some(&self.usual_time)
    }

    /// An upper estimate of a run's work, which a computation with a loop or a host call
    /// does not have.
    pub fn work(&self) -> Option<Work> {
        // The first run of a profile then compiles, which is not for a brief call.
        let must_compile = self.plan.has_whole_loops
            && Recording::is_any_open()
            && self.timed_plan.get().is_none();
        if must_compile { Some(Work::MAX) } else { self.plan.work }
    }

    /// The work of the largest step among a run's first.
    pub fn first_work(&self) -> Work {
        self.plan.first_work
    }

    /// An upper bound on the bytes that a run on these arguments holds or copies at once.
    #[inline]
    pub fn footprint(&self, arguments: &[&[u8]]) -> usize {
        let given = self.plan.parameters.iter().zip(arguments);
        let realigned = given.filter(|(shape, data)| !storage::is_aligned(shape, data));
        realigned.fold(self.plan.footprint, |bytes, (_, data)| bytes.saturating_add(data.len()))
    }

    /// Of arrays.
    pub fn argument_count(&self) -> usize {
        self.plan.parameters.len()
    }

    /// How much longer than it seems a task may take, on values that are slow.
    pub fn task_margin(&self) -> Work {
        self.plan.task_margin
    }
}
