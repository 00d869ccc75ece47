//! Keeps an array without its repeats, if all that is ever written to it repeats in the same way.
//!
//! A model with grouped heads often repeats its keys and values before it caches them. The cache then
//! stays small, through a loop too, and its readers get a view that repeats it.

use crate::rewrite::{Rewrite, rebuild};
use crate::simplify::Simplifier;
use rexla_hlo::{Builder, Computation, Id, Instruction, Op, Operands, Region, Result, limits};
use rexla_tensor::{Dims, Layout};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::sync::Arc;

/// Each place along `axis` comes so many `times` in a row.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Repeat {
    axis: usize,
    times: usize,
}

pub fn run(graph: &Computation) -> Result<Option<Computation>> {
    let is_repeated_update = |own: &Instruction| {
        own.op == Op::DynamicUpdateSlice && repeat_of(&|id| &graph[id], own.operands[1]).is_some()
    };
    if !graph.instructions().any(|(_, own)| is_repeated_update(own)) {
        return Ok(None);
    }
    let mut compactor = Compactor::new(graph);
    let root = compactor.replay(graph, None)?;
    compactor.new.into_builder().build(root).map(Some)
}

/// Of a broadcast whose new axis has been merged into the one before.
fn repeat_of<'a>(graph: &dyn Fn(Id) -> &'a Instruction, x: Id) -> Option<Repeat> {
    let Instruction { op: Op::Reshape(dims), operands, .. } = graph(x) else { return None };
    let broadcast = graph(operands[0]);
    let Op::Broadcast { .. } = broadcast.op else { return None };
    let source = Layout::dense(&graph(broadcast.operands[0]).array().dims);
    let layout = broadcast.op.view_layout(&source, broadcast.array())?;
    (0..dims.len()).filter(|_| dims.len() < limits::RANK).find_map(|axis| {
        let sizes = [dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()];
        let [_, along, _] = layout.split(sizes)?;
        let ([_, .., times], [.., 0]) = (&*along.dims, &*along.strides) else { return None };
        Some(Repeat { axis, times: *times })
    })
}

struct Compactor {
    new: Simplifier,
    /// For each view that repeats an array which is kept small, that array.
    small: FxHashMap<Id, (Repeat, Id)>,
}

impl Compactor {
    fn new(graph: &Computation) -> Self {
        Self { new: Simplifier::new(Builder::new(graph.name())), small: FxHashMap::default() }
    }

    /// `state` stands for the parameter of a loop's region. Loops inside that are left as they are.
    fn replay(&mut self, graph: &Computation, state: Option<Id>) -> Result<Id> {
        rebuild(
            self,
            |pass| pass.new.builder_mut(),
            graph,
            |pass, _, own, operands| {
                let changed = match (&own.op, state) {
                    (Op::Parameter { .. }, _) => state,
                    (Op::DynamicUpdateSlice, _) => pass.update(&operands)?,
                    (Op::While, None) => pass.while_loop(&own.regions, operands[0])?,
                    (op @ (Op::GetTupleElement(_) | Op::Dot(_)), _) => {
                        Some(pass.new.emit(op.clone(), &operands)?)
                    }
                    _ => None,
                };
                let (op, regions) = (own.op.clone(), own.regions.clone());
                changed.map_or_else(
                    || pass.new.builder_mut().add_with_regions(op, &operands, regions),
                    Ok,
                )
            },
        )
    }

    fn update(&mut self, operands: &[Id]) -> Result<Option<Id>> {
        let (graph, mut operands) = (self.new.builder(), Operands::from_slice(operands));
        let Some(repeat) = repeat_of(&|id| &graph[id], operands[1]) else { return Ok(None) };
        let [whole, part] = [0, 1].map(|at| graph[operands[at]].array().dims[repeat.axis]);
        let is_uniform =
            matches!(&graph[operands[0]].op, Op::Broadcast { axes, .. } if axes.is_empty());
        operands[0] = match self.small.get(&operands[0]) {
            Some(&(own, small)) if whole == part && own == repeat => small,
            None if whole == part && is_uniform => self.without(repeat, operands[0])?,
            _ => return Ok(None),
        };
        operands[1] = self.without(repeat, operands[1])?;
        let small = self.new.emit(Op::DynamicUpdateSlice, &operands)?;
        self.repeated(repeat, small).map(Some)
    }

    fn while_loop(&mut self, regions: &[Region], initial: Id) -> Result<Option<Id>> {
        let (repeats, state) = self.compacted(initial)?;
        if repeats.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut new_regions = Vec::new();
        for (region, is_body) in regions.iter().zip([false, true]) {
            let mut inner = Self::new(region);
            let parameter =
                inner.new.builder_mut().parameter(0, self.new.builder()[state].shape.clone())?;
            let argument = inner.restored(parameter, &repeats)?;
            let mut root = inner.replay(region, Some(argument))?;
            if is_body {
                let (own, next) = inner.compacted(root)?;
                if own != repeats {
                    return Ok(None);
                }
                root = next;
            }
            new_regions.push(Arc::new(inner.new.into_builder().build(root)?));
        }
        let end = self.new.builder_mut().add_with_regions(Op::While, &[state], new_regions)?;
        self.restored(end, &repeats).map(Some)
    }

    /// How each element of a tuple repeats, and the tuple without that.
    fn compacted(&mut self, tuple: Id) -> Result<(Vec<Option<Repeat>>, Id)> {
        let Instruction { op: Op::Tuple, operands, .. } = &self.new.builder()[tuple] else {
            return Ok((Vec::new(), tuple));
        };
        let each = |own: &Id| {
            self.small.get(own).map_or((None, *own), |&(repeat, small)| (Some(repeat), small))
        };
        let (repeats, elements): (_, Operands) = operands.iter().map(each).unzip();
        Ok((repeats, self.new.emit(Op::Tuple, &elements)?))
    }

    fn restored(&mut self, tuple: Id, repeats: &[Option<Repeat>]) -> Result<Id> {
        let element = |(index, repeat): (usize, &Option<Repeat>)| {
            let own = self.new.emit(Op::GetTupleElement(index), &[tuple])?;
            repeat.map_or(Ok(own), |repeat| self.repeated(repeat, own))
        };
        let elements = repeats.iter().enumerate().map(element).collect::<Result<Operands>>()?;
        self.new.emit(Op::Tuple, &elements)
    }

    fn without(&mut self, Repeat { axis, times }: Repeat, x: Id) -> Result<Id> {
        let limits = self.new.array(x).dims;
        let mut strides: Dims = smallvec![1; limits.len()];
        strides[axis] = times;
        self.new.emit(Op::Slice { starts: smallvec![0; limits.len()], limits, strides }, &[x])
    }

    fn repeated(&mut self, repeat @ Repeat { axis, times }: Repeat, small: Id) -> Result<Id> {
        let (mut dims, mut merged) = (self.new.array(small).dims, self.new.array(small).dims);
        dims.insert(axis + 1, times);
        merged[axis] *= times;
        let axes = (0..dims.len()).filter(|&own| own != axis + 1).collect();
        let spread = self.new.emit(Op::Broadcast { dims, axes }, &[small])?;
        self.new
            .reshape(spread, &merged)
            .inspect(|&view| _ = self.small.insert(view, (repeat, small)))
    }
}
