//! Why a run could not start or finish.

use rexla_tensor::{ArrayShape, OutOfMemory};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RunError {
    #[error("expected {expected} arguments, got {got}")]
    ArgumentCount { expected: usize, got: usize },
    #[error("expected argument {index} to be {shape}, which is {} bytes, got {got} bytes", shape.packed_bytes())]
    ArgumentSize { index: usize, shape: ArrayShape, got: usize },
    #[error("the run is not waiting for an answer")]
    NotCalling,
    #[error("{source} for {what}")]
    OutOfMemory { what: &'static str, source: OutOfMemory },
}

impl RunError {
    pub(crate) fn allocating(what: &'static str) -> impl Fn(OutOfMemory) -> Self {
        move |source| Self::OutOfMemory { what, source }
    }
}
