//! Moves the axes that an op works on to their standard places.

use super::{Canonicalizer, position_type};
use crate::rewrite::{Rewrite, inverse};
use rexla_hlo::{ArgReduce, BinaryOp, GatherAxes, Id, Op, Result, ScatterAxes, Sort, other_axes};
use rexla_tensor::{ArrayShape, Dims};
use smallvec::smallvec;

impl Canonicalizer {
    pub(super) fn on_standard_axes(
        &mut self,
        op: Op,
        operands: &[Id],
        result: &ArrayShape,
    ) -> Result<Id> {
        if let Some(id) = self.in_blocks(&op, operands)? {
            return Ok(id);
        }
        match op {
            Op::Iota { axis, .. } => {
                let shape =
                    ArrayShape::new(position_type(result.dims[axis]), &result.dims[axis..=axis]);
                let positions = self.graph.add(Op::Iota { shape, axis: 0 }, &[])?;
                let vector = self.convert(positions, result.dtype)?;
                self.emit(
                    Op::Broadcast { dims: result.dims.clone(), axes: smallvec![axis] },
                    &[vector],
                )
            }
            Op::Dot(axes) => self.dot(operands[0], operands[1], &axes, result),
            Op::Reduce { combiner: BinaryOp::Add, ref axes }
                if let Some(matmul) = self.as_scaled_sum(operands[0], axes)? =>
            {
                Ok(matmul)
            }
            Op::Reduce { combiner, axes } => {
                match self.reduce_windows(operands[0], combiner, &axes)? {
                    Some(reduced) => Ok(reduced),
                    None => self.reduce(operands[0], combiner, &axes, result),
                }
            }
            Op::ArgReduce(arg) => {
                let index_type = position_type(self.array(operands[0]).dims[arg.axis]);
                let positions =
                    self.graph.add(Op::ArgReduce(ArgReduce { index_type, ..arg }), operands)?;
                self.convert(positions, result.dtype)
            }
            Op::Sort(sort) => {
                let (rows, order) = self.move_last(operands[0], sort.axis)?;
                let sorted =
                    self.graph.add(Op::Sort(Sort { axis: result.rank() - 1, ..sort }), &[rows])?;
                self.transpose(sorted, inverse(&order))
            }
            Op::Convolution(spec) => self.convolution(operands[0], operands[1], &spec, result),
            Op::Gather(axes) => self.gather(operands[0], operands[1], *axes, result),
            Op::Scatter { axes, combiner } => self.scatter(operands, *axes, combiner),
            _ => self.graph.add(op, operands),
        }
    }

    fn move_last(&mut self, x: Id, axis: usize) -> Result<(Id, Dims)> {
        let mut order = other_axes(self.array(x).rank(), &[axis]);
        order.push(axis);
        Ok((self.transpose(x, order.clone())?, order))
    }

    /// Keeps the `leading` axes, then merges each of the `groups` into one.
    pub(super) fn regroup(
        &mut self,
        x: Id,
        leading: &[usize],
        groups: [&[usize]; 2],
    ) -> Result<Id> {
        let dims = self.array(x).dims;
        let sizes = |axes: &[usize]| axes.iter().map(|&axis| dims[axis]).collect::<Dims>();
        let mut merged = sizes(leading);
        merged.extend(groups.map(|group| sizes(group).iter().product()));
        let ordered = self.transpose(x, [leading, groups[0], groups[1]].concat())?;
        self.reshape(ordered, &merged)
    }

    fn index_vectors(&mut self, indices: Id, vector_axis: usize) -> Result<Id> {
        let rank = self.array(indices).rank();
        let vector: &[usize] = if vector_axis < rank { &[vector_axis] } else { &[] };
        self.regroup(indices, &[], [&other_axes(rank, vector), vector])
    }

    fn gather(&mut self, x: Id, indices: Id, axes: GatherAxes, result: &ArrayShape) -> Result<Id> {
        let indices = self.index_vectors(indices, axes.index_vector_dim)?;
        let mut order = other_axes(result.rank(), &axes.offset_dims);
        order.extend_from_slice(&axes.offset_dims);
        let standard = GatherAxes {
            index_vector_dim: 1,
            offset_dims: (1..=axes.slice_sizes.len()).collect(),
            collapsed_slice_dims: smallvec![],
            ..axes
        };
        let windows = self.graph.add(Op::Gather(Box::new(standard)), &[x, indices])?;
        let batch_first: Dims = order.iter().map(|&axis| result.dims[axis]).collect();
        let windows = self.reshape(windows, &batch_first)?;
        self.transpose(windows, inverse(&order))
    }

    fn scatter(
        &mut self,
        operands: &[Id],
        axes: ScatterAxes,
        combiner: Option<BinaryOp>,
    ) -> Result<Id> {
        let indices = self.index_vectors(operands[1], axes.index_vector_dim)?;
        let (rank, updates) = (self.array(operands[0]).rank(), self.array(operands[2]));
        let mut dims: Dims = smallvec![1; rank + 1];
        dims[0] = self.array(indices).dims[0];
        for (&from, to) in
            axes.update_window_dims.iter().zip(other_axes(rank, &axes.inserted_window_dims))
        {
            dims[to + 1] = updates.dims[from];
        }
        let batch = other_axes(updates.rank(), &axes.update_window_dims);
        let updates =
            self.transpose(operands[2], batch.into_iter().chain(axes.update_window_dims))?;
        let updates = self.reshape(updates, &dims)?;

        let standard = ScatterAxes {
            index_vector_dim: 1,
            update_window_dims: (1..=rank).collect(),
            inserted_window_dims: smallvec![],
            ..axes
        };
        self.graph.add(
            Op::Scatter { axes: Box::new(standard), combiner },
            &[operands[0], indices, updates],
        )
    }
}
