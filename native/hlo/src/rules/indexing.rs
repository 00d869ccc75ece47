//! Rules of the ops that take positions as operands.

use super::{Rule, check_axes, other_axes, require};
use crate::{GatherAxes, ScatterAxes};
use rexla_tensor::{ArrayShape, Dims};

pub fn dynamic_slice(x: &ArrayShape, starts: &[&ArrayShape], sizes: &[usize]) -> Rule<ArrayShape> {
    let scalars = starts.iter().all(|start| start.rank() == 0 && start.dtype.is_integer());
    let rank = x.rank();
    require!(scalars && starts.len() == rank, "expected an integer scalar for each of {rank} axes");
    check_window(x, sizes)?;
    Ok(ArrayShape::new(x.dtype, sizes))
}

pub fn update(x: &ArrayShape, update: &ArrayShape, starts: &[&ArrayShape]) -> Rule<ArrayShape> {
    require!(x.dtype == update.dtype, "expected an update of the array's type");
    dynamic_slice(x, starts, &update.dims).map(|_| x.clone())
}

pub fn gather(x: &ArrayShape, indices: &ArrayShape, axes: &GatherAxes) -> Rule<ArrayShape> {
    let batch = batch_sizes(x, indices, axes.index_vector_dim, &axes.start_index_map)?;
    check_window(x, &axes.slice_sizes)?;
    let kept = window_axes(x, &axes.collapsed_slice_dims, &axes.offset_dims, batch.len())?;
    let collapsible = axes.collapsed_slice_dims.iter().all(|&axis| axes.slice_sizes[axis] == 1);
    require!(collapsible, "expected a slice size of 1 on each collapsed axis");

    let mut dims = batch;
    for (&position, &axis) in axes.offset_dims.iter().zip(&kept) {
        dims.insert(position, axes.slice_sizes[axis]);
    }
    Ok(ArrayShape { dtype: x.dtype, dims })
}

pub fn scatter(
    x: &ArrayShape,
    indices: &ArrayShape,
    updates: &ArrayShape,
    axes: &ScatterAxes,
) -> Rule<ArrayShape> {
    require!(x.dtype == updates.dtype, "expected updates of the array's type");
    let window = &axes.update_window_dims;
    let batch = batch_sizes(x, indices, axes.index_vector_dim, &axes.scatter_dims_to_operand_dims)?;
    let kept = window_axes(x, &axes.inserted_window_dims, window, batch.len())?;
    let outside = other_axes(updates.rank(), window).into_iter().map(|axis| updates.dims[axis]);
    let matches = updates.rank() == batch.len() + window.len() && outside.eq(batch.clone());
    require!(matches, "expected updates of sizes {batch:?} outside axes {window:?}");
    let fits = window.iter().zip(&kept).all(|(&from, &to)| updates.dims[from] <= x.dims[to]);
    require!(fits, "expected updates no larger than the array");
    Ok(x.clone())
}

fn check_window(x: &ArrayShape, sizes: &[usize]) -> Rule<()> {
    let fits = sizes.len() == x.rank() && sizes.iter().zip(&x.dims).all(|(size, all)| size <= all);
    require!(fits, "expected sizes within {:?}, got {sizes:?}", x.dims);
    Ok(())
}

/// The sizes of `indices` without the axis that holds each index vector.
fn batch_sizes(
    x: &ArrayShape,
    indices: &ArrayShape,
    vector_axis: usize,
    indexed_axes: &[usize],
) -> Rule<Dims> {
    require!(indices.dtype.is_integer(), "expected integer indices");
    require!(vector_axis <= indices.rank(), "index_vector_dim {vector_axis} is past the indices");
    check_axes(indexed_axes, x.rank())?;
    let mut batch = indices.dims.clone();
    let length = if vector_axis < batch.len() { batch.remove(vector_axis) } else { 1 };
    let fits = length == indexed_axes.len();
    require!(fits, "indices of length {length} cannot address axes {indexed_axes:?}");
    Ok(batch)
}

/// The axes of `x` that a window keeps, which sit at `positions` among the batch axes.
fn window_axes(x: &ArrayShape, dropped: &[usize], positions: &[usize], batch: usize) -> Rule<Dims> {
    check_axes(dropped, x.rank())?;
    let kept = other_axes(x.rank(), dropped);
    let fits = positions.len() == kept.len() && positions.is_sorted();
    require!(fits, "expected {} window axes in rising order, got {positions:?}", kept.len());
    check_axes(positions, batch + kept.len())?;
    Ok(kept)
}
