//! Shuttle runs each of these in thousands of seeded interleavings, and fails on a deadlock too.
//! It takes every atomic as sequentially consistent. No data is published through a relaxed one alone.

use crate::inbox::Inbox;
use crate::parallel::{self, Work};
use crate::sync::{AtomicBool, AtomicUsize, SeqCst, TIME_SLICE, thread};
use crate::{Attendant, Job, Kind, checkpoint, courtesy, most_at_once, set_threads};
use shuttle::scheduler::RandomScheduler;
use shuttle::sync::{Barrier, mpsc};
use std::sync::Arc;
use std::time::Duration;

const BRIEF: Kind = Kind::Brief(Duration::from_millis(1));

fn explore(threads: usize, test: fn()) {
    let tries = std::env::var("REXLA_INTERLEAVINGS").map_or(2000, |tries| tries.parse().unwrap());
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 18;
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, tries), config).run(move || {
        set_threads(threads).unwrap();
        test()
    });
}

/// Each task counts itself in memory that is gone once the offer has returned.
fn count_tasks(tasks: usize, each: impl Fn() + Sync) {
    let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    parallel::for_each(Work::MAX, counts.iter(), |count| {
        each();
        count.fetch_add(1, SeqCst);
    });
    assert!(counts.iter().all(|count| count.load(SeqCst) == 1));
}

/// The receiver gets a message if the work returns, and an error if the job ends otherwise. A brief job
/// has helpers woken with it.
fn start(kind: Kind, work: impl Fn() + Send + 'static) -> (Job, mpsc::Receiver<()>) {
    let job = Job::expecting(if kind == BRIEF { Work::MAX } else { 0 });
    let (done, receiver) = mpsc::channel();
    job.start(kind, move || {
        work();
        _ = done.send(());
        None
    });
    (job, receiver)
}

#[test]
fn each_task_runs_once_before_its_offer_ends() {
    explore(3, || {
        let guest = thread::spawn(|| count_tasks(3, || ()));
        count_tasks(5, || ());
        guest.join().unwrap();
    });
}

#[test]
fn a_helper_gives_way_between_the_tasks_of_a_job_but_not_of_a_guest() {
    static TIMES: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    fn offer() {
        let maker = thread::current().id();
        let count = |due: &mut _, _| {
            let has_given_way = thread::current().id() != maker && *due != courtesy::due();
            TIMES.fetch_add(has_given_way.into(), SeqCst);
        };
        parallel::for_each_number(Work::MAX, 20, || Ok::<_, ()>(courtesy::due()), count).unwrap()
    }
    explore(2, offer);
    assert_eq!(TIMES.load(SeqCst), 0);
    explore(2, || start(Kind::LongStep, offer).1.recv().unwrap());
    assert!(TIMES.load(SeqCst) > 0);
}

#[test]
fn offers_nest() {
    explore(3, || {
        start(Kind::LongStep, || count_tasks(2, || count_tasks(3, checkpoint))).1.recv().unwrap()
    });
}

#[test]
fn a_desk_serves_one_offer_after_another() {
    explore(3, || [2, 3, 2, 4].into_iter().for_each(|tasks| count_tasks(tasks, || ())));
}

#[test]
fn each_task_of_a_filler_runs_once_around_the_other_offers() {
    explore(3, || {
        let fill = || {
            let counts = [(); 4].map(|()| AtomicUsize::new(0));
            let mut others = || [3, 2].into_iter().for_each(|tasks| count_tasks(tasks, checkpoint));
            let count = |(): &mut (), task: usize| _ = counts[task].fetch_add(1, SeqCst);
            parallel::for_each_filling(
                Some(&mut others),
                Work::MAX,
                counts.len(),
                || Ok::<_, ()>(()),
                count,
            )
            .unwrap();
            assert!(counts.iter().all(|count| count.load(SeqCst) == 1));
        };
        [(); 2]
            .map(|()| start(Kind::LongStep, fill))
            .iter()
            .for_each(|(_, done)| done.recv().unwrap());
    });
}

#[test]
fn no_more_compute_than_there_are_cores_and_all_finish() {
    explore(2, || {
        let computing = Arc::new(AtomicUsize::new(0));
        let jobs = [Kind::Steps, Kind::LongStep, Kind::Graph, Kind::LongStep].map(|kind| {
            let computing = Arc::clone(&computing);
            start(kind, move || {
                count_tasks(2, || {
                    assert!(computing.fetch_add(1, SeqCst) < 2);
                    computing.fetch_sub(1, SeqCst);
                    checkpoint();
                })
            })
        });
        jobs.iter().for_each(|(_, done)| done.recv().unwrap());
    });
}

#[test]
fn helpers_that_wake_each_other_keep_to_the_cores_and_leave_no_job_waiting() {
    explore(6, || {
        let jobs = [BRIEF, Kind::Steps, BRIEF].map(|kind| start(kind, || count_tasks(3, || ())));
        jobs.iter().for_each(|(_, done)| done.recv().unwrap());
        assert!(most_at_once() <= 6);
    });
}

#[test]
fn endless_jobs_hold_up_no_other_and_end_when_they_are_cancelled() {
    for threads in [1, 2] {
        explore(threads, || {
            let endless = || {
                count_tasks(2, || {
                    loop {
                        checkpoint();
                        thread::yield_now();
                    }
                })
            };
            let jobs = [(); 2].map(|()| start(Kind::LongStep, endless));
            start(Kind::Steps, || ()).1.recv().unwrap();
            for (job, done) in jobs {
                drop(job.cancel());
                assert!(done.recv().is_err());
            }
            start(Kind::Steps, || count_tasks(2, || ())).1.recv().unwrap();
        });
    }
}

#[test]
fn an_attendant_may_leave_at_any_time() {
    explore(2, || {
        let attendant = Attendant::new(Duration::from_millis(40), Work::MAX).unwrap();
        let (is_done, (sender, done)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let own = Arc::clone(&is_done);
        let time_slice = move || {
            count_tasks(4, || ());
            own.store(true, SeqCst);
            sender.send(()).ok().and(None)
        };
        let job = Job::default();
        attendant.start((&job, Kind::Steps), time_slice);
        let turn = |attendant: Attendant| attendant.attend(&job, || is_done.load(SeqCst));
        turn(attendant).and_then(turn).into_iter().for_each(Attendant::leave);
        done.recv().unwrap();
    });
}

#[test]
fn the_number_of_cores_may_change_under_way() {
    explore(3, || {
        let jobs = [(); 3].map(|()| start(Kind::LongStep, || count_tasks(2, checkpoint)));
        set_threads(1).unwrap();
        jobs.iter().for_each(|(_, done)| done.recv().unwrap());
    });
}

#[test]
fn no_errand_is_left_while_a_thread_sleeps() {
    explore(1, || {
        let inbox = Arc::new(Inbox::default());
        let threads =
            [(); 2].map(|()| Arc::clone(&inbox)).map(|own| thread::spawn(move || own.serve(None)));
        threads[0].thread().unpark();
        for _ in 0..2 {
            // Neither ends before the other has begun.
            let (meeting, (done, receiver)) = (Arc::new(Barrier::new(2)), mpsc::channel());
            for (meeting, done) in [(meeting.clone(), done.clone()), (meeting, done)] {
                inbox.post(Box::new(move || done.send(meeting.wait().is_leader()).unwrap()));
            }
            assert_eq!(receiver.iter().count(), 2);
        }
        inbox.close();
        threads.into_iter().for_each(|own| own.join().unwrap());
    });
}

#[test]
fn an_errand_that_a_sleeper_is_found_for_is_run_though_its_patience_ends() {
    explore(1, || {
        let (inbox, (done, receiver)) = (Arc::new(Inbox::default()), mpsc::channel());
        let own = Arc::clone(&inbox);
        let sleeper = thread::spawn(move || own.serve(Some(TIME_SLICE)));
        // In place of the end of its wait.
        sleeper.thread().unpark();
        let is_taken = inbox.post_to_sleeper(Box::new(move || done.send(()).unwrap())).is_ok();
        inbox.close();
        sleeper.join().unwrap();
        assert_eq!(receiver.try_recv().is_ok(), is_taken);
    });
}
