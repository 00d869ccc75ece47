//! Shares the tasks of a kernel among the threads that are free. No result may depend on how many
//! there are.

use crate::CORES;
use crate::cores::threads;
use crate::seats::Deal;
use crate::{checkpoint, lock, offer, processors, simulation};
use std::convert::Infallible;
use std::sync::Mutex;

pub use crate::offer::Meanwhile;
pub use crate::seats::share_of;
pub use crate::taper::Taper;
pub use crate::work::{SMALLEST_MOVE, SMALLEST_OFFER, TASK, WORTH_OFFERING, WORTH_SHARING, Work};

/// Finer tasks repeat more of each other's work, for threads that could not run at once anyway.
const MOST_PER_PROCESSOR: usize = 4;

/// How many threads to cut this much work for.
#[inline]
pub fn threads_for(work: Work) -> usize {
    if work < SMALLEST_OFFER {
        return 1;
    }
    let most = match simulation::recorded_threads() {
        Some(threads) => threads,
        None if work < WORTH_SHARING => threads().min(CORES.awake() + 1),
        None => threads().min(processors().saturating_mul(MOST_PER_PROCESSOR)),
    };
    most.min(work / WORTH_OFFERING)
}

/// How many items of the given cost make one task.
#[inline]
pub fn items_per_task(work_per_item: Work) -> usize {
    (TASK / work_per_item.max(1)).max(1)
}

/// How many of `items`, which together amount to `work`, make one task, if every thread is to have as many
/// tasks. It is a multiple of `granule`.
#[inline]
pub fn even_task(work: Work, items: usize, granule: usize) -> usize {
    let tasks = work.div_ceil(TASK).clamp(1, items.max(1)).next_multiple_of(threads_for(work));
    items.div_ceil(tasks).max(1).next_multiple_of(granule)
}

/// Runs tasks `0..count`, which together amount to `work`. Each thread that joins in gets a state
/// of its own from `start`. After an error from that, some tasks may not have run.
#[inline]
pub fn for_each_number<State, Error: Send>(
    work: Work,
    count: usize,
    start: impl Fn() -> Result<State, Error> + Sync,
    run: impl Fn(&mut State, usize) + Sync,
) -> Result<(), Error> {
    let seats = threads_for(work).min(count);
    if stays_alone(work, seats) {
        return alone(work, 0..count, &mut start()?, run);
    }
    together(work, Deal { tasks: count, seats }, None, &|tasks| in_turn(tasks, &start, &run))
}

/// The same, but this thread first does something else `meanwhile`. Other threads run the tasks when that
/// leaves them idle. There must be some.
pub fn for_each_filling<State, Error: Send>(
    meanwhile: Meanwhile,
    work: Work,
    count: usize,
    start: impl Fn() -> Result<State, Error> + Sync,
    run: impl Fn(&mut State, usize) + Sync,
) -> Result<(), Error> {
    let deal = Deal { tasks: count, seats: threads_for(work).min(count) };
    together(work, deal, meanwhile, &|tasks| in_turn(tasks, &start, &run))
}

/// Like [`for_each_number`], for tasks that own something, such as their part of an output.
pub fn for_each_with<Task: Send, State, Error: Send>(
    work: Work,
    tasks: impl ExactSizeIterator<Item = Task>,
    start: impl Fn() -> Result<State, Error> + Sync,
    run: impl Fn(&mut State, Task) + Sync,
) -> Result<(), Error> {
    let seats = threads_for(work).min(tasks.len());
    if stays_alone(work, seats) {
        return alone(work, tasks, &mut start()?, run);
    }
    let tasks: Vec<_> = tasks.map(|task| Mutex::new(Some(task))).collect();
    let run = |state: &mut State, number: usize| {
        let task = lock(&tasks[number]).take();
        run(state, task.expect("each task is given once"))
    };
    together(work, Deal { tasks: tasks.len(), seats }, None, &|tasks| in_turn(tasks, &start, run))
}

/// The same without a state.
pub fn for_each<Task: Send>(
    work: Work,
    tasks: impl ExactSizeIterator<Item = Task>,
    run: impl Fn(Task) + Sync,
) {
    let Ok(()) = for_each_with(work, tasks, || Ok::<_, Infallible>(()), |(), task| run(task));
}

/// The same for tasks that can fail. Gives one of their errors.
pub fn try_for_each<Task: Send, Error: Send>(
    work: Work,
    tasks: impl ExactSizeIterator<Item = Task>,
    run: impl Fn(Task) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let outcome = Mutex::new(Ok(()));
    for_each(work, tasks, |task| {
        if let error @ Err(_) = run(task) {
            *lock(&outcome) = error;
        }
    });
    std::mem::replace(&mut lock(&outcome), Ok(()))
}

/// A recording for one thread times each task too, so that it compares with those for more.
#[inline]
fn stays_alone(work: Work, seats: usize) -> bool {
    seats == 0 || seats == 1 && (work < WORTH_SHARING || simulation::recorded_threads() != Some(1))
}

#[inline]
fn alone<Task, State, Error>(
    work: Work,
    tasks: impl Iterator<Item = Task>,
    state: &mut State,
    run: impl Fn(&mut State, Task),
) -> Result<(), Error> {
    for task in tasks {
        if work >= WORTH_SHARING {
            checkpoint();
        }
        run(state, task);
    }
    Ok(())
}

fn in_turn<State, Error>(
    tasks: &mut dyn Iterator<Item = usize>,
    start: impl Fn() -> Result<State, Error>,
    run: impl Fn(&mut State, usize),
) -> Result<(), Error> {
    let mut state = start()?;
    tasks.for_each(|task| run(&mut state, task));
    Ok(())
}

type Part<'a, Error> = &'a (dyn Fn(&mut dyn Iterator<Item = usize>) -> Result<(), Error> + Sync);

fn together<Error: Send>(
    work: Work,
    deal: Deal,
    meanwhile: Meanwhile,
    part: Part<Error>,
) -> Result<(), Error> {
    let failure = Mutex::new(Ok(()));
    let part = |tasks: &mut dyn Iterator<Item = usize>| {
        if let error @ Err(_) = part(tasks) {
            *lock(&failure) = error;
        }
    };
    match simulation::recorded_threads() {
        Some(_) => simulation::record_offer(work, deal, &part, meanwhile),
        None => offer::share(work, deal, &part, meanwhile),
    }
    std::mem::replace(&mut lock(&failure), Ok(()))
}
