//! Stores that go past the caches. A plain store first reads its line from memory, so for an
//! output too large to stay cached these are up to twice as fast. Only x86-64 has them here.
#![allow(unsafe_code)]

use crate::simd::CACHE_LINE;
use crate::with_simd;
use fearless_simd::{Simd, SimdBase};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

pub fn is_worthwhile(output_bytes: usize) -> bool {
    cfg!(target_arch = "x86_64") && output_bytes >= 8 << 20
}

/// # Safety
/// `to` must be writable and aligned for a vector, and the thread must [`fence`] before anything
/// else touches that memory.
#[inline(always)]
unsafe fn store<S: Simd, V: SimdBase<S>>(to: *mut V, vector: V) {
    // SAFETY: passed on from the caller. A vector of each size proves its instruction set.
    unsafe {
        match size_of::<V>() {
            #[cfg(target_arch = "x86_64")]
            64 => _mm512_stream_si512(to.cast(), transmute_copy(&vector)),
            #[cfg(target_arch = "x86_64")]
            32 => _mm256_stream_si256(to.cast(), transmute_copy(&vector)),
            #[cfg(target_arch = "x86_64")]
            16 => _mm_stream_si128(to.cast(), transmute_copy(&vector)),
            _ => to.write(vector),
        }
    }
}

fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 includes SSE.
    unsafe {
        _mm_sfence()
    };
}

/// Streams to slices, and keeps them borrowed until it has fenced.
#[derive(Default)]
pub struct Streams<'a> {
    needs_fence: bool,
    written: PhantomData<&'a mut [u8]>,
}

impl<'a> Streams<'a> {
    #[inline]
    pub fn write(&mut self, data: &[u8], out: &'a mut [MaybeUninit<u8>]) {
        assert_eq!(data.len(), out.len());
        if data.len() < 4 * CACHE_LINE {
            out.write_copy_of_slice(data);
            return;
        }
        let start = out.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        let end = start + (data.len() - start) / CACHE_LINE * CACHE_LINE;
        if end - start < data.len() {
            out[..start].write_copy_of_slice(&data[..start]);
            out[end..].write_copy_of_slice(&data[end..]);
        }
        self.needs_fence = true;
        // SAFETY: the lines are aligned, nothing can reach them until `self` is dropped, and that fences.
        with_simd!(simd => unsafe { stream_lines(simd, &data[start..end], &mut out[start..end]) })
    }
}

impl Drop for Streams<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.needs_fence {
            fence();
        }
    }
}

/// Writes parts of an output, each once and in order. It streams if the whole is large.
pub struct Writer<'a> {
    rest: &'a mut [u8],
    streams: Option<Streams<'a>>,
}

impl<'a> Writer<'a> {
    /// `part` is this thread's, of an output of `whole_bytes`.
    #[inline]
    pub fn new(part: &'a mut [u8], whole_bytes: usize) -> Self {
        Self { rest: part, streams: is_worthwhile(whole_bytes).then(Streams::default) }
    }

    /// The next bytes, to fill in some other way.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> &'a mut [u8] {
        self.rest.split_off_mut(..bytes).expect("there is room")
    }

    #[inline]
    pub fn write(&mut self, data: &[u8]) {
        let out = self.take(data.len());
        match &mut self.streams {
            Some(streams) => {
                // SAFETY: the layouts are equal, and only copies of bytes are written.
                streams.write(data, unsafe { &mut *(std::ptr::from_mut(out) as *mut _) })
            }
            None => out.copy_from_slice(data),
        }
    }
}

/// # Safety
/// `to` must be whole cache lines, and is subject to what [`store`] asks.
#[inline(always)]
unsafe fn stream_lines<S: Simd>(simd: S, from: &[u8], to: &mut [MaybeUninit<u8>]) {
    for (from, to) in from.chunks_exact(S::u8s::LEN).zip(to.chunks_exact_mut(S::u8s::LEN)) {
        // SAFETY: passed on from the caller.
        unsafe { store(to.as_mut_ptr().cast(), S::u8s::from_slice(simd, from)) };
    }
}
