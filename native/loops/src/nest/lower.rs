//! Traces a fusion's body, and turns each demand into a node.

use super::parts::{Array, Kind, Nest, Node, Reducer, Reduction, Start, Store, Writing};
use super::positions::affine_value;
use crate::affine::{Affine, Axes, Axis, Variable};
use crate::reduction::parts_of_a_scatter;
use crate::trace::{Demand, ReductionLoops, Role, Source, Space, Trace};
use rexla_hlo::{BinaryOp, Computation, Instruction, Op};
use rexla_tensor::{Class, DType, Literal, Scalar};
use smallvec::{SmallVec, smallvec};

impl Nest {
    /// Panics unless the fusion pass made `body`.
    pub fn new(body: &Computation) -> Self {
        let root = body.root();
        let results = if body[root].op == Op::Tuple { &body[root].operands[..] } else { &[root] };
        let mut trace = Trace::default();
        for (id, instruction) in body.instructions().rev() {
            let role = if results.contains(&id) { Role::Result } else { Role::Repeated };
            let is_leaf = matches!(instruction.op, Op::Parameter { .. } | Op::Constant(_));
            if !is_leaf && (role == Role::Result || trace.wants(id)) {
                trace.visit(body, id, role).expect("the fusion pass took it");
            }
        }
        let mut nest = Lowering::new(body, &trace).finish();
        nest.merge_axes(trace.loops.space.rigid);
        nest.sink_planes(trace.loops.space.rigid);
        nest
    }
}

struct Lowering<'a> {
    body: &'a Computation,
    trace: &'a Trace,
    space: &'a Space,
    nest: Nest,
    /// The first parameters are not inputs, if they are updated in place.
    updated: usize,
    /// Of each demand.
    nodes: Vec<Option<usize>>,
    /// What stands for each of the trace's starts.
    starts: Vec<Option<Affine>>,
    /// Of each node that has one, if the nest has starts.
    affine_values: Vec<Option<Affine>>,
}

impl<'a> Lowering<'a> {
    fn new(body: &'a Computation, trace: &'a Trace) -> Self {
        let space = &trace.loops.space;
        let root = &body[trace.written[0].id];
        let updated = usize::from(matches!(root.op, Op::DynamicUpdateSlice | Op::Scatter { .. }));
        let fed = trace.fed.map(|demand| trace.demands[demand].id);
        let inputs =
            body.parameters()[updated..].iter().copied().chain(fed).map(|id| body[id].array());
        let arrays: Vec<_> = inputs.map(|x| Array { dtype: x.dtype, count: x.count() }).collect();
        let nest = Nest {
            sizes: (0..space.numbered()).map(|axis| space.size(Axis(axis))).collect(),
            order: space.order.to_vec(),
            inputs: arrays.len(),
            arrays,
            part: trace.loops.reductions.first().and_then(|first| first.shape.part),
            ordered: space.current_axes(trace.loops.ordered),
            ..Nest::default()
        };
        let (nodes, starts) = (vec![None; trace.demands.len()], vec![None; space.starts.len()]);
        Self { body, trace, space, nest, updated, nodes, starts, affine_values: Vec::new() }
    }

    fn finish(mut self) -> Nest {
        for start in 0..self.trace.loops.scattered {
            let numbers = self.start(start).starts().map(|(number, _)| number).collect::<Vec<_>>();
            self.nest.scattered.extend(numbers);
        }
        for written in self.trace.written.iter().rev() {
            let instruction = &self.body[written.id];
            let index = self.index(&written.position.linear(self.space));
            let first = self.node(written.demand);
            let writing = match instruction.op {
                Op::DynamicUpdateSlice => Writing::Update,
                Op::Scatter { combiner, .. } => {
                    self.free_last_axis(&index);
                    Writing::Scatter(combiner)
                }
                Op::Reduce { combiner, .. } if self.is_partial(written.demand) => {
                    Writing::Partial(combiner)
                }
                _ => Writing::Whole,
            };
            for (number, leaf) in instruction.shape.leaves().into_iter().enumerate() {
                let node = match self.nest.nodes[first].kind {
                    Kind::Accumulator { reduction, .. } if number > 0 => {
                        self.accumulator(reduction, number)
                    }
                    _ => first,
                };
                let array = self.nest.arrays.len();
                let axes = self.axes_of(&index) | self.nest.nodes[node].axes | self.nest.ordered;
                self.nest.arrays.push(Array { dtype: leaf.dtype, count: leaf.count() });
                self.nest.stores.push(Store { array, index: index.clone(), node, axes, writing });
            }
        }
        self.nest.scatter_parts = self.scatter_parts();
        if let (Some(demand), Some(cut)) = (self.trace.fed, self.trace.loops.cut) {
            let linear = self.trace.demands[demand].position.linear(self.space);
            let mut axes: Vec<_> = self.space.in_order(cut).collect();
            axes.sort_by_key(|&axis| -linear.coefficient(axis));
            (self.nest.cut, self.nest.is_fed) = (Some(axes), true);
        }
        self.nest
    }

    /// A scatter's innermost loop has no order to keep if it steps through the output by itself.
    fn free_last_axis(&mut self, index: &Affine) {
        let nest = &mut self.nest;
        let Some(last) = nest.order.iter().rfind(|&&axis| index.coefficient(axis) != 0) else {
            return;
        };
        let varies = |&start: &usize| nest.nodes[nest.starts[start].node].axes.contains(*last);
        if nest.in_order(nest.ordered).next_back() == Some(*last)
            && !nest.scattered.iter().any(varies)
        {
            nest.ordered = nest.ordered - Axes::of(*last);
        }
    }

    fn scatter_parts(&self) -> Option<usize> {
        let (nest, scatter) = (&self.nest, &self.body[self.trace.written[0].id]);
        let [Store { writing: Writing::Scatter(Some(_)), array, .. }] = nest.stores[..] else {
            return None;
        };
        let (updates, array) = (self.body[scatter.operands[2]].array(), nest.arrays[array]);
        let are_outermost = nest.in_order(nest.ordered).zip(&nest.order).all(|(a, &b)| a == b);
        (are_outermost && nest.count(nest.ordered) == updates.dims[0])
            .then(|| parts_of_a_scatter(updates, array.count))?
    }

    fn is_partial(&self, demand: usize) -> bool {
        let Source::Reduction(number, _) = self.trace.demands[demand].source else { return false };
        self.trace.loops.reductions[number].shape.part.is_some()
    }

    /// A chain can be longer than a scheduler's stack is deep, so operands are made first, in a loop.
    fn node(&mut self, demand: usize) -> usize {
        let mut waiting = vec![demand];
        while let Some(&next) = waiting.last() {
            let missing =
                self.trace.operands(next).into_iter().find(|&it| self.nodes[it].is_none());
            match missing {
                _ if self.nodes[next].is_some() => _ = waiting.pop(),
                Some(operand) => waiting.push(operand),
                None => self.nodes[next] = Some(self.new_node(next)),
            }
        }
        self.nodes[demand].expect("it has been made")
    }

    fn new_node(&mut self, demand: usize) -> usize {
        let Demand { id, source, .. } = &self.trace.demands[demand];
        let instruction = &self.body[*id];
        match source {
            Source::Same(other) => self.node(*other),
            Source::Memory | Source::Own => self.leaf(demand),
            Source::Elementwise(operands) => {
                let operands = operands.iter().map(|&operand| self.node(operand)).collect();
                self.add(Kind::Apply(instruction.op.clone(), operands), instruction.array().dtype)
            }
            Source::Pieces(pieces, last) => {
                let last = self.node(*last);
                pieces.iter().rev().fold(last, |otherwise, piece| {
                    let (index, below) = (self.index(&piece.index), self.node(piece.demand));
                    let choice = Kind::Choose { index, limit: piece.limit, below, otherwise };
                    self.add(choice, instruction.array().dtype)
                })
            }
            Source::Reduction(number, operands) => {
                self.reduction(instruction, &self.trace.loops.reductions[*number], operands)
            }
        }
    }

    fn leaf(&mut self, demand: usize) -> usize {
        let Demand { id, position, .. } = &self.trace.demands[demand];
        let index = self.index(&position.linear(self.space));
        let kind = match &self.body[*id].op {
            Op::Constant(literal) => Kind::Constant(literal.clone()),
            Op::Iota { .. } => Kind::Iota(index),
            Op::Parameter { index: number, .. } => {
                Kind::Load { array: number - self.updated, index }
            }
            _matmul => Kind::Load { array: self.nest.inputs - 1, index },
        };
        self.add(kind, self.body[*id].array().dtype)
    }

    /// Gives the node of its first result.
    fn reduction(
        &mut self,
        instruction: &Instruction,
        loops: &ReductionLoops,
        demands: &[usize],
    ) -> usize {
        let mut operands: SmallVec<[usize; 2]> =
            demands.iter().map(|&demand| self.node(demand)).collect();
        let [kept, reduced] = [loops.kept, loops.reduced].map(|axes| self.space.current_axes(axes));
        let (mut initial, dtype) = (smallvec![], self.nest.nodes[operands[0]].dtype);
        let reducer = match instruction.op {
            Op::Reduce { combiner, .. } => Reducer::Combiner(combiner),
            Op::Scan { combiner, .. } => {
                // A long running sum would lose most of an f32's digits.
                if dtype == DType::F32 && matches!(combiner, BinaryOp::Add | BinaryOp::Multiply) {
                    operands[0] = self.convert(operands[0], DType::F64);
                }
                initial.push(self.scan_identity(combiner, self.nest.nodes[operands[0]].dtype));
                Reducer::Combiner(combiner)
            }
            Op::ArgReduce(arg) => {
                operands.push(self.add(Kind::Iota(self.space.flat(reduced)), arg.index_type));
                Reducer::Arg(arg)
            }
            _ => {
                initial = operands.drain(operands.len() / 2..).collect();
                Reducer::Body(instruction.regions[0].clone())
            }
        };
        let is_scan = matches!(instruction.op, Op::Scan { .. } | Op::ScanWith(_));
        let number = usize::from(matches!(reducer, Reducer::Arg(_)));
        let order = loops.shape.order;
        self.nest.reductions.push(Reduction {
            reducer,
            order,
            is_scan,
            kept,
            reduced,
            operands,
            initial,
        });
        let result = self.accumulator(self.nest.reductions.len() - 1, number);
        self.convert(result, instruction.shape.leaves()[0].dtype)
    }

    /// A scan's first element comes out as it went in, and -0 + x is x for every x.
    fn scan_identity(&mut self, combiner: BinaryOp, dtype: DType) -> usize {
        let identity = match (combiner, combiner.identity(dtype).expect("a combiner")) {
            (BinaryOp::Add, Scalar::Complex(zero)) => Scalar::Complex(-zero),
            (BinaryOp::Add, _) if dtype.class() == Class::Float => Scalar::Float(-0.0),
            (_, identity) => identity,
        };
        self.add(
            Kind::Constant(Literal::scalar(dtype, identity).expect("room for a scalar")),
            dtype,
        )
    }

    fn accumulator(&mut self, reduction: usize, number: usize) -> usize {
        let dtype = self.nest.nodes[self.nest.reductions[reduction].operands[number]].dtype;
        self.add(Kind::Accumulator { reduction, number }, dtype)
    }

    fn convert(&mut self, node: usize, dtype: DType) -> usize {
        match self.nest.nodes[node].dtype == dtype {
            true => node,
            false => self.add(Kind::Apply(Op::Convert(dtype), smallvec![node]), dtype),
        }
    }

    /// The same index in the nest's axes and starts.
    fn index(&mut self, index: &Affine) -> Affine {
        let traced = self.space.current(index);
        let mut index = traced.clone();
        index.terms.retain(|(variable, _)| matches!(variable, Variable::Axis(_)));
        traced.starts().fold(index, |index, (start, step)| self.start(start) * step + &index)
    }

    fn start(&mut self, number: usize) -> Affine {
        if let Some(start) = &self.starts[number] {
            return start.clone();
        }
        let (mut node, last) =
            (self.node(self.space.starts[number].demand), self.space.starts[number].last);
        let is_plain = |value: &Affine| {
            let [least, greatest] = self.nest.extremes(value);
            value.starts().next().is_none() && 0 <= least && greatest <= last as i128
        };
        let start = self.affine_values[node].clone().filter(is_plain).unwrap_or_else(|| {
            while let Some(narrow) = self.before_widening(node) {
                node = narrow;
            }
            self.nest.starts.push(Start { node, last });
            Affine::of(Variable::Start(self.nest.starts.len() - 1))
        });
        self.starts[number].insert(start).clone()
    }

    fn before_widening(&self, node: usize) -> Option<usize> {
        let Kind::Apply(Op::Convert(to), operands) = &self.nest.nodes[node].kind else {
            return None;
        };
        let from = self.nest.nodes[operands[0]].dtype;
        let (narrow, wide) = (from.integer_range()?, to.integer_range()?);
        (from.is_integer() && wide.0 <= narrow.0 && narrow.1 <= wide.1).then_some(operands[0])
    }

    fn axes_of(&self, index: &Affine) -> Axes {
        let starts =
            index.starts().map(|(start, _)| self.nest.nodes[self.nest.starts[start].node].axes);
        starts.fold(index.axes().map(|(axis, _)| axis).collect(), |all, axes| all | axes)
    }

    fn add(&mut self, kind: Kind, dtype: DType) -> usize {
        let of = |node: usize| self.nest.nodes[node].axes;
        let axes = match &kind {
            Kind::Constant(_) => Axes::NONE,
            Kind::Iota(index) | Kind::Load { index, .. } => self.axes_of(index),
            Kind::Apply(_, operands) => {
                operands.iter().fold(Axes::NONE, |all, &node| all | of(node))
            }
            Kind::Choose { index, below, otherwise, .. } => {
                self.axes_of(index) | of(*below) | of(*otherwise)
            }
            Kind::Accumulator { reduction, .. } => match &self.nest.reductions[*reduction] {
                scan if scan.is_scan => scan.kept | scan.reduced,
                reduction => reduction.kept,
            },
        };
        if !self.starts.is_empty() {
            let extremes = |value: &Affine| self.nest.extremes(value);
            self.affine_values.push(affine_value(&kind, dtype, &self.affine_values, extremes));
        }
        self.nest.nodes.push(Node { kind, dtype, axes });
        self.nest.nodes.len() - 1
    }
}
