//! Keeps large sub-byte arguments as they come, several elements to a byte.
//!
//! Inside the engine each element has a byte of its own. So each such argument is replaced by ops that
//! take its elements out of the packed bytes, which then fuse into whatever reads it. Loops and
//! conditionals are given the bytes, and get those ops too.

use crate::rewrite::{Rewrite, rebuild};
use crate::simplify::Simplifier;
use rexla_hlo::{
    BinaryOp, Builder, Computation, Id, Instruction, Op, Operands, Region, Result, ScaledDot,
};
use rexla_tensor::{ArrayShape, Class, DType, Scalar, Shape};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::sync::Arc;

/// Smaller ones are unpacked in less time than those ops take to compile.
const SMALLEST: usize = 4096;

fn stays_packed(shape: &Shape) -> bool {
    shape.as_array().is_some_and(|array| {
        array.dtype.is_sub_byte()
            && array.count() >= SMALLEST
            && (array.count() * array.dtype.bits()).is_multiple_of(8)
    })
}

pub fn run(graph: &Computation) -> Result<Option<Computation>> {
    if !graph.parameter_shapes().any(stays_packed) {
        return Ok(None);
    }
    let (mut packer, mut arguments) = (Packer::new(graph), Vec::new());
    for (index, shape) in graph.parameter_shapes().enumerate() {
        let mut argument = packer.new.builder_mut().parameter(index, shape.clone())?;
        if stays_packed(shape) {
            let bytes = packer.new.builder_mut().add(Op::Pack, &[argument])?;
            argument = packer.unpack(bytes, shape)?;
        }
        arguments.push(argument);
    }
    let root = packer.replay(graph, &arguments)?;
    packer.new.into_builder().build(root).map(Some)
}

struct Packer {
    new: Simplifier,
    /// Of each array that is made from packed ones.
    bytes: FxHashMap<Id, Id>,
}

impl Packer {
    fn new(graph: &Computation) -> Self {
        Self { new: Simplifier::new(Builder::new(graph.name())), bytes: FxHashMap::default() }
    }

    fn replay(&mut self, graph: &Computation, arguments: &[Id]) -> Result<Id> {
        rebuild(
            self,
            |pass| pass.new.builder_mut(),
            graph,
            |pass, _, own, operands| match &own.op {
                Op::Parameter { index, .. } => Ok(arguments[*index]),
                Op::While => pass.while_loop(own, operands[0]),
                Op::Conditional => pass.conditional(own, operands),
                &Op::ScaledDot(spec) if spec.nibbles.is_none() => pass.scaled_dot(spec, operands),
                op @ Op::GetTupleElement(_) => pass.new.emit(op.clone(), &operands),
                op => pass.new.builder_mut().add_with_regions(
                    op.clone(),
                    &operands,
                    own.regions.clone(),
                ),
            },
        )
    }

    /// Its kernel takes the bytes themselves.
    fn scaled_dot(&mut self, mut spec: ScaledDot, mut operands: Operands) -> Result<Id> {
        let (weights, graph) = (self.new.array(operands[2]), self.new.builder());
        let is_reshaped = matches!(graph[operands[2]].op, Op::Reshape(_));
        let stored = if is_reshaped { &graph[operands[2]].operands[..] } else { &[] };
        if let Some(&bytes) =
            [&operands[2..3], stored].concat().iter().find_map(|x| self.bytes.get(x))
            && weights.dims[1].is_multiple_of(2)
        {
            operands[2] = self.new.reshape(bytes, &[weights.dims[0], weights.dims[1] / 2])?;
            spec.nibbles = Some(weights.dtype);
        }
        self.new.emit(Op::ScaledDot(spec), &operands)
    }

    /// Only what the body hands on unchanged is packed in every iteration.
    fn while_loop(&mut self, instruction: &Instruction, initial: Id) -> Result<Id> {
        let is_kept = |index| instruction.regions[1].hands_on(index);
        let state = self.pack_elements(initial, &is_kept)?;
        if state == initial {
            return self.new.builder_mut().add_with_regions(
                Op::While,
                &[initial],
                instruction.regions.clone(),
            );
        }
        let shape = self.new.builder()[state].shape.clone();
        let condition = Self::region(&instruction.regions[0], &shape, &|_| false)?;
        let is_packed =
            |index: usize| shape.elements()[index] != instruction.shape.elements()[index];
        let body = Self::region(&instruction.regions[1], &shape, &is_packed)?;
        let end =
            self.new.builder_mut().add_with_regions(Op::While, &[state], vec![condition, body])?;
        self.unpack(end, &instruction.shape)
    }

    fn conditional(&mut self, instruction: &Instruction, mut operands: Operands) -> Result<Id> {
        let mut regions = instruction.regions.clone();
        for (operand, region) in operands[1..].iter_mut().zip(&mut regions) {
            let packed = self.pack(*operand)?;
            if packed != *operand {
                (*operand, *region) =
                    (packed, Self::region(region, &self.new.builder()[packed].shape, &|_| false)?);
            }
        }
        self.new.builder_mut().add_with_regions(Op::Conditional, &operands, regions)
    }

    /// The same region, with a parameter of this `shape`, and some elements of its result packed.
    fn region(
        region: &Computation,
        shape: &Shape,
        is_packed: &dyn Fn(usize) -> bool,
    ) -> Result<Region> {
        let mut packer = Self::new(region);
        let parameter = packer.new.builder_mut().parameter(0, shape.clone())?;
        let argument = packer.unpack(parameter, &region[region.parameters()[0]].shape)?;
        let root = packer.replay(region, &[argument])?;
        let root = packer.pack_elements(root, is_packed)?;
        packer.new.into_builder().build(root).map(Arc::new)
    }

    /// With its bytes in place of each array that has them.
    fn pack(&mut self, x: Id) -> Result<Id> {
        self.bytes.get(&x).copied().map_or_else(|| self.pack_elements(x, &|_| true), Ok)
    }

    fn pack_elements(&mut self, x: Id, is_packed: &dyn Fn(usize) -> bool) -> Result<Id> {
        let Instruction { op: Op::Tuple, operands, .. } = self.new.builder()[x].clone() else {
            return Ok(x);
        };
        let element =
            |(index, &own): (usize, &Id)| if is_packed(index) { self.pack(own) } else { Ok(own) };
        let packed = operands.iter().enumerate().map(element).collect::<Result<Operands>>()?;
        if packed == operands { Ok(x) } else { self.new.emit(Op::Tuple, &packed) }
    }

    /// Undoes [`pack`](Self::pack), of a value that had this `shape`.
    fn unpack(&mut self, x: Id, shape: &Shape) -> Result<Id> {
        match shape {
            _ if self.new.builder()[x].shape == *shape => Ok(x),
            Shape::Array(array) => {
                self.elements_of(x, array).inspect(|&elements| _ = self.bytes.insert(elements, x))
            }
            _ => {
                let element = |(index, shape)| {
                    let own = self.new.emit(Op::GetTupleElement(index), &[x])?;
                    self.unpack(own, shape)
                };
                let elements = shape
                    .elements()
                    .iter()
                    .enumerate()
                    .map(element)
                    .collect::<Result<Operands>>()?;
                self.new.emit(Op::Tuple, &elements)
            }
        }
    }

    /// Each is shifted to the top of a word, and down again. The first is in the high bits.
    fn elements_of(&mut self, bytes: Id, array: &ArrayShape) -> Result<Id> {
        let (new, bits) = (&mut self.new, array.dtype.bits());
        let (word, down) = match array.dtype.class() {
            Class::Signed => (DType::S32, BinaryOp::RightShiftArithmetic),
            _ => (DType::U32, BinaryOp::RightShiftLogical),
        };
        let dims = [array.packed_bytes(), 8 / bits];
        let places =
            new.emit(Op::Iota { shape: ArrayShape::new(DType::S32, &dims[1..]), axis: 0 }, &[])?;
        let counts = new.with_constant(BinaryOp::Multiply, places, Scalar::Int(bits as i128))?;
        let counts = new.with_constant(BinaryOp::Add, counts, Scalar::Int(24))?;
        let mut factors = [bytes, counts];
        for (axis, factor) in factors.iter_mut().enumerate() {
            let words = new.convert(*factor, word)?;
            *factor =
                new.emit(Op::Broadcast { dims: dims[..].into(), axes: smallvec![axis] }, &[words])?;
        }
        let top = new.emit(Op::Binary(BinaryOp::LeftShift), &factors)?;
        let elements = new.with_constant(down, top, Scalar::Int(32 - bits as i128))?;
        let elements = new.convert(elements, array.dtype)?;
        new.reshape(elements, &array.dims)
    }
}
