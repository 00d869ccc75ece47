//! The microkernel for operands that are both contiguous along the inner axis, when one has too few
//! lines to pay for transposing the other. Lanes go along that axis, and are summed at the end.

use super::register::{Register, each};
use rexla_kernels::simd::{CACHE_LINE, prefetch_far};

/// The most lines of either operand in one call.
pub const MOST_LINES: usize = 8;
/// In bytes.
const AHEAD: usize = 2048;

/// The dot products of each of a few lines with each of many, which have the right operand's cells.
pub struct Dots {
    pub few: [*const u8; MOST_LINES],
    pub many: [*const u8; MOST_LINES],
    pub length: usize,
    pub out: *mut u8,
    /// In cells: from one of the few to the next, and to each of the many.
    pub few_stride: usize,
    pub places: [usize; MOST_LINES],
    /// The other lines of the many only fill the call.
    pub kept: usize,
    pub adds_to_out: bool,
    /// Whether the many come from memory, and each is followed there by the next call's.
    pub prefetches: bool,
}

#[allow(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
impl Dots {
    /// # Safety
    /// The first `FEW` and `MANY` lines must have `length` cells, and `out` a place for each pair
    /// that is kept. The processor must have `R`'s instructions.
    #[inline(always)]
    pub unsafe fn run<R: Register, const FEW: usize, const MANY: usize>(&self) {
        // SAFETY: the processor has these instructions.
        let zero = unsafe { R::splat(bytemuck::Zeroable::zeroed()) };
        let mut sums = [[zero; MANY]; FEW];
        macro_rules! add_terms {
            (|$line:ident| $few:expr, $many:expr) => {
                // SAFETY: each load stays within `length` cells of its line.
                unsafe {
                    let mut few = [zero; FEW];
                    for i in 0..FEW {
                        let $line = self.few[i].cast::<R::Cell>();
                        few[i] = $few;
                    }
                    for j in 0..MANY {
                        let $line = self.many[j].cast::<R::Right>();
                        let other = $many;
                        for i in 0..FEW {
                            sums[i][j] = sums[i][j].multiply_add(few[i], other);
                        }
                    }
                }
            };
        }
        let (whole, rest) = (self.length - self.length % R::LANES, self.length % R::LANES);
        for at in (0..whole).step_by(R::LANES) {
            let byte = at * size_of::<R::Right>();
            if self.prefetches && byte.is_multiple_of(CACHE_LINE) {
                each!(j < MANY => prefetch_far(self.many[j].wrapping_add(byte + AHEAD)));
            }
            add_terms!(
                |line| line.add(at).cast::<R>().read_unaligned(),
                R::load_right(line.add(at))
            );
        }
        if rest > 0 && size_of::<R::Right>() == size_of::<R::Cell>() {
            add_terms!(
                |line| R::load_first(line.add(whole), rest),
                R::load_first(line.add(whole).cast(), rest)
            );
        } else if rest > 0 {
            add_terms!(|line| R::load_first(line.add(whole), rest), {
                let mut padded = [bytemuck::Zeroable::zeroed(); 16];
                line.add(whole).copy_to_nonoverlapping(padded.as_mut_ptr(), rest);
                R::load_right(padded.as_ptr())
            });
        }

        each!(j < MANY => if j < self.kept {
            each!(i < FEW => {
                // SAFETY: this pair is kept, so it has a place.
                unsafe {
                    let place = self.out.cast::<R::Cell>().add(i * self.few_stride + self.places[j]);
                    let sum = if self.adds_to_out { sums[i][j].add(R::load_first(place, 1)) } else { sums[i][j] };
                    place.write_unaligned(sum.sum());
                }
            })
        });
    }
}
