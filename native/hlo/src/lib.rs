//! The graph that every front end builds and every back end reads, with StableHLO's semantics.
//!
//! A [`Computation`] can only come from a [`Builder`], which applies the shape rules to each
//! instruction, so operands always precede their users and shapes always agree.

mod attributes;
mod broadcasting;
mod builder;
mod cost;
mod elementwise;
mod error;
mod family;
mod graph;
pub mod limits;
mod op;
mod region_key;
mod rules;
mod stored;
mod text;
mod verify;

pub use attributes::*;
pub use builder::Builder;
pub use elementwise::{BinaryOp, UnaryOp};
pub use error::{Error, Result};
pub use family::Family;
pub use graph::{Computation, Id, Instruction, Location, Operands, Region};
pub use op::Op;
pub use region_key::RegionKey;
pub use rules::other_axes;
pub use stored::Piece;
pub use verify::verify;
