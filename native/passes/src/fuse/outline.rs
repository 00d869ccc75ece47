//! Turns each group into a fusion instruction with a computation of its own.

use super::group::Group;
use super::matmul::Operand;
use super::sweep::{Grouping, joins_fusions};
use rexla_hlo::{Builder, Computation, Fusion, Id, Op, Operands, Region, RegionKey, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// `fuse` is for the regions of loops and conditionals.
pub fn outline(
    graph: &Computation,
    grouping: &Grouping,
    fuse: fn(&Computation) -> Result<Computation>,
) -> Result<Computation> {
    let arrays = vec![None; graph.instructions().len()];
    let mut outer =
        Outer { graph, builder: Builder::new(graph.name()), arrays, bodies: FxHashSet::default() };
    let mut groups = grouping.groups.iter().rev().peekable();
    for (id, instruction) in graph.instructions() {
        if let Some(group) = groups.next_if(|group| group.root == id) {
            outer.fusion(group)?;
        } else if !joins_fusions(graph, id) {
            let operands = outer.in_memory(&instruction.operands)?;
            let regions = instruction.regions.iter().map(|region| fuse(region).map(Arc::new));
            outer.builder.location.clone_from(&instruction.location);
            let added = outer.builder.add_with_regions(
                instruction.op.clone(),
                &operands,
                regions.collect::<Result<_>>()?,
            )?;
            outer.arrays[id.index()] = Some(added);
        }
    }
    let root = outer.in_memory(&[graph.root()])?[0];
    outer.builder.build(root)
}

struct Outer<'a> {
    graph: &'a Computation,
    builder: Builder,
    /// What stands for each instruction that is in memory.
    arrays: Vec<Option<Id>>,
    bodies: FxHashSet<RegionKey>,
}

impl Outer<'_> {
    /// A reshape is added when it is first needed, since a fusion may have delayed its operand.
    fn in_memory(&mut self, ids: &[Id]) -> Result<Operands> {
        let mut array = |id: Id| {
            let mut source = id;
            while self.arrays[source.index()].is_none() {
                assert!(matches!(self.graph[source].op, Op::Reshape(_)), "an operand is in memory");
                source = self.graph[source].operands[0];
            }
            let mut array = self.arrays[source.index()].expect("it was just found");
            if source != id {
                self.builder.location.clone_from(&self.graph[id].location);
                array = self.builder.add(self.graph[id].op.clone(), &[array])?;
            }
            Ok(*self.arrays[id.index()].insert(array))
        };
        ids.iter().map(|&id| array(id)).collect()
    }

    /// A model's layers have equal bodies, unless those have their own source lines.
    fn shared(&mut self, body: Computation) -> Region {
        let key = RegionKey(Arc::new(body));
        if key.0.instructions().any(|(_, own)| own.location.is_some()) {
            return key.0;
        }
        let body = Arc::clone(&self.bodies.get(&key).unwrap_or(&key).0);
        self.bodies.insert(key);
        body
    }

    fn fusion(&mut self, group: &Group) -> Result<()> {
        let (copies, parameters) = Default::default();
        let body = Outliner {
            graph: self.graph,
            builder: Builder::new("fused"),
            copies,
            parameters,
            read: Vec::new(),
        };
        let (body, read) = body.outline(group)?;
        let operands = self.in_memory(&read)?;
        let kind = if group.trace.has_matmul() { Fusion::Matmul } else { Fusion::Loop };
        self.builder.location.clone_from(&self.graph[group.root].location);
        let body = self.shared(body);
        let fusion = self.builder.add_with_regions(Op::Fusion(kind), &operands, vec![body])?;
        for (index, result) in group.results.iter().rev().enumerate() {
            self.arrays[result.index()] = Some(match group.results.len() {
                1 => fusion,
                _ => self.builder.add(Op::GetTupleElement(index), &[fusion])?,
            });
        }
        Ok(())
    }
}

struct Outliner<'a> {
    graph: &'a Computation,
    builder: Builder,
    /// Of the members and the scalar constants.
    copies: FxHashMap<Id, Id>,
    parameters: FxHashMap<Id, Id>,
    /// The outer value behind each parameter.
    read: Vec<Id>,
}

impl Outliner<'_> {
    /// Gives the body, and the outer values that it reads. An array that it updates is the first.
    fn outline(mut self, group: &Group) -> Result<(Computation, Vec<Id>)> {
        let graph = self.graph;
        let updated = group
            .updates(graph)
            .then(|| self.new_parameter(graph[group.root].operands[0]))
            .transpose()?;
        for &member in group.members.iter().rev() {
            let mut operands = Operands::new();
            for (position, &operand) in graph[member].operands.iter().enumerate() {
                operands.push(match (&graph[member].op, updated) {
                    (op, _) if Operand::is_read_in_blocks(op, position) => {
                        self.matmul_operand(Operand::new(graph, member, position))?
                    }
                    (op, _) if op.is_matmul() => self.parameter(operand)?,
                    (_, Some(updated)) if member == group.root && position == 0 => updated,
                    _ => self.operand(operand)?,
                });
            }
            let copy = self.copy(member, &operands)?;
            self.copies.insert(member, copy);
        }
        let root =
            match &*group.results.iter().rev().map(|id| self.copies[id]).collect::<Operands>() {
                &[only] => only,
                several => self.builder.add(Op::Tuple, several)?,
            };
        Ok((self.builder.build(root)?, self.read))
    }

    fn operand(&mut self, id: Id) -> Result<Id> {
        match self.copies.get(&id) {
            Some(&copy) => Ok(copy),
            None if is_scalar_constant(self.graph, id) => {
                self.copy(id, &[]).inspect(|&copy| _ = self.copies.insert(id, copy))
            }
            None => self.parameter(id),
        }
    }

    /// Its instructions have copies of their own, even if the epilogue has some of them too.
    fn matmul_operand(&mut self, operand: Operand) -> Result<Id> {
        let (graph, mut copies) = (self.graph, FxHashMap::default());
        for member in operand.producer(graph).members {
            let operands = graph[member].operands.iter().map(|id| match copies.get(id) {
                Some(&copy) => Ok(copy),
                None if is_scalar_constant(graph, *id) => self.copy(*id, &[]),
                None => self.parameter(*id),
            });
            let operands = operands.collect::<Result<Operands>>()?;
            copies.insert(member, self.copy(member, &operands)?);
        }
        let array = copies
            .get(&operand.array)
            .map_or_else(|| self.parameter(operand.array), |&copy| Ok(copy))?;
        operand.views.into_iter().try_fold(array, |viewed, view| self.copy(view, &[viewed]))
    }

    fn copy(&mut self, id: Id, operands: &[Id]) -> Result<Id> {
        let instruction = &self.graph[id];
        self.builder.location.clone_from(&instruction.location);
        self.builder.add_with_regions(instruction.op.clone(), operands, instruction.regions.clone())
    }

    fn parameter(&mut self, id: Id) -> Result<Id> {
        match self.parameters.get(&id) {
            Some(&parameter) => Ok(parameter),
            None => self
                .new_parameter(id)
                .inspect(|&parameter| _ = self.parameters.insert(id, parameter)),
        }
    }

    fn new_parameter(&mut self, id: Id) -> Result<Id> {
        self.builder.location = None;
        self.read.push(id);
        self.builder.parameter(self.read.len() - 1, self.graph[id].shape.clone())
    }
}

fn is_scalar_constant(graph: &Computation, id: Id) -> bool {
    graph[id].literal().is_some_and(|literal| literal.shape().count() == 1)
}
