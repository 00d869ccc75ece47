//! Turns each group into a fusion instruction with a computation of its own.

use super::group::{Group, Grouping};
use rexla_hlo::{Builder, Computation, Id, Op, Operands, Result};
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
            let import = match instruction.op {
                Op::Dot(_) => Self::import_buffer,
                _ => Self::import,
            };
            let operands = instruction.operands.iter().map(|&operand| import(&mut self, operand));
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

    /// Makes a value available inside, copying in the views that lead to it.
    fn import(&mut self, mut id: Id) -> Result<Id> {
        let mut views = Operands::new();
        let mut value = loop {
            let instruction = &self.graph[id];
            if views.last().is_some_and(|&view| self.grouping.restarts(view)) {
                break self.parameter(id)?;
            } else if let Some(&copy) = self.copies.get(&id) {
                break copy;
            } else if instruction.literal().is_some_and(|literal| literal.shape().rank() == 0) {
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

    /// As `import`, for a reader that needs memory behind even a repeated constant.
    fn import_buffer(&mut self, id: Id) -> Result<Id> {
        match self.graph[id].operands.first() {
            Some(&source)
                if self.graph[id].op.is_view() && self.graph[source].literal().is_some() =>
            {
                let constant = self.parameter(source)?;
                self.inner.add(self.graph[id].op.clone(), &[constant])
            }
            _ => self.import(id),
        }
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
