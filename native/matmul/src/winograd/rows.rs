//! A vector in each of some evenly spaced rows, with one check for all of them.
//!
//! A check for each would be most of a transform's instructions.

use fearless_simd::{Simd, SimdBase};

/// Rows of `data`, `stride` apart.
pub struct Rows<T> {
    pub data: T,
    pub stride: usize,
}

impl<T: AsRef<[f32]>> Rows<T> {
    /// Whether so many rows have a vector each.
    #[inline(always)]
    pub fn has<S: Simd>(&self, count: usize) -> bool {
        (count - 1).saturating_mul(self.stride).saturating_add(S::f32s::LEN)
            <= self.data.as_ref().len()
    }
}

impl Rows<&[f32]> {
    #[inline(always)]
    pub fn reader<S: Simd>(self, simd: S, count: usize) -> impl Fn(usize) -> S::f32s {
        assert!(self.has::<S>(count));
        #[inline(always)]
        move |row| {
            assert!(row < count);
            let start = row * self.stride;
            // SAFETY: the last row has a vector, and this one starts no later.
            S::f32s::from_slice(simd, unsafe {
                self.data.get_unchecked(start..start + S::f32s::LEN)
            })
        }
    }
}

impl Rows<&mut [f32]> {
    #[inline(always)]
    pub fn writer<S: Simd>(self, count: usize) -> impl FnMut(usize, S::f32s) {
        assert!(self.has::<S>(count));
        #[inline(always)]
        move |row, value| {
            assert!(row < count);
            let start = row * self.stride;
            // SAFETY: as for a reader.
            value.store_slice(unsafe { self.data.get_unchecked_mut(start..start + S::f32s::LEN) })
        }
    }
}
