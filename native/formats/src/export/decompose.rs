//! Decomposes the ops that StableHLO lacks, and the forms that it or XLA refuses.

use rexla_compose::{Draft, Reflection, Value};
use rexla_hlo::{
    ArgReduce, BinaryOp, Computation, Distribution, Factorization, Instruction, Op, Region, Result,
    Sort, UnaryOp, Window,
};
use rexla_tensor::{Class, DType, Dims, Scalar, Shape};
use std::sync::Arc;

const GREATEST_E4M3FN: f64 = 448.0;
/// The decomposition in which a convert to that type is StableHLO's own.
pub const SATURATING_CONVERT: &str = "rexla_convert";

/// False for the commonest ops that never need it.
pub fn may_apply(op: &Op) -> bool {
    !matches!(
        op,
        Op::Constant(_)
            | Op::Reshape(_)
            | Op::Transpose(_)
            | Op::Slice { .. }
            | Op::Call
            | Op::While
            | Op::Conditional
    )
}

/// Nothing if the instruction can be written as it is.
pub fn decomposition(instruction: &Instruction, operands: &[Shape]) -> Result<Option<Computation>> {
    let mut is_needed = true;
    let name = format!("rexla_{}", instruction.op.name());
    let computation = Draft::computation(&name, operands.iter().cloned(), |draft, operands| {
        decompose_op(draft, instruction, operands).unwrap_or_else(|| {
            is_needed = false;
            draft.fail("")
        })
    });
    if is_needed { computation.map(Some) } else { Ok(None) }
}

fn decompose_op<'a>(
    draft: &'a Draft,
    instruction: &Instruction,
    operands: &[Value<'a>],
) -> Option<Value<'a>> {
    let op = &instruction.op;
    Some(match (op, operands) {
        (Op::Unary(op), [x]) => x.decomposed(*op)?,
        (Op::Binary(BinaryOp::Complex), [re, im]) if !re.dtype().is_native() => {
            re.convert(DType::F32).complex(im.convert(DType::F32))
        }
        (Op::Convert(DType::Pred), [x]) if x.is_complex() => x.not_equal(0),
        (Op::Convert(DType::F8E4M3FN), [x]) => {
            let wide = x.convert(if x.dtype().width() < 8 { DType::F32 } else { DType::F64 });
            wide.min(GREATEST_E4M3FN).max(-GREATEST_E4M3FN).convert(DType::F8E4M3FN)
        }
        (Op::Convert(to), [x]) if x.is_complex() && to.class() != Class::Complex => {
            x.real().convert(*to)
        }
        (Op::Bitcast(to), [x]) if x.dtype() == *to => *x,
        (Op::Bitcast(to), [x]) if x.dtype() == DType::Pred => x.convert(DType::U8).bitcast(*to),
        (Op::Iota { shape, axis }, []) if shape.dtype == DType::Pred => {
            draft.positions(&shape.dims, *axis).convert(DType::Pred)
        }
        (Op::Pack, [x]) => x.packed(),
        (Op::ScaledDot(spec), [x, others @ ..]) => x.scaled_dot(others, *spec),
        (Op::Entropy, []) => {
            let low = draft.zeros(DType::U64, &[]);
            draft.add(
                Op::Rng { distribution: Distribution::Uniform, dims: Dims::new() },
                &[low, low.like(u64::MAX)],
            )
        }
        (Op::Broadcast { dims, axes }, [x]) => in_order_broadcast(*x, dims, axes)?,
        (Op::Pad(_) | Op::Scan { .. }, [x, ..]) if x.rank() == 0 => *x,
        (Op::Scan { axis, .. }, [x]) if x.size(*axis) < 2 => *x,
        (Op::DynamicSlice(_) | Op::DynamicUpdateSlice, [x, ..]) => {
            let (arrays, starts) = operands.split_at(operands.len() - x.rank());
            starts
                .iter()
                .find(|start| start.dtype() != starts[0].dtype() || start.dtype().is_sub_byte())?;
            let wide = starts.iter().map(|&x| {
                if x.dtype() == DType::U64 { x.min(u64::MAX >> 1) } else { x }.convert(DType::S64)
            });
            draft.add(op.clone(), &arrays.iter().copied().chain(wide).collect::<Vec<_>>())
        }
        (Op::Map, _) if instruction.shape.elements().len() != 1 => {
            map_each(draft, &instruction.regions[0], operands)
        }
        // A `reduce_window` would fold in its padding too, and may do so in any order.
        (Op::ScanWith(axis), _) => draft.scan_by_loop(operands, &instruction.regions[0], *axis),
        (Op::Windows(window), [x]) => windows(*x, window, &instruction.array().dims),
        (Op::ArgReduce(arg), [x]) if arg.index_type != DType::S64 => x
            .apply(Op::ArgReduce(ArgReduce { index_type: DType::S64, ..*arg }))
            .convert(arg.index_type),
        (Op::ArgReduce(arg), [x]) => arg_reduce_by_fold(*x, *arg),
        (Op::Sort(sort), [x]) => sort_by_comparator(*x, *sort),
        // The iterations' tolerances are those of double precision.
        (&Op::Factor(kind), [x]) if x.dtype() == DType::F32 && kind != Factorization::Cholesky => {
            let wide = x.in_double().apply(Op::Factor(kind)).elements();
            let narrow = |part: Value<'a>| {
                if part.dtype() == DType::F64 { part.convert(DType::F32) } else { part }
            };
            draft.tuple(&wide.into_iter().map(narrow).collect::<Vec<_>>())
        }
        (Op::Factor(kind), [x]) => match *kind {
            Factorization::Cholesky => return None,
            Factorization::Lu => draft.tuple(&x.lu_by_elimination()),
            Factorization::Qr { complete } => draft.tuple(&x.qr_by_reflections(complete)),
            Factorization::Eigh { rising } => draft.tuple(&x.eigh_by_rotations(rising)),
            Factorization::Svd { full } => draft.tuple(&x.svd_by_rotations(full)),
            Factorization::Eigenvalues { rising } => draft.tuple(&x.eigh_by_rotations(rising)[..1]),
            Factorization::SingularValues => draft.tuple(&x.svd_by_rotations(false)[1..2]),
            Factorization::Reflections => {
                let [packed, scales] = x.reflections(Reflection::ToReal);
                draft.tuple(&[packed, scales.without_axis(x.axis_from_end(2))])
            }
            Factorization::ReflectedIdentity => {
                let scales = x
                    .diagonal()
                    .transposed()
                    .resize_along(x.axis_from_end(1), x.rows().min(x.columns()));
                draft.tuple(&[x.reflected_identity(scales, x.columns())])
            }
        },
        _ => return None,
    })
}

/// HLO's broadcast neither reorders axes nor stretches those of size 1.
fn in_order_broadcast<'a>(x: Value<'a>, dims: &[usize], axes: &[usize]) -> Option<Value<'a>> {
    let mut order: Dims = (0..axes.len()).collect();
    order.sort_by_key(|&axis| axes[axis]);
    let kept: Dims =
        order.iter().copied().filter(|&axis| x.size(axis) == dims[axes[axis]]).collect();
    let places: Dims = kept.iter().map(|&axis| axes[axis]).collect();
    (*places != *axes).then(|| x.transpose(order).reshape(&x.sizes(&kept)).broadcast(dims, &places))
}

/// StableHLO's map has one result.
fn map_each<'a>(draft: &'a Draft, function: &Region, arrays: &[Value<'a>]) -> Value<'a> {
    let one = |index| {
        let shapes = function.parameter_shapes().cloned();
        let part =
            Draft::computation("part", shapes, |draft, x| draft.call(function, x).element(index));
        with_region(draft, Op::Map, arrays, part)
    };
    draft.tuple(&(0..function.result_shape().elements().len()).map(one).collect::<Vec<_>>())
}

fn with_region<'a>(
    draft: &'a Draft,
    op: Op,
    operands: &[Value],
    region: Result<Computation>,
) -> Value<'a> {
    match region {
        Ok(region) => draft.add_with_regions(op, operands, vec![Arc::new(region)]),
        Err(error) => draft.attempt(|_| Err(error)),
    }
}

fn windows<'a>(x: Value<'a>, window: &Window, dims: &[usize]) -> Value<'a> {
    let (draft, rank) = (x.draft, x.rank());
    if dims.contains(&0) {
        return x.like(0).stretch(dims);
    }
    let taken = (0..rank).fold(x, |x, axis| {
        let grid = [dims[axis], dims[rank + axis]];
        let positions = draft.positions(&grid, 0) * window.dilations[axis]
            + draft.positions(&grid, 1) * window.strides[axis];
        x.take(axis, positions.flatten())
    });
    let paired: Dims = (0..rank).flat_map(|axis| [dims[axis], dims[rank + axis]]).collect();
    taken.reshape(&paired).transpose((0..2 * rank).map(|axis| axis % rank * 2 + axis / rank))
}

fn scalars(types: [DType; 4]) -> [Shape; 4] {
    types.map(|dtype| Shape::array(dtype, &[]))
}

fn arg_reduce_by_fold(x: Value, arg: ArgReduce) -> Value {
    let (draft, dtype) = (x.draft, x.dtype());
    let step = Draft::computation(
        "search",
        scalars([dtype, DType::S64, dtype, DType::S64]),
        |draft, values| {
            let [a, i, b, j] = [0, 1, 2, 3].map(|index| values[index]);
            let [a_is_nan, b_is_nan] = [a, b].map(|x| x.not_equal(x));
            let beats = if arg.greatest { a.greater(b) } else { a.less(b) } | a_is_nan & !b_is_nan;
            let ties = a.equal(b) | a_is_nan & b_is_nan;
            let keeps = beats | ties & if arg.last_tie_wins { i.greater(j) } else { i.less(j) };
            draft.tuple(&[keeps.select(a, b), keeps.select(i, j)])
        },
    );
    let worst = if arg.greatest { BinaryOp::Max } else { BinaryOp::Min }.identity(dtype);
    let initial = draft.scalar(dtype, worst.unwrap_or(Scalar::Int(0)));
    let operands = [x, draft.positions(&x.dims(), arg.axis), initial, draft.index(0)];
    with_region(draft, Op::Fold([arg.axis][..].into()), &operands, step).element(1)
}

fn sort_by_comparator(x: Value, sort: Sort) -> Value {
    let (draft, dtype, count) = (x.draft, x.dtype(), 1 + usize::from(sort.positions));
    let parameters = scalars([dtype, dtype, DType::S64, DType::S64]).into_iter().take(2 * count);
    let comparator = Draft::computation("precedes", parameters, |_, values| {
        let (a, b) = if sort.descending { (values[1], values[0]) } else { (values[0], values[1]) };
        match dtype.class() {
            Class::Float => a.less(b) | b.unary(UnaryOp::IsNan) & a.equal(a),
            _ => a.less(b),
        }
    });
    let operands = [x, draft.positions(&x.dims(), sort.axis)];
    let sorted = with_region(draft, Op::SortBy(sort.axis), &operands[..count], comparator);
    if sort.positions { sorted.element(1) } else { sorted }.slice_along(sort.axis, 0, sort.keep)
}
