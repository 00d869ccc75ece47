//! The ops that apply a computation to elements.

use super::site::{Imported, Site};
use crate::error::Result;
use rexla_compose::{Sliding, Value, combiner};
use rexla_hlo::{Op, Padding, Region, Sort, UnaryOp, Window};
use rexla_tensor::{Class, DType, Dims, Shape};

impl<'a> Site<'a, '_, '_> {
    pub fn applying(&self) -> Imported<'a> {
        let (op, draft) = (self.op, self.draft);
        Ok(Some(match self.name() {
            "map" => draft.map(&self.scalar_function(0)?, &self.operands),
            "reduce" => {
                let step = self.scalar_function(0)?;
                draft.reduce(
                    &self.for_reducing(&self.operands, &step),
                    &step,
                    &op.sizes("dimensions")?,
                )
            }
            "reduce_window" => {
                self.reduce_windows(&self.operands, &self.scalar_function(0)?, &self.sliding()?)
            }
            "select_and_scatter" => {
                let ([x, source, initial], [select, update]) =
                    (self.take()?, [self.scalar_function(0)?, self.scalar_function(1)?]);
                let promoted = self.promoted(&[source, initial], &update);
                x.select_and_scatter(
                    [promoted[0], promoted[1]],
                    [&select, &update],
                    &self.sliding()?,
                )
            }
            "sort" => {
                let axis = op.attribute("dimension").map_or(Some(-1), |axis| axis.integer());
                let axis = axis.map(|axis| {
                    if axis < 0 {
                        axis + self.operands.first().map_or(0, |x| x.rank() as i64)
                    } else {
                        axis
                    }
                });
                let axis = axis
                    .and_then(|axis| usize::try_from(axis).ok())
                    .ok_or_else(|| self.invalid("there is no such axis"))?;
                draft.add_with_regions(
                    Op::SortBy(axis),
                    &self.operands,
                    vec![self.scalar_function(0)?],
                )
            }
            "top_k" => self.top_k(op.size("k")?, op.size_or("largest", 1)? != 0)?,
            _ => return Ok(None),
        }))
    }

    /// A computation may take wider types than its operands have.
    pub fn promoted(&self, operands: &[Value<'a>], function: &Region) -> Vec<Value<'a>> {
        let types =
            function.parameter_shapes().map(|shape| shape.as_array().map(|array| array.dtype));
        let promote =
            |(x, dtype): (&Value<'a>, Option<DType>)| dtype.map_or(*x, |dtype| x.convert(dtype));
        operands.iter().zip(types.chain(std::iter::repeat(None))).map(promote).collect()
    }

    /// A combiner's initial value is worked out, since JAX hides the identity behind a broadcast.
    fn for_reducing(&self, operands: &[Value<'a>], step: &Region) -> Vec<Value<'a>> {
        let mut operands = self.promoted(operands, step);
        if let ([_, initial], Some(_)) = (&mut *operands, combiner(step))
            && let Some(literal) = self.constant(*initial)
        {
            *initial = self.draft.add(Op::Constant(literal), &[]);
        }
        operands
    }

    fn sliding(&self) -> Result<Sliding> {
        let (op, rank) = (self.op, self.leading::<1>()?[0].rank());
        let window = Window {
            sizes: op.sizes_or("window_dimensions", 1, rank)?,
            strides: op.sizes_or("window_strides", 1, rank)?,
            dilations: op.sizes_or("window_dilations", 1, rank)?,
        };
        Ok(Sliding {
            window,
            padding: self
                .padding(op.integers("padding")?, op.sizes_or("base_dilations", 1, rank)?)?,
        })
    }

    pub fn reduce_windows(
        &self,
        operands: &[Value<'a>],
        step: &Region,
        sliding: &Sliding,
    ) -> Value<'a> {
        let operands = self.for_reducing(operands, step);
        scan(&operands, step, sliding)
            .unwrap_or_else(|| self.draft.reduce_windows(&operands, step, sliding))
    }

    /// A tuple of the values and their s32 positions. Floats are in IEEE's total order.
    pub fn top_k(&self, keep: usize, descending: bool) -> Result<Value<'a>> {
        let [x] = self.leading()?;
        let axis = x.axis_from_end(1);
        let key = if x.dtype().class() == Class::Float { x.unary(UnaryOp::OrderKey) } else { x };
        let positions = key.apply(Op::Sort(Sort { axis, descending, keep, positions: true }));
        Ok(self.draft.tuple(&[x.take_from_lanes(axis, positions), positions.convert(DType::S32)]))
    }
}

/// A short running reduction by a function keeps the order in which its windows were written.
const SHORTEST_SCAN: usize = 16;

/// StableHLO writes a running reduction as windows as long as the axis, padded on one side. It takes
/// the initial values to be neutral, and leaves the order open.
fn scan<'a>(
    operands: &[Value<'a>],
    step: &Region,
    Sliding { window, padding }: &Sliding,
) -> Option<Value<'a>> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let (x, axis) = (*arrays.first()?, window.sizes.iter().position(|&size| size > 1)?);
    let is_reversed = padding.get(axis)?.low == 0;
    let own = |a: usize| if a == axis { x.size(axis) } else { 1 };
    let edges =
        |a| if is_reversed { (0, own(a) as isize - 1, 0) } else { (own(a) as isize - 1, 0, 0) };
    let ones = Dims::from_elem(1, x.rank());
    let is_scan = window.sizes.iter().copied().eq((0..x.rank()).map(own))
        && (window.strides == ones && window.dilations == ones)
        && padding.iter().copied().eq((0..x.rank()).map(|a| Padding::from(edges(a))));
    let flip = |x: Value<'a>| if is_reversed { x.apply(Op::Reverse([axis][..].into())) } else { x };
    match (combiner(step), initial) {
        _ if !is_scan => None,
        (Some(combiner), [initial]) => {
            let is_plain = *step.result_shape() == Shape::array(x.dtype(), &[])
                && initial.rank() == 0
                && initial.known() == combiner.identity(x.dtype());
            is_plain.then(|| flip(flip(x).apply(Op::Scan { combiner, axis })))
        }
        _ if x.size(axis) < SHORTEST_SCAN => None,
        _ => {
            let operands: Vec<Value> =
                arrays.iter().map(|&x| flip(x)).chain(initial.to_vec()).collect();
            let scanned =
                x.draft.add_with_regions(Op::ScanWith(axis), &operands, vec![step.clone()]);
            let results: Vec<Value> = scanned.elements().into_iter().map(flip).collect();
            Some(x.draft.packed_like(step.result_shape(), &results))
        }
    }
}
