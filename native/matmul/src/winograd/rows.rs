//! Vectors in some evenly spaced rows, with one check for all the rows.
//!
//! A check for each would be most of a transform's instructions.

use fearless_simd::{Simd, SimdBase};

/// Rows of `data`, `stride` apart.
pub struct Rows<T> {
    pub data: T,
    pub stride: usize,
}

impl<T: AsRef<[f32]>> Rows<T> {
    /// The furthest place at which so many rows have a vector each.
    #[inline(always)]
    pub fn last_place<S: Simd>(&self, count: usize) -> Option<usize> {
        let needed = (count - 1).saturating_mul(self.stride).saturating_add(S::f32s::LEN);
        self.data.as_ref().len().checked_sub(needed)
    }
}

impl Rows<&[f32]> {
    /// It takes a row, and a place in that.
    #[inline(always)]
    pub fn reader<S: Simd>(self, simd: S, count: usize) -> impl Fn(usize, usize) -> S::f32s {
        let last = self.last_place::<S>(count).expect("each row has a vector");
        #[inline(always)]
        move |row, place| {
            assert!(row < count && place <= last);
            let start = row * self.stride + place;
            // SAFETY: the last row has a vector at the last place, and this one starts no later.
            S::f32s::from_slice(simd, unsafe {
                self.data.get_unchecked(start..start + S::f32s::LEN)
            })
        }
    }
}

impl Rows<&mut [f32]> {
    #[inline(always)]
    pub fn writer<S: Simd>(self, count: usize) -> impl FnMut(usize, usize, S::f32s) {
        let last = self.last_place::<S>(count).expect("each row has a vector");
        #[inline(always)]
        move |row, place, value| {
            assert!(row < count && place <= last);
            let start = row * self.stride + place;
            // SAFETY: as for a reader.
            value.store_slice(unsafe { self.data.get_unchecked_mut(start..start + S::f32s::LEN) })
        }
    }
}
