//! Tile programs: a fusion as a short list of precompiled loops, run over one cache-sized tile
//! of elements after another.
//!
//! A [`Builder`] collects values, `schedule` turns them into a [`Program`] of steps and
//! registers, and a [`Machine`] runs that. Neighbouring cheap ops share a step: a `routine` of
//! machine code where that can be had, and otherwise an interpreted `chain`.
//!
//! A tile is a range of elements in row-major order. In a program with rows it holds whole
//! rows, and a value has either one element for each of the tile's or one for each row.

mod builder;
mod chain;
mod columns;
mod machine;
mod program;
mod routine;
mod schedule;
mod steps;

pub use builder::{Builder, Level, Value};
pub use columns::ColumnReduction;
pub use machine::{Binding, Machine};
pub use program::Program;
