//! Spells an instruction on tiny arrays out in scalar code. An array is then the offsets of its
//! elements, so views and concatenations cost nothing.

use super::Registers;
use super::machine::{Application, Instruction as Scalar};
use rexla_hlo::{BinaryOp, Computation, Id, Instruction, Op};
use rexla_kernels::map::Kernel;
use rexla_passes::ReductionShape;
use rexla_tensor::{ArrayShape, DType, Layout};
use smallvec::{SmallVec, smallvec};

/// Past this, vector kernels win.
const MOST_ELEMENTS: usize = 8;

type Elements = SmallVec<[usize; MOST_ELEMENTS]>;

/// `operands` and `results` are where those arrays start. Gives nothing if a kernel should do it.
pub fn lower(
    graph: &Computation,
    instruction: &Instruction,
    [operands, results]: [&[usize]; 2],
    registers: &mut Registers,
) -> Option<Vec<Scalar>> {
    let mut lowering = Lowering { code: Vec::new(), registers };
    match instruction.op {
        Op::Fusion(_) if instruction.regions[0].instructions().all(|(_, member)| suits(member)) => {
            lowering.fusion(&instruction.regions[0], operands, results)
        }
        Op::Concatenate(axis) if is_tiny(instruction.array()) => {
            let arrays = instruction.operands.iter().zip(operands);
            let arrays: Vec<_> =
                arrays.map(|(&id, &start)| dense(start, graph[id].array())).collect();
            let outer: usize = instruction.array().dims[..axis].iter().product();
            let parts = |index| {
                arrays.iter().flat_map(move |x| &x[index * x.len() / outer..][..x.len() / outer])
            };
            lowering.store(
                &(0..outer).flat_map(parts).copied().collect(),
                results[0],
                instruction.array(),
            );
        }
        _ => return None,
    }
    Some(lowering.code)
}

fn is_tiny(array: &ArrayShape) -> bool {
    array.count() <= MOST_ELEMENTS
}

fn suits(member: &Instruction) -> bool {
    match member.op {
        Op::Parameter { .. } | Op::Tuple => true,
        Op::Dot(_) | Op::ArgReduce(_) | Op::Scan { .. } => false,
        _ => is_tiny(member.array()),
    }
}

fn dense(start: usize, array: &ArrayShape) -> Elements {
    (0..array.count()).map(|index| start + index * array.dtype.width()).collect()
}

struct Lowering<'a> {
    code: Vec<Scalar>,
    registers: &'a mut Registers,
}

impl Lowering<'_> {
    fn fusion(&mut self, body: &Computation, operands: &[usize], results: &[usize]) {
        let root = body.root();
        let given = if body[root].op == Op::Tuple { &body[root].operands[..] } else { &[root] };
        let mut arrays: Vec<Elements> = Vec::with_capacity(body.instructions().len());
        for (id, member) in body.instructions() {
            let result = given.iter().position(|&other| other == id).map(|index| results[index]);
            let elements = match &member.op {
                Op::Tuple => Elements::new(),
                Op::Parameter { index, .. } => dense(operands[*index], member.array()),
                _ => self.member(body, member, &arrays, result),
            };
            arrays.push(elements);
        }
        for (&id, &start) in given.iter().zip(results) {
            self.store(&arrays[id.index()], start, body[id].array());
        }
    }

    /// What is computed goes straight to `result`, if there is one.
    fn member(
        &mut self,
        body: &Computation,
        member: &Instruction,
        arrays: &[Elements],
        result: Option<usize>,
    ) -> Elements {
        let (op, shape) = (&member.op, member.array());
        let operand = |id: &Id| (&arrays[id.index()], body[*id].array());
        let Some((last, source)) = member.operands.last().map(operand) else {
            let Op::Constant(literal) = op else {
                return (0..shape.count() as i64)
                    .map(|n| self.registers.constant(&n.to_ne_bytes()))
                    .collect();
            };
            return dense(self.registers.constant(literal.bytes()), shape);
        };
        if let Some(layout) = op.view_layout(&Layout::dense(&source.dims), shape) {
            return (0..shape.count()).map(|index| last[layout.offset_of(index)]).collect();
        }
        let is_same =
            |to: DType| to == source.dtype || (source.dtype, to) == (DType::Pred, DType::U8);
        if matches!(op, Op::Bitcast(_)) || matches!(op, &Op::Convert(to) if is_same(to)) {
            return last.clone();
        }

        let out = dense(result.unwrap_or_else(|| self.registers.allocate(shape.bytes())), shape);
        if let Op::Reduce { combiner, axes } = op {
            let ReductionShape { length, inner } = ReductionShape::new(&source.dims, axes);
            for (index, &out) in out.iter().enumerate() {
                let terms =
                    last[index / inner * length * inner + index % inner..].iter().step_by(inner);
                self.reduce(*combiner, shape.dtype, terms.take(length).copied().collect(), out);
            }
            return out;
        }
        for (index, &out) in out.iter().enumerate() {
            let operands =
                member.operands.iter().map(operand).map(|(x, shape)| (x[index], shape.dtype));
            self.apply(op, &operands.collect::<SmallVec<[_; 3]>>(), (out, shape.dtype));
        }
        out
    }

    fn reduce(&mut self, combiner: BinaryOp, dtype: DType, terms: Elements, out: usize) {
        let mut identity: SmallVec<[u8; 16]> = smallvec![0; dtype.width()];
        combiner.identity(dtype).expect("a combiner").write(dtype, &mut identity);
        let mut total = self.registers.constant(&identity);
        for (index, &term) in terms.iter().enumerate() {
            let next =
                if index + 1 == terms.len() { out } else { self.registers.allocate(dtype.width()) };
            self.apply(&Op::Binary(combiner), &[(total, dtype), (term, dtype)], (next, dtype));
            total = next;
        }
    }

    fn apply(&mut self, op: &Op, operands: &[(usize, DType)], (out, to): (usize, DType)) {
        match (op, operands) {
            (&Op::Binary(op), &[(a, dtype), (b, _)])
                if let Some(own) = Scalar::binary(op, dtype, [out, a, b].map(|at| at as u32)) =>
            {
                self.code.push(own)
            }
            (Op::Select, &[(pred, _), (yes, _), (no, _)]) => {
                let skip = Scalar::JumpIf { pred: pred as u32, target: self.code.len() as u32 + 3 };
                let [yes, no] = [yes, no].map(|from| Scalar::moving(out, from, to.width()));
                self.code.extend([yes, skip, no]);
            }
            _ => {
                let mut places = [out..out + to.width(), 0..0, 0..0, 0..0];
                places[1..]
                    .iter_mut()
                    .zip(operands)
                    .for_each(|(place, &(at, dtype))| *place = at..at + dtype.width());
                let kernel = Kernel::new(op, operands[operands.len() - 1].1)
                    .expect("a canonical op has a kernel");
                self.code.push(Scalar::Apply(Box::new(Application { kernel: kernel.run, places })));
            }
        }
    }

    fn store(&mut self, elements: &Elements, start: usize, array: &ArrayShape) {
        let moves = dense(start, array).into_iter().zip(elements).filter(|(to, from)| to != *from);
        self.code.extend(moves.map(|(to, &from)| Scalar::moving(to, from, array.dtype.width())));
    }
}
