//! The ops that take positions as operands.

use super::site::{Imported, Site};
use crate::error::Result;
use rexla_compose::Value;
use rexla_hlo::{GatherAxes, Op, ScatterAxes};
use rexla_tensor::{DType, Dims};

impl<'a> Site<'a, '_, '_> {
    pub fn indexing(&self) -> Imported<'a> {
        Ok(Some(match self.name() {
            "dynamic_slice" => self.add(Op::DynamicSlice(self.op.sizes("slice_sizes")?)),
            "dynamic_update_slice" => self.add(Op::DynamicUpdateSlice),
            "gather" => self.gather(self.op.sizes("slice_sizes")?)?,
            "dynamic_gather" => self.gather(self.known_sizes(self.take::<3>()?[2])?)?,
            "scatter" => self.scatter()?,
            _ => return Ok(None),
        }))
    }

    fn gather(&self, slice_sizes: Dims) -> Result<Value<'a>> {
        let (op, [x, indices]) = (self.op, self.leading()?);
        let with_batch = |name| self.with_batch(name, "operand_batching_dims");
        let axes = GatherAxes {
            index_vector_dim: op.size_or("index_vector_dim", 0)?,
            slice_sizes,
            offset_dims: op.sizes("offset_dims")?,
            collapsed_slice_dims: with_batch("collapsed_slice_dims")?,
            start_index_map: with_batch("start_index_map")?,
        };
        let indices =
            self.with_positions(indices, axes.index_vector_dim, "start_indices_batching_dims")?;
        Ok(self.draft.add(Op::Gather(Box::new(axes)), &[x, indices]))
    }

    fn scatter(&self) -> Result<Value<'a>> {
        let (op, count) = (self.op, self.leading::<3>().map(|_| self.operands.len() / 2)?);
        let with_batch = |name| self.with_batch(name, "input_batching_dims");
        let axes = ScatterAxes {
            index_vector_dim: op.size_or("index_vector_dim", 0)?,
            update_window_dims: op.sizes("update_window_dims")?,
            inserted_window_dims: with_batch("inserted_window_dims")?,
            scatter_dims_to_operand_dims: with_batch("scatter_dims_to_operand_dims")?,
        };
        let update = self.scalar_function(0)?;
        let mut operands = self
            .promoted(&[&self.operands[..count], &self.operands[count + 1..]].concat(), &update);
        operands.insert(
            count,
            self.with_positions(
                self.operands[count],
                axes.index_vector_dim,
                "scatter_indices_batching_dims",
            )?,
        );
        Ok(self.draft.scatter(&operands, &update, axes))
    }

    // A batching axis is an ordinary indexed axis, whose index is the position along it.

    fn with_batch(&self, axes: &str, batching: &str) -> Result<Dims> {
        Ok(self.op.sizes(axes)?.into_iter().chain(self.op.sizes(batching)?).collect())
    }

    fn with_positions(
        &self,
        indices: Value<'a>,
        vector_axis: usize,
        batching: &str,
    ) -> Result<Value<'a>> {
        let batching = self.op.sizes(batching)?;
        if batching.is_empty() || !indices.dtype().is_integer() {
            return Ok(indices);
        }
        let vectors =
            if vector_axis == indices.rank() { indices.with_axis(vector_axis) } else { indices };
        let positions = batching
            .iter()
            .map(|&axis| self.draft.positions(&vectors.dims_with(vector_axis, 1), axis));
        Ok(positions.fold(vectors.convert(DType::S64), |vectors, position| {
            vectors.join(position, vector_axis)
        }))
    }
}
