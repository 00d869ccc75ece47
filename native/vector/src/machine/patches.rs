//! What machine code calls for the lanes that a patch replaces.
#![allow(unsafe_code)]

use crate::program::Type;
use crate::{ScalarFunction, Width};

/// Each offset is that of a value's lanes in the frame.
#[derive(Debug)]
pub struct Patch {
    pub function: ScalarFunction,
    pub kind: Type,
    pub mask: usize,
    pub result: usize,
    pub operands: Vec<(usize, Width)>,
}

/// Machine code keeps to one calling convention on each processor, whatever the system's is.
macro_rules! with_convention {
    ($convention:literal) => {
        pub type Entry = unsafe extern $convention fn(frame: *mut u8);

        /// # Safety
        /// The frame is that of the code which the patch was made for.
        unsafe extern $convention fn entry(frame: *mut u8, patch: &Patch) {
            // SAFETY: passed on from the caller.
            unsafe { patch.run(frame) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
with_convention!("sysv64");
#[cfg(not(target_arch = "x86_64"))]
with_convention!("C");

/// That of a function from a frame and a patch.
pub fn patcher_address() -> u64 {
    entry as *const () as u64
}

impl Patch {
    /// # Safety
    /// The frame has all the lanes at each of the offsets.
    unsafe fn run(&self, frame: *mut u8) {
        let Type { width, lanes } = self.kind;
        for lane in 0..lanes {
            let at =
                |offset: usize, width: Width| frame.wrapping_add(offset + lane * width.bytes());
            // SAFETY: passed on from the caller.
            let read = |offset: usize, width: Width| unsafe {
                match width {
                    Width::Bits32 => at(offset, width).cast::<u32>().read_unaligned().into(),
                    Width::Bits64 => at(offset, width).cast::<u64>().read_unaligned(),
                }
            };
            if read(self.mask, width) != 0 {
                let [a, b, c, d] = [0, 1, 2, 3].map(|number| {
                    self.operands.get(number).map_or(0, |&(offset, width)| read(offset, width))
                });
                let (bits, result) = ((self.function)(a, b, c, d), at(self.result, width));
                // SAFETY: passed on from the caller.
                unsafe {
                    match width {
                        Width::Bits32 => result.cast::<u32>().write_unaligned(bits as u32),
                        Width::Bits64 => result.cast::<u64>().write_unaligned(bits),
                    }
                }
            }
        }
    }
}
