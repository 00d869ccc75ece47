//! Conversions between element types. Pairs without a kernel go by way of another type.

use super::Kernel;
use super::loops::unary;
use crate::match_type;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{f16, slice::HalfFloatSliceExt};
use num_complex::{Complex, Complex32, Complex64};
use num_traits::{AsPrimitive, Zero};
use rexla_tensor::{DType, minifloat::Format};

/// Sub-byte integers count as their native type when read, and can only be made from it.
/// Narrow floats can be made from f32 and f64, and give f32. Complex numbers convert to each
/// other, to predicates, and to and from the type of their parts.
pub fn kernel(from: DType, to: DType) -> Option<Kernel> {
    use DType::*;
    Some(match (if from.is_sub_byte() { from.native() } else { from }, to) {
        (from, to) if from == to => Kernel::COPY,
        (S8, S2) => unary!(|x: i8| x << 6 >> 6),
        (S8, S4) => unary!(|x: i8| x << 4 >> 4),
        (U8, U2) => unary!(|x: u8| x & 0x3),
        (U8, U4) => unary!(|x: u8| x & 0xf),

        (F16, F32) => Kernel::cheap(|[x, ..], out| {
            cast_slice::<_, f16>(x).convert_to_f32_slice(cast_slice_mut(out))
        }),
        (F32, F16) => Kernel::cheap(|[x, ..], out| {
            cast_slice_mut::<_, f16>(out).convert_from_f32_slice(cast_slice(x))
        }),
        (BF16, F32) => unary!(|bits: u16| u32::from(bits) << 16),
        (F32, BF16) => unary!(|x: f32| half::bf16::from_f32(x)),
        (F8E5M2, F32) => unary!(scalar |bits: u8| Format::F8E5M2.decode(bits.into()) as f32),
        (F8E4M3FN, F32) => unary!(scalar |bits: u8| Format::F8E4M3FN.decode(bits.into()) as f32),
        (F32, F8E5M2 | F8E4M3FN) => to_minifloat::<f32>(to),
        (F64, F8E5M2 | F8E4M3FN | F16 | BF16) => to_minifloat::<f64>(to),

        (F32, C64) => unary!(|x: f32| Complex::from(x)),
        (F64, C128) => unary!(|x: f64| Complex::from(x)),
        (C64, F32) => unary!(|z: Complex32| z.re),
        (C128, F64) => unary!(|z: Complex64| z.re),
        (C64, C128) => unary!(|x: f32| f64::from(x)),
        (C128, C64) => unary!(|x: f64| x as f32),

        (from, Pred) => match_type!(from,
            T in reals => is_nonzero::<T>(),
            T in complex => is_nonzero::<T>(),
            _ => return None),
        (from, to) => match_type!(from,
            T in reals => match_type!(to, U in reals => cast::<T, U>(), _ => return None),
            _ => return None),
    })
}

fn is_nonzero<T: Pod + Zero>() -> Kernel {
    unary!(|x: T| u8::from(!x.is_zero()))
}

/// Rust's `as` wraps integers and saturates floats, as the numeric rules ask.
fn cast<T: Pod + AsPrimitive<U>, U: Pod>() -> Kernel {
    unary!(|x: T| x.as_())
}

fn to_minifloat<T: Pod + Into<f64>>(to: DType) -> Kernel {
    match to {
        DType::F8E5M2 => unary!(scalar |x: T| Format::F8E5M2.encode(x.into()) as u8),
        DType::F8E4M3FN => unary!(scalar |x: T| Format::F8E4M3FN.encode(x.into()) as u8),
        DType::F16 => unary!(scalar |x: T| Format::F16.encode(x.into())),
        _ => unary!(scalar |x: T| Format::BF16.encode(x.into())),
    }
}
