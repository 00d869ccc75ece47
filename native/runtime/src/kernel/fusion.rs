//! Translates a fusion's body into a tile program.

use super::Kernel;
use super::movement::Movement;
use rexla_hlo::{Computation, Fusion, Id, Instruction, Op};
use rexla_kernels::combine::{self, Combine};
use rexla_kernels::tile::{Builder, ColumnReduction, Value};
use rexla_linalg::Product;
use rexla_passes::ReductionShape;
use rexla_tensor::{Layout, Literal};
use smallvec::SmallVec;

/// What an instruction of the body stands for.
#[derive(Clone)]
enum Meaning<'a> {
    /// A view of an input, which no step has needed yet.
    View(usize, Layout),
    Splat(&'a Literal),
    Tiles(Value),
    /// Made by the kernel around the program.
    Outside,
}

pub fn kernel(fusion: Fusion, body: &Computation) -> Kernel {
    let row = if let Fusion::Row { row, .. } = fusion { row } else { 1 };
    let program = Builder::new(fusion.elements(), row);
    let mut translation =
        Translation { fusion, body, program, meanings: Vec::new(), loaded: Vec::new() };
    for (_, instruction) in body.instructions() {
        let meaning = translation.translate(instruction);
        translation.meanings.push(meaning);
        translation.loaded.push(None);
    }
    translation.finish()
}

struct Translation<'a> {
    fusion: Fusion,
    body: &'a Computation,
    program: Builder,
    meanings: Vec<Meaning<'a>>,
    /// The value of each view or splat that a step has needed.
    loaded: Vec<Option<Value>>,
}

impl<'a> Translation<'a> {
    fn translate(&mut self, instruction: &'a Instruction) -> Meaning<'a> {
        let (op, operands) = (&instruction.op, &instruction.operands);
        let is_column = matches!(self.fusion, Fusion::Column { .. });
        match op {
            Op::Parameter { index, .. } => {
                Meaning::View(*index, Layout::dense(&instruction.array().dims))
            }
            Op::Constant(scalar) => Meaning::Splat(scalar),
            Op::Tuple => Meaning::Outside,
            Op::Reduce { .. } if is_column => Meaning::Outside,
            _ if op.is_view() => match self.meanings[operands[0].index()] {
                Meaning::View(input, ref layout) => {
                    // Whatever reads a reshape that has no strides needs only the order.
                    let viewed = op.view_layout(layout, instruction.array());
                    Meaning::View(input, viewed.unwrap_or_else(|| layout.clone()))
                }
                Meaning::Tiles(rows) if self.count(operands[0]) != instruction.array().count() => {
                    Meaning::Tiles(self.program.spread(rows))
                }
                ref unchanged => unchanged.clone(),
            },
            _ => Meaning::Tiles(self.compute(instruction)),
        }
    }

    fn compute(&mut self, instruction: &Instruction) -> Value {
        let (op, result) = (&instruction.op, instruction.array());
        let level = self.program.level_of(result.count());
        let from = match (op, instruction.operands.last()) {
            (Op::Dot(_), _) => return self.program.fed(result.dtype),
            (_, None) => return self.program.position(level),
            (_, Some(&last)) => self.body[last].array().dtype,
        };
        let operands: SmallVec<[Value; 3]> =
            instruction.operands.iter().map(|&id| self.value(id)).collect();
        let (kernel, work) = match *op {
            Op::Reduce { combiner, .. } => (Combine::new(combiner, from).map(|c| c.reduce_rows), 2),
            Op::Scan { combiner, .. } => (Combine::new(combiner, from).map(|c| c.scan_rows), 20),
            Op::ArgReduce(search) => {
                (combine::search(from, search.greatest, search.last_tie_wins), 4)
            }
            _ => return self.program.elementwise(op, &operands, from, result.dtype),
        };
        self.program.rows(kernel.expect("a native type"), work, operands[0], result.dtype, level)
    }

    fn value(&mut self, id: Id) -> Value {
        let (shape, program) = (self.body[id].array(), &mut self.program);
        *self.loaded[id.index()].get_or_insert_with(|| match &self.meanings[id.index()] {
            Meaning::View(input, layout) => program.input(*input, layout, shape.dtype),
            Meaning::Splat(scalar) => program.splat(scalar, program.level_of(shape.count())),
            Meaning::Tiles(value) => *value,
            Meaning::Outside => unreachable!("nothing inside reads it"),
        })
    }

    fn count(&self, id: Id) -> usize {
        self.body[id].array().count()
    }

    fn finish(mut self) -> Kernel {
        let (body, root) = (self.body, self.body.root());
        let movement = match &self.meanings[root.index()] {
            Meaning::View(_, layout) => Some(Movement::read(layout.clone(), body[root].array())),
            Meaning::Splat(scalar) => Some(Movement::fill(scalar, body[root].array())),
            _ => None,
        };
        if let Some(movement) = movement {
            return Kernel::Movement(Box::new(movement));
        }
        let mut results =
            if body[root].op == Op::Tuple { &body[root].operands[..] } else { &[root] };
        let reduction = match self.fusion {
            Fusion::Column { .. } => results.split_off_last().map(|&id| &body[id]),
            _ => None,
        };
        let outputs: SmallVec<[Value; 4]> = results.iter().map(|&id| self.value(id)).collect();
        let tap = reduction.map(|reduction| self.value(reduction.operands[0]));
        let program = self.program.finish(&outputs, tap);

        if let Some(Instruction { op: Op::Reduce { combiner, axes }, operands, .. }) = reduction {
            let source = body[operands[0]].array();
            let ReductionShape { length, inner } = ReductionShape::new(&source.dims, axes);
            let reduction = ColumnReduction::new(program, *combiner, source.dtype, length, inner);
            return Kernel::Columns(Box::new(reduction));
        }
        let Some((_, dot)) = body.instructions().find(|(_, i)| matches!(i.op, Op::Dot(_))) else {
            return Kernel::Tiles(Box::new(program));
        };
        let [(left, lhs), (right, rhs)] =
            [0, 1].map(|side| match &self.meanings[dot.operands[side].index()] {
                Meaning::View(input, layout) => (*input, layout),
                _ => unreachable!("a dot reads buffers"),
            });
        let product = Box::new(Product::new(dot.array().dtype, lhs, rhs, program));
        Kernel::Product { product, operands: [left, right] }
    }
}
