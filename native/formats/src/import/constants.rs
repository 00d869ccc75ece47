//! Finds the values of small arrays that depend on constants alone, such as computed sizes.

use rexla_hlo::{Builder, Id, Op, Operands};
use rexla_runtime::{Executable, Output, Progress, Run, TimeSlice};
use rexla_tensor::{Buffer, Literal, packing};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Enough for two numbers on each axis.
const MOST_ELEMENTS: usize = 64;
const MOST_INSTRUCTIONS: usize = 2_000;
const MOST_WORK: usize = 20_000_000;

#[derive(Default)]
pub struct Constants {
    /// For each instruction so far, whether it depends on constants alone.
    is_constant: Vec<bool>,
    known: FxHashMap<Id, Option<Literal>>,
}

impl Constants {
    pub fn value(&mut self, graph: &Builder, id: Id) -> Option<Literal> {
        for instruction in &graph.instructions()[self.is_constant.len()..] {
            let is_source = matches!(instruction.op, Op::Parameter { .. })
                || !instruction.op.is_repeatable()
                || instruction.has_effect();
            self.is_constant.push(
                !is_source && instruction.operands.iter().all(|id| self.is_constant[id.index()]),
            );
        }
        if !*self.is_constant.get(id.index())?
            || graph[id].shape.as_array()?.count() > MOST_ELEMENTS
        {
            return None;
        } else if let Some(literal) = graph[id].literal() {
            return Some(literal.clone());
        } else if !self.known.contains_key(&id) {
            self.known.insert(id, self.compute(graph, id));
        }
        self.known[&id].clone()
    }

    fn compute(&self, graph: &Builder, root: Id) -> Option<Literal> {
        let known = |id| self.known.get(&id).and_then(Option::as_ref);
        let (mut needed, mut stack, mut size) = (BTreeSet::new(), vec![root], 0);
        while let Some(id) = stack.pop() {
            if needed.insert(id) && known(id).is_none() {
                size += 1 + graph[id].regions.iter().map(|region| region.size()).sum::<usize>();
                stack.extend((size <= MOST_INSTRUCTIONS).then_some(&graph[id].operands)?);
            }
        }
        let (mut builder, mut copies) = (Builder::new("constant"), FxHashMap::default());
        for id in needed {
            let copy = match known(id) {
                Some(literal) => builder.add(Op::Constant(literal.clone()), &[]),
                None => {
                    let operands: Operands =
                        graph[id].operands.iter().map(|id| copies[id]).collect();
                    builder.add_with_regions(
                        graph[id].op.clone(),
                        &operands,
                        graph[id].regions.clone(),
                    )
                }
            };
            copies.insert(id, copy.ok()?);
        }
        let executable = Executable::compile(&builder.build(copies[&root]).ok()?).ok()?;
        executable.work().filter(|&work| work <= MOST_WORK)?;
        let Ok(Progress::Finished(outputs)) =
            Run::<Buffer>::new(Arc::new(executable)).resume(&[], TimeSlice::UNLIMITED)
        else {
            return None;
        };
        let bytes: &[u8] = match outputs.first()? {
            Output::Small(bytes) => bytes,
            Output::Buffer(buffer) => buffer,
            Output::Argument(_) => return None,
        };
        let shape = graph[root].array();
        Literal::new(shape.clone(), |out| packing::unpack(shape.dtype, bytes, out)).ok()
    }
}
