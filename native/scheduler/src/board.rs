//! Lends offers, which live on their makers' stacks, to helpers.
//!
//! An open offer lies on a *desk*, which has seats and is never freed. A helper takes a seat and then sees
//! whether the offer is still open. Its maker closes it and then sees whether a seat is taken. One of
//! the two must see the other. So no helper writes to a line that the other helpers write to, as it would
//! with a lock or a count of references, and all of them can come and go at once.
#![allow(unsafe_code)]

use crate::offer::Offer;
use crate::seats::{Cursor, Deal, Seats};
use crate::sync::thread::{self, Thread};
use crate::sync::{self, Acquire, AtomicBool, AtomicPtr, AtomicUsize, Mutex, Relaxed, Release};
use crate::sync::{SeqCst, thread_local, unpoisoned};
use crossbeam_utils::CachePadded;
use rexla_simd::{CACHE_LINE, prefetch};
use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

/// In place of an offer's number.
const CLOSED: usize = 0;
/// The closures that an offer calls come after it on the stack.
const PREFETCHED_BYTES: usize = 1024;

sync::global!(BOARD: Board = Board::default());

thread_local! {
    /// The same seat of the next kernel is likely to have the same data.
    static USUAL_SEAT: Cell<usize> = const { Cell::new(1) };
}

#[derive(Default)]
pub struct Board {
    /// There are as many desks as there have been offers at once, of each size.
    first: OnceLock<Box<Desk>>,
    /// Counts offers. Idle threads read only this.
    posted: CachePadded<AtomicUsize>,
}

/// What a thread can know of an offer before it sits down.
#[derive(Clone, Copy)]
pub struct Notice {
    /// The address of its job's signal, or zero.
    pub job: usize,
    /// How many offers its maker is inside.
    pub depth: usize,
    pub work_of_a_task: usize,
    /// Whether it comes after all others.
    pub is_filler: bool,
}

pub struct Desk {
    top: CachePadded<Top>,
    is_claimed: CachePadded<AtomicBool>,
    seats: Seats,
    sleeper: Mutex<Option<Thread>>,
    next: OnceLock<Box<Desk>>,
}

/// The line that helpers read.
#[derive(Default)]
struct Top {
    /// It grows from one offer to the next.
    number: AtomicUsize,
    offer: AtomicPtr<Offer<'static>>,
    seats: AtomicUsize,
    notice: [AtomicUsize; 3],
    is_filler: AtomicBool,
    has_sleeper: AtomicBool,
}

/// A helper's seat. The offer's maker waits until it is dropped.
pub struct Visit<'a> {
    desk: &'a Desk,
    seat: usize,
}

/// Takes an offer off its desk, also while unwinding.
struct Claim<'a>(&'a Desk);

impl Board {
    #[inline]
    pub fn posted(&self) -> usize {
        self.posted.load(SeqCst)
    }

    /// Has an offer open to helpers while its maker does its `own` part.
    pub fn post<T>(&self, offer: &Offer, own: impl FnOnce(&Desk) -> T) -> T {
        let (claim, notice) = (self.claim(offer.deal.seats), offer.notice());
        let (desk, top) = (claim.0, &claim.0.top);
        desk.seats.deal(offer.deal);
        top.offer.store(std::ptr::from_ref(offer).cast_mut().cast(), Relaxed);
        // Whoever reads this then sees that the last offer, which may have had fewer, is closed.
        top.seats.store(offer.deal.seats, Release);
        for (place, value) in
            top.notice.iter().zip([notice.job, notice.depth, notice.work_of_a_task])
        {
            place.store(value, Relaxed);
        }
        top.is_filler.store(notice.is_filler, Relaxed);
        top.number.store(self.posted() + 1, Release);
        self.posted.fetch_add(1, SeqCst);
        own(desk)
    }

    fn claim(&self, seats: usize) -> Claim<'_> {
        let mut link = &self.first;
        loop {
            let desk = link.get_or_init(|| Box::new(Desk::new(seats.next_power_of_two())));
            if desk.seats.count() >= seats && !desk.is_claimed.swap(true, Acquire) {
                return Claim(desk);
            }
            link = &desk.next;
        }
    }

    /// At the oldest offer that has a vacant seat and is `wanted`.
    pub fn visit(&self, wanted: impl Fn(Notice) -> bool) -> Option<Visit<'_>> {
        let mut tried = None;
        loop {
            let desks = std::iter::successors(self.first.get(), |desk| desk.next.get());
            let ranked = desks.enumerate().filter_map(|(position, desk)| {
                let (number, notice) = desk.notice()?;
                let rank = Some((notice.is_filler, number, position));
                (rank > tried && wanted(notice)).then_some((rank, number, desk))
            });
            let (rank, number, desk) = ranked.min_by_key(|&(rank, ..)| rank)?;
            if let Some(visit) = desk.visit(number) {
                return Some(visit);
            }
            tried = rank;
        }
    }
}

impl Desk {
    fn new(seats: usize) -> Self {
        let (top, is_claimed, sleeper, next) = Default::default();
        Self { top, is_claimed, seats: Seats::new(seats), sleeper, next }
    }

    /// With its offer's number. It may be partly a later offer's, but a visit to this one then fails.
    fn notice(&self) -> Option<(usize, Notice)> {
        let number = Some(self.top.number.load(Acquire)).filter(|&own| own != CLOSED)?;
        let [job, depth, work_of_a_task] = self.top.notice.each_ref().map(|own| own.load(Relaxed));
        let is_filler = self.top.is_filler.load(Relaxed);
        Some((number, Notice { job, depth, work_of_a_task, is_filler }))
    }

    fn visit(&self, number: usize) -> Option<Visit<'_>> {
        let offer = self.top.offer.load(Relaxed);
        (0..PREFETCHED_BYTES)
            .step_by(CACHE_LINE)
            .for_each(|at| prefetch(offer.wrapping_byte_add(at)));
        let (seats, usual) = (self.top.seats.load(Acquire), USUAL_SEAT.with(Cell::get));
        let visit = Visit { desk: self, seat: self.seats.sit(seats, usual)? };
        if usual < seats {
            USUAL_SEAT.with(|own| own.set(visit.seat));
        }
        (self.top.number.load(SeqCst) == number).then_some(visit)
    }

    #[inline]
    pub fn take(&self, deal: Deal, cursor: &mut Cursor) -> Option<Range<usize>> {
        self.seats.take(deal, cursor)
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.top.number.load(SeqCst) == CLOSED
    }

    /// No more helpers can come.
    pub fn close(&self) {
        if !self.is_closed() {
            self.top.number.store(CLOSED, SeqCst);
        }
    }

    #[inline]
    pub fn helpers(&self) -> usize {
        self.seats.helpers(self.top.seats.load(Relaxed))
    }

    /// Sleeps until the helpers have left.
    pub fn wait(&self) {
        if self.helpers() == 0 {
            return;
        }
        *unpoisoned(self.sleeper.lock()) = Some(thread::current());
        self.top.has_sleeper.store(true, SeqCst);
        while self.helpers() > 0 {
            thread::park();
        }
        self.top.has_sleeper.store(false, Relaxed);
    }
}

impl Visit<'_> {
    pub fn offer<'a>(&'a self) -> &'a Offer<'a>
    where
        Offer<'a>: Sync,
    {
        // SAFETY: the offer was open after the seat was taken. So its maker is inside `post`, whose claim
        // waits for this visit before the borrow of the offer ends, or the desk takes another.
        unsafe { &*self.desk.top.offer.load(Relaxed) }
    }

    pub fn desk(&self) -> &Desk {
        self.desk
    }

    pub fn seat(&self) -> usize {
        self.seat
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.desk.seats.leave(self.seat);
        if self.desk.top.has_sleeper.load(SeqCst) {
            let sleeper = unpoisoned(self.desk.sleeper.lock()).clone();
            sleeper.iter().for_each(Thread::unpark);
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.close();
        self.0.wait();
        self.0.is_claimed.store(false, Release);
    }
}
