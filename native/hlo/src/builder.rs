//! Builds a computation one checked instruction at a time.

use crate::{
    Computation, Error, Fusion, Id, Instruction, Location, Op, Region, Result, limits, rules,
};
use rexla_tensor::{DType, Literal, Scalar, Shape};
use smallvec::SmallVec;
use std::{ops::Index, sync::Arc};

#[derive(Clone, Debug)]
pub struct Builder {
    name: String,
    instructions: Vec<Instruction>,
    /// Given to each instruction that is added.
    pub location: Option<Arc<Location>>,
}

impl Builder {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), instructions: Vec::new(), location: None }
    }

    /// Makes room for so many more. Moving a large graph would pass no checkpoint.
    pub fn reserve(&mut self, instructions: usize) {
        self.instructions.reserve(instructions)
    }

    pub fn add(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        self.add_with_regions(op, operands, Vec::new())
    }

    pub fn add_with_regions(
        &mut self,
        op: Op,
        operands: &[Id],
        regions: Vec<Region>,
    ) -> Result<Id> {
        rexla_scheduler::tick();
        let shape = self.infer(&op, operands, &regions)?;
        if self.instructions.len() == limits::INSTRUCTIONS {
            return Err(self.too_large());
        }
        let (operands, location) = (operands.into(), self.location.clone());
        self.instructions.push(Instruction { op, operands, regions, shape, location });
        Ok(Id(self.instructions.len() as u32 - 1))
    }

    pub fn parameter(&mut self, index: usize, shape: Shape) -> Result<Id> {
        self.add(Op::Parameter { index, shape }, &[])
    }

    pub fn scalar(&mut self, dtype: DType, value: Scalar) -> Result<Id> {
        self.add(Op::Constant(Literal::scalar(dtype, value)?), &[])
    }

    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The shape that an instruction would have.
    pub fn infer(&self, op: &Op, operands: &[Id], regions: &[Region]) -> Result<Shape> {
        let shapes = operands.iter().map(|&id| self.shape(id));
        let shapes = shapes.collect::<Result<SmallVec<[_; 4]>>>()?;
        rules::infer(op, &shapes, regions)
            .map_err(|reason| self.refuse(op.name(), operands, reason))
    }

    pub fn shape(&self, id: Id) -> Result<&Shape> {
        let instruction = self.instructions.get(id.index());
        let missing = || self.invalid(format!("there is no instruction {}", id.0));
        instruction.map(|instruction| &instruction.shape).ok_or_else(missing)
    }

    /// The computation of `root`, without the instructions that it does not need.
    pub fn build(self, root: Id) -> Result<Computation> {
        self.shape(root)?;
        let parameters = self.numbered_parameters()?;
        let too_large = self.too_large();
        let (name, instructions) = (self.name, self.instructions);
        let mut computation = Computation {
            name,
            instructions,
            parameters,
            root,
            depth: 0,
            size: 0,
            has_effect: false,
        };
        computation.prune();

        computation.size = computation.instructions.len();
        for instruction in &computation.instructions {
            rexla_scheduler::tick();
            computation.has_effect |= instruction.has_effect();
            for region in &instruction.regions {
                // Fusing must not take a graph past the limit on nesting.
                let is_kernel =
                    matches!(instruction.op, Op::Fusion(kind) if kind != Fusion::Foreign);
                let has_bodies = region.size > region.instructions.len()
                    && instruction.op != Op::Fusion(Fusion::Attention);
                let depth = region.depth + usize::from(!is_kernel || has_bodies);
                computation.size = computation.size.saturating_add(region.size);
                computation.depth = computation.depth.max(depth);
            }
        }
        if computation.size > limits::INSTRUCTIONS { Err(too_large) } else { Ok(computation) }
    }

    fn numbered_parameters(&self) -> Result<Vec<Id>> {
        let mut parameters = Vec::new();
        for (position, instruction) in self.instructions.iter().enumerate() {
            rexla_scheduler::tick();
            if let Op::Parameter { index, .. } = instruction.op {
                parameters.push((index, Id(position as u32)));
            }
        }
        parameters.sort_unstable();
        let numbers = || parameters.iter().map(|&(index, _)| index);
        if !numbers().eq(0..parameters.len()) {
            let got: Vec<_> = numbers().collect();
            let reason = format!("expected parameters numbered from 0, each once, got {got:?}");
            return Err(self.invalid(reason));
        }
        Ok(parameters.into_iter().map(|(_, id)| id).collect())
    }

    /// The error of an op that cannot take `operands`.
    pub fn refuse(&self, op: &str, operands: &[Id], reason: String) -> Error {
        let operands = operands.iter().filter_map(|&id| self.shape(id).ok().cloned()).collect();
        Error::Instruction { op: op.into(), operands, location: self.location.clone(), reason }
    }

    fn invalid(&self, reason: String) -> Error {
        Error::Computation { name: self.name.clone(), reason }
    }

    fn too_large(&self) -> Error {
        self.invalid(format!("past the limit of {} instructions", limits::INSTRUCTIONS))
    }
}

impl Index<Id> for Builder {
    type Output = Instruction;

    fn index(&self, id: Id) -> &Instruction {
        &self.instructions[id.index()]
    }
}
