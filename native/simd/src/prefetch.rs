//! Hints to the caches.

pub const CACHE_LINE: usize = 64;

macro_rules! prefetcher {
    ($(#[$doc:meta])* $name:ident, $x86:ident, $arm:literal) => {
        $(#[$doc])*
        #[inline(always)]
        #[allow(unsafe_code, unused_variables)]
        pub fn $name<T>(address: *const T) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: x86-64 includes SSE, and a prefetch never faults.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::$x86 }>(address.cast())
            };
            #[cfg(target_arch = "aarch64")]
            // SAFETY: a prefetch never faults, and changes nothing.
            unsafe {
                std::arch::asm!(
                    concat!("prfm ", $arm, ", [{}]"),
                    in(reg) address.addr(),
                    options(nomem, nostack, preserves_flags),
                )
            };
        }
    };
}

prefetcher! {
    /// Asks for the cache line at `address`, which need not be valid.
    prefetch, _MM_HINT_T0, "pldl1keep"
}

prefetcher! {
    /// The same, but only as far as the second level. More of these can be under way, so it is the one for
    /// what streams from memory.
    prefetch_far, _MM_HINT_T1, "pldl2keep"
}

/// All of it, but nothing that it points to.
#[inline]
pub fn prefetch_value<T: ?Sized>(value: &T) {
    let first = std::ptr::from_ref(value).cast::<u8>();
    let skew = first.addr() % CACHE_LINE;
    for at in (0..skew + size_of_val(value)).step_by(CACHE_LINE) {
        prefetch_far(first.wrapping_sub(skew).wrapping_add(at))
    }
}
