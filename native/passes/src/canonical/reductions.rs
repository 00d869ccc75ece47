//! Brings reductions to one run of neighbouring axes each, and their bodies to scalar ops alone.

use super::Canonicalizer;
use crate::expand;
use crate::rewrite::Rewrite;
use rexla_hlo::{BinaryOp, Id, Op, Operands, Region, Result, other_axes};
use rexla_tensor::{ArrayShape, Dims};
use smallvec::smallvec;
use std::sync::Arc;

/// A sum in lanes runs along its last axis, which takes in the ones before it up to this length.
const LONG_ROW: usize = 64;
const LARGEST_BODY: usize = 2_000;

impl Canonicalizer {
    /// One reduction for each run of neighbouring axes. The last goes first, unless it is short.
    pub(super) fn reduce(
        &mut self,
        mut x: Id,
        combiner: BinaryOp,
        axes: &[usize],
        result: &ArrayShape,
    ) -> Result<Id> {
        let dims = self.array(x).dims;
        let mut runs: Vec<Dims> = vec![smallvec![]];
        for (axis, &size) in dims.iter().enumerate() {
            let run = runs.last_mut().expect("there is always a run");
            if axes.contains(&axis) && size > 1 || size == 1 && !run.is_empty() {
                run.push(axis);
            } else if !run.is_empty() {
                runs.push(smallvec![]);
            }
        }
        runs.retain(|run| !run.is_empty());
        if runs.is_empty() {
            x = self.with_constant(
                combiner,
                x,
                combiner.identity(result.dtype).expect("a combiner"),
            )?;
        }
        let length = |run: &Dims| run.iter().map(|&axis| dims[axis]).product::<usize>();
        if let [.., before, last] = &runs[..]
            && length(last) < LONG_ROW.min(length(before))
        {
            let others = axes.iter().filter(|axis| !before.contains(axis));
            let others: Dims = others
                .map(|&axis| if axis > before[0] { axis - before.len() } else { axis })
                .collect();
            let x = self.emit(Op::Reduce { combiner, axes: before.clone() }, &[x])?;
            return self.reduce(x, combiner, &others, result);
        }
        for mut axes in runs.into_iter().rev() {
            let mut dims = self.array(x).dims;
            let is_row = dims[axes[axes.len() - 1] + 1..].iter().product::<usize>() < LONG_ROW;
            while let (true, &[.., before, last]) = (is_row, &*axes)
                && dims[last] < LONG_ROW
            {
                dims[before] *= dims.remove(last);
                axes.pop();
            }
            x = self.reshape(x, &dims)?;
            x = self.graph.add(Op::Reduce { combiner, axes }, &[x])?;
        }
        self.reshape(x, &result.dims)
    }

    pub(super) fn is_loop_nest(&self, op: &Op, operands: &[Id], body: &Region) -> bool {
        let has_axes = !matches!(op, Op::Fold(axes) if axes.is_empty());
        let is_arg_reduce = matches!(op, Op::Fold(axes) if expand::is_arg_reduce(&self.graph, operands, axes, body));
        has_axes
            && !is_arg_reduce
            && self.array(operands[0]).count() > 0
            && body.size() <= LARGEST_BODY
            && expand::is_elementwise(body)
    }

    /// A fold or a scan whose body has only elementwise ops, as a loop nest takes it.
    pub(super) fn with_body(&mut self, op: Op, operands: &[Id], body: &Region) -> Result<Id> {
        let body = Arc::new(Self::run(&expand::flattened(body)?)?);
        let (mut operands, rank) = (Operands::from_slice(operands), self.array(operands[0]).rank());
        let op = match op {
            Op::Fold(axes) => {
                let kept = other_axes(rank, &axes);
                let reduced = other_axes(rank, &kept);
                let first = reduced.first().map_or(0, |&first| first);
                let order = [&kept[..first], &reduced, &kept[first..]].concat();
                let arrays = operands.len() / 2;
                for x in &mut operands[..arrays] {
                    *x = self.transpose(*x, order.iter().copied())?;
                }
                Op::Fold((first..first + reduced.len()).collect())
            }
            scan => scan,
        };
        self.graph.add_with_regions(op, &operands, vec![body])
    }
}
