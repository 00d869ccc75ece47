//! Random numbers: each element is a hash of one fresh seed and its own position, so they fuse
//! like any other elementwise ops.

use rexla_compose::Value;
use rexla_hlo::{Distribution, Op};
use rexla_tensor::{Class, DType};
use std::f64::consts::TAU;

pub fn expand<'a>(operands: &[Value<'a>], distribution: Distribution, dims: &[usize]) -> Value<'a> {
    let (a, b, dtype) = (operands[0], operands[1], operands[0].dtype());
    let bits = || split_mix(a.draft.add(Op::Entropy, &[]), dims);
    let wide = |x: Value<'a>| x.convert(dtype.native());
    let fraction = |digits: u32| {
        wide((bits() >> (64 - digits as usize)).convert(DType::S64)) * 0.5f64.powi(digits as i32)
    };
    match (distribution, dtype.class()) {
        (Distribution::Normal, _) => {
            // Box and Muller's method.
            let digits = dtype.native().precision();
            let radius = ((1.0 - fraction(digits)).log() * -2.0).sqrt();
            (wide(a) + wide(b) * (radius * (fraction(digits) * TAU).cos())).convert(dtype)
        }
        (_, Class::Float) => {
            // Halves, so that the widest range does not overflow. Rounding may reach the limit.
            let half = (wide(b) * 0.5 - wide(a) * 0.5) * fraction(dtype.precision());
            let value = (wide(a) + half + half).convert(dtype);
            value.less(b).select(value, a)
        }
        _ => {
            let [low, high] = [a, b].map(|x| x.convert(DType::U64));
            a.less(b).select((low + bits() % (high - low)).convert(dtype), a)
        }
    }
}

/// Steele, Lea and Flood's SplitMix64.
fn split_mix<'a>(seed: Value<'a>, dims: &[usize]) -> Value<'a> {
    let z = seed + seed.draft.numbering(dims).convert(DType::U64) * 0x9e37_79b9_7f4a_7c15u64;
    let z = (z ^ (z >> 30)) * 0xbf58_476d_1ce4_e5b9u64;
    let z = (z ^ (z >> 27)) * 0x94d0_49bb_1331_11ebu64;
    z ^ (z >> 31)
}
