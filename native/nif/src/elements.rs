//! Single elements: from Elixir's numbers to bytes, and from bytes to text.

use crate::error::{Failure, guarded};
use crate::terms::{decode_small, invalid};
use rexla_tensor::{ArrayShape, DType, Literal, Scalar, packing};
use rustler::{Binary, Env, NewBinary, NifResult, Term};

rustler::atoms! { nan, infinity, neg_infinity }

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
