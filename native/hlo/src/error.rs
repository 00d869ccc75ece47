//! Why a graph could not be built.

use crate::Location;
use rexla_tensor::{OutOfMemory, Shape};
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{op}({}){}: {reason}", list(.operands), place(.location))]
    Instruction {
        op: String,
        operands: Vec<Shape>,
        location: Option<Arc<Location>>,
        reason: String,
    },
    #[error("computation {name:?}: {reason}")]
    Computation { name: String, reason: String },
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

fn list(shapes: &[Shape]) -> String {
    shapes.iter().map(Shape::to_string).collect::<Vec<_>>().join(", ")
}

fn place(location: &Option<Arc<Location>>) -> String {
    location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default()
}
