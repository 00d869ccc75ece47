//! Long steps run on threads of our own while the caller waits for a message. On a dirty scheduler
//! they would hold up every compilation, and the collection of large heaps, until they were done.

use crate::binary::ResultBinary;
use crate::error::{Failure, Result, catching_panics, guarded};
use crate::janitor;
use crate::run::{encode_progress, slices};
use crate::turns;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rexla_kernels::cancellation::Signal;
use rexla_kernels::parallel::{self, Work, lock};
use rexla_runtime::{Progress, Run, Turn};
use rustler::env::SavedTerm;
use rustler::types::atom::ok;
use rustler::{
    Atom, Binary, Encoder, Env, LocalPid, Monitor, NifResult, OwnedEnv, Resource, ResourceArc, Term,
};
use std::mem::replace;
use std::sync::Mutex;

rustler::atoms! { background, done }

/// Started by the first long step.
static THREADS: Mutex<Option<ThreadPool>> = Mutex::new(None);

/// A turn of a run, from its place in the queue until the caller has collected it.
pub struct Errand {
    signal: Signal,
    state: Mutex<State>,
}

enum State {
    Queued(Run<ResultBinary>, Arguments),
    Running,
    Done(Result<Progress<ResultBinary>>, Arguments),
    Over,
}

/// Shares the arguments' data, which must outlive a caller that dies.
struct Arguments(OwnedEnv, SavedTerm);

impl Arguments {
    fn term<'a>(&self, env: Env<'a>) -> Term<'a> {
        self.0.run(|own| self.1.load(own).in_env(env))
    }

    fn lend<T>(&self, read: impl FnOnce(&[&[u8]]) -> T) -> T {
        self.0.run(|own| read(&slices(&binaries(self.1.load(own)))))
    }
}

fn binaries(arguments: Term) -> Vec<Binary> {
    arguments.decode().expect("they were saved as a list of binaries")
}

#[rustler::resource_impl]
impl Resource for Errand {
    fn down(&self, _: Env, _: LocalPid, _: Monitor) {
        self.cancel();
    }
}

impl std::panic::RefUnwindSafe for Errand {}

/// The next long step starts threads anew, to the present setting.
pub fn forget_threads() {
    *lock(&THREADS) = None;
}

/// Gives `{:background, errand}`. The caller is sent `{errand, :done}` when it can collect it.
pub fn hand_over<'a>(
    env: Env<'a>,
    run: Run<ResultBinary>,
    arguments: &[Binary],
) -> Result<Term<'a>> {
    let (owner, caller) = (OwnedEnv::new(), env.pid());
    let saved = owner.save(arguments.encode(env));
    let state = Mutex::new(State::Queued(run, Arguments(owner, saved)));
    let errand = ResourceArc::new(Errand { signal: Signal::default(), state });
    let answer = (background(), &errand).encode(env);
    // There is no monitor on a caller that has died already.
    if env.monitor(&errand, &caller).is_some() {
        spawn(move || work(errand, caller))?;
    }
    Ok(answer)
}

fn spawn(job: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut threads = lock(&THREADS);
    let pool = match &mut *threads {
        Some(pool) => pool,
        none => {
            let builder =
                ThreadPoolBuilder::new().thread_name(|index| format!("rexla-long-{index}"));
            none.insert(builder.num_threads(parallel::threads_for(Work::MAX)).build()?)
        }
    };
    pool.spawn_fifo(job);
    Ok(())
}

fn work(errand: ResourceArc<Errand>, caller: LocalPid) {
    let State::Queued(run, arguments) = replace(&mut *lock(&errand.state), State::Running) else {
        return;
    };
    let turn = Turn { longest_step: Work::MAX, ..turns::dirty() };
    let outcome = catching_panics(|| {
        let progress = errand.signal.watch(|| arguments.lend(|data| run.resume(data, turn)));
        progress.ok_or(Failure::Runtime("the run was cancelled".into()))?.map_err(Failure::of_run)
    });
    // Sending under the lock means that no message can come after `cancel` has returned.
    let mut state = lock(&errand.state);
    if let State::Running = *state {
        *state = State::Done(outcome, arguments);
        _ = OwnedEnv::new().send_and_clear(&caller, |_| (&errand, done()));
    }
}

impl Errand {
    fn cancel(&self) {
        self.signal.cancel();
        janitor::discard(replace(&mut *lock(&self.state), State::Over));
    }
}

#[rustler::nif(schedule = "DirtyCpu")]
fn collect(env: Env, errand: ResourceArc<Errand>) -> NifResult<Term> {
    guarded(|| {
        let State::Done(outcome, arguments) = replace(&mut *lock(&errand.state), State::Over)
        else {
            return Err(Failure::Argument("the run is not waiting to be collected".into()));
        };
        Ok(encode_progress(env, outcome?, &binaries(arguments.term(env))))
    })
}

#[rustler::nif]
fn cancel(errand: ResourceArc<Errand>) -> Atom {
    errand.cancel();
    ok()
}
