//! Converts between terms and the engine's plain data.

use crate::error::{Failure, Result, guarded};
use crate::weight::Allowance;
use rexla_hlo::limits;
use rexla_tensor::{ArrayShape, DType, Literal, Scalar, Shape, packing};
use rustler::{Atom, Binary, Encoder, Env, NewBinary, NifResult, Term};
use serde::de::DeserializeOwned;

rustler::atoms! { array, tuple, token, nan, infinity, neg_infinity }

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

fn invalid(term: Term, what: &str) -> Failure {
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

/// An integer of up to 128 bits, a float, a non-finite atom, or a pair of the last two kinds.
fn decode_scalar(term: Term) -> Option<Scalar> {
    let float = |term: Term| {
        let named =
            [(nan(), f64::NAN), (infinity(), f64::INFINITY), (neg_infinity(), f64::NEG_INFINITY)];
        term.decode()
            .ok()
            .or_else(|| named.iter().find(|(atom, _)| *atom == term).map(|pair| pair.1))
    };
    if let Ok((re, im)) = term.decode() {
        return Some(Scalar::Complex(num_complex::Complex::new(float(re)?, float(im)?)));
    }
    term.decode().map(Scalar::Int).ok().or_else(|| float(term).map(Scalar::Float))
}

/// The bytes of one element.
#[rustler::nif]
fn encode_scalar<'a>(env: Env<'a>, dtype: Term, value: Term) -> NifResult<Binary<'a>> {
    guarded(|| {
        let dtype: DType = decode_small(dtype, "type")?;
        let value = decode_scalar(value).ok_or_else(|| invalid(value, "number"))?;
        let literal = Literal::scalar(dtype, value)?;
        let mut binary = NewBinary::new(env, dtype.width());
        packing::pack(dtype, literal.bytes(), &mut binary);
        Ok(binary.into())
    })
}

/// The first `limit` elements of an array, as text.
#[rustler::nif]
fn show_elements(shape: Term, data: Binary, limit: u8) -> NifResult<Vec<String>> {
    guarded(|| {
        let ArrayShape { dtype, dims } = decode_small(shape, "array shape")?;
        let count = dims.iter().fold(1, |count, &size| size.saturating_mul(count));
        let first = ArrayShape::new(dtype, &[count.min(limit.into())]);
        let data =
            data.get(..first.packed_bytes()).ok_or(Failure::Argument("too little data".into()))?;
        let literal = Literal::new(first, |out| packing::unpack(dtype, data, out))?;
        let show = |x| Ok(Literal::scalar(dtype, x)?.to_string());
        literal.scalars().map(show).collect()
    })
}
