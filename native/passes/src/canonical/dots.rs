//! A dot becomes a batch of matmuls, or a sum of products where a loop nest does better.

use super::Canonicalizer;
use crate::rewrite::{Rewrite, inverse};
use rexla_hlo::{BinaryOp, DotAxes, Id, Op, Result, limits, other_axes};
use rexla_tensor::{ArrayShape, DType, Dims, Layout};
use smallvec::smallvec;
use std::cmp::Reverse;

/// Up to so many multiplications, or with so small an operand, a matmul is
/// a loop nest.
const TINY_MATMUL: usize = 1024;
/// Nor is one of so few steps along its rows worth the start of a kernel.
const BRIEF_MATMUL: usize = 2048;
const TINY_OPERAND: usize = 32;
const SHORT_AXIS: usize = 9;
/// So few terms cost less than storing their sum.
const FEW_TERMS: usize = 6;
const DEEPEST_WIDENING: usize = 8;
const MOST_VIEWS: usize = 8;
const SMALLEST_GROUP: usize = 16;
const LANES: usize = 64;

impl Canonicalizer {
    pub(super) fn dot(
        &mut self,
        lhs: Id,
        rhs: Id,
        axes: &DotAxes,
        result: &ArrayShape,
    ) -> Result<Id> {
        let (lhs, rhs) = (self.widen_first(lhs)?, self.widen_first(rhs)?);
        let free = |x, batch: &[usize], contracting: &[usize]| {
            other_axes(self.array(x).rank(), &[batch, contracting].concat())
        };
        let lhs_free = free(lhs, &axes.lhs_batch, &axes.lhs_contracting);
        let rhs_free = free(rhs, &axes.rhs_batch, &axes.rhs_contracting);
        let has_plain_rows =
            rhs_free.last().is_some_and(|&last| last + 1 == self.array(rhs).rank())
                && !matches!(&self.graph[rhs].op, Op::Transpose(order) if !order.is_sorted());
        let lhs = self.regroup(lhs, &axes.lhs_batch, [&lhs_free, &axes.lhs_contracting])?;
        let rhs = self.regroup(rhs, &axes.rhs_batch, [&axes.rhs_contracting, &rhs_free])?;

        let matmul = self.matmul(lhs, rhs, has_plain_rows)?;
        let matmul = self.reshape(matmul, &result.dims)?;
        if result.dtype == DType::S32 {
            self.integer_dots.insert(matmul, [lhs, rhs]);
        }
        Ok(matmul)
    }

    fn matmul(&mut self, lhs: Id, rhs: Id, has_plain_rows: bool) -> Result<Id> {
        if let Some(sums) = self.as_scaled_dot(lhs, rhs)? {
            return Ok(sums);
        } else if let Some(sums) = self.as_reduction(lhs, rhs, has_plain_rows)? {
            return Ok(sums);
        } else if let Some(sums) = self.as_interleaved_reduction(lhs, rhs)? {
            return Ok(sums);
        } else if let Some(sums) = self.as_widening_reduction(lhs, rhs)? {
            return Ok(sums);
        }
        let batch = self.array(lhs).rank() - 2;
        let standard = DotAxes {
            lhs_batch: (0..batch).collect(),
            lhs_contracting: smallvec![batch + 1],
            rhs_batch: (0..batch).collect(),
            rhs_contracting: smallvec![batch],
        };
        self.graph.add(Op::Dot(Box::new(standard)), &[lhs, rhs])
    }

    /// Tiny matrices leave a matmul's vectors empty, and an inner product has nothing to reuse. As
    /// sums of products they fuse, and the batch can fill the lanes.
    fn as_reduction(&mut self, lhs: Id, rhs: Id, has_plain_rows: bool) -> Result<Option<Id>> {
        let (mut dims, columns) =
            (self.array(lhs).dims, self.array(rhs).dims[self.array(rhs).rank() - 1]);
        let (batch, [rows, inner]) = (dims.len() - 2, [2, 1].map(|back| dims[dims.len() - back]));
        let is_tiny = rows.saturating_mul(inner).saturating_mul(columns) <= TINY_MATMUL;
        let is_short = inner.saturating_mul(rows.min(columns)) <= TINY_OPERAND
            && inner.max(rows.min(columns)) <= SHORT_AXIS;
        let vectors = rows.saturating_mul(inner).saturating_mul(columns.div_ceil(8).max(4));
        let is_brief = has_plain_rows
            && vectors <= BRIEF_MATMUL
            && dims[..batch].iter().all(|&size| size == 1);
        if !is_tiny && !is_short && !is_brief && inner > FEW_TERMS && rows * columns > 1
            || dims.len() == limits::RANK
        {
            return Ok(None);
        }
        dims.push(columns);
        let places = [(0..batch + 2).collect(), (0..batch).chain([batch + 1, batch + 2]).collect()];
        let mut factors = [lhs, rhs];
        for (factor, axes) in factors.iter_mut().zip(places) {
            *factor = self.emit(Op::Broadcast { dims: dims.clone(), axes }, &[*factor])?;
        }
        let terms = self.emit(Op::Binary(BinaryOp::Multiply), &factors)?;
        self.emit(Op::Reduce { combiner: BinaryOp::Add, axes: smallvec![batch + 1] }, &[terms])
            .map(Some)
    }

    /// The heads in a cache of keys or values take turns in memory. With one row each, a sum that takes
    /// them in that order reads the cache as one stream, where no microkernel does.
    fn as_interleaved_reduction(&mut self, lhs: Id, rhs: Id) -> Result<Option<Id>> {
        let (left, right, strides) =
            (self.array(lhs).dims, self.array(rhs).dims, self.strides(rhs));
        let inner = left.len() - 2;
        let [near, far] =
            [strides[inner].min(strides[inner + 1]), strides[inner].max(strides[inner + 1])];
        let is_interleaved =
            (0..inner).any(|axis| right[axis] > 1 && (1..far).contains(&strides[axis]));
        if left[inner] > 1 || near != 1 || !is_interleaved {
            return Ok(None);
        }
        let head = right[inner + usize::from(strides[inner + 1] == 1)];
        let stored = match self.narrow_type(rhs, DEEPEST_WIDENING) {
            None => Some(self.array(rhs).dtype),
            narrow => narrow.filter(|_| self.is_only_widened(rhs)),
        };
        if stored.is_some_and(|own| rexla_matmul::reads_interleaved(own, head)) {
            return Ok(None);
        }
        let mut order: Dims = (0..right.len()).collect();
        order.sort_by_key(|&axis| (right[axis] > 1, Reverse(strides[axis])));
        let (stored, places) = (self.transpose(rhs, order.clone())?, inverse(&order));
        let vector = self.reshape(lhs, &right[..=inner])?;
        let products = self.times(stored, vector, places[..=inner].into())?;
        let sums = self.sum(products, places[inner])?;
        let mut dims = self.array(products).dims;
        dims[places[inner]] = 1;
        let sums = self.reshape(sums, &dims)?;
        self.transpose(sums, places).map(Some)
    }

    /// A vector uses each weight once, so narrow ones are best widened in registers, on their way
    /// from memory to the sum. The sum takes them in the order that they are stored in.
    fn as_widening_reduction(&mut self, lhs: Id, rhs: Id) -> Result<Option<Id>> {
        let (left, right) = (self.array(lhs).dims, self.array(rhs).dims);
        let (batch, inner) = (left.len() - 2, left[left.len() - 1]);
        let swapped = || (0..batch).chain([batch + 1, batch]);
        // The weights are `[batch.., inner, lines]`.
        let (vector, weights, stored) = match (left[batch], right[batch + 1]) {
            _ if left.len() + 2 >= limits::RANK => return Ok(None),
            (1, 32..) if self.is_only_widened(rhs) => return Ok(None),
            (1, _) if let Some(stored) = self.narrow_type(rhs, DEEPEST_WIDENING) => {
                (lhs, rhs, stored)
            }
            (_, 1) if let Some(stored) = self.narrow_type(lhs, DEEPEST_WIDENING) => {
                (rhs, self.transpose(lhs, swapped())?, stored)
            }
            _ => return Ok(None),
        };
        let (leading, lines) = (&left[..batch], self.array(weights).dims[batch + 1]);
        let sharing_a_byte = |size: usize| {
            Some(8 / stored.bits())
                .filter(|&count| count > 1 && size.is_multiple_of(count))
                .unwrap_or(1)
        };
        if self.strides(weights)[batch] != 1 {
            // Lanes take neighbouring bytes, so the sums of a byte's elements are kept apart.
            let together = sharing_a_byte(lines);
            let rows =
                self.reshape(weights, &[leading, &[inner, lines / together, together]].concat())?;
            let rows = self.transpose(rows, (0..=batch).chain([batch + 2, batch + 1]))?;
            let vector = self.reshape(vector, &[leading, &[inner]].concat())?;
            let products = self.times(rows, vector, (0..=batch).collect())?;
            let sums = self.sum(products, batch)?;
            return self.transpose(sums, swapped()).map(Some);
        }

        // A row is `[groups, lanes, together]`. Each lane keeps to one byte or element of every group,
        // so a group's scale is the same in all lanes.
        let together = sharing_a_byte(inner);
        let plain_group = [LANES * together, LANES * together / 2]
            .into_iter()
            .find(|&size| together > 1 && inner.is_multiple_of(size));
        let group = self
            .group(weights, inner, DEEPEST_WIDENING)
            .filter(|size| size.is_multiple_of(together))
            .or(plain_group)
            .unwrap_or(inner);
        let terms = [inner / group, group / together, together];
        let rows = self.transpose(weights, swapped())?;
        let rows = self.reshape(rows, &[leading, &[lines], &terms].concat())?;
        let vector = self.reshape(vector, &[leading, &terms].concat())?;
        let vector = self.transpose(vector, (0..=batch).chain([batch + 2, batch + 1]))?;
        let products = self.times(
            rows,
            vector,
            (0..batch).chain([batch + 1, batch + 3, batch + 2]).collect(),
        )?;
        [batch + 1, batch + 2, batch + 1]
            .into_iter()
            .try_fold(products, |x, axis| self.sum(x, axis))
            .map(Some)
    }

    /// The axes of `vector` land on these of `x`.
    fn times(&mut self, x: Id, vector: Id, axes: Dims) -> Result<Id> {
        let repeated = self.emit(Op::Broadcast { dims: self.array(x).dims, axes }, &[vector])?;
        self.emit(Op::Binary(BinaryOp::Multiply), &[repeated, x])
    }

    fn sum(&mut self, x: Id, axis: usize) -> Result<Id> {
        let mut dims = self.array(x).dims;
        match dims.remove(axis) {
            1 => self.reshape(x, &dims),
            _ => self.emit(Op::Reduce { combiner: BinaryOp::Add, axes: smallvec![axis] }, &[x]),
        }
    }

    /// How many neighbouring weights share a scale, if rows of `inner` are made in such groups.
    fn group(&self, x: Id, inner: usize, depth: usize) -> Option<usize> {
        let instruction = &self.graph[x];
        match instruction.op {
            Op::Broadcast { ref dims, .. } => dims.last().copied().filter(|&size| {
                (SMALLEST_GROUP..inner).contains(&size) && inner.is_multiple_of(size)
            }),
            ref op if depth > 0 && keeps_elements(op) => instruction
                .operands
                .iter()
                .find_map(|&operand| self.group(operand, inner, depth - 1)),
            _ => None,
        }
    }

    /// In the array behind the views that lead to it.
    fn strides(&self, x: Id) -> Vec<isize> {
        let sources = std::iter::successors(Some(x), |&id| {
            self.graph[id].op.is_view().then(|| self.graph[id].operands[0])
        });
        let sources: Vec<Id> = sources.take(2 * MOST_VIEWS).collect();
        let layout = sources.into_iter().rev().fold(None, |layout: Option<Layout>, id| {
            let viewed = layout
                .and_then(|layout| self.graph[id].op.view_layout(&layout, self.graph[id].array()));
            viewed.or_else(|| Some(Layout::dense(&self.graph[id].array().dims)))
        });
        layout.map_or_else(Vec::new, |layout| layout.strides.to_vec())
    }

    /// Whether it is views of an array that a microkernel can widen by itself.
    fn is_only_widened(&self, mut x: Id) -> bool {
        while matches!(self.graph[x].op, Op::Reshape(_) | Op::Transpose(_)) {
            x = self.graph[x].operands[0];
        }
        self.graph[x].op == Op::Convert(DType::F32)
            && rexla_matmul::widens(self.array(self.graph[x].operands[0]).dtype)
    }

    /// The type of the narrower array that it is made from element by element, if there is one.
    fn narrow_type(&self, x: Id, depth: usize) -> Option<DType> {
        let instruction =
            Some(&self.graph[x]).filter(|own| depth > 0 && keeps_elements(&own.op))?;
        instruction.operands.iter().find_map(|&operand| {
            let (source, from) = (&self.graph[operand], self.graph[operand].array().dtype);
            let widens = matches!(instruction.op, Op::Convert(to) if from.width() < to.width());
            let own = (widens && !matches!(source.op, Op::Broadcast { .. })).then_some(from);
            self.narrow_type(operand, depth - 1).or(own)
        })
    }

    /// Moves a widening ahead of the views before it. A matmul can then widen stretches of memory as
    /// it reads them, and leave the views to its strides.
    fn widen_first(&mut self, x: Id) -> Result<Id> {
        let Op::Convert(dtype) = self.graph[x].op else { return Ok(x) };
        let (mut source, mut views) = (self.graph[x].operands[0], Vec::new());
        while matches!(self.graph[source].op, Op::Transpose(_) | Op::Reshape(_))
            && views.len() < MOST_VIEWS
        {
            views.push(self.graph[source].op.clone());
            source = self.graph[source].operands[0];
        }
        if views.is_empty() || self.array(source).dtype.width() >= dtype.width() {
            return Ok(x);
        }
        let wide = self.convert(source, dtype)?;
        views.into_iter().rev().try_fold(wide, |viewed, view| self.emit(view, &[viewed]))
    }
}

fn keeps_elements(op: &Op) -> bool {
    op.is_elementwise() || matches!(op, Op::Reshape(_) | Op::Transpose(_))
}
