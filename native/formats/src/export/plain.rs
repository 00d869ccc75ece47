//! The name and attributes of each op that StableHLO has.

use super::error::Result;
use crate::module::{Attribute, Attributes};
use crate::names::{self, CONVOLUTION_AXES};
use rexla_hlo::{Computation, Distribution, Instruction, Op, ScatterAxes, Window, other_ops};
use rexla_tensor::{ArrayShape, DType, Dims, Literal, Scalar};

pub fn describe(
    graph: &Computation,
    instruction: &Instruction,
) -> Result<(&'static str, Attributes)> {
    let (none, operand) = (Attributes::default(), || graph[instruction.operands[0]].array());
    let listed = "it is listed, or has been decomposed";
    Ok(match &instruction.op {
        Op::Constant(literal) => ("constant", none.with("value", literal.clone())),
        Op::Iota { axis, .. } => ("iota", none.with("iota_dimension", *axis)),
        Op::Unary(op) => (names::name_of(&names::UNARY, *op).expect(listed), none),
        Op::Binary(op) => match names::name_of(&names::BINARY, *op).expect(listed) {
            direction if op.is_comparison() => {
                ("compare", none.with("comparison_direction", Attribute::word(direction)))
            }
            name => (name, none),
        },
        Op::Select => ("select", none),
        Op::Convert(_) => ("convert", none),
        Op::Bitcast(_) => ("bitcast_convert", none),
        Op::Reshape(_) => ("reshape", none),
        Op::Transpose(order) => ("transpose", none.with("permutation", &**order)),
        Op::Broadcast { axes, .. } => {
            ("broadcast_in_dim", none.with("broadcast_dimensions", &**axes))
        }
        Op::Slice { starts, limits, strides } => (
            "slice",
            none.with("start_indices", &**starts)
                .with("limit_indices", &**limits)
                .with("strides", &**strides),
        ),
        Op::Reverse(axes) => ("reverse", none.with("dimensions", &**axes)),
        Op::Concatenate(axis) => ("concatenate", none.with("dimension", *axis)),
        Op::Pad(padding) => {
            let [low, high] = [0, 1].map(|side| {
                padding.iter().map(|p| [p.low, p.high][side] as i64).collect::<Vec<_>>()
            });
            let interior: Dims = padding.iter().map(|p| p.interior).collect();
            (
                "pad",
                none.with("edge_padding_low", low)
                    .with("edge_padding_high", high)
                    .with("interior_padding", &*interior),
            )
        }
        Op::DynamicSlice(sizes) => ("dynamic_slice", none.with("slice_sizes", &**sizes)),
        Op::DynamicUpdateSlice => ("dynamic_update_slice", none),
        Op::Gather(axes) => {
            let attributes = none
                .with("offset_dims", &*axes.offset_dims)
                .with("collapsed_slice_dims", &*sorted(&axes.collapsed_slice_dims))
                .with("start_index_map", &*axes.start_index_map)
                .with("index_vector_dim", axes.index_vector_dim);
            ("gather", attributes.with("slice_sizes", &*axes.slice_sizes))
        }
        Op::Scatter { axes, .. } | Op::ScatterWith(axes) => ("scatter", scatter(axes)),
        Op::Reduce { axes, .. } | Op::Fold(axes) => {
            ("reduce", none.with("dimensions", &*sorted(axes)))
        }
        Op::Scan { axis, .. } => {
            let ones = Dims::from_elem(1, operand().rank());
            let (mut sizes, mut edges) = (ones.clone(), vec![0; 2 * ones.len()]);
            (sizes[*axis], edges[2 * axis]) =
                (operand().dims[*axis], operand().dims[*axis] as i64 - 1);
            (
                "reduce_window",
                window(&Window { sizes, strides: ones.clone(), dilations: ones }, &edges)?,
            )
        }
        Op::Map => ("map", none.with("dimensions", &*(0..operand().rank()).collect::<Dims>())),
        Op::SortBy(axis) => ("sort", none.with("dimension", *axis).with("is_stable", true)),
        Op::Dot(axes) => {
            let attributes = none
                .with("lhs_batching_dimensions", &*axes.lhs_batch)
                .with("rhs_batching_dimensions", &*axes.rhs_batch);
            (
                "dot_general",
                attributes
                    .with("lhs_contracting_dimensions", &*axes.lhs_contracting)
                    .with("rhs_contracting_dimensions", &*axes.rhs_contracting),
            )
        }
        Op::Convolution(spec) => {
            let edges: Vec<i64> =
                spec.padding.iter().flat_map(|p| [p.low as i64, p.high as i64]).collect();
            let mut attributes = none
                .with("window_strides", &*spec.strides)
                .with("padding", pairs(&edges)?)
                .with(
                    "lhs_dilation",
                    &*spec.padding.iter().map(|p| p.interior.saturating_add(1)).collect::<Dims>(),
                )
                .with("rhs_dilation", &*spec.kernel_dilations)
                .with("window_reversal", vec![0; spec.padding.len()])
                .with("feature_group_count", spec.feature_groups)
                .with("batch_group_count", spec.batch_groups);
            for (order, ([first, second], spatial)) in
                [&spec.input_order, &spec.kernel_order, &spec.output_order]
                    .into_iter()
                    .zip(CONVOLUTION_AXES)
            {
                attributes = attributes
                    .with(first.1, order[0])
                    .with(second.1, order[1])
                    .with(spatial, &order[2..]);
            }
            if spec.highest_precision {
                let both = vec![Attribute::word("HIGHEST"); 2];
                attributes.set("precision_config", Attribute::List(both.into()));
            }
            ("convolution", attributes)
        }
        Op::Fft { inverse } => {
            let kind = Attribute::word(if *inverse { "IFFT" } else { "FFT" });
            (
                "fft",
                none.with("fft_type", kind)
                    .with("fft_length", &operand().dims[operand().rank() - 1..]),
            )
        }
        &Op::RealFft { inverse, length } => {
            let kind = Attribute::word(if inverse { "IRFFT" } else { "RFFT" });
            ("fft", none.with("fft_type", kind).with("fft_length", &[length][..]))
        }
        Op::Factor(_) => ("cholesky", none.with("lower", true)),
        Op::TriangularSolve { lower, unit_diagonal } => {
            let attributes = none
                .with("left_side", true)
                .with("lower", *lower)
                .with("unit_diagonal", *unit_diagonal);
            ("triangular_solve", attributes.with("transpose_a", Attribute::word("NO_TRANSPOSE")))
        }
        Op::Rng { distribution, .. } => {
            let name = if *distribution == Distribution::Normal { "NORMAL" } else { "UNIFORM" };
            ("rng", none.with("rng_distribution", Attribute::word(name)))
        }
        Op::Conditional => (if operand().dtype == DType::Pred { "if" } else { "case" }, none),
        Op::Fusion(_) => ("call", none),
        op @ (Op::Call | Op::While | Op::AfterAll | Op::Infeed(_) | Op::Outfeed) => {
            (op.name(), none)
        }
        #[allow(unreachable_patterns, reason = "some are above")]
        op @ (Op::Sort(_) | other_ops!()) => {
            unreachable!("{} has been decomposed, or needs no operation", op.name())
        }
    })
}

/// `edges` are the low and the high padding of each axis.
pub fn window(window: &Window, edges: &[i64]) -> Result<Attributes> {
    Ok(Attributes::default()
        .with("window_dimensions", &*window.sizes)
        .with("window_strides", &*window.strides)
        .with("base_dilations", vec![1; window.sizes.len()])
        .with("window_dilations", &*window.dilations)
        .with("padding", pairs(edges)?))
}

fn pairs(edges: &[i64]) -> rexla_hlo::Result<Literal> {
    let shape = ArrayShape::new(DType::S64, &[edges.len() / 2, 2]);
    Ok(Literal::from_scalars(shape, edges.iter().map(|&edge| Scalar::Int(edge.into())))?)
}

fn scatter(axes: &ScatterAxes) -> Attributes {
    Attributes::default()
        .with("update_window_dims", &*axes.update_window_dims)
        .with("inserted_window_dims", &*sorted(&axes.inserted_window_dims))
        .with("scatter_dims_to_operand_dims", &*axes.scatter_dims_to_operand_dims)
        .with("index_vector_dim", axes.index_vector_dim)
}

pub fn sorted(axes: &[usize]) -> Dims {
    let mut sorted = Dims::from_slice(axes);
    sorted.sort_unstable();
    sorted
}
