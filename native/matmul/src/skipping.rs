//! Where a task's last attention weights are all zero, as under a causal mask, their values are skipped
//! unless one is not finite. Each thread looks only at the values that it would skip.

use crate::block::{Block, Segments};
use crate::operand::{Operand, Source};
use crate::plan::Plan;
use bytemuck::{Pod, cast_slice};
use rexla_kernels::with_simd;
use rexla_tensor::DType;

const SKIPPED_TOGETHER: usize = 128;

pub struct Skipper<'a> {
    /// Of the weights by the values.
    plan: &'a Plan,
    inputs: &'a [&'a [u8]],
    /// A matrix and a term, with whether the values from there on are known to be finite.
    seen: Option<(usize, usize, bool)>,
}

impl<'a> Skipper<'a> {
    pub fn new(plan: &'a Plan, inputs: &'a [&'a [u8]]) -> Self {
        Self { plan, inputs, seen: None }
    }

    /// How many terms to multiply, for these rows of a matrix's weights.
    pub fn terms(&mut self, matrix: usize, weights: &[u8]) -> usize {
        let all = self.plan.sizes[1];
        let used = used_terms(weights, all, self.plan.left.dtype.width());
        if used == all {
            return all;
        }
        self.seen.take_if(|&mut (own, first, _)| own != matrix || first > used);
        let look = || (matrix, used, are_finite(&self.plan.right, self.inputs, matrix, used));
        if self.seen.get_or_insert_with(look).2 { used } else { all }
    }
}

/// How many of the terms in these rows come before all that is zero, in whole steps.
fn used_terms(rows: &[u8], terms: usize, width: usize) -> usize {
    let is_zero = |start: usize, end: usize| {
        let mut stretches =
            rows.chunks(terms * width).rev().map(|row| &row[start * width..end * width]);
        stretches.all(|stretch| stretch.iter().fold(0, |all, byte| all | byte) == 0)
    };
    let mut used = terms;
    while let start @ 1.. = (used - 1) / SKIPPED_TOGETHER * SKIPPED_TOGETHER
        && is_zero(start, used)
    {
        used = start;
    }
    used
}

/// Whether a matrix's values are known to be, from the term `first` on.
fn are_finite(values: &Operand, inputs: &[&[u8]], matrix: usize, first: usize) -> bool {
    let Source::Input(position) = values.source else { return false };
    let [batch, lines, inner] = values.matrices.axes();
    let block = Block::new(
        inputs[position],
        values.dtype.width(),
        batch.offset_of(matrix) as isize,
        Segments::of(lines, 0..lines.count()),
        Segments::of(inner, first..inner.count()),
    );
    let block = if block.lines().stride() == 1 { block } else { block.transposed() };
    match values.dtype {
        DType::F32 => holds_for_all(&block, f32::is_finite),
        DType::F64 => holds_for_all(&block, f64::is_finite),
        dtype => dtype.is_integer(),
    }
}

/// Does not look unless each term's lines are side by side.
fn holds_for_all<T: Pod>(block: &Block, test: impl Fn(T) -> bool) -> bool {
    let (data, mut holds) = (cast_slice::<_, T>(block.data()), true);
    if block.lines().stride() != 1 {
        return false;
    }
    with_simd!(_ => for term in block.inner().offsets() {
        for segment in block.lines().list() {
            let values = &data[(block.origin() + term + segment.offset) as usize..][..segment.length];
            holds &= values.iter().fold(true, |all, &value| all & test(value));
        }
    });
    holds
}
