//! Runs executables. A run gives its results, a reference to resume it by, or such a
//! reference with a call for the host to make first.
//!
//! Short work is done on the calling scheduler, and the rest is a [job](crate::job).

use crate::arguments::{Arguments, binaries_of};
use crate::binary::ResultBinary;
use crate::charge::charge;
use crate::computation::is_tiny;
use crate::error::{Failure, Result, guarded};
use crate::job::{self, Outcome, Saved, Tag};
use crate::terms::encode_shape;
use crate::{janitor, time_slices};
use rexla_runtime::{Executable, Output, Progress, Run, Service, TimeSlice};
use rexla_scheduler::parallel::Work;
use rexla_scheduler::{Job, lock};
use rexla_tensor::ArrayShape;
use rustler::types::atom::{nil, ok};
use rustler::{
    Atom, Binary, Encoder, Env, ListIterator, NewBinary, NifResult, Resource, ResourceArc, Term,
};
use smallvec::SmallVec;
use std::sync::{Arc, Mutex};
use std::time::Instant;

rustler::atoms! { infeed, outfeed, unknown }

/// Memory that has never been touched can cost a millisecond for each megabyte.
const SMALL_FOOTPRINT: usize = 1 << 20;
const FEW_ARGUMENTS: usize = 2_000;
/// So many arguments take microseconds to save and to free. A worker wakes up during the first, and the
/// second waits until it has replied.
const MANY_ARGUMENTS: usize = 32;
/// About a microsecond. Reading the clock would be a tenth of a shorter run.
const WORTH_TIMING: Work = 30_000;

pub struct SharedExecutable(pub Arc<Executable>);

#[rustler::resource_impl]
impl Resource for SharedExecutable {
    fn destructor(self, _: Env) {
        match self.0.written().is_some_and(|written| is_tiny(written)) {
            true => janitor::discard_small(self),
            false => janitor::discard(self),
        }
    }
}

/// A run changes nothing in an executable but its usual time, and tables that are set once, whole or not at all.
impl std::panic::RefUnwindSafe for SharedExecutable {}

pub struct SuspendedRun {
    /// Empty while it runs and once it has ended.
    run: Mutex<Option<Run<ResultBinary>>>,
    /// From its last job, if it had one. A model's take longer to save than its hook takes to call.
    arguments: Mutex<Option<Arguments>>,
}

#[rustler::resource_impl]
impl Resource for SuspendedRun {
    fn destructor(self, _: Env) {
        self.discard();
    }
}

impl SuspendedRun {
    fn new(run: Run<ResultBinary>) -> ResourceArc<Self> {
        ResourceArc::new(Self { run: Mutex::new(Some(run)), arguments: Mutex::new(None) })
    }

    fn take(&self) -> Result<Run<ResultBinary>> {
        let run = lock(&self.run).take();
        run.ok_or_else(|| Failure::Argument("the run has already been resumed".into()))
    }

    fn discard(&self) {
        if let Ok(run) = self.take() {
            janitor::discard((run, lock(&self.arguments).take()));
        }
    }
}

/// Has the threads of a long run wake up while its caller finds the arguments.
#[rustler::nif]
fn announce(executable: Term) -> Atom {
    if let Ok(executable) = executable.decode::<ResourceArc<SharedExecutable>>()
        && is_long(&executable.0)
    {
        Job::expecting(executable.0.first_work()).announce();
    }
    ok()
}

#[inline]
fn is_long(executable: &Executable) -> bool {
    executable.work().is_some_and(|work| work > time_slices::short_work())
}

/// Gives `:unknown` for a reference that is no executable here.
#[rustler::nif]
fn start<'a>(env: Env<'a>, executable: Term<'a>, given: ListIterator<'a>) -> NifResult<Term<'a>> {
    let Ok(executable) = executable.decode::<ResourceArc<SharedExecutable>>() else {
        return Ok(unknown().encode(env));
    };
    let (run, mut arguments) = (Run::new(Arc::clone(&executable.0)), SmallVec::new());
    if is_long(&executable.0) || !take_few(given, &mut arguments)? {
        return Ok(suspended(env, run));
    }
    let data = slices(&arguments);
    guarded(|| match is_small(&run, &data) {
        true => advance_briefly(env, run, &arguments, &data),
        false => Ok(suspended(env, run)),
    })
}

/// `answer` is what the host's function returned.
#[rustler::nif]
fn answer_briefly<'a>(
    env: Env<'a>,
    paused: ResourceArc<SuspendedRun>,
    given: ListIterator<'a>,
    answer: ListIterator<'a>,
) -> NifResult<Option<Term<'a>>> {
    let (mut arguments, mut values) = (SmallVec::new(), SmallVec::new());
    let is_large = lock(&paused.run).as_ref().is_some_and(|run| !is_small(run, &[]));
    if is_large || !take_few(given, &mut arguments)? || !take_few(answer, &mut values)? {
        return Ok(None);
    }
    let data = slices(&arguments);
    let is_small = |run: &Option<_>| run.as_ref().is_some_and(|run| is_small(run, &data));
    if !is_small(&lock(&paused.run)) {
        return Ok(None);
    }
    guarded(|| {
        let mut run = paused.take()?;
        run.answer(&slices(&values))?;
        advance_briefly(env, run, &arguments, &data).map(Some)
    })
}

/// Takes an `answer` if the run was waiting for one.
#[rustler::nif]
fn resume_briefly<'a>(
    tag: Tag<'a>,
    paused: ResourceArc<SuspendedRun>,
    arguments: Term<'a>,
    answer: Term<'a>,
) -> NifResult<Option<Term<'a>>> {
    let answer = unless_nil(answer);
    let unseen = lock(&paused.arguments).is_none().then_some(arguments);
    for list in unseen.into_iter().chain(answer) {
        if !are_few_binaries(list, FEW_ARGUMENTS)? {
            return Ok(None);
        }
    }
    guarded(|| resume(tag, &paused, arguments, answer, true).map(Some))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn resume_at_length<'a>(
    tag: Tag<'a>,
    paused: ResourceArc<SuspendedRun>,
    arguments: Term<'a>,
    answer: Term<'a>,
) -> NifResult<Term<'a>> {
    let answer = unless_nil(answer);
    for list in [arguments].into_iter().chain(answer) {
        are_few_binaries(list, usize::MAX)?;
    }
    guarded(|| resume(tag, &paused, arguments, answer, false))
}

fn unless_nil(term: Term) -> Option<Term> {
    (nil() != term).then_some(term)
}

/// Reads none of their data.
fn are_few_binaries(list: Term, most: usize) -> NifResult<bool> {
    list.list_length()?;
    for (before, item) in list.into_list_iterator()?.enumerate() {
        if before == most {
            return Ok(false);
        }
        item.is_binary().then_some(()).ok_or(rustler::Error::BadArg)?;
    }
    Ok(true)
}

fn resume<'a>(
    tag: Tag<'a>,
    paused: &SuspendedRun,
    arguments: Term<'a>,
    answer: Option<Term<'a>>,
    may_attend: bool,
) -> Result<Term<'a>> {
    let mut run = paused.take()?;
    // A binary from another thread is freed late, and later results would get cold or fresh pages.
    run.prepare_results();
    let mut kind = time_slices::first_kind(run.executable(), run.pending_work());
    let mut usual_time = run.executable().usual_time().cloned();
    let is_attended = may_attend && run.executable().task_margin() <= time_slices::short_work() / 4;
    let job = Job::expecting(run.imminent_work());
    let (kept, are_many) =
        (lock(&paused.arguments).take(), run.executable().argument_count() > MANY_ARGUMENTS);
    if are_many && kept.is_none() {
        job.announce();
    }
    let arguments = kept.unwrap_or_else(|| Arguments::new(arguments));
    let (mut next, mut kept, mut answer) = (Some(run), Some(arguments), answer.map(Saved::new));
    Ok(job::start(tag, job, kind, is_attended, move |env| {
        let (mut run, arguments) =
            next.take().zip(kept.as_ref()).expect("a run that goes on is put back");
        if let Some(answer) = answer.take() {
            answer.read(|values| run.answer(&slices(&binaries_of(values))))?;
        }
        let timing = usual_time.take().map(|usual| (usual, Instant::now()));
        let progress = run.resume(&arguments.data(), time_slices::on_worker(kind));
        let progress = progress.map_err(Failure::of_run)?;
        if let Some((usual, since)) = timing {
            let has_ended = !matches!(progress, Progress::Suspended(_));
            usual.note(Some(since.elapsed()).filter(|&time| has_ended && time < kind.time_slice()));
        }
        Ok(match arguments.with_terms(env, |terms| Pause::new(env, progress, terms)) {
            Pause::Finished(results) => {
                kept.take_if(|_| !are_many);
                Outcome::Done(results)
            }
            Pause::Suspended(run) => {
                kind = time_slices::kind(run.pending_work());
                next = Some(run);
                Outcome::More(kind)
            }
            call => Outcome::Done(call.encode(env, kept.take())),
        })
    }))
}

/// Frees a run that will not be resumed, without waiting for the garbage collector.
#[rustler::nif]
fn abandon(paused: ResourceArc<SuspendedRun>) -> Atom {
    paused.discard();
    ok()
}

/// Gives false if there are too many.
#[inline]
fn take_few<'a>(
    list: ListIterator<'a>,
    binaries: &mut SmallVec<[Binary<'a>; 4]>,
) -> NifResult<bool> {
    for item in list.take(FEW_ARGUMENTS + 1) {
        binaries.push(item.decode()?);
    }
    Ok(binaries.len() <= FEW_ARGUMENTS)
}

#[inline]
fn is_small(run: &Run<ResultBinary>, data: &[&[u8]]) -> bool {
    run.executable().footprint(data) <= SMALL_FOOTPRINT
}

/// `data` is that of the `arguments`.
#[inline]
fn advance_briefly<'a>(
    env: Env<'a>,
    run: Run<ResultBinary>,
    arguments: &[Binary<'a>],
    data: &[&[u8]],
) -> Result<Term<'a>> {
    let work = run.executable().work();
    let time_slice = if work.is_some() { TimeSlice::UNLIMITED } else { time_slices::brief() };
    let since = work.is_none_or(|work| work > WORTH_TIMING).then(Instant::now);
    let progress = run.resume(data, time_slice).map_err(Failure::of_run)?;
    match since {
        Some(since) => charge(env, since),
        None => rexla_scheduler::give_way_as_a_caller(),
    }
    Ok(Pause::new(env, progress, |index| arguments[index].to_term(env)).encode(env, None))
}

/// Progress whose arrays have become binaries.
enum Pause<'a> {
    Finished(Term<'a>),
    Suspended(Run<ResultBinary>),
    Calling(Run<ResultBinary>, Service, Term<'a>),
}

impl<'a> Pause<'a> {
    #[inline]
    fn new(
        env: Env<'a>,
        progress: Progress<ResultBinary>,
        arguments: impl Fn(usize) -> Term<'a>,
    ) -> Self {
        match progress {
            Progress::Finished(outputs) => Self::Finished(binaries(env, outputs, arguments)),
            Progress::Suspended(run) => Self::Suspended(run),
            Progress::Calling { run, service, sent } => {
                Self::Calling(run, service, binaries(env, sent, arguments))
            }
        }
    }

    #[inline]
    fn encode(self, env: Env<'a>, arguments: Option<Arguments>) -> Term<'a> {
        match self {
            Self::Finished(results) => results,
            Self::Suspended(run) => suspended(env, run),
            Self::Calling(run, service, sent) => {
                let paused = SuspendedRun::new(run);
                *lock(&paused.arguments) = arguments;
                (paused, encode_service(env, service), sent).encode(env)
            }
        }
    }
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
    arguments: impl Fn(usize) -> Term<'a>,
) -> Term<'a> {
    let binaries = outputs.into_iter().map(|output| match output {
        Output::Argument(index) => arguments(index),
        Output::Buffer(buffer) => buffer.release(env).to_term(env),
        Output::Small(bytes) => {
            let mut binary = NewBinary::new(env, bytes.len());
            binary.copy_from_slice(&bytes);
            Binary::from(binary).to_term(env)
        }
    });
    binaries.rev().fold(Term::list_new_empty(env), |list, binary| list.list_prepend(binary))
}

fn suspended(env: Env, run: Run<ResultBinary>) -> Term {
    SuspendedRun::new(run).encode(env)
}
