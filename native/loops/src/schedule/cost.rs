//! The one cost model: the cycles that a nest takes with some of its axes in vector lanes.
//!
//! Each node is paid for once for each point of the axes that it varies with, or once for each
//! register of them. What tells schedules apart is how full the registers are, and the stride at
//! which each access crosses the lanes.

use crate::affine::{Affine, Axes, Axis};
use crate::nest::{Kind, Nest, Node, Reducer, Reduction};
use rexla_hlo::{Computation, Op};
use rexla_tensor::DType;
use rexla_vector::Target;

const OPERATION: f64 = 0.4;
/// A load or store of one lane, with the shuffle that goes with it.
const LANE: f64 = 0.8;
/// The same when each lane is on a cache line of its own.
const FAR_LANE: f64 = 2.0;
pub const NEAR_BYTES: usize = 128;
/// Up to this stride, whole vectors are loaded and shuffled.
const SHUFFLED_BYTES: usize = 32;
/// The operations that keep a start in range.
const CLAMP: usize = 3;
/// For each element, as if one in twenty took it.
const SLOW_PATH: f64 = 2.5;
const ITERATION: f64 = 1.0;
/// What the interpreter pays for each instruction, however many lanes it has.
const DISPATCH: f64 = 25.0;
const INTERPRETED_LANES: usize = 512;

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub nest: &'a Nest,
    pub target: Target,
}

impl Model<'_> {
    /// The 32-bit lanes of a register.
    pub fn register_lanes(self) -> usize {
        self.target.register_bytes().unwrap_or(32) / 4
    }

    /// The most lanes that are worth having in one instruction.
    pub fn instruction_lanes(self) -> usize {
        if self.target == Target::Interpreter { INTERPRETED_LANES } else { self.register_lanes() }
    }

    /// With `vector` in lanes wherever the order of a reduction allows.
    pub fn cycles(self, vector: Axes) -> f64 {
        let nest = self.nest;
        let lanes = vector | nest.lanes_of_sums();
        let nodes = nest.nodes.iter().map(|node| match &node.kind {
            Kind::Constant(_) => 0.0,
            Kind::Iota(_) | Kind::Choose { .. } => self.operations(1, node.dtype, node.axes, lanes),
            Kind::Apply(..) => self.operations(self.weight(node), DType::F32, node.axes, lanes),
            Kind::Load { index, .. } => self.access(index, node.dtype, node.axes, lanes),
            Kind::Accumulator { .. } => 0.0,
        });
        let stores = nest.stores.iter().map(|store| {
            let dtype = nest.arrays[store.array].dtype;
            let is_staged = self.target == Target::Interpreter && vector.meets(nest.ordered);
            self.dispatch(store.axes, Axes::NONE) * f64::from(u8::from(is_staged))
                + 1.5 * self.access(&store.index, dtype, store.axes, vector)
                + ITERATION * self.instructions(store.axes, vector) / 2.0
        });
        let reductions = nest.reductions.iter().map(|own| self.reduction(own, lanes));
        let starts = nest.starts.iter().enumerate().map(|(number, start)| {
            let tests = if nest.scattered.contains(&number) { 2 } else { 1 };
            self.operations(CLAMP * tests, DType::F32, nest.nodes[start.node].axes, lanes)
        });
        nodes.chain(stores).chain(reductions).chain(starts).sum()
    }

    /// An allowance in the estimate of time, which decides where a kernel may run and be stopped.
    pub fn slow_paths(self) -> f64 {
        let nest = self.nest;
        let slow = nest.nodes.iter().filter(|node| match &node.kind {
            Kind::Apply(op, operands) => {
                rexla_elementwise::has_slow_path(op, nest.nodes[operands[operands.len() - 1]].dtype)
            }
            _ => false,
        });
        slow.map(|node| SLOW_PATH * nest.count(node.axes) as f64).sum()
    }

    /// About how many operations a node takes.
    pub fn weight(self, node: &Node) -> usize {
        match &node.kind {
            Kind::Apply(op, operands) => {
                rexla_elementwise::cost(op, self.nest.nodes[operands[operands.len() - 1]].dtype)
            }
            Kind::Constant(_) => 0,
            Kind::Accumulator { reduction, .. } => {
                self.step_weight(&self.nest.reductions[*reduction])
            }
            _ => registers(node.dtype),
        }
    }

    fn step_weight(self, reduction: &Reduction) -> usize {
        let dtype = self.nest.nodes[reduction.operands[0]].dtype;
        match &reduction.reducer {
            &Reducer::Combiner(op) => rexla_elementwise::cost(&Op::Binary(op), dtype),
            Reducer::Arg(_) => 6 * registers(dtype),
            Reducer::Body(region) => body_weight(region),
        }
    }

    fn reduction(self, reduction: &Reduction, lanes: Axes) -> f64 {
        let (weight, all) = (self.step_weight(reduction), reduction.kept | reduction.reduced);
        let steps = self.operations(weight, DType::F32, all, lanes);
        match self.in_lanes(all, lanes) {
            Some(axis) if reduction.reduced.contains(axis) => {
                let halvings =
                    self.nest.size(axis).min(4 * self.instruction_lanes()).ilog2() as usize + 1;
                steps
                    + self.operations(
                        halvings * (weight + 1),
                        DType::F32,
                        reduction.kept,
                        Axes::NONE,
                    )
            }
            // One chain of results waits out each latency.
            None => steps + 2.5 * self.nest.count(all) as f64,
            Some(_) => steps,
        }
    }

    fn in_lanes(self, axes: Axes, lanes: Axes) -> Option<Axis> {
        self.nest.in_order(axes & lanes).next()
    }

    /// How many times something runs that has so many of the lanes at once.
    fn times(self, axes: Axes, lanes: Axes, at_once: usize) -> f64 {
        match self.in_lanes(axes, lanes) {
            Some(axis) => {
                self.nest.count(axes - Axes::of(axis)) as f64
                    * self.nest.size(axis).div_ceil(at_once) as f64
            }
            None => self.nest.count(axes) as f64,
        }
    }

    fn instructions(self, axes: Axes, lanes: Axes) -> f64 {
        self.times(axes, lanes, self.instruction_lanes())
    }

    fn dispatch(self, axes: Axes, lanes: Axes) -> f64 {
        if self.target == Target::Interpreter {
            DISPATCH * self.instructions(axes, lanes)
        } else {
            0.0
        }
    }

    fn operations(self, count: usize, dtype: DType, axes: Axes, lanes: Axes) -> f64 {
        let each =
            OPERATION * self.times(axes, lanes, self.register_lanes()) * registers(dtype) as f64;
        count as f64 * (each + self.dispatch(axes, lanes))
    }

    fn access(self, index: &Affine, dtype: DType, axes: Axes, lanes: Axes) -> f64 {
        let whole = self.operations(1, dtype, axes, lanes);
        let Some(axis) = self.in_lanes(axes, lanes) else {
            let step =
                self.nest.in_order(axes).next_back().map_or(0, |axis| index.coefficient(axis));
            let is_far = step.unsigned_abs().saturating_mul(dtype.width()) > NEAR_BYTES;
            return whole + if is_far { FAR_LANE * self.nest.count(axes) as f64 } else { 0.0 };
        };
        let start_axes =
            |(start, _): (usize, isize)| self.nest.nodes[self.nest.starts[start].node].axes;
        let is_gathered = index.starts().map(start_axes).any(|axes| axes.contains(axis));
        let by_lane = |each: f64| self.dispatch(axes, lanes) + each * self.nest.count(axes) as f64;
        match index.coefficient(axis) {
            _ if is_gathered => by_lane(1.5 * LANE),
            0 | 1 => whole,
            -1 => 2.0 * whole,
            stride => match stride.unsigned_abs().saturating_mul(dtype.width()) {
                bytes @ ..=SHUFFLED_BYTES if self.target != Target::Interpreter => {
                    let sources = bytes.div_ceil(4 * registers(dtype)).max(2);
                    by_lane(LANE).min(2.0 * sources as f64 * whole)
                }
                ..=NEAR_BYTES => by_lane(LANE),
                _ => by_lane(FAR_LANE),
            },
        }
    }
}

/// How many registers an element takes for each that an f32 does.
pub fn registers(dtype: DType) -> usize {
    dtype.width().div_ceil(4)
}

fn body_weight(body: &Computation) -> usize {
    let computing = body.instructions().filter(|(_, instruction)| instruction.op.is_elementwise());
    let cost = computing.map(|(_, instruction)| {
        let last = instruction.operands[instruction.operands.len() - 1];
        rexla_elementwise::cost(&instruction.op, body[last].array().dtype)
    });
    cost.sum()
}
