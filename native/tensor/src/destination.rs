//! Where a kernel writes an array. Zeroing fresh memory first would cost a streaming kernel a third
//! of its time, so a destination may start uninitialised, and knows whether it still is.
#![allow(unsafe_code)]

use crate::huge_pages::HUGE_PAGE;
use rexla_scheduler::parallel;
use std::mem::MaybeUninit;

pub struct Destination<'a> {
    memory: &'a mut [MaybeUninit<u8>],
    /// The owner's flag, unless that was set from the start.
    is_written: Option<&'a mut bool>,
}

impl<'a> From<&'a mut [u8]> for Destination<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the layouts are equal, and no safe method makes a byte uninitialised.
        let memory = unsafe { &mut *(std::ptr::from_mut(bytes) as *mut [MaybeUninit<u8>]) };
        Self { memory, is_written: None }
    }
}

impl<'a> Destination<'a> {
    /// Sets `is_written` once all of `memory` is initialised.
    ///
    /// # Safety
    /// If `is_written` is set already, all of `memory` must be initialised.
    #[inline]
    pub unsafe fn new(memory: &'a mut [MaybeUninit<u8>], is_written: &'a mut bool) -> Self {
        Self { memory, is_written: (!*is_written).then_some(is_written) }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.memory.len()
    }

    /// Zeros, if nothing has been written yet.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.reborrow().into_bytes()
    }

    #[inline]
    pub fn into_bytes(self) -> &'a mut [u8] {
        if let Some(is_written) = self.is_written.filter(|is_written| !**is_written) {
            parallel::for_each(self.memory.len(), self.memory.chunks_mut(parallel::TASK), |part| {
                part.fill(MaybeUninit::new(0))
            });
            *is_written = true;
        }
        // SAFETY: it was initialised before, or has just been.
        unsafe { self.memory.assume_init_mut() }
    }

    /// Has threads each fault in some of its huge pages, if nothing has been written yet. It is for a kernel
    /// whose tasks all write to every page, and would wait for the same fault.
    #[inline]
    pub fn touch_huge_pages(&mut self) {
        if self.size() >= 4 * HUGE_PAGE && matches!(self.is_written, Some(false)) {
            let pages = self.memory.chunks_mut(HUGE_PAGE);
            parallel::for_each(pages.len() * HUGE_PAGE, pages, |page| _ = page[0].write(0));
        }
    }

    #[inline]
    pub fn reborrow(&mut self) -> Destination<'_> {
        Destination { memory: self.memory, is_written: self.is_written.as_deref_mut() }
    }

    /// # Safety
    /// Only initialised bytes may be written to it.
    #[inline]
    pub unsafe fn memory(&mut self) -> &mut [MaybeUninit<u8>] {
        self.memory
    }

    /// # Safety
    /// Every byte must have been written.
    #[inline]
    pub unsafe fn assume_written(&mut self) {
        if let Some(is_written) = self.is_written.take() {
            *is_written = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unwritten_memory_is_zeroed() {
        let (mut memory, mut is_written) = ([MaybeUninit::new(9); 3], false);
        // SAFETY: the flag is not set.
        let mut destination = unsafe { Destination::new(&mut memory, &mut is_written) };
        destination.bytes()[1] = 5;
        assert_eq!(destination.bytes(), [0, 5, 0]);
        assert!(is_written);
        assert_eq!(Destination::from(&mut [7, 8][..]).bytes(), [7, 8]);
    }

    #[test]
    fn faulting_in_spares_what_is_written() {
        for was_written in [false, true] {
            let (mut memory, mut is_written) =
                (vec![MaybeUninit::new(9); 4 * HUGE_PAGE], was_written);
            // SAFETY: all of it is initialised.
            unsafe { Destination::new(&mut memory, &mut is_written) }.touch_huge_pages();
            // SAFETY: it still is.
            let last_page = unsafe { memory[3 * HUGE_PAGE].assume_init() };
            assert_eq!((last_page, is_written), (if was_written { 9 } else { 0 }, was_written));
        }
    }
}
