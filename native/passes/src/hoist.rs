//! Moves what does not change from one iteration to the next out of its loop.
//!
//! Each such value is computed before the loop, and joins the state. What a fusion makes for next
//! to nothing stays, as does a cheap op that would take more memory than what it reads.

use crate::rewrite::{Rewrite, rebuild, regions_after};
use crate::simplify::Simplifier;
use rexla_hlo::{Builder, Computation, Id, Op, Operands, Region, Result};
use rexla_tensor::Shape;
use std::sync::Arc;

/// So many operations for each element are worth a larger array.
const COSTLY: usize = 10;
/// Fewer rows are as quick by dot products, and larger weights are not worth holding twice.
const FEWEST_ROWS: usize = 5;
const LARGEST_REPACKED: usize = 4 << 20;

pub fn run(graph: &Computation) -> Result<Option<Computation>> {
    if graph.instructions().all(|(_, own)| !matches!(own.op, Op::While | Op::Conditional)) {
        return Ok(None);
    }
    let mut new = Simplifier::new(Builder::new(graph.name()));
    let root = rebuild(&mut new, Simplifier::builder_mut, graph, |new, _, own, operands| {
        let regions = regions_after(run, own)?;
        match &own.op {
            Op::While => hoist(new, operands[0], regions),
            op @ Op::GetTupleElement(_) => new.emit(op.clone(), &operands),
            op => new.builder_mut().add_with_regions(op.clone(), &operands, regions),
        }
    })?;
    new.into_builder().build(root).map(Some)
}

fn hoist(outer: &mut Simplifier, initial: Id, regions: Vec<Region>) -> Result<Id> {
    let body = &regions[1];
    let found: Vec<Invariants> = regions.iter().map(|own| Invariants::of(own, body)).collect();
    if found.iter().all(|own| own.hoisted.is_empty()) {
        return outer.builder_mut().add_with_regions(Op::While, &[initial], regions);
    }

    let (count, location) =
        (body.result_shape().elements().len(), outer.builder().location.clone());
    let mut state = elements(outer, initial, 0..count)?;
    let mut firsts = Vec::new();
    for (region, own) in regions.iter().zip(&found) {
        firsts.push(state.len());
        state.extend(own.before_the_loop(outer, region, initial)?);
    }
    outer.builder_mut().location = location;
    let state = outer.emit(Op::Tuple, &state)?;
    let shape = outer.builder()[state].shape.clone();
    let regions = [0, 1].map(|number| {
        let hoisted = &found[number].hoisted;
        without(&regions[number], hoisted, firsts[number], &shape, count).map(Arc::new)
    });
    let regions = regions.into_iter().collect::<Result<_>>()?;
    let end = outer.builder_mut().add_with_regions(Op::While, &[state], regions)?;
    let end = elements(outer, end, 0..count)?;
    outer.emit(Op::Tuple, &end)
}

fn elements(new: &mut Simplifier, tuple: Id, range: std::ops::Range<usize>) -> Result<Vec<Id>> {
    range.map(|index| new.emit(Op::GetTupleElement(index), &[tuple])).collect()
}

/// A region that finds the `hoisted` values in a longer state, from element `first` on. The state
/// had `count` elements.
fn without(
    region: &Computation,
    hoisted: &[Id],
    first: usize,
    shape: &Shape,
    count: usize,
) -> Result<Computation> {
    let (mut new, mut new_ids) = (Simplifier::new(Builder::new(region.name())), Vec::<Id>::new());
    let state = new.builder_mut().parameter(0, shape.clone())?;
    let old_state = elements(&mut new, state, 0..count)?;
    for (id, instruction) in region.instructions() {
        new.builder_mut().location.clone_from(&instruction.location);
        let mut operands: Vec<Id> =
            instruction.operands.iter().map(|id| new_ids[id.index()]).collect();
        new_ids.push(match (&instruction.op, hoisted.binary_search(&id)) {
            (_, Ok(number)) => new.emit(Op::GetTupleElement(first + number), &[state])?,
            (Op::Parameter { .. }, _) => new.emit(Op::Tuple, &old_state)?,
            (op @ Op::GetTupleElement(_), _) => new.emit(op.clone(), &operands)?,
            (op, _) => {
                if id == region.root() && *op == Op::Tuple {
                    operands.extend(elements(&mut new, state, count..shape.elements().len())?);
                }
                let regions = instruction.regions.clone();
                new.builder_mut().add_with_regions(op.clone(), &operands, regions)?
            }
        });
    }
    new.into_builder().build(new_ids[region.root().index()])
}

/// For each instruction, whether it is transposed weights that a matmul would pack in each iteration.
/// Once they are in rows, it reads them in place.
fn repacked(region: &Computation) -> Vec<bool> {
    let mut is_repacked = vec![false; region.instructions().len()];
    for (_, dot) in region.instructions().filter(|(_, own)| matches!(own.op, Op::Dot(_))) {
        let (weights, [.., rows, _]) = (&region[dot.operands[1]], &*dot.array().dims) else {
            continue;
        };
        let is_transposed =
            matches!(&weights.op, Op::Transpose(order) if order.last() != Some(&(order.len() - 1)));
        if is_transposed && *rows >= FEWEST_ROWS && weights.array().bytes() <= LARGEST_REPACKED {
            is_repacked[dot.operands[1].index()] = !region[weights.operands[0]].op.is_elementwise();
        }
    }
    is_repacked
}

struct Invariants {
    /// For each instruction that never changes, the bytes that it is made from.
    read_bytes: Vec<Option<usize>>,
    /// In order.
    hoisted: Vec<Id>,
}

impl Invariants {
    /// In the condition or the body of a loop with this `body`.
    fn of(region: &Computation, body: &Computation) -> Self {
        let (mut read_bytes, mut is_worth_it) = (Vec::<Option<usize>>::new(), Vec::new());
        let is_repacked = repacked(region);
        for (id, instruction) in region.instructions() {
            let bytes = instruction.shape.leaves().iter().map(|leaf| leaf.bytes()).sum();
            let read = instruction.operands.iter().try_fold(0usize, |sum, operand| {
                Some(sum.saturating_add(read_bytes[operand.index()]?))
            });
            let (read, is_worth) = match &instruction.op {
                &Op::GetTupleElement(index) if *instruction.operands == *region.parameters() => {
                    (body.hands_on(index).then_some(bytes), false)
                }
                Op::Constant(_) => (Some(bytes), false),
                Op::Parameter { .. } | Op::While | Op::Conditional | Op::HostCall(_) => {
                    (None, false)
                }
                op if !op.is_repeatable() => (None, false),
                Op::Iota { .. } | Op::Tuple | Op::GetTupleElement(_) | Op::AfterAll => {
                    (read, false)
                }
                op if op.is_view() => (read, is_repacked[id.index()]),
                op => {
                    let is_costly = match instruction.operands.last() {
                        Some(&last) if op.is_elementwise() => {
                            rexla_elementwise::cost(op, region[last].array().dtype) >= COSTLY
                        }
                        _ => !matches!(op, Op::Pad(_) | Op::Concatenate(_) | Op::Gather(_)),
                    };
                    let is_worth = is_costly || read.is_some_and(|read| bytes <= read);
                    (read.map(|read| if is_worth { bytes } else { read }), is_worth)
                }
            };
            read_bytes.push(read);
            is_worth_it.push(is_worth && read.is_some());
        }

        let (mut is_needed, mut hoisted) = (vec![false; read_bytes.len()], Vec::new());
        is_needed[region.root().index()] = true;
        for (id, instruction) in region.instructions().rev() {
            if is_needed[id.index()] && is_worth_it[id.index()] {
                hoisted.push(id);
            } else if is_needed[id.index()] || instruction.has_effect() {
                instruction.operands.iter().for_each(|operand| is_needed[operand.index()] = true);
            }
        }
        hoisted.reverse();
        if body[body.root()].op != Op::Tuple {
            hoisted.clear();
        }
        Self { read_bytes, hoisted }
    }

    /// The hoisted values, computed from the loop's `initial` state.
    fn before_the_loop(
        &self,
        outer: &mut Simplifier,
        region: &Computation,
        initial: Id,
    ) -> Result<Vec<Id>> {
        let mut new_ids = vec![initial; self.read_bytes.len()];
        for (id, instruction) in region.instructions() {
            if self.read_bytes[id.index()].is_some() {
                outer.builder_mut().location.clone_from(&instruction.location);
                let operands: Operands =
                    instruction.operands.iter().map(|id| new_ids[id.index()]).collect();
                new_ids[id.index()] = match &*instruction.regions {
                    [] => outer.emit(instruction.op.clone(), &operands)?,
                    regions => outer.keep_control(instruction.op.clone(), &operands, regions)?,
                };
            }
        }
        Ok(self.hoisted.iter().map(|id| new_ids[id.index()]).collect())
    }
}
