//! Picks the instruction set once, at run time, and compiles code for each choice.

mod prefetch;

pub use prefetch::{CACHE_LINE, prefetch, prefetch_far, prefetch_value};

use fearless_simd::Level;
use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;
#[cfg(not(target_arch = "x86_64"))]
type Baseline = Level;

/// Proof that the processor has an instruction set.
#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    Baseline(Baseline),
}

/// The best instruction set there is, capped by `REXLA_SIMD` (`avx2` or `baseline`).
#[inline]
pub fn instruction_set() -> InstructionSet {
    static CHOSEN: LazyLock<InstructionSet> = LazyLock::new(detect);
    *CHOSEN
}

#[cfg(target_arch = "x86_64")]
fn detect() -> InstructionSet {
    let (level, cap) = (Level::new(), std::env::var("REXLA_SIMD").unwrap_or_default());
    let avx512 = level.as_avx512().filter(|_| cap != "avx2" && cap != "baseline");
    let avx2 = level.as_avx2().filter(|_| cap != "baseline");
    let baseline = InstructionSet::Baseline(level.as_sse2().expect("x86-64 includes SSE2"));
    avx512.map(InstructionSet::Avx512).or(avx2.map(InstructionSet::Avx2)).unwrap_or(baseline)
}

#[cfg(not(target_arch = "x86_64"))]
fn detect() -> InstructionSet {
    InstructionSet::Baseline(Level::new())
}

/// Whether there is as much of AVX-512 as Skylake has, and `REXLA_SIMD` allows it. Machine code needs
/// no more, where [`InstructionSet`] asks for Ice Lake's.
pub fn has_basic_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return instruction_set().name() != "baseline"
        && !std::env::var("REXLA_SIMD").is_ok_and(|cap| cap == "avx2")
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl InstructionSet {
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(_) => "avx2",
            InstructionSet::Baseline(_) => "baseline",
        }
    }
}

/// Evaluates `$body`, compiled for the chosen instruction set, with `$simd` as its token.
/// Only code that is inlined into the body gains from it.
#[macro_export]
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {
        match $crate::instruction_set() {
            #[cfg(target_arch = "x86_64")]
            $crate::InstructionSet::Avx512(token) => {
                $crate::with_simd!(@on token, $simd => $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::InstructionSet::Avx2(token) => {
                $crate::with_simd!(@on token, $simd => $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::InstructionSet::Baseline(token) => {
                $crate::with_simd!(@on token, $simd => $body)
            }
            #[cfg(not(target_arch = "x86_64"))]
            $crate::InstructionSet::Baseline(level) => {
                fearless_simd::dispatch!(level, $simd => $body)
            }
        }
    };
    (@on $token:ident, $simd:pat => $body:expr) => {{
        let $simd = $token;
        fearless_simd::Simd::vectorize($token, #[inline(always)] || $body)
    }};
}
