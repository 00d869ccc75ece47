//! Cuts one loan of memory into a kernel's arrays, each of which starts a line of the cache.

use rexla_kernels::simd::CACHE_LINE;

/// For arrays of so many bytes.
#[inline]
pub fn bytes<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.iter().map(|bytes| bytes.next_multiple_of(CACHE_LINE)).sum()
}

#[inline]
pub fn split<const N: usize>(mut memory: &mut [u8], sizes: [usize; N]) -> [&mut [u8]; N] {
    sizes.map(|bytes| {
        memory.split_off_mut(..bytes.next_multiple_of(CACHE_LINE)).expect("room for each")
    })
}
