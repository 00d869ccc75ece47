//! Ops on arrays, each as a rule for the element at one index.

use crate::array::{Array, at};
use crate::scalars::{binary, combine, integer, unary};
use crate::{matrices, windows};
use ndarray::{ArrayD, Axis, Dimension, IxDyn, Slice, indices};
use rexla_hlo::{
    ArgReduce, BinaryOp, DotAxes, GatherAxes, Op, ScatterAxes, Sort, other_axes, other_ops,
};
use rexla_tensor::{ArrayShape, DType, Scalar};

/// `from` is the type of the first operand.
pub fn apply(op: &Op, operands: &[&Array], from: DType, result: &ArrayShape) -> Array {
    let each = |element: &dyn Fn(&[usize]) -> Scalar| {
        Array::from_shape_fn(&*result.dims, |index| element(index.slice()))
    };
    match (op, operands) {
        (Op::Iota { axis, .. }, []) => each(&|i| Scalar::Int(i[*axis] as i128)),
        (Op::Unary(op), [x]) => x.mapv(|x| unary(*op, from, x)),
        (Op::Binary(op), [a, b]) => each(&|i| binary(*op, from, a[i], b[i])),
        (Op::Select, [pred, yes, no]) => {
            each(&|i| if integer(pred[i]) != 0 { yes[i] } else { no[i] })
        }
        (Op::Convert(_), [x]) => (*x).clone(),
        (Op::Bitcast(to), [x]) => x.mapv(|x| {
            let mut bytes = vec![0; from.width()];
            x.write(from, &mut bytes);
            Scalar::read(*to, &bytes)
        }),
        (Op::Reshape(dims), [x]) => {
            Array::from_shape_vec(&**dims, x.iter().copied().collect()).expect("as many elements")
        }
        (Op::Transpose(order), [x]) => (*x).clone().permuted_axes(&**order),
        (Op::Broadcast { axes, .. }, [x]) => {
            each(&|i| x[at(x.ndim(), |a| i[axes[a]] % x.shape()[a])])
        }
        (Op::Slice { starts, strides, .. }, [x]) => {
            each(&|i| x[at(x.ndim(), |a| starts[a] + i[a] * strides[a])])
        }
        (Op::Reverse(axes), [x]) => {
            let mut reversed = (*x).clone();
            axes.iter().for_each(|&axis| reversed.invert_axis(Axis(axis)));
            reversed
        }
        (Op::Concatenate(axis), parts) => {
            let parts: Vec<_> = parts.iter().map(|part| part.view()).collect();
            ndarray::concatenate(Axis(*axis), &parts).expect("parts that agree")
        }
        (Op::Pad(padding), [x, value]) => each(&|i| {
            let source = i.iter().zip(padding).map(|(&i, padding)| {
                let shifted = usize::try_from(i as isize - padding.low).ok()?;
                (shifted % (padding.interior + 1) == 0).then(|| shifted / (padding.interior + 1))
            });
            let source: Option<Vec<usize>> = source.collect();
            source.and_then(|index| x.get(&*index).copied()).unwrap_or(value[[]])
        }),
        (Op::DynamicSlice(sizes), [x, starts @ ..]) => {
            x.slice_each_axis(|a| window(starts[a.axis.0][[]], sizes[a.axis.0], a.len)).to_owned()
        }
        (Op::DynamicUpdateSlice, [x, update, starts @ ..]) => {
            let mut updated = (*x).clone();
            updated
                .slice_each_axis_mut(|a| window(starts[a.axis.0][[]], update.len_of(a.axis), a.len))
                .assign(update);
            updated
        }
        (Op::Gather(axes), [x, indices]) => each(&|i| gather(x, indices, axes, i)),
        (Op::Scatter { axes, combiner }, [x, indices, updates]) => {
            let mut result = (*x).clone();
            for (to, source) in scattered(x, indices, updates, axes) {
                let (old, new) = (result[&to], updates[source]);
                result[to] =
                    combiner.map_or(new, |op| combine(op, from, old, new).convert(from.native()));
            }
            result
        }
        (Op::Reduce { combiner, axes }, [x]) => {
            let identity = combiner.identity(from).expect("a combiner");
            fold(x, axes, identity, |total, value| combine(*combiner, from, total, value))
        }
        (Op::Windows(window), [x]) => each(&|i| windows::element(x, window, i)),
        (Op::Convolution(spec), [x, kernel]) => {
            each(&|i| windows::convolution(x, kernel, spec, from, result, i))
        }
        (Op::Sort(sort), [x]) => sorted(x, sort, from),
        (Op::ArgReduce(arg), [x]) => {
            x.map_axis(Axis(arg.axis), |lane| position(&lane.to_vec(), arg, from))
        }
        (Op::Scan { combiner, axis }, [x]) => {
            let mut accumulators = (*x).clone();
            accumulators.accumulate_axis_inplace(Axis(*axis), |&before, x| {
                *x = combine(*combiner, from, before, *x)
            });
            accumulators
        }
        (Op::Dot(axes), [a, b]) => each(&|i| dot(a, b, axes, from, i)),
        (Op::Fft { inverse }, [x]) => each(&|i| matrices::fourier(x, *inverse, i)),
        (&Op::RealFft { inverse, length }, [x]) => {
            each(&|i| matrices::real_fourier(x, inverse, length, i))
        }
        (&Op::TriangularSolve { lower, unit_diagonal }, [a, b]) => {
            matrices::triangular_solve(a, b, lower, unit_diagonal)
        }
        // One of the values that it may give.
        (Op::Rng { .. }, [first, _]) => each(&|_| first[[]]),
        (
            Op::Sort(_)
            | Op::Fft { .. }
            | Op::RealFft { .. }
            | Op::Factor(_)
            | Op::TriangularSolve { .. }
            | other_ops!(),
            _,
        ) => unreachable!("{} is not an op on arrays", op.name()),
    }
}

pub fn fold<T: Clone>(
    x: &ArrayD<T>,
    axes: &[usize],
    initial: T,
    mut step: impl FnMut(T, T) -> T,
) -> ArrayD<T> {
    let kept = other_axes(x.ndim(), axes);
    let mut accumulators = ArrayD::from_elem(at(kept.len(), |a| x.shape()[kept[a]]), initial);
    for (index, value) in x.indexed_iter() {
        let total = &mut accumulators[at(kept.len(), |a| index[kept[a]])];
        *total = step(total.clone(), value.clone());
    }
    accumulators
}

fn sorted(x: &Array, sort: &Sort, dtype: DType) -> Array {
    let is_nan = |x: Scalar| x.to_f64().is_nan();
    let less =
        |a, b| !is_nan(a) && is_nan(b) || binary(BinaryOp::Less, dtype, a, b) == Scalar::Int(1);
    let mut result = x.clone();
    for mut lane in result.lanes_mut(Axis(sort.axis)) {
        let mut pairs: Vec<(Scalar, i128)> = lane.iter().copied().zip(0..).collect();
        pairs.sort_by(|a, b| {
            let order = less(b.0, a.0).cmp(&less(a.0, b.0));
            if sort.descending { order.reverse() } else { order }
        });
        for (out, (value, position)) in lane.iter_mut().zip(pairs) {
            *out = if sort.positions { Scalar::Int(position) } else { value };
        }
    }
    result.slice_axis(Axis(sort.axis), Slice::from(..sort.keep)).to_owned()
}

fn clamp(start: Scalar, size: usize, length: usize) -> usize {
    integer(start).clamp(0, (length - size) as i128) as usize
}

fn window(start: Scalar, size: usize, length: usize) -> Slice {
    let start = clamp(start, size, length);
    Slice::from(start..start + size)
}

/// The start on each of `rank` axes that the index vector for an element of a window gives.
fn starts(
    indices: &Array,
    vector_axis: usize,
    indexed_axes: &[usize],
    rank: usize,
    mut batch: Vec<usize>,
) -> Vec<Scalar> {
    let mut starts = vec![Scalar::Int(0); rank];
    batch.insert(vector_axis, 0);
    for (component, &axis) in indexed_axes.iter().enumerate() {
        batch[vector_axis] = component;
        starts[axis] = indices[&batch[..indices.ndim()]];
    }
    starts
}

/// Splits an index into its batch part, and its window part spread over `rank` axes.
fn split(
    index: &[usize],
    window_axes: &[usize],
    dropped: &[usize],
    rank: usize,
) -> [Vec<usize>; 2] {
    let mut offsets = vec![0; rank];
    other_axes(rank, dropped)
        .iter()
        .zip(window_axes)
        .for_each(|(&to, &from)| offsets[to] = index[from]);
    [other_axes(index.len(), window_axes).iter().map(|&axis| index[axis]).collect(), offsets]
}

fn gather(x: &Array, indices: &Array, axes: &GatherAxes, index: &[usize]) -> Scalar {
    let [batch, offsets] = split(index, &axes.offset_dims, &axes.collapsed_slice_dims, x.ndim());
    let starts = starts(indices, axes.index_vector_dim, &axes.start_index_map, x.ndim(), batch);
    x[at(x.ndim(), |a| clamp(starts[a], axes.slice_sizes[a], x.shape()[a]) + offsets[a])]
}

/// In order, the index in `x` of each update that is not dropped, and the update's own index.
pub fn scattered(
    x: &Array,
    indices: &Array,
    updates: &Array,
    axes: &ScatterAxes,
) -> Vec<(IxDyn, IxDyn)> {
    let rank = x.ndim();
    let parts =
        |index: &[usize]| split(index, &axes.update_window_dims, &axes.inserted_window_dims, rank);
    let [_, sizes] = parts(updates.shape());
    let mut elements: Vec<_> = updates.indexed_iter().map(|(i, _)| (parts(i.slice()), i)).collect();
    elements.sort_by(|a, b| a.0.cmp(&b.0));
    let place = |([batch, offsets], source): ([Vec<usize>; 2], IxDyn)| {
        let starts =
            starts(indices, axes.index_vector_dim, &axes.scatter_dims_to_operand_dims, rank, batch);
        let fits = |a: usize| {
            (0..=x.shape()[a] as i128 - sizes[a].max(1) as i128).contains(&integer(starts[a]))
        };
        (0..rank)
            .all(fits)
            .then(|| (at(rank, |a| integer(starts[a]) as usize + offsets[a]), source))
    };
    elements.into_iter().filter_map(place).collect()
}

fn position(lane: &[Scalar], arg: &ArgReduce, dtype: DType) -> Scalar {
    let beats = if arg.greatest { BinaryOp::Greater } else { BinaryOp::Less };
    let is_nan = |x: Scalar| x.to_f64().is_nan();
    let is_better = |a, b| is_nan(a) && !is_nan(b) || binary(beats, dtype, a, b) == Scalar::Int(1);
    let best = (0..lane.len()).reduce(|best, next| {
        let keeps = match arg.last_tie_wins {
            true => is_better(lane[best], lane[next]),
            false => !is_better(lane[next], lane[best]),
        };
        if keeps { best } else { next }
    });
    Scalar::Int(best.expect("an axis that is not empty") as i128)
}

fn dot(a: &Array, b: &Array, axes: &DotAxes, dtype: DType, index: &[usize]) -> Scalar {
    let (batch, mut free) = (&index[..axes.lhs_batch.len()], index[axes.lhs_batch.len()..].iter());
    let mut place = |rank, batch_axes: &[usize], contracting: &[usize]| {
        let mut place = vec![0; rank];
        batch_axes.iter().zip(batch).for_each(|(&axis, &i)| place[axis] = i);
        let free_axes = other_axes(rank, &[batch_axes, contracting].concat());
        free_axes.iter().zip(&mut free).for_each(|(&axis, &i)| place[axis] = i);
        place
    };
    let mut left = place(a.ndim(), &axes.lhs_batch, &axes.lhs_contracting);
    let mut right = place(b.ndim(), &axes.rhs_batch, &axes.rhs_contracting);

    let mut total = Scalar::Int(0).convert(dtype);
    for inner in indices(at(axes.lhs_contracting.len(), |k| a.shape()[axes.lhs_contracting[k]])) {
        for (k, &i) in inner.slice().iter().enumerate() {
            (left[axes.lhs_contracting[k]], right[axes.rhs_contracting[k]]) = (i, i);
        }
        total = combine(
            BinaryOp::Add,
            dtype,
            total,
            combine(BinaryOp::Multiply, dtype, a[&*left], b[&*right]),
        );
    }
    total
}
