//! Converts between terms and the engine's plain data.

use crate::error::{Failure, Result};
use crate::weight::Allowance;
use rexla_hlo::limits;
use rexla_tensor::Shape;
use rustler::{Atom, Binary, Encoder, Env, Term};
use serde::de::DeserializeOwned;

rustler::atoms! { array, tuple, token }

/// Looks at a term only as far as `allowance` goes.
pub fn bounded<'a>(term: Term<'a>, mut allowance: Allowance, what: &str) -> Result<Term<'a>> {
    let excess = || Failure::Argument(format!("invalid {what}: it is too large or nests too deep"));
    allowance.spend_on_term(term).map(|()| term).ok_or_else(excess)
}

/// For a normal scheduler.
pub fn decode_small<T: DeserializeOwned>(term: Term, what: &str) -> Result<T> {
    deserialize(bounded(term, Allowance::brief(), what)?, what)
}

pub fn decode<T: DeserializeOwned>(term: Term, what: &str) -> Result<T> {
    deserialize(bounded(term, Allowance::ample(), what)?, what)
}

/// The term must be [`bounded`].
pub fn deserialize<T: DeserializeOwned>(term: Term, what: &str) -> Result<T> {
    rustler::serde::from_term(term).map_err(|_| invalid(term, what))
}

pub fn invalid(term: Term, what: &str) -> Failure {
    let is_short = Allowance::brief().spend_on_term(term).is_some();
    Failure::Argument(if is_short {
        format!("invalid {what}: {term:?}")
    } else {
        format!("invalid {what}")
    })
}

pub fn text(binary: Binary) -> Result<String> {
    let bytes = Some(binary.as_slice()).filter(|bytes| bytes.len() <= limits::NAME);
    let text = bytes.and_then(|bytes| str::from_utf8(bytes).ok()).map(String::from);
    let expected = || format!("expected a name of at most {} bytes of UTF-8", limits::NAME);
    text.ok_or_else(|| Failure::Argument(expected()))
}

/// `{:array, {type, dims}}`, `{:tuple, shapes}` or `:token`, as they are decoded.
pub fn encode_shape<'a>(env: Env<'a>, shape: &Shape) -> Term<'a> {
    match shape {
        Shape::Array(shape) => {
            let dtype = Atom::from_str(env, shape.dtype.name()).expect("a short name");
            (array(), (dtype, &shape.dims[..])).encode(env)
        }
        Shape::Tuple(elements) => {
            let elements: Vec<_> = elements.iter().map(|shape| encode_shape(env, shape)).collect();
            (tuple(), elements).encode(env)
        }
        Shape::Token => token().encode(env),
    }
}
