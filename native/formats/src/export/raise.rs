//! Writes the instructions of one function as operations.

use super::error::{ExportError, Result};
use super::{decompose, plain};
use crate::composites;
use crate::module::{
    Argument, Attribute, Attributes, Block, Body, LocationId, Operation, Type, ValueId,
};
use rexla_compose::Draft;
use rexla_hlo::{BinaryOp, Computation, Instruction, Location, Op, Region, Window};
use rexla_tensor::{ArrayShape, DType, Scalar, Shape};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use std::sync::Arc;

/// What the functions of one module share.
#[derive(Default)]
pub struct Shared {
    /// Until it has a name, a callee goes by its position here.
    pub callees: Vec<Region>,
    decompositions: FxHashMap<(Op, Vec<Shape>), Option<Region>>,
    pub locations: Vec<Option<Arc<Location>>>,
    location_ids: FxHashMap<([Option<String>; 2], Option<u32>), u32>,
}

impl Shared {
    fn location(&mut self, location: &Arc<Location>) -> u32 {
        let Location { name, file, line } = Location::clone(location);
        *self.location_ids.entry(([name, file], line)).or_insert_with(|| {
            self.locations.push(Some(Arc::clone(location)));
            self.locations.len() as u32 - 1
        })
    }
}

#[derive(Clone)]
pub enum Tree {
    Leaf(ValueId, Type),
    Tuple(Rc<[Tree]>),
}

impl Tree {
    fn leaves(&self) -> Vec<(ValueId, Type)> {
        match self {
            Tree::Leaf(id, ty) => vec![(*id, ty.clone())],
            Tree::Tuple(elements) => elements.iter().flat_map(Tree::leaves).collect(),
        }
    }
}

pub struct Raiser<'s> {
    shared: &'s mut Shared,
    next_value: ValueId,
    /// Of the instruction being written, which its parts and its regions share unless they have their own.
    location: LocationId,
    /// Those of the current block, each with whether it has an effect.
    operations: Vec<(Operation, bool)>,
}

impl<'s> Raiser<'s> {
    pub fn new(shared: &'s mut Shared) -> Self {
        Self { shared, next_value: 0, location: None, operations: Vec::new() }
    }

    /// With `captured` in place of the parameters, the block has no arguments.
    pub fn block(
        &mut self,
        computation: &Computation,
        captured: Option<&[Tree]>,
    ) -> Result<(Block, Vec<Type>)> {
        let own: Vec<Tree> = computation
            .parameter_shapes()
            .filter(|_| captured.is_none())
            .map(|shape| self.fresh(shape))
            .collect();
        let outer = std::mem::take(&mut self.operations);
        let root = self.inline(computation, captured.unwrap_or(&own))?;
        let (returned, types): (Vec<_>, Vec<_>) = root.leaves().into_iter().unzip();
        let operations = used(std::mem::replace(&mut self.operations, outer), &returned);
        let arguments =
            own.iter().flat_map(Tree::leaves).map(|(id, ty)| Argument { id, ty, location: None });
        Ok((Block { arguments: arguments.collect(), operations, returned }, types))
    }

    fn fresh(&mut self, shape: &Shape) -> Tree {
        let ty = match shape {
            Shape::Tuple(shapes) => {
                return Tree::Tuple(shapes.iter().map(|shape| self.fresh(shape)).collect());
            }
            Shape::Array(array) => Type::of(array),
            Shape::Token => Type::token(),
        };
        self.next_value += 1;
        Tree::Leaf(self.next_value - 1, ty)
    }

    fn inline(&mut self, graph: &Computation, arguments: &[Tree]) -> Result<Tree> {
        let (mut trees, outer): (Vec<Tree>, _) = (Vec::new(), self.location);
        for (_, instruction) in graph.instructions() {
            self.location =
                instruction.location.as_ref().map(|own| self.shared.location(own)).or(outer);
            let operands: Vec<Tree> =
                instruction.operands.iter().map(|id| trees[id.index()].clone()).collect();
            trees.push(match (&instruction.op, &*operands) {
                (Op::Parameter { index, .. }, _) => arguments[*index].clone(),
                (Op::Tuple, _) => Tree::Tuple(operands.into()),
                (Op::GetTupleElement(index), [Tree::Tuple(elements)]) => elements[*index].clone(),
                (Op::HostCall(call), _) if call.id.is_none() => {
                    Tree::Tuple(operands[..call.passed].into())
                }
                (Op::HostCall(_) | Op::Assert(_), _) => return Err(ExportError::Hook),
                (Op::Unsupported(op), _) => {
                    return Err(ExportError::Unsupported {
                        name: op.name.clone(),
                        reason: op.reason.clone(),
                    });
                }
                _ => self.instruction(graph, instruction, operands, &trees)?,
            });
        }
        self.location = outer;
        Ok(trees.swap_remove(graph.root().index()))
    }

    fn instruction(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
        mut operands: Vec<Tree>,
        trees: &[Tree],
    ) -> Result<Tree> {
        let (op, regions) = (&instruction.op, &instruction.regions);
        if let Some(decomposition) = self.decomposition(graph, instruction)? {
            let Some((name, own)) = composites::describe(op) else {
                return self.inline(&decomposition, &operands);
            };
            let attributes = Attributes::default()
                .with("name", Attribute::Text(name.into()))
                .with("composite_attributes", Attribute::Dictionary(Arc::new(own)))
                .with("decomposition", self.callee(&decomposition))
                .with("version", Attribute::Number(Scalar::Int(1), DType::S32));
            return Ok(self.push("composite", instruction, &operands, attributes, Vec::new()));
        }

        let (mut name, mut attributes) = plain::describe(graph, instruction)?;
        let mut blocks = Vec::new();
        match *op {
            Op::Call | Op::Fusion(_) => attributes.set("callee", self.callee(&regions[0])),
            Op::Conditional => {
                for (branch, argument) in regions.iter().zip(operands.split_off(1)) {
                    blocks.push(self.block(branch, Some(&[argument]))?.0);
                }
            }
            Op::Reduce { combiner, .. } | Op::Scan { combiner, .. } => {
                let dtype = instruction.array().dtype;
                operands
                    .push(self.constant(ArrayShape::new(dtype, &[]), combiner.identity(dtype))?);
                blocks.push(self.combining(Some(combiner), dtype)?);
            }
            Op::Scatter { combiner, .. } => {
                blocks.push(self.combining(combiner, instruction.array().dtype)?)
            }
            Op::Rng { ref dims, .. } => {
                let sizes = dims.iter().map(|&size| Scalar::Int(size as i128));
                operands.push(self.constant(ArrayShape::new(DType::S64, &[dims.len()]), sizes)?);
            }
            _ => {
                blocks = regions
                    .iter()
                    .map(|region| Ok(self.block(region, None)?.0))
                    .collect::<Result<_>>()?
            }
        }
        if let Some((window, count)) = reduced_windows(graph, instruction) {
            for (operand, &windows) in operands.iter_mut().zip(&instruction.operands).take(count) {
                *operand = trees[graph[windows].operands[0].index()].clone();
            }
            (name, attributes) =
                ("reduce_window", plain::window(window, &vec![0; 2 * window.sizes.len()])?);
        }
        Ok(self.push(name, instruction, &operands, attributes, blocks))
    }

    fn decomposition(
        &mut self,
        graph: &Computation,
        instruction: &Instruction,
    ) -> Result<Option<Region>> {
        let is_saturated = instruction.op == Op::Convert(DType::F8E4M3FN)
            && graph.name() == decompose::SATURATING_CONVERT;
        if is_saturated || !decompose::may_apply(&instruction.op) {
            return Ok(None);
        }
        let key = (
            instruction.op.clone(),
            instruction.operands.iter().map(|&id| graph[id].shape.clone()).collect::<Vec<_>>(),
        );
        if let Some(known) = self.shared.decompositions.get(&key) {
            return Ok(known.clone());
        }
        let decomposition = decompose::decomposition(instruction, &key.1)?.map(Arc::new);
        if instruction.regions.is_empty() {
            self.shared.decompositions.insert(key, decomposition.clone());
        }
        Ok(decomposition)
    }

    fn callee(&mut self, callee: &Region) -> usize {
        self.shared.callees.push(Arc::clone(callee));
        self.shared.callees.len() - 1
    }

    fn constant(
        &mut self,
        shape: ArrayShape,
        values: impl IntoIterator<Item = Scalar>,
    ) -> Result<Tree> {
        self.inline(&Draft::computation("", [], |draft, _| draft.constant(shape, values))?, &[])
    }

    /// Without a combiner, the second value wins.
    fn combining(&mut self, combiner: Option<BinaryOp>, dtype: DType) -> Result<Block> {
        let function = Draft::computation("", vec![Shape::array(dtype, &[]); 2], |_, x| {
            combiner.map_or(x[1], |op| x[0].binary(op, x[1]))
        })?;
        Ok(self.block(&function, None)?.0)
    }

    fn push(
        &mut self,
        name: &str,
        instruction: &Instruction,
        operands: &[Tree],
        attributes: Attributes,
        blocks: Vec<Block>,
    ) -> Tree {
        let result = self.fresh(&instruction.shape);
        let operation = Operation {
            name: name.into(),
            operands: operands.iter().flat_map(Tree::leaves).map(|(id, _)| id).collect(),
            results: result.leaves().into(),
            attributes,
            regions: blocks.into_iter().map(Body::Block).collect(),
            location: self.location,
            ..Operation::default()
        };
        self.operations.push((operation, instruction.has_effect()));
        result
    }
}

/// The window, if an instruction reduces whole windows of one kind, and the number of its arrays.
fn reduced_windows<'a>(
    graph: &'a Computation,
    instruction: &Instruction,
) -> Option<(&'a Window, usize)> {
    let (Op::Reduce { axes, .. } | Op::Fold(axes)) = &instruction.op else { return None };
    let arrays = &instruction.operands[..instruction.operands.len().div_ceil(2)];
    let Op::Windows(window) = &graph[arrays[0]].op else { return None };
    let source = |id| graph[graph[id].operands[0]].array().dims.clone();
    let is_alike = |&id: &rexla_hlo::Id| {
        graph[id].op == graph[arrays[0]].op && source(id) == source(arrays[0])
    };
    (arrays.iter().all(is_alike) && plain::sorted(axes).into_iter().eq(0..window.sizes.len()))
        .then_some((window, arrays.len()))
}

/// Flattening tuples leaves operations that nothing needs.
fn used(operations: Vec<(Operation, bool)>, returned: &[ValueId]) -> Vec<Operation> {
    let mut needed: FxHashSet<ValueId> = returned.iter().copied().collect();
    let mut kept = Vec::with_capacity(operations.len());
    for (operation, has_effect) in operations.into_iter().rev() {
        rexla_scheduler::tick();
        if has_effect || operation.results.iter().any(|(id, _)| needed.contains(id)) {
            needed.extend(operation.operands.iter().copied().chain(operation.captures()));
            kept.push(operation);
        }
    }
    kept.reverse();
    kept
}
