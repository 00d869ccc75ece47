//! What every other crate says about data: element types, shapes, strided layouts and the
//! memory behind them.
//!
//! Inside the engine every element takes a whole number of bytes. Sub-byte integers are stored
//! sign- or zero-extended in one byte, and are [packed](packing) only at the boundary.

mod buffer;
mod destination;
mod dtype;
pub mod huge_pages;
mod layout;
mod literal;
pub mod memory;
pub mod minifloat;
pub mod packing;
mod scalar;
mod shape;

pub use buffer::{Buffer, trim_heap};
pub use destination::Destination;
pub use dtype::{Class, DType};
pub use layout::Layout;
pub use literal::Literal;
pub use memory::OutOfMemory;
pub use scalar::Scalar;
pub use shape::{ArrayShape, Dims, Shape};
