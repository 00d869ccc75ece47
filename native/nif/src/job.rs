//! Hands work to the scheduler while its caller waits for a message. So nothing long holds a BEAM
//! scheduler of either kind, and whatever a caller began stops when it dies.

use crate::charge::charge;
use crate::error::{Result, catching_panics};
use crate::janitor;
use rexla_scheduler::parallel::Work;
use rexla_scheduler::{Attendant, Job, Kind, lock};
use rustler::env::SavedTerm;
use rustler::types::atom::{error, ok};
use rustler::{
    Atom, Binary, Decoder, Encoder, Env, LocalPid, Monitor, NifResult, OwnedEnv, Resource,
    ResourceArc, Term,
};
use std::mem::replace;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

rustler::atoms! { attending, waiting }

/// A caller attends a job in turns this long, which a task of this much work fills. Between them its
/// scheduler serves timers and other processes.
const TURN: Duration = Duration::from_micros(750);
const LONGEST_ATTENDED_TASK: Work = 24_000_000;

/// A term that outlives its caller. Large binaries are shared, and not copied.
pub struct Saved(OwnedEnv, SavedTerm);

impl Saved {
    pub fn new(term: Term) -> Self {
        let owner = OwnedEnv::new();
        let saved = owner.save(term);
        Self(owner, saved)
    }

    pub fn read<T>(&self, read: impl FnOnce(Term) -> T) -> T {
        self.0.run(|env| read(self.1.load(env)))
    }
}

/// A binary that outlives its caller.
pub struct SavedBytes(Saved);

impl SavedBytes {
    pub fn new(binary: Term) -> NifResult<Self> {
        binary.is_binary().then(|| Self(Saved::new(binary))).ok_or(rustler::Error::BadArg)
    }

    pub fn read<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.0.read(|term| read(&term.decode::<Binary>().expect("it was seen to be a binary")))
    }
}

/// What a job replies to. Nothing but a reference will do, since it is copied.
pub struct Tag<'a>(Term<'a>);

impl<'a> Decoder<'a> for Tag<'a> {
    fn decode(term: Term<'a>) -> NifResult<Self> {
        term.is_ref().then_some(Self(term)).ok_or(rustler::Error::BadArg)
    }
}

/// How a job's time slice ends.
pub enum Outcome<'a> {
    More(Kind),
    Done(Term<'a>),
}

/// A job, until its caller has the reply.
pub struct Pending {
    job: Job,
    caller: LocalPid,
    state: Mutex<State>,
    has_ended: AtomicBool,
    /// Between its turns.
    attendant: Mutex<Option<Attendant>>,
}

enum State {
    /// The caller is inside a NIF, which can return the reply.
    Attended,
    Replied(Saved),
    Awaited,
    Over,
}

#[rustler::resource_impl]
impl Resource for Pending {
    fn down(&self, _: Env, _: LocalPid, _: Monitor) {
        self.cancel();
    }
}

impl std::panic::RefUnwindSafe for Pending {}

/// Has `work` done on a graph. See [`start`].
pub fn on_graph<'a>(
    tag: Tag<'a>,
    work: impl for<'b> FnOnce(Env<'b>) -> Result<Term<'b>> + Send + 'static,
) -> Term<'a> {
    let mut work = Some(work);
    start(tag, Job::default(), Kind::Graph, false, move |env| {
        work.take().expect("it has one time slice")(env).map(Outcome::Done)
    })
}

/// Gives the reply, `{tag, {:ok, term} | {:error, exception}}`, if that is ready. Otherwise it gives
/// `{:waiting | :attending, job}`, and the reply is sent. A job that `is_attended` gets the caller's help
/// at first.
pub fn start<'a>(
    Tag(tag): Tag<'a>,
    job: Job,
    kind: Kind,
    is_attended: bool,
    mut time_slice: impl for<'b> FnMut(Env<'b>) -> Result<Outcome<'b>> + Send + 'static,
) -> Term<'a> {
    let env = tag.get_env();
    let pending = ResourceArc::new(Pending {
        job,
        caller: env.pid(),
        state: Mutex::new(State::Attended),
        has_ended: AtomicBool::new(false),
        attendant: Mutex::new(None),
    });
    let (own, mut mail) = (pending.clone(), Some(Saved::new(tag)));
    let time_slice = move || {
        let Saved(owner, tag) = mail.as_ref()?;
        let reply = owner.run(|env| {
            let reply = match catching_panics(|| time_slice(env)) {
                Ok(Outcome::More(kind)) => return Err(kind),
                Ok(Outcome::Done(term)) => (ok(), term),
                Err(failure) => (error(), failure.exception().encode(env)),
            };
            Ok(owner.save((tag.load(env), reply).encode(env)))
        });
        reply.map(|reply| mail.take().map(|mail| own.reply(Saved(mail.0, reply)))).err()
    };
    let mut next = waiting();
    if let Some(attendant) =
        is_attended.then(|| Attendant::new(TURN, LONGEST_ATTENDED_TASK)).flatten()
    {
        attendant.start((&pending.job, kind), time_slice);
        next = pending.attend(env, attendant);
    } else {
        pending.job.start(kind, time_slice);
    }
    if let Some(reply) = pending.leave(env) {
        return reply;
    }
    // There is no monitor on a caller that has died already.
    if env.monitor(&pending, &pending.caller).is_none() {
        pending.cancel();
    }
    (next, pending).encode(env)
}

/// Takes another turn, and gives the same as [`start`].
#[rustler::nif]
fn attend(env: Env, pending: ResourceArc<Pending>) -> Term {
    if let state @ State::Awaited = &mut *lock(&pending.state) {
        *state = State::Attended;
    }
    let attendant = lock(&pending.attendant).take();
    let next = attendant.map_or_else(waiting, |attendant| pending.attend(env, attendant));
    pending.leave(env).unwrap_or_else(|| (next, pending).encode(env))
}

impl Pending {
    /// Gives the reply if it came while the caller was here. A later one is sent.
    fn leave<'a>(&self, env: Env<'a>) -> Option<Term<'a>> {
        let mut state = lock(&self.state);
        match replace(&mut *state, State::Over) {
            State::Replied(reply) => return Some(reply.read(|reply| reply.in_env(env))),
            State::Attended | State::Awaited => *state = State::Awaited,
            State::Over => {}
        }
        None
    }

    fn attend(&self, env: Env, attendant: Attendant) -> Atom {
        let since = Instant::now();
        if let Some(attendant) =
            attendant.attend(&self.job, || self.has_ended.load(Ordering::Relaxed))
        {
            // Under this lock, a job that ends finds the attendant or has been seen to end.
            let state = lock(&self.state);
            if matches!(*state, State::Attended) {
                *lock(&self.attendant) = Some(attendant);
                rustler::schedule::consume_timeslice(env, 100);
                return attending();
            }
        }
        charge(env, since);
        waiting()
    }

    fn reply(&self, reply: Saved) {
        // Sending under the lock means that no message can come after `cancel` has returned.
        let mut state = lock(&self.state);
        match replace(&mut *state, State::Over) {
            State::Attended => *state = State::Replied(reply),
            State::Awaited => {
                let Saved(mut owner, term) = reply;
                _ = owner.send_and_clear(&self.caller, |env| term.load(env));
            }
            State::Replied(_) | State::Over => {}
        }
        drop(state);
        self.end();
    }

    fn cancel(&self) {
        if !matches!(replace(&mut *lock(&self.state), State::Over), State::Over) {
            janitor::discard(self.job.cancel());
        }
        self.end();
    }

    fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
        lock(&self.attendant).take();
    }
}

#[rustler::nif]
fn cancel(pending: ResourceArc<Pending>) -> Atom {
    pending.cancel();
    ok()
}
