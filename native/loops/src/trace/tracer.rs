//! The state of a trace, and the questions that visits ask of it.

use super::demands::{Demand, Loops, Source, Written};
use super::position::Position;
use super::refusal::Refusal;
use super::space::Start;
use crate::affine::{Affine, Axes, Variable};
use rexla_hlo::Id;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

#[derive(Debug, Default)]
pub struct Trace {
    pub(crate) loops: Loops,
    pub(crate) demands: Vec<Demand>,
    /// The last instruction's first.
    pub(crate) written: Vec<Written>,
    /// The demand that a matmul meets.
    pub(crate) fed: Option<usize>,
    /// Of instructions that have not been visited.
    pub(super) pending: FxHashMap<Id, SmallVec<[usize; 2]>>,
}

impl Trace {
    /// Whether something that has been taken in reads an instruction that has not.
    pub fn wants(&self, id: Id) -> bool {
        self.pending.contains_key(&id)
    }

    pub fn has_matmul(&self) -> bool {
        self.fed.is_some()
    }

    /// Frees all but the answer to [`has_matmul`](Self::has_matmul).
    pub fn forget(&mut self) {
        *self = Self { fed: self.fed, ..Self::default() };
    }

    /// The demands that one is computed from, or whose values are in its index.
    pub(crate) fn operands(&self, demand: usize) -> SmallVec<[usize; 4]> {
        let Demand { position, source, .. } = &self.demands[demand];
        match source {
            Source::Memory | Source::Own => {
                let index = position.linear(&self.loops.space);
                index.starts().map(|(start, _)| self.loops.space.starts[start].demand).collect()
            }
            Source::Same(other) => smallvec![*other],
            Source::Elementwise(operands) => operands.iter().copied().collect(),
            Source::Pieces(pieces, last) => {
                pieces.iter().map(|piece| piece.demand).chain([*last]).collect()
            }
            Source::Reduction(_, operands) => operands.iter().copied().collect(),
        }
    }

    pub(super) fn demand(&mut self, id: Id, position: Position) -> usize {
        self.demands.push(Demand { id, position, source: Source::Memory });
        self.demands.len() - 1
    }

    pub(super) fn demand_scalar(&mut self, id: Id) -> usize {
        self.demand(id, Position::new(&[], smallvec![], Axes::NONE))
    }

    /// An index that is read from `id` at `position`, and clamped to `0..=last`.
    pub(super) fn start(&mut self, id: Id, position: Position, last: usize) -> Affine {
        let axes = position.axes(&self.loops.space);
        let start = Start { demand: self.demand(id, position), last, axes };
        self.loops.space.starts.push(start);
        Affine::of(Variable::Start(self.loops.space.starts.len() - 1))
    }

    /// The demands for an instruction that differ, to which the others then refer.
    pub(super) fn distinct(&mut self, id: Id) -> SmallVec<[usize; 2]> {
        let mut distinct: SmallVec<[usize; 2]> = smallvec![];
        for number in self.pending.get(&id).cloned().unwrap_or_default() {
            let position = &self.demands[number].position;
            let is_same = |&&other: &&usize| {
                self.demands[other].position.is_same(position, &self.loops.space)
            };
            match distinct.iter().find(is_same) {
                Some(&first) => {
                    let context = position.context;
                    self.demands[first].position.context |= context;
                    self.demands[number].source = Source::Same(first);
                }
                None => distinct.push(number),
            }
        }
        distinct
    }

    /// Runs `attempt`, and undoes it if it is refused.
    pub(super) fn attempt<T>(
        &mut self,
        attempt: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (loops, demands, written, fed) =
            (self.loops.clone(), self.demands.len(), self.written.len(), self.fed);
        let outcome = attempt(self);
        if outcome.is_err() {
            (self.loops, self.fed) = (loops, fed);
            self.demands.truncate(demands);
            self.written.truncate(written);
        }
        outcome
    }
}
