//! A vector IR that knows no target: structured loops over operations on 32- and 64-bit lanes.
//!
//! A [`Builder`] makes a [`Program`], and checks all that running it relies on. A [`Routine`] runs
//! one, as machine code or on the interpreter, which give the same bits but for a NaN's payload.

mod builder;
mod interleaving;
mod interpreter;
mod liveness;
mod machine;
mod operation;
mod printer;
mod program;
mod routine;
mod semantics;
mod stored;
mod target;
mod uses;

pub use builder::Builder;
pub use operation::{Operation, Width};
pub use program::{
    Access, Bounds, Buffer, Cell, Counter, Index, Program, ScalarFunction, Value, Variable,
};
pub use routine::Routine;
pub use target::Target;
