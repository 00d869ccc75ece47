//! How a nest's loops run: which axis fills the lanes, which are unrolled, where they are cut, and
//! which are shared among threads. The loops keep the nest's order.

mod choice;
mod cost;
mod jam;
mod passes;
mod segments;
mod tiles;

pub use choice::Schedule;
