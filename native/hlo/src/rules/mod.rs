//! Shape rules: the result of each op, or what it expected instead.
//!
//! Everything downstream relies on these checks to index without checking again.

mod applying;
mod control;
mod indexing;
mod matrices;
mod movement;
mod numeric;
mod windows;

use crate::{Op, Region, limits};
use rexla_tensor::{ArrayShape, DType, Dims, Shape};
use smallvec::SmallVec;

type Rule<T> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(format!($($reason)*));
        }
    };
}
use require;

pub(crate) fn infer(op: &Op, operands: &[&Shape], regions: &[Region]) -> Rule<Shape> {
    let shape = match op {
        _ if regions.iter().any(|region| region.depth >= limits::NESTING) => {
            return Err(format!("computations nest past the limit of {}", limits::NESTING));
        }
        Op::Call | Op::Fusion(_) | Op::While | Op::Conditional => {
            return control::with_regions(op, operands, regions);
        }
        Op::Fold(_) | Op::ScanWith(_) | Op::Map | Op::SortBy(_) | Op::ScatterWith(_) => {
            applying::with_region(op, &arrays(operands)?, regions)?
        }
        Op::Unsupported(op) => op.shape.clone(),
        _ if !regions.is_empty() => return Err("expected no computation".into()),
        Op::Parameter { shape, .. } if operands.is_empty() => shape.clone(),
        Op::Tuple => Shape::Tuple(operands.iter().copied().cloned().collect()),
        Op::GetTupleElement(index) => return control::tuple_element(operands, *index),
        Op::AfterAll | Op::Infeed(_) | Op::Outfeed => control::with_tokens(op, operands)?,
        Op::Assert(_) => control::assertion(operands)?,
        _ => match (op, &*arrays(operands)?) {
            (Op::Factor(kind), [x]) => tuple_of(matrices::factor(x, *kind)?),
            (Op::HostCall(call), arrays)
                if call.passed <= arrays.len()
                    && (call.id.is_some() || call.returned.is_empty()) =>
            {
                tuple_of(arrays[..call.passed].iter().copied().chain(&call.returned).cloned())
            }
            (_, arrays) => on_arrays(op, arrays)?.into(),
        },
    };
    check_limits(&shape, 0, &mut 0)?;
    Ok(shape)
}

fn arrays<'a>(operands: &[&'a Shape]) -> Rule<SmallVec<[&'a ArrayShape; 4]>> {
    operands.iter().map(|shape| shape.as_array().ok_or_else(|| "expected arrays".into())).collect()
}

fn tuple_of(arrays: impl IntoIterator<Item = ArrayShape>) -> Shape {
    Shape::Tuple(arrays.into_iter().map(Shape::Array).collect())
}

fn on_arrays(op: &Op, operands: &[&ArrayShape]) -> Rule<ArrayShape> {
    match (op, operands) {
        (Op::Constant(literal), []) => Ok(literal.shape().clone()),
        (Op::Iota { shape, axis }, []) => {
            check_axes(&[*axis], shape.rank()).map(|()| shape.clone())
        }
        (Op::Rng { distribution, dims }, [a, b]) => numeric::random(*distribution, a, b, dims),
        (Op::Entropy, []) => Ok(ArrayShape::new(DType::U64, &[])),
        (Op::Unary(op), [x]) => numeric::unary(*op, x),
        (Op::Binary(op), [x, y]) => numeric::binary(*op, x, y),
        (Op::Select, [pred, x, y]) => numeric::select(pred, x, y),
        (Op::Convert(dtype), [x]) => Ok(ArrayShape::new(*dtype, &x.dims)),
        (Op::Pack, [x]) => numeric::pack(x),
        (Op::Bitcast(dtype), [x]) => numeric::bitcast(x, *dtype),
        (Op::Reduce { combiner, axes }, [x]) => numeric::reduce(x, *combiner, axes),
        (Op::ArgReduce(arg), [x]) => numeric::arg_reduce(x, arg),
        (Op::Scan { combiner, axis }, [x]) => {
            numeric::reduce(x, *combiner, &[*axis]).map(|_| (*x).clone())
        }
        (Op::Dot(axes), [x, y]) => numeric::dot(x, y, axes),
        (Op::ScaledDot(spec), &[x, a, w, b, ref high @ ..]) => {
            numeric::scaled_dot([x, a, w, b], high, spec)
        }
        (Op::Convolution(convolution), [x, kernel]) => windows::convolution(x, kernel, convolution),
        (Op::Windows(window), [x]) => windows::windows(x, window),
        (Op::Sort(sort), [x]) => numeric::sort(x, sort),
        (Op::Fft { .. }, [x]) => matrices::fft(x),
        (&Op::RealFft { inverse, length }, [x]) => matrices::real_fft(x, inverse, length),
        (Op::TriangularSolve { .. }, [a, b]) => matrices::triangular_solve(a, b),
        (Op::Reshape(dims), [x]) => movement::reshape(x, dims),
        (Op::Transpose(order), [x]) => movement::transpose(x, order),
        (Op::Broadcast { dims, axes }, [x]) => movement::broadcast(x, dims, axes),
        (Op::Slice { starts, limits, strides }, [x]) => movement::slice(x, starts, limits, strides),
        (Op::Reverse(axes), [x]) => check_axes(axes, x.rank()).map(|()| (*x).clone()),
        (Op::Concatenate(axis), [first, rest @ ..]) => movement::concatenate(first, rest, *axis),
        (Op::Pad(padding), [x, value]) => movement::pad(x, value, padding),
        (Op::DynamicSlice(sizes), [x, starts @ ..]) => indexing::dynamic_slice(x, starts, sizes),
        (Op::DynamicUpdateSlice, [x, update, starts @ ..]) => indexing::update(x, update, starts),
        (Op::Gather(axes), [x, indices]) => indexing::gather(x, indices, axes),
        (Op::Scatter { axes, combiner }, [x, indices, updates]) => {
            combiner.map_or(Ok(()), |op| numeric::check_combiner(op, x.dtype))?;
            indexing::scatter(x, indices, updates, axes)
        }
        (
            Op::Sort(_)
            | Op::Fft { .. }
            | Op::RealFft { .. }
            | Op::Factor(_)
            | Op::TriangularSolve { .. }
            | crate::other_ops!(),
            _,
        ) => Err(format!("cannot take {} operands", operands.len())),
    }
}

fn check_limits(shape: &Shape, depth: usize, parts: &mut usize) -> Rule<()> {
    *parts += 1;
    require!(depth <= limits::NESTING, "tuples nest past the limit of {}", limits::NESTING);
    require!(*parts <= limits::INSTRUCTIONS, "past the limit of {} values", limits::INSTRUCTIONS);
    match shape {
        Shape::Array(array) => {
            let rank = array.rank();
            require!(rank <= limits::RANK, "rank {rank} is past the limit of {}", limits::RANK);
            require!(array.is_addressable(), "{array} is too large to address");
            Ok(())
        }
        Shape::Tuple(elements) => {
            elements.iter().try_for_each(|element| check_limits(element, depth + 1, parts))
        }
        Shape::Token => Ok(()),
    }
}

fn check_axes(axes: &[usize], rank: usize) -> Rule<()> {
    let valid = |(i, axis): (usize, &usize)| *axis < rank && !axes[..i].contains(axis);
    require!(
        axes.iter().enumerate().all(valid),
        "expected distinct axes below {rank}, got {axes:?}"
    );
    Ok(())
}

/// The axes below `rank` that are not among `axes`, in order.
pub fn other_axes(rank: usize, axes: &[usize]) -> Dims {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}
