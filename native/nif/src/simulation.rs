//! Lets the benchmark simulate more cores than the host has.

use crate::error::{Failure, guarded};
use rexla_scheduler::lock;
use rexla_scheduler::simulation::{Costs, Recording, Timings, Trace};
use rustler::{NifResult, Resource, ResourceArc};
use std::sync::Mutex;
use std::time::Duration;

const MOST_THREADS: usize = 1024;

/// In seconds: `{wake, call, join, leave, steal}`.
type Seconds = (f64, f64, f64, f64, f64);

pub struct TaskTimings(Timings);

#[rustler::resource_impl]
impl Resource for TaskTimings {}

/// Ends when it is finished or collected.
pub struct TaskRecording(Mutex<Option<Recording>>);

#[rustler::resource_impl]
impl Resource for TaskRecording {}

/// Nothing with one thread.
#[rustler::nif(schedule = "DirtyCpu")]
fn scheduler_costs() -> Option<Seconds> {
    let Costs { wake, call, join, leave, steal } = Costs::measure()?;
    Some([wake, call, join, leave, steal].map(|time| time.as_secs_f64()).into())
}

#[rustler::nif]
fn record_tasks(threads: usize) -> NifResult<ResourceArc<TaskRecording>> {
    let recording = Recording::start(checked(threads)?).ok_or(rustler::Error::BadArg)?;
    Ok(ResourceArc::new(TaskRecording(Mutex::new(Some(recording)))))
}

/// Waking a dirty scheduler would count as the run's time.
#[rustler::nif]
fn finish_tasks(recording: ResourceArc<TaskRecording>) -> NifResult<ResourceArc<TaskTimings>> {
    let recording = lock(&recording.0).take().ok_or(rustler::Error::BadArg)?;
    Ok(ResourceArc::new(TaskTimings(recording.finish())))
}

/// The seconds that work would take on so many threads, from some `runs` of it that were cut for those.
#[rustler::nif(schedule = "DirtyCpu")]
fn replay_tasks(
    runs: Vec<ResourceArc<TaskTimings>>,
    threads: usize,
    costs: Seconds,
) -> NifResult<f64> {
    let threads = checked(threads)?;
    let [wake, call, join, leave, steal] = <[f64; 5]>::from(costs).map(Duration::try_from_secs_f64);
    guarded(|| {
        let costs = Costs { wake: wake?, call: call?, join: join?, leave: leave?, steal: steal? };
        let none = || Failure::Argument("there is no run to replay".into());
        let runs: Vec<&Timings> = runs.iter().map(|run| &run.0).collect();
        let trace = Trace::median(&runs).ok_or_else(none)?;
        Ok(trace.replay(threads, costs).as_secs_f64())
    })
}

fn checked(threads: usize) -> NifResult<usize> {
    (1..=MOST_THREADS).contains(&threads).then_some(threads).ok_or(rustler::Error::BadArg)
}
