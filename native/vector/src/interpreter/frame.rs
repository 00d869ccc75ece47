//! The memory of one run, and how instructions find lanes in it.
//!
//! The frame starts with its own address, then has two words for each counter, and then the slots.

use crate::{Buffer, Counter};
use std::ops::Range;

/// How many lanes a loop takes at a time. A splat is stored as one block.
pub const BLOCK: usize = 32;

/// The work of one instruction.
pub type Routine = Box<dyn Fn(Frame) + Send + Sync>;

/// Where a value's lanes are: `offset` bytes past the address that the frame holds at `base`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pointer {
    pub base: usize,
    pub offset: usize,
    pub is_splat: bool,
}

impl Pointer {
    pub fn in_frame(offset: usize) -> Self {
        Self { offset, ..Self::default() }
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    start: *mut u8,
    buffers: *const *mut u8,
}

impl Frame {
    /// The bytes before the first slot.
    pub fn header_bytes(counters: usize) -> usize {
        size_of::<usize>() * (1 + 2 * counters)
    }

    /// # Safety
    /// The result may be used only while both slices live, and only with the places, counters and
    /// buffers of a program for which they are large enough.
    pub unsafe fn new(memory: &mut [u8], buffers: &[*mut u8]) -> Self {
        let frame = Self { start: memory.as_mut_ptr(), buffers: buffers.as_ptr() };
        frame.point(0, frame.start);
        frame
    }

    #[inline(always)]
    pub fn buffer(self, buffer: Buffer) -> *mut u8 {
        // SAFETY: by `new`, there is an address for each of the program's buffers.
        unsafe { self.buffers.add(buffer.0).read() }
    }

    /// Sets the address behind a place's `base`.
    #[inline(always)]
    pub fn point(self, base: usize, address: *mut u8) {
        // SAFETY: by `new`, a base is a word of the frame.
        unsafe { self.start.add(base).cast::<*mut u8>().write_unaligned(address) }
    }

    #[inline(always)]
    pub fn lanes<T>(self, place: Pointer) -> Lanes<T> {
        // SAFETY: by `new`, a base is a word of the frame.
        let base = unsafe { self.start.add(place.base).cast::<*mut u8>().read_unaligned() };
        let mask = usize::from(place.is_splat).wrapping_sub(1);
        Lanes { first: base.wrapping_add(place.offset).cast(), mask }
    }

    /// A counter's count, and where it ends.
    #[inline(always)]
    pub fn range(self, counter: Counter) -> Range<usize> {
        // SAFETY: by `new`, the header has each counter's words.
        let [start, end] = unsafe { self.words(counter).read_unaligned() };
        start..end
    }

    #[inline(always)]
    pub fn set_range(self, counter: Counter, range: Range<usize>) {
        // SAFETY: by `new`, the header has each counter's words.
        unsafe { self.words(counter).write_unaligned([range.start, range.end]) }
    }

    #[inline(always)]
    fn words(self, counter: Counter) -> *mut [usize; 2] {
        self.start.wrapping_add(Self::header_bytes(counter.0 as usize)).cast()
    }
}

/// A value's lanes, which need not be aligned.
#[derive(Clone, Copy)]
pub struct Lanes<T> {
    first: *mut T,
    /// Takes any lane of a splat to the start of its one block.
    mask: usize,
}

impl<T> Lanes<T> {
    #[inline(always)]
    pub fn starting_at(first: *mut T) -> Self {
        Self { first, mask: usize::MAX }
    }

    /// Up to a block of the lanes after it follow in memory.
    #[inline(always)]
    pub fn at(self, lane: usize) -> *mut T {
        self.first.wrapping_add(lane & self.mask)
    }

    /// # Safety
    /// The value has this lane, and `T` is any bits of its width.
    #[inline(always)]
    pub unsafe fn get(self, lane: usize) -> T {
        // SAFETY: the caller says so.
        unsafe { self.at(lane).read_unaligned() }
    }
}
