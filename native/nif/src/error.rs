//! Turns errors and panics into Elixir exceptions.

use rustler::{NifException, NifResult};
use std::panic::{self, AssertUnwindSafe};

/// EXLA raises this for native failures too, so code that rescues it keeps working.
#[derive(NifException)]
#[module = "RuntimeError"]
struct RuntimeError {
    message: String,
}

#[derive(NifException)]
#[module = "ArgumentError"]
struct ArgumentError {
    message: String,
}

#[derive(Clone)]
pub enum Failure {
    /// A term of the wrong form.
    Argument(String),
    Runtime(String),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure::Runtime(error.to_string())
    }
}

/// Runs the body of a NIF.
pub fn guarded<T>(body: impl FnOnce() -> Result<T>) -> NifResult<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Failure::Runtime(format!("Rexla's engine panicked, which is a bug: {text}")))
    });
    outcome.map_err(|failure| {
        rustler::Error::RaiseTerm(match failure {
            Failure::Argument(message) => Box::new(ArgumentError { message }),
            Failure::Runtime(message) => Box::new(RuntimeError { message }),
        })
    })
}
