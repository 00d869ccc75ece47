//! The innermost loops, by type and instruction set, behind functions that check their bounds.
#![allow(unsafe_code)]

mod calls;
mod compiled;
mod dots;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod register;
mod table;
mod tiles;
mod upcoming;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
use neon as host;
#[cfg(target_arch = "x86_64")]
use x86 as host;

pub use calls::{Accumulators, Batch, Panels, Rows};
pub use host::{QUADS_DIFFER_IN_SIGN, microkernel};
#[cfg(target_arch = "aarch64")]
pub use neon::sdot;
pub(crate) use register::each;
pub use table::{Cells, Microkernel};
pub use tiles::{MOST_ROWS, MOST_STREAMED_ROWS, UNROLLED};
pub use upcoming::Upcoming;

#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
mod host {
    use super::{Cells, Microkernel, portable};

    pub const QUADS_DIFFER_IN_SIGN: bool = false;

    pub fn microkernel(cells: Cells) -> Option<Microkernel> {
        match cells {
            Cells::F32 => Some(Microkernel::of::<portable::F32>()),
            Cells::F64 => Some(Microkernel::of::<portable::F64>()),
            Cells::S32 => Some(Microkernel::of::<portable::S32>()),
            Cells::S64 => Some(Microkernel::of::<portable::S64>()),
            Cells::Widened(_) | Cells::Pairs | Cells::Bf16Pairs | Cells::Quads { .. } => None,
        }
    }
}
