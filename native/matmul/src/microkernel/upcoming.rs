//! Brings the next block into the second-level cache, a few lines at a time between the arithmetic
//! of this one. Otherwise memory and arithmetic would take turns.

use rexla_kernels::simd::{CACHE_LINE, prefetch_far};

/// Evenly spaced stretches of memory. They are only prefetched, so they need not be valid.
#[derive(Clone, Copy)]
pub struct Upcoming {
    next: *const u8,
    /// Of the stretch that `next` is in.
    end: *const u8,
    length: usize,
    stride: isize,
    stretches: usize,
    /// The lines that each call of `advance` asks for.
    rate: usize,
}

impl Upcoming {
    pub const NONE: Self = Self {
        next: std::ptr::null(),
        end: std::ptr::null(),
        length: 0,
        stride: 0,
        stretches: 0,
        rate: 0,
    };

    /// Sizes are in bytes.
    pub fn new(first: *const u8, length: usize, stride: isize, stretches: usize) -> Self {
        let (length, stretches) =
            if stride == length as isize { (length * stretches, 1) } else { (length, stretches) };
        Self {
            next: line_of(first),
            end: first.wrapping_add(length),
            length,
            stride,
            stretches,
            rate: 0,
        }
    }

    /// Spreads it over so many calls of `advance`.
    pub fn over(self, calls: usize) -> Self {
        let lines = self.stretches * (self.length / CACHE_LINE + 1);
        Self { rate: lines.div_ceil(calls.max(1)), ..self }
    }

    /// For a block that is needed now. More lines are under way at once than while it is read.
    pub fn fetch_all(self) {
        self.over(1).advance()
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        for _ in 0..self.rate {
            prefetch_far(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
            if self.next >= self.end {
                self.end = self.end.wrapping_offset(self.stride);
                self.next = line_of(self.end.wrapping_sub(self.length));
                self.stretches -= 1;
                if self.stretches == 0 {
                    self.rate = 0;
                    break;
                }
            }
        }
    }
}

#[inline(always)]
fn line_of(address: *const u8) -> *const u8 {
    address.map_addr(|address| address & !(CACHE_LINE - 1))
}
