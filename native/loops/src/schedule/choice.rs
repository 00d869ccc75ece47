//! Tries each axis in the lanes, keeps the cheapest, and settles the rest from that.

use super::cost::{Model, registers};
use super::jam::Jam;
use super::passes::Passes;
use super::{segments, tiles};
use crate::affine::{Axes, Axis};
use crate::nest::{Kind, Nest, Reduction, Writing};
use crate::reduction::Order;
use rexla_scheduler::parallel::{self, Work};
use rexla_vector::Target;
use std::fmt::Write;

const LONGEST_UNROLLED: usize = 9;
const MOST_UNROLLED_OPERATIONS: usize = 400;
/// A body this light takes four registers of lanes at a time, and one this heavy only one.
const LIGHT: usize = 16;
const HEAVY: usize = 160;
/// With fewer elements, a reduction gains nothing from lanes of its own.
const SHORTEST_IN_LANES: usize = 9;
/// More long rows at once would push each other out of one set of the cache.
const FEW_STREAMS: usize = 4;
const INTERPRETED_STREAMS: usize = 64;
const LONG_ROW_BYTES: usize = 1024;
const WORK_PER_CYCLE: f64 = 10.0;

#[derive(Debug)]
pub struct Schedule {
    pub(crate) target: Target,
    /// Each of these fills the lanes, unless an axis around it does.
    pub(crate) vector: Axes,
    /// The lanes of one iteration.
    pub(crate) step: usize,
    /// Whether a loop's last vector may go back over elements that are done.
    pub(crate) may_overlap: bool,
    pub(crate) unrolled: Axes,
    /// For each axis, how many of its iterations are written side by side.
    pub(crate) jammed: Vec<usize>,
    pub(crate) cuts: Vec<Vec<usize>>,
    /// The axes whose ranges each call is given.
    pub(crate) given: Vec<Axis>,
    /// If they are run in tiles, a tile's size along each.
    pub(crate) tile: Option<Vec<usize>>,
    pub(crate) passes: Passes,
    /// Where in scratch memory a scatter puts its lanes, to take them one by one.
    pub(crate) staging: usize,
    /// About how many operations the code has.
    pub(crate) size: usize,
    pub(crate) work: Work,
}

impl Schedule {
    pub fn new(nest: &Nest, target: Target) -> Self {
        Self::choose(nest, target, false)
    }

    /// For a nest inside a loop's program. Its results are read again at once, and a load that spans two fresh
    /// stores waits for both. They may also take the place of its inputs, so its rows stay in order.
    pub fn inlined(nest: &Nest, target: Target) -> Self {
        Self::choose(nest, target, true)
    }

    fn choose(nest: &Nest, target: Target, is_inlined: bool) -> Self {
        let model = Model { nest, target };
        let candidates = nest.order.iter().rev().map(|&axis| Some(axis)).chain([None]);
        let costed = candidates.filter_map(|axis| {
            vector_axes(nest, axis).map(|vector| (model.cycles(vector), axis, vector))
        });
        let (cycles, main, vector) =
            costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("no lanes will do");

        let bytes = nest.nodes.iter().filter_map(|node| match node.kind {
            Kind::Load { array, .. } => {
                Some(nest.count(node.axes).min(nest.arrays[array].count) * node.dtype.width())
            }
            _ => None,
        });
        let written = nest.stores.iter().map(|store| {
            nest.count(store.axes).saturating_mul(nest.arrays[store.array].dtype.width())
        });
        let bytes = bytes.chain(written).fold(0, usize::saturating_add);
        let work = (((cycles + model.slow_paths()) * WORK_PER_CYCLE) as Work).max(bytes);

        let required = required_axes(nest);
        let (unrolled, size) =
            unrolled_axes(model, main, vector | required.iter().copied().collect());
        let mut step = step(model, main, size);
        let (mut given, mut tile) = (required, None);
        if nest.cut.is_none() && !nest.has_parts() {
            given = shared_axes(nest, unrolled);
            tile = main.and_then(|main| tiles::tile(nest, &given, main));
            step = tile.as_ref().map_or(step, |tile| step.min(tile[tile.len() - 1]));
            given.truncate(
                tile.as_ref().map_or_else(|| enough_for_tasks(nest, &given, work, bytes), Vec::len),
            );
        }
        let cuts = segments::cuts(nest, vector, unrolled, size);
        let lanes = vector | nest.lanes_of_sums();
        let may_jam = !is_inlined && tile.is_none();
        let jam = Jam::choose(model, [vector, unrolled], step, size).filter(|_| may_jam);
        let mut jammed = vec![1; nest.sizes.len()];
        jam.iter().for_each(|jam| jammed[jam.axis.0] = jam.rows);
        // Without a loop, the builder finds the values that an earlier pass has computed.
        let straight = jam.map_or(unrolled, |jam| unrolled | jam.inside);
        let mut passes = Passes::new(model, lanes, straight, step.max(most_accumulators(target)));
        let staging = passes.scratch_bytes;
        if vector.meets(nest.ordered) {
            passes.scratch_bytes += step * (8 + nest.arrays[nest.inputs].dtype.width());
        }
        Self {
            target,
            vector,
            step,
            may_overlap: !is_inlined,
            unrolled,
            jammed,
            cuts,
            given,
            tile,
            passes,
            staging,
            size,
            work,
        }
    }

    /// How many neighbouring elements of its first result are stored together.
    pub fn stored_row(&self, nest: &Nest) -> usize {
        let mut axes = nest.stores[0].index.axes();
        let row = axes.find(|&(axis, step)| step == 1 && self.vector.contains(axis));
        row.map_or(1, |(axis, _)| nest.size(axis))
    }

    pub fn work(&self) -> Work {
        self.work
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn scratch_bytes(&self) -> usize {
        self.passes.scratch_bytes
    }

    pub(crate) fn accumulator_lanes(&self, nest: &Nest, reduction: &Reduction) -> usize {
        accumulator_lanes(self.target, nest, reduction)
    }

    /// What is left of a stretch after its whole steps is taken this many lanes at a time.
    pub(crate) fn ragged_step(&self) -> usize {
        self.target.register_bytes().map_or(16, |bytes| (bytes / 4).min(8))
    }

    /// The fewest lanes from this many on that are loaded and stored at once. AVX-512 masks any number.
    pub(crate) fn whole_registers(&self, lanes: usize) -> usize {
        match self.target.register_bytes() {
            Some(bytes @ ..64) => lanes.next_power_of_two().min(lanes.next_multiple_of(bytes / 4)),
            _ => lanes,
        }
    }

    /// One line, for people and tests.
    pub fn describe(&self, nest: &Nest) -> String {
        let mut text = String::from("schedule:");
        let lanes = self.vector | nest.lanes_of_sums();
        let shared = self.given.iter().copied().collect();
        for (what, axes) in
            [("lanes along", lanes), ("unrolled", self.unrolled), ("shared out", shared)]
        {
            if axes != Axes::NONE {
                _ = write!(text, " {what} {};", nest.axis_names(axes));
            }
        }
        for &axis in nest.order.iter().filter(|axis| !self.cuts[axis.0].is_empty()) {
            _ = write!(text, " {} cut at {:?};", nest.axis_name(axis), self.cuts[axis.0]);
        }
        for &axis in nest.order.iter().filter(|axis| self.jammed[axis.0] > 1) {
            _ = write!(text, " {} of {} at a time;", self.jammed[axis.0], nest.axis_name(axis));
        }
        self.tile.iter().for_each(|tile| _ = write!(text, " in tiles of {tile:?};"));
        self.passes.kept.iter().for_each(|kept| _ = write!(text, " %{} kept;", kept.node));
        text + &format!(" step {}", self.step)
    }
}

/// The accumulators of a reduction that runs in lanes. Machine code has as many on any target, so
/// its sums have the same bits on all.
pub(super) fn accumulator_lanes(target: Target, nest: &Nest, reduction: &Reduction) -> usize {
    let is_wide =
        registers(nest.nodes[reduction.operands[0]].dtype) > 1 && target != Target::Interpreter;
    most_accumulators(target) >> usize::from(is_wide) >> usize::from(reduction.operands.len() > 1)
}

fn most_accumulators(target: Target) -> usize {
    if target == Target::Interpreter { 256 } else { 32 }
}

/// `main`, and the axes of reductions that can have lanes beside it. Nothing if it cannot have them.
fn vector_axes(nest: &Nest, main: Option<Axis>) -> Option<Axes> {
    let ordered =
        nest.ordered - main.filter(|&axis| nest.scatters_in_lanes(axis)).into_iter().collect();
    let barred = nest.reductions.iter().fold(ordered, |barred, own| match own.order {
        Order::Free => barred,
        Order::Sequential => barred | own.reduced,
        Order::Lanes => barred | own.kept,
    });
    let mut vector: Axes = main.into_iter().collect();
    if vector.meets(barred) {
        return None;
    }
    for own in nest.reductions.iter().filter(|own| own.order == Order::Free && main.is_some()) {
        let axis = nest.lane_axis(own).filter(|&axis| nest.size(axis) >= SHORTEST_IN_LANES);
        let is_around = |axis| {
            nest.reductions
                .iter()
                .any(|inner| inner.kept.contains(axis) && inner.reduced.meets(vector))
        };
        if let Some(axis) = axis.filter(|&axis| !barred.contains(axis) && !is_around(axis))
            && !(own.kept | own.reduced).meets(vector)
        {
            vector |= Axes::of(axis);
        }
    }
    Some(vector)
}

/// The axes that a matmul's blocks cut, or the parts of a reduction or a scatter.
fn required_axes(nest: &Nest) -> Vec<Axis> {
    let partial = nest.stores.iter().find(|store| matches!(store.writing, Writing::Partial(_)));
    match (&nest.cut, partial.map(|store| &nest.nodes[store.node].kind)) {
        (Some(cut), _) => cut.clone(),
        (_, Some(&Kind::Accumulator { reduction, .. })) => {
            let own = &nest.reductions[reduction];
            nest.in_order(own.kept).chain(nest.in_order(own.reduced)).collect()
        }
        _ if nest.scatter_parts.is_some() => nest.in_order(nest.ordered).collect(),
        _ => Vec::new(),
    }
}

/// Short axes inside the `main` one, innermost first, and the size of the code that gives.
fn unrolled_axes(model: Model, main: Option<Axis>, excluded: Axes) -> (Axes, usize) {
    let nest = model.nest;
    let size = |unrolled: Axes| {
        let sizes = nest.nodes.iter().map(|node| {
            let axes = match node.kind {
                Kind::Accumulator { reduction, .. } => {
                    node.axes | nest.reductions[reduction].reduced
                }
                _ => node.axes,
            };
            model.weight(node) * nest.count(axes & unrolled)
        });
        sizes
            .chain(nest.stores.iter().map(|store| nest.count(store.axes & unrolled)))
            .sum::<usize>()
    };
    let excluded = excluded | nest.lanes_of_sums();
    // An axis that is unrolled around a long one would keep threads from sharing that.
    let is_short = |axis: Axis| nest.size(axis) <= LONGEST_UNROLLED;
    let is_stored = |axis: Axis| nest.stores.iter().all(|store| store.axes.contains(axis));
    let is_inside =
        |axis: Axis| main.map_or(is_short(axis) || !is_stored(axis), |main| axis != main);
    let inside = nest.order.iter().rev().take_while(|&&axis| is_inside(axis));
    let mut unrolled = Axes::NONE;
    for &axis in inside.filter(|&&axis| !excluded.contains(axis)) {
        if is_short(axis) && size(unrolled | Axes::of(axis)) <= MOST_UNROLLED_OPERATIONS {
            unrolled |= Axes::of(axis);
        }
    }
    (unrolled, size(unrolled))
}

/// Several registers at a time hide latencies and the loop's own cost, until they no longer fit.
fn step(model: Model, main: Option<Axis>, size: usize) -> usize {
    let nest = model.nest;
    let has_streams = main.is_some_and(|axis| has_a_stream_for_each_lane(nest, axis));
    if model.target == Target::Interpreter {
        return if has_streams { INTERPRETED_STREAMS } else { model.instruction_lanes() };
    } else if has_streams {
        return FEW_STREAMS;
    }
    let widest = nest.nodes.iter().filter(|node| main.is_some_and(|axis| node.axes.contains(axis)));
    let widest = widest.map(|node| registers(node.dtype)).max().unwrap_or(1);
    let has_chains =
        nest.reductions.iter().any(|own| main.is_some_and(|axis| own.kept.contains(axis)));
    let count = match size {
        _ if size <= LIGHT || has_chains && size <= 2 * LIGHT || is_one_chain(model) => 4,
        _ if size <= HEAVY => 2,
        _ => 1,
    };
    model.register_lanes() * (count / widest).max(1)
}

/// Whether each operation waits for the one before, as in a polynomial. Few values are then alive, and
/// only more lanes can hide the latencies.
fn is_one_chain(model: Model) -> bool {
    let nodes = &model.nest.nodes;
    let is_computed = |&&node: &&usize| matches!(nodes[node].kind, Kind::Apply(..));
    nodes.len() <= HEAVY
        && nodes.iter().all(|node| match &node.kind {
            Kind::Apply(_, operands) => {
                model.weight(node) <= 2 && operands.iter().filter(is_computed).count() <= 1
            }
            kind => matches!(kind, Kind::Constant(_) | Kind::Load { .. }),
        })
}

/// Whether each lane goes along a long row of its own, as in a scan of many rows.
fn has_a_stream_for_each_lane(nest: &Nest, main: Axis) -> bool {
    let inner = nest.order.iter().skip_while(|&&axis| axis != main).skip(1);
    nest.nodes.iter().any(|node| match &node.kind {
        Kind::Load { index, .. } => {
            index.coefficient(main).unsigned_abs() * node.dtype.width() >= LONG_ROW_BYTES
                && inner
                    .clone()
                    .any(|&axis| index.coefficient(axis) != 0 && nest.size(axis) > LONGEST_UNROLLED)
        }
        _ => false,
    })
}

/// The outermost axes that every store varies with.
fn shared_axes(nest: &Nest, unrolled: Axes) -> Vec<Axis> {
    let whole = nest.reductions.iter().fold(nest.ordered | unrolled, |all, own| all | own.reduced);
    let is_shared = |&axis: &Axis| {
        !whole.contains(axis) && nest.stores.iter().all(|store| store.axes.contains(axis))
    };
    nest.order.iter().copied().take_while(is_shared).collect()
}

/// How many of the `shared` axes it takes to cut enough tasks.
fn enough_for_tasks(nest: &Nest, shared: &[Axis], work: Work, bytes: usize) -> usize {
    let only_moves = bytes > work / 3 * 2;
    let smallest = if only_moves { parallel::SMALLEST_MOVE } else { parallel::SMALLEST_OFFER };
    let wanted = if work < smallest { 0 } else { work / parallel::WORTH_OFFERING };
    let points = |count: usize| nest.count(shared[..count].iter().copied().collect());
    (0..shared.len()).find(|&count| points(count) >= wanted).unwrap_or(shared.len())
}
