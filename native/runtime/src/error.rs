//! Why a run could not start or finish.

use rexla_hlo::{Assertion, Location};
use rexla_tensor::{ArrayShape, OutOfMemory};
use std::{fmt, sync::Arc};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RunError {
    #[error("expected {expected} arguments, got {got}")]
    ArgumentCount { expected: usize, got: usize },
    #[error("expected argument {index} to be {shape}, which is {} bytes, got {got} bytes", shape.packed_bytes())]
    ArgumentSize { index: usize, shape: ArrayShape, got: usize },
    #[error("the run is not waiting for an answer")]
    NotCalling,
    #[error("{source} for {what}")]
    OutOfMemory { what: String, source: OutOfMemory },
    #[error("{0}")]
    Check(Box<FailedCheck>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedCheck {
    pub assertion: Assertion,
    pub location: Option<Arc<Location>>,
    pub got: Option<i64>,
}

impl fmt::Display for FailedCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.assertion.op)?;
        self.location.iter().try_for_each(|location| write!(f, " at {location}"))?;
        write!(f, " {}", self.assertion.reason)?;
        self.got.iter().try_for_each(|got| write!(f, ", got {got}"))
    }
}

impl RunError {
    pub(crate) fn allocating(what: &'static str) -> impl Fn(OutOfMemory) -> Self {
        move |source| Self::OutOfMemory { what: what.into(), source }
    }
}
