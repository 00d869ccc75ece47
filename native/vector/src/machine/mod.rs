//! Machine code for a program.
//!
//! `lowering` splits values into registers and chooses how each access is made, `allocation` gives
//! them real ones, and `assembly` has them encoded. All that differs between targets is behind `Isa`.
//! The code checks nothing: like the interpreter, it relies on the builder for every access.
#![allow(unsafe_code)]

mod addresses;
mod allocation;
#[cfg(target_os = "linux")]
mod arena;
mod assembly;
mod code;
mod executable;
mod instruction;
mod isa;
mod listing;
mod loads;
mod lowering;
mod neon;
mod operations;
mod patches;
mod stores;
mod x86;

use crate::{Program, Target};
use assembly::{Assembly, assemble};
use executable::Executable;
use patches::{Entry, Patch};
use rexla_simd::{CACHE_LINE, prefetch_far};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// Longer code has loops that a run may never enter.
const MOST_PREFETCHED: usize = 4096;

#[derive(Debug)]
pub struct MachineCode {
    memory: Executable,
    bytes: usize,
    entry: usize,
    frame_bytes: usize,
    /// How many ranges it takes.
    ranges: usize,
    _patches: Vec<Arc<Patch>>,
}

impl MachineCode {
    /// Nothing if this processor lacks the target, or the system refuses the memory.
    pub fn new(program: &Program, target: Target) -> Option<Self> {
        let Assembly { bytes, entry, frame_bytes, patches, .. } =
            target.is_on_host().then(|| assembly(program, target, false))??;
        let (memory, ranges) = (Executable::new(&bytes)?, program.limits.len());
        Some(Self { memory, bytes: bytes.len(), entry, frame_bytes, ranges, _patches: patches })
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    pub fn prefetch(&self) {
        let lines = (0..self.bytes.min(MOST_PREFETCHED)).step_by(CACHE_LINE);
        lines.for_each(|at| prefetch_far(self.memory.start().wrapping_add(at)))
    }

    /// # Safety
    /// As for [`Routine::run_unchecked`](crate::Routine::run_unchecked), whose checks have passed.
    #[inline]
    pub unsafe fn run(&self, buffers: &[*mut u8], ranges: &[Range<usize>], frame: &mut [u8]) {
        let (words, _) = frame.as_chunks_mut();
        let (of_buffers, of_ranges) = words.split_at_mut(buffers.len());
        for (word, buffer) in of_buffers.iter_mut().zip(buffers) {
            *word = alone(buffer).expose_provenance().to_ne_bytes();
        }
        for (words, range) in of_ranges.chunks_exact_mut(2).zip(&ranges[..self.ranges]) {
            words[0] = alone(&range.start).to_ne_bytes();
            words[1] = alone(&range.end).to_ne_bytes();
        }
        // SAFETY: the code is for this processor and has this convention. It touches its frame, which
        // is large enough, and what the program does, for which the caller vouches.
        unsafe {
            let entry =
                std::mem::transmute::<*const u8, Entry>(self.memory.start().add(self.entry));
            entry(frame.as_mut_ptr())
        }
    }
}

/// Reads one word by itself. A vector load of words that were just stored apart would wait for all the last
/// call's stores, which may miss the cache.
#[inline(always)]
fn alone<T: Copy>(word: &T) -> T {
    // SAFETY: it is a reference.
    unsafe { std::ptr::read_volatile(word) }
}

impl Target {
    /// The best that this process has. `REXLA_MACHINE_CODE=off`, or a system that refuses
    /// executable memory, leaves the interpreter.
    pub fn of_host() -> Self {
        static BEST: LazyLock<Target> = LazyLock::new(|| {
            let is_off = std::env::var("REXLA_MACHINE_CODE").is_ok_and(|setting| setting == "off");
            let best = Target::ALL.into_iter().rfind(|target| target.is_on_host());
            best.filter(|_| !is_off && Executable::new(&[0]).is_some())
                .unwrap_or(Target::Interpreter)
        });
        *BEST
    }
}

pub fn listing(program: &Program, target: Target) -> Option<String> {
    assembly(program, target, true).map(|assembly| assembly.listing)
}

fn assembly(program: &Program, target: Target, is_listed: bool) -> Option<Assembly> {
    match target {
        Target::Interpreter => None,
        Target::Avx2 | Target::Avx512 => {
            let is_avx512 = target == Target::Avx512;
            let counts_ones = is_avx512 && rexla_simd::instruction_set().name() == "avx512";
            assemble(x86::X86 { is_avx512, counts_ones }, program, is_listed)
        }
        Target::Neon => assemble(neon::Neon, program, is_listed),
    }
}
