//! What kernels ask of the processor's vectors and caches.

use crate::number::Ordered;
use fearless_simd::{Simd, SimdFloat, SimdFloatElement};

pub use rexla_simd::instruction_set;

/// A float that fills the processor's vectors.
pub trait Lane: Ordered + SimdFloatElement + num_traits::Float {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
}

impl Lane for f32 {
    type Vector<S: Simd> = S::f32s;
}

impl Lane for f64 {
    type Vector<S: Simd> = S::f64s;
}

pub const CACHE_LINE: usize = 64;

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 includes SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Whether the instruction set has 32 vector registers rather than 16.
pub const fn has_many_registers<S: Simd>() -> bool {
    size_of::<S::f32s>() == 64 || cfg!(target_arch = "aarch64")
}
