//! Runs executables. A run gives its results, a reference to resume it by, or such a
//! reference with a call for the host to make first.
//!
//! Certainly short work finishes on the calling scheduler. The rest goes on dirty ones, a time
//! slice at a go, so that even an endless loop lets others in and stops when its caller dies.

use crate::binary::ResultBinary;
use crate::error::{Failure, Result, guarded};
use crate::terms::encode_shape;
use rexla_kernels::parallel::Work;
use rexla_runtime::{Executable, Output, Progress, Run, Service};
use rexla_tensor::ArrayShape;
use rustler::{
    Binary, Encoder, Env, ListIterator, NewBinary, NifResult, Resource, ResourceArc, Term,
};
use smallvec::SmallVec;
use std::sync::{Arc, Mutex};
use std::time::Duration;

rustler::atoms! { infeed, outfeed }

/// A fifth of a millisecond or so, which leaves room for much slower processors.
const SHORT: Work = 6_000_000;
/// The work that makes one percent of a scheduler's millisecond.
const PERCENT_OF_A_TURN: Work = 300_000;
const TIME_SLICE: Duration = Duration::from_millis(20);

pub struct SharedExecutable(pub Arc<Executable>);

#[rustler::resource_impl]
impl Resource for SharedExecutable {}

/// A run changes nothing in an executable but tables that are set once, whole or not at all.
impl std::panic::RefUnwindSafe for SharedExecutable {}

/// Empty while it runs and once it has ended.
pub struct SuspendedRun(Mutex<Option<Run<ResultBinary>>>);

#[rustler::resource_impl]
impl Resource for SuspendedRun {}

#[rustler::nif]
fn start<'a>(
    env: Env<'a>,
    executable: ResourceArc<SharedExecutable>,
    given: ListIterator<'a>,
) -> NifResult<Term<'a>> {
    let mut arguments: SmallVec<[Binary; 4]> = SmallVec::new();
    for argument in given {
        arguments.push(argument.decode()?);
    }
    guarded(|| {
        let run = Run::new(Arc::clone(&executable.0));
        let Some(work) = executable.0.work().filter(|&work| work <= SHORT) else {
            return Ok(suspended(env, run));
        };
        if work >= PERCENT_OF_A_TURN {
            rustler::schedule::consume_timeslice(env, (work / PERCENT_OF_A_TURN) as i32);
        }
        advance(env, run, &arguments, None)
    })
}

/// `answer` is what the host's function returned, if the run was waiting for one.
#[rustler::nif(schedule = "DirtyCpu")]
fn resume<'a>(
    env: Env<'a>,
    run: ResourceArc<SuspendedRun>,
    arguments: Vec<Binary<'a>>,
    answer: Option<Vec<Binary<'a>>>,
) -> NifResult<Term<'a>> {
    guarded(|| {
        let run = run.0.lock().ok().and_then(|mut run| run.take());
        let mut run =
            run.ok_or_else(|| Failure::Argument("the run has already been resumed".into()))?;
        answer.map_or(Ok(()), |values| run.answer(&slices(&values)))?;
        advance(env, run, &arguments, Some(TIME_SLICE))
    })
}

fn advance<'a>(
    env: Env<'a>,
    run: Run<ResultBinary>,
    arguments: &[Binary<'a>],
    time_slice: Option<Duration>,
) -> Result<Term<'a>> {
    Ok(match run.resume(&slices(arguments), time_slice).map_err(Failure::of_run)? {
        Progress::Finished(outputs) => binaries(env, outputs, arguments),
        Progress::Suspended(run) => suspended(env, run),
        Progress::Calling { run, service, sent } => {
            (suspended(env, run), encode_service(env, service), binaries(env, sent, arguments))
                .encode(env)
        }
    })
}

/// A function's number, or `{:infeed | :outfeed, shapes}`.
fn encode_service(env: Env, service: Service) -> Term {
    let encode = |shapes: Vec<ArrayShape>| -> Vec<Term> {
        shapes.into_iter().map(|shape| encode_shape(env, &shape.into())).collect()
    };
    match service {
        Service::Function(id) => id.encode(env),
        Service::Infeed(shapes) => (infeed(), encode(shapes)).encode(env),
        Service::Outfeed(shapes) => (outfeed(), encode(shapes)).encode(env),
    }
}

#[inline]
fn slices<'a>(binaries: &[Binary<'a>]) -> SmallVec<[&'a [u8]; 8]> {
    let mut slices = SmallVec::new();
    binaries.iter().for_each(|binary| slices.push(binary.as_slice()));
    slices
}

fn binaries<'a>(
    env: Env<'a>,
    outputs: Vec<Output<ResultBinary>>,
    arguments: &[Binary<'a>],
) -> Term<'a> {
    let binaries = outputs.into_iter().map(|output| match output {
        Output::Argument(index) => arguments[index],
        Output::Buffer(buffer) => buffer.release(env),
        Output::Small(bytes) => {
            let mut binary = NewBinary::new(env, bytes.len());
            binary.copy_from_slice(&bytes);
            binary.into()
        }
    });
    binaries.rev().fold(Term::list_new_empty(env), |list, binary| list.list_prepend(binary))
}

fn suspended(env: Env, run: Run<ResultBinary>) -> Term {
    ResourceArc::new(SuspendedRun(Mutex::new(Some(run)))).encode(env)
}
