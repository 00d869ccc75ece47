//! Turns each group into a fusion instruction with a computation of its own.

use super::group::{Group, Grouping, needs_strides};
use rexla_hlo::{Builder, Computation, Id, Instruction, Op, Operands, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub fn outline(graph: &Computation, grouping: &Grouping) -> Result<Computation> {
    let mut outer = Builder::new(graph.name());
    let mut buffers: Vec<Option<Id>> = vec![None; graph.instructions().len()];
    let buffers_of = |buffers: &[Option<Id>], ids: &[Id]| -> Operands {
        ids.iter().map(|id| buffers[id.index()].expect("an operand has a buffer")).collect()
    };

    for (id, instruction) in graph.instructions() {
        outer.location.clone_from(&instruction.location);
        if let Some(group) = grouping.group_at(id) {
            let (body, operands, results) = Body::new(graph, grouping).outline(group)?;
            let (op, operands) = (Op::Fusion(group.fusion), buffers_of(&buffers, &operands));
            let fusion = outer.add_with_regions(op, &operands, vec![Arc::new(body)])?;
            for (index, result) in results.iter().enumerate() {
                buffers[result.index()] = Some(match results.len() {
                    1 => fusion,
                    _ => outer.add(Op::GetTupleElement(index), &[fusion])?,
                });
            }
        } else if !grouping.is_grouped(id)
            && (!instruction.op.is_view() || grouping.is_needed_whole(id))
        {
            let regions = instruction.regions.iter().map(|region| super::run(region).map(Arc::new));
            let (op, operands) =
                (instruction.op.clone(), buffers_of(&buffers, &instruction.operands));
            buffers[id.index()] =
                Some(outer.add_with_regions(op, &operands, regions.collect::<Result<_>>()?)?);
        }
    }
    outer.build(buffers_of(&buffers, &[graph.root()])[0])
}

struct Body<'a> {
    graph: &'a Computation,
    grouping: &'a Grouping<'a>,
    inner: Builder,
    /// Members, and the views and constants copied in.
    copies: FxHashMap<Id, Id>,
    /// The outer value behind each parameter, and that parameter.
    parameters: Vec<(Id, Id)>,
}

impl<'a> Body<'a> {
    fn new(graph: &'a Computation, grouping: &'a Grouping) -> Self {
        let (inner, copies) = (Builder::new("fused"), FxHashMap::default());
        Self { graph, grouping, inner, copies, parameters: Vec::new() }
    }

    /// Gives the body, the outer values that it reads, and those that it makes.
    fn outline(mut self, group: &Group) -> Result<(Computation, Operands, Operands)> {
        for &member in group.members.iter().rev() {
            let instruction = &self.graph[member];
            let operands = (0..instruction.operands.len()).map(|at| self.import(instruction, at));
            let operands = operands.collect::<Result<Operands>>()?;
            self.copy(member, &operands)?;
        }
        let members = group.members.iter().rev().copied();
        let results: Operands = members.filter(|&id| self.grouping.is_result(id)).collect();
        let root = match &*results.iter().map(|id| self.copies[id]).collect::<Operands>() {
            &[only] => only,
            several => self.inner.add(Op::Tuple, several)?,
        };
        let operands = self.parameters.iter().map(|&(outer, _)| outer).collect();
        Ok((self.inner.build(root)?, operands, results))
    }

    /// Makes an operand available inside, copying in the views that lead to it.
    fn import(&mut self, user: &Instruction, position: usize) -> Result<Id> {
        let (mut id, mut views) = (user.operands[position], Operands::new());
        let is_dot = matches!(user.op, Op::Dot(_));
        let mut value = loop {
            let instruction = &self.graph[id];
            let source = instruction.operands.first().map(|&source| &self.graph[source]);
            if self.grouping.is_unstrided(id)
                && (!views.is_empty() || needs_strides(&user.op, position))
            {
                break self.parameter(id)?;
            } else if is_dot && instruction.op.is_view() && source.is_some_and(is_scalar_constant) {
                // A product needs memory behind even a repeated constant.
                let constant = self.parameter(instruction.operands[0])?;
                break self.inner.add(instruction.op.clone(), &[constant])?;
            } else if let Some(&copy) = self.copies.get(&id) {
                break copy;
            } else if is_scalar_constant(instruction) {
                break self.copy(id, &[])?;
            } else if !instruction.op.is_view() {
                break self.parameter(id)?;
            }
            views.push(id);
            id = instruction.operands[0];
        };
        while let Some(view) = views.pop() {
            value = self.copy(view, &[value])?;
        }
        Ok(value)
    }

    fn copy(&mut self, id: Id, operands: &[Id]) -> Result<Id> {
        self.inner.location.clone_from(&self.graph[id].location);
        let copy = self.inner.add(self.graph[id].op.clone(), operands)?;
        self.copies.insert(id, copy);
        Ok(copy)
    }

    fn parameter(&mut self, id: Id) -> Result<Id> {
        if let Some(&(_, parameter)) = self.parameters.iter().find(|&&(outer, _)| outer == id) {
            return Ok(parameter);
        }
        self.inner.location = None;
        let parameter =
            self.inner.parameter(self.parameters.len(), self.graph[id].shape.clone())?;
        self.parameters.push((id, parameter));
        Ok(parameter)
    }
}

fn is_scalar_constant(instruction: &Instruction) -> bool {
    instruction.literal().is_some_and(|literal| literal.shape().rank() == 0)
}
