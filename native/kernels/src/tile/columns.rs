//! Reduces the middle axis of `[outer, length, inner]` by accumulating tile after tile. This
//! serves leading axes, and rows too long to hold.
//!
//! A long axis is cut into parts whose totals are reduced in turn, which bounds rounding error
//! and gives threads their tasks. The cuts depend on the shape alone.

use super::{Binding, Builder, Machine, Program};
use crate::combine::Combine;
use crate::movement;
use crate::parallel::{self, Work};
use crate::workspace::Workspace;
use rexla_hlo::BinaryOp;
use rexla_tensor::{DType, Layout, OutOfMemory};

/// How many values one accumulator lane takes in.
const DEPTH: usize = 128;

#[derive(Debug)]
pub struct ColumnReduction {
    program: Program,
    combine: Combine,
    identity: Vec<u8>,
    length: usize,
    inner: usize,
    /// Short rows go through a tile several at a time.
    rows_per_tile: usize,
    parts: usize,
    /// Reduces the parts, when there are several.
    next: Option<Box<ColumnReduction>>,
}

impl ColumnReduction {
    /// Reduces the value that `program` taps, whose elements form `[_, length, inner]`.
    pub fn new(program: Program, op: BinaryOp, dtype: DType, length: usize, inner: usize) -> Self {
        let combine = Combine::new(op, dtype).expect("a combiner on a native type");
        let mut identity = vec![0; dtype.width()];
        op.identity(dtype).expect("a combiner").write(dtype, &mut identity);

        let rows_per_tile = (program.tile / inner).clamp(1, length);
        let parts = length.div_ceil(rows_per_tile * DEPTH);
        let next = (parts > 1).then(|| {
            let totals = program.elements / length * parts;
            let mut builder = Builder::new(totals, 1);
            let value = builder.input(0, &Layout::dense(&[totals]), dtype);
            Box::new(Self::new(builder.finish(&[], Some(value)), op, dtype, parts, inner))
        });
        Self { program, combine, identity, length, inner, rows_per_tile, parts, next }
    }

    pub fn work(&self) -> Work {
        self.program.work.saturating_add(self.program.elements)
    }

    /// Fills `out` with the totals, and `outputs` with whatever else the program writes.
    pub fn run(
        &self,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        out: &mut [u8],
    ) -> Result<(), OutOfMemory> {
        let binding = Binding::new(&self.program, inputs, outputs);
        let Some(next) = &self.next else { return self.reduce_parts(&binding, out) };
        let mut totals = Workspace::take(out.len() * self.parts)?;
        self.reduce_parts(&binding, &mut totals)?;
        next.run(&[&totals], &mut [], out)
    }

    /// Fills `totals`, which is `[outer, parts, inner]`.
    fn reduce_parts(&self, binding: &Binding, totals: &mut [u8]) -> Result<(), OutOfMemory> {
        let (width, tile) = (self.identity.len(), self.program.tile);
        let count = totals.len() / width;
        let per_task = parallel::items_per_task(self.work() / count);
        let per_task = per_task.next_multiple_of(self.inner.min(tile));
        let tasks = totals.chunks_mut(per_task * width).enumerate();
        let start = || Ok((binding.machine()?, Workspace::take(tile * width)?));
        parallel::for_each_with(self.work(), tasks, start, |(machine, lanes), (task, mut out)| {
            let mut first = task * per_task;
            while !out.is_empty() {
                let columns = (self.inner - first % self.inner).min(tile).min(out.len() / width);
                let (slab, rest) = out.split_at_mut(columns * width);
                self.reduce_slab(machine, first, lanes, slab);
                (first, out) = (first + columns, rest);
            }
        })
    }

    /// Fills `out` with the totals from number `first` on, which all lie in one part.
    #[allow(unsafe_code)]
    fn reduce_slab(&self, machine: &mut Machine, first: usize, lanes: &mut [u8], out: &mut [u8]) {
        let (part, column) = (first / self.inner, first % self.inner);
        let (outer, part) = (part / self.parts, part % self.parts);
        let (columns, part_length) = (out.len() / self.identity.len(), self.rows_per_tile * DEPTH);
        let end = self.length.min((part + 1) * part_length);

        let lanes = &mut lanes[..self.rows_per_tile * out.len()];
        movement::fill(lanes, &self.identity);
        for row in (part * part_length..end).step_by(self.rows_per_tile) {
            let start = (outer * self.length + row) * self.inner + column;
            // SAFETY: each element belongs to one total, and so to one task. A tile has several
            // rows only when the slab spans them whole.
            let values = unsafe { machine.tap(start, self.rows_per_tile.min(end - row) * columns) };
            (self.combine.accumulate)(lanes, values);
        }

        let mut rows = self.rows_per_tile;
        while rows > 1 {
            let (low, high) = lanes[..rows * out.len()].split_at_mut(rows.div_ceil(2) * out.len());
            (self.combine.accumulate)(low, high);
            rows = rows.div_ceil(2);
        }
        out.copy_from_slice(&lanes[..out.len()]);
    }
}
