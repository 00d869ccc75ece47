//! What `Rexla.Instruction` asks of a builder: an op, or something decomposed into several.

use rexla_compose::{Draft, Sliding, Transform, Transposition, Triangle, Value, expect};
use rexla_hlo::{BinaryOp, Distribution, Factorization, Op, Padding, Region, ScatterAxes, Window};
use rexla_tensor::{ArrayShape, DType, Dims};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Op(Op),
    Binary(BinaryOp, Dims),
    Select,
    Clamp,
    Bitcast(DType),
    Dot,
    Rng(Distribution, ArrayShape),
    Map(Dims),
    Reduce(Dims),
    ReduceWindows(Window, Vec<Padding>),
    SelectAndScatter(Window, Vec<Padding>),
    Unpool(Window, Vec<Padding>, Dims),
    Scatter(ScatterAxes),
    Fft {
        inverse: bool,
        length: usize,
    },
    Factor(Factorization),
    Eigh {
        lower: bool,
    },
    TriangularSolve {
        left_side: bool,
        lower: bool,
        unit_diagonal: bool,
        transposed: bool,
        conjugated: bool,
    },
}

impl Request {
    pub fn name(&self) -> &'static str {
        if let Request::Op(op) = self { op.name() } else { "op" }
    }

    pub fn write<'a>(
        self,
        draft: &'a Draft,
        operands: &[Value<'a>],
        regions: Vec<Region>,
    ) -> Value<'a> {
        match (self, operands, &*regions) {
            // Nx's lowering asks for many that change nothing, which would clutter exports and pictures.
            (Self::Op(op @ (Op::Reshape(_) | Op::Convert(_))), &[x], [])
                if draft
                    .read(|graph| graph.infer(&op, &[x.id], &[]))
                    .is_ok_and(|shape| shape == x.shape()) =>
            {
                x
            }
            (Self::Op(op), ..) => draft.add_with_regions(op, operands, regions),
            (Self::Binary(op, axes), &[x, y], []) => x.binary_on(op, y, &axes),
            (Self::Select, &[pred, yes, no], []) => pred.select(yes, no),
            (Self::Clamp, &[x, least, greatest], []) => x.max(least).min(greatest),
            (Self::Bitcast(dtype), &[x], []) => x.bitcast(dtype),
            (Self::Dot, &[x, y], []) => x.dot(y),
            (Self::Rng(distribution, shape), [a, _], []) => {
                expect!(
                    draft,
                    a.dtype() == shape.dtype,
                    "expected scalars of type {}",
                    shape.dtype
                );
                draft.add(Op::Rng { distribution, dims: shape.dims }, operands)
            }
            (Self::Map(axes), [x], [function]) => {
                let is_whole = axes.iter().copied().eq(0..x.rank());
                expect!(draft, is_whole, "expected all {} axes in order, got {axes:?}", x.rank());
                draft.map(function, operands)
            }
            (Self::Reduce(axes), _, [step]) => draft.reduce(operands, step, &axes),
            (Self::ReduceWindows(window, padding), _, [step]) => {
                draft.reduce_windows(operands, step, &Sliding { window, padding })
            }
            (Self::SelectAndScatter(window, padding), &[x, source, initial], [select, update]) => x
                .select_and_scatter(
                    [source, initial],
                    [select, update],
                    &Sliding { window, padding },
                ),
            (Self::Unpool(window, padding, dims), &[chosen, source, initial], []) => {
                let ranks = [chosen.rank(), window.sizes.len(), padding.len()];
                expect!(draft, ranks == [dims.len(); 3], "expected windows of {} axes", dims.len());
                chosen.unpool([source, initial], BinaryOp::Add, &Sliding { window, padding }, &dims)
            }
            (Self::Scatter(axes), _, [update]) => draft.scatter(operands, update, axes),
            (Self::Fft { inverse, length }, [x], []) => {
                x.fourier(if inverse { Transform::Inverse } else { Transform::Forward }, &[length])
            }
            (Self::Factor(kind), [x], []) => x.factor(kind),
            (Self::Eigh { lower }, [x], []) => x.eigh(lower),
            (
                Self::TriangularSolve { left_side, lower, unit_diagonal, transposed, conjugated },
                &[a, b],
                [],
            ) => {
                let transposition = match (transposed, conjugated) {
                    (false, _) => Transposition::None,
                    (true, false) => Transposition::Transpose,
                    (true, true) => Transposition::Adjoint,
                };
                a.solve_triangular(b, Triangle { left_side, lower, unit_diagonal, transposition })
            }
            _ => draft
                .fail(format!("cannot take these operands with {} computations", regions.len())),
        }
    }
}
