//! 64-bit Arm with NEON. The reference is the Arm Architecture Reference Manual, chapters C4 and C7.

mod encoding;
mod selection;

pub use selection::Neon;
