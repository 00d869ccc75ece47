//! Lowers elementwise ops on every type to the vector IR. Each op is written once, here, so its
//! bits are the same wherever it runs.
//!
//! An op's lowering is an arm in `floats`, `integers` or `complex`, written with the operators of
//! `lanes`. Narrow types compute in 32 bits, and are rounded or wrapped after each op.

mod complex;
mod conversions;
mod cost;
mod division;
mod element;
mod floats;
mod functions;
mod integers;
mod lanes;
mod memory;
mod narrow_floats;
mod narrow_integers;
mod ops;

pub use cost::{cost, has_slow_path};
pub use element::Element;
pub use floats::CHEAP_EXPONENTS;
pub use memory::{constant, load, scalar, store};
pub use ops::apply;
