//! The parts of a nest. Nodes are scalars, each a function of some axes, and come after their
//! operands.

use crate::affine::{Affine, Axes, Axis, Variable};
use crate::reduction::Order;
use rexla_hlo::{ArgReduce, BinaryOp, Op, Region};
use rexla_tensor::{DType, Literal};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Debug, Default)]
pub struct Nest {
    /// Of each axis, by its number.
    pub(crate) sizes: Vec<usize>,
    /// Outermost first.
    pub(crate) order: Vec<Axis>,
    /// The inputs, then the result of a matmul if it feeds the nest, and then the outputs.
    pub(crate) arrays: Vec<Array>,
    pub(crate) inputs: usize,
    pub(crate) nodes: Vec<Node>,
    pub(crate) starts: Vec<Start>,
    pub(crate) reductions: Vec<Reduction>,
    pub(crate) stores: Vec<Store>,
    /// The axes that a matmul's blocks cut, in the order of its result or its operand.
    pub(crate) cut: Option<Vec<Axis>>,
    /// Whether it is a matmul's epilogue.
    pub(crate) is_fed: bool,
    /// Whether it computes a matmul's operand, stretch by stretch into scratch memory.
    pub(crate) is_operand: bool,
    /// The length of a part, if the nest ends in large reductions.
    pub(crate) part: Option<usize>,
    /// Iterations along these may write one element, so they run in order.
    pub(crate) ordered: Axes,
    /// The starts that a scatter must find in range.
    pub(crate) scattered: Vec<usize>,
    /// How many parts a scatter's updates are cut into, along the ordered axes.
    pub(crate) scatter_parts: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub dtype: DType,
    pub count: usize,
}

impl Array {
    pub fn bytes(&self) -> usize {
        self.count * self.dtype.width()
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub dtype: DType,
    pub axes: Axes,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Constant(Literal),
    Iota(Affine),
    /// Where the index is outside the array, nothing uses the value.
    Load {
        array: usize,
        index: Affine,
    },
    Apply(Op, SmallVec<[usize; 3]>),
    /// `if index < limit { below } else { otherwise }`
    Choose {
        index: Affine,
        limit: isize,
        below: usize,
        otherwise: usize,
    },
    /// One of a reduction's at its end, or of a scan's at each step.
    Accumulator {
        reduction: usize,
        number: usize,
    },
}

/// An integer node, clamped to `0..=last`.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub node: usize,
    pub last: usize,
}

#[derive(Clone, Debug)]
pub struct Reduction {
    pub reducer: Reducer,
    pub order: Order,
    pub is_scan: bool,
    pub kept: Axes,
    pub reduced: Axes,
    pub operands: SmallVec<[usize; 2]>,
    /// Without them, it starts from the reducer's identity.
    pub initial: SmallVec<[usize; 2]>,
}

#[derive(Clone, Debug)]
pub enum Reducer {
    Combiner(BinaryOp),
    /// Of values and their positions.
    Arg(ArgReduce),
    /// From the accumulators and the elements to the next accumulators.
    Body(Region),
}

#[derive(Clone, Debug)]
pub struct Store {
    pub array: usize,
    pub index: Affine,
    pub node: usize,
    pub axes: Axes,
    pub writing: Writing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    /// Every element of the output.
    Whole,
    /// A window of an output that holds the old array.
    Update,
    /// As an update, unless a start had to be clamped. It may be combined with the old element.
    Scatter(Option<BinaryOp>),
    /// The output holds what a large reduction has accumulated so far.
    Partial(BinaryOp),
}

impl Nest {
    pub(crate) fn size(&self, axis: Axis) -> usize {
        self.sizes[axis.0]
    }

    pub(crate) fn count(&self, axes: Axes) -> usize {
        axes.iter().fold(1, |count, axis| count.saturating_mul(self.size(axis)))
    }

    pub(crate) fn in_order(&self, axes: Axes) -> impl DoubleEndedIterator<Item = Axis> {
        self.order.iter().copied().filter(move |&axis| axes.contains(axis))
    }

    /// The least and greatest value of an index.
    pub(crate) fn extremes(&self, index: &Affine) -> [i128; 2] {
        index.extremes(|variable| match variable {
            Variable::Axis(axis) => [0, self.size(axis) - 1],
            Variable::Start(start) => [0, self.starts[start].last],
        })
    }

    /// The axis whose elements go to the lanes, if a reduction runs in lanes.
    pub(crate) fn lane_axis(&self, reduction: &Reduction) -> Option<Axis> {
        self.in_order(reduction.reduced).next_back()
    }

    /// The axes that fill lanes whatever the schedule, since the order of a sum says so.
    pub(crate) fn lanes_of_sums(&self) -> Axes {
        let sums = self.reductions.iter().filter(|own| own.order == Order::Lanes);
        sums.filter_map(|own| self.lane_axis(own)).collect()
    }

    /// Whether a scatter can compute several of its updates along `axis` at once, and then make them
    /// in order. Inner axes would change that order, unless they keep to elements of their own.
    pub(crate) fn scatters_in_lanes(&self, axis: Axis) -> bool {
        let inside: Axes =
            self.order.iter().copied().skip_while(|&own| own != axis).skip(1).collect();
        let keeps_apart = |store: &Store| {
            let (mut within, mut steps) = (Affine::default(), Vec::new());
            for &(variable, step) in &store.index.terms {
                match variable {
                    Variable::Axis(own) if inside.contains(own) => within.add_term(variable, step),
                    _ => steps.push(step.unsigned_abs()),
                }
            }
            let [least, greatest] = self.extremes(&within);
            let row = steps.iter().copied().min().unwrap_or(usize::MAX);
            least == greatest
                || row as i128 > greatest - least
                    && steps.iter().all(|step| step.is_multiple_of(row))
        };
        !inside.meets(self.ordered) && self.stores.iter().all(keeps_apart)
    }

    /// The nodes that one is computed from.
    pub(crate) fn operands(&self, node: usize) -> SmallVec<[usize; 4]> {
        let starts = |index: &Affine| -> SmallVec<_> {
            index.starts().map(|(start, _)| self.starts[start].node).collect()
        };
        match &self.nodes[node].kind {
            Kind::Constant(_) => smallvec![],
            Kind::Iota(index) | Kind::Load { index, .. } => starts(index),
            Kind::Apply(_, operands) => operands.iter().copied().collect(),
            Kind::Choose { index, below, otherwise, .. } => {
                starts(index).into_iter().chain([*below, *otherwise]).collect()
            }
            Kind::Accumulator { reduction, .. } => {
                let Reduction { operands, initial, .. } = &self.reductions[*reduction];
                operands.iter().chain(initial).copied().collect()
            }
        }
    }

    /// Whether its only output starts as its fusion's first operand, which is then not an input.
    pub fn updates_in_place(&self) -> bool {
        self.stores
            .iter()
            .any(|store| matches!(store.writing, Writing::Update | Writing::Scatter(_)))
    }

    /// Makes it compute stretches of a matmul's operand, which start and end at multiples of `granule`.
    /// It must have one result, and no reduction.
    pub fn into_operand(mut self, granule: usize) -> Self {
        self.order.sort_by_key(|&axis| -self.stores[0].index.coefficient(axis));
        let (mut cut, mut whole) = (self.order.clone(), 1);
        while let [_, .., last] = *cut
            && granule.is_multiple_of(whole * self.size(last))
        {
            whole *= self.size(last);
            cut.pop();
        }
        (self.cut, self.is_operand) = (Some(cut), true);
        self
    }

    /// Makes an epilogue write stretches of the next matmul's operand, if it has one result that is
    /// in the order of what it is fed.
    pub fn into_fed_operand(self) -> Option<Self> {
        let has_fed_size = self.arrays[self.inputs].count == self.arrays[self.inputs - 1].count;
        self.written_stretch().filter(|_| has_fed_size).map(|_| Self { is_operand: true, ..self })
    }

    /// The elements that its only store writes for each point of the cut axes, if those follow one
    /// another in the same order.
    pub(crate) fn written_stretch(&self) -> Option<usize> {
        let ([store], Some(cut)) = (&*self.stores, &self.cut) else { return None };
        let length = self.arrays[store.array].count / self.count(cut.iter().copied().collect());
        let (mut within, mut stride) = (store.index.clone(), length);
        for &axis in cut.iter().rev() {
            (within.coefficient(axis) == stride as isize).then_some(())?;
            (within, stride) = (within.without(axis), stride * self.size(axis));
        }
        let [least, greatest] = self.extremes(&within);
        (store.writing == Writing::Whole && least >= 0 && greatest < length as i128)
            .then_some(length)
    }

    /// Whether it ends in reductions or a scatter that are cut into parts.
    pub fn has_parts(&self) -> bool {
        self.part.is_some() || self.scatter_parts.is_some()
    }
}
