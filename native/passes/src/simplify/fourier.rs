//! The transform of a real row is half as much work, since the rest of it is a mirror image.

use super::Simplifier;
use crate::rewrite::Rewrite;
use rexla_hlo::{Id, Op, Result, UnaryOp};
use rexla_tensor::{Class, Dims};
use smallvec::smallvec;

/// Shorter rows gain less than mirroring costs.
const SHORTEST: usize = 128;

impl Simplifier {
    pub(super) fn simplify_fft(&mut self, x: Id) -> Result<Option<Id>> {
        let (shape, Op::Convert(_)) = (self.array(x), &self.graph[x].op) else { return Ok(None) };
        let (source, last) = (self.graph[x].operands[0], shape.rank() - 1);
        let length = shape.dims[last];
        if self.array(source).dtype.class() == Class::Complex
            || length < SHORTEST
            || length % 2 == 1
        {
            return Ok(None);
        }
        let is_ready = self.array(source).dtype == shape.dtype.real();
        let rows = if is_ready { source } else { self.convert(source, shape.dtype.real())? };
        let half = self.emit(Op::RealFft { inverse: false, length }, &[rows])?;

        let (mut starts, mut limits): (Dims, _) = (smallvec![0; last + 1], shape.dims);
        (starts[last], limits[last]) = (1, length / 2);
        let inner =
            self.emit(Op::Slice { starts, limits, strides: smallvec![1; last + 1] }, &[half])?;
        let reversed = self.emit(Op::Reverse(smallvec![last]), &[inner])?;
        let mirrored = self.emit(Op::Unary(UnaryOp::Conjugate), &[reversed])?;
        self.emit(Op::Concatenate(last), &[half, mirrored]).map(Some)
    }
}
