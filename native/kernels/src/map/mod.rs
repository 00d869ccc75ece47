//! One kernel for each elementwise op and native type.

mod complex;
mod convert;
mod float;
mod integer;
mod loops;

use crate::match_type;
use crate::number::{Ordered, match_width};
use crate::parallel::Work;
use loops::binary;
use rexla_hlo::{BinaryOp, Op};
use rexla_tensor::DType;

/// Fills `out` from operands of as many elements. Operands that the op lacks are ignored.
pub type MapFn = fn(operands: &[&[u8]; 3], out: &mut [u8]);

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub run: MapFn,
    /// For each element.
    pub work: Work,
}

/// What one element costs in a vectorised elementary function, and in a scalar one.
const VECTOR_MATH: Work = 10;
const SCALAR_MATH: Work = 500;

impl Kernel {
    /// The kernel of an elementwise op whose last operand is of `dtype`.
    pub fn new(op: &Op, dtype: DType) -> Option<Self> {
        match *op {
            Op::Unary(op) => match_type!(dtype,
                T in integers => integer::unary_kernel::<T>(op, dtype == DType::Pred),
                T in floats => float::unary_kernel::<T>(op),
                T in [C64: f32, C128: f64] => complex::unary_kernel::<T>(op),
                _ => None),
            Op::Binary(op) => match_type!(dtype,
                T in integers => integer::binary_kernel::<T>(op).or(ordering::<T>(op)),
                T in floats => float::binary_kernel::<T>(op).or(ordering::<T>(op)),
                T in [C64: f32, C128: f64] => complex::binary_kernel::<T>(op),
                _ => None),
            Op::Select => Some(match_width!(dtype.width(), T => Self::cheap(loops::select::<T>))),
            Op::Convert(to) => convert::kernel(dtype, to),
            Op::Bitcast(_) => Some(Self::COPY),
            _ => None,
        }
    }

    pub const COPY: Self = Self::cheap(|[from, ..], out| out.copy_from_slice(from));

    const fn cheap(run: MapFn) -> Self {
        Self { run, work: 1 }
    }

    fn costing(self, work: Work) -> Self {
        Self { work, ..self }
    }
}

fn ordering<T: Ordered>(op: BinaryOp) -> Option<Kernel> {
    Some(match op {
        BinaryOp::Max => binary!(|a: T, b| a.greater_of(b)),
        BinaryOp::Min => binary!(|a: T, b| a.lesser_of(b)),
        BinaryOp::Equal => binary!(|a: T, b| u8::from(a == b)),
        BinaryOp::NotEqual => binary!(|a: T, b| u8::from(a != b)),
        BinaryOp::Less => binary!(|a: T, b| u8::from(a < b)),
        BinaryOp::LessEqual => binary!(|a: T, b| u8::from(a <= b)),
        BinaryOp::Greater => binary!(|a: T, b| u8::from(a > b)),
        BinaryOp::GreaterEqual => binary!(|a: T, b| u8::from(a >= b)),
        _ => return None,
    })
}
