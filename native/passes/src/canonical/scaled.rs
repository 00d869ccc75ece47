//! Finds matmuls by narrow integers, where groups of terms share a scale.
//!
//! If the rows are such integers too, there are two ways to write that: as a dot of both operands times
//! their scales, or as a dot of integers for each group, whose results are scaled and summed. Either is a
//! product of *factors*, each an array behind views and exact conversions, so their order does not matter.

use super::Canonicalizer;
use crate::rewrite::{Rewrite, inverse};
use rexla_hlo::{BinaryOp, DotAxes, Id, Op, Result, ScaledDot, limits};
use rexla_tensor::{Class, DType, Dims, Layout, Scalar};
use smallvec::smallvec;
use std::cmp::Reverse;

const DEEPEST: usize = 12;
const MOST_FACTORS: usize = 6;
/// Fewer would not fill a vector.
const FEWEST_COLUMNS: usize = 8;

/// Rows of floats convert each weight again, so more of them are better served by a block of floats.
const MOST_FLOAT_ROWS: usize = 2;

/// The layout has the product's elements in order, in whatever axes.
struct Factor {
    array: Id,
    layout: Layout,
}

/// An operand as `[lines, k]`.
struct Side {
    values: Factor,
    /// As `[lines, groups]`.
    scales: Vec<Factor>,
    lines: usize,
    groups: usize,
}

impl Canonicalizer {
    /// Of `[1.., m, k]` and `[1.., k, n]`.
    pub(super) fn as_scaled_dot(&mut self, lhs: Id, rhs: Id) -> Result<Option<Id>> {
        let (left, right) = (self.array(lhs), self.array(rhs));
        let ([.., m, k], [.., n]) = (&*left.dims, &*right.dims) else { return Ok(None) };
        if left.dtype != DType::F32 || left.count() != m * k {
            return Ok(None);
        }
        let factors = rearranged(self.factors(rhs, DEEPEST, true), &[*k, *n], &[1, 0]);
        let Some(right) = factors.and_then(|factors| self.side(factors, *n, *k)) else {
            return Ok(None);
        };
        if let Some(left) = self.side(self.factors(lhs, DEEPEST, true), *m, *k) {
            return self.scaled_dot([left, right], *k);
        }
        let (values, one) =
            (self.reshape(lhs, &[*m, *k])?, self.graph.scalar(DType::F32, Scalar::Int(1))?);
        let has_bytes = self.array(right.values.array).dtype == DType::S8;
        if right.groups == 1 && has_bytes {
            return self.scaled_afterwards(values, &right).map(Some);
        } else if *m > MOST_FLOAT_ROWS || has_bytes && !right.values.layout.is_contiguous() {
            // A loop nest takes rows of bytes faster, since it need not transpose them.
            return Ok(None);
        }
        let values = Factor { array: values, layout: Layout::dense(&[*m, *k]) };
        let scales = vec![Factor { array: one, layout: repeated(*m) }];
        self.scaled_dot([Side { values, scales, lines: *m, groups: 1 }, right], *k)
    }

    /// With one scale for each column, the matmul need only widen its weights.
    fn scaled_afterwards(&mut self, rows: Id, right: &Side) -> Result<Id> {
        let (wide, inner) =
            (self.convert(right.values.array, DType::F32)?, self.array(rows).dims[1]);
        let columns = self.viewed(wide, &right.values.layout, [right.lines, inner])?;
        let [lhs_contracting, rhs_contracting] = [smallvec![1], smallvec![1]];
        let axes = DotAxes { lhs_contracting, rhs_contracting, ..DotAxes::default() };
        let (sums, scales) =
            (self.emit(Op::Dot(Box::new(axes)), &[rows, columns])?, self.scales(right)?);
        let scales = self.reshape(scales, &[right.lines])?;
        let scales = self
            .emit(Op::Broadcast { dims: self.array(sums).dims, axes: smallvec![1] }, &[scales])?;
        let scaled = self.emit(Op::Binary(BinaryOp::Multiply), &[sums, scales])?;
        // A sum is never -0.
        self.with_constant(BinaryOp::Add, scaled, Scalar::Int(0))
    }

    /// Of the sum of `x` over `axes`.
    pub(super) fn as_scaled_sum(&mut self, x: Id, axes: &[usize]) -> Result<Option<Id>> {
        let Some((sides, k, kept)) = self.summed_sides(x, axes) else { return Ok(None) };
        let Some(product) = self.scaled_dot(sides, k)? else { return Ok(None) };
        let dims = self.array(x).dims;
        let product =
            self.reshape(product, &kept.iter().map(|&axis| dims[axis]).collect::<Dims>())?;
        let places: Dims =
            kept.iter().map(|axis| kept.iter().filter(|&other| other < axis).count()).collect();
        self.transpose(product, inverse(&places)).map(Some)
    }

    /// With the terms of each, and the axes of `x` that make the rows and then the columns.
    fn summed_sides(&self, x: Id, axes: &[usize]) -> Option<([Side; 2], usize, Dims)> {
        let whole = Some(self.array(x))
            .filter(|x| x.dtype == DType::F32 && !self.integer_dots.is_empty())?;
        let mut scales = self.factors(x, DEEPEST, true);
        let sums = scales
            .remove(scales.iter().position(|own| self.integer_dots.contains_key(&own.array))?);
        let [lhs, rhs] = self.integer_dots[&sums.array];
        let ([.., m, size], [.., n]) = (&*self.array(lhs).dims, &*self.array(rhs).dims) else {
            return None;
        };
        let (m, size, n) = (*m, *size, *n);
        let groups = self.array(lhs).count() / m / size;

        // In the order of the dot's result, the summed axes must be its batch.
        let (layout, mut order) =
            (sums.layout.reshape(&whole.dims)?, Dims::from_iter(0..whole.rank()));
        order.sort_by_key(|&axis| (!axes.contains(&axis), Reverse(layout.strides[axis])));
        let summed: usize = axes.iter().map(|&axis| whole.dims[axis]).product();
        (layout.select_axes(order.clone()).is_contiguous() && summed == groups).then_some(())?;

        let mut sides = [
            rearranged(self.factors(lhs, DEEPEST, false), &[groups, m, size], &[1, 0, 2])?,
            rearranged(self.factors(rhs, DEEPEST, false), &[groups * size, n], &[1, 0])?,
        ];
        for Factor { array, layout } in rearranged(scales, &whole.dims, &order)? {
            let [group, row, column] = layout.split([groups, m, n])?;
            let is_uniform = |axis: &Layout| axis.count() == 1 || *axis.strides == [0];
            let (side, lines) = match (is_uniform(&row), is_uniform(&column)) {
                (_, true) => (0, row),
                (true, _) => (1, column),
                _ => return None,
            };
            sides[side].push(Factor { array, layout: joined([lines, group, repeated(size)]) });
        }
        let ([left, right], k) = (sides, groups * size);
        Some(([self.side(left, m, k)?, self.side(right, n, k)?], k, order[axes.len()..].into()))
    }

    /// What `x` is the product of. What has been broadcast is small, and is not taken apart.
    fn factors(&self, x: Id, depth: usize, multiplies: bool) -> Vec<Factor> {
        let (instruction, result) = (&self.graph[x], self.graph[x].array());
        let of =
            |at: usize, multiplies| self.factors(instruction.operands[at], depth - 1, multiplies);
        let source = || self.graph[instruction.operands[0]].array();
        let factors = match &instruction.op {
            _ if depth == 0 || self.integer_dots.contains_key(&x) => None,
            Op::Binary(BinaryOp::Multiply) if multiplies && result.dtype == DType::F32 => {
                let both =
                    [0, 1].map(|at| self.factors(instruction.operands[at], depth * 2 / 3, true));
                Some(both.into_iter().flatten().collect())
            }
            Op::Convert(to) if keeps_values(source().dtype, *to) => Some(of(0, false)),
            Op::Reshape(_) => Some(of(0, multiplies)),
            Op::Transpose(order) => rearranged(of(0, multiplies), &source().dims, order),
            Op::Broadcast { dims, axes } => changed(of(0, false), &source().dims, |own| {
                let moved = |(to, &size)| match axes.iter().position(|&axis| axis == to) {
                    Some(from) if own[from].count() == size => own[from].clone(),
                    _ => repeated(size),
                };
                joined(dims.iter().enumerate().map(moved))
            }),
            _ => None,
        };
        let whole = || vec![Factor { array: x, layout: Layout::dense(&result.dims) }];
        factors.filter(|factors| factors.len() <= MOST_FACTORS).unwrap_or_else(whole)
    }

    fn side(&self, mut scales: Vec<Factor>, lines: usize, k: usize) -> Option<Side> {
        let is_values = |own: &Factor| {
            let array = self.graph[own.array].array();
            matches!(array.dtype, DType::S8 | DType::S4 | DType::U4) && array.count() == lines * k
        };
        let values = scales.remove(scales.iter().position(is_values)?);
        let mut size = k;
        for Factor { layout, .. } in &scales {
            let [_, inner] = layout.split([lines, k])?;
            let shared = *inner.dims.last().filter(|_| inner.strides.last() == Some(&0))?;
            size =
                Some(size.min(shared)).filter(|&least| size.max(shared).is_multiple_of(least))?;
        }
        for Factor { layout, .. } in &mut scales {
            [*layout, _] = layout.split([lines * k / size, size])?;
        }
        let fits = |own: &Factor| own.layout.dims.len() <= limits::RANK;
        (size.is_multiple_of(ScaledDot::STEP)
            && !scales.is_empty()
            && scales.iter().chain([&values]).all(fits))
        .then_some(Side { values, scales, lines, groups: k / size })
    }

    fn scaled_dot(&mut self, mut sides: [Side; 2], k: usize) -> Result<Option<Id>> {
        let dtype = |side: &Side| self.graph[side.values.array].array().dtype;
        let is_swapped = dtype(&sides[0]).is_sub_byte() || sides[1].lines < FEWEST_COLUMNS;
        sides.rotate_left(usize::from(is_swapped));
        let ([left, right], n) = (&sides, sides[1].lines);
        let is_transposed = right.values.layout.is_contiguous();
        let by_rows =
            right.values.layout.split([n, k]).map(|[lines, inner]| joined([inner, lines]));
        let is_stored = is_transposed || by_rows.is_some_and(|layout| layout.is_contiguous());
        if dtype(left).is_sub_byte()
            || !dtype(right).is_integer()
            || n < FEWEST_COLUMNS
            || !is_stored
        {
            return Ok(None);
        }

        let weights =
            self.reshape(right.values.array, &if is_transposed { [n, k] } else { [k, n] })?;
        let values = self.viewed(left.values.array, &left.values.layout, [left.lines, k])?;
        let (left_scales, right_scales) = (self.scales(left)?, self.scales(right)?);
        let operands = [values, left_scales, weights, self.transpose(right_scales, [1, 0])?];
        let product = self
            .graph
            .add(Op::ScaledDot(ScaledDot { is_transposed, ..ScaledDot::default() }), &operands)?;
        if is_swapped { self.transpose(product, [1, 0]).map(Some) } else { Ok(Some(product)) }
    }

    fn scales(&mut self, side: &Side) -> Result<Id> {
        let mut product = None;
        for Factor { array, layout } in &side.scales {
            let wide = self.convert(*array, DType::F32)?;
            let own = self.viewed(wide, layout, [side.lines, side.groups])?;
            product = Some(match product {
                Some(others) => self.emit(Op::Binary(BinaryOp::Multiply), &[others, own])?,
                None => own,
            });
        }
        Ok(product.expect("a side has scales"))
    }

    /// The views that give this `layout`, which has each of the array's elements.
    fn viewed(&mut self, array: Id, layout: &Layout, dims: [usize; 2]) -> Result<Id> {
        let runs = layout.collapsed();
        let mut axes: Dims = (0..runs.dims.len()).filter(|&axis| runs.strides[axis] != 0).collect();
        axes.sort_by_key(|&axis| Reverse(runs.strides[axis]));
        let stored = self.reshape(array, &runs.select_axes(axes.clone()).dims)?;
        let spread = self.emit(Op::Broadcast { dims: runs.dims, axes }, &[stored])?;
        self.reshape(spread, &dims)
    }
}

/// A group's sum is small enough for f32 to hold it.
fn keeps_values(from: DType, to: DType) -> bool {
    match (from.integer_range(), to.integer_range()) {
        (Some(from), Some(to)) => to.0 <= from.0 && from.1 <= to.1,
        _ => to == DType::F32 && from.bits() <= 32 && from.class() != Class::Complex,
    }
}

fn repeated(size: usize) -> Layout {
    Layout::dense(&[]).broadcast(&[size], &[])
}

fn joined(axes: impl IntoIterator<Item = Layout>) -> Layout {
    let runs = axes.into_iter().flat_map(|axis| axis.dims.into_iter().zip(axis.strides));
    let (dims, strides) = runs.unzip();
    Layout { offset: 0, dims, strides }.collapsed()
}

/// The same factors after a transpose.
fn rearranged(factors: Vec<Factor>, dims: &[usize], order: &[usize]) -> Option<Vec<Factor>> {
    changed(factors, dims, |axes| joined(order.iter().map(|&axis| axes[axis].clone())))
}

/// Makes each factor's layout anew from its part along each of these axes.
fn changed(
    mut factors: Vec<Factor>,
    dims: &[usize],
    change: impl Fn(&[Layout]) -> Layout,
) -> Option<Vec<Factor>> {
    for Factor { layout, .. } in &mut factors {
        let mut axes = Vec::new();
        for &size in dims {
            let [axis, rest] = layout.split([size, layout.count() / size])?;
            axes.push(axis);
            *layout = rest;
        }
        *layout = change(&axes);
    }
    Some(factors)
}
