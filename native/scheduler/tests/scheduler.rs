//! The scheduler's promises on real threads, by counts and by the order of events.

use rexla_scheduler::parallel::{self, Work};
use rexla_scheduler::simulation::{Costs, Recording, Timings, Trace};
use rexla_scheduler::{
    Attendant, Job, Kind, as_a_job, aside, checkpoint, lock, most_at_once, renew, set_threads,
};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Barrier, Mutex, MutexGuard};
use std::time::Duration;

/// There is one scheduler, so its tests take turns.
fn with_threads(threads: usize) -> MutexGuard<'static, ()> {
    static SLICE: Mutex<()> = Mutex::new(());
    let turn = lock(&SLICE);
    set_threads(threads).unwrap();
    turn
}

fn start<T: Send + 'static>(
    kind: Kind,
    mut work: impl FnMut() -> T + Send + 'static,
) -> (Job, Receiver<T>) {
    let (job, (sender, receiver)) = (Job::default(), channel());
    job.start(kind, move || sender.send(work()).ok().and(None));
    (job, receiver)
}

fn stop<T>((job, result): (Job, Receiver<T>)) {
    drop(job.cancel());
    assert!(result.recv().is_err());
}

/// Whether `work` has so many workers at once. Those that still linger from earlier work are not counted, so it
/// may take some tries.
fn wakes(workers: usize, work: impl Fn()) -> bool {
    (0..500).any(|_| {
        std::thread::sleep(Duration::from_millis(2));
        set_threads(rexla_scheduler::threads()).unwrap();
        work();
        most_at_once() == workers
    })
}

fn until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}

#[test]
fn every_task_runs_once() {
    let _turn = with_threads(4);
    let mut counts = vec![0; 10_000];
    parallel::for_each(Work::MAX, counts.iter_mut(), |count| *count += 1);
    assert_eq!(counts, vec![1; 10_000]);
}

#[test]
fn a_large_kernel_gets_every_processor_and_a_small_one_wakes_none() {
    let _turn = with_threads(16);
    parallel::for_each(parallel::WORTH_SHARING - 1, 0..16, |_| ());
    assert_eq!(most_at_once(), 0);
    let threads = rexla_scheduler::processors().min(16);
    let all_there = Barrier::new(threads);
    assert!(wakes(threads - 1, || {
        parallel::for_each(Work::MAX, 0..threads, |_| _ = all_there.wait());
        parallel::for_each(Work::MAX, 0..100, |_| std::thread::yield_now());
        assert!(most_at_once() < threads);
    }));
}

#[test]
fn a_job_wakes_helpers_only_if_it_expects_a_large_kernel() {
    let _turn = with_threads(3);
    let all = rexla_scheduler::processors().min(3);
    for (work, workers) in [(parallel::WORTH_SHARING - 1, 1), (Work::MAX, all)] {
        assert!(wakes(workers, || {
            let (sender, ended) = channel();
            Job::expecting(work).start(Kind::Steps, move || sender.send(()).ok().and(None));
            ended.recv().unwrap()
        }));
    }
}

#[test]
fn tasks_that_no_helper_comes_for_are_run_in_order() {
    let _turn = with_threads(2);
    let endless = || (0..u64::MAX).for_each(|_| checkpoint());
    let (other, order) = (start(Kind::LongStep, endless), Mutex::new(Vec::new()));
    parallel::for_each(Work::MAX, 0..100, |task| lock(&order).push(task));
    stop(other);
    assert!(lock(&order).iter().copied().eq(0..100));
}

#[test]
fn a_thread_that_is_handed_a_core_may_still_use_every_processor() {
    let _turn = with_threads(1);
    let (all, last) = (rexla_scheduler::available_threads(), Arc::new(AtomicUsize::new(0)));
    let turns = Arc::new(AtomicUsize::new(0));
    let jobs = [1, 2, 3].map(|own| {
        let (last, turns) = (Arc::clone(&last), Arc::clone(&turns));
        start(Kind::LongStep, move || {
            while turns.load(SeqCst) < 30 {
                checkpoint();
                if last.swap(own, SeqCst) != own {
                    turns.fetch_add(1, SeqCst);
                }
            }
            rexla_scheduler::available_threads()
        })
    });
    assert_eq!(jobs.map(|(_job, processors)| processors.recv()), [Ok(all); 3]);
}

fn fill(mut meanwhile: impl FnMut(), tasks: usize, run: impl Fn(usize) + Sync) {
    let start = || Ok::<_, ()>(());
    parallel::for_each_filling(Some(&mut meanwhile), Work::MAX, tasks, start, |(), task| run(task))
        .unwrap()
}

#[test]
fn a_helper_leaves_a_filler_for_another_offer_and_comes_back() {
    let _turn = with_threads(2);
    let (filled, both_there) = (AtomicUsize::new(0), Barrier::new(2));
    let is_maker_there = AtomicBool::new(false);
    let meanwhile = || {
        until(|| filled.load(SeqCst) == 1);
        parallel::for_each(Work::MAX, 0..2, |_| {
            is_maker_there.store(true, SeqCst);
            let before = filled.load(SeqCst);
            both_there.wait();
            assert_eq!(before, 1);
        });
        until(|| filled.load(SeqCst) == 10);
    };
    fill(meanwhile, 10, |_| {
        filled.fetch_add(1, SeqCst);
        until(|| is_maker_there.load(SeqCst));
    });
}

#[test]
fn a_time_slice_is_renewed_only_while_no_other_job_waits() {
    let _turn = with_threads(1);
    let turns = Arc::new(Barrier::new(2));
    let own = Arc::clone(&turns);
    let (_first, renewals) = start(Kind::Steps, move || {
        let alone = renew();
        own.wait();
        own.wait();
        [alone, renew()]
    });
    turns.wait();
    let (_second, ended) = start(Kind::Steps, || ());
    turns.wait();
    assert_eq!(renewals.recv(), Ok([true, false]));
    assert!(ended.recv().is_ok() && !renew());
}

#[test]
fn a_panic_in_a_helper_reaches_the_caller() {
    let _turn = with_threads(4);
    let both_started = Barrier::new(2);
    let run = |task| {
        both_started.wait();
        assert!(task == 0, "from the helper");
    };
    let payload = std::panic::catch_unwind(|| parallel::for_each(Work::MAX, 0..2, run));
    assert_eq!(payload.unwrap_err().downcast_ref(), Some(&"from the helper"));
}

#[test]
fn cancelling_leaves_the_remaining_tasks() {
    let _turn = with_threads(4);
    let (job, done, (sender, ended)) = (Job::default(), Arc::new(AtomicUsize::new(0)), channel());
    let (own, count) = (job.clone(), Arc::clone(&done));
    job.start(Kind::LongStep, move || {
        parallel::for_each(Work::MAX, 0..10_000, |_| {
            drop(own.cancel());
            count.fetch_add(1, SeqCst);
        });
        sender.send(()).ok().and(None)
    });
    assert!(ended.recv().is_err());
    assert!((1..=4).contains(&done.load(SeqCst)));
}

#[test]
fn long_steps_take_slices_and_only_so_many_begin() {
    let _turn = with_threads(2);
    let begun = Arc::new(AtomicUsize::new(0));
    let endless = |_| {
        let begun = Arc::clone(&begun);
        start(Kind::LongStep, move || {
            begun.fetch_add(1, SeqCst);
            (0..u64::MAX).for_each(|_| checkpoint())
        })
    };
    let mut jobs: Vec<_> = (0..30).map(endless).collect();
    until(|| begun.load(SeqCst) == 10);
    for kind in [Kind::Steps, Kind::Graph] {
        assert_eq!(start(kind, || 7).1.recv(), Ok(7));
    }
    assert_eq!((begun.load(SeqCst), most_at_once()), (10, 2));
    stop(jobs.remove(0));
    until(|| begun.load(SeqCst) == 11);
    jobs.into_iter().rev().for_each(stop);
}

#[test]
fn a_thread_that_stood_in_for_one_job_does_so_for_another() {
    let _turn = with_threads(1);
    let (begun, has_begun) = channel();
    let endless = start(Kind::LongStep, move || {
        begun.send(()).unwrap();
        (0..u64::MAX).for_each(|_| checkpoint())
    });
    has_begun.recv().unwrap();
    let (mut seen, own) = (HashSet::new(), || std::thread::current().id());
    assert!((0..100).any(|_| !seen.insert(start(Kind::Steps, own).1.recv().unwrap())));
    stop(endless);
}

#[test]
fn a_new_job_goes_before_those_that_have_had_a_turn() {
    let _turn = with_threads(1);
    let (turns, (sender, waited)) = (Arc::new(AtomicUsize::new(0)), channel());
    let endless = |_| {
        let (job, turns, sender) = (Job::default(), Arc::clone(&turns), sender.clone());
        job.start(Kind::Steps, move || {
            if turns.fetch_add(1, SeqCst) == 5000 {
                let (turns, sender) = (Arc::clone(&turns), sender.clone());
                Job::default()
                    .start(Kind::Steps, move || sender.send(turns.load(SeqCst)).ok().and(None));
            }
            std::thread::sleep(Duration::from_micros(10));
            Some(Kind::Steps)
        });
        job
    };
    let jobs: Vec<_> = (0..50).map(endless).collect();
    assert_eq!(waited.recv(), Ok(5001));
    jobs.iter().for_each(|job| drop(job.cancel()));
}

const BRIEF: Kind = Kind::Brief(Duration::from_millis(1));

/// What the jobs send that `submit` starts while the only core is taken.
fn order_of(submit: impl FnOnce(Sender<Kind>)) -> Vec<Kind> {
    let _turn = with_threads(1);
    let (gate, (sender, order)) = (Arc::new(Barrier::new(2)), channel());
    let own = Arc::clone(&gate);
    start(Kind::Steps, move || [own.wait(), own.wait()].len());
    gate.wait();
    submit(sender);
    gate.wait();
    order.iter().collect()
}

/// As a caller would, who has so many runs to make.
fn one_after_another(count: usize, kind: Kind, sender: &Sender<Kind>) -> Job {
    let sender = sender.clone();
    let work = move || {
        sender.send(kind).unwrap();
        if count > 1 {
            one_after_another(count - 1, kind, &sender);
        }
    };
    start(kind, work).0
}

#[test]
fn a_brief_job_goes_before_other_new_ones() {
    let order = order_of(|sender| {
        for kind in [Kind::Steps, Kind::LongStep, BRIEF, Kind::Graph] {
            one_after_another(1, kind, &sender);
        }
    });
    assert_eq!(order, [BRIEF, Kind::Steps, Kind::LongStep, Kind::Graph]);
}

#[test]
fn brief_jobs_pass_the_line_for_half_a_slice_at_a_time() {
    for callers in [1, 3, 12] {
        let order = order_of(|sender| {
            (0..8).for_each(|_| _ = one_after_another(1, Kind::Steps, &sender));
            (0..callers).for_each(|_| _ = one_after_another(40, BRIEF, &sender));
        });
        assert_eq!(order[..32], [BRIEF, BRIEF, BRIEF, Kind::Steps].repeat(8));
        assert_eq!(order.len(), 8 + 40 * callers);
    }
}

#[test]
fn the_briefest_job_passes_the_other_brief_ones_and_a_cancelled_one_is_forgotten() {
    let briefest = Kind::Brief(Duration::from_micros(100));
    let order = order_of(|sender| {
        for kind in [[BRIEF; 10].as_slice(), &[briefest], &[BRIEF; 10]].concat() {
            one_after_another(1, kind, &sender);
        }
        drop(one_after_another(1, Kind::Brief(Duration::ZERO), &sender).cancel());
    });
    // Three had passed before it came, and the first in line was next.
    assert_eq!(order, [[BRIEF; 4].as_slice(), &[briefest], &[BRIEF; 16]].concat());
}

#[test]
fn a_library_call_holds_up_nothing_before_or_after_it_is_cancelled() {
    let _turn = with_threads(1);
    let [begun, may_end] = [(); 2].map(|()| Arc::new(Barrier::new(2)));
    let barriers = [&begun, &may_end].map(Arc::clone);
    let call = start(Kind::LongStep, move || {
        let barriers = barriers.clone();
        aside(move || barriers.iter().for_each(|barrier| _ = barrier.wait()))
    });
    begun.wait();
    assert_eq!(start(Kind::Steps, || aside(|| 7)).1.recv(), Ok(7));
    stop(call);
    may_end.wait();
}

#[test]
fn long_work_on_a_callers_thread_comes_to_take_a_core_and_gives_it_back() {
    let _turn = with_threads(1);
    let is_done = Arc::new(AtomicBool::new(false));
    as_a_job(|| {
        until(|| (checkpoint(), most_at_once() == 1).1);
        let own = Arc::clone(&is_done);
        start(Kind::Steps, move || own.store(true, SeqCst));
        std::thread::sleep(Duration::from_millis(20));
        assert!(!is_done.load(SeqCst));
        until(|| (checkpoint(), is_done.load(SeqCst)).1);
    });
    assert_eq!(start(Kind::Steps, || 7).1.recv(), Ok(7));
}

/// A signal ends a read that has a timeout.
#[cfg(target_os = "linux")]
fn read(milliseconds: u64) -> std::io::ErrorKind {
    let (mut socket, _other) = std::os::unix::net::UnixStream::pair().unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(milliseconds))).unwrap();
    std::io::Read::read(&mut socket, &mut [0]).unwrap_err().kind()
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_on_a_graph_is_interrupted_after_any_wait_or_inner_call() {
    let _turn = with_threads(1);
    let job = start(Kind::Graph, || {
        let first = rexla_scheduler::giving_way(|| read(60_000));
        let other = start(Kind::Steps, || read(10)).1;
        let (second, other) = loop {
            checkpoint();
            if let Ok(other) = other.try_recv() {
                break (read(60_000), other);
            }
        };
        aside(|| ());
        ([first, second, read(60_000)], other)
    });
    use std::io::ErrorKind::{Interrupted, WouldBlock};
    assert_eq!(job.1.recv(), Ok(([Interrupted; 3], WouldBlock)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_library_call_is_interrupted_again_and_again_until_it_ends() {
    use std::io::ErrorKind;
    let (_turn, thrice) = (with_threads(1), || [60_000; 3].map(read));
    let job = start(Kind::LongStep, move || {
        ([rexla_scheduler::giving_way(thrice), aside(thrice)], read(10))
    });
    assert_eq!(job.1.recv(), Ok(([[ErrorKind::Interrupted; 3]; 2], ErrorKind::WouldBlock)));
    // This thread might be one of the BEAM's.
    assert_eq!(rexla_scheduler::giving_way(|| read(10)), ErrorKind::WouldBlock);
}

#[cfg(target_os = "linux")]
#[test]
fn a_library_call_waits_while_another_job_has_its_core() {
    let _turn = with_threads(1);
    let (may_end, (begun, has_begun)) = (Arc::new(AtomicBool::new(false)), channel());
    let own = Arc::clone(&may_end);
    let call = start(Kind::LongStep, move || {
        let (may_end, begun) = (Arc::clone(&own), begun.clone());
        aside(move || {
            begun.send(std::fs::canonicalize("/proc/thread-self/stat").unwrap()).unwrap();
            until(|| may_end.load(SeqCst))
        })
    });
    let status = has_begun.recv().unwrap();
    let sleeps = move || std::fs::read_to_string(&status).unwrap().contains(") S ");
    assert_eq!(start(Kind::Steps, move || (0..1_000_000).any(|_| sleeps())).1.recv(), Ok(true));
    may_end.store(true, SeqCst);
    call.1.recv().unwrap();
}

const FREE: Costs = Costs {
    wake: Duration::ZERO,
    call: Duration::ZERO,
    join: Duration::ZERO,
    leave: Duration::ZERO,
    steal: Duration::ZERO,
};

fn record(threads: usize, work: impl FnOnce()) -> Timings {
    let recording = Recording::start(threads).unwrap();
    work();
    recording.finish()
}

#[test]
fn a_replay_shares_tasks_and_nothing_else() {
    let _turn = with_threads(1);
    let nap = || std::thread::sleep(Duration::from_millis(1));
    let serial = record(8, nap);
    assert!(serial.total() >= Duration::from_millis(1));
    assert_eq!(Trace::median(&[&serial]).unwrap().replay(8, FREE), serial.total());

    let shared = record(8, || {
        parallel::for_each(Work::MAX, 0..2, |_| parallel::for_each(Work::MAX, 0..32, |_| nap()))
    });
    let shared = Trace::median(&[&shared]).unwrap();
    let [one, eight] = [1, 8].map(|threads| shared.replay(threads, FREE));
    assert!(one >= 64 * Duration::from_millis(1) && eight < one && 8 * eight >= one);
    let slow = Costs { wake: Duration::from_secs(1000), ..FREE };
    assert_eq!(shared.replay(8, slow), one);
}

#[test]
fn a_filler_is_replayed_beside_what_its_maker_does_first() {
    let _turn = with_threads(1);
    let nap = |milliseconds| std::thread::sleep(Duration::from_millis(milliseconds));
    let timings = record(4, || fill(|| nap(40), 8, |_| nap(5)));
    let [one, four] =
        [1, 4].map(|threads| Trace::median(&[&timings]).unwrap().replay(threads, FREE));
    assert!(
        one >= Duration::from_millis(80)
            && (Duration::from_millis(40)..one - Duration::from_millis(5)).contains(&four)
    );
}

#[test]
fn helpers_that_are_woken_with_a_job_cost_its_own_thread_nothing() {
    let _turn = with_threads(1);
    let costs = Costs { call: Duration::from_secs(1000), ..FREE };
    let [late, early] = [0, Work::MAX].map(|expected| {
        let timings = record(4, || {
            let (sender, ended) = channel();
            Job::expecting(expected).start(Kind::Steps, move || {
                parallel::for_each(Work::MAX, 0..4, |_| ());
                sender.send(()).ok().and(None)
            });
            ended.recv().unwrap()
        });
        Trace::median(&[&timings]).unwrap().replay(4, costs)
    });
    assert!(late >= 3 * costs.call && early < costs.call);
}

#[test]
fn a_task_is_replayed_with_its_median_time_for_one_thread_too() {
    let _turn = with_threads(1);
    let nap = Duration::from_millis(20);
    for threads in [1, 4] {
        let held_up = |late: usize| {
            let task = |own| std::thread::sleep(nap * u32::from(own == late));
            record(threads, || parallel::for_each(Work::MAX, 0..4, task))
        };
        let runs = [0, 1, 2].map(held_up);
        let replay = |runs: &[&Timings]| Trace::median(runs).unwrap().replay(1, FREE);
        let least = runs.iter().map(Timings::total).min().unwrap();
        assert!(replay(&runs.each_ref()) < least);
        let other = record(threads, || ());
        assert!(replay(&[&other, &other, &runs[0], &runs[0], &runs[1]]) >= nap);
    }
}

#[test]
fn an_attendant_stays_only_while_it_has_short_tasks_and_a_core() {
    let _turn = with_threads(2);
    let turn = Duration::from_millis(200);
    let stays = |work: Work, has_rival: bool| {
        let tries = std::iter::repeat_with(|| Attendant::new(turn, parallel::TASK));
        let attendant = tries.flatten().next().unwrap();
        let (job, (sender, ended)) = (Job::default(), channel::<()>());
        attendant.start((&job, Kind::LongStep), move || {
            loop {
                let _ = &sender;
                parallel::for_each(work, 0..8, |_| std::thread::yield_now());
                checkpoint();
            }
        });
        let rival =
            has_rival.then(|| start(Kind::LongStep, || until(|| !rexla_scheduler::pause())));
        let stays = attendant.attend(&job, || false).is_some();
        rival.into_iter().for_each(|(job, _)| drop(job.cancel()));
        stop((job, ended));
        stays
    };
    assert!(stays(4 * parallel::TASK, false));
    assert!(!stays(0, false));
    assert!(!stays(16 * parallel::TASK, false));
    assert!(!stays(4 * parallel::TASK, true));
}

/// Whether an attendant takes some task of the job's offers in one turn, and whether it then stays.
fn attends(turn: Duration, offer: impl Fn(&(dyn Fn() + Sync)) + Send + 'static) -> (bool, bool) {
    let tries = std::iter::repeat_with(|| Attendant::new(turn, Work::MAX / 4));
    let attendant = tries.flatten().next().unwrap();
    let (job, (sender, ended)) = (Job::default(), channel::<()>());
    let (caller, has_helped) = (std::thread::current().id(), Arc::new(AtomicBool::new(false)));
    let noted = Arc::clone(&has_helped);
    attendant.start((&job, Kind::LongStep), move || {
        loop {
            let _ = &sender;
            offer(&|| {
                noted.fetch_or(std::thread::current().id() == caller, SeqCst);
                std::thread::yield_now()
            });
            checkpoint();
        }
    });
    let stays = attendant.attend(&job, || false).is_some();
    stop((job, ended));
    (has_helped.load(SeqCst), stays)
}

#[test]
fn an_attendant_leaves_a_task_that_would_outlast_its_turn_for_the_next() {
    let _turn = with_threads(2);
    let (turn, second) = (Duration::from_millis(200), 30_000_000_000);
    let with_tasks_of =
        |work: Work| attends(turn, move |task| parallel::for_each(8 * work, 0..8, |_| task()));
    // It leaves if an earlier job's worker still lingers at the end of its turn.
    let has_helped = |work| (0..20).map(|_| with_tasks_of(work)).find(|&(_, stays)| stays);
    assert_eq!(has_helped(second / 1000), Some((true, true)));
    assert_eq!(has_helped(second), Some((false, true)));
}

#[test]
fn an_attendant_helps_with_the_short_tasks_of_tasks_that_are_too_long() {
    let _turn = with_threads(2);
    let nested = |task: &(dyn Fn() + Sync)| {
        parallel::for_each(Work::MAX, 0..2, |_| parallel::for_each(1 << 24, 0..64, |_| task()))
    };
    // It leaves if the job's thread is ever held up between the two offers, which a long turn makes likely.
    assert!((0..500).any(|_| attends(Duration::from_millis(2), nested) == (true, true)));
}
