//! Rules of the ops that compute.

use super::{Rule, check_axes, other_axes, require};
use crate::{ArgReduce, BinaryOp, Distribution, DotAxes, ScaledDot, Sort, UnaryOp};
use rexla_tensor::{ArrayShape, Class, DType, Dims};

pub fn unary(op: UnaryOp, x: &ArrayShape) -> Rule<ArrayShape> {
    typed(op.result_type(x.dtype), x)
}

pub fn binary(op: BinaryOp, x: &ArrayShape, y: &ArrayShape) -> Rule<ArrayShape> {
    require!(x.dtype == y.dtype, "expected operands of one type");
    require!(x.dims == y.dims, "expected operands of one shape");
    typed(op.result_type(x.dtype), x)
}

fn typed(result: Option<DType>, x: &ArrayShape) -> Rule<ArrayShape> {
    let dtype = result.ok_or_else(|| format!("is not defined for {}", x.dtype))?;
    Ok(ArrayShape::new(dtype, &x.dims))
}

pub fn select(pred: &ArrayShape, x: &ArrayShape, y: &ArrayShape) -> Rule<ArrayShape> {
    require!(pred.dtype == DType::Pred, "expected a first operand of type pred");
    require!(x == y && x.dims == pred.dims, "expected branches of one type and shape");
    Ok(x.clone())
}

pub fn bitcast(x: &ArrayShape, dtype: DType) -> Rule<ArrayShape> {
    require!(x.dtype.bits() == dtype.bits(), "expected a type of the same width, got {dtype}");
    require!(x.dtype == dtype || dtype != DType::Pred, "cannot give a pred");
    Ok(ArrayShape::new(dtype, &x.dims))
}

pub fn pack(x: &ArrayShape) -> Rule<ArrayShape> {
    let fills_bytes = x.dtype.is_sub_byte() && x.count().is_multiple_of(8 / x.dtype.bits());
    require!(fills_bytes, "expected sub-byte elements that fill whole bytes");
    Ok(ArrayShape::new(DType::U8, &[x.packed_bytes()]))
}

pub fn random(
    kind: Distribution,
    a: &ArrayShape,
    b: &ArrayShape,
    dims: &[usize],
) -> Rule<ArrayShape> {
    require!(a == b && a.rank() == 0, "expected two scalars of one type");
    let class = a.dtype.class();
    let is_defined =
        class == Class::Float || kind == Distribution::Uniform && class != Class::Complex;
    require!(is_defined, "is not defined for {}", a.dtype);
    Ok(ArrayShape::new(a.dtype, dims))
}

pub fn check_combiner(op: BinaryOp, dtype: DType) -> Rule<()> {
    let fits = op.is_combiner() && op.result_type(dtype).is_some();
    require!(fits, "cannot combine {dtype} values with {}", op.name());
    Ok(())
}

pub fn reduce(x: &ArrayShape, combiner: BinaryOp, axes: &[usize]) -> Rule<ArrayShape> {
    check_combiner(combiner, x.dtype)?;
    check_axes(axes, x.rank())?;
    Ok(ArrayShape { dtype: x.dtype, dims: other_sizes(x, axes) })
}

pub fn arg_reduce(x: &ArrayShape, arg: &ArgReduce) -> Rule<ArrayShape> {
    check_axes(&[arg.axis], x.rank())?;
    require!(x.dtype.class() != Class::Complex, "is not defined for {}", x.dtype);
    require!(x.dims[arg.axis] > 0, "expected an axis that is not empty");
    Ok(ArrayShape { dtype: arg.index_type, dims: other_sizes(x, &[arg.axis]) })
}

pub fn sort(x: &ArrayShape, sort: &Sort) -> Rule<ArrayShape> {
    check_axes(&[sort.axis], x.rank())?;
    require!(x.dtype.class() != Class::Complex, "is not defined for {}", x.dtype);
    require!(sort.keep <= x.dims[sort.axis], "cannot keep {} elements", sort.keep);
    let mut result = ArrayShape::new(if sort.positions { DType::S64 } else { x.dtype }, &x.dims);
    result.dims[sort.axis] = sort.keep;
    Ok(result)
}

pub fn dot(x: &ArrayShape, y: &ArrayShape, axes: &DotAxes) -> Rule<ArrayShape> {
    require!(x.dtype == y.dtype, "expected operands of one type");
    require!(x.dtype != DType::Pred, "is not defined for pred");
    let x_taken = [&*axes.lhs_batch, &axes.lhs_contracting].concat();
    let y_taken = [&*axes.rhs_batch, &axes.rhs_contracting].concat();
    check_axes(&x_taken, x.rank())?;
    check_axes(&y_taken, y.rank())?;
    for (kind, left, right) in [
        ("batch", &axes.lhs_batch, &axes.rhs_batch),
        ("contracting", &axes.lhs_contracting, &axes.rhs_contracting),
    ] {
        let (left, right) = (sizes(x, left), sizes(y, right));
        require!(left == right, "expected {kind} sizes that agree, got {left:?} and {right:?}");
    }
    let mut dims = sizes(x, &axes.lhs_batch);
    dims.extend(other_sizes(x, &x_taken).into_iter().chain(other_sizes(y, &y_taken)));
    Ok(ArrayShape { dtype: x.dtype, dims })
}

pub fn sizes(x: &ArrayShape, axes: &[usize]) -> Dims {
    axes.iter().map(|&axis| x.dims[axis]).collect()
}

pub fn other_sizes(x: &ArrayShape, axes: &[usize]) -> Dims {
    sizes(x, &other_axes(x.rank(), axes))
}

pub fn scaled_dot(
    operands: [&ArrayShape; 4],
    high: &[&ArrayShape],
    spec: &ScaledDot,
) -> Rule<ArrayShape> {
    let [&[m, k], &[rows, left_groups], &[down, across], &[groups, n]] = operands.map(|x| &*x.dims)
    else {
        return Err("expected matrices".into());
    };
    let [values, left_scales, weights, scales] = operands.map(|x| x.dtype);
    let has_types = (left_scales, scales) == (DType::F32, DType::F32)
        && (values == DType::S8 || values == DType::F32 && high.is_empty())
        && matches!(
            (weights, spec.nibbles),
            (DType::S8 | DType::S4 | DType::U4, None) | (DType::U8, Some(DType::S4 | DType::U4))
        );
    require!(has_types, "expected s8 or f32 rows, narrow weights and f32 scales");
    let stored = [down, across.saturating_mul(if spec.nibbles.is_some() { 2 } else { 1 })];
    let divides = |groups: usize| k.is_multiple_of(groups.saturating_mul(ScaledDot::STEP));
    let fits = stored == if spec.is_transposed { [n, k] } else { [k, n] } && rows == m;
    require!(fits && m.min(k).min(n) > 0, "expected matrices that fit, and are not empty");
    let are_weights_whole = match (high, spec.high_bits) {
        ([], 0) => divides(groups) && spec.offset == 0,
        ([words], 1 | 2) => {
            **words == ArrayShape::new(DType::U32, &[n, k / ScaledDot::STEP * spec.high_bits])
                && (spec.is_transposed, spec.nibbles) == (true, Some(DType::U4))
                && [k / 16, k / 32].contains(&groups)
        }
        _ => false,
    };
    require!(divides(left_groups) && are_weights_whole, "expected groups of whole steps");
    Ok(ArrayShape::new(DType::F32, &[m, n]))
}
