//! What is known at one point of the code: where each open axis is, and which nodes have values.

use crate::affine::{Affine, Axes, Axis, Variable};
use crate::nest::Nest;
use crate::schedule::Schedule;
use rexla_elementwise::Element;
use rexla_vector::{Buffer, Builder, Counter};

/// Where an array starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Base {
    pub buffer: Buffer,
    pub offset: usize,
}

/// Where a nest finds or leaves an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    Memory(Base),
    /// An array of one element, which never leaves the registers. An output starts as nothing.
    Scalar(Option<Element>),
}

/// The iterations of one loop over an axis that is shared out. Each call is given some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub axis: Axis,
    pub first: usize,
    pub end: usize,
    pub step: usize,
    /// Whether it takes only as many whole steps as fit, and leaves the rest to the next stretch.
    /// Otherwise an iteration belongs to the call that has its first element.
    pub is_ragged: bool,
}

/// An open axis is at `first`, plus the counter, plus the lane if it fills the lanes.
#[derive(Clone, Copy)]
pub struct Binding {
    pub counter: Option<Counter>,
    pub first: usize,
    pub last: usize,
}

/// The axis in the lanes.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub axis: Axis,
    pub count: usize,
}

#[derive(Clone, Copy)]
pub enum Fact {
    Value(usize),
    Accumulated(usize),
    /// A node is in scratch memory.
    Kept(usize),
}

pub struct Emitter<'a> {
    pub nest: &'a Nest,
    pub schedule: &'a Schedule,
    pub builder: &'a mut Builder,
    /// Of each array, and then of the scratch memory.
    pub arrays: &'a mut [Held],
    /// The axes whose ranges come with each call, and the loops over them.
    pub given: Axes,
    pub stretches: Vec<Stretch>,
    pub bindings: Vec<Option<Binding>>,
    pub open: Axes,
    pub lanes: Option<Lanes>,
    /// How many of the tests around the current node may differ from lane to lane.
    pub varying_tests: usize,
    pub values: Vec<Option<Element>>,
    pub accumulated: Vec<Option<Vec<Element>>>,
    pub is_kept: Vec<bool>,
    /// What has been learnt, in order, to be forgotten when its loop moves on.
    pub facts: Vec<Fact>,
}

impl<'a> Emitter<'a> {
    pub fn new(
        nest: &'a Nest,
        schedule: &'a Schedule,
        builder: &'a mut Builder,
        arrays: &'a mut [Held],
    ) -> Self {
        Self {
            nest,
            schedule,
            builder,
            arrays,
            given: Axes::NONE,
            stretches: Vec::new(),
            bindings: vec![None; nest.sizes.len()],
            open: Axes::NONE,
            lanes: None,
            varying_tests: 0,
            values: vec![None; nest.nodes.len()],
            accumulated: vec![None; nest.reductions.len()],
            is_kept: vec![false; nest.nodes.len()],
            facts: Vec::new(),
        }
    }

    pub fn place(&self, array: usize) -> Base {
        match self.arrays[array] {
            Held::Memory(place) => place,
            Held::Scalar(_) => unreachable!("the array is in memory"),
        }
    }

    pub fn lane_count(&self) -> usize {
        self.lanes.map_or(1, |lanes| lanes.count)
    }

    /// The least and greatest value that an index can have here.
    pub fn extremes(&self, index: &Affine) -> [i128; 2] {
        index.extremes(|variable| match variable {
            Variable::Start(start) => [0, self.nest.starts[start].last],
            Variable::Axis(axis) => match self.bindings[axis.0] {
                Some(binding) => [binding.first, binding.last],
                None => [0, self.nest.size(axis) - 1],
            },
        })
    }

    /// Whether `index < limit`, if that is the same everywhere here.
    pub fn settled(&self, index: &Affine, limit: isize) -> Option<bool> {
        let [least, greatest] = self.extremes(index).map(|end| end < limit as i128);
        (least == greatest).then_some(least)
    }

    /// Forgets what was learnt after the first `known` facts: all of it, or what varies with an axis.
    pub fn forget(&mut self, known: usize, varying_with: Option<Axis>) {
        for fact in self.facts.split_off(known) {
            let axes = match fact {
                Fact::Value(node) | Fact::Kept(node) => self.nest.nodes[node].axes,
                Fact::Accumulated(own) => {
                    self.nest.reductions[own].kept | self.nest.reductions[own].reduced
                }
            };
            match fact {
                _ if varying_with.is_some_and(|axis| !axes.contains(axis)) => self.facts.push(fact),
                Fact::Value(node) => self.values[node] = None,
                Fact::Accumulated(reduction) => self.accumulated[reduction] = None,
                Fact::Kept(node) => self.is_kept[node] = false,
            }
        }
    }
}
